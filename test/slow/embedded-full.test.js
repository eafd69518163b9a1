import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes, randomUUID } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { startScene } from '../faults/scene.js';
import { startStoreProcess } from '../store/embedded-process.js';
import { contentFor, failureOf, newRecord, permitFor, retryOf, strangerTo } from '../store/records.js';
import { scratchFolder } from '../support/scratch.js';
import { skipUnless } from '../support/skip.js';
import { until } from '../support/wait.js';

const onLinux = { skip: skipUnless(process.platform === 'linux', 'prlimit exists only on Linux') };

/** Claims, several at a time, until all are refused. */
async function fill(call, fields) {
  const [kept, refused] = [[], []];
  for (let before = -1; kept.length > before;) {
    before = kept.length;
    const records = Array.from({ length: 16 }, () => newRecord({ value: randomBytes(1500), ...fields }));
    const failures = await Promise.all(records.map((record) => failureOf(call('claim', record))));
    for (const [i, record] of records.entries())
      (failures[i] ? refused : kept).push({ ...record, failure: failures[i] });
  }
  return { kept, refused };
}

async function checkFull(t, call, { kept, refused }) {
  t.ok(kept.length > 50, `${kept.length} records fit`);
  t.strictSame(new Set(refused.map(({ failure }) => failure.kind)), new Set(['full']));
  t.match(await call('health'), { state: 'down', reason: /full/ });
  const replays = await Promise.all(kept.map((record) => call('claim', retryOf(record))));
  t.ok(
    replays.every(({ entry }, i) => entry.value.equals(kept[i].value)),
    'every record still replays',
  );
  t.equal((await call('claim', strangerTo(kept[0]))).kind, 'foreign');
  t.strictSame(
    await Promise.all(refused.map((record) => call('get', record))),
    refused.map(() => undefined),
  );
}

async function checkRecovery(t, call) {
  await until('the store to be up', async () => (await call('health')).state === 'up');
  t.equal((await call('claim', newRecord())).kind, 'claimed');
}

await t.test(
  'a file that cannot grow refuses new claims, loses nothing and recovers with no restart',
  onLinux,
  async (t) => {
    const { call, pid } = await startStoreProcess(t, scratchFolder());
    const limit = (bytes) => execFileSync('prlimit', ['--pid', String(pid), `--fsize=${bytes}:`]);
    limit(1_000_000);
    await checkFull(t, call, await fill(call));
    limit('unlimited');
    await checkRecovery(t, call);
  },
);

await t.test('a response that does not fit fails no other write of its commit', onLinux, async (t) => {
  const { call } = await startStoreProcess(t, scratchFolder(), { wrapper: ['prlimit', '--fsize=1000000:'] });
  const records = Array.from({ length: 9 }, () => newRecord());
  for (const record of records) await call('claim', record);
  const swaps = records.map((record, i) => [
    permitFor(record),
    contentFor(record, i === 4 && { value: randomBytes(2e6) }),
  ]);
  t.strictSame(await call('swapTogether', swaps), [true, true, true, true, 'full', true, true, true, true]);
  t.equal(await call('swap', permitFor(records[4]), contentFor(records[4])), true);
});

// The mount lives in the child's own namespace, so it needs no root and goes when the child does.
const UNSHARE = ['unshare', '--map-root-user', '--mount'];
const onSmallDisk = (folder) => [...UNSHARE, 'sh', '-c', 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"', folder];
const [program, ...args] = onSmallDisk(scratchFolder());
const skip = skipUnless(spawnSync(program, [...args, 'true']).status === 0, 'this system allows no private tmpfs');

await t.test('a disk that the store fills has room to settle claims, and expiry frees it', { skip }, async (t) => {
  const folder = scratchFolder();
  const { call } = await startStoreProcess(t, folder, { wrapper: onSmallDisk(folder) });
  t.ok((await call('health')).usage < 0.05);
  await call('claim', newRecord({ value: randomBytes(3.5 * 2 ** 20), leaseMs: 0, ttlMs: 1500 }));
  t.equal(Math.round((await call('health')).usage * 10), 5, 'half of what lies above the reserve is used');
  await until('the sweep', async () => (await call('health')).usage < 0.05);
  const filled = await fill(call);
  await checkFull(t, call, filled);
  const [first] = filled.kept;
  const large = contentFor(first, { value: randomBytes(800_000) });
  t.has(await failureOf(call('swap', permitFor(first), large)), { kind: 'full', mayHaveApplied: false });
  const expiring = filled.kept.map((each) =>
    call('swap', permitFor(each), contentFor(each, { value: each.value, ttlMs: 1 })),
  );
  t.ok((await Promise.all(expiring)).every(Boolean));
  // Records written ahead of a queue that is still being swept fill their pages by half, so count afterwards.
  await until('the sweep to end', async () => (await call('countRows')) === 0);
  await checkRecovery(t, call);
  const again = await fill(call);
  t.ok(again.kept.length > filled.kept.length * 0.9, `${again.kept.length} records fit again`);
});

await t.test('the heaviest caller gets 429 before the disk is full, and others go on', { skip }, async (t) => {
  const folder = scratchFolder();
  const { pid } = await startStoreProcess(t, folder, { wrapper: onSmallDisk(folder) });
  const store = `file:${join(`/proc/${pid}/root`, folder, 'sidecar')}`;
  const { sidecar, upstream } = await startScene(t, { store }, (_entry, res) => res.end(randomBytes(100_000)));
  const as = (name) => ({ key: randomUUID(), headers: { authorization: `Bearer ${name}` } });
  const early = as('heavy');
  let response = await sidecar.send(early);
  while (response.status === 200) response = await sidecar.send(as('heavy'));
  t.has(response, { status: 429, code: 'idempotency_quota_exceeded' });
  t.ok(upstream.ledger.length > 45, `${upstream.ledger.length} requests ran while there was room`);
  const usage = await sidecar.metric('idempotency_store_usage_ratio');
  t.ok(usage < 0.9, `the refusal came at a usage of ${usage}`);
  t.has(await sidecar.send(early), { status: 200, replayed: true });
  const quiet = as('quiet');
  for (const replayed of [false, true]) t.has(await sidecar.send(quiet), { status: 200, replayed });
});

await t.test('a disk that something else fills takes claims again once it has room', { skip }, async (t) => {
  const folder = scratchFolder();
  const { call, pid } = await startStoreProcess(t, folder, { wrapper: onSmallDisk(folder) });
  const kept = Array.from({ length: 100 }, () => newRecord());
  for (const record of kept) await call('claim', record);
  const ballast = join(`/proc/${pid}/root`, folder, 'ballast');
  t.throws(() => writeFileSync(ballast, Buffer.alloc(9 * 2 ** 20)), { code: 'ENOSPC' });
  await checkFull(t, call, { kept, refused: (await fill(call)).refused });
  const answers = kept.map((record) => [permitFor(record), contentFor(record, { value: randomBytes(4000) })]);
  t.ok((await call('swapTogether', answers)).includes('full'));
  rmSync(ballast);
  await checkRecovery(t, call);
});
