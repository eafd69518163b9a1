// Compares a request with the existing record, and turns the state machine's verdict into a reply.
import { differs, sameDigest } from '../../fingerprint/index.js';
import { changedParts } from '../caller/parts.js';
import { inProgress, outcomeUnknown, Problem } from '../message/problems.js';
import type { Replay } from '../ports/request.js';
import { type Entry, StoreError } from '../ports/store.js';
import { decodeRecord, decodeResponse, type Facts, type StoredRecord } from '../record/format.js';
import { parseRuleSet, type RuleSet } from '../record/rule-set.js';
import type { Sealer } from '../record/sealing.js';
import { judge, judgeForeign, stateOf, type Verdict } from '../record/state.js';
import type { Claimant } from './claimant.js';
import { hasFormerContext, isFormer } from './former.js';
import { isAuto } from './holders.js';

/** The client is not told what changed, because the first request may be another tenant's. */
const OTHER_CREDENTIALS = new Problem(
  'idempotency_caller_changed',
  'This key was first sent with other credentials, or under another caller setting.',
);

export const MAYBE_OTHER_HEADERS: Problem = new Problem(
  'idempotency_caller_changed',
  'This request may first have been sent with other headers.',
);

/** `entry` is the blocking record, if there is only one. Throws a StoreError if it cannot be read. */
export function refusalByForeign(entry: Entry | undefined, { caller, fingerprint, report }: Claimant): Problem {
  if (!entry) return OTHER_CREDENTIALS;
  const record = decodeRecord(entry.value);
  const verdict = judgeForeign(stateOf(record, entry.leaseLeftMs), entry.fingerprint === fingerprint.digest);
  if (verdict === 'in_progress') return inProgress(Date.now() - record.facts.created);
  if (entry.fingerprint !== fingerprint.digest) report.storedFingerprint = entry.fingerprint;
  if (isAuto(entry) && caller.group === caller.id && !isFormer(entry))
    report.changed = changedParts(record.facts.parts, caller.parts);
  return OTHER_CREDENTIALS;
}

/** Judges the caller's own record. If the record has other rules, call `fingerprintUnder` with them first. */
export function verdictOn(entry: Entry, record: StoredRecord, claimant: Claimant): Verdict {
  const { caller, report, route } = claimant;
  const { rules, fingerprint } = underRulesOf(record.facts, claimant);
  const sameFingerprint = sameDigest(fingerprint.digest, entry.fingerprint);
  const { context } = record.facts;
  const sameContext = caller.context === context || (rules.former === rules && hasFormerContext(context, claimant));
  report.comparedVersion = rules.version;
  report.fingerprint = fingerprint.digest;
  return judge(record, entry.leaseLeftMs, { sameFingerprint, sameContext }, route.policy);
}

/** Throws a StoreError if the response cannot be read. */
export function replyFor(
  verdict: Exclude<Verdict, 'run_again'>,
  entry: Entry,
  { facts, status }: StoredRecord,
  claimant: Claimant,
  sealer: Sealer,
): Replay | Problem {
  const { caller, report } = claimant;
  switch (verdict) {
    case 'replay':
      report.first = facts;
      return { kind: 'replay', response: decodeResponse(entry, sealer) };
    case 'in_progress':
      return inProgress(Date.now() - facts.created);
    case 'unknown':
      return outcomeUnknown();
    case 'not_stored':
      if (status === 0)
        return new Problem('idempotency_response_not_stored', 'The request ran, but its response is not known.');
      return new Problem(
        'idempotency_response_not_stored',
        `The request ran with the status ${status}, but its response is not kept.`,
        { members: { original_status: status } },
      );
    case 'mismatch': {
      const part = differs(underRulesOf(facts, claimant).fingerprint.checks, facts.checks);
      report.storedFingerprint = entry.fingerprint;
      report.differs = part;
      report.firstStatus = status || undefined;
      const reason = `This key was first used for another request; the two differ in their ${part}.`;
      return new Problem('idempotency_key_payload_mismatch', reason, { members: { differs: part } });
    }
    case 'caller_changed': {
      if (isFormer(entry)) return MAYBE_OTHER_HEADERS;
      const changed = changedParts(facts.parts, caller.parts);
      report.changed = changed;
      const reason = `This key and request were first sent with another value in these headers: ${changed.join(', ')}.`;
      return new Problem('idempotency_caller_changed', reason, { members: { changed } });
    }
  }
}

/** A request is compared with a record under the rules that the record was made with. See `fingerprintUnder`. */
function underRulesOf(facts: Facts, { route, fingerprint, other }: Claimant): NonNullable<Claimant['other']> {
  return facts.rules === route.rules.text ? { rules: route.rules, fingerprint } : other!;
}

export function rulesOf(facts: Facts): RuleSet {
  try {
    return parseRuleSet(facts.rules);
  } catch {
    throw new StoreError('unreadable', 'the record has fingerprint rules that this release does not know', false);
  }
}
