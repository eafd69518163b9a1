// Decides what a request gets when its claim finds the caller's own record: a replay, a refusal, or another run.
import { coveringForm, keyFormOf } from '../lookup/key-form.js';
import type { LookupResult } from '../lookup/lookups.js';
import { inProgress, outcomeUnknown, Problem } from '../message/problems.js';
import type { Replay } from '../ports/request.js';
import type { Entry } from '../ports/store.js';
import { decodeRecord, type Facts, type StoredRecord } from '../record/format.js';
import { stateOf, type Verdict } from '../record/state.js';
import { unknownForMs } from '../repair/unknown-index.js';
import type { ClaimServices } from './claim.js';
import { type Claimant, fingerprintUnder, looksUp, subjectOf } from './claimant.js';
import type { Redirects } from './redirects.js';
import { MAYBE_OTHER_HEADERS, replyFor, rulesOf, verdictOn } from './verdict.js';

/** A replay up to this size counts as part of a connection's ordinary buffer, and is never refused. */
const SMALL_REPLAY = 64 * 1024;

export const TOO_MANY_LARGE_RESPONSES: Problem = new Problem(
  'idempotency_overloaded',
  'Too many large responses are under way.',
  {
    cause: 'limits.buffered',
  },
);

/** `onFlushed` frees the memory that a large replay holds in the budget. */
export type HeldReplay = Replay & { readonly onFlushed?: () => void };

/** `facts` are the record's. Undefined if the record has changed, and must be read again. */
export type Judgement = HeldReplay | Problem | { readonly kind: 'run_again'; readonly facts: Facts } | undefined;

export class OwnRecords {
  readonly #services: ClaimServices;
  readonly #redirects: Redirects;

  constructor(services: ClaimServices, redirects: Redirects) {
    this.#services = services;
    this.#redirects = redirects;
  }

  /** `facts` are the request's. An ordinary replay needs no promise. Throws or rejects with a StoreError. */
  judge(entry: Entry, claimant: Claimant, facts: Facts): HeldReplay | Problem | Promise<Judgement> {
    const record = decodeRecord(entry.value);
    const isOrdinary = record.state === 'completed' && record.facts.rules === claimant.route.rules.text;
    if (isOrdinary && verdictOn(entry, record, claimant) === 'replay')
      return this.#replyFor('replay', entry, record, claimant);
    return this.#judgeFully(entry, record, claimant, facts);
  }

  async #judgeFully(entry: Entry, record: StoredRecord, claimant: Claimant, facts: Facts): Promise<Judgement> {
    const { route } = claimant;
    if (record.facts.rules !== route.rules.text) {
      const other = await fingerprintUnder(rulesOf(record.facts), claimant);
      if (other instanceof Problem) return other;
      if (await this.#services.overlooked.mayBeAnothers(entry)) return MAYBE_OTHER_HEADERS;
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
      // A later look-up must find either attempt.
      const retried = keyFormOf(claimant.key, claimant.request.head.headers, route.policy.key);
      return { kind: 'run_again', facts: { ...record.facts, keyForm: coveringForm(record.facts.keyForm, retried) } };
    }
    return this.#replyFor(verdict, entry, record, claimant);
  }

  async #lookUp(entry: Entry, record: StoredRecord, claimant: Claimant): Promise<LookupResult> {
    const { route, request } = claimant;
    let kind = 'failed';
    request.head.trace?.began('lookup');
    try {
      const subject = subjectOf(claimant, record.facts.attempt);
      const result = await this.#services.lookups.settle(entry, record, route, subject);
      kind = result;
      return result;
    } finally {
      request.head.trace?.ended('lookup', { kind });
    }
  }

  #replyFor(
    verdict: Exclude<Verdict, 'run_again'>,
    entry: Entry,
    record: StoredRecord,
    claimant: Claimant,
  ): HeldReplay | Problem {
    const reply = replyFor(verdict, entry, record, claimant, this.#services.sealer);
    if (reply.kind !== 'replay' || reply.response.body.length <= SMALL_REPLAY) return reply;
    const { budget } = claimant.room;
    const size = reply.response.body.length;
    return budget.take(size, 'request', size)
      ? { ...reply, onFlushed: () => budget.give(size) }
      : TOO_MANY_LARGE_RESPONSES;
  }
}
