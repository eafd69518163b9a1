// The bytes of a stored record, which every release must keep reading.
//
//   identity, never changed   format 1, mark 1, caller 16, fingerprint 32, group's digits 1, group 0 to 16
//   content, swapped whole    token 12, revision 4, ttl 6, value
//
// A group that equals its caller has no digits. The lease is not stored: it is the key's time to live, less ttl.
// Format 1 is the same but for its first byte. Release 0.1.0 wrote it, and refuses a key whose first record has another.
import { type Address, type Content, type Entry, type NewRecord, storedGroup } from '../../core/ports/store.js';

export const FORMAT = 2;
export const MARK = 0xf7;
export const CALLER_BYTES = 16;
export const FINGERPRINT_BYTES = 32;
export const CALLER_AT = 2;
export const FINGERPRINT_AT: number = CALLER_AT + CALLER_BYTES;
export const GROUP_DIGITS_AT: number = FINGERPRINT_AT + FINGERPRINT_BYTES;
export const GROUP_AT: number = GROUP_DIGITS_AT + 1;
/** These offsets count from the start of the content. */
export const REVISION_AT = 12;
export const TTL_AT: number = REVISION_AT + 4;
export const VALUE_AT: number = TTL_AT + 6;
export const LONGEST_HEAD_BYTES: number = GROUP_AT + CALLER_BYTES + VALUE_AT;

export type Identity = Pick<NewRecord, 'caller' | 'fingerprint' | 'group'>;

/** Where a record's content starts. */
export function contentAt(identity: Identity): number {
  return GROUP_AT + Math.ceil(storedGroup(identity).length / 2);
}

export function recordBytes(identity: Identity, { value }: Content): number {
  return contentAt(identity) + VALUE_AT + value.length;
}

export function encodeRecord(identity: Identity, content: Content, revision: number): Buffer {
  const record = Buffer.allocUnsafe(recordBytes(identity, content));
  writeRecord(record, 0, identity, content, revision);
  return record;
}

export function writeRecord(to: Buffer, start: number, identity: Identity, content: Content, revision: number): void {
  const group = storedGroup(identity);
  const at = start + contentAt(identity);
  to[start] = FORMAT;
  to[start + 1] = MARK;
  // Hex is written in pairs, so the last 0 pads an odd group and is otherwise dropped.
  to.write(`${identity.caller}${identity.fingerprint}00${group}0`, start + CALLER_AT, 'hex');
  to[start + GROUP_DIGITS_AT] = group.length;
  to.write(content.token, at, 'base64url');
  to.writeUInt32BE(revision, at + REVISION_AT);
  to.writeUIntBE(Math.ceil(content.ttlMs), at + TTL_AT, VALUE_AT - TTL_AT);
  to.set(content.value, at + VALUE_AT);
}

export function lifetimeOf({ leaseMs, ttlMs }: Content): number {
  return Math.max(1, Math.ceil(leaseMs) + Math.ceil(ttlMs));
}

/** How a script returns a record that it has checked. If it returns only the start, it adds the whole length. */
export type Found = [record: Buffer, msToLive: number, bytes?: number | undefined];

export function decodeEntry([record, msToLive]: Found, { namespace, key }: Omit<Address, 'caller'>): Entry {
  const at = GROUP_AT + Math.ceil(record[GROUP_DIGITS_AT]! / 2);
  const caller = record.toString('hex', CALLER_AT, FINGERPRINT_AT);
  return {
    namespace,
    key,
    caller,
    group: at === GROUP_AT ? caller : decodeGroup(record.subarray(GROUP_DIGITS_AT, at)),
    fingerprint: record.toString('hex', FINGERPRINT_AT, GROUP_DIGITS_AT),
    token: record.toString('base64url', at, at + REVISION_AT),
    revision: record.readUInt32BE(at + REVISION_AT),
    value: record.subarray(at + VALUE_AT),
    leaseLeftMs: Math.max(0, msToLive - record.readUIntBE(at + TTL_AT, VALUE_AT - TTL_AT)),
    expiresInMs: msToLive,
  };
}

/** Decodes a group from its count of digits, followed by the digits. */
export function decodeGroup(bytes: Buffer): string {
  return bytes.toString('hex', 1).slice(0, bytes[0]);
}
