// What runs on the worker thread.

import { getHeapStatistics } from 'node:v8';
import { readBodyValues } from '../core/message/body-values.js';
import { createBodyKeyReader } from '../core/message/key.js';
import type { BodyJobs } from '../core/ports/worker.js';
import { parseRuleSet } from '../core/record/rule-set.js';
import { collectGarbage, isMemoryShort } from '../support/memory.js';

const MAX_GARBAGE_BYTES = 8 * 2 ** 20;

/**
 * Collects garbage after a job. V8 would keep the buffers of several jobs, and those of one job can be eight times its
 * body.
 */
function tidily<Job, Result>(work: (job: Job) => Result): (job: Job) => Result {
  const tidy = (): void => {
    const { external_memory: bytes } = getHeapStatistics();
    // A minor collection frees nearly all of them, for a fraction of the cost.
    if (bytes > MAX_GARBAGE_BYTES) collectGarbage(bytes > 2 * MAX_GARBAGE_BYTES && isMemoryShort() ? 'major' : 'minor');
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
