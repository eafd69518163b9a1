// Each store, shared with the real code of release 0.1.0.
import { open } from 'lmdb';
import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { startPostgres } from '../support/postgres.js';
import { RELEASE_FOLDER } from '../support/release.js';
import { STORES } from '../support/stores.js';
import { sleep, until } from '../support/wait.js';
import {
  contentFor,
  failureOf,
  HOUR,
  hex,
  listAll,
  newRecord,
  openFor,
  peerOf,
  permitFor,
  retryOf,
  strangerTo,
} from './records.js';

const release = await import(`${RELEASE_FOLDER}/dist/store/open.js`);
const unrelatedTo = (record, fields) => strangerTo(record, { fingerprint: hex(32), ...fields });
const [LOWEST, HIGHEST] = ['0'.repeat(32), 'f'.repeat(32)];

async function openOld(t, url) {
  const old = await release.openStore({ url, timeout: 20_000, replicas: 0, allowEviction: false });
  t.teardown(() => old.close());
  return old;
}

await t.test('only an owner upgrades a Postgres schema, and other roles keep working afterwards', async (t) => {
  const server = await startPostgres(t);
  await (await openOld(t, server.url)).claim(newRecord());
  await server.sql(`
    create role limited login password 'secret';
    grant select, insert, update, delete on idempotency_keys, idempotency_tombstones to limited`);
  const limited = await openFor(t, server.url.replace(/\/\/([^@]*@)?/, '//limited:secret@'));
  t.match(await limited.health(), { state: 'misconfigured', reason: /may not upgrade.*owner/ });
  t.equal((await (await openFor(t, server.url)).health()).state, 'up');
  t.equal((await limited.health()).state, 'up');
  t.equal(await limited.notes('test', 'table').add('name', 'value', HOUR), true);
});

await t.test('in a shared folder, it may take a place that a record has left, and sweeps stay exact', async (t) => {
  const { url } = STORES.embedded();
  const [old, store] = [await openOld(t, url), await openFor(t, url)];
  // With the clock stopped, the first record of each process gets the same place.
  let now = Date.now();
  t.capture(Date, 'now', () => now);
  const [moved, theirs] = [newRecord(), newRecord()];
  await store.claim(moved);
  await store.swap(permitFor(moved), contentFor(moved, { ttlMs: 5 * HOUR }));
  await old.claim(theirs);
  for (const reader of [old, store]) t.has(await reader.get(theirs), { token: theirs.token, value: theirs.value });

  const root = open({ path: url.slice('file:'.length), overlappingSync: false });
  t.teardown(() => root.close());
  const tables = ['index', 'records', 'moves'].map((name) =>
    root.openDB({ name, encoding: 'binary', keyEncoding: 'binary' }),
  );
  const keysOf = () => {
    root.resetReadTxn();
    return tables.map((table) => Array.from(table.getKeys(), (key) => key.toString('hex')));
  };
  const [, places, [left]] = keysOf();
  t.ok(places.includes(left), 'the place is in use again');

  now += 3 * HOUR;
  await until('the first sweep', () => keysOf()[1].length === 1);
  t.has(await store.get(moved), { token: moved.token, value: Buffer.from('done') });
  now += 3 * HOUR;
  await until('the second sweep', () => keysOf()[1].length === 0);
  t.strictSame(keysOf(), [[], [], []]);
});

for (const [name, start] of Object.entries(STORES)) {
  await t.test(name, async (t) => {
    const { url } = await start(t);
    const old = await openOld(t, url);
    const earliest = newRecord();
    await old.claim(earliest);
    const store = await openFor(t, url);

    const claimNew = async (t, record) => t.equal((await claimKey(store, record)).kind, 'claimed');
    const claimOld = async (t, record) => t.equal((await old.claim(record)).kind, 'claimed');
    const settleOld = async (t, record) => t.equal(await old.swap(permitFor(record), contentFor(record)), true);
    async function isRefused(t, record) {
      for (const attempt of [retryOf(record), peerOf(record), strangerTo(record), unrelatedTo(record)]) {
        t.has(await failureOf(old.claim(attempt)), { kind: 'unreadable', mayHaveApplied: false });
      }
    }

    await t.test('its records are read, changed and removed', async (t) => {
      t.has((await claimKey(store, retryOf(earliest))).entry, { token: earliest.token, group: earliest.group });
      t.equal((await claimKey(store, strangerTo(earliest))).kind, 'foreign');
      t.equal(await store.swap(permitFor(earliest), contentFor(earliest)), true);
      t.has((await old.claim(retryOf(earliest))).entry, { revision: 1 });
      t.equal(await store.remove(permitFor(earliest, 2)), true);
      await claimOld(t, retryOf(earliest));
    });

    await t.test('it refuses a key while a new record lives, and no other key', async (t) => {
      const record = newRecord({ namespace: hex(6) });
      await store.notes(record.namespace, 'table').put(record.key, 'note', HOUR);
      t.strictSame(await listAll(old, { namespace: record.namespace }), []);
      await claimNew(t, record);
      await isRefused(t, record);
      await store.swap(permitFor(record), contentFor(record));
      await isRefused(t, record);
      await claimOld(t, newRecord({ namespace: record.namespace }));
      await store.remove(permitFor(record, 2));
      await claimOld(t, retryOf(record));
    });

    const endings = {
      'is removed': (owner, record) => owner.remove(permitFor(record, 2)),
      expires: (owner, record) => owner.swap(permitFor(record, 2), contentFor(record, { ttlMs: 5 })),
    };
    for (const [ending, end] of Object.entries(endings)) {
      await t.test(`a new later holder keeps it out, also once the first holder ${ending}`, async (t) => {
        for (const owner of [old, store]) {
          const first = newRecord({ namespace: hex(6), caller: LOWEST });
          const later = unrelatedTo(first, { caller: HIGHEST });
          await owner.claim(first);
          await claimNew(t, later);
          await isRefused(t, later);
          t.equal(await owner.swap(permitFor(first), contentFor(first)), true, 'the first holder is settled');
          t.equal((await listAll(store, { namespace: first.namespace })).length, 2);
          t.equal(await end(owner, first), true);
          await sleep(20);
          await isRefused(t, later);
        }
      });
    }

    await t.test('it settles its later holder, which goes on holding its fingerprint', async (t) => {
      const first = newRecord();
      const [later, newcomer] = [unrelatedTo(first), unrelatedTo(first)];
      for (const record of [first, later]) await claimOld(t, record);
      // Redis cannot both keep 0.1.0 out and let it settle a later holder, so there the newcomer is put off.
      const early = await failureOf(claimKey(store, newcomer));
      t.equal(early?.kind, name === 'redis' ? 'unavailable' : undefined);
      await settleOld(t, later);
      if (early) await claimNew(t, newcomer);
      await isRefused(t, newcomer);
      t.has(await claimKey(store, strangerTo(later)), { kind: 'foreign', entry: { caller: later.caller } });
      t.equal(await store.remove(permitFor(later, 2)), true);
      await claimNew(t, strangerTo(later));
    });

    await t.test('it has the key back once the new records have expired', async (t) => {
      const first = newRecord();
      await claimOld(t, first);
      await claimNew(t, unrelatedTo(first, { leaseMs: 0, ttlMs: 20 }));
      t.ok(await until('a claim', async () => (await old.claim(unrelatedTo(first))).kind === 'claimed'));
    });
  });
}
