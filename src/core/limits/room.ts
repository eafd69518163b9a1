// All the bounds that guarded requests share, and what one request holds of them.
import { Problem } from '../message/problems.js';
import { grpcStatusOf } from '../message/response.js';
import type { Reply } from '../ports/request.js';
import type { Store } from '../ports/store.js';
import type { BodyWorker } from '../ports/worker.js';
import { BodyWork } from './body-work.js';
import { Bound, Holding } from './bound.js';
import type { Budget } from './budget.js';
import { Quota } from './quota.js';
import type { Sender } from './sender.js';

export interface LimitOptions {
  readonly requests: number;
  readonly waiters: number;
}

export interface LimitServices {
  readonly budget: Budget;
  readonly store: Store;
  readonly worker: BodyWorker;
}

/**
 * The least limit on requests that have no decision yet. They wait only for the store or an auth service, and never for
 * long.
 */
const MIN_UNDECIDED = 1000;
const MIN_RESERVE = 12;
/** Attempts may hold this part of `limits.buffered`, which leaves room for the bodies of retries. */
const ATTEMPTS_PART = 3 / 4;
/** This minimum keeps a low `limits.buffered` from making every request count as several. */
const MIN_UNIT_BYTES = 4096;

const TOO_MANY = new Problem('idempotency_overloaded', 'Too many requests are under way.', {
  cause: 'limits.requests',
});

export class Limits {
  readonly budget: Budget;
  readonly bodyWork: BodyWork;
  readonly quota: Quota;
  /** These requests are counted separately from attempts, so that attempts that hang cannot block a replay. */
  readonly undecided: Bound;
  readonly attempts: Bound;
  readonly waiters: Bound;
  /** A request counts once for each `unitBytes` that its head and body take. */
  readonly unitBytes: number;
  /** How many results the store has yet to accept. */
  readonly unwritten: () => number;

  constructor({ requests, waiters }: LimitOptions, { budget, store, worker }: LimitServices, unwritten: () => number) {
    this.unwritten = unwritten;
    const reserve = Math.max(requests / 8, MIN_RESERVE);
    this.budget = budget;
    this.bodyWork = new BodyWork(worker);
    this.quota = new Quota(store);
    this.undecided = new Bound(Math.max(requests, MIN_UNDECIDED), { reserve });
    // Only an attempt whose client has had its 504 can be displaced, and any new attempt has priority over it.
    this.attempts = new Bound(requests, { reserve, favoursNewcomers: true });
    this.waiters = new Bound(waiters);
    this.unitBytes = Math.max((budget.bound.limit * ATTEMPTS_PART) / requests, MIN_UNIT_BYTES);
  }
}

export class Room {
  readonly limits: Limits;
  readonly sender: Sender;
  readonly budget: Budget;
  readonly #isShadow: boolean;
  /** The request's place in `undecided`, `waiters` or `attempts`, depending on its phase. */
  #holding: Holding | undefined;

  constructor(limits: Limits, sender: Sender, isShadow: boolean) {
    this.#isShadow = isShadow;
    this.limits = limits;
    this.sender = sender;
    this.budget = limits.budget.shareFor(sender);
  }

  /** Takes a place for the time that the request waits for an auth service, the worker or the store. */
  enter(): Problem | undefined {
    if (this.limits.unwritten() >= this.#limitOf(this.limits.attempts)) return TOO_MANY;
    return this.#move(this.limits.undecided, this.#unitsFor(0)) ? undefined : TOO_MANY;
  }

  identified(caller: string): void {
    this.sender.caller = caller;
    this.sender.isKnown = this.limits.quota.isKnown(caller);
    this.sender.seat?.refile();
  }

  /** False if there is no place for one more duplicate. */
  wait(onDisplaced: () => void): boolean {
    if (!this.#move(this.limits.waiters, 1)) return false;
    this.#holding!.offer(onDisplaced);
    return true;
  }

  /** Takes a place for a request that has claimed a new key. Results that are not yet written count as attempts. */
  beginAttempt(bodyBytes: number): Problem | undefined {
    const { quota, attempts } = this.limits;
    const refusal = quota.refusalOf(this.sender);
    if (refusal) return refusal;
    const units = Math.min(this.#unitsFor(bodyBytes), attempts.limit);
    return this.#move(attempts, units, this.limits.unwritten()) ? undefined : TOO_MANY;
  }

  /** Allows a new request to displace this attempt, once its client has been told of the timeout. */
  offerAttempt(abandon: () => void): void {
    this.#holding?.offer(abandon);
  }

  /** Notes whether the upstream accepts the caller. A replay shows that as clearly as a first response does. */
  replied(reply: Reply): void {
    const { quota } = this.limits;
    if (reply.kind === 'replay')
      quota.noteResult(this.sender, reply.response.status < 400 && !grpcStatusOf(reply.response));
    // A failed gRPC call also has the status 200, but it has an `effect`.
    else if (reply.kind === 'responded') quota.noteResult(this.sender, reply.status < 400 && !reply.effect);
  }

  leave(): void {
    this.#holding?.release();
    this.#holding = undefined;
  }

  #unitsFor(bodyBytes: number): number {
    return Math.ceil((this.sender.headBytes + bodyBytes) / this.limits.unitBytes);
  }

  /** Shadow mode may use only half of a bound, so that it leaves room for enforced routes. */
  #limitOf(bound: Bound): number {
    return this.#isShadow ? bound.limit / 2 : bound.limit;
  }

  #move(bound: Bound, units: number, heldElsewhere = 0): boolean {
    this.leave();
    if (this.#isShadow && bound.held + heldElsewhere >= this.#limitOf(bound)) return false;
    this.#holding = new Holding(bound, this.sender);
    return this.#holding.take(units, bound.limit - heldElsewhere);
  }
}
