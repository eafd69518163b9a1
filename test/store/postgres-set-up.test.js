import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { makeCertificates } from '../support/certificates.js';
import { startPostgres } from '../support/postgres.js';
import { until } from '../support/wait.js';
import { contentFor, failureOf, listAll, newRecord, openFor, permitFor, retryOf, strangerTo } from './records.js';

const certificates = makeCertificates({ names: ['IP:127.0.0.1'] });
const server = await startPostgres(t, {
  tls: certificates.server,
  settings: { default_transaction_isolation: 'serializable' },
});
const store = await openFor(t, server.url);
const healthOf = async (t, url, overrides) => (await openFor(t, url, overrides)).health();
const as = (login) => server.url.replace(/\/\/.*@/, `//${login}@`);
const inSchema = (name) => `${server.url}?options=-c%20search_path%3D${name}`;
const UP = { state: 'up', warnings: [] };

await t.test('replicas that start together create the schema once', async (t) => {
  const healths = await Promise.all(Array.from({ length: 12 }, () => healthOf(t, server.url)));
  for (const health of healths) t.strictSame(health, UP);
});

await t.test('the row of format 1 never changes, and the table checks its fingerprint', async (t) => {
  const fields = {
    namespace: 'n',
    key: 'k',
    caller: 'c1'.repeat(16),
    fingerprint: '66'.repeat(32),
    group: 'abcdef123',
  };
  await claimKey(store, {
    ...fields,
    token: 'AAECAwQFBgcICQoL',
    value: Buffer.from('hi'),
    leaseMs: 1000,
    ttlMs: 3_600_000,
  });
  const rows = await server.sql(`
    select to_jsonb(k) - 'expires_at' - 'lease_ends_at' as row, (expires_at - lease_ends_at)::text as ttl
    from idempotency_keys k where namespace = 'n'`);
  const row = {
    format: 1,
    claim_version: 2,
    namespace: 'n',
    key: 'k',
    caller: `\\x${fields.caller}`,
    fingerprint: `\\x${fields.fingerprint}`,
    pair: 'f73b1ea5-66dd-c8b8-9537-4e2fca56444d',
    caller_group: 'abcdef123',
    token: 'AAECAwQFBgcICQoL',
    revision: 0,
    value: '\\x6869',
  };
  t.strictSame(rows, [{ row, ttl: '01:00:00' }]);
  await t.rejects(server.sql(`update idempotency_keys set fingerprint = '\\x00'`), { code: '23514' });
});

await t.test('a row of a newer format is unreadable, never absent', async (t) => {
  const record = newRecord({ namespace: 'newer', key: 'a' });
  for (const each of [record, retryOf(record, { key: 'b' })]) await claimKey(store, each);
  await server.sql(`update idempotency_keys set format = 2 where namespace = 'newer' and key = 'a'`);
  const claims = [retryOf(record), strangerTo(record)].map((each) => claimKey(store, each));
  const calls = [...claims, store.get(record), store.swap(permitFor(record), contentFor(record))];
  for (const failure of await Promise.all(calls.map(failureOf))) t.has(failure, { kind: 'unreadable' });
  const listed = await listAll(store, { namespace: 'newer' });
  t.strictSame(
    listed.map(({ key, value }) => [key, value.toString()]),
    [
      ['a', ''],
      ['b', 'pending'],
    ],
  );
});

await t.test('the sweep deletes what has expired, and nothing else', async (t) => {
  const [live, refused] = [newRecord({ namespace: 'swept' }), newRecord({ namespace: 'swept' })];
  await claimKey(store, live);
  for (const each of [refused, newRecord({ namespace: 'old' })]) await store.takeBack(each);
  const [{ minutes }] = await server.sql(
    'select extract(epoch from min(expires_at) - now())::int / 60 as minutes from idempotency_tombstones',
  );
  t.ok(minutes > 15, 'a tombstone outlasts TCP retransmission');
  await server.sql(`
    begin isolation level read committed;
    update idempotency_tombstones set expires_at = now() where namespace = 'old';
    select idempotency_claim_v1('swept', n::text, '', '', '', 0, 1, sha256(''), '') from generate_series(1, 2500) n;
    commit`);
  const count = async (table) => (await server.sql(`select from ${table} where namespace in ('swept', 'old')`)).length;
  await until(
    'the sweep',
    async () => (await count('idempotency_keys')) === 1 && (await count('idempotency_tombstones')) === 1,
    { every: 200 },
  );
  t.equal((await store.get(live)).token, live.token);
  t.match(await failureOf(claimKey(store, refused)), { message: /cancelled/ });
});

const addRows = (schema) =>
  server.sql(`
    insert into ${schema}.idempotency_keys select now() + '1 h', now(), 0, md5(n::text)::uuid, 1, 'test', md5(n::text), 'c',
      sha256(''), '', '', convert_to(repeat('no', 300), 'UTF8') from generate_series(1, 20000) n`);

/** Closes the store, because a session reports its statistics as it ends. Its application has the schema's name. */
async function rowsReadIn(schema, store) {
  await store.close();
  await until(
    'its end',
    async () => (await server.sql('select from pg_stat_activity where application_name = $1', [schema])).length === 0,
  );
  const [{ rows }] = await server.sql(`
    select (seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes where relid = tables.relid))::int as rows
    from pg_stat_user_tables tables where relid = '${schema}.idempotency_keys'::regclass`);
  return rows;
}

await t.test('a listing reads each row about once, though the table has no statistics', async (t) => {
  await server.sql('create schema listed');
  const lister = await openFor(t, `${inSchema('listed')}&application_name=listed`);
  await lister.health();
  await server.sql('alter table listed.idempotency_keys set (autovacuum_enabled = off)');
  await addRows('listed');
  let count = 0;
  await listAll(lister, { namespace: 'test', unwanted: { starts: [0x6e6f], count: (records) => (count += records) } });
  t.equal(count, 20_000);
  const rows = await rowsReadIn('listed', lister);
  t.ok(rows >= 20_000 && rows < 40_000, `${rows} rows were read`);
});

await t.test('each page of a listing starts in the index where the last one ended', async (t) => {
  const blocksRead = async () => {
    const [{ blocks }] = await server.sql(`select (idx_blks_hit + idx_blks_read)::int as blocks
      from pg_statio_user_indexes where indexrelid = 'listed.idempotency_keys_pkey'::regclass`);
    return blocks;
  };
  await until("the inserts' statistics", async () => (await blocksRead()) > 20_000);
  const before = await blocksRead();
  const lister = await openFor(t, `${inSchema('listed')}&application_name=listed`);
  t.equal((await listAll(lister, { namespace: 'test' })).length, 20_000);
  await rowsReadIn('listed', lister);
  const blocks = (await blocksRead()) - before;
  t.ok(blocks > 100 && blocks < 2000, `${blocks} blocks of the index were read`);
});

await t.test('a batch reads only its own rows, though it was planned for an empty table', async (t) => {
  await server.sql('create schema grown');
  const store = await openFor(t, `${inSchema('grown')}&application_name=grown`);
  await store.health();
  await server.sql('vacuum analyze grown.idempotency_keys');
  const useKeys = () =>
    Promise.all(
      Array.from({ length: 10 }, () => newRecord()).map(async (record) => {
        await store.claim(record);
        await store.swap(permitFor(record), contentFor(record));
        await store.claim(record);
        return store.remove(permitFor(record, 2));
      }),
    );
  await server.sql('alter table grown.idempotency_keys set (autovacuum_enabled = off)');
  await useKeys();
  await addRows('grown');
  t.strictSame(await useKeys(), Array(10).fill(true));
  const rows = await rowsReadIn('grown', store);
  t.ok(rows >= 60 && rows < 1000, `${rows} rows were read`);
});

await t.test('a role needs no CREATE once the schema exists, and a missing right is named', async (t) => {
  await server.sql(`create role app login password 'p@ss/word'; revoke create on schema public from public`);
  const app = await openFor(t, as('app:p%40ss%2Fword'));
  t.match(await app.health(), { state: 'misconfigured', reason: /lacks SELECT on idempotency_keys/ });
  await server.sql(
    'grant select, insert, update, delete on idempotency_keys, idempotency_tombstones, idempotency_notes to app',
  );
  t.strictSame(await app.health(), UP);
  const record = newRecord();
  t.equal((await claimKey(app, record)).kind, 'claimed');
  await t.resolves(app.takeBack(record));
  await server.sql('create schema locked; grant usage on schema locked to app');
  const url = `${as('app:p%40ss%2Fword')}?options=-c%20search_path%3Dlocked`;
  t.match(await healthOf(t, url), { state: 'misconfigured', reason: /permission denied for schema/ });
});

await t.test("another program's table of the same name is refused and left alone", async (t) => {
  await server.sql(`create schema shop; create table shop.idempotency_keys as select 1 as format, now() as expires_at`);
  t.match(await healthOf(t, inSchema('shop')), { state: 'misconfigured', reason: /another program/ });
  t.equal((await server.sql('select from shop.idempotency_keys')).length, 1);
});

await t.test('a wrong password or database needs an operator, and the reason holds no secret', async (t) => {
  const wrong = await healthOf(t, as('oncegate:hunter2'));
  t.match(wrong, { state: 'misconfigured', reason: /password authentication failed/ });
  t.notMatch(wrong.reason, /hunter2/);
  t.match(await healthOf(t, as('oncegate')), { state: 'misconfigured', reason: /password/ });
  t.match(await healthOf(t, `${server.url}-absent`), { state: 'misconfigured', reason: /does not exist/ });
});

await t.test("store.password replaces the URL's, and needs no escaping", async (t) => {
  const password = 'p@ss /%2F?#&+é';
  await server.sql(`create role odd login superuser password '${password}'`);
  for (const url of [as('odd'), as('odd:stale word'), `${as('odd')}?password=stale`]) {
    t.equal((await healthOf(t, url, { password })).state, 'up');
  }
});

await t.test('onConnect is called before the first reply on a connection', async (t) => {
  let connections = 0;
  const fresh = await openFor(t, server.url, { onConnect: () => connections++ });
  await fresh.get(newRecord());
  t.equal(connections, 1);
});

await t.test("a login that fails for want of a password keeps none of the server's connections", async (t) => {
  const small = await startPostgres(t, { settings: { max_connections: 8 } });
  const store = await openFor(t, small.url.replace(/:[^:]+@/, '@'));
  for (let attempt = 0; attempt < 20; attempt++) await store.health();
  t.match(await store.health(), { state: 'misconfigured', reason: /password/ });
  t.ok(await until('another client to get in', () => small.sql('select')));
});

await t.test('store.replicas warns that it has no effect', async (t) => {
  t.match(await healthOf(t, server.url, { replicas: 1 }), { state: 'up', warnings: [/synchronous_standby_names/] });
});

await t.test('TLS trusts the given authority and no other', async (t) => {
  const { ca, caFile } = certificates;
  t.strictSame(await healthOf(t, `${server.url}?application_name=secure`, { ca }), UP);
  const sessions = `select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'secure'`;
  t.strictSame(await server.sql(sessions), [{ ssl: true }]);
  t.strictSame(await healthOf(t, `${server.url.replace('postgres', 'PostgreSQL')}?sslmode=require`, { ca }), UP);
  t.strictSame(await healthOf(t, `${server.url}?sslmode=verify-full&sslrootcert=${caFile}`), UP);
  const refused = { state: 'misconfigured', reason: /certificate/ };
  t.match(await healthOf(t, `${server.url}?sslmode=require`), refused);
  t.match(await healthOf(t, server.url, { ca: makeCertificates().ca }), refused);
  t.match(await healthOf(t, server.url.replace('127.0.0.1', 'localhost'), { ca }), refused);
});

await t.test('a malformed URL is refused with its cause and without its password', async (t) => {
  const host = `127.0.0.1:${server.port}`;
  const faults = [
    [`postgres://app:hunter2/x@${host}/db`, /percent-encode/],
    [`postgres://app:hunter2#x@${host}/db`, /percent-encode/],
    [`postgres://app:hunter2@${host},${host}/db`, /one host/],
    ['postgres://app:hunter2@127.0.0.1:port/db', /Invalid URL/],
    [`postgres://app:hunter2@${host}/db?sslmode=yes`, /sslmode must be/],
    [`postgres://app:hunter2@${host}/db?sslmode=disable`, /contradicts store.ca/],
  ];
  for (const [url, cause] of faults) {
    const { message } = await failureOf(openFor(t, url, { ca: certificates.ca }));
    t.match(message, cause);
    t.notMatch(message, /hunter2|\n/);
  }
});
