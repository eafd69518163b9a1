import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as fc from 'fast-check';
import t from 'tap';
import { encodePending } from '../../dist/core/record/format.js';
import { addressOf, idOf } from '../../dist/core/repair/id.js';
import { objectsOf, startIncident } from '../cli/keys-support.js';
import { newRecord, openFor } from '../store/records.js';
import { startRedis } from '../support/redis.js';
import { scratchFolder } from '../support/scratch.js';
import { embeddedStore, runCli, spawnCli } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';

const FACTS = {
  rules: '',
  checks: '',
  context: '',
  parts: '',
  attempt: '',
  span: '',
  method: 'POST',
  path: '/',
  route: 'default',
};
const abandoned = (fields, facts) => {
  const value = encodePending({
    ...FACTS,
    requestId: '',
    created: Date.now(),
    ttl: 60_000,
    unknownTtl: 60_000,
    ...facts,
  });
  return newRecord({ namespace: 'default', leaseMs: 0, value, ...fields });
};

t.test('an id is safe in a shell, and leads back to its record', async (t) => {
  const leadsBack = fc.property(fc.string({ unit: 'grapheme-ascii', minLength: 1, maxLength: 255 }), (key) => {
    const address = { namespace: 'n', caller: 'ab'.repeat(16), key };
    const id = idOf(address);
    return /^[\w.%-]+$/.test(id) && JSON.stringify(addressOf(id, 'n')) === JSON.stringify(address);
  });
  await t.resolves(fc.assert(leadsBack, { seed: 1, numRuns: 500 }));
});

t.test("show takes a key as its client knows it, and clients' text stays text", async (t) => {
  const { sidecar, keys, show } = await startIncident(t, { routes: [{ path: '/hook', key: { pointers: ['/id'] } }] });
  const key = `-a "b" $(c) *`;
  await sidecar.send({ key, headers: { 'x-request-id': 'r\x9b2J\tx' } });
  await sidecar.send({ path: '/hook', body: '{"id":"é,1"}' });
  const [{ expires, ...record }] = await show(key);
  t.equal(Math.round((Date.parse(expires) - Date.parse(record.created)) / 3_600_000), 24);
  t.ok(record.request_id.endsWith('\x9b2J\tx'));
  for (const typed of ['"-a \\"b\\" $(c) *"', `${key}\r`, record.id])
    t.strictSame(
      (await show(typed)).map(({ expires: _expires, ...rest }) => rest),
      [record],
      typed,
    );
  t.match(await show('é,1'), [{ route: '/hook' }]);

  for (const args of [['list'], ['list', '--json'], ['show', record.id]]) {
    const { stdout } = await keys(args);
    t.match(stdout, '\\u009b2J');
    t.notMatch(stdout, /(?!\n)\p{Cc}|ch_1/u, 'no control character, and no response');
  }
  t.match((await keys(['show', record.id, '--answer'])).stdout, 'Content-Length: 13\n\n{"id":"ch_1"}');
  t.match(await keys(['show', 'absent\x1b[2J']), {
    code: 1,
    stderr: 'no record of absent\\u001b[2J in namespace default',
  });
});

t.test('a mistyped store is an error, and is not created', async (t) => {
  const folder = join(scratchFolder(), 'typo');
  t.match(await runCli(['keys', 'list', '--store', `file:${folder}`]), { code: 2, stderr: `no store in ${folder}` });
  t.notOk(existsSync(folder));
});

t.test('an unreadable record is listed as such, and one with long facts is not', async (t) => {
  const redis = await startRedis(t);
  const store = await openFor(t, redis.url);
  await store.health();
  await store.claim(abandoned({ key: 'long' }, { rules: 'r'.repeat(30_000) }));
  await store.claim(abandoned({ key: 'newer', value: Buffer.alloc(2000, 3) }));
  await redis.client.set('og:{default:alien}', 'not ours');
  const keys = (...args) => runCli(['keys', ...args, '--store', redis.url]);

  const unknown = await keys('list', '--state', 'Unknown', '--json');
  t.strictSame(
    objectsOf(unknown).map(({ key }) => key),
    ['long'],
  );
  t.match(unknown.stderr, '2 records could not be read');
  const unreadable = objectsOf(await keys('list', '--state', 'unreadable', '--json'));
  const [alien, newer] = unreadable.sort((a, b) => a.key.localeCompare(b.key));
  t.match([alien, newer], [{ key: 'alien' }, { key: 'newer', reason: 'has format 3' }]);
  t.match(objectsOf(await keys('show', 'alien', '--json')), [{ state: 'unreadable' }]);
  t.equal((await keys('resolve', newer.id, '--status', '200', '--force')).code, 1);
  t.equal((await keys('release', alien.id, '--force')).code, 1);
  t.equal((await keys('release', newer.id)).code, 1);
  t.equal((await keys('release', newer.id, '--force')).code, 0);

  await redis.stop();
  t.hasStrict(await keys('list'), { code: 2, stdout: '' }, 'a store that is down is not an empty one');
});

t.test('a long listing waits for a slow reader with progress, and stops quietly for one that leaves', async (t) => {
  const url = embeddedStore();
  const store = await openFor(t, url);
  await Promise.all(Array.from({ length: 3500 }, () => store.claim(abandoned())));
  const args = ['keys', 'list', '--json', '--store', url];

  const slow = spawnCli(args);
  let progress = '';
  slow.stderr.on('data', (chunk) => {
    progress += chunk;
  });
  await until('progress', () => /Scanned [\d,]+ records/.test(progress));
  t.equal(new Set(objectsOf({ stdout: await text(slow.stdout) }).map(({ id }) => id)).size, 3500);

  const head = spawnCli(args);
  const ended = Promise.all([once(head, 'exit'), text(head.stderr)]);
  await once(head.stdout, 'readable');
  await sleep(50);
  head.stdout.destroy();
  const [[code], stderr] = await ended;
  t.equal(code, 0);
  t.notMatch(stderr, /EPIPE|oncegate:/);
});
