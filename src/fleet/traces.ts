// The notes that every sidecar and command must write: a catalogue of the tables in use, and deliberate removals.
import { hash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Address, FOREVER_MS, type Note, type Notes, type Store, StoreError } from '../core/ports/store.js';

/** How long a deliberate removal is remembered. */
export const REMOVAL_MS: number = 24 * 3_600_000;
/** An entry of the catalogue is written again after this long, in case the store has lost it. */
const CATALOGUED_MS = 60_000;
const MAX_CATALOGUED = 1000;

/** The store, with some of its methods replaced. */
export function overriding(store: Store, overrides: Partial<Store>): Store {
  const methods = [...Object.keys(store), ...Object.getOwnPropertyNames(Object.getPrototypeOf(store))].flatMap(
    (name) => {
      const member: unknown = Reflect.get(store, name);
      return typeof member === 'function' && !(name in Object.prototype) ? [[name, member.bind(store)]] : [];
    },
  );
  return { ...(Object.fromEntries(methods) as Store), ...overrides };
}

export async function allNotes(table: Notes): Promise<Note[]> {
  const notes: Note[] = [];
  for await (const batch of table.entries()) notes.push(...batch);
  return notes;
}

/** Records deliberate removals, so that they are not mistaken for records that the store lost. */
export class Removals {
  readonly #notes: Notes;

  constructor(store: Store, namespace: string) {
    this.#notes = store.notes(namespace, 'removals');
  }

  /**
   * Writes the note before a removal, which could otherwise look like a loss. A full Redis or embedded store still takes
   * such a note. On a full Postgres the removal has to wait for room, as its retry would anyway.
   */
  announce(address: Address): Promise<void> {
    return this.#notes.put(nameOf(address), '', REMOVAL_MS).catch((error: StoreError) => {
      throw new StoreError(error.kind, error.message, false);
    });
  }

  async has(address: Address): Promise<boolean> {
    return (await this.#notes.get(nameOf(address))) !== undefined;
  }
}

function nameOf({ namespace, key, caller }: Address): string {
  return hash('sha256', `${namespace} ${caller} ${key}`, 'base64url');
}

/** The sibling namespaces and the tables of notes that a namespace uses, so that a copy can find them all. */
export class Catalogue {
  readonly #notes: Notes;
  readonly #written = new LRUCache<string, Promise<void>>({ max: MAX_CATALOGUED, ttl: CATALOGUED_MS });

  constructor(store: Store, namespace: string) {
    this.#notes = store.notes(namespace, 'catalogue');
  }

  /** Never rejects: the next write tries again. */
  add(namespace: string, table = ''): Promise<void> {
    const name = `${namespace} ${table}`;
    const known = this.#written.get(name);
    if (known) return known;
    const writing = this.#notes.put(name, '', FOREVER_MS).catch(() => {
      this.#written.delete(name);
    });
    this.#written.set(name, writing);
    return writing;
  }

  /** `table` is empty for a namespace's records. */
  async entries(): Promise<{ namespace: string; table: string }[]> {
    return (await allNotes(this.#notes)).map(({ name }) => {
      const [namespace = '', table = ''] = name.split(' ');
      return { namespace, table };
    });
  }
}

/** Makes a store keep the catalogue and announce removals. An `owner` frees its own keys without announcing it. */
export function leavingTraces(store: Store, main: string, role: 'owner' | 'visitor'): Store {
  const catalogue = new Catalogue(store, main);
  const removals = new Removals(store, main);
  const siblings = `${main}~`;
  return overriding(store, {
    claim(record, despite) {
      if (record.namespace.startsWith(siblings)) void catalogue.add(record.namespace);
      return store.claim(record, despite);
    },
    async remove(permit) {
      // At revision 1 a sidecar removes its own claim, or one whose lease is over. Neither is used as evidence of a
      // loss.
      if (role === 'visitor' || permit.revision > 1) await removals.announce(permit);
      return store.remove(permit);
    },
    notes(namespace, table) {
      const notes = store.notes(namespace, table);
      const catalogued = async <Result>(write: Promise<Result>): Promise<Result> =>
        (await Promise.all([write, catalogue.add(namespace, table)]))[0];
      return {
        put: (name, value, ttlMs) => catalogued(notes.put(name, value, ttlMs)),
        add: (name, value, ttlMs) => catalogued(notes.add(name, value, ttlMs)),
        get: (name) => notes.get(name),
        delete: (name) => notes.delete(name),
        entries: () => notes.entries(),
      };
    },
  });
}
