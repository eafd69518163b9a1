// The two shortcuts: one script for a turn's calls, and large records that do not pass through Lua.
import { randomBytes } from 'node:crypto';
import t from 'tap';
import { startRedis } from '../support/redis.js';
import { conformance } from './conformance.js';
import { contentFor, HOUR, hex, newRecord, peerOf, permitFor, retryOf } from './records.js';
import { addUser, commandCounts, DOCUMENTED_RIGHTS, nameOf, open, openReady } from './redis-support.js';

const redis = await startRedis(t);
const { client } = redis;
const store = await openReady(t, redis.url);
const many = (count) => Array.from({ length: count }, () => newRecord());

await t.test("a turn's claims, replays and swaps are one script", async (t) => {
  const [fresh, replayed, settled] = [many(20), many(20), many(20)];
  await Promise.all([...replayed, ...settled].map((record) => store.claim(record)));
  await client.config('RESETSTAT');
  const replies = await Promise.all([
    ...settled.map((record) => store.swap(permitFor(record), contentFor(record))),
    ...fresh.map(async (record) => (await store.claim(record)).kind === 'claimed'),
    ...replayed.map(async (record) => (await store.claim(retryOf(record))).entry.token === record.token),
  ]);
  t.strictSame(replies, Array(60).fill(true));
  // The first replay follows a new key, so it is tried as one.
  t.has(await commandCounts(redis), { evalsha: 1, eval: undefined, set: 41 });
});

await t.test('a bad record fails only its own call', async (t) => {
  const [text, list, settled, shared, ...fresh] = many(6);
  await client.set(nameOf(text), 'not a record');
  await client.rpush(nameOf(list), 'x');
  await Promise.all([settled, shared].map((record) => store.claim(record)));
  const calls = [
    store.claim(fresh[0]),
    ...[text, list].flatMap((record) => [store.claim(record), store.swap(permitFor(record), contentFor(record))]),
    store.claim(peerOf(shared)),
    store.claim(fresh[1]),
    store.claim(retryOf(fresh[1])),
    store.swap(permitFor(settled), contentFor(settled)),
  ];
  const outcomes = (await Promise.allSettled(calls)).map(({ value, reason }) => reason?.kind ?? value.kind ?? value);
  t.strictSame(outcomes, ['claimed', ...Array(4).fill('unreadable'), 'held', 'claimed', 'exists', true]);
});

await t.test('a large value is renamed into place, or copied by a user who may not rename', async (t) => {
  await addUser([redis], [...DOCUMENTED_RIGHTS.server, '-rename']);
  const limited = await openReady(t, redis.url.replace('//', '//oncegate:secret@'));
  for (const [writer, renames] of [
    [store, 2],
    [limited, undefined],
  ]) {
    const first = newRecord({ namespace: hex(6) });
    const later = peerOf(first);
    await store.claim(first);
    await store.claim(later, (await store.claim(later)).version);
    await client.config('RESETSTAT');
    for (const record of [first, later]) {
      const value = randomBytes(20_000);
      t.equal(await writer.swap(permitFor(record), contentFor(record, { value })), true);
      t.equal(await writer.swap(permitFor(record), contentFor(record, { value: randomBytes(20_000) })), false);
      const { entry } = await writer.claim(retryOf(record));
      t.ok(entry.value.equals(value) && entry.expiresInMs > HOUR - 60_000 && entry.leaseLeftMs === 0);
    }
    t.equal((await commandCounts(redis)).rename, renames);
    t.strictSame(await client.keys(`*${first.namespace}*~*`), [], 'nothing stays staged');
  }
});

await t.test('a server whose RENAME is turned off stores a large value, and fails no call beside it', async (t) => {
  const hardened = await openReady(t, (await startRedis(t, { args: ['--rename-command', 'RENAME', ''] })).url);
  const [large, fresh] = many(2);
  const value = randomBytes(20_000);
  await hardened.claim(large);
  const calls = [hardened.claim(fresh), hardened.swap(permitFor(large), contentFor(large, { value }))];
  const outcomes = (await Promise.allSettled(calls)).map((call) => call.reason?.message ?? call.value);
  t.strictSame(outcomes, [{ kind: 'claimed' }, true]);
  t.ok((await hardened.get(large)).value.equals(value));
});

await t.test('the store conforms when no permit names its fingerprint and group', (t) =>
  conformance(t, (overrides) => {
    const real = open(t, redis.url, overrides);
    return {
      ...real,
      swap: (permit, content) => real.swap({ ...permit, fingerprint: undefined, group: undefined }, content),
    };
  }),
);
