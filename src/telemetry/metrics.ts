// Every counter and histogram, by name. A gauge is declared beside what it reads.
// Labels come from the configuration or a fixed list, or are capped here.
import { LRUCache } from 'lru-cache';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import { BusyCounter } from './busy-counter.js';

const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const MICROSECONDS = [10, 25, 50, 100, 250, 500, 1000, 2000, 5000, 20_000, 100_000];
const BYTES = [256, 1024, 4096, 16_384, 65_536, 262_144, 1_048_576, 4_194_304, 16_777_216];
const MAX_VERSIONS = 64;
/** Mismatches beyond this many series are counted in one more series, labelled `other`. */
const MAX_MISMATCH_SERIES = 999;
/**
 * A series may be dropped after this long without use. That is longer than the window of the mismatch alert, so
 * dropping one cannot hide an alert.
 */
const IDLE_SERIES_MS = 11 * 60_000;

interface MismatchSeries {
  readonly labels: { readonly credential_id: string; readonly route: string };
  readonly usedAt: number;
}

export class Metrics {
  readonly registry: Registry = new Registry();

  readonly requests = new BusyCounter(this.registry, 'idempotency_requests_total', 'Requests, by outcome.', [
    'route',
    'outcome',
    'mode',
  ]);
  readonly unkeyedWrites = new BusyCounter(
    this.registry,
    'idempotency_unkeyed_writes_total',
    'Requests with a guarded method and no key.',
    ['route', 'mode'],
  );
  readonly failedWrites = this.counter(
    'idempotency_result_write_failures_total',
    "Failed tries to write an attempt's result.",
  );
  readonly droppedLogLines = this.counter(
    'idempotency_log_lines_dropped_total',
    'Log lines dropped because their reader had stalled.',
  );
  readonly unreadableRecords = this.counter(
    'idempotency_unreadable_records_total',
    'Requests whose record could not be read or decrypted.',
  );
  readonly lookups = this.counter('idempotency_lookups_total', 'Look-ups of unknown outcomes.', ['route', 'result']);
  readonly lookupChecks = this.counter(
    'idempotency_lookup_checks_total',
    'Look-ups of requests that are known to have run.',
    ['route', 'result'],
  );
  readonly lateAttempts = this.#byResult('idempotency_late_attempts_total', 'Attempts that ended after their 504.', [
    'answered',
    'unknown',
  ]);
  readonly reloads = this.#byResult('idempotency_config_reloads_total', 'Reloads of the configuration file.', [
    'success',
    'failure',
  ]);
  readonly #mismatches = this.counter('idempotency_payload_mismatch_total', 'Keys reused for another request.', [
    'credential_id',
    'route',
  ]);
  readonly #comparisons = new BusyCounter(
    this.registry,
    'idempotency_fingerprint_comparisons_total',
    "Requests compared with a record, by the record's fingerprint version.",
    ['idempotency_fingerprint_version', 'result'],
  );

  readonly fingerprintMicroseconds = this.#histogram(
    'idempotency_fingerprint_duration_us',
    'Microseconds to fingerprint a request.',
    MICROSECONDS,
    ['route'],
  );
  readonly bodyBytes = this.#histogram('request_body_bytes', 'Body sizes of guarded requests.', BYTES, ['route']);
  readonly requestSeconds = this.#seconds('request', 'Time from the headers of a guarded request to its response.');
  readonly upstreamSeconds = this.#seconds('upstream', 'Time from forwarding a guarded request to its response.');
  readonly addedSeconds = this.#seconds('added', 'The time of an executed request outside the upstream.');
  readonly storeSeconds = this.#seconds('store', 'Claims and result writes.');

  hasReloadFailed = false;
  needsRestart = false;
  readonly #versions = new Set<string>();
  readonly #mismatchSeries = new LRUCache<string, MismatchSeries>({
    max: MAX_MISMATCH_SERIES,
    noDisposeOnSet: true,
    dispose: ({ labels }) => this.#mismatches.remove(labels),
  });

  constructor() {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 100 });
    this.gauge('idempotency_config_reload_failed', '1 from a failed reload until a good one.', () =>
      Number(this.hasReloadFailed),
    );
    this.gauge('idempotency_config_restart_needed', '1 if the file has changes that need a restart.', () =>
      Number(this.needsRestart),
    );
  }

  counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  /** `read` is called at each scrape. */
  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.registry], collect: () => gauge.set(read()) });
  }

  /** `read` gives each route's value. */
  gaugeByRoute(name: string, help: string, read: () => Iterable<readonly [route: string, value: number]>): void {
    const collect = (): void => {
      gauge.reset();
      for (const [route, value] of read()) gauge.set({ route }, value);
    };
    const gauge: Gauge = new Gauge({ name, help, labelNames: ['route'], registers: [this.registry], collect });
  }

  compared(version: string, isMatch: boolean): void {
    if (this.#versions.size < MAX_VERSIONS) this.#versions.add(version);
    const label = this.#versions.has(version) ? version : 'other';
    this.#comparisons.inc(label, isMatch ? 'match' : 'mismatch');
  }

  mismatched(credential: string, route: string, now: number): void {
    const series = this.#mismatchSeries;
    const name = `${credential} ${route}`;
    const isFull = series.size === series.max && now - series.rvalues().next().value!.usedAt < IDLE_SERIES_MS;
    if (isFull && !series.has(name)) {
      this.#mismatches.inc({ credential_id: 'other', route: 'other' });
      return;
    }
    const labels = { credential_id: credential, route };
    series.set(name, { labels, usedAt: now });
    this.#mismatches.inc(labels);
  }

  #histogram(name: string, help: string, buckets: number[], labelNames: string[] = []): Histogram {
    return new Histogram({ name, help, buckets, labelNames, registers: [this.registry] });
  }

  #seconds(subject: string, help: string): Histogram {
    return this.#histogram(`idempotency_${subject}_duration_seconds`, help, SECONDS);
  }

  /** Each series starts at 0, so that an alert sees its first increase. */
  #byResult(name: string, help: string, results: readonly string[]): Counter {
    const counter = this.counter(name, help, ['result']);
    for (const result of results) counter.inc({ result }, 0);
    return counter;
  }
}
