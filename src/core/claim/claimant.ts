import type { Fingerprint, FingerprintRequest } from '../../fingerprint/index.js';
import type { Caller } from '../caller/caller.js';
import type { Room } from '../limits/room.js';
import { keyFormOf } from '../lookup/key-form.js';
import type { Subject } from '../lookup/question.js';
import { Problem } from '../message/problems.js';
import { requestIdOf, traceIdOf } from '../message/request.js';
import type { Policy } from '../policy/policy.js';
import { pathOf } from '../policy/router.js';
import type { Report } from '../ports/events.js';
import type { GuardedRequest } from '../ports/request.js';
import type { Entry } from '../ports/store.js';
import { type Facts, MAX_STORED_PATH } from '../record/format.js';
import type { RuleSet } from '../record/rule-set.js';

/** A request that is ready to claim its key. */
export interface Claimant {
  readonly request: GuardedRequest;
  readonly route: { readonly name: string; readonly policy: Policy; readonly rules: RuleSet };
  readonly report: Report;
  readonly room: Room;
  readonly key: string;
  readonly caller: Caller;
  readonly parts: FingerprintRequest;
  /** The fingerprint under the route's rules. */
  readonly fingerprint: Fingerprint;
  /**
   * The fingerprint under a record's rules, if they differ from the route's. It is kept so that a waiting duplicate
   * does not hash its body at every poll.
   */
  other?: { readonly rules: RuleSet; readonly fingerprint: Fingerprint };
  /** The caller's own record, as the latest claim attempt found it. */
  found: Entry | undefined;
}

/** Takes the fingerprint under rules that are not the route's, and keeps it in `other`. */
export async function fingerprintUnder(rules: RuleSet, claimant: Claimant): Promise<Fingerprint | Problem> {
  if (claimant.other?.rules.text === rules.text) return claimant.other.fingerprint;
  const { limits, sender } = claimant.room;
  const fingerprint = await limits.bodyWork.fingerprint(rules, claimant.parts, sender);
  if (!(fingerprint instanceof Problem)) claimant.other = { rules, fingerprint };
  return fingerprint;
}

export function factsOf({ request: { head }, route, key, caller, fingerprint }: Claimant, attempt: string): Facts {
  const { ttl, unknownTtl } = route.policy;
  return {
    rules: route.rules.text,
    checks: fingerprint.checks,
    context: caller.context,
    parts: caller.parts,
    method: head.method,
    path: pathOf(head.target).slice(0, MAX_STORED_PATH),
    route: route.name,
    requestId: requestIdOf(head.headers) ?? traceIdOf(head) ?? '',
    attempt,
    unknownTtl: Math.max(unknownTtl, ttl),
    span: head.trace?.span ?? '',
    keyForm: route.policy.lookup ? keyFormOf(key, head.headers, route.policy.key) : '',
    created: Date.now(),
    ttl,
  };
}

/** Shadow mode only observes, so it makes no look-ups. */
export function looksUp({ route: { policy } }: Claimant): boolean {
  return policy.lookup !== undefined && policy.mode === 'enforce';
}

export function subjectOf({ request: { head }, route, room, key, parts }: Claimant, attempt: string): Subject {
  const valuesAt = (pointers: readonly string[]): Promise<string[] | undefined | Problem> =>
    room.limits.bodyWork.values({ request: parts, pointers, maxBody: route.policy.maxBody }, room.sender);
  return { key, attempt, path: pathOf(head.target), owner: room.sender, sent: { head, valuesAt } };
}
