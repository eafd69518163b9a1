// The thread for costly bodies. There is only one, because a job can take many times its body's size in memory.
import type { Piscina } from 'piscina';
import type { BodyJobs, BodyWorker, Job, JobResult } from '../core/ports/worker.js';
import { isMemoryShort } from '../support/memory.js';

const IDLE_MS = 60_000;
/** An idle thread can hold 80 MB, so it ends this soon while memory is short. */
const SHORT_IDLE_MS = 1000;

export class WorkerThread implements BodyWorker {
  /** The pool starts at the first job, because most APIs never need it, and it costs start-up time and memory. */
  #pool: Promise<Piscina> | undefined;
  #jobs = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  async run<Name extends keyof BodyJobs>(name: Name, job: Job<Name>): Promise<JobResult<Name>> {
    this.#jobs++;
    clearInterval(this.#idleTimer);
    try {
      this.#pool ??= startPool();
      const pool = await this.#pool;
      // The body itself is still to be forwarded, so the thread gets a copy.
      const body = new Uint8Array(job.request.body);
      // piscina's type for the list is wrong under Node 26's types.
      const transferList = [body.buffer] as never;
      return await pool.run({ ...job, request: { ...job.request, body } }, { name, transferList });
    } finally {
      if (--this.#jobs === 0) this.#idleTimer = setInterval(this.#closeIfShort, SHORT_IDLE_MS).unref();
    }
  }

  /** A later job starts a new thread. */
  async close(): Promise<void> {
    const pool = this.#pool;
    this.#pool = undefined;
    clearInterval(this.#idleTimer);
    await (await pool)?.destroy();
  }

  readonly #closeIfShort = (): void => {
    // A pool that failed to start has already failed its job.
    if (isMemoryShort()) this.close().catch(() => {});
  };
}

async function startPool(): Promise<Piscina> {
  const { Piscina } = await import('piscina');
  const pool = new Piscina({
    filename: new URL('jobs.js', import.meta.url).href,
    minThreads: 0,
    maxThreads: 1,
    idleTimeout: IDLE_MS,
    // A thread that waits on a lock between jobs collects no garbage meanwhile.
    atomics: 'disabled',
    recordTiming: false,
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
  });
  // A job's own failure rejects its promise. A thread that fails between jobs is replaced for the next one.
  return pool.on('error', () => {});
}
