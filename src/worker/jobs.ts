// What runs on the worker thread.

import { getHeapStatistics } from 'node:v8';
import { readBodyValues } from '../core/message/body-values.js';
import { createBodyKeyReader } from '../core/message/key.js';
import type { BodyJobs } from '../core/ports/worker.js';
import { parseRuleSet } from '../core/record/rule-set.js';
import { collectGarbage } from '../support/memory.js';

const MAX_GARBAGE_BYTES = 16 * 2 ** 20;

/**
 * Collects garbage after a job. V8 would keep the buffers of several jobs, and those of one job can be eight times its
 * body.
 */
function tidily<Job, Result>(work: (job: Job) => Result): (job: Job) => Result {
  const tidy = (): void => {
    if (getHeapStatistics().external_memory > MAX_GARBAGE_BYTES) collectGarbage('major');
  };
  return (job) => {
    setImmediate(tidy);
    return work(job);
  };
}

export const fingerprint: BodyJobs['fingerprint'] = tidily(({ request, rules }) =>
  parseRuleSet(rules).fingerprint(request),
);

export const key: BodyJobs['key'] = tidily(({ request, pointers, maxBody }) =>
  createBodyKeyReader(pointers, maxBody)(request, request.body),
);

export const values: BodyJobs['values'] = tidily(({ request, pointers, maxBody }) =>
  readBodyValues(request, pointers, maxBody),
);
