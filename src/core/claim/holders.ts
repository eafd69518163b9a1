// Decides which other holders of a key block a claim. Stores only report the holders.
import { isRandomKey } from '../message/key.js';
import {
  type ClaimReply,
  type Entry,
  type Holder,
  type LargeRecord,
  type NewRecord,
  type Store,
  StoreError,
} from '../ports/store.js';

/** A claim is repeated only when the holders of its fingerprint change between two calls. */
const MAX_CALLS = 8;

export type ClaimResult =
  /** `isShared`: other callers hold the key too. */
  | { readonly kind: 'claimed'; readonly isShared?: true }
  | Extract<ClaimReply, { kind: 'exists' }>
  /** Another caller's record blocks the claim. `entry` is that record, if it is the only one. */
  | { readonly kind: 'foreign'; readonly entry: Entry | undefined };

/** The store failed after it had shown the key to be in use, so `onStoreError` must not forward the request. */
export class KeyInUse extends StoreError {
  constructor(message: string, mayHaveApplied: boolean) {
    super('unavailable', message, mayHaveApplied);
  }
}

/** Under `auto`, each caller is its own group. */
export function isAuto({ caller, group }: { readonly caller?: string | undefined; readonly group: string }): boolean {
  return group === caller;
}

/**
 * Callers of one group are known to be different people. A holder in another group may be this caller with other
 * credentials. It blocks the claim if it sent the same request, or if the key is so random that no other tenant would
 * pick it.
 */
export function blocks(holder: Holder, record: NewRecord): boolean {
  return holder.group !== record.group && (holder.fingerprint === record.fingerprint || isRandomKey(record.key));
}

export function blockerAmong(holders: readonly Holder[], record: NewRecord): ClaimResult | undefined {
  const [blocker, another] = holders.filter((holder) => blocks(holder, record));
  return blocker && { kind: 'foreign', entry: blocker.value && !another ? blocker : undefined };
}

/** Finds what release 0.1.0 may have recorded of this request. */
type FindFormer = (record: NewRecord) => Promise<ClaimResult | undefined>;

/** Rejects only with a StoreError. */
export async function claimKey(
  store: Store,
  record: NewRecord,
  findFormer?: FindFormer,
): Promise<ClaimResult | LargeRecord> {
  const reply = await store.claim(record);
  return reply.kind === 'held' ? await claimHeldKey(store, record, reply, findFormer) : reply;
}

/** Goes on after the store has replied that other callers hold the key. Rejects only with a StoreError. */
export async function claimHeldKey(
  store: Store,
  record: NewRecord,
  held: ClaimReply,
  findFormer?: FindFormer,
): Promise<ClaimResult | LargeRecord> {
  let reply = held;
  const checkFormer = (isWritten: boolean): Promise<ClaimResult | undefined> | undefined =>
    findFormer?.(record).catch(({ message }: Error) => Promise.reject(new KeyInUse(message, isWritten)));

  const former = await checkFormer(false);
  if (former) return former;
  for (let calls = 1; reply.kind === 'held'; calls++) {
    const blocker = blockerAmong(reply.holders, record);
    if (blocker) return blocker;
    if (calls === MAX_CALLS) throw new KeyInUse('the holders of the key kept changing', false);
    reply = await store.claim(record, reply.version);
  }
  if (reply.kind !== 'claimed') return reply;
  // Release 0.1.0 is blocked from the key only from now on. If it claimed the request just before, this claim must be
  // undone.
  if (await checkFormer(true)) throw new KeyInUse('an older sidecar took the request meanwhile', true);
  return { kind: 'claimed', isShared: true };
}
