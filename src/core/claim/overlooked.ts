// Release 0.1.0 ignored some credentials, such as the cookie `_gateway_session`, and its records do not show that. Where
// such a cookie is in use, any of those records may belong to a signed-in user whom its caller's id does not name.
import { isRandomKey } from '../message/key.js';
import { type Entry, FOREVER_MS, type Notes, type Store } from '../ports/store.js';
import { isFormer } from './former.js';
import { isAuto } from './holders.js';

const NAME = 'overlooked-cookies';

export class OverlookedCookies {
  readonly #notes: Notes;
  #isSeen = false;
  #isNoted = false;

  constructor(store: Store, namespace: string) {
    this.#notes = store.notes(namespace, 'upgrade');
  }

  /** Tells every sidecar that a request had such a cookie. If the write fails, the next call repeats it. */
  seen(): void {
    if (this.#isNoted) return;
    this.#isSeen = true;
    this.#isNoted = true;
    this.#notes.put(NAME, '', FOREVER_MS).catch(() => {
      this.#isNoted = false;
    });
  }

  /** Only a random key proves that a request comes from the same client. Rejects only with a StoreError. */
  async mayBeAnothers(entry: Entry): Promise<boolean> {
    if (!isFormer(entry) || !isAuto(entry) || isRandomKey(entry.key)) return false;
    return this.#isSeen || (await this.#notes.get(NAME)) !== undefined;
  }
}
