// A claim, from its first write to its last. `OpenClaims` keeps the writes that go on after their request has ended,
// and a drain waits for them.

import { performance } from 'node:perf_hooks';
import { Chain, type Link } from '../../support/chain.js';
import type { Budget } from '../limits/budget.js';
import type { Lookups } from '../lookup/lookups.js';
import type { Events } from '../ports/events.js';
import { type Entry, type NewRecord, type Permit, type Store, StoreError } from '../ports/store.js';
import { decodeRecord, encodePending, encodeResult, type Facts, type Result } from '../record/format.js';
import type { Sealer } from '../record/sealing.js';
import type { Settlement } from '../record/state.js';
import type { UnknownIndex } from '../repair/unknown-index.js';
import type { OverlookedCookies } from './overlooked.js';

/** A lease is this much longer than `timeout`. */
export const LEASE_MARGIN_MS = 5000;
const RENEW_WITH_MS_LEFT = 4000;
const TICK_MS = 100;
const MAX_RETRY_DELAY_MS = 1000;
/**
 * If a write of this size fails MAX_FAILURES_WHILE_UP times while the store is up, it is too large for the store or for
 * the network path to it.
 */
const LARGE_WRITE_BYTES = 64 * 1024;
const MAX_FAILURES_WHILE_UP = 5;

export interface ClaimServices {
  readonly store: Store;
  readonly sealer: Sealer;
  readonly budget: Budget;
  readonly events: Events;
  readonly lookups: Lookups;
  readonly unknowns: UnknownIndex;
  readonly overlooked: OverlookedCookies;
}

export class OpenClaims {
  readonly services: ClaimServices;
  readonly open: Chain<Claim> = new Chain();
  /** Claims whose request is over, but whose last write has yet to succeed. */
  unwritten = 0;
  readonly #ticker = setInterval(() => {
    const now = performance.now();
    for (const claim of this.open.items()) claim.tick(now);
  }, TICK_MS).unref();

  constructor(services: ClaimServices) {
    this.services = services;
  }

  close(): void {
    clearInterval(this.#ticker);
  }
}

/** A claim that may be in the store must end in `settle` or `takeBack`. */
export class Claim {
  /** The time after which the request must not be sent, on `performance.now()`'s clock. */
  readonly sendBy: number;
  /** The record was unknown, and this claim took it over. */
  isRerun = false;
  /** The claim was settled as unknown. */
  isUnknown = false;
  readonly #claims: OpenClaims;
  readonly #completedTtlMs: number;
  #record: NewRecord;
  #link: Link<Claim> | undefined;
  #revision = 0;
  /** When to renew the lease or repeat the last write. */
  #dueAt: number;
  /** The time at which the record expires, unless this claim writes again. */
  #expiresAt: number;
  #lastWrite: Buffer | 'remove' | 'take_back' | undefined;
  /** What to write if the response cannot be stored, and the revision of the first try to store it. */
  #withoutResponse: (Result & { readonly revision: number }) | undefined;
  /**
   * Set when the response is given up. Later writes use this revision, so they cannot replace an earlier write that
   * seemed to fail but succeeded.
   */
  #lastRevision: number | undefined;
  #failures = 0;
  #failuresWhileUp = 0;
  #charged = 0;

  /** `askedAt` is no later than the record's first write. Once completed, the record is kept for `completedTtlMs`. */
  constructor(claims: OpenClaims, record: NewRecord, askedAt: number, completedTtlMs = record.ttlMs) {
    const leaseEndsAt = askedAt + record.leaseMs;
    this.#claims = claims;
    this.#record = record;
    this.#completedTtlMs = completedTtlMs;
    this.sendBy = leaseEndsAt - RENEW_WITH_MS_LEFT;
    this.#dueAt = this.sendBy;
    this.#expiresAt = leaseEndsAt + record.ttlMs;
  }

  /** True if a try at the claim's last write has failed. */
  get hasFailed(): boolean {
    return this.#failures > 0;
  }

  /**
   * Starts the claim's timer, and makes a drain wait for it. Call it when the claim is confirmed or has a write to
   * make.
   */
  hold(): this {
    this.#link ??= this.#claims.open.add(this);
    return this;
  }

  /** Makes an unknown record pending again, under this claim's token. False if it has changed since it was read. */
  async takeOver(entry: Entry, facts: Facts): Promise<boolean> {
    const { store } = this.#claims.services;
    const { key, caller, fingerprint, group } = entry;
    this.#record = { ...this.#record, key, caller, fingerprint, group, value: encodePending(facts) };
    this.#revision = entry.revision + 1;
    this.isRerun = true;
    const isOurs = await store.swap({ ...entry, revision: this.#revision }, this.#record);
    if (isOurs) this.hold();
    return isOurs;
  }

  /** Undoes a claim that may be in the store, although its request was never forwarded. */
  takeBack(): void {
    void (this.isRerun ? this.settle({ state: 'unknown' }) : this.#begin('take_back'));
  }

  /** Resolves after the first try. A failed write is repeated until it succeeds or the record is no longer ours. */
  settle(settlement: Settlement): Promise<void> {
    // A claim that the store never confirmed may yet arrive, and a removal would not stop it.
    if (settlement.state === 'removed') return this.#begin(this.#link ? 'remove' : 'take_back');
    this.isUnknown = settlement.state === 'unknown';
    const { state, response } = settlement;
    if (response) this.#withoutResponse = { state, status: response.status, revision: this.#revision + 1 };
    return this.#begin(encodeResult(this.#record, settlement, this.#claims.services.sealer));
  }

  /**
   * Marks the record unknown if an unexpected error ended the request before `settle`. Otherwise its lease would be
   * renewed for ever.
   */
  ensureSettled(): void {
    if (this.#lastWrite === undefined) void this.settle({ state: 'unknown' });
  }

  tick(now: number): void {
    if (now < this.#dueAt) return;
    this.#dueAt = Number.POSITIVE_INFINITY;
    if (this.#lastWrite === undefined) void this.#renew(now);
    else if (now < this.#expiresAt) void this.#write();
    else this.#close();
  }

  #nextPermit(): Permit {
    const { namespace, key, caller, token, fingerprint, group } = this.#record;
    return { namespace, key, caller, token, fingerprint, group, revision: this.#lastRevision ?? ++this.#revision };
  }

  async #renew(now: number): Promise<void> {
    const { leaseMs, ttlMs } = this.#record;
    const isOurs = await this.#claims.services.store.swap(this.#nextPermit(), this.#record).catch(() => undefined);
    if (isOurs) this.#expiresAt = now + leaseMs + ttlMs;
    if (this.#lastWrite !== undefined || isOurs === false) return;
    this.#dueAt = isOurs ? now + leaseMs - RENEW_WITH_MS_LEFT : now;
  }

  #begin(write: Buffer | 'remove' | 'take_back'): Promise<void> {
    this.#lastWrite = write;
    this.#dueAt = Number.POSITIVE_INFINITY;
    this.hold();
    return this.#write();
  }

  async #write(): Promise<void> {
    const { store, events, unknowns } = this.#claims.services;
    const write = this.#lastWrite!;
    const { token, key } = this.#record;
    const ttlMs = this.isUnknown ? this.#record.ttlMs : this.#completedTtlMs;
    const startedAt = performance.now();
    try {
      if (write === 'take_back') await store.takeBack(this.#record);
      else if (write === 'remove') await store.remove(this.#nextPermit());
      else if (
        !(await store.swap(this.#nextPermit(), { token, value: write, leaseMs: 0, ttlMs })) &&
        this.#lastRevision === undefined
      ) {
        events.recordTaken(key);
      }
      events.storeCalled(performance.now() - startedAt);
      if (this.isUnknown) await unknowns.put(this.#record, decodeRecord(this.#record.value).facts, Date.now(), ttlMs);
      this.#close();
    } catch (error) {
      await this.#onFailure(error as Error);
    }
  }

  async #onFailure(error: Error): Promise<void> {
    const { events, budget } = this.#claims.services;
    const write = this.#lastWrite!;
    const { key } = this.#record;
    events.writeFailed({ key, cause: error.message, isFirst: this.#failures === 0, isResult: write !== 'take_back' });
    if (this.#failures++ === 0) {
      this.#claims.unwritten++;
      this.#charged = typeof write === 'string' ? 0 : write.length;
      budget.charge(this.#charged);
    }
    const smaller = this.#withoutResponse;
    if (smaller && (await this.#isTooLarge(error, write.length))) {
      events.responseGivenUp(key, error.message);
      this.#withoutResponse = undefined;
      this.#lastRevision = smaller.revision;
      await this.settle(smaller);
    } else {
      this.#dueAt = performance.now() + Math.min(this.#failures * TICK_MS, MAX_RETRY_DELAY_MS);
    }
  }

  /**
   * Repeating a write that is too large would break the connection that other requests need, again and again until the
   * record expired.
   */
  async #isTooLarge(error: Error, bytes: number): Promise<boolean> {
    if (error instanceof StoreError && error.kind === 'full') return true;
    // The store's health is not checked after the first try, because the client is waiting for that try.
    if (bytes < LARGE_WRITE_BYTES || this.#failures === 1) return false;
    const { state } = await this.#claims.services.store.health();
    return state === 'up' && ++this.#failuresWhileUp === MAX_FAILURES_WHILE_UP;
  }

  #close(): void {
    this.#claims.open.remove(this.#link!);
    if (this.#failures === 0) return;
    this.#claims.unwritten--;
    this.#claims.services.budget.give(this.#charged);
  }
}
