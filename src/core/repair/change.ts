// The changes that an operator or a look-up makes. Each applies only to the revision that was read, so it cannot
// overwrite a late response. It also sets a new token, so the attempt that owned the record can no longer write to it.

import type { HttpResponse } from '../message/response.js';
import { permitOver, type Store } from '../ports/store.js';
import { encodeResult, type Result } from '../record/format.js';
import type { Sealer } from '../record/sealing.js';
import { newToken } from '../record/token.js';
import type { Found } from './find.js';
import type { Verdict } from './verdict.js';

export type Change =
  | { readonly action: 'release'; readonly force: boolean }
  | { readonly action: 'resolve'; readonly force: boolean; readonly response: HttpResponse | undefined }
  | { readonly action: 'erase' };

/** A response over `maxResponse` is not kept. */
export function changeFor(verdict: Verdict, maxResponse: number): Change {
  if (!verdict.ran) return { action: 'release', force: false };
  const fits = (verdict.response?.body.length ?? 0) <= maxResponse;
  return { action: 'resolve', force: false, response: fits ? verdict.response : undefined };
}

export type ChangeResult =
  { readonly kind: 'changed' | 'needless' } | { readonly kind: 'refused'; readonly reason: string };

const refused = (reason: string): ChangeResult => ({ kind: 'refused', reason });

const RISKS = {
  release: {
    pending: 'its attempt is still under way, so a retry would run beside it',
    completed: 'its request ran, so a retry would run it again',
    unreadable: 'its request may have run, so a retry may run it again',
  },
  resolve: {
    pending: 'its attempt is still under way, and the real response would be lost',
    completed: "it has the upstream's own result, which would be lost",
  },
} as const;

/** `write` resolves to false if the record has changed since it was read. */
export function planChange(
  store: Store,
  sealer: Sealer,
  found: Found,
  change: Change,
): ChangeResult | { readonly kind: 'write'; write(): Promise<boolean> } {
  const needsForce = (risk: string): ChangeResult =>
    refused(`the record is ${found.state}: ${risk}. Use --force if you mean that`);
  const permit = found.entry && permitOver(found.entry);

  if (change.action === 'release' && permit) {
    if (found.state !== 'unknown' && !change.force) return needsForce(RISKS.release[found.state]);
    return { kind: 'write', write: () => store.remove(permit) };
  }
  if (found.state === 'unreadable') return refused(`${found.reason}. Use the release of Oncegate that wrote it`);

  const { state, entry, record } = found;
  const replace = (result: Result, ttlMs: number): ReturnType<typeof planChange> => {
    const content = { token: newToken(), value: encodeResult(entry, result, sealer), leaseMs: 0, ttlMs };
    return { kind: 'write', write: () => store.swap(permit!, content) };
  };
  if (change.action === 'resolve') {
    if (state !== 'unknown' && !change.force) return needsForce(RISKS.resolve[state]);
    return replace(
      { state: 'completed', status: change.response?.status ?? 0, response: change.response },
      record.facts.ttl,
    );
  }
  if (state !== 'completed' && record.status === 0)
    return refused(`the record is ${state}, so it has no response to erase`);
  if (!record.hasResponse) return { kind: 'needless' };
  // An unknown record's age is computed from its expiry, so the expiry must not change.
  return replace(
    { state, status: record.status },
    state === 'unknown' ? Math.max(1, entry.expiresInMs) : record.facts.ttl,
  );
}
