import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { conformance } from '../store/conformance.js';
import { contentFor, hex, listAll, newRecord, peerOf, permitFor, retryOf, strangerTo } from '../store/records.js';
import {
  addUser,
  DOCUMENTED_RIGHTS,
  open,
  openReady,
  raceDuring,
  refused,
  untilClaiming,
} from '../store/redis-support.js';
import { makeCertificates } from '../support/certificates.js';
import { startRedis } from '../support/redis.js';
import { startCluster } from '../support/redis-cluster.js';
import { until } from '../support/wait.js';

t.setTimeout(180_000);

const certificates = makeCertificates();
const [cluster, secured] = await Promise.all([
  startCluster(t),
  startCluster(t, { replicas: 0, password: 'secret', certificates }),
]);
const racers = (t, timeout) => Promise.all([1, 2, 3].map(() => openReady(t, cluster.url, { replicas: 1, timeout })));

await t.test('a cluster conforms, with the documented rights', async (t) => {
  await addUser(cluster.nodes, DOCUMENTED_RIGHTS.cluster);
  const url = cluster.url.replace('//', '//oncegate:secret@');
  await conformance(t, (overrides) => open(t, url, { replicas: 1, ...overrides }));
});

await t.test('so does one with TLS and a password', (t) =>
  conformance(t, (overrides) => open(t, secured.url, { ca: certificates.ca, ...overrides })),
);

await t.test('one living node in the URL is enough, from the first call', async (t) => {
  const dead = await startRedis(t);
  await dead.stop();
  const store = open(t, `redis+cluster://127.0.0.1:${dead.port},127.0.0.1:${cluster.nodes[4].port}`);
  const results = await Promise.all(Array.from({ length: 30 }, () => claimKey(store, newRecord())));
  t.same(new Set(results.map(({ kind }) => kind)), new Set(['claimed']));
});

await t.test('a wrong setting is named', async (t) => {
  const single = await startRedis(t);
  for (const [url, reason] of [
    [secured.url.replace('secret', 'wrong'), /WRONGPASS/],
    [cluster.nodes[0].url, /redis\+cluster:/],
    [single.url.replace('redis', 'redis+cluster'), /cluster support disabled/],
  ]) {
    t.match(await open(t, url, { ca: certificates.ca }).health(), { state: 'misconfigured', reason });
  }
});

await t.test('one primary that may evict stops claims on all', async (t) => {
  const [{ client }] = await cluster.primaries();
  await client.config('SET', 'maxmemory', '1gb', 'maxmemory-policy', 'volatile-lru');
  const store = open(t, cluster.url);
  t.match(await store.health(), { state: 'unsafe' });
  for (let count = 0; count < 10; count++) {
    await refused(t, claimKey(store, newRecord()), { mayHaveApplied: false, message: /evict/ });
  }
  await client.config('SET', 'maxmemory', '0');
  t.ok(await untilClaiming(store));
});

await t.test('while a slot migrates no call fails, no key gets two winners and no claim is lost', async (t) => {
  // A hash tag ends at the first brace, so all these keys share a slot.
  const fields = () => ({ key: `moving}${hex(8)}` });
  const slot = await cluster.slotOf('test', fields().key);
  const stores = await racers(t, 20_000);
  const first = newRecord(fields());
  const later = peerOf(first);
  for (const record of [first, later]) await claimKey(stores[0], record);

  const from = await cluster.ownerOf(slot);
  const migrateAndSwap = async () => {
    const migration = cluster.migrate(slot, { pauseMs: 30 });
    await until('keys to move', async () => /errorstat_(ASK|TRYAGAIN)/.test(await from.client.info('errorstats')));
    t.equal(await stores[1].swap(permitFor(later), contentFor(later)), true);
    await migration;
  };
  const { won, failures } = await raceDuring(t, stores, migrateAndSwap, fields);
  t.same(failures, []);
  t.equal(await from.client.cluster('COUNTKEYSINSLOT', slot), 0);
  t.equal((await claimKey(stores[2], strangerTo(first))).kind, 'foreign');
  const listed = await listAll(stores[2], { namespace: 'test' });
  t.equal(listed.filter(({ key }) => key.startsWith('moving}')).length, won.length + 2);
  await cluster.untilSettled();
});

await t.test('a primary that is out of reach fails only the calls for its own keys', async (t) => {
  const partial = await startCluster(t, { replicas: 0 });
  for (const { client } of partial.nodes) await client.config('SET', 'cluster-require-full-coverage', 'no');
  const store = await openReady(t, partial.url);
  const [dead, living] = partial.nodes;
  const ownerOf = async ({ namespace, key }) => partial.ownerOf(await partial.slotOf(namespace, key));
  const recordOn = (node) =>
    until('a key on this primary', async () => {
      const record = newRecord();
      return (await ownerOf(record)) === node && record;
    });
  const [lost, replayed, settled] = await Promise.all([dead, living, living].map(recordOn));
  for (const record of [replayed, settled]) await store.claim(record);
  await dead.stop();
  await refused(t, store.get(lost), { mayHaveApplied: false });

  const calls = [
    store.claim(lost),
    store.claim(retryOf(replayed)),
    store.swap(permitFor(settled), contentFor(settled)),
  ];
  const outcomes = (await Promise.allSettled(calls)).map(({ value, reason }) => reason?.kind ?? value.kind ?? value);
  t.strictSame(outcomes, ['unavailable', 'exists', true]);
});

await t.test('when a primary dies, no key gets two winners and no claim is lost', async (t) => {
  const { failures } = await raceDuring(t, await racers(t, 1000), () => cluster.failOver());
  t.ok(failures.length > 0, 'claims were under way');
});

await t.test('nor when a replica is told to take over', async (t) => {
  const primaries = await cluster.primaries();
  const replica = cluster.nodes.find((node) => !primaries.includes(node));
  await raceDuring(t, await racers(t, 1000), async () => {
    await replica.client.cluster('FAILOVER');
    await until('the replica to lead', async () => (await cluster.primaries()).includes(replica));
    await cluster.untilSettled();
  });
});

await t.test('nor when a primary freezes, and wakes after it was replaced', async (t) => {
  const [old] = await cluster.primaries();
  const stores = await racers(t, 1000);
  await raceDuring(t, stores, async () => {
    old.pause();
    await until('a new primary', async () => !(await cluster.primaries()).includes(old), { timeout: 90_000 });
    t.match(await stores[0].health(), { state: 'down' }, 'the new primary has no replica yet');
    old.resume();
    await cluster.untilSettled();
  });
  t.ok(await until('health', async () => (await stores[0].health()).state === 'up'));
});
