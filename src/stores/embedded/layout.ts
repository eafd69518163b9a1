// The bytes on disk. Numbers are big-endian, and times are milliseconds since 1970.
//
//   table        key                                          value
//   index        name                                         format 1, shared 1, place 16
//                prefix                                       format 1, count 4: a guard
//   records      place                                        format 1, kind 1, name's length 2, name, then for a record:
//                                                               fingerprint 32, token 12, revision 4, lease's end 6,
//                                                               group's digits 1, group, value
//   moves        the place in the index                       the place that the record has now
//   holders      prefix, fingerprint 32, expiry 6, caller 16  nothing
//   tombstones   name, token 12                               nothing
//
//   prefix = namespace NUL key NUL      name = prefix, caller 16      place = inverted lifetime 6, expiry 6, serial 4
//
// A group that equals its caller has no digits. notes.ts has two more tables.
//
// Formats 1 and 2 have the same bytes, and a record keeps the format that it was created with. Release 0.1.0 wrote
// format 1, and refuses a claim if the key's first entry in the index has another. So a key with records of both
// formats has a guard, which sorts first and counts those of format 2.
//
// Places sort into one queue for each lifetime, oldest first. So responses are appended and fill their pages,
// only the small index is written at random, and expiry needs no index of its own.
//
// Each change gives a record a new place. Format 1 writes that in the index, which costs a page or two for each record.
// Format 2 writes it in `moves`, where records that were claimed together share a page.

import { type Address, type Content, StoreError } from '../../core/ports/store.js';

/** The format of the folder and of tombstones. */
export const FORMAT = 1;
export const NEW_RECORD_FORMAT = 2;
const isKnown = (format: number | undefined): boolean => format === FORMAT || format === NEW_RECORD_FORMAT;
const RECORD = 0;
const TOMBSTONE = 1;
const CALLER_BYTES = 16;
const PLACE_BYTES = 16;
const LATEST = 2 ** 48 - 1;

export const NOTHING = Buffer.alloc(0);

/** The parts of a record that the store itself reads. */
export interface Head {
  readonly fingerprint: string;
  /** Empty if it equals the caller. */
  readonly group: string;
  readonly token: string;
  readonly revision: number;
  readonly leaseEnd: number;
}

export interface Pointer {
  readonly format: number;
  /** Whether the record is in `holders`. All records of a key are, once a second caller uses that key. */
  readonly shared: boolean;
  readonly place: Buffer;
}

export function unreadable(): StoreError {
  return new StoreError(
    'unreadable',
    'the embedded store holds data in a format that this release does not know',
    false,
  );
}

export function encodeName({ namespace, key, caller }: Address): Buffer {
  const prefix = `${namespace}\0${key}\0`;
  const name = Buffer.allocUnsafe(prefix.length + CALLER_BYTES);
  name.write(caller, name.write(prefix, 'latin1'), 'hex');
  return name;
}

export function decodeName(name: Buffer): Address {
  const [namespace = '', key = ''] = prefixOf(name).toString('latin1').split('\0');
  return { namespace, key, caller: name.subarray(-CALLER_BYTES).toString('hex') };
}

export function prefixOf(name: Buffer): Buffer {
  return name.subarray(0, -CALLER_BYTES);
}

/** The smallest key above all keys that start with this prefix. The prefix must end in NUL. */
export function endOf(prefix: Buffer): Buffer {
  const end = Buffer.from(prefix);
  end[end.length - 1] = 1;
  return end;
}

export function encodePlace(now: number, lifetime: number, serial: number): Buffer {
  const kept = Math.min(Math.ceil(lifetime), LATEST - now);
  const place = Buffer.allocUnsafe(PLACE_BYTES);
  place.writeUIntBE(LATEST - kept, 0, 6);
  place.writeUIntBE(now + kept, 6, 6);
  place.writeUInt32BE(serial, 12);
  return place;
}

export function expiryOf(place: Buffer): number {
  return place.length === PLACE_BYTES ? place.readUIntBE(6, 6) : LATEST;
}

/** A key above this place's queue and below the next one. */
export function endOfQueue(place: Buffer): Buffer {
  return Buffer.concat([place.subarray(0, 6), Buffer.alloc(PLACE_BYTES, 0xff)]);
}

export function encodePointer({ format, shared }: Omit<Pointer, 'place'>, place: Buffer): Buffer {
  const bytes = Buffer.allocUnsafe(2 + PLACE_BYTES);
  bytes[0] = format;
  bytes[1] = shared ? 1 : 0;
  bytes.set(place, 2);
  return bytes;
}

export function decodePointer(bytes: Buffer): Pointer {
  if (!isKnown(bytes[0])) throw unreadable();
  return { format: bytes[0]!, shared: bytes[1] === 1, place: decodePlace(bytes, 2) };
}

/** Copies the place that ends these bytes. */
export function decodePlace(bytes: Buffer, at: number): Buffer {
  if (bytes.length !== at + PLACE_BYTES) throw unreadable();
  const place = Buffer.allocUnsafe(PLACE_BYTES);
  for (let i = 0; i < PLACE_BYTES; i++) place[i] = bytes[at + i]!;
  return place;
}

/** A name has 16 bytes after its second NUL, and a guard has none. */
export function isGuard(key: Buffer): boolean {
  return key.indexOf(0, key.indexOf(0) + 1) === key.length - 1;
}

export function encodeGuard(count: number): Buffer {
  const bytes = Buffer.alloc(5, NEW_RECORD_FORMAT);
  bytes.writeUInt32BE(count, 1);
  return bytes;
}

export function decodeGuard(bytes: Buffer | undefined): number {
  return bytes?.readUInt32BE(1) ?? 0;
}

function startRow(format: number, kind: number, name: Buffer, more: number): Buffer {
  const row = Buffer.allocUnsafe(4 + name.length + more);
  row[0] = format;
  row[1] = kind;
  row.writeUInt16BE(name.length, 2);
  row.set(name, 4);
  return row;
}

export function encodeRecord(
  name: Buffer,
  { format, fingerprint, group }: Pick<Head & Pointer, 'format' | 'fingerprint' | 'group'>,
  revision: number,
  { token, value, leaseMs }: Content,
  now: number,
): Buffer {
  const at = 4 + name.length;
  const groupBytes = (group.length + 1) >> 1;
  const row = startRow(format, RECORD, name, 55 + groupBytes + value.length);
  row.write(fingerprint, at, 'hex');
  row.write(token, at + 32, 'base64url');
  row.writeUInt32BE(revision, at + 44);
  row.writeUIntBE(Math.min(now + Math.ceil(leaseMs), LATEST), at + 48, 6);
  row[at + 54] = group.length;
  if (groupBytes > 0) row.write(group.padEnd(groupBytes * 2, '0'), at + 55, 'hex');
  row.set(value, at + 55 + groupBytes);
  return row;
}

function measureRecord(row: Buffer): { at: number; digits: number; valueAt: number } {
  if (row.length < 4 || !isKnown(row[0]) || row[1] !== RECORD) throw unreadable();
  const at = 4 + row.readUInt16BE(2);
  const digits = row[at + 54] ?? 0;
  const valueAt = at + 55 + ((digits + 1) >> 1);
  if (valueAt > row.length) throw unreadable();
  return { at, digits, valueAt };
}

export function startOfValue(row: Buffer = NOTHING): number {
  const { valueAt } = measureRecord(row);
  return valueAt + 2 <= row.length ? row.readUInt16BE(valueAt) : -1;
}

/** Copies up to `valueBytes` of the value, since lmdb reuses the row's memory at the next read. */
export function decodeRecord(found: Buffer | undefined, valueBytes: number): Head & { readonly value: Buffer } {
  const row = found ?? NOTHING;
  const { at, digits, valueAt } = measureRecord(row);
  const size = Math.min(valueBytes, row.length - valueAt);
  const value = size === 0 ? NOTHING : Buffer.allocUnsafe(size);
  if (size > 0) row.copy(value, 0, valueAt, valueAt + size);
  return {
    fingerprint: row.toString('hex', at, at + 32),
    token: row.toString('base64url', at + 32, at + 44),
    revision: row.readUInt32BE(at + 44),
    leaseEnd: row.readUIntBE(at + 48, 6),
    group: row.toString('hex', at + 55, valueAt).slice(0, digits),
    value,
  };
}

export function tombstoneKey(name: Buffer, token: string): Buffer {
  const key = Buffer.allocUnsafe(name.length + 12);
  key.set(name);
  key.write(token, name.length, 'base64url');
  return key;
}

export function encodeTombstone(key: Buffer): Buffer {
  return startRow(FORMAT, TOMBSTONE, key, 0);
}

/** Returns the record's name or the tombstone's key that this row belongs to. */
export function ownerOf(row: Buffer | undefined): { readonly isTombstone: boolean; readonly name: Buffer } {
  if (row === undefined || row.length < 5 || !isKnown(row[0])) throw unreadable();
  return { isTombstone: row[1] === TOMBSTONE, name: Buffer.from(row.subarray(4, 4 + row.readUInt16BE(2))) };
}

export function holderKey(name: Buffer, fingerprint: string, expiry = LATEST): Buffer {
  const pair = Buffer.allocUnsafe(38);
  pair.write(fingerprint, 'hex');
  pair.writeUIntBE(expiry, 32, 6);
  return Buffer.concat([prefixOf(name), pair, name.subarray(-CALLER_BYTES)]);
}

export function nameOfHolder(key: Buffer): Buffer {
  return Buffer.concat([key.subarray(0, -38 - CALLER_BYTES), key.subarray(-CALLER_BYTES)]);
}
