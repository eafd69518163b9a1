// Connects the configuration to the store, the upstream and the listeners, and runs the steps of a drain.

import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import type { ListenAddress } from './config/options/values.js';
import type { Config } from './config/schema.js';
import { CredentialIds } from './core/caller/credential-ids.js';
import { OverlookedCookies } from './core/claim/overlooked.js';
import { Guard } from './core/guard.js';
import { Budget } from './core/limits/budget.js';
import type { Policies } from './core/policy/policy.js';
import { Sealer } from './core/record/sealing.js';
import { prepareRoutes } from './core/routes.js';
import { openSidecarStore } from './open-store.js';
import { createHttpClient } from './proxy/client/own-requests.js';
import { Upstream } from './proxy/client/upstream.js';
import { brokenPatches } from './proxy/compat/self-test.js';
import { Gate } from './proxy/gate.js';
import { createAdmin } from './proxy/server/admin.js';
import { Listener } from './proxy/server/listener.js';
import { startRecovery } from './recovery.js';
import { watchLimits } from './telemetry/limits.js';
import { TelemetryListener } from './telemetry/listener.js';
import { createLog } from './telemetry/log.js';
import { Metrics } from './telemetry/metrics.js';
import { startTracing } from './telemetry/tracing/start.js';
import { WorkerThread } from './worker/thread.js';

/** A drain may take the longest `timeout` plus 5 s. These parts of the 5 s leave time to exit. */
const FINISH_MARGIN_MS = 2000;
const LAST_WRITES_MS = 2000;
const CLOSE_MS = 300;
const LAST_SPANS_MS = 700;
/** A store that is down must not delay the start for long. */
const FIRST_CALL_MS = 1000;

export interface Sidecar {
  readonly url: string;
  readonly adminUrl: string;
  readonly log: Logger;
  readonly metrics: Metrics;
  flushLog(): Promise<void>;
  trustLookupsAgain(): void;
  /** Requests under way keep the policy that they began with. */
  setPolicies(policies: Policies): Promise<void>;
  /** Finishes and stores what is under way, then closes everything. */
  drain(): Promise<void>;
}

/**
 * Throws an Error whose message is one line for the operator. A store that is merely down does not prevent the start.
 */
export async function startSidecar(config: Config): Promise<Sidecar> {
  const metrics = new Metrics();
  const log = createLog(config.log.level, () => metrics.droppedLogLines.inc());
  const events = new TelemetryListener(metrics, log.logger, config.defaults);
  const upstream = new Upstream(config.upstream);
  const http = createHttpClient(upstream);
  const [opened, findRoute, broken, tracing] = await Promise.all([
    openSidecarStore(config, metrics, log.logger),
    prepareRoutes(config, http),
    brokenPatches(),
    startTracing(config, log.logger),
  ]);
  events.trace = tracing?.trace;
  for (const harm of broken)
    log.logger.error({ node: process.version }, `a compatibility patch no longer applies: ${harm}`);

  const { namespace, encryptionKeys } = config.store;
  const budget = new Budget(config.limits.buffered);
  const { store } = opened;
  const credentialIds = new CredentialIds(store, namespace);
  events.credentialIdOf = (callerId) => credentialIds.of(callerId);
  const agreeing = credentialIds.keepAgreeing();
  await within(FIRST_CALL_MS, credentialIds.agree());
  const sealer = new Sealer(encryptionKeys);
  const recovery = startRecovery({ store, sealer, http, events, metrics }, config, (method, path) =>
    guard.findRoute(method, path),
  );
  opened.onCrash(() => {
    log.logger.warn('a sidecar stopped without a clean drain; looking for the records that it left');
    recovery.unknowns.needsScan = true;
  });
  const worker = new WorkerThread();
  const { lookups, unknowns } = recovery;
  const overlooked = new OverlookedCookies(store, namespace);
  const services = { store, budget, worker, events, sealer, lookups, unknowns, overlooked };
  const guard: Guard = new Guard({ namespace, limits: config.limits }, findRoute, services);
  const gate = new Gate(guard, upstream, events);
  const listener = new Listener(config, gate, (error) => events.failed(error));
  let longestTimeout = longestTimeoutOf(config);
  let isDraining = false;
  const admin = createAdmin(metrics.registry, () => !isDraining);

  metrics.gauge('idempotency_in_flight', 'Guarded requests under way.', () => guard.inFlight);
  metrics.gauge('idempotency_unwritten_results', 'Writes that the store has yet to accept.', () => guard.unwritten);
  const otherBounds = { connections: listener.seats.bound, large_heads: gate.largeHeads.bound };
  watchLimits(guard.limits, otherBounds, metrics);
  const measuring = guard.limits.quota.keepAsking();

  async function untilIdle(): Promise<void> {
    while (!guard.isIdle) await sleep(10);
  }

  async function drain(): Promise<void> {
    isDraining = true;
    log.logger.info({ in_flight: guard.inFlight }, 'draining');
    gate.webSockets.closeAll();
    await within(longestTimeout + FINISH_MARGIN_MS, listener.drain().then(untilIdle));
    guard.giveUp();
    await within(LAST_WRITES_MS, untilIdle());
    if (guard.isIdle) log.logger.info('stopped');
    else
      log.logger.error(
        { unwritten: guard.unwritten },
        'stopped with results unwritten; their records will become unknown',
      );
    const lastSpans = tracing && within(LAST_SPANS_MS, tracing.close());
    guard.close();
    agreeing.stop();
    measuring.stop();
    const isClean = recovery.stop() && guard.isIdle;
    const closing = Promise.allSettled([opened.close(isClean)]);
    await within(CLOSE_MS, Promise.allSettled([log.flush(), upstream.close(), worker.close(), closing, admin.close()]));
    await lastSpans;
    if (opened.mustCloseBeforeExit) await closing;
  }

  // A failed start drains too. A plain exit would count as a crash, and could interrupt a commit of the embedded store.
  async function abandonStart(error: unknown): Promise<never> {
    log.logger.level = 'silent';
    await drain();
    throw error;
  }

  const url = await listen(listener.app, config.tls ? 'https' : 'http', config.listen, '--listen').catch(abandonStart);
  const adminUrl = await listen(admin, 'http', config.admin.listen, '--admin-listen').catch(abandonStart);

  return {
    url,
    adminUrl,
    metrics,
    log: log.logger,
    flushLog: () => log.flush(),
    trustLookupsAgain: () => recovery.lookups.trustAgain(),

    async setPolicies(policies) {
      guard.findRoute = await prepareRoutes(policies, http);
      recovery.setPolicies(policies);
      events.advice.defaults = policies.defaults;
      longestTimeout = Math.max(longestTimeout, longestTimeoutOf(policies));
    },

    drain,
  };
}

function longestTimeoutOf({ defaults, routes }: Policies): number {
  return Math.max(defaults.timeout, ...routes.map((route) => route.timeout));
}

function within(ms: number, work: Promise<unknown>): Promise<unknown> {
  return Promise.race([work, sleep(ms)]);
}

async function listen(app: FastifyInstance, scheme: string, wanted: ListenAddress, flag: string): Promise<string> {
  try {
    await app.listen({ ...wanted, backlog: 4096 });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = code === 'EADDRINUSE' ? 'the port is in use' : message;
    throw new Error(`cannot listen on ${wanted.host}:${wanted.port}: ${cause}; choose another with ${flag}`);
  }
  const { address, family, port } = app.server.address() as AddressInfo;
  return `${scheme}://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
}
