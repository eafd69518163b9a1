// Gathers the claims and swaps of one turn of the event loop, and sends them to batch-script.ts together. That costs
// Redis far less than a script for each.
import { ALONE, BATCH, type BatchReply, commandFor, unpack, type Write } from './batch-script.js';
import { asksForRouting, type RedisError } from './failures.js';
import { firstName } from './names.js';
import type { Primary, Topology, Work } from './primary.js';
import { WROTE } from './scripts.js';
import type { Server } from './server.js';

/** Redis serves nobody else during a script. This many calls take it about half a millisecond. */
const MAX_CALLS = 128;

/**
 * Does work by a deadline, on the server that has the Redis key `name`. The work counts as `calls` calls to the store.
 */
export type Submit = <Result>(name: string, work: Work<Result>, deadline?: number, calls?: number) => Promise<Result>;

export interface Call extends Write {
  /** Exactly one of these two is called. */
  readonly onReply: (reply: BatchReply, deadline: number) => void;
  readonly onError: (error: unknown) => void;
}

interface Batch {
  readonly claims: Call[];
  readonly swaps: Call[];
}

type Outcome = BatchReply | RedisError;

export class Batcher {
  readonly #submit: Submit;
  readonly #timeout: number;
  readonly #topology: Pick<Topology, 'ownerOf'>;
  /** Each primary has its own batch, so that a call neither waits for another call's primary nor fails with it. */
  readonly #batches = new Map<Primary | undefined, Batch>();

  constructor(submit: Submit, timeout: number, topology: Pick<Topology, 'ownerOf'>) {
    this.#submit = submit;
    this.#timeout = timeout;
    this.#topology = topology;
  }

  add(call: Call): void {
    const owner = this.#topology.ownerOf(firstName(call.address));
    const { claims, swaps } = this.#batches.get(owner) ?? this.#open(owner);
    (call.revision === 0 ? claims : swaps).push(call);
    if (claims.length + swaps.length === MAX_CALLS) this.#batches.delete(owner);
  }

  #open(owner: Primary | undefined): Batch {
    const batch: Batch = { claims: [], swaps: [] };
    const deadline = performance.now() + this.#timeout;
    setImmediate(() => {
      if (this.#batches.get(owner) === batch) this.#batches.delete(owner);
      this.#send([...batch.claims, ...batch.swaps], deadline);
    });
    this.#batches.set(owner, batch);
    return batch;
  }

  #send(calls: Call[], deadline: number): void {
    const work: Work<void> = async (server) => {
      if (server.refusal) return;
      // In a cluster, the keys of one script must share a slot. So there each call has a script of its own.
      const outcomes = server.finding.takesBatches
        ? await run(server, calls, deadline)
        : (await Promise.all(calls.map((call) => run(server, [call], deadline)))).map(([outcome]) => outcome!);
      // A replay does not wait for the replicas.
      const confirmed = outcomes.includes(WROTE) ? server.replication?.confirm(deadline) : undefined;
      deliver(calls.splice(0), outcomes, confirmed, deadline);
      if (confirmed) await confirmed;
    };
    // `calls` then holds only those that have no outcome.
    this.#submit(firstName(calls[0]!.address), work, deadline, calls.length).then(
      () => {
        for (const call of calls) call.onReply(ALONE, deadline);
      },
      (error) => {
        for (const call of calls) call.onError(error);
      },
    );
  }
}

function run(server: Server, calls: Call[], deadline: number): Promise<Outcome[]> {
  const { keys, args } = commandFor(calls, (call, record) => server.stage(call, record, deadline));
  return server
    .run<(Buffer | number)[]>(BATCH, keys, args, deadline, true)
    .then(unpack, (error: RedisError) => calls.map(() => (asksForRouting(error) ? ALONE : error)));
}

function deliver(calls: Call[], outcomes: Outcome[], confirmed: Promise<void> | undefined, deadline: number): void {
  for (let i = 0; i < calls.length; i++) {
    const call = calls[i]!;
    const outcome = outcomes[i]!;
    if (outcome instanceof Error) call.onError(outcome);
    else if (confirmed && outcome === WROTE) confirmed.then(() => call.onReply(WROTE, deadline), call.onError);
    else call.onReply(outcome, deadline);
  }
}
