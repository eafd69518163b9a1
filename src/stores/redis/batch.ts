// Gathers the claims and swaps of one turn of the event loop, and sends them to batch-script.ts together. That costs
// Redis far less than a script for each.
import { BATCH, type BatchReply, commandFor, unpack, type Write } from './batch-script.js';
import { firstName } from './names.js';
import type { Work } from './primary.js';
import { WROTE } from './scripts.js';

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

export class Batcher {
  readonly #submit: Submit;
  readonly #timeout: number;
  readonly #isCluster: boolean;
  #batch: { readonly claims: Call[]; readonly swaps: Call[] } | undefined;

  constructor(submit: Submit, timeout: number, isCluster: boolean) {
    this.#submit = submit;
    this.#timeout = timeout;
    this.#isCluster = isCluster;
  }

  add(call: Call): void {
    const { claims, swaps } = this.#batch ?? this.#open();
    (call.revision === 0 ? claims : swaps).push(call);
    if (claims.length + swaps.length === MAX_CALLS) this.#batch = undefined;
  }

  #open(): { readonly claims: Call[]; readonly swaps: Call[] } {
    const batch = { claims: [], swaps: [] };
    const deadline = performance.now() + this.#timeout;
    setImmediate(() => {
      if (this.#batch === batch) this.#batch = undefined;
      this.#send(batch.claims, batch.swaps, deadline);
    });
    this.#batch = batch;
    return batch;
  }

  #send(claims: Call[], swaps: Call[], deadline: number): void {
    const calls = [...claims, ...swaps];
    const sendAlone = (): void => {
      for (const call of calls) call.onReply(0, deadline);
    };
    // In a cluster each call has its own server, and must not wait for another call's server or fail with it.
    if (this.#isCluster) {
      sendAlone();
      return;
    }
    const work: Work<void> = async (server) => {
      if (!server.finding.takesBatches || server.refusal) return;
      const { keys, args } = commandFor(calls, claims.length, (call, record) => server.stage(call, record, deadline));
      const replies = unpack(await server.run(BATCH, keys, args, deadline, true));
      // A replay does not wait for the replicas.
      const confirmed = replies.includes(WROTE) ? server.replication?.confirm(deadline) : undefined;
      deliver(calls.splice(0), replies, confirmed, deadline);
      if (confirmed) await confirmed;
    };
    // `calls` now holds only those that got no reply.
    this.#submit(firstName(calls[0]!.address), work, deadline, calls.length).then(sendAlone, (error) => {
      for (const call of calls) call.onError(error);
    });
  }
}

function deliver(calls: Call[], replies: BatchReply[], confirmed: Promise<void> | undefined, deadline: number): void {
  for (let i = 0; i < calls.length; i++) {
    const call = calls[i]!;
    if (confirmed && replies[i] === WROTE) confirmed.then(() => call.onReply(WROTE, deadline), call.onError);
    else call.onReply(replies[i]!, deadline);
  }
}
