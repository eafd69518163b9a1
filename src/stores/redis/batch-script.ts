// The script that runs many claims and swaps, with its arguments and its reply. It handles only the usual case: a key
// with one caller. It skips any other call, and any that meets an error, and those are then sent alone. So one bad record
// cannot fail the other calls.
import type { Address, Content } from '../../core/ports/store.js';
import type { Argument } from './connection.js';
import * as envelope from './envelope.js';
import { LUA_BYTES, MAY_RENAME, RECORDS, type Script, script } from './lua.js';
import { firstName } from './names.js';
import { WROTE } from './scripts.js';

/** A claim has revision 0. A swap must keep its record's token, and applies only on top of the revision before it. */
export interface Write {
  readonly address: Address & envelope.Identity;
  readonly content: Content;
  readonly revision: number;
}

/** The reply for a call that the script skipped. */
export const ALONE = 0;

/** WROTE, ALONE, or the caller's own record for a claim. */
export type BatchReply = envelope.Found | number;

/** How a call's record reaches the script: among the packed calls, as the next argument, or under the next key. */
const [PACKED, ARGUMENT, STAGED] = [0, 1, 2];
/** Lua hashes a packed record twice. From this size, that costs more than an argument of its own. */
const PACKED_BYTES = 384;
/** A packed call, apart from its record: its way, three lengths, a lifetime and the start of a record. */
const MOST_OVERHEAD_BYTES = 5 + 16 + envelope.LONGEST_HEAD_BYTES;

/**
 * KEYS: the record of each claim, then of each swap; for each claim, the two keys that a key with several callers would
 * have; the staged records. ARGV: the counts of claims and of calls, the packed calls, and the larger records. The reply
 * is flat: a code or a `Found` for each call.
 */
export const BATCH: Script = script(
  RECORDS,
  MAY_RENAME,
  `
  local claims, calls, packed = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
  local KEYS, call, unpackCall = KEYS, redis.pcall, struct.unpack
  local replies, count, at, lastArgument, lastKey = {}, 0, 1, 3, calls + 2 * claims
  local expectsRecord, isAnyShared = true
  local function create(i, new, lifetime)
    if isAnyShared == nil then isAnyShared = call('EXISTS', unpack(KEYS, calls + 1, calls + 2 * claims)) ~= 0 end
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
  local function startsWith(name, start)
    local record = call('GETRANGE', name, '0', '${envelope.LONGEST_HEAD_BYTES - 1}')
    return #record > #start and record:find(start, 1, true) == 1
  end
  -- The expiry is set first, so that the record can never have the staged key's short one.
  local function rename(staged, name, lifetime)
    if not mayRename(staged, name) then return false end
    local time = call('TIME')
    local ends = time[1] and time[1] * 1000 + math.floor(time[2] / 1000) + lifetime
    return ends and call('PEXPIREAT', staged, ends) == 1 and call('RENAME', staged, name).ok
  end
  for i = 1, calls do
    local way, lifetime, new, start, reply
    way, lifetime, new, start, at = unpackCall('>BBc0Hc0Bc0', packed, at)
    if way == ${ARGUMENT} then lastArgument, new = lastArgument + 1, ARGV[lastArgument + 1] end
    if i <= claims then
      reply = claim(i, new, lifetime)
    elseif way ~= ${STAGED} then
      reply = startsWith(KEYS[i], start) and call('SET', KEYS[i], new, 'PX', lifetime).ok and ${WROTE}
    else
      lastKey = lastKey + 1
      reply = startsWith(KEYS[i], start) and rename(KEYS[lastKey], KEYS[i], lifetime) and ${WROTE}
      if not reply then call('DEL', KEYS[lastKey]) end
    end
    count = count + 1
    replies[count] = reply or ${ALONE}
  end
  return replies`,
);

/**
 * The claims come first, and their records must be smaller than LUA_BYTES. `stage` sends a larger record ahead, and
 * returns its Redis key.
 *
 * Each argument costs time in ioredis, so the calls share one. A call is its way and three strings, each after its
 * length: the lifetime in decimal digits, the record if it is packed, and for a swap the bytes that the stored record
 * must start with.
 */
export function commandFor(
  calls: readonly Write[],
  stage: (address: Address, record: Buffer) => string,
): { keys: string[]; args: Argument[] } {
  const keys = [];
  let size = 0;
  let claims = 0;
  for (const { address, content, revision } of calls) {
    if (revision === 0) claims++;
    keys.push(firstName(address));
    size += Math.min(envelope.recordBytes(address, content), PACKED_BYTES) + MOST_OVERHEAD_BYTES;
  }
  for (let i = 0; i < claims; i++) keys.push(`${keys[i]}:${calls[i]!.address.caller}`, `${keys[i]}+`);

  const packed = Buffer.allocUnsafe(size);
  const args: Argument[] = [claims, calls.length, packed];
  let at = 0;
  for (const { address, content, revision } of calls) {
    const length = envelope.recordBytes(address, content);
    const way = length < PACKED_BYTES ? PACKED : length < LUA_BYTES ? ARGUMENT : STAGED;
    const lifetime = `${envelope.lifetimeOf(content)}`;
    packed[at++] = way;
    packed[at++] = lifetime.length;
    for (let digit = 0; digit < lifetime.length; digit++) packed[at++] = lifetime.charCodeAt(digit);

    at = packed.writeUInt16BE(way === PACKED ? length : 0, at);
    const record = way === PACKED ? packed : Buffer.allocUnsafe(length);
    const start = way === PACKED ? at : 0;
    envelope.writeRecord(record, start, address, content, revision);
    if (way === PACKED) at += length;
    else if (way === ARGUMENT) args.push(record);
    else keys.push(stage(address, record));

    const expected = revision === 0 ? 0 : envelope.contentAt(address) + envelope.TTL_AT;
    packed[at++] = expected;
    if (expected === 0) continue;
    record.copy(packed, at, start, start + expected);
    at = packed.writeUInt32BE(revision - 1, at + expected - 4);
  }
  args[2] = packed.subarray(0, at);
  return { keys, args };
}

export function unpack(flat: readonly (Buffer | number)[]): BatchReply[] {
  const replies: BatchReply[] = [];
  for (let at = 0; at < flat.length;) {
    const first = flat[at++]!;
    if (typeof first === 'number') replies.push(first);
    else replies.push([first, flat[at++] as number, (flat[at++] as number) || undefined]);
  }
  return replies;
}
