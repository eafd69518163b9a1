// Lists the unknown records in a table of notes, so that counting them needs no scan of all records.
import { digest } from '../caller/caller.js';
import type { Address, Entry, Notes, Store } from '../ports/store.js';
import type { Facts } from '../record/format.js';
import { idOf } from './id.js';

export interface IndexedRecord extends Pick<Address, 'key' | 'caller'>, Pick<Facts, 'created' | 'method' | 'path'> {
  /** When it became unknown, in milliseconds since 1970. Absent for a pending record that a crash may have left. */
  readonly since?: number | undefined;
  readonly hasAttempt: boolean;
}

/** By the store's clock. An unknown record expires `unknownTtl` after its attempt was last known to be alive. */
export function unknownForMs(entry: Entry, facts: Facts): number {
  return Math.max(0, facts.unknownTtl - entry.expiresInMs);
}

/** The name includes the creation time, so that a later record at the same address gets another note. */
export function noteNameOf(address: Pick<Address, 'key' | 'caller'>, created: number): string {
  return digest(`${idOf(address)} ${created}`, 32);
}

export class UnknownIndex {
  readonly namespace: string;
  /** Set when a record may be missing from the index, until a scan has added it. */
  needsScan = false;
  readonly #notes: Notes;

  constructor(store: Store, namespace: string) {
    this.namespace = namespace;
    this.#notes = store.notes(namespace, 'unknown');
  }

  /** Never rejects. Records of other namespaces, such as shadow mode's, are not listed. */
  async put(
    { namespace, key, caller }: Address,
    facts: Facts,
    since: number | undefined,
    keptMs: number,
  ): Promise<void> {
    if (namespace !== this.namespace) return;
    const { created, method, path } = facts;
    const indexed: IndexedRecord = { key, caller, created, method, path, since, hasAttempt: facts.attempt !== '' };
    await this.#notes.put(noteNameOf(indexed, created), JSON.stringify(indexed), keptMs).catch(() => {
      this.needsScan = true;
    });
  }

  async has(address: Address, created: number): Promise<boolean> {
    return (await this.#notes.get(noteNameOf(address, created))) !== undefined;
  }

  /** Never rejects: a stale entry is removed when it is next checked. */
  async delete(address: Pick<Address, 'key' | 'caller'>, created: number): Promise<void> {
    await this.#notes.delete(noteNameOf(address, created)).catch(() => {});
  }

  async *batches(): AsyncGenerator<IndexedRecord[]> {
    for await (const notes of this.#notes.entries()) yield notes.map(({ value }) => JSON.parse(value));
  }
}
