// A record's value. Every later release must keep reading formats 1 and 2. Integers are big-endian.
//
//   u8 format | u8 state | u16 status | u32 facts length | u32 response length | u48 created | u48 ttl | facts | response
//   facts:    the other members of Facts, in order, as UTF-8 lines. Format 1 ends after `requestId`. An empty
//             `keyForm` is left out.
//   response: u32 head length | head | body, or those bytes encrypted (see sealing.ts)
//   head:     status text, then header names and values, as latin1 lines; then, after a CR, any trailers likewise
import type { HttpResponse } from '../message/response.js';
import { type Content, type Entry, StoreError } from '../ports/store.js';
import type { RecordIdentity, Sealer } from './sealing.js';

export const MAX_STORED_PATH = 512;

const FORMAT = 2;
const PREFIX = 24;
const FACT_COUNTS: Readonly<Record<number, readonly number[]>> = { 1: [8], 2: [11, 12] };

/** The state byte is an index into this list. */
const STATES = [
  { state: 'pending', response: 'none' },
  { state: 'unknown', response: 'none' },
  { state: 'completed', response: 'none' },
  { state: 'completed', response: 'clear' },
  { state: 'completed', response: 'sealed' },
  { state: 'unknown', response: 'clear' },
  { state: 'unknown', response: 'sealed' },
] as const;

/** What is known of a request when it is claimed. None of it holds a line break. */
export interface Facts {
  readonly rules: string;
  readonly checks: string;
  /** As in Caller. Format 1 has only some headers' names in `parts`. */
  readonly context: string;
  readonly parts: string;
  readonly method: string;
  /** Without the query, which may hold a credential. */
  readonly path: string;
  readonly route: string;
  readonly requestId: string;
  /** The Idempotency-Attempt that the upstream was sent, or empty. */
  readonly attempt: string;
  /** How long the record is kept after its outcome becomes unknown. */
  readonly unknownTtl: number;
  /** The request's span, as `traceId-spanId`, or empty. */
  readonly span: string;
  /** How the key was sent (see lookup/key-form.ts). Empty if the route had no look-up and there was no rerun. */
  readonly keyForm: string;
  /** Milliseconds since 1970. */
  readonly created: number;
  readonly ttl: number;
}

export interface StoredRecord {
  readonly state: 'pending' | 'unknown' | 'completed';
  /** The response's, or 0 if there was none. An unknown record has one if its status leaves the outcome open. */
  readonly status: number;
  readonly hasResponse: boolean;
  readonly facts: Facts;
}

export interface Result {
  readonly state: StoredRecord['state'];
  readonly status?: number;
  readonly response?: HttpResponse | undefined;
}

const unreadable = (reason: string): StoreError => new StoreError('unreadable', `the record ${reason}`, false);

export function encodePending(facts: Facts): Buffer {
  const text =
    `${facts.rules}\n${facts.checks}\n${facts.context}\n${facts.parts}\n${facts.method}\n${facts.path}\n` +
    `${facts.route}\n${facts.requestId}\n${facts.attempt}\n${facts.unknownTtl}\n${facts.span}` +
    (facts.keyForm ? `\n${facts.keyForm}` : '');
  const length = Buffer.byteLength(text);
  const value = Buffer.allocUnsafe(PREFIX + length);
  value.writeUInt32BE(FORMAT << 24, 0);
  value.writeUInt32BE(length, 4);
  value.writeUInt32BE(0, 8);
  value.writeUIntBE(facts.created, 12, 6);
  value.writeUIntBE(facts.ttl, 18, 6);
  value.write(text, PREFIX);
  return value;
}

/** Encodes a record with the same facts and another result. */
export function encodeResult(record: RecordIdentity & Pick<Entry, 'value'>, result: Result, sealer: Sealer): Buffer {
  const factsEnd = PREFIX + record.value.readUInt32BE(4);
  const { state, status = 0, response } = result;
  const storage = response === undefined ? 'none' : sealer.isOn ? 'sealed' : 'clear';
  let value: Buffer;
  if (response === undefined) value = Buffer.allocUnsafe(factsEnd);
  else if (storage === 'clear') value = encodeResponse(response, factsEnd);
  else value = Buffer.concat([record.value.subarray(0, factsEnd), ...sealer.seal(encodeResponse(response, 0), record)]);
  record.value.copy(value, 0, 0, factsEnd);
  value[1] = STATES.findIndex((each) => each.state === state && each.response === storage);
  value.writeUInt16BE(status, 2);
  value.writeUInt32BE(value.length - factsEnd, 8);
  return value;
}

/** Leaves `offset` bytes free at the front. */
function encodeResponse({ statusText, headers, body, trailers }: HttpResponse, offset: number): Buffer {
  let head = headers.length === 0 ? statusText : `${statusText}\n${headers.join('\n')}`;
  if (trailers?.length) head += `\r${trailers.join('\n')}`;
  const bytes = Buffer.allocUnsafe(offset + 4 + head.length + body.length);
  bytes.writeUInt32BE(head.length, offset);
  bytes.write(head, offset + 4, 'latin1');
  bytes.set(body, offset + 4 + head.length);
  return bytes;
}

/** Reads the state from the first two bytes alone, for a scan. Returns undefined for an unknown format. */
export function storedStateOf(value: Buffer): (typeof STATES)[number] | undefined {
  return value[0]! in FACT_COUNTS ? STATES[value[1]!] : undefined;
}

/** An unknown record may be resolved at any moment, and then expires after its `ttl`, which is often shorter. */
export function shortestKeptMs({ value, ttlMs }: Content): number {
  return STATES[value[1]!]?.state === 'unknown' ? Math.min(ttlMs, value.readUIntBE(18, 6)) : ttlMs;
}

/** The first two bytes that a completed record can have, as big-endian numbers. */
export const COMPLETED_STARTS: readonly number[] = Object.keys(FACT_COUNTS).flatMap((format) =>
  STATES.flatMap(({ state }, byte) => (state === 'completed' ? Number(format) * 256 + byte : [])),
);

/** The value may be cut off after its facts. Throws a StoreError. */
export function decodeRecord(value: Buffer): StoredRecord {
  if (value.length < PREFIX) throw unreadable('is damaged');
  const factCounts = FACT_COUNTS[value[0]!];
  if (!factCounts) throw unreadable(`has format ${value[0]}, and this release reads up to format ${FORMAT}`);
  const stored = STATES[value[1]!];
  const factsEnd = PREFIX + value.readUInt32BE(4);
  const lines = value.toString('utf8', PREFIX, factsEnd).split('\n');
  if (stored === undefined || factsEnd > value.length || !factCounts.includes(lines.length))
    throw unreadable('is damaged');
  const ttl = value.readUIntBE(18, 6);
  return {
    state: stored.state,
    status: value.readUInt16BE(2),
    hasResponse: stored.response !== 'none',
    facts: {
      rules: lines[0]!,
      checks: lines[1]!,
      context: lines[2]!,
      parts: lines[3]!,
      method: lines[4]!,
      path: lines[5]!,
      route: lines[6]!,
      requestId: lines[7]!,
      attempt: lines[8] ?? '',
      unknownTtl: Number(lines[9] ?? ttl),
      span: lines[10] ?? '',
      keyForm: lines[11] ?? '',
      created: value.readUIntBE(12, 6),
      ttl,
    },
  };
}

/** The stored response, which may be encrypted. */
export function responseBytesOf(value: Buffer): Buffer {
  return value.subarray(PREFIX + value.readUInt32BE(4));
}

/** Call it only for a record with `hasResponse`. Throws a StoreError. */
export function decodeResponse(entry: RecordIdentity & Pick<Entry, 'value'>, sealer: Sealer): HttpResponse {
  const { value } = entry;
  const stored = responseBytesOf(value);
  if (stored.length !== value.readUInt32BE(8) || stored.length < 4) throw unreadable('is damaged');
  const bytes = STATES[value[1]!]?.response === 'sealed' ? sealer.open(stored, entry) : stored;
  if (bytes === undefined) throw unreadable('does not decrypt with any of store.encryptionKeys');
  const bodyStart = 4 + bytes.readUInt32BE(0);
  const head = bytes.toString('latin1', 4, bodyStart);
  const trailersAt = head.indexOf('\r');
  const headers = (trailersAt === -1 ? head : head.slice(0, trailersAt)).split('\n');
  const statusText = headers.shift()!;
  if (bodyStart > bytes.length || headers.length % 2 !== 0) throw unreadable('is damaged');
  const response = { status: value.readUInt16BE(2), statusText, headers, body: bytes.subarray(bodyStart) };
  return trailersAt === -1 ? response : { ...response, trailers: head.slice(trailersAt + 1).split('\n') };
}
