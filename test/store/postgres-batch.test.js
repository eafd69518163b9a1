// Batches, on a server whose messages are in German: nothing may depend on an error's words.
import pg from 'pg';
import t from 'tap';
import { startPostgres } from '../support/postgres.js';
import { until } from '../support/wait.js';
import { contentFor, failureOf, newRecord, openFor, permitFor, retryOf, strangerTo } from './records.js';

// gettext follows LANGUAGE in every locale but C, so no German locale has to be installed.
const server = await startPostgres(t, { env: { LC_ALL: 'C.UTF-8', LANGUAGE: 'de' } });
const store = await openFor(t, server.url);
await store.health();
const several = (count, fields) => Array.from({ length: count }, () => newRecord(fields));
const outcomesOf = async (calls) => (await Promise.allSettled(calls)).map(({ value, reason }) => reason ?? value);

async function onWriteOf(t, key, action) {
  await server.sql(`
    create function interfere() returns trigger language plpgsql as $$ begin ${action}; return new; end $$;
    create trigger interfere before insert or update on idempotency_keys
      for each row when (new.key = '${key}') execute function interfere()`);
  t.teardown(() => server.sql('drop function interfere cascade'));
}

await t.test('the server translates its messages and their severity', async (t) => {
  t.has(await failureOf(server.sql('select 1 / 0')), { severity: 'FEHLER', message: 'Division durch Null' });
});

await t.test('a refused claim is known not to have applied', async (t) => {
  const record = newRecord();
  await store.takeBack(record);
  t.has(await failureOf(store.claim(record)), { kind: 'unavailable', mayHaveApplied: false });
  const readOnly = await openFor(t, `${server.url}?options=-c%20default_transaction_read_only%3Don`);
  t.match(await failureOf(readOnly.claim(newRecord())), { message: /Transaktion/, mayHaveApplied: false });
});

await t.test('a claim whose session is ended may have applied', async (t) => {
  const record = newRecord();
  await onWriteOf(t, record.key, 'perform pg_terminate_backend(pg_backend_pid()), pg_sleep(10)');
  t.match(await failureOf(store.claim(record)), { message: /Verbindung/, mayHaveApplied: true });
});

await t.test('a wrong password needs an operator', async (t) => {
  const wrong = await openFor(t, server.url.replace(/:[^:]+@/, ':hunter2@'));
  t.match(await wrong.health(), { state: 'misconfigured', reason: /Passwort/ });
});

await t.test("one turn's claims and results share a commit", async (t) => {
  const [earlier, later] = [several(20, { namespace: 'shared' }), several(20, { namespace: 'shared' })];
  await Promise.all(earlier.map((record) => store.claim(record)));
  const swaps = earlier.map((record) => store.swap(permitFor(record), contentFor(record)));
  await Promise.all([...swaps, ...later.map((record) => store.claim(record))]);
  const commits = `select count(*)::int as rows from idempotency_keys where namespace = 'shared' group by xmin::text`;
  t.strictSame(await server.sql(commits), [{ rows: 40 }]);
});

await t.test('the usual calls need nothing but the batch, whose failures are otherwise hidden', async (t) => {
  await server.sql('create schema bare');
  const bare = await openFor(t, `${server.url}?options=-c%20search_path%3Dbare`);
  await bare.health();
  await server.sql('drop function bare.idempotency_claim_v2, bare.idempotency_change_v1');
  const record = newRecord();
  t.equal((await bare.claim(record)).kind, 'claimed');
  t.equal(await bare.swap(permitFor(record), contentFor(record)), true);
  t.has(await bare.claim(retryOf(record)), { entry: { token: record.token, revision: 1, value: Buffer.from('done') } });
  t.equal(await bare.remove(permitFor(record, 2)), true);
});

await t.test('of the writes to one key in a batch, each sees the one before it', async (t) => {
  const [claimed, changed] = several(2);
  await store.claim(changed);
  const outcomes = await outcomesOf([
    store.claim(claimed),
    store.claim(retryOf(claimed)),
    store.claim(strangerTo(claimed)),
    store.swap(permitFor(changed, 2), contentFor(changed)),
    store.swap(permitFor(changed, 1), changed),
    store.remove(permitFor(changed, 2)),
  ]);
  t.has(outcomes, [{ kind: 'claimed' }, { entry: { token: claimed.token } }, { kind: 'held' }, true, false, false]);
  t.has(await store.get(changed), { revision: 2, value: Buffer.from('done') });
});

await t.test('a write that the server rejects fails no other of its batch', async (t) => {
  const [settled, bad, fresh] = several(3);
  await store.claim(settled);
  await onWriteOf(t, bad.key, 'raise disk_full');
  const swap = store.swap(permitFor(settled), contentFor(settled));
  const outcomes = await outcomesOf([swap, store.claim(bad), store.claim(fresh)]);
  t.has(outcomes, [true, { kind: 'full', mayHaveApplied: false }, { kind: 'claimed' }]);
});

const LOCKS = {
  key: ({ key }) => `select pg_advisory_xact_lock(hashtextextended('test ${key}', 0))`,
  row: ({ key }) => `select from idempotency_keys where key = '${key}' for update`,
};
for (const [name, lockOf] of Object.entries(LOCKS)) {
  await t.test(`a locked ${name} holds up no other write of its batch`, async (t) => {
    const hasty = await openFor(t, server.url, { timeout: 6000 });
    const [locked, fresh] = several(2);
    await store.claim(locked);
    const holder = new pg.Client(server.url);
    await holder.connect();
    await holder.query(`begin; ${lockOf(locked)}`);
    const waiting = hasty.swap(permitFor(locked), contentFor(locked));
    t.equal((await hasty.claim(fresh)).kind, 'claimed');
    await until(
      'the swap to wait',
      async () => (await holder.query('select from pg_locks where not granted')).rowCount,
    );
    await holder.end();
    t.equal(await waiting, true);
  });
}

await t.test('batches with the same keys in opposite orders give each key one owner, and never deadlock', async (t) => {
  const other = await openFor(t, `${server.url}?options=-c%20deadlock_timeout%3D1h`);
  const patient = await openFor(t, `${server.url}?options=-c%20deadlock_timeout%3D1h`);
  for (let round = 0; round < 5; round++) {
    const records = several(60);
    const forward = Promise.all(records.map((record) => patient.claim(record)));
    const backward = Promise.all(records.toReversed().map((record) => other.claim(retryOf(record))));
    const [ours, theirs] = [await forward, (await backward).toReversed()];
    t.strictSame(
      new Set(ours.map(({ kind }, at) => [kind, theirs[at].kind].sort((a, b) => a.localeCompare(b)).join())),
      new Set(['claimed,exists']),
    );
  }
});
