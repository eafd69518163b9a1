import { randomBytes } from 'node:crypto';
import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { hasOpenLoss } from '../../dist/fleet/losses.js';
import { leavingTraces } from '../../dist/fleet/traces.js';
import { acceptLoss } from '../faults/loss-support.js';
import { begin, EXECUTED, replayOf, retryPast, STORE_UNAVAILABLE, startScene, UNKNOWN } from '../faults/scene.js';
import { contentFor, HOUR, listAll, newRecord, openFor, peerOf, permitFor } from '../store/records.js';
import { startRedis } from '../support/redis.js';
import { embeddedStore, runCli, startSidecar } from '../support/sidecar.js';
import { STORES } from '../support/stores.js';
import { answerCreated } from '../support/upstream.js';
import { until } from '../support/wait.js';

t.jobs = 2;
const copy = (from, to, ...more) => runCli(['store', 'copy', '--from', from, '--to', to, ...more]);

t.test('a move from the embedded store to Redis, and on to Postgres, runs nothing twice', async (t) => {
  const handle = (entry, res) => (entry.key.startsWith('cut') ? res.destroy() : answerCreated(entry, res));
  let from = embeddedStore();
  const { sidecar, upstream } = await startScene(t, { store: from }, handle);
  const first = await sidecar.send({ key: 'done' });
  for (const key of ['cut', 'cut and released']) t.has(await sidecar.send({ key }), UNKNOWN);
  const keys = (store, ...args) => runCli(['keys', ...args, '--store', store]);
  const { id } = JSON.parse((await keys(from, 'show', 'cut and released', '--json')).stdout);
  t.has(await keys(from, 'release', id, '--operator', 'night-shift'), { code: 0 });

  const urls = [(await STORES.redis(t)).url, (await STORES.postgres(t)).url];
  t.match(await copy(from, urls[0]), { code: 1, stderr: /is using the source.*--force/ });
  t.match(await copy(from, urls[0], '--force'), { code: 0, stdout: 'Copied 2 records' });
  const last = await sidecar.send({ key: 'last' });
  await sidecar.stop();
  for (const to of urls) {
    t.has(await copy(from, to), { code: 0 });
    const moved = await startSidecar(t, { upstream: upstream.url, store: to });
    t.has([await moved.send({ key: 'done' }), await moved.send({ key: 'last' })], [first, last].map(replayOf));
    t.has(await moved.send({ key: 'cut' }), UNKNOWN);
    t.has(await moved.send({ key: to }), EXECUTED);
    t.match((await keys(to, 'audit')).stdout, 'night-shift');
    await moved.stop();
    from = to;
  }
  t.strictSame(['done', 'last', 'cut'].map(upstream.executions), [1, 1, 1]);
});

t.test('a copy keeps bytes, leases and expiry, takes siblings and notes, and overwrites nothing newer', async (t) => {
  const [fromUrl, toUrl] = [(await startRedis(t)).url, embeddedStore()];
  const from = leavingTraces(await openFor(t, fromUrl), 'shop', 'owner');
  const inShop = (fields) => newRecord({ namespace: 'shop', ...fields });
  const [shared, settledHere, settledThere] = [inShop({ value: randomBytes(200_000) }), inShop(), inShop()];
  const records = [shared, peerOf(shared), settledHere, settledThere, inShop({ leaseMs: 0, ttlMs: 50 * HOUR })];
  records.push(...['shop~shadow', 'shop~more'].map((namespace) => newRecord({ namespace })));
  for (const record of [...records, newRecord({ namespace: 'shops' })]) await claimKey(from, record);
  await from.notes('shop', 'table').put('name', 'value', HOUR);

  t.match(await copy(fromUrl, toUrl, '--namespace', 'shop'), { code: 0, stdout: 'Copied 7 records and 1 note' });
  const to = await openFor(t, toUrl);
  for (const record of records) {
    const [{ leaseLeftMs, expiresInMs, ...copied }, original] = [await to.get(record), await from.get(record)];
    t.has(original, copied);
    t.ok(
      Math.abs(leaseLeftMs - original.leaseLeftMs) < 60_000 && Math.abs(expiresInMs - original.expiresInMs) < 60_000,
    );
  }
  t.equal(await to.notes('shop', 'table').get('name'), 'value');
  t.strictSame(await listAll(to, { namespace: 'shops' }), []);

  await from.swap(permitFor(settledHere), contentFor(settledHere));
  await to.swap(permitFor(settledThere), contentFor(settledThere));
  t.match(await copy(fromUrl, toUrl, '--namespace', 'shop'), { code: 0, stdout: /Copied 1 record .*already had 6/ });
  for (const record of [settledHere, settledThere]) t.equal(String((await to.get(record)).value), 'done');
});

t.test('a repeated copy replaces an attempt whose key the source has freed and used again', async (t) => {
  const from = embeddedStore();
  const toUrl = embeddedStore();
  const { sidecar, upstream } = await startScene(t, { store: from });
  const retries = [{ key: 'same' }, { key: 'corrected', body: '{"amount":1}' }];
  const attempts = await Promise.all(retries.map(({ key }) => begin(sidecar, upstream, key)));
  t.match(await copy(from, toUrl, '--force'), { code: 0, stdout: 'Copied 2 records' });
  for (const { res } of attempts) res.writeHead(429).end();
  await Promise.all(attempts.map(({ reply }) => reply));
  const firsts = await Promise.all(retries.map(sidecar.send));
  await sidecar.stop();

  t.match(await copy(from, toUrl), { code: 0, stdout: 'Copied 2 records' });
  t.match(await copy(from, toUrl), { code: 0, stdout: 'Copied 0 records' });
  const moved = await startSidecar(t, { upstream: upstream.url, store: toUrl });
  t.has(await Promise.all(retries.map(moved.send)), firsts.map(replayOf));
});

t.test('a loss that nobody has accepted stays open in the copy', async (t) => {
  const [redis, to] = [await startRedis(t), embeddedStore()];
  const { sidecar, upstream } = await startScene(t, { store: redis.url });
  const source = await openFor(t, redis.url);
  await sidecar.send({ key: 'lost' });
  await redis.client.flushall();
  await until('the loss', () => hasOpenLoss(source, 'default'));
  await sidecar.stop();

  t.match(await copy(redis.url, to), { code: 0, stdout: /The source has lost records.*accept-loss/ });
  const moved = await startSidecar(t, { upstream: upstream.url, store: to });
  t.has(await moved.send({ key: 'lost' }), STORE_UNAVAILABLE);
  t.equal(upstream.executions('lost'), 1);
  await acceptLoss(moved);
  t.has(await retryPast(moved, 'new'), EXECUTED);

  await acceptLoss(sidecar);
  t.notMatch((await copy(redis.url, to)).stdout, 'lost records', 'an accepted loss is not carried');
});

t.test('a bad URL, a missing source and a destination that forgets are named', async (t) => {
  const source = embeddedStore();
  const volatile = await startRedis(t, { args: ['--appendonly', 'no'] });
  t.match(await copy(source, volatile.url), { code: 2, stderr: 'there is no store' });
  await openFor(t, source);
  t.match(await copy(source, source), { code: 2, stderr: 'the same store' });
  t.match(await copy(source, volatile.url), { code: 2, stderr: '--allow-loss' });
  t.match(await copy(source, volatile.url, '--allow-loss'), { code: 0 });
  for (const url of ['redis://:secret@host:port', 'postgres://a:secret@one,two/db', 'file:']) {
    for (const result of [
      await copy(source, url),
      await runCli(['validate', '--upstream', volatile.url.replace('redis', 'http'), '--store', url]),
    ]) {
      t.equal(result.code, 2, url);
      t.notMatch(result.stderr, 'secret');
    }
  }
});
