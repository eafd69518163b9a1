// Makes a caller's id for logs and metrics. It is an HMAC with a secret from the store, so a reader of the logs cannot
// use it to test guessed credentials.
import { createHmac, randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { Rounds } from '../../support/rounds.js';
import { FOREVER_MS, type Notes, type Store } from '../ports/store.js';

const NAME = 'credential-ids';
const RETRY_MS = 1000;
/** If the store was emptied, the secret is written again within this time. */
const RECHECK_MS = 60_000;

export class CredentialIds {
  readonly #notes: Notes;
  readonly #ids = new LRUCache<string, string>({ max: 4096 });
  /** This random secret is used until the store's secret is known. */
  #secret = randomBytes(32).toString('base64url');
  #agreedAt = Number.NEGATIVE_INFINITY;

  constructor(store: Store, namespace: string) {
    this.#notes = store.notes(namespace, 'secrets');
  }

  of(callerId: string): string {
    let id = this.#ids.peek(callerId);
    if (id === undefined) {
      id = createHmac('sha256', this.#secret).update(callerId).digest('hex').slice(0, 12);
      this.#ids.set(callerId, id);
    }
    return id;
  }

  /** Loads the store's secret. Returns false if there is none, because no sidecar has used the namespace. */
  async load(): Promise<boolean> {
    const secret = await this.#notes.get(NAME);
    if (secret === undefined) return false;
    if (secret !== this.#secret) this.#ids.clear();
    this.#secret = secret;
    this.#agreedAt = performance.now();
    return true;
  }

  /** Reads the store's secret, or stores this process's secret if there is none. Never rejects. */
  async agree(): Promise<void> {
    if (performance.now() - this.#agreedAt < RECHECK_MS) return;
    try {
      if (await this.load()) return;
      await this.#notes.add(NAME, this.#secret, FOREVER_MS);
      await this.load();
    } catch {
      // The store's health is reported elsewhere, and the next round tries again.
    }
  }

  keepAgreeing(): Rounds {
    return new Rounds(RETRY_MS, () => this.agree());
  }
}
