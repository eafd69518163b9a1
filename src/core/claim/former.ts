// Finds the records of release 0.1.0, which computed some callers, fingerprints and keys differently.
import { formerIdentityOf } from '../caller/former.js';
import { EVERYONE } from '../caller/identify.js';
import { joinedKeyOf } from '../message/key.js';
import { Problem } from '../message/problems.js';
import { autoSettingOf } from '../policy/policy.js';
import type { Entry, NewRecord, Store } from '../ports/store.js';
import { decodeRecord, encodeResult } from '../record/format.js';
import { parseRuleSet } from '../record/rule-set.js';
import type { Sealer } from '../record/sealing.js';
import { type Claimant, fingerprintUnder } from './claimant.js';
import { blockerAmong, type ClaimResult, claimKey } from './holders.js';

export function isFormer(entry: Entry): boolean {
  const rules = parseRuleSet(decodeRecord(entry.value).facts.rules);
  return rules.former === rules;
}

function formerCallerOf({ route: { policy }, request, caller }: Claimant): string {
  if (autoSettingOf(policy.caller)) return formerIdentityOf(request.head.headers, policy.key.headers).id;
  // That release had only `none` for such routes. The fingerprint still shows whether the URL is the same.
  return policy.caller === 'target' ? EVERYONE : caller.id;
}

/** Whether the request has the compared headers that a record of that release was made with. */
export function hasFormerContext(context: string, { route, request }: Claimant): boolean {
  return formerIdentityOf(request.head.headers, route.policy.key.headers).context === context;
}

/** The caller's own record under its former id, or a record that blocks the request's former fingerprint. */
export async function findFormer(
  store: Store,
  record: NewRecord,
  claimant: Claimant,
): Promise<ClaimResult | undefined> {
  const caller = formerCallerOf(claimant);
  const entry = caller === record.caller ? undefined : await store.get({ ...record, caller });
  if (entry && isFormer(entry)) return { kind: 'exists', entry };

  const former = await fingerprintUnder(claimant.route.rules.former, claimant);
  if (former instanceof Problem) throw new Error(former.reason);
  const asBefore = { ...record, fingerprint: former.digest };
  if (asBefore.fingerprint === record.fingerprint) return undefined;
  const holders = (await store.holders(asBefore)).filter((holder) => !holder.value || isFormer(holder));
  return blockerAmong(holders, asBefore);
}

/**
 * Release 0.1.0 treated the header value `K, K` as a separate key. This finds its record under that key. If there is
 * none, it writes an empty one, so that 0.1.0 cannot run the request too. Returns undefined for any other request.
 */
export function findUnderJoinedKey(
  store: Store,
  sealer: Sealer,
  record: NewRecord,
  claimant: Claimant,
): Promise<ClaimResult | undefined> | undefined {
  const key = joinedKeyOf(claimant.request.head.headers, claimant.route.policy.key);
  if (key === undefined) return undefined;
  const bar = { ...record, key, leaseMs: 0, value: encodeResult(record, { state: 'completed' }, sealer) };
  return claimKey(store, bar, (own) => findFormer(store, own, claimant)).then(async (found) => {
    if (found.kind === 'claimed') return undefined;
    const entry = found.kind === 'large' ? await store.get(bar) : found.entry;
    if (!entry || !isFormer(entry)) return undefined;
    return found.kind === 'foreign' ? found : { kind: 'exists', entry };
  });
}
