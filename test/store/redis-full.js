// Run on Redis and on Valkey: it rests on the moment at which a server checks its memory during a script.
import { claimKey } from '../../dist/core/claim/holders.js';
import { startRedis } from '../support/redis.js';
import { contentFor, newRecord, peerOf, permitFor, retryOf, strangerTo } from './records.js';
import { openReady, refused } from './redis-support.js';

export function whenFull(t, program) {
  return t.test('a full server replays, settles and takes back, but takes nothing new', async (t) => {
    const { url, client } = await startRedis(t, { program });
    const store = await openReady(t, url);
    const first = newRecord();
    const later = peerOf(first);
    for (const record of [first, later]) await claimKey(store, record);
    const contents = async () => Promise.all((await client.keys('*')).sort().map((name) => client.dumpBuffer(name)));
    const before = await contents();
    await client.config('SET', 'maxmemory', '1');

    t.match(await store.health(), { state: 'down', reason: /full/ });
    const full = { kind: 'full', mayHaveApplied: false };
    for (const record of [newRecord(), peerOf(first)]) await refused(t, claimKey(store, record), full);
    for (const record of [first, later]) {
      await refused(t, store.swap(permitFor(record), contentFor(record, { value: Buffer.alloc(1000) })), full);
    }
    const staged = () => store.swap(permitFor(first), contentFor(first, { value: Buffer.alloc(20_000) }));
    // A staged swap's clean-up is a write, after which a script may use memory. No claim must come after it.
    await Promise.all([staged(), store.claim(newRecord()), staged()].map((call) => refused(t, call, full)));
    t.same(await contents(), before, 'no refused write applied in part');
    t.equal((await claimKey(store, strangerTo(first))).kind, 'foreign');
    for (const record of [first, later]) {
      t.equal((await claimKey(store, retryOf(record))).kind, 'exists');
      t.ok(await store.swap(permitFor(record), contentFor(record, { value: Buffer.alloc(100) })));
      t.ok(await store.remove(permitFor(record, 2)));
    }
    await store.notes('test', 'signs').put('no value', '', 60_000);
    await refused(t, store.notes('test', 'signs').put('a value', 'text', 60_000), full);
    const lost = newRecord();
    await store.takeBack(lost);

    await client.config('SET', 'maxmemory', '0');
    await refused(t, claimKey(store, lost), { mayHaveApplied: false, message: /cancelled/ });
    t.equal((await claimKey(store, newRecord())).kind, 'claimed');
  });
}
