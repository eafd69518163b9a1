// The store's rules, as synchronous steps. Whoever calls them provides the transaction and the time.

import type { Database, RootDatabase } from 'lmdb';
import {
  CLAIM_VALUE_BYTES,
  type ClaimReply,
  type Content,
  type Entry,
  type NewRecord,
  type Permit,
  StoreError,
  storedGroup,
  TOMBSTONE_MS,
} from '../../core/ports/store.js';
import { heldBy } from '../common/holders.js';
import * as layout from './layout.js';
import { NoteTables } from './notes.js';

type Table = Database<Buffer, Buffer>;
type TableStats = Record<
  'pageSize' | 'lastPageNumber' | 'treeBranchPageCount' | 'treeLeafPageCount' | 'overflowPages',
  number
>;
/** `place` is where the record is now, and `indexed` is the place in its index entry. */
type Location = layout.Pointer & { readonly indexed: Buffer };
type Found = Location & layout.Head & { readonly value: Buffer };

const FORMAT_KEY = Buffer.from('format');
const CLAIMED: ClaimReply = { kind: 'claimed' };
const APPEND = { append: true };
const IF_FREE = { noOverwrite: true };

/** lmdb's types say void, but its README and code return whether the condition held. */
type ConditionalPut = (key: Buffer, value: Buffer, condition: object) => unknown;

export class Tables {
  readonly index: Table;
  readonly records: Table;
  readonly notes: NoteTables;
  readonly #moves: Table;
  readonly #holders: Table;
  readonly #tombstones: Table;
  readonly #about: Table;
  readonly #putRow: ConditionalPut;
  #serial = 0;

  constructor(root: RootDatabase) {
    const table = (name: string): Table => root.openDB({ name, encoding: 'binary', keyEncoding: 'binary' });
    this.#about = table('about');
    this.index = table('index');
    this.records = table('records');
    this.#moves = table('moves');
    this.#holders = table('holders');
    this.#tombstones = table('tombstones');
    this.notes = new NoteTables(table);
    this.#putRow = this.records.putSync.bind(this.records);
    if (!this.#about.doesExist(FORMAT_KEY)) this.#about.putSync(FORMAT_KEY, Buffer.of(layout.FORMAT), IF_FREE);
  }

  /**
   * A later release may keep records where this one does not look. So a missing record means nothing without this
   * check.
   */
  checkFormat(): void {
    if (this.#about.getBinaryFast(FORMAT_KEY)?.[0] !== layout.FORMAT) throw layout.unreadable();
  }

  /** Tests the disk with a write that needs more new pages than a claim does. */
  probe(): void {
    for (let row = 0; row < 16; row++) this.#about.putSync(Buffer.from(`probe ${row}`), Buffer.alloc(3000));
  }

  /** The file never shrinks, but later writes reuse the pages that no table holds. */
  size(): { readonly usedBytes: number; readonly reusableBytes: number } {
    const tables = [this.index, this.records, this.#moves, this.#holders, this.#tombstones, this.#about];
    const all = [...tables, this.notes.notes, this.notes.expiries].map((table) => table.getStats() as TableStats);
    const { lastPageNumber, pageSize } = all[0] as TableStats;
    const held = all.reduce(
      (sum, each) => sum + each.treeBranchPageCount + each.treeLeafPageCount + each.overflowPages,
      0,
    );
    return { usedBytes: held * pageSize, reusableBytes: (lastPageNumber - held) * pageSize };
  }

  get(name: Buffer, now: number, valueBytes = Number.POSITIVE_INFINITY): Entry | undefined {
    const found = this.#findLive(name, now, valueBytes);
    if (found === undefined) return undefined;
    const { namespace, key, caller } = layout.decodeName(name);
    const { token, revision, fingerprint, value, leaseEnd } = found;
    const group = found.group || caller;
    const leaseLeftMs = Math.max(0, leaseEnd - now);
    const expiresInMs = layout.expiryOf(found.place) - now;
    return { namespace, key, caller, token, revision, fingerprint, group, value, leaseLeftMs, expiresInMs };
  }

  /**
   * Returns the first two bytes of the value that an index entry points to, or -1 if the value has expired or is
   * shorter.
   */
  startOfValue(indexed: Buffer, now: number): number {
    const { place } = this.#follow(indexed);
    return layout.expiryOf(place) > now ? layout.startOfValue(this.#row(place)) : -1;
  }

  /** This address's own record, as a claim reports it. */
  hit(name: Buffer, now: number): ClaimReply | undefined {
    const entry = this.get(name, now, CLAIM_VALUE_BYTES);
    if (entry === undefined) return undefined;
    if (entry.value.length < CLAIM_VALUE_BYTES) return { kind: 'exists', entry };
    return { kind: 'large', bytes: this.#row(this.#pointer(name)!.place)!.length };
  }

  /** Returns the sample that `Store.holders` describes. */
  holders(name: Buffer, fingerprint: string, now: number): Entry[] {
    const read = (other: Buffer): Entry[] => {
      const entry = other.equals(name) ? undefined : this.get(other, now, CLAIM_VALUE_BYTES);
      return entry ? [entry] : [];
    };
    const same = this.#liveHolders(name, fingerprint, now).flatMap(read).slice(0, 2);
    if (same.length > 0) return same;
    // This loop skips only the expired records that the sweeper has not removed yet.
    for (const other of this.#namesOfKey(name)) {
      const found = read(other);
      if (found.length > 0) return found;
    }
    return [];
  }

  /** Returns what blocks a claim, if anything. It only reads. */
  obstacle(name: Buffer, { fingerprint }: NewRecord, despite: string | undefined, now: number): ClaimReply | undefined {
    const hit = this.hit(name, now);
    if (hit !== undefined) return hit;
    const held = heldBy(this.holders(name, fingerprint, now), fingerprint);
    return held.holders.length === 0 || held.version === despite ? undefined : held;
  }

  claim(name: Buffer, record: NewRecord, despite: string | undefined, now: number): ClaimReply {
    const [first] = this.#namesOfKey(name);
    const obstacle = first && this.obstacle(name, record, despite, now);
    if (obstacle !== undefined) return obstacle;
    if (this.#tombstones.doesExist(layout.tombstoneKey(name, record.token))) {
      throw new StoreError('unavailable', 'the claim was cancelled before it reached the store', false);
    }
    if (first !== undefined) this.#join(name, first);
    const { fingerprint } = record;
    const head = {
      format: layout.NEW_RECORD_FORMAT,
      fingerprint,
      group: storedGroup(record),
      shared: first !== undefined,
    };
    const place = this.#enqueue(layout.encodeRecord(name, head, 0, record, now), now, record.leaseMs + record.ttlMs);
    this.index.putSync(name, layout.encodePointer(head, place));
    if (head.shared) this.#addHolder(name, fingerprint, place);
    return CLAIMED;
  }

  /** Replaces the record, or with no content removes it. */
  change(name: Buffer, permit: Permit, content: Content | undefined, now: number): boolean {
    const found = this.#findLive(name, now, 0);
    if (found?.token !== permit.token || found.revision >= permit.revision) return false;
    if (content === undefined) {
      this.#erase(name, found);
    } else {
      // Encoding comes first, because a step that throws is not rolled back.
      const row = layout.encodeRecord(name, found, permit.revision, content, now);
      this.#vacate(name, found);
      const place = this.#enqueue(row, now, content.leaseMs + content.ttlMs);
      if (found.format === layout.NEW_RECORD_FORMAT) this.#moves.putSync(found.indexed, place);
      else this.index.putSync(name, layout.encodePointer(found, place));
      if (found.shared) this.#addHolder(name, found.fingerprint, place);
    }
    return true;
  }

  takeBack(name: Buffer, token: string, now: number): void {
    const found = this.#find(name, 0);
    if (found?.token === token) this.#erase(name, found);
    const key = layout.tombstoneKey(name, token);
    if (this.#tombstones.doesExist(key)) return;
    this.#tombstones.putSync(key, layout.NOTHING);
    this.#enqueue(layout.encodeTombstone(key), now, TOMBSTONE_MS);
  }

  /** Drops the record or tombstone at this place, which has expired. Returns how many bytes it held. */
  expire(place: Buffer): number {
    const row = this.#row(place);
    const bytes = row?.length ?? 0;
    const { isTombstone, name } = layout.ownerOf(row);
    const found = isTombstone ? undefined : this.#find(name, 0);
    if (isTombstone) this.#tombstones.removeSync(name);
    if (found?.place.equals(place)) this.#erase(name, found);
    else this.records.removeSync(place);
    return bytes;
  }

  /**
   * The result is valid until the next read. From 16 MiB up, lmdb returns a plain Uint8Array, whatever its types say.
   */
  #row(place: Buffer): Buffer | undefined {
    const row: Uint8Array | undefined = this.records.getBinaryFast(place);
    return row === undefined || Buffer.isBuffer(row) ? row : Buffer.from(row.buffer, row.byteOffset, row.length);
  }

  #pointer(name: Buffer): Location | undefined {
    const bytes = this.index.getBinaryFast(name);
    return bytes && this.#follow(bytes);
  }

  #follow(pointer: Buffer): Location {
    const { format, shared, place } = layout.decodePointer(pointer);
    const moved = format === layout.NEW_RECORD_FORMAT ? this.#moves.getBinaryFast(place) : undefined;
    return { format, shared, indexed: place, place: moved ? layout.decodePlace(moved, 0) : place };
  }

  #find(name: Buffer, valueBytes: number): Found | undefined {
    const pointer = this.#pointer(name);
    return pointer && Object.assign(layout.decodeRecord(this.#row(pointer.place), valueBytes), pointer);
  }

  #findLive(name: Buffer, now: number, valueBytes: number): Found | undefined {
    const found = this.#find(name, valueBytes);
    return found !== undefined && layout.expiryOf(found.place) > now ? found : undefined;
  }

  /** The names of the records under the same key, live or not. Nearly always there is none. */
  #namesOfKey(name: Buffer): Iterable<Buffer> {
    const prefix = layout.prefixOf(name);
    return this.index.getKeys({ start: prefix, exclusiveStart: true, end: layout.endOf(prefix) });
  }

  #liveHolders(name: Buffer, fingerprint: string, now: number): Buffer[] {
    const start = layout.holderKey(name, fingerprint, now + 1).subarray(0, -16);
    const end = Buffer.concat([layout.holderKey(name, fingerprint).subarray(0, -16), Buffer.alloc(17, 0xff)]);
    return Array.from(this.#holders.getKeys({ start, end, limit: 3 }), layout.nameOfHolder);
  }

  /** Prepares a key that already has records for a new one under `name`. `first` is the name of its first record. */
  #join(name: Buffer, first: Buffer): void {
    const expired = this.#find(name, 0);
    const other = this.#find(first, 0)!;
    if (!other.shared) {
      this.index.putSync(first, layout.encodePointer({ ...other, shared: true }, other.indexed));
      this.#addHolder(first, other.fingerprint, other.place);
    }
    const guarded = this.#guarded(name);
    if (guarded > 0 || other.format !== layout.NEW_RECORD_FORMAT) this.#setGuarded(name, guarded + 1);
    if (expired !== undefined) this.#erase(name, { ...expired, shared: true });
  }

  #guarded(name: Buffer): number {
    return layout.decodeGuard(this.index.getBinary(layout.prefixOf(name)));
  }

  #setGuarded(name: Buffer, count: number): void {
    if (count > 0) this.index.putSync(layout.prefixOf(name), layout.encodeGuard(count));
    else this.index.removeSync(layout.prefixOf(name));
  }

  #addHolder(name: Buffer, fingerprint: string, place: Buffer): void {
    this.#holders.putSync(layout.holderKey(name, fingerprint, layout.expiryOf(place)), layout.NOTHING);
  }

  #enqueue(row: Buffer, now: number, lifetime: number): Buffer {
    for (;;) {
      this.#serial = (this.#serial + 1) >>> 0;
      const place = layout.encodePlace(now, lifetime, this.#serial);
      // A record that has moved from this place still has it in the index.
      if (this.#moves.doesExist(place)) continue;
      // Appending fills pages completely, but works only for the last queue. The loop repeats if another process has
      // used this serial.
      if (this.#putRow(place, row, APPEND) || this.#putRow(place, row, IF_FREE)) return place;
      if (!this.records.doesExist(place)) throw new Error('lmdb refused a write');
    }
  }

  #vacate(name: Buffer, { place, shared, fingerprint }: Found): void {
    this.records.removeSync(place);
    if (shared) this.#holders.removeSync(layout.holderKey(name, fingerprint, layout.expiryOf(place)));
  }

  #erase(name: Buffer, found: Found): void {
    this.#vacate(name, found);
    this.index.removeSync(name);
    if (found.format === layout.NEW_RECORD_FORMAT) this.#moves.removeSync(found.indexed);
    if (found.shared && found.format === layout.NEW_RECORD_FORMAT) this.#setGuarded(name, this.#guarded(name) - 1);
  }
}
