// Gathers the claims and swaps of one turn of the event loop into one script, which costs Redis far less than a script
// for each. The script handles only the usual case: a key with one caller, and a small record. It skips any other call,
// and any that meets an error, and those are then sent alone. So one bad record cannot fail the other calls.
import type { Address, Content } from '../../core/ports/store.js';
import * as envelope from './envelope.js';
import { LUA_BYTES, RECORDS, script } from './lua.js';
import { firstName } from './names.js';
import type { Work } from './primary.js';
import { WROTE } from './scripts.js';

/** Redis serves nobody else during a script. This many calls take it about half a millisecond. */
const MAX_CALLS = 128;
/** Lua hashes a packed record twice. From this size, that costs more than an argument of its own. */
const PACKED_BYTES = 384;
/** A packed call, apart from its record: three lengths, a lifetime and the start of a record. */
const MOST_OVERHEAD_BYTES = 4 + 16 + envelope.LONGEST_HEAD_BYTES;

/**
 * KEYS: the record of each claim, then of each swap, then for each claim the two keys that a key with several callers
 * would have. ARGV: the count of claims, the packed calls, and the larger records. The reply is flat: a code or a
 * `Found` for each call.
 */
const BATCH = script(
  RECORDS,
  `
  local claims, packed = tonumber(ARGV[1]), ARGV[2]
  local KEYS, call, unpackCall = KEYS, redis.pcall, struct.unpack
  local calls, replies, count, at, arg = #KEYS - 2 * claims, {}, 0, 1, 2
  local expectsRecord, isAnyShared = true
  local function create(i, new, lifetime)
    if isAnyShared == nil then isAnyShared = call('EXISTS', unpack(KEYS, calls + 1)) ~= 0 end
    if isAnyShared and call('EXISTS', KEYS[calls + 2 * i - 1], KEYS[calls + 2 * i]) ~= 0 then return false end
    local reply = call('SET', KEYS[i], new, 'NX', 'PX', lifetime)
    return reply and reply.ok
  end
  local function claim(i, new, lifetime)
    -- Each claim is expected to end like the one before it, which usually saves a command.
    if not expectsRecord and create(i, new, lifetime) then return ${WROTE} end
    local record = call('GETRANGE', KEYS[i], '0', '${LUA_BYTES - 1}')
    expectsRecord = record ~= ''
    if not expectsRecord then return create(i, new, lifetime) and ${WROTE} end
    if not isReadable(record) or callerOf(record) ~= callerOf(new) then return end
    local start, msToLive, bytes = foundParts(KEYS[i], record)
    replies[count + 1], replies[count + 2], count = start, msToLive, count + 2
    return bytes
  end
  local function swap(i, new, lifetime, start)
    local record = call('GETRANGE', KEYS[i], '0', '${envelope.LONGEST_HEAD_BYTES - 1}')
    return #record > #start and record:find(start, 1, true) == 1
      and call('SET', KEYS[i], new, 'PX', lifetime).ok and ${WROTE}
  end
  for i = 1, calls do
    local lifetime, new, start
    lifetime, new, start, at = unpackCall('>Bc0Hc0Bc0', packed, at)
    if new == '' then new, arg = ARGV[arg + 1], arg + 1 end
    local reply = (i <= claims and claim or swap)(i, new, lifetime, start) or 0
    count = count + 1
    replies[count] = reply
  end
  return replies`,
);

/** WROTE, or the caller's own record for a claim, or 0 if the call must be made alone. */
export type BatchReply = envelope.Found | number;

/**
 * Does work by a deadline, on the server that has the Redis key `name`. The work counts as `calls` calls to the store.
 */
export type Submit = <Result>(name: string, work: Work<Result>, deadline?: number, calls?: number) => Promise<Result>;

/** A claim has revision 0. A swap must keep its record's token, and applies only on top of the revision before it. */
export interface Call {
  readonly address: Address & envelope.Identity;
  readonly content: Content;
  readonly revision: number;
  /** Exactly one of these two is called. */
  readonly onReply: (reply: BatchReply, deadline: number) => void;
  readonly onError: (error: unknown) => void;
}

export class Batcher {
  readonly #submit: Submit;
  readonly #timeout: number;
  #batch: { readonly claims: Call[]; readonly swaps: Call[] } | undefined;

  constructor(submit: Submit, timeout: number) {
    this.#submit = submit;
    this.#timeout = timeout;
  }

  add(call: Call): void {
    const { claims, swaps } = this.#batch ?? this.#open();
    (call.revision === 0 ? claims : swaps).push(call);
    if (claims.length + swaps.length === MAX_CALLS) this.#batch = undefined;
  }

  #open(): { readonly claims: Call[]; readonly swaps: Call[] } {
    const batch = { claims: [], swaps: [] };
    const deadline = performance.now() + this.#timeout;
    setImmediate(() => {
      if (this.#batch === batch) this.#batch = undefined;
      this.#send(batch.claims, batch.swaps, deadline);
    });
    this.#batch = batch;
    return batch;
  }

  #send(claims: Call[], swaps: Call[], deadline: number): void {
    const calls = [...claims, ...swaps];
    const work: Work<void> = async (server) => {
      if (!server.finding.takesBatches || server.refusal) return;
      const keys = keysOf(calls, claims.length);
      const replies = unpack(await server.run(BATCH, keys, [claims.length, ...pack(calls)], deadline, true));
      // A replay does not wait for the replicas.
      const confirmed = replies.includes(WROTE) ? server.replication?.confirm(deadline) : undefined;
      deliver(calls.splice(0), replies, confirmed, deadline);
      if (confirmed) await confirmed;
    };
    // `calls` now holds only those that got no reply.
    this.#submit(firstName(calls[0]!.address), work, deadline, calls.length).then(
      () => {
        for (const call of calls) call.onReply(0, deadline);
      },
      (error) => {
        for (const call of calls) call.onError(error);
      },
    );
  }
}

function keysOf(calls: readonly Call[], claims: number): string[] {
  const keys = [];
  for (const { address } of calls) keys.push(firstName(address));
  for (let i = 0; i < claims; i++) keys.push(`${keys[i]}:${calls[i]!.address.caller}`, `${keys[i]}+`);
  return keys;
}

/**
 * Each argument costs time in ioredis, so the calls share the first one. A call is three strings, each after its length:
 * the lifetime in decimal digits, the new record unless it is an argument of its own, and for a swap the bytes that the
 * stored record must start with.
 */
function pack(calls: readonly Call[]): Buffer[] {
  let size = 0;
  for (const { address, content } of calls) size += envelope.recordBytes(address, content) + MOST_OVERHEAD_BYTES;
  // The packed calls grow from the start of this buffer, and the larger records from its end.
  const bytes = Buffer.allocUnsafe(size);
  const args = [bytes];
  let at = 0;
  for (const { address, content, revision } of calls) {
    const lifetime = `${envelope.lifetimeOf(content)}`;
    bytes[at++] = lifetime.length;
    for (let digit = 0; digit < lifetime.length; digit++) bytes[at++] = lifetime.charCodeAt(digit);

    const length = envelope.recordBytes(address, content);
    const isPacked = length < PACKED_BYTES;
    at = bytes.writeUInt16BE(isPacked ? length : 0, at);
    const start = isPacked ? at : size - length;
    envelope.writeRecord(bytes, start, address, content, revision);
    if (isPacked) at += length;
    else {
      args.push(bytes.subarray(start, size));
      size = start;
    }

    const expected = revision === 0 ? 0 : envelope.contentAt(address) + envelope.TTL_AT;
    bytes[at++] = expected;
    if (expected === 0) continue;
    bytes.copyWithin(at, start, start + expected);
    at = bytes.writeUInt32BE(revision - 1, at + expected - 4);
  }
  args[0] = bytes.subarray(0, at);
  return args;
}

function unpack(flat: readonly (Buffer | number)[]): BatchReply[] {
  const replies: BatchReply[] = [];
  for (let at = 0; at < flat.length; ) {
    const first = flat[at++]!;
    if (typeof first === 'number') replies.push(first);
    else replies.push([first, flat[at++] as number, (flat[at++] as number) || undefined]);
  }
  return replies;
}

function deliver(calls: Call[], replies: BatchReply[], confirmed: Promise<void> | undefined, deadline: number): void {
  for (let i = 0; i < calls.length; i++) {
    const call = calls[i]!;
    if (confirmed && replies[i] === WROTE) confirmed.then(() => call.onReply(WROTE, deadline), call.onError);
    else call.onReply(replies[i]!, deadline);
  }
}
