// Shares the space of a nearly full store fairly. Stored records cannot be taken back, so the callers who stored the
// most get no new keys. The counts cover only this sidecar, since it started.
import { performance } from 'node:perf_hooks';
import { LRUCache } from 'lru-cache';
import { Rounds } from '../../support/rounds.js';
import { digest } from '../caller/caller.js';
import { Problem } from '../message/problems.js';
import { pathOf } from '../policy/router.js';
import type { Ending } from '../ports/request.js';
import type { Store } from '../ports/store.js';
import type { Sender } from './sender.js';

const NEARLY_FULL = 0.8;
/** Below this usage, a new caller may still use a path on which other callers have succeeded. */
const ALMOST_FULL = 0.9;
const MAX_CALLERS = 20_000;
const MAX_NETWORKS = 2000;
const MAX_PATHS = 1000;
/** The size of a record without its response, including the store's own overhead. */
const RECORD_BYTES = 512;
/** A caller who has stored less than this never counts as heavy, whatever the others have stored. */
const LIGHT_BYTES = 64 * 1024;
const MAX_ERRORS_WITHOUT_SUCCESS = 10;
const ASK_EVERY_MS = 1000;
/** Between two reports, usage is estimated from what was stored. The store is asked early after this much growth. */
const ASK_AFTER_GROWTH = 0.02;

const exceeded = (reason: string, cause: string): Problem =>
  new Problem('idempotency_quota_exceeded', `The store is nearly full, and ${reason}.`, { cause });
const HEAVY = exceeded('this caller is among those who have stored the most', 'a heavy caller');
const ONLY_ERRORS = exceeded("all of this caller's requests have ended in errors", 'only errors');
const STRANGERS = exceeded('new callers from this address are among those who have stored the most', 'new callers');

interface Account {
  bytes: number;
  errors: number;
  hasSucceeded: boolean;
}

export class Quota {
  /** From 0 to 1. It stays 0 for a store of no known size. */
  usage = 0;
  #capacityBytes = Number.POSITIVE_INFINITY;
  readonly #store: Pick<Store, 'health'>;
  readonly #callers = new LRUCache<string, Account>({ max: MAX_CALLERS });
  /**
   * What callers stored before their first success, by network. The key is a digest, so that no header stays in memory.
   */
  readonly #strangers = new LRUCache<string, Account>({ max: MAX_NETWORKS });
  readonly #goodPaths = new LRUCache<string, true>({ max: MAX_PATHS });
  #totalBytes = 0;
  #longestTtl = 0;
  #halvedAt = performance.now();
  #growthSinceAsked = 0;
  #isAsking = false;

  constructor(store: Pick<Store, 'health'>) {
    this.#store = store;
  }

  isKnown(caller: string): boolean {
    return this.#callers.get(caller)?.hasSucceeded === true;
  }

  /** Returns a refusal if the sender may not use a new key now. */
  refusalOf(sender: Sender): Problem | undefined {
    const { usage } = this;
    if (usage < NEARLY_FULL) return undefined;
    const account = this.#callers.get(sender.caller!);
    if (this.#isHeavy(account, usage)) return HEAVY;
    if (account?.hasSucceeded) return undefined;
    if (account && account.errors >= MAX_ERRORS_WITHOUT_SUCCESS) return ONLY_ERRORS;
    if (usage < ALMOST_FULL && this.#goodPaths.has(placeOf(sender))) return undefined;
    return this.#isHeavy(this.#strangers.get(digest(sender.network, 16)), usage) ? STRANGERS : undefined;
  }

  noteResult(sender: Sender, isSuccess: boolean): void {
    // A known caller's paths are tracked only once the store is filling, so ordinary traffic does not pay for that.
    if (isSuccess && sender.isKnown && this.usage < NEARLY_FULL / 2) return;
    const account = accountIn(this.#callers, sender.caller!);
    if (isSuccess) {
      account.hasSucceeded = true;
      this.#goodPaths.set(placeOf(sender), true);
    } else account.errors++;
  }

  /**
   * Drops a heavy caller's large response, because requests that were admitted together could fill the store at once.
   */
  keptOf(ending: Ending, sender: Sender): Ending {
    if (this.usage < ALMOST_FULL || responseBytes(ending) < LIGHT_BYTES) return ending;
    return ending.kind === 'responded' && this.refusalOf(sender) ? { ...ending, response: undefined } : ending;
  }

  /** Counts a record that was just written. */
  noteStored(sender: Sender, ending: Ending, ttlMs: number): void {
    const bytes = RECORD_BYTES + responseBytes(ending);
    const now = performance.now();
    this.#longestTtl = Math.max(this.#longestTtl, ttlMs);
    if (now - this.#halvedAt > this.#longestTtl / 2) this.#halve(now);
    this.#totalBytes += bytes;
    accountIn(this.#callers, sender.caller!).bytes += bytes;
    if (!sender.isKnown) accountIn(this.#strangers, digest(sender.network, 16)).bytes += bytes;
    const growth = bytes / this.#capacityBytes;
    this.usage = Math.min(1, this.usage + growth);
    this.#growthSinceAsked += growth;
    if (this.#growthSinceAsked >= ASK_AFTER_GROWTH) void this.#ask();
  }

  keepAsking(): Rounds {
    void this.#ask();
    return new Rounds(ASK_EVERY_MS, () => this.#ask());
  }

  /** Asks the store how full it is. Never rejects. */
  async #ask(): Promise<void> {
    if (this.#isAsking) return;
    this.#isAsking = true;
    this.#growthSinceAsked = 0;
    const health = await this.#store.health();
    if (health.state === 'up') this.usage = Math.min(1, (health.usage ?? 0) + this.#growthSinceAsked);
    // A cluster that is partly down still stores records, and no report would correct an estimate.
    this.#capacityBytes = (health.state === 'up' && health.capacityBytes) || Number.POSITIVE_INFINITY;
    this.#isAsking = false;
  }

  /** An account is heavy if it holds more than the space that is still free. A bound's reserve has the same rule. */
  #isHeavy(account: Account | undefined, usage: number): boolean {
    return (
      account !== undefined && account.bytes >= LIGHT_BYTES && (usage * account.bytes) / this.#totalBytes > 1 - usage
    );
  }

  /** Records expire, so what was stored long ago counts less and less. */
  #halve(now: number): void {
    const factor = 2 ** (-(now - this.#halvedAt) / (this.#longestTtl / 2));
    this.#halvedAt = now;
    this.#totalBytes *= factor;
    for (const account of [...this.#callers.values(), ...this.#strangers.values()]) account.bytes *= factor;
  }
}

function accountIn(accounts: LRUCache<string, Account>, name: string): Account {
  let account = accounts.get(name);
  if (!account) {
    account = { bytes: 0, errors: 0, hasSucceeded: false };
    accounts.set(name, account);
  }
  return account;
}

/** Headers count too, because a Location or an error's trailer can repeat any amount of the client's request. */
function responseBytes(ending: Ending): number {
  if (ending.kind !== 'responded' || !ending.response) return 0;
  const { body, headers, trailers } = ending.response;
  let bytes = body.length;
  for (const text of headers) bytes += text.length;
  if (trailers) for (const text of trailers) bytes += text.length;
  return bytes;
}

function placeOf({ head }: Sender): string {
  return digest(`${head.method} ${pathOf(head.target)}`, 16);
}
