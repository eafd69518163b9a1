// The claim phase. It claims the key, or finds the record that blocks it and waits if the policy says so.
import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { inProgress, Problem } from '../message/problems.js';
import { namesAttempt } from '../policy/lookup-url.js';
import type { Ending } from '../ports/request.js';
import { type ClaimReply, type Entry, type NewRecord, StoreError } from '../ports/store.js';
import { encodePending, type Facts } from '../record/format.js';
import { settlementOf } from '../record/state.js';
import { newToken } from '../record/token.js';
import { Claim, LEASE_MARGIN_MS, type OpenClaims } from './claim.js';
import { type Claimant, factsOf, looksUp, subjectOf } from './claimant.js';
import { findFormer, findUnderJoinedKey } from './former.js';
import { type ClaimResult, claimHeldKey, KeyInUse } from './holders.js';
import { type HeldReplay, type Judgement, OwnRecords, TOO_MANY_LARGE_RESPONSES } from './own-records.js';
import { Redirects } from './redirects.js';
import { refusalByForeign } from './verdict.js';
import { Waiting } from './waiting.js';

const UNREADABLE = "This key's record cannot be read.";

export interface Execution {
  readonly kind: 'execute';
  /**
   * `shared_key` means that, under `auto`, another caller holds the key too. `unprotected` means that the store failed,
   * and the policy says to forward.
   */
  readonly outcome: 'executed' | 'shared_key' | 'unprotected';
  /** Undefined if the claim certainly did not reach the store. */
  readonly claim: Claim | undefined;
  /** The request must not be sent after this time, on `performance.now()`'s clock. */
  readonly sendBy: number;
  /** The upstream gets this id, so that a look-up can ask about the attempt later. */
  readonly attemptId: string | undefined;
}

export type Decision = Execution | HeldReplay | Problem;

export class Claimer {
  readonly #claims: OpenClaims;
  readonly #namespace: string;
  readonly #redirects: Redirects;
  readonly #ownRecords: OwnRecords;
  readonly #waiting = new Waiting<Decision>((...tried) => this.#tryOnce(...tried));

  constructor(claims: OpenClaims, namespace: string) {
    this.#claims = claims;
    this.#namespace = namespace;
    this.#redirects = new Redirects(claims.services.store, claims.services.sealer, namespace);
    this.#ownRecords = new OwnRecords(claims.services, this.#redirects);
  }

  /** After this call, no request waits and none is forwarded. */
  stop(): void {
    this.#waiting.isStopped = true;
  }

  claim(claimant: Claimant): Promise<Decision> {
    if (claimant.caller.hasOverlookedCookie) this.#claims.services.overlooked.seen();
    const turn = claimant.request.beforeClaim?.(claimant.key);
    return turn ? turn.then(() => this.#decide(claimant)) : this.#decide(claimant);
  }

  /** Stores the attempt's result in its record. Resolves after the first try. */
  settle(claimant: Claimant, execution: Execution, ending: Ending): Promise<void> | undefined {
    const { claim } = execution;
    if (!claim) return undefined;
    const { route, room } = claimant;
    const { quota } = room.limits;
    const { trace } = claimant.request.head;
    const kept = quota.keptOf(ending, room.sender);
    const settlement = settlementOf(kept, route.policy, claim.isRerun);
    trace?.began('settle');
    const written = claim.settle(settlement);
    if (settlement.state !== 'removed') quota.noteStored(room.sender, kept, route.policy.ttl);
    if (settlement.state !== 'removed' && !trace && !looksUp(claimant)) return written;
    return written.then(() => this.#afterSettling(claimant, execution, ending, settlement.state));
  }

  async #afterSettling(claimant: Claimant, execution: Execution, ending: Ending, state: string): Promise<void> {
    const { claim, attemptId = '' } = execution;
    claimant.request.head.trace?.ended('settle', claim!.hasFailed ? undefined : { kind: state });
    if (ending.kind !== 'responded') return;
    if (state === 'removed') await this.#redirects.keep(claimant, ending);
    // A failed gRPC call also has the status 200. Only a call without an `effect` is known to have succeeded.
    const hasSucceeded = state === 'completed' && ending.status < 300 && ending.effect === undefined;
    if (hasSucceeded && looksUp(claimant))
      this.#claims.services.lookups.check(claimant.route, () => subjectOf(claimant, attemptId));
  }

  #decide(claimant: Claimant): Promise<Decision> {
    return claimant.route.policy.wait === 0 ? this.#tryOnce(claimant, false) : this.#waiting.decide(claimant);
  }

  /**
   * `isKeyInUse` is true if an earlier try saw a record under this key. `entry` is the record, if an equal request has
   * just read it.
   */
  async #tryOnce(claimant: Claimant, isKeyInUse: boolean, entry?: Entry): Promise<Decision> {
    const { policy } = claimant.route;
    const facts = factsOf(claimant, looksUp(claimant) && namesAttempt(policy.lookup) ? randomUUID() : '');
    const record = this.#newRecord(claimant, facts);
    const askedAt = performance.now();
    const claim = new Claim(this.#claims, record, askedAt, facts.ttl);
    /** Undefined if a record was there and has gone meanwhile. */
    let found: ClaimResult | Problem | undefined = entry && { kind: 'exists', entry };
    try {
      claimant.found = undefined;
      if (!found) {
        claimant.request.head.trace?.began('claim');
        try {
          const reply = await this.#ask(record, claimant);
          found = reply.kind === 'held' || reply.kind === 'large' ? await this.#askOn(reply, record, claimant) : reply;
        } finally {
          this.#claims.services.events.storeCalled(performance.now() - askedAt);
          claimant.request.head.trace?.ended('claim', found);
        }
      }
      if (found?.kind === 'problem') return found;
      if (found?.kind === 'foreign') return refusalByForeign(found.entry, claimant);
      if (found?.kind === 'claimed') {
        const isShared = found.isShared && record.group === record.caller;
        return this.#execution(isShared ? 'shared_key' : 'executed', claim.hold(), facts);
      }
      claimant.found = found?.entry;
      if (!found) return await this.#tryOnce(claimant, true);
      const judged = this.#ownRecords.judge(found.entry, claimant, facts);
      if (!(judged instanceof Promise)) return judged;
      return (await this.#afterJudging(judged, found.entry, claim, facts)) ?? (await this.#tryOnce(claimant, true));
    } catch (error) {
      if (error instanceof StoreError) return this.#onStoreError(error, claim, facts, claimant, isKeyInUse || !!found);
      if (!found || claim.isRerun) claim.takeBack();
      throw error;
    }
  }

  #ask(record: NewRecord, claimant: Claimant): Promise<ClaimReply | ClaimResult> {
    const { store, sealer } = this.#claims.services;
    const joined = findUnderJoinedKey(store, sealer, record, claimant);
    return joined?.then(async (found) => found ?? (await store.claim(record))) ?? store.claim(record);
  }

  /** Makes the further calls that the store's first reply needs. */
  async #askOn(first: ClaimReply, record: NewRecord, claimant: Claimant): Promise<ClaimResult | Problem | undefined> {
    const { store } = this.#claims.services;
    const reply =
      first.kind === 'held'
        ? await claimHeldKey(store, record, first, (own) => findFormer(store, own, claimant))
        : first;
    return reply.kind === 'large' ? await this.#readLarge(record, reply.bytes, claimant) : reply;
  }

  /** Undefined if the record has changed, and must be read again. */
  async #afterJudging(
    judging: Promise<Judgement>,
    entry: Entry,
    claim: Claim,
    facts: Facts,
  ): Promise<Decision | undefined> {
    const judgement = await judging;
    if (judgement?.kind !== 'run_again') return judgement;
    const isOurs = await claim.takeOver(entry, {
      ...judgement.facts,
      attempt: facts.attempt,
      unknownTtl: facts.unknownTtl,
    });
    return isOurs ? this.#execution('executed', claim, facts) : inProgress(0);
  }

  #execution(outcome: Execution['outcome'], claim: Claim | undefined, { attempt }: Facts): Execution {
    const sendBy = claim && outcome !== 'unprotected' ? claim.sendBy : Number.POSITIVE_INFINITY;
    return {
      kind: 'execute',
      outcome,
      claim,
      sendBy: this.#waiting.isStopped ? 0 : sendBy,
      attemptId: attempt || undefined,
    };
  }

  /** Reads the record only if the budget has room for it. Undefined if it has gone meanwhile. */
  async #readLarge(
    record: NewRecord,
    bytes: number,
    { room: { budget } }: Claimant,
  ): Promise<ClaimResult | Problem | undefined> {
    const { store } = this.#claims.services;
    if (!budget.take(bytes, 'request', bytes)) return TOO_MANY_LARGE_RESPONSES;
    // It counts twice, because the store's client library holds a copy while it arrives.
    budget.charge(bytes);
    try {
      const entry = await store.get(record);
      return entry && { kind: 'exists', entry };
    } catch (error) {
      throw new KeyInUse((error as Error).message, false);
    } finally {
      budget.give(2 * bytes);
    }
  }

  #newRecord({ route, key, caller, fingerprint }: Claimant, facts: Facts): NewRecord {
    return {
      namespace: this.#namespace,
      key,
      caller: caller.id,
      group: caller.group,
      fingerprint: fingerprint.digest,
      token: newToken(),
      value: encodePending(facts),
      leaseMs: route.policy.timeout + LEASE_MARGIN_MS,
      // If this process dies, the record becomes unknown with no further write, so it needs that ttl from the start.
      ttlMs: facts.unknownTtl,
    };
  }

  #onStoreError(
    error: StoreError,
    claim: Claim,
    facts: Facts,
    { route, report, key }: Claimant,
    isKeyInUse: boolean,
  ): Decision {
    const isUnreadable = error.kind === 'unreadable';
    if (isUnreadable) this.#claims.services.events.recordUnreadable(key, error.message);
    // A key that is known to be in use is never forwarded unprotected, whatever the policy says.
    if (route.policy.onStoreError === 'forward' && !isKeyInUse && !isUnreadable && !(error instanceof KeyInUse)) {
      report.cause = error.message;
      // The request will run, so a claim that did reach the store is settled and not taken back.
      return this.#execution('unprotected', error.mayHaveApplied ? claim : undefined, facts);
    }
    if (error.mayHaveApplied) claim.takeBack();
    const reason = isUnreadable ? UNREADABLE : 'The key could not be claimed.';
    return new Problem('idempotency_store_unavailable', reason, { cause: error.message });
  }
}
