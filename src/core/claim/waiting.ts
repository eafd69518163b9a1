// `wait`: holds a duplicate until its key's first request has ended. Equal duplicates share one poll of the store.
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { BusyMap } from '../../support/busy-map.js';
import { inProgress, type Problem } from '../message/problems.js';
import type { Entry } from '../ports/store.js';
import type { Claimant } from './claimant.js';

/** Polling works across sidecars without a subscription to keep alive, and also claims a key that was released. */
const POLL_MS = 40;

type AnyDecision = { readonly kind: 'execute' | 'replay' } | Problem;

/** `isKeyInUse` is true if an earlier try saw a record under this key. With `entry`, the store is not asked again. */
type TryOnce<Decision> = (claimant: Claimant, isKeyInUse: boolean, entry?: Entry) => Promise<Decision>;

interface Poll<Decision> {
  readonly leader: Claimant;
  /** Undefined if the leader's client left before it asked. */
  readonly result: Promise<Decision | undefined>;
}

const isInProgress = (decision: AnyDecision): boolean =>
  decision.kind === 'problem' && decision.code === 'idempotency_request_in_progress';

export class Waiting<Decision extends AnyDecision> {
  isStopped = false;
  readonly #tryOnce: TryOnce<Decision>;
  readonly #polls = new BusyMap<Poll<Decision>>();

  constructor(tryOnce: TryOnce<Decision>) {
    this.#tryOnce = tryOnce;
  }

  async decide(claimant: Claimant): Promise<Decision | Problem> {
    const { request, route, room, key, caller, fingerprint } = claimant;
    const name = `${route.name}\n${key}\n${caller.id}\n${caller.context}\n${fingerprint.digest}`;
    const waitUntil = performance.now() + route.policy.wait;
    let decision = await this.#share(name, claimant, undefined);
    let isDisplaced = false;
    const onDisplaced = (): void => {
      isDisplaced = true;
    };
    if (!isInProgress(decision) || !room.wait(onDisplaced)) return decision;
    const mayWait = (): boolean => !isDisplaced && !this.isStopped && !request.hasClientLeft;
    while (isInProgress(decision) && mayWait() && performance.now() < waitUntil) {
      decision = await this.#share(name, claimant, Math.min(waitUntil - performance.now(), POLL_MS));
    }
    return decision;
  }

  /** Joins the poll that is under way, or else leads one. A request's first try has no pause. */
  async #share(name: string, claimant: Claimant, pauseMs: number | undefined): Promise<Decision | Problem> {
    for (let poll = this.#polls.get(name); poll; poll = this.#polls.get(name)) {
      // The leader reports its own failure.
      const decision = await poll.result.catch(() => undefined);
      if (!decision) continue;
      if (isInProgress(decision)) return decision;
      if (decision.kind === 'execute' || claimant.request.hasClientLeft) return inProgress(0);
      return this.#tryOnce(claimant, pauseMs !== undefined, poll.leader.found);
    }
    const result = this.#ask(claimant, pauseMs).finally(() => this.#polls.delete(name));
    this.#polls.set(name, { leader: claimant, result });
    return (await result) ?? inProgress(0);
  }

  async #ask(claimant: Claimant, pauseMs: number | undefined): Promise<Decision | undefined> {
    if (pauseMs === undefined) return this.#tryOnce(claimant, false);
    await sleep(pauseMs);
    return claimant.request.hasClientLeft ? undefined : this.#tryOnce(claimant, true);
  }
}
