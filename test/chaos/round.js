// One round: a fresh store, three sidecars, storms and calm under load, and then an audit of every key.
// run.js starts this program once for each round. It writes a history and a ledger, and judges nothing.
import { writeFileSync } from 'node:fs';
import { startLink } from '../support/link.js';
import { runCli, startSidecar } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';
import { startApi } from './api.js';
import { createBalancer } from './balancer.js';
import { startClients } from './clients.js';
import { createStorms } from './failures.js';
import { startGateway } from './gateway.js';
import { HISTORY, LEDGER, now, openJournal } from './journal.js';
import { inflictLoss } from './losses.js';
import { randomFor } from './random.js';
import { ROUNDS } from './rounds.js';
import { withScope } from './scope.js';

const TIMEOUT_MS = 1000;
const LEASE_MS = TIMEOUT_MS + 5000;
const FAILURES_PER_STORM = 8;
const CALM_MS = 3000;
/** About what a failure takes, with its share of the calm. It sets the pace that spreads the requests over the failures. */
const SECONDS_PER_FAILURE = 2;
/** The rest are the audit's. */
const SHARE_UNDER_FAILURES = 0.65;
/** The sidecars have this long to find what a crash has left, and to look it up. */
const CENSUS_PATIENCE_MS = 75_000;

const { prefix, ...round } = JSON.parse(process.argv[2]);
const { seed, requests, failures } = round;
const { startStore, protocol, isFenced, isNoisy } = ROUNDS[round.name];
const { connect, DECLARED_PATH, LOOKUP } = await import(`./${protocol}.js`);

await withScope(async (scope) => {
  const stage = await setUp(scope);
  const { sidecars, store, record } = stage;
  const losses = Object.entries(store.losses ?? {});
  const { storm, needs } = createStorms(randomFor(seed, 'failures'), stage, failures - losses.length);
  record({ type: 'round', ...round, isFenced, needs: [...needs, ...losses.map(([name]) => name)] });

  const rate = (requests * SHARE_UNDER_FAILURES) / (failures * SECONDS_PER_FAILURE);
  const clients = startClients(createBalancer(scope, { sidecars, connect, record }), { seed, rate, isFenced });
  scope.teardown(() => clients.finish());
  await sleep(CALM_MS);
  let left = failures - losses.length;
  while (left > 0 || losses.length > 0 || clients.requests() < requests) {
    if (losses.length > 0) {
      await inflictLoss(losses.shift(), { sidecars, clients, record });
      await sleep(CALM_MS);
    }
    // While only requests are still owed, failures come one at a time, so that most requests get through.
    await storm(Math.max(1, Math.min(left, FAILURES_PER_STORM)));
    left -= FAILURES_PER_STORM;
    await sleep(CALM_MS);
  }
  await clients.finish();

  await Promise.all(sidecars.map(untilQuiet));
  // It comes before the audit, whose retries would have every unknown record looked up.
  if (isFenced) record({ type: 'census', ...(await takeCensus(sidecars[0])) });
  await clients.audit();
  for (const [index, sidecar] of sidecars.entries()) {
    record({ type: 'exit', sidecar: index, signal: 'SIGTERM', code: await sidecar.stop() });
  }
});

async function setUp(scope) {
  const record = openJournal(scope, prefix + HISTORY);
  const ledgerFile = prefix + LEDGER;
  writeFileSync(ledgerFile, '');
  const api = await startApi(scope, { seed, protocol, ledgerFile, timeoutMs: TIMEOUT_MS, isFenced });
  const store = await startStore(scope);
  const gateway = isFenced && (await startGateway(scope, api.port, randomFor(seed, 'gateway')));
  const { port } = gateway || api;
  // This process has too few open files to relay a noisy caller's connections.
  const upstreamLinks = isNoisy ? undefined : await Promise.all(store.urls.map(() => startLink(scope, port)));
  const log = openJournal(scope, `${prefix}.log.jsonl`);

  async function startOne(url, index) {
    const sidecar = await startSidecar(scope, {
      upstream: `http://127.0.0.1:${upstreamLinks?.[index].port ?? port}`,
      // Each sidecar has its own link, so the namespace must say that they serve one upstream.
      store: { url, timeout: '1500ms', namespace: 'chaos' },
      log: { level: 'error' },
      // `lateAnswer` outlasts every pause, so a pause is no excuse for a key that stays unknown.
      defaults: { timeout: `${TIMEOUT_MS}ms`, lateAnswer: '10s', ...(isFenced && { lookup: LOOKUP }) },
      routes: [{ path: DECLARED_PATH, caller: { headers: ['x-tenant-id'] }, wait: '200ms' }],
    });
    function readLog() {
      for (const line of sidecar.logs.splice(0)) {
        log({ sidecar: index, at: now(), ...line });
        if (/lost records/.test(line.msg)) record({ type: 'alarm', sidecar: index, at: now() });
      }
    }
    const reading = setInterval(readLog, 100);
    scope.teardown(() => {
      clearInterval(reading);
      readLog();
      process.stderr.write(sidecar.stderr);
    });
    return sidecar;
  }
  const sidecars = await Promise.all(store.urls.map(startOne));
  return { scope, record, api, gateway, store, upstreamLinks, sidecars, isNoisy, protocol, leaseMs: LEASE_MS };
}

/** A sidecar that never gets there has leaked a request, a write or some of its budget. */
async function untilQuiet(sidecar) {
  for (const gauge of ['idempotency_in_flight', 'idempotency_unwritten_results', 'idempotency_buffered_bytes']) {
    await until(`${gauge} to be 0`, async () => (await sidecar.metric(gauge)) === 0);
  }
}

/** Counts the records that are not settled, as soon as there are none or the time is up. */
async function takeCensus({ file }) {
  async function count(state) {
    const { code, stdout, stderr } = await runCli(['keys', 'list', '--json', '--state', state, '--config', file]);
    if (code !== 0) throw new Error(`keys list exited ${code}: ${stderr}`);
    return stdout.split('\n').length - 1;
  }
  for (const giveUpAt = now() + CENSUS_PATIENCE_MS; ; await sleep(3000)) {
    // A pending record can become unknown between the two counts, but not the other way round.
    const census = { pending: await count('pending'), unknown: await count('unknown') };
    if (census.pending + census.unknown === 0 || now() > giveUpAt) return census;
  }
}
