// The atomic steps on one record. Each takes the KEYS that `namesOf` gives, and the caller's bytes as ARGV[1].
// Every check comes before the first write, so a script applies whole or not at all.
import { TTL_AT } from './envelope.js';
import { allowWhenFull, FIND, GROWTH_WHEN_FULL, INDEX, MAY_RENAME, RECORDS, type Script, script } from './lua.js';

export const WROTE = 1;
export const TAKEN_BACK = 2;
const IN_USE_BY_FIRST_RELEASE = 3;
export const NOT_STAGED = 4;

const START = `${RECORDS}\nlocal caller = ARGV[1]`;

/** ARGV: caller, token, revision. */
const REQUIRE_PERMIT = `
  ${FIND}
  if not record or tokenOf(record) ~= ARGV[2] or revisionOf(record, contentAt(record)) >= tonumber(ARGV[3]) then return 0 end`;

/** ARGV: caller, the new record, ms to live or 0 to only look, `despite`. Returns a code, { own record }, or holders. */
export const CLAIM: Script = script(
  START,
  `
  local new, lifetime = ARGV[2], tonumber(ARGV[3])
  local function write(name)
    if lifetime == 0 then return 0 end
    redis.call('SET', name, new, 'PX', ARGV[3])
    return ${WROTE}
  end
  if redis.call('EXISTS', KEYS[1], KEYS[2], KEYS[3]) == 0 then return write(KEYS[1]) end
  ${FIND}
  if record then return { found(name, record) } end
  ${INDEX}
  if readField(index, tokenOf(new)) then return ${TAKEN_BACK} end
  local held = otherHolders(fingerprintOf(new))
  if held[2] == 0 and held[3] == 0 then return write(KEYS[1]) end
  if held[1] ~= ARGV[4] then return held end
  if lifetime == 0 then return 0 end
  if index == KEYS[3] then
    -- Moving the index shuts release 0.1.0 out, so that it could not settle a later caller's record either.
    -- Such a record is taken to be under its lease if its marker outlasts this claim's ttl by no more than a lease.
    local fields, ttl = sampleFields(index, ALL), struct.unpack('>I6', new, contentAt(new) + ${TTL_AT + 1})
    for _, field in ipairs(fields) do
      if isMarker(field) and field[3] > ttl and field[3] <= lifetime then return ${IN_USE_BY_FIRST_RELEASE} end
    end
    index = KEYS[4]
    for _, field in ipairs(fields) do writeIndex(field[1], field[2], now + field[3]) end
  end
  if not first then return write(KEYS[1]) end
  mark(new, now + lifetime)
  redis.call('SET', KEYS[2], new, 'PXAT', now + lifetime)
  return ${WROTE}`,
);

/**
 * ARGV: a permit, ms to live, the new record. If that was staged under KEYS[5], only its head is given.
 * The stored identity is kept, whatever the new record's is.
 */
export const SWAP: Script = script(
  START,
  MAY_RENAME,
  `
  local new, staged = ARGV[5], KEYS[5]
  local function swap()
    ${REQUIRE_PERMIT}
    if staged and redis.call('EXISTS', staged) == 0 then return ${NOT_STAGED} end
    local identity = record:sub(1, contentAt(record))
    local isWhole = new:sub(1, #identity) == identity
    if staged and not (isWhole and mayRename(staged, name)) then
      new, staged = redis.call('GET', staged), nil
    end
    if not isWhole then new = identity .. new:sub(contentAt(new) + 1) end
    if KEYS[5] or #new <= redis.call('STRLEN', name) + ${GROWTH_WHEN_FULL} then ${allowWhenFull('name')} end
    if name == KEYS[1] and not staged then
      redis.call('SET', name, new, 'PX', ARGV[4])
      return ${WROTE}
    end
    ${INDEX}
    if name == KEYS[2] then mark(record, now + ARGV[4]) end
    if staged then redis.call('RENAME', staged, name) else redis.call('SET', name, new) end
    redis.call('PEXPIREAT', name, now + ARGV[4])
    return ${WROTE}
  end
  local reply = swap()
  if KEYS[5] then redis.call('DEL', KEYS[5]) end
  return reply`,
);

/** ARGV: a permit. */
export const REMOVE: Script = script(START, REQUIRE_PERMIT, INDEX, `delete() return ${WROTE}`);

/** ARGV: caller, token, the tombstone's ms to live. */
export const TAKE_BACK: Script = script(
  '#!lua flags=allow-oom',
  START,
  FIND,
  INDEX,
  `
  -- An unreadable index must stop the script before it deletes.
  readField(index, ARGV[2])
  if record and tokenOf(record) == ARGV[2] then delete() end
  writeIndex(ARGV[2], '', now + ARGV[3])
  return ${WROTE}`,
);

export const GET: Script = script(START, FIND, 'return record and found(name, record)');

/** ARGV: caller, fingerprint. */
export const HOLDERS: Script = script(START, FIND, INDEX, 'return otherHolders(ARGV[2])');

/** ARGV: the caller and fingerprint of a marker. Returns the record, or drops the marker if there is none. */
export const FOLLOW_MARKER: Script = script(
  START,
  FIND,
  INDEX,
  'if name == KEYS[2] and record and fingerprintOf(record) == ARGV[2] then return found(name, record) end',
  'unmark(ARGV[2])',
);
