// A table of notes is spread over buckets, which are hashes small enough to be read whole. A directory lists the
// buckets in use. So a table can be listed without HSCAN, which Redis users set up for release 0.1.0 may not run.
import { hash } from 'node:crypto';
import type { Note, Notes } from '../../core/ports/store.js';
import type { Submit } from './batch.js';
import type { Argument } from './connection.js';
import { allowWhenFull, FIELDS, GROWTH_WHEN_FULL, type Script, script } from './lua.js';
import { notesName } from './names.js';
import { WROTE } from './scripts.js';

const BUCKETS = 1024;
const BUCKETS_IN_A_BATCH = 8;

// KEYS: a bucket, the directory. ARGV: the name, the value, ms to live, and whether to replace a live note.
const PUT = script(
  FIELDS,
  `
  local old = readField(KEYS[1], ARGV[1])
  if old and not ARGV[4] then return 0 end
  -- A note with no value is a sign, such as that of a removal. Without it, a removal could be taken for a loss.
  if ARGV[2] == '' or old and #ARGV[2] <= #old + ${GROWTH_WHEN_FULL} then ${allowWhenFull('KEYS[1]')} end
  writeField(KEYS[1], ARGV[1], ARGV[2], now + math.ceil(math.max(1, ARGV[3])))
  writeField(KEYS[2], KEYS[1], '', redis.call('PEXPIRETIME', KEYS[1]))
  return ${WROTE}`,
);
const DELETE = script(`
  redis.call('HDEL', KEYS[1], ARGV[1])
  if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('HDEL', KEYS[2], KEYS[1]) end
  return ${WROTE}`);
const GET = script(FIELDS, 'return (readField(KEYS[1], ARGV[1]))');
const LIST = script(FIELDS, 'return (sampleFields(KEYS[1], ALL))');

export function openNotes(submit: Submit, namespace: string, table: string): Notes {
  const directory = notesName(namespace, table);
  const bucketOf = (name: string): string => `${directory}:${hash('sha1', name, 'buffer').readUInt16BE() % BUCKETS}`;
  const read = <Reply>(step: Script, key: string, ...args: Argument[]): Promise<Reply> =>
    submit(directory, (server, deadline) => server.run<Reply>(step, [key], args, deadline));
  const write = async (step: Script, name: string, ...args: Argument[]): Promise<boolean> =>
    (await submit(directory, (server, deadline) =>
      server.write(step, [bucketOf(name), directory], [name, ...args], deadline),
    )) === WROTE;
  async function list(key: string): Promise<Note[]> {
    const fields = await read<[Buffer, Buffer, number][]>(LIST, key);
    return fields.map(([name, value, expiresInMs]) => ({ name: String(name), value: String(value), expiresInMs }));
  }
  return {
    put: (name, value, ttlMs) => write(PUT, name, value, ttlMs, 'replace').then(() => {}),
    add: (name, value, ttlMs) => write(PUT, name, value, ttlMs),
    get: async (name) => (await read<Buffer | null>(GET, bucketOf(name), name))?.toString(),
    delete: (name) => write(DELETE, name).then(() => {}),
    async *entries() {
      for (const buckets = await list(directory); buckets.length > 0;) {
        yield (await Promise.all(buckets.splice(0, BUCKETS_IN_A_BATCH).map(({ name }) => list(name)))).flat();
      }
    },
  };
}
