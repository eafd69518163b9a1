// Shows how full each bound and the store are, and how often a bound has refused or dropped something.
import { Counter, Gauge } from 'prom-client';
import type { Bound } from '../core/limits/bound.js';
import type { Limits } from '../core/limits/room.js';
import type { Metrics } from './metrics.js';

export function watchLimits(limits: Limits, others: Record<string, Bound>, metrics: Metrics): void {
  const { budget, attempts, undecided, waiters, bodyWork, quota } = limits;
  const worker = bodyWork.queue.bound;
  const bounds = Object.entries({ buffered: budget.bound, requests: attempts, undecided, waiters, worker, ...others });
  const byBound = { labelNames: ['bound'], registers: [metrics.registry] };

  const usage: Gauge = new Gauge({
    ...byBound,
    name: 'idempotency_bound_usage_ratio',
    help: 'How much of each limit is used. Above 1, its reserve is in use.',
    collect() {
      for (const [bound, { held, limit }] of bounds) usage.set({ bound }, limit === 0 ? 0 : held / limit);
    },
  });
  const turnedAway: Counter = new Counter({
    ...byBound,
    name: 'idempotency_turned_away_total',
    help: 'Requests and connections that were refused or dropped because a limit was reached.',
    collect() {
      turnedAway.reset();
      for (const [name, bound] of bounds) turnedAway.inc({ bound: name }, bound.turnedAway);
    },
  });
  metrics.gauge('idempotency_buffered_bytes', 'Bytes that count towards limits.buffered.', () => budget.held);
  metrics.gauge(
    'idempotency_store_usage_ratio',
    'How full the store is. 0 if its size is not known.',
    () => quota.usage,
  );
}
