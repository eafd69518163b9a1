// The Lua that scripts share. names.ts explains the keys and envelope.ts the bytes. Lua counts bytes from 1.
import { hash } from 'node:crypto';
import * as envelope from './envelope.js';

const { CALLER_AT, CALLER_BYTES, FINGERPRINT_AT, GROUP_AT, GROUP_DIGITS_AT, REVISION_AT, VALUE_AT } = envelope;

/** Lua hashes every byte of every string, so a record of this size or more is written and read by plain commands. */
export const LUA_BYTES: number = 8 * 1024;

export interface Script {
  readonly source: string;
  readonly digest: string;
}

export function script(...parts: string[]): Script {
  const source = parts.join('\n').replace(/^\s*(--.*\n)?/gm, '');
  return { source, digest: hash('sha1', source) };
}

export const RECORDS: string = `
  local function contentAt(record) return ${GROUP_AT} + math.ceil(record:byte(${GROUP_DIGITS_AT + 1}) / 2) end
  local function callerOf(record) return record:sub(${CALLER_AT + 1}, ${FINGERPRINT_AT}) end
  local function revisionOf(record, at) return (struct.unpack('>I4', record, at + ${REVISION_AT + 1})) end
  local function isReadable(record)
    if type(record) ~= 'string' or #record < ${GROUP_AT} then return false end
    local format, mark = record:byte(1, 2)
    local at = contentAt(record)
    return format >= 1 and format <= ${envelope.FORMAT} and mark == ${envelope.MARK}
      and at <= ${GROUP_AT + CALLER_BYTES} and #record >= at + ${VALUE_AT}
  end
  local function foundParts(name, record)
    if #record < ${LUA_BYTES} then return record, redis.call('PTTL', name) end
    return record:sub(1, ${envelope.LONGEST_HEAD_BYTES}), redis.call('PTTL', name), redis.call('STRLEN', name)
  end
  local function found(name, record) return { foundParts(name, record) } end`;

/** The check throws if the server's configuration has turned the command off. */
export const MAY_RENAME = `
  local function mayRename(from, to)
    local isKnown, isAllowed = pcall(redis.acl_check_cmd, 'RENAME', from, to)
    return isKnown and isAllowed
  end`;

/** Sets `first` to the first caller's record, and `name` and `record` to the caller's own. It reads only their start. */
export const FIND: string = `
  local function tokenOf(record) return record:sub(contentAt(record) + 1, contentAt(record) + ${REVISION_AT}) end
  local function read(name)
    local record = redis.call('GETRANGE', name, '0', '${LUA_BYTES - 1}')
    if record == '' and redis.call('EXISTS', name) == 0 then return false end
    return isReadable(record) and record or error({ err = 'UNREADABLE record' })
  end
  local first = read(KEYS[1])
  local name, record = KEYS[1], first
  if not first or callerOf(first) ~= caller then name, record = KEYS[2], read(KEYS[2]) end`;

/**
 * Implements hashes whose fields expire, which Redis 7.0 lacks. A field's value holds the format (1 byte), the expiry
 * time in milliseconds (6 bytes) and the text.
 */
export const FIELDS = `
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local ALL = 2 ^ 30
  local function decodeField(value)
    if #value < 7 or value:byte(1) ~= 1 then return end
    return value:sub(8), (struct.unpack('>I6', value, 2))
  end
  local function readField(hash, field)
    local value = redis.call('HGET', hash, field)
    if not value then return end
    local text, ends = decodeField(value)
    if not text then error({ err = 'UNREADABLE field' }) end
    if ends > now then return text, ends end
  end
  -- Returns { field, text, ms left } for the live fields of a sample, and whether it was the whole hash. Deletes the rest.
  local function sampleFields(hash, count)
    local sample, live = redis.call('HRANDFIELD', hash, count, 'WITHVALUES'), {}
    for i = 1, #sample, 2 do
      local text, ends = decodeField(sample[i + 1])
      if text and ends > now then live[#live + 1] = { sample[i], text, ends - now }
      elseif text then redis.pcall('HDEL', hash, sample[i]) end
    end
    return live, #sample < 2 * count
  end
  local function writeField(hash, field, text, ends)
    redis.call('HSET', hash, field, struct.pack('>BI6', 1, ends) .. text)
    if redis.call('PEXPIRETIME', hash) < ends then redis.call('PEXPIREAT', hash, ends) end
    sampleFields(hash, 4)
  end`;

/**
 * A marker's text starts with "=" and its only holder's id. With several holders, it starts with stars of the same
 * total length. The group follows.
 */
export const MARKER_GROUP_AT: number = 1 + CALLER_BYTES;

/**
 * A key's index has a tombstone under the token of each undone claim, and a marker under each fingerprint that a later
 * caller holds. A marker expires no sooner than the records that it stands for.
 */
export const INDEX: string = `
  ${FIELDS}
  local FLAG, ME, SEVERAL = string.char(${envelope.FORMAT}), '=' .. caller, string.rep('*', ${MARKER_GROUP_AT})
  local index = redis.pcall('GET', KEYS[3]) == FLAG and KEYS[4] or KEYS[3]
  local function writeIndex(field, text, ends)
    writeField(index, field, text, ends)
    if index == KEYS[4] then redis.call('SET', KEYS[3], FLAG, 'PXAT', redis.call('PEXPIRETIME', index)) end
  end
  local function isMarker(field) return #field[1] == ${envelope.FINGERPRINT_BYTES} end
  local function fingerprintOf(record) return record:sub(${FINGERPRINT_AT + 1}, ${GROUP_DIGITS_AT}) end
  local function groupOf(record)
    if contentAt(record) == ${GROUP_AT} then return string.char(${2 * CALLER_BYTES}) .. callerOf(record) end
    return record:sub(${GROUP_DIGITS_AT + 1}, contentAt(record))
  end
  local function readMarker(fingerprint)
    local text, ends = readField(index, fingerprint)
    if text then return text:sub(1, ${MARKER_GROUP_AT}), text:sub(${MARKER_GROUP_AT + 1}), ends end
  end
  local function mark(record, ends)
    local holder, _, markerEnds = readMarker(fingerprintOf(record))
    if holder and holder ~= ME then holder, ends = SEVERAL, math.max(ends, markerEnds) end
    writeIndex(fingerprintOf(record), (holder or ME) .. groupOf(record), ends)
  end
  local function unmark(fingerprint)
    if readMarker(fingerprint) == ME then redis.call('HDEL', index, fingerprint) end
  end
  local function delete()
    if name == KEYS[2] then unmark(fingerprintOf(record)) end
    redis.call('DEL', name)
  end
  local function anyMarker(count)
    local fields, isAll = sampleFields(index, count)
    for _, field in ipairs(fields) do
      if isMarker(field) and field[2]:sub(1, ${MARKER_GROUP_AT}) ~= ME then return field end
    end
    return not isAll and anyMarker(count * 8)
  end
  -- Returns { version, the first caller's record or 0, a later caller's marker or 0 }.
  local function otherHolders(fingerprint)
    local first = name == KEYS[2] and first
    local holder, group = readMarker(fingerprint)
    local marker = holder and holder ~= ME and { fingerprint, holder .. group }
    local groups = marker and group or ''
    if first and fingerprintOf(first) == fingerprint and groupOf(first) ~= groups then groups = groups .. groupOf(first) end
    return { redis.sha1hex(groups), first and found(KEYS[1], first) or 0, marker or not first and anyMarker(8) or 0 }
  end`;

/** A write that grows a value by no more than this works on a full Redis, so that every attempt can be settled. */
export const GROWTH_WHEN_FULL = 256;

/**
 * Redis checks for lack of memory only at a script's first write. This write changes nothing and needs no memory, so
 * the writes after it are allowed.
 */
export const allowWhenFull = (name: string): string => `redis.call('PEXPIREAT', ${name}, 0, 'GT')`;
