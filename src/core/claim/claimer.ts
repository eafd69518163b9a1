// The claim phase. It claims the key, or finds the record that blocks it and waits if the policy says so.
import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import type { LookupResult } from '../lookup/lookups.js';
import type { Subject } from '../lookup/question.js';
import { inProgress, outcomeUnknown, Problem } from '../message/problems.js';
import { namesAttempt } from '../policy/lookup-url.js';
import { pathOf } from '../policy/router.js';
import type { Ending, Replay } from '../ports/request.js';
import { type ClaimReply, type Entry, type NewRecord, StoreError } from '../ports/store.js';
import { decodeRecord, encodePending, type Facts, type StoredRecord } from '../record/format.js';
import { settlementOf, stateOf, type Verdict } from '../record/state.js';
import { newToken } from '../record/token.js';
import { unknownForMs } from '../repair/unknown-index.js';
import { Claim, LEASE_MARGIN_MS, type OpenClaims } from './claim.js';
import { type Claimant, factsOf, fingerprintUnder } from './claimant.js';
import { findFormer, findUnderJoinedKey } from './former.js';
import { type ClaimResult, claimHeldKey, KeyInUse } from './holders.js';
import { Redirects } from './redirects.js';
import { MAYBE_OTHER_HEADERS, refusalByForeign, replyFor, rulesOf, verdictOn } from './verdict.js';
import { Waiting } from './waiting.js';

/** A replay up to this size counts as part of a connection's ordinary buffer, and is never refused. */
const SMALL_REPLAY = 64 * 1024;

const UNREADABLE = "This key's record cannot be read.";
const TOO_MANY_LARGE_RESPONSES = new Problem('idempotency_overloaded', 'Too many large responses are under way.', {
  cause: 'limits.buffered',
});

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

/** `onFlushed` frees the memory that a large replay holds in the budget. */
export type Decision = Execution | (Replay & { readonly onFlushed?: () => void }) | Problem;

export class Claimer {
  readonly #claims: OpenClaims;
  readonly #namespace: string;
  readonly #redirects: Redirects;
  readonly #waiting = new Waiting<Decision>((...tried) => this.#tryOnce(...tried));

  constructor(claims: OpenClaims, namespace: string) {
    this.#claims = claims;
    this.#namespace = namespace;
    this.#redirects = new Redirects(claims.services.store, claims.services.sealer, namespace);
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
      const decision = found && this.#onOwnRecord(found.entry, claimant, claim, facts);
      return (decision instanceof Promise ? await decision : decision) ?? (await this.#tryOnce(claimant, true));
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
  #onOwnRecord(entry: Entry, claimant: Claimant, claim: Claim, facts: Facts): Decision | Promise<Decision | undefined> {
    const record = decodeRecord(entry.value);
    const isPlainReplay =
      record.state === 'completed' &&
      record.facts.rules === claimant.route.rules.text &&
      verdictOn(entry, record, claimant) === 'replay';
    return isPlainReplay
      ? this.#replyFor('replay', entry, record, claimant)
      : this.#onOtherRecord(entry, record, claimant, claim, facts);
  }

  async #onOtherRecord(
    entry: Entry,
    record: StoredRecord,
    claimant: Claimant,
    claim: Claim,
    facts: Facts,
  ): Promise<Decision | undefined> {
    const { route } = claimant;
    if (record.facts.rules !== route.rules.text) {
      const other = await fingerprintUnder(rulesOf(record.facts), claimant);
      if (other instanceof Problem) return other;
      if (await this.#claims.services.overlooked.mayBeAnothers(entry)) return MAYBE_OTHER_HEADERS;
    }
    const verdict = verdictOn(entry, record, claimant);
    // A redirect changes the target, or else the host name, which is a compared header.
    const mayHaveMoved = verdict === 'mismatch' ? record.facts.checks !== facts.checks : verdict === 'caller_changed';
    const redirect = mayHaveMoved && (await this.#redirects.find(claimant));
    if (redirect) return { kind: 'replay', response: redirect };

    const isRetry = verdict !== 'mismatch' && verdict !== 'caller_changed';
    if (isRetry && looksUp(claimant) && stateOf(record, entry.leaseLeftMs) === 'unknown') {
      const result = await this.#lookUp(entry, record, claimant);
      if (result === 'changed') return undefined;
      if (result === 'too_early') {
        // Retry-After must not reach past `lookup.after`, the time from which a "did not run" result is believed.
        const leftMs = route.policy.lookup!.after - unknownForMs(entry, record.facts);
        return inProgress(Math.min(Date.now() - record.facts.created, leftMs));
      }
      if (result === 'cannot_tell' && verdict !== 'run_again') return outcomeUnknown('the look-up cannot tell', true);
    }
    if (verdict === 'run_again') {
      const isOurs = await claim.takeOver(entry, {
        ...record.facts,
        attempt: facts.attempt,
        unknownTtl: facts.unknownTtl,
      });
      return isOurs ? this.#execution('executed', claim, facts) : inProgress(0);
    }
    return this.#replyFor(verdict, entry, record, claimant);
  }

  async #lookUp(entry: Entry, record: StoredRecord, claimant: Claimant): Promise<LookupResult> {
    const { route, request } = claimant;
    let kind = 'failed';
    request.head.trace?.began('lookup');
    try {
      const subject = subjectOf(claimant, record.facts.attempt);
      const result = await this.#claims.services.lookups.settle(entry, record, route, subject);
      kind = result;
      return result;
    } finally {
      request.head.trace?.ended('lookup', { kind });
    }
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

  #replyFor(verdict: Exclude<Verdict, 'run_again'>, entry: Entry, record: StoredRecord, claimant: Claimant): Decision {
    const reply = replyFor(verdict, entry, record, claimant, this.#claims.services.sealer);
    if (reply.kind !== 'replay' || reply.response.body.length <= SMALL_REPLAY) return reply;
    const { budget } = claimant.room;
    const size = reply.response.body.length;
    return budget.take(size, 'request', size)
      ? { ...reply, onFlushed: () => budget.give(size) }
      : TOO_MANY_LARGE_RESPONSES;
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

/** Shadow mode only observes, so it makes no look-ups. */
function looksUp({ route: { policy } }: Claimant): boolean {
  return policy.lookup !== undefined && policy.mode === 'enforce';
}

function subjectOf({ request: { head }, route, room, key, parts }: Claimant, attempt: string): Subject {
  const valuesAt = (pointers: readonly string[]): Promise<string[] | undefined | Problem> =>
    room.limits.bodyWork.values({ request: parts, pointers, maxBody: route.policy.maxBody }, room.sender);
  return { key, attempt, path: pathOf(head.target), owner: room.sender, sent: { head, valuesAt } };
}
