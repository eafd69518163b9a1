// The embedded store: one lmdb folder, shared by the processes of one host.

import { setImmediate as nextTurn } from 'node:timers/promises';
import type { RootDatabase } from 'lmdb';
import {
  type Address,
  type ClaimReply,
  type Content,
  type Entry,
  type Health,
  type Holder,
  type Listing,
  type NewRecord,
  type Notes,
  type Permit,
  type Store,
  StoreError,
  type StoreOptions,
} from '../../core/ports/store.js';
import { asStoreError, Committer } from './committer.js';
import { folderOf, openFolder } from './folder.js';
import { decodeName, encodeName, endOf, isGuard, NOTHING } from './layout.js';
import { Room } from './room.js';
import { Sweeper } from './sweeper.js';
import { Tables } from './tables.js';

/** With less free space than this above the reserve, the store counts as full, although a small claim may still fit. */
const HEALTHY_ROOM = 64 * 1024;
const LISTED_RECORDS = 256;
const LISTED_BYTES = 4 * 2 ** 20;
const UNREADABLE = { token: '', revision: 0, fingerprint: '', value: NOTHING, leaseLeftMs: 0, expiresInMs: 0 };

export function openEmbeddedStore(options: StoreOptions): Store {
  try {
    return new EmbeddedStore(folderOf(options.url), options);
  } catch (cause) {
    throw new Error(`cannot open the embedded store ${JSON.stringify(options.url)}: ${(cause as Error).message}`, {
      cause,
    });
  }
}

class EmbeddedStore implements Store {
  readonly #root: RootDatabase;
  readonly #tables: Tables;
  readonly #room: Room;
  readonly #committer: Committer;
  readonly #sweeper: Sweeper;
  #onConnect: (() => void) | undefined;
  #closing: Promise<void> | undefined;
  /** How many commits had failed when the disk was last found writable. */
  #failuresOutlived = 0;

  constructor(folder: string, { timeout, onConnect }: StoreOptions) {
    this.#onConnect = onConnect;
    const root = openFolder(folder);
    this.#root = root;
    this.#tables = new Tables(root);
    this.#room = new Room(folder, () => this.#tables.size().reusableBytes);
    this.#committer = new Committer(root, timeout, () => {
      this.#tables.checkFormat();
      return this.#room.measure();
    });
    this.#sweeper = new Sweeper(this.#tables, this.#committer);
  }

  async claim(record: NewRecord, despite?: string): Promise<ClaimReply> {
    const name = encodeName(record);
    const hit = this.#read((now) => this.#tables.hit(name, now));
    if (hit !== undefined) return hit;
    try {
      return await this.#write((now) => {
        this.#room.takeForClaim(record.value.length);
        return this.#tables.claim(name, record, despite, now);
      }, record.value.length);
    } catch (error) {
      // A commit that is still under way may yet write this claim, so the core must get the error and undo the claim.
      const { kind, mayHaveApplied } = error as StoreError;
      if (kind === 'unavailable' && mayHaveApplied) throw error;
      const obstacle = this.#read((now) => this.#tables.obstacle(name, record, despite, now));
      if (obstacle === undefined) throw error;
      return obstacle;
    }
  }

  async holders(address: Address & Pick<NewRecord, 'fingerprint'>): Promise<readonly Holder[]> {
    return this.#read((now) => {
      this.#tables.checkFormat();
      return this.#tables.holders(encodeName(address), address.fingerprint, now);
    });
  }

  swap(permit: Permit, content: Content): Promise<boolean> {
    return this.#write((now) => {
      this.#room.takeForSwap(content.value.length);
      return this.#tables.change(encodeName(permit), permit, content, now);
    }, content.value.length);
  }

  remove(permit: Permit): Promise<boolean> {
    return this.#write((now) => this.#tables.change(encodeName(permit), permit, undefined, now));
  }

  takeBack(record: NewRecord): Promise<void> {
    return this.#write((now) => this.#tables.takeBack(encodeName(record), record.token, now));
  }

  async get(address: Address): Promise<Entry | undefined> {
    return this.#read((now) => {
      this.#tables.checkFormat();
      return this.#tables.get(encodeName(address), now);
    });
  }

  async *list(listing: Listing): AsyncIterable<readonly Entry[]> {
    const { namespace, key } = listing;
    let start: Buffer | undefined = Buffer.from(
      key === undefined ? `${namespace}\0` : `${namespace}\0${key}\0`,
      'latin1',
    );
    const end = endOf(start);
    while (start !== undefined) {
      const from: Buffer = start;
      const page = this.#read((now) => this.#page(from, end, listing, now));
      yield page.entries;
      start = page.next;
      await nextTurn();
    }
  }

  notes(namespace: string, table: string): Notes {
    const { notes } = this.#tables;
    const keyOf = (name: string): Buffer => Buffer.from(`${namespace}\0${table}\0${name}`, 'latin1');
    const page = (start: Buffer) => this.#read((now) => notes.page(keyOf(''), start, now));
    return {
      put: (name, value, ttlMs) => this.#write((now) => notes.put(keyOf(name), value, now + ttlMs)),
      add: (name, value, ttlMs) =>
        this.#write((now) => {
          const isFree = notes.get(keyOf(name), now) === undefined;
          if (isFree) notes.put(keyOf(name), value, now + ttlMs);
          return isFree;
        }),
      get: async (name) => this.#read((now) => notes.get(keyOf(name), now)),
      delete: (name) => this.#write(() => notes.delete(keyOf(name))),
      async *entries() {
        for (let start: Buffer | undefined = keyOf(''); start !== undefined; await nextTurn()) {
          const found = page(start);
          yield found.notes;
          start = found.next;
        }
      },
    };
  }

  async health(): Promise<Health> {
    try {
      // An empty commit proves that the lock is available. After a failed commit, a real write is needed to test the
      // disk.
      const failures = this.#committer.failedCommits;
      const space = await this.#write(() => {
        this.#room.takeForClaim(HEALTHY_ROOM);
        if (failures > this.#failuresOutlived) this.#tables.probe();
        return this.#room.space(this.#tables.size().usedBytes);
      });
      this.#failuresOutlived = failures;
      return { state: 'up', warnings: [], ...space };
    } catch (error) {
      const { kind, message } = asStoreError(error);
      return { state: kind === 'unreadable' ? 'misconfigured' : 'down', reason: message };
    }
  }

  close(): Promise<void> {
    this.#sweeper.stop();
    this.#closing ??= this.#committer.finish().then(() => this.#root.close());
    return this.#closing;
  }

  #page(
    start: Buffer,
    end: Buffer,
    { valueBytes, unwanted }: Listing,
    now: number,
  ): { entries: Entry[]; next: Buffer | undefined } {
    this.#tables.checkFormat();
    const entries: Entry[] = [];
    let seen = 0;
    let bytes = 0;
    for (const { key: name, value: pointer } of this.#tables.index.getRange({ start, end })) {
      if (seen++ === LISTED_RECORDS || bytes >= LISTED_BYTES) return { entries, next: name };
      if (isGuard(name)) continue;
      try {
        if (unwanted?.starts.includes(this.#tables.startOfValue(pointer, now))) {
          unwanted.count(1);
          continue;
        }
        const entry = this.#tables.get(name, now, valueBytes);
        if (entry !== undefined) entries.push(entry);
        bytes += entry?.value.length ?? 0;
      } catch (error) {
        if (!(error instanceof StoreError)) throw error;
        const address = decodeName(name);
        entries.push({ ...address, ...UNREADABLE, group: address.caller });
      }
    }
    return { entries, next: undefined };
  }

  #read<T>(step: (now: number) => T): T {
    if (this.#closing !== undefined) throw closed();
    this.#announce();
    try {
      // lmdb would reuse a snapshot from before another process's last commit.
      this.#root.resetReadTxn();
      return step(Date.now());
    } catch (error) {
      throw asStoreError(error);
    }
  }

  #write<T>(step: (now: number) => T, bytes = 0): Promise<T> {
    if (this.#closing !== undefined) return Promise.reject(closed());
    this.#announce();
    return this.#committer.write(step, bytes);
  }

  /**
   * Opening the folder counts as this store's one connection. The listener needs the store, so it is told at the first
   * call.
   */
  #announce(): void {
    const onConnect = this.#onConnect;
    this.#onConnect = undefined;
    onConnect?.();
  }
}

function closed(): StoreError {
  return new StoreError('unavailable', 'the embedded store is closed', false);
}
