import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { pathToFileURL } from 'node:url';
import { open } from 'lmdb';
import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { scratchFolder } from '../support/scratch.js';
import { startSidecar } from '../support/sidecar.js';
import { until } from '../support/wait.js';
import {
  contentFor,
  failureOf,
  HOUR,
  listAll,
  newRecord,
  openFor,
  peerOf,
  permitFor,
  retryOf,
  strangerTo,
} from './records.js';

/** A store, and its tables as lmdb shows them. */
async function openBoth(t, folder = scratchFolder()) {
  const store = await openFor(t, `file:${folder}`);
  const root = open({ path: folder, overlappingSync: false });
  t.teardown(() => root.close());
  const names = ['about', 'index', 'records', 'moves', 'holders', 'tombstones'];
  const tables = Object.fromEntries(
    names.map((name) => [name, root.openDB({ name, encoding: 'binary', keyEncoding: 'binary' })]),
  );
  const dump = (name) => {
    root.resetReadTxn();
    return Array.from(tables[name].getRange(), ({ key, value }) => [key.toString('hex'), value.toString('hex')]);
  };
  return { store, tables, dump };
}

await t.test('the bytes of format 2 never change', async (t) => {
  const { store, dump } = await openBoth(t);
  t.capture(Date, 'now', () => 0x0200_0000_0000);
  const fields = {
    namespace: 'n',
    key: 'k',
    caller: 'c1'.repeat(16),
    fingerprint: 'f0'.repeat(32),
    group: 'abcdef123',
  };
  const record = { ...fields, token: 'AAECAwQFBgcICQoL', value: Buffer.from('hi'), leaseMs: 0x10, ttlMs: 0x100 };
  await claimKey(store, record);
  await claimKey(store, { ...record, caller: 'c2'.repeat(16) });
  await store.takeBack({ ...record, caller: 'c2'.repeat(16) });
  await store.swap(permitFor(record, 7), record);

  const [name, gone] = ['c1', 'c2'].map((caller) => `6e006b00${caller.repeat(16)}`);
  const token = '000102030405060708090a0b';
  const place = 'fffffffffeef' + '020000000110' + '00000004';
  t.strictSame(dump('about'), [[Buffer.from('format').toString('hex'), '01']]);
  const firstPlace = 'fffffffffeef' + '020000000110' + '00000001';
  t.strictSame(dump('index'), [[name, `0201${firstPlace}`]]);
  t.strictSame(dump('moves'), [[firstPlace, place]]);
  t.strictSame(dump('records'), [
    ['ffffffedb07f' + '020000124f80' + '00000003', `01010020${gone}${token}`],
    [place, `02000014${name}${'f0'.repeat(32)}${token}0000000702000000001009abcdef12306869`],
  ]);
  t.strictSame(dump('holders'), [[`6e006b00${'f0'.repeat(32)}020000000110${'c1'.repeat(16)}`, '']]);
  t.strictSame(dump('tombstones'), [[gone + token, '']]);

  await claimKey(store, { ...record, key: 'l', group: record.caller });
  t.equal(
    dump('records').at(-1)[1],
    `020000146e006c00${'c1'.repeat(16)}${'f0'.repeat(32)}${token}00000000020000000010006869`,
    'a group that equals its caller has no digits',
  );
});

await t.test('a place that a record has left is not given to the record of another process', async (t) => {
  const url = `file:${scratchFolder()}`;
  const [one, other] = [await openFor(t, url), await openFor(t, url)];
  const now = Date.now();
  t.capture(Date, 'now', () => now);
  const [moved, later] = [newRecord(), newRecord()];
  await one.claim(moved);
  await one.swap(permitFor(moved), contentFor(moved));
  await other.claim(later);
  t.has(await one.get(moved), { token: moved.token, value: Buffer.from('done') });
  t.has(await one.get(later), { token: later.token, value: later.value });
});

const damages = {
  'an index entry of a newer format': ['index', (bytes) => bytes.fill(3, 0, 1)],
  'a record of a newer format': ['records', (bytes) => bytes.fill(3, 0, 1)],
  'a record that is cut short': ['records', (bytes) => bytes.subarray(0, 80)],
  'an empty record': ['records', (bytes) => bytes.subarray(0, 0)],
  'a move that is cut short': ['moves', (bytes) => bytes.subarray(0, 8)],
};
for (const [what, [table, damage]] of Object.entries(damages)) {
  await t.test(`${what} is unreadable, never absent`, async (t) => {
    const { store, tables } = await openBoth(t);
    const record = newRecord({ key: 'a'.repeat(36) });
    await claimKey(store, record);
    await store.swap(permitFor(record), record);
    const [{ key, value }] = tables[table].getRange();
    await tables[table].put(Buffer.from(key), damage(Buffer.from(value)));
    const calls = [
      store.get(record),
      claimKey(store, retryOf(record)),
      claimKey(store, strangerTo(record)),
      store.remove(permitFor(record)),
    ];
    for (const failure of await Promise.all(calls.map(failureOf))) t.has(failure, { kind: 'unreadable' });
    await claimKey(store, newRecord({ key: 'b' }));
    const listed = await listAll(store, { namespace: record.namespace });
    t.strictSame(
      listed.map(({ key, value }) => [key, value.toString()]),
      [
        [record.key, ''],
        ['b', 'pending'],
      ],
    );
  });
}

await t.test('a folder of a newer format takes no claim', async (t) => {
  const { store, tables } = await openBoth(t);
  await tables.about.put(Buffer.from('format'), Buffer.of(2));
  t.has(await failureOf(claimKey(store, newRecord())), { kind: 'unreadable' });
  t.has(await failureOf(store.get(newRecord())), { kind: 'unreadable' });
  t.match(await store.health(), { state: 'misconfigured', reason: /format/ });
});

await t.test('the sweep removes every trace of what has expired, and nothing else', async (t) => {
  const { store, dump } = await openBoth(t);
  const [kept, shared] = [newRecord({ leaseMs: 0, ttlMs: 60_000 }), newRecord()];
  await claimKey(store, kept);
  await store.swap(permitFor(kept), contentFor(kept));
  await store.takeBack(newRecord());
  const expiring = Array.from({ length: 3000 }, (_, i) =>
    (i % 3 ? newRecord : peerOf.bind(null, shared))({ leaseMs: 0, ttlMs: 60_000 + (i % 700) }),
  );
  await Promise.all(expiring.map((record) => claimKey(store, record)));
  await Promise.all(expiring.slice(1500).map((record) => store.swap(permitFor(record), record)));
  const later = Date.now() + 21 * 60_000;
  t.capture(Date, 'now', () => later);
  await until('the sweep', () => dump('records').length === 1, { every: 200 });
  t.strictSame(
    ['index', 'moves', 'holders', 'tombstones'].map((name) => dump(name).length),
    [1, 1, 0, 0],
  );
  t.equal((await store.get(kept)).token, kept.token);
});

await t.test('only the owner can read the files', async (t) => {
  const folder = join(scratchFolder(), 'new', 'store');
  await openFor(t, `file:${folder}`);
  const modes = ['.', ...readdirSync(folder)].map((name) => statSync(join(folder, name)).mode & 0o777);
  t.strictSame(modes, [0o700, 0o600, 0o600]);
});

await t.test('each way to write a folder opens the same store', async (t) => {
  const folder = join(scratchFolder(), 'my 100% store.d');
  const record = newRecord();
  await (await openFor(t, `file:${folder}`)).claim(record);
  for (const url of [`FILE:${relative('.', folder)}/`, pathToFileURL(folder).href]) {
    t.equal((await (await openFor(t, url)).get(record))?.token, record.token, url);
  }
});

await t.test('a tilde is the home folder, unless release 0.1.0 left records in a folder of that name', async (t) => {
  const [cwd, HOME] = [scratchFolder(), scratchFolder()];
  await openFor(t, `file:${cwd}/~/earlier`);
  const start = (store) => startSidecar(t, { upstream: 'http://127.0.0.1:1', store }, { cwd, env: { HOME } });
  await Promise.all(['file:~/data', 'file:~/earlier'].map(start));
  t.ok(existsSync(join(HOME, 'data', 'data.mdb')));
  t.strictSame([readdirSync(HOME), readdirSync(join(cwd, '~'))], [['data'], ['earlier']]);
});

await t.test('a folder that cannot be used is refused with the cause', async (t) => {
  const [file, garbage, badLock] = [join(scratchFolder(), 'file'), scratchFolder(), scratchFolder()];
  writeFileSync(file, '');
  writeFileSync(join(garbage, 'data.mdb'), 'not a database'.repeat(2000));
  mkdirSync(join(badLock, 'lock.mdb'));
  await t.rejects(openFor(t, 'file:'), { message: /names no folder/ });
  await t.rejects(openFor(t, 'file:~someone/data'), { message: /only ~\/ stands for a home folder/ });
  await t.rejects(openFor(t, 'file://data/store'), { message: /host/ });
  await t.rejects(openFor(t, `file:${file}/store`), { message: /^cannot open the embedded store .*ENOTDIR/ });
  await t.rejects(openFor(t, `file:${badLock}`), { message: /directory/ });
  await t.rejects(openFor(t, `file:${garbage}`), { message: /not an LMDB file/ });
});

await t.test('a claim whose commit outlasts the timeout may have applied, and is taken back', async (t) => {
  const folder = scratchFolder();
  const [store, patient] = [await openFor(t, `file:${folder}`, { timeout: 10 }), await openFor(t, `file:${folder}`)];
  const value = Buffer.alloc(40 * 2 ** 20);
  const record = await until('a slow commit', async () => {
    const record = newRecord({ value });
    return (await failureOf(claimKey(store, record)))?.mayHaveApplied && record;
  });
  await until('the claim to land', () => patient.get(record));
  await patient.takeBack(record);
  t.equal(await store.get(record), undefined);
});

await t.test('values over 16 MiB are read, replaced and swept, also after a restart', async (t) => {
  const folder = scratchFolder();
  const records = [1, 2, 3].map((byte) => newRecord({ value: Buffer.alloc(17 * 2 ** 20, byte) }));
  for (const record of records) {
    const store = await openFor(t, `file:${folder}`);
    const results = [claimKey(store, record), claimKey(store, retryOf(record)), store.swap(permitFor(record), record)];
    const [, { bytes }, swapped] = await Promise.all(results);
    t.ok(swapped && bytes >= record.value.length && (await store.get(record)).value.equals(record.value));
    await store.close();
  }
  const { tables } = await openBoth(t, folder);
  const later = Date.now() + 3 * HOUR;
  t.capture(Date, 'now', () => later);
  t.ok(await until('the sweep', () => tables.records.getKeysCount() === 0));
});

await t.test('onConnect is called once, before the first reply, and may use the store', async (t) => {
  const reads = [];
  const store = await openFor(t, `file:${scratchFolder()}`, { onConnect: () => reads.push(store.get(newRecord())) });
  await store.get(newRecord());
  t.equal(reads.length, 1);
  await store.health();
  t.strictSame(await Promise.all(reads), [undefined]);
});
