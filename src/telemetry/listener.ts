// Turns the core's events into metrics and log lines. A guarded request gets one line.

import { performance } from 'node:perf_hooks';
import type { Logger } from 'pino';
import { kindOf } from '../core/caller/header-kinds.js';
import { type RequestHead, requestIdOf, traceIdOf } from '../core/message/request.js';
import type { Mode, Policy } from '../core/policy/policy.js';
import { pathOf } from '../core/policy/router.js';
import type { Events, Report, UnguardedReason } from '../core/ports/events.js';
import type { Ending } from '../core/ports/request.js';
import type { Address } from '../core/ports/store.js';
import { AdviceFacts, unreadKeyHeaders } from './advice.js';
import type { Metrics } from './metrics.js';
import type { Tracing } from './tracing/sdk.js';

const MAX_LOGGED_PATH = 512;
const MAX_LOGGED_NAMES = 64;
const RESOLVED = Promise.resolve();

type Line = Record<string, unknown>;

interface SentReply {
  readonly report: Report;
  readonly outcome: string;
  readonly status: number;
  readonly elapsedMs: number;
}

export class TelemetryListener implements Events {
  /** Set once the store, which holds the secret, is open. */
  credentialIdOf: (callerId: string) => string = () => '';
  trace: Tracing['trace'] | undefined;
  readonly advice: AdviceFacts;
  readonly #metrics: Metrics;
  readonly #log: Logger;
  readonly #isDebugging: boolean;
  #replies: SentReply[] = [];

  constructor(metrics: Metrics, log: Logger, defaults: Policy) {
    this.advice = new AdviceFacts(defaults);
    this.#metrics = metrics;
    this.#log = log;
    this.#isDebugging = log.isLevelEnabled('debug');
  }

  unguarded(head: RequestHead, route: string, policy: Policy, reason: UnguardedReason): void {
    const { mode } = policy;
    this.#metrics.requests.inc(route, 'passthrough', mode);
    // Shadow mode shows which clients send no key.
    const isNotable = mode === 'shadow' && reason === 'it has no key';
    if (!isNotable && !this.#isDebugging) return;
    const line: Line = { route, mode, outcome: 'passthrough', ...idsOf(head), ...placeOf(head) };
    if (reason === 'it has no key') {
      line.unread_key_headers = unreadKeyHeaders(head);
      line.policy = this.advice.policyIfDue(policy, performance.now());
    }
    if (isNotable) this.#log.info(line, 'a write carries no key');
    else this.#log.debug(line, `not guarded: ${reason}`);
  }

  unguardedFailed({ method }: RequestHead, cause: string): void {
    this.#log.warn({ method, cause }, 'an unguarded request got no whole response');
  }

  keyAbsent(route: string, mode: Mode): void {
    this.#metrics.unkeyedWrites.inc(route, mode);
  }

  /**
   * The replies that one read from the store allows are all sent first, and then measured and logged together. Between
   * two system calls this work costs twice as much, because the processor's caches are cold.
   */
  replied(report: Report, outcome: string, status: number): void {
    report.request.head.trace?.replied(outcome, status, report.first?.span);
    const elapsedMs = performance.now() - report.request.startedAt;
    if (this.#replies.push({ report, outcome, status, elapsedMs }) === 1) void RESOLVED.then(this.#recordReplies);
  }

  endedLate({ request, route, key, caller }: Report, ending: Ending): void {
    const result = ending.kind === 'responded' ? 'answered' : 'unknown';
    const detail = ending.kind === 'responded' ? { upstream_status: ending.status } : { cause: ending.cause };
    const identity = {
      idempotency_key: key,
      credential_id: caller && this.credentialIdOf(caller),
      ...idsOf(request.head),
    };
    this.#metrics.lateAttempts.inc({ result });
    this.#metrics.upstreamSeconds.observe(request.upstreamMs! / 1000);
    this.#log.warn({ ...identity, route, result, ...detail }, 'an attempt ended after its 504');
  }

  storeCalled(elapsedMs: number): void {
    this.#metrics.storeSeconds.observe(elapsedMs / 1000);
  }

  writeFailed({ key, cause, isFirst, isResult }: Parameters<Events['writeFailed']>[0]): void {
    if (isResult) this.#metrics.failedWrites.inc();
    if (isFirst) this.#log.warn({ idempotency_key: key, cause }, 'a write to the store failed; repeating it');
  }

  responseGivenUp(key: string, cause: string): void {
    this.#log.warn({ idempotency_key: key, cause }, 'the store cannot take a response, so only its status is kept');
  }

  recordTaken(key: string): void {
    this.#log.warn({ idempotency_key: key }, "a result was not stored: the record is no longer this attempt's");
  }

  recordUnreadable(key: string, cause: string): void {
    this.#metrics.unreadableRecords.inc();
    this.#log.error({ idempotency_key: key, cause }, 'a record is unreadable');
  }

  abandonedRecordFound(
    { key, caller }: Address,
    { route, requestId }: Parameters<Events['abandonedRecordFound']>[1],
  ): void {
    const line = {
      route,
      idempotency_key: key,
      credential_id: this.credentialIdOf(caller),
      request_id: requestId || undefined,
    };
    this.#log.warn(line, 'an attempt never ended, so its outcome is unknown');
  }

  lookedUp({ route, key, caller, result, cause }: Parameters<Events['lookedUp']>[0]): void {
    this.#metrics.lookups.inc({ route, result });
    const line = { route, idempotency_key: key, credential_id: this.credentialIdOf(caller), result, cause };
    this.#log[result === 'cannot_tell' ? 'warn' : 'info'](line, 'an unknown outcome was looked up');
  }

  lookupChecked(route: string, failure: string | undefined): void {
    this.#metrics.lookupChecks.inc({ route, result: failure === undefined ? 'ran' : 'cannot_tell' });
    if (failure !== undefined)
      this.#log.warn({ route, cause: failure }, 'the look-up gave no verdict for a request that ran');
  }

  lookupDistrusted(route: string): void {
    this.#metrics.lookupChecks.inc({ route, result: 'did_not_run' });
    this.#log.error(
      { route },
      'the look-up wrongly said "did not run", so that verdict is not believed until a reload',
    );
  }

  failed(error: unknown): void {
    this.#log.error({ err: error }, 'a request failed inside Oncegate');
  }

  readonly #recordReplies = (): void => {
    const replies = this.#replies;
    this.#replies = [];
    try {
      for (const reply of replies) this.#measure(reply);
      for (const reply of replies) this.#logReply(reply);
    } catch (error) {
      this.failed(error);
    }
  };

  #logReply({ report, outcome, status, elapsedMs }: SentReply): void {
    const { route, policy, request, caller } = report;
    const { mode } = policy;
    const line: Line = {
      route,
      mode,
      outcome,
      idempotency_key: report.key,
      fingerprint_prefix: report.fingerprint?.slice(0, 8),
      status,
      grpc_status: report.grpcStatus,
      credential_id: caller && this.credentialIdOf(caller),
      duration_us: Math.round(elapsedMs * 1000),
      request_id: requestIdOf(request.head.headers),
      trace_id: traceIdOf(request.head),
      first_request_id: report.first?.requestId || undefined,
    };
    const isOrdinary = outcome === 'executed' || (outcome === 'replayed' && mode === 'enforce');
    if (!isOrdinary) Object.assign(line, explanationOf(report, outcome));
    if (!isOrdinary || mode === 'shadow') {
      line.credential_names = caller && this.advice.credentialNames(request.head, policy, caller);
      line.policy = this.advice.policyIfDue(policy, request.startedAt + elapsedMs);
    }
    if (outcome === 'unknown' || outcome === 'unprotected') this.#log.warn(line);
    else this.#log.info(line);
    if (this.#isDebugging) this.#log.debug(detailsOf(report), 'how the request was read');
  }

  #measure({ report, outcome, elapsedMs }: SentReply): void {
    const metrics = this.#metrics;
    const { route, bodyBytes, fingerprintMs, comparedVersion } = report;
    const { mode } = report.policy;
    const { upstreamMs } = report.request;
    metrics.requests.inc(route, outcome, mode);
    metrics.requestSeconds.observe(elapsedMs / 1000);
    if (bodyBytes !== undefined) metrics.bodyBytes.observe({ route }, bodyBytes);
    if (fingerprintMs !== undefined) metrics.fingerprintMicroseconds.observe({ route }, fingerprintMs * 1000);
    if (comparedVersion !== undefined) metrics.compared(comparedVersion, report.differs === undefined);
    if (report.differs !== undefined) metrics.mismatched(this.credentialIdOf(report.caller!), route, performance.now());
    if (upstreamMs === undefined) return;
    metrics.upstreamSeconds.observe(upstreamMs / 1000);
    if (mode === 'enforce') metrics.addedSeconds.observe((elapsedMs - upstreamMs) / 1000);
  }
}

function idsOf(head: RequestHead): Line {
  return { request_id: requestIdOf(head.headers), trace_id: traceIdOf(head) };
}

function placeOf({ method, target }: RequestHead): Line {
  return { method, path: pathOf(target).slice(0, MAX_LOGGED_PATH) };
}

function explanationOf(report: Report, outcome: string): Line {
  return {
    ...placeOf(report.request.head),
    stored_fingerprint_prefix: report.storedFingerprint?.slice(0, 8),
    differs: report.differs,
    first_status: report.firstStatus,
    changed: report.changed,
    unread_key_headers: outcome === 'key_missing' ? unreadKeyHeaders(report.request.head) : undefined,
    cause: report.cause,
  };
}

/** Names and times only: a header's value may be a credential. */
function detailsOf({ request: { head, upstreamMs }, key, bodyBytes, fingerprintMs }: Report): Line {
  const names = Object.keys(head.headers).slice(0, MAX_LOGGED_NAMES);
  const microseconds = (ms: number | undefined): number | undefined => ms && Math.round(ms * 1000);
  return {
    idempotency_key: key,
    ...idsOf(head),
    ...placeOf(head),
    headers: Object.fromEntries(names.map((name) => [name, kindOf(name)])),
    body_bytes: bodyBytes,
    fingerprint_us: microseconds(fingerprintMs),
    upstream_us: microseconds(upstreamMs),
  };
}
