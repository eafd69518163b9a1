// Copies a namespace from one store to another, a few batches at a time.
import { shadowNamespace } from '../core/guard.js';
import { type Entry, type NewRecord, permitOver, type Store } from '../core/ports/store.js';
import { decodeRecord, storedStateOf } from '../core/record/format.js';
import { Catalogue, leavingTraces } from './traces.js';

/** A listing returns this much of each value. A longer value is fetched separately. */
const LISTED_BYTES = 16 * 1024;
const RECORDS_UNDER_WAY = 2000;

export interface Tally {
  copied: number;
  /** The destination already had the record, or a newer one. */
  kept: number;
  unreadable: number;
  notes: number;
}

/** Counts into `tally` as it goes. Rejects with a StoreError. */
export async function copyNamespace(from: Store, destination: Store, main: string, tally: Tally): Promise<void> {
  const to = leavingTraces(destination, main, 'visitor');
  const catalogue = await new Catalogue(from, main).entries();
  // Release 0.1.0 kept no catalogue.
  const siblings = catalogue.filter(({ table }) => table === '').map(({ namespace }) => namespace);
  // Notes are copied first, so that an interrupted copy has no record without the secret that its caller's id needs.
  for (const { namespace, table } of catalogue.filter((entry) => entry.table !== '')) {
    const notes = to.notes(namespace, table);
    for await (const batch of from.notes(namespace, table).entries()) {
      const added = await Promise.all(batch.map(({ name, value, expiresInMs }) => notes.add(name, value, expiresInMs)));
      tally.notes += added.filter(Boolean).length;
    }
  }
  for (const namespace of new Set([main, shadowNamespace(main), ...siblings]))
    await copyRecords(from, to, namespace, tally);
}

async function copyRecords(from: Store, to: Store, namespace: string, tally: Tally): Promise<void> {
  const copy = async (entry: Entry | undefined): Promise<void> => {
    if (entry) tally[await copyRecord(to, entry)]++;
  };
  const underWay: { readonly done: Promise<unknown>; readonly size: number }[] = [];
  for await (const batch of from.list({ namespace, valueBytes: LISTED_BYTES })) {
    const done = Promise.all(batch.filter(({ value }) => value.length < LISTED_BYTES).map(copy));
    // A failure is thrown when its batch is awaited.
    done.catch(() => {});
    underWay.push({ done, size: batch.length + 1 });
    for (const entry of batch) if (entry.value.length >= LISTED_BYTES) await copy(await from.get(entry));
    while (underWay.reduce((sum, { size }) => sum + size, 0) > RECORDS_UNDER_WAY) await underWay.shift()!.done;
  }
  await Promise.all(underWay.map(({ done }) => done));
}

async function copyRecord(to: Store, entry: Entry): Promise<'copied' | 'kept' | 'unreadable'> {
  if (entry.value.length === 0) return 'unreadable';
  const record: NewRecord = {
    ...entry,
    leaseMs: entry.leaseLeftMs,
    ttlMs: Math.max(1, entry.expiresInMs - entry.leaseLeftMs),
  };
  let reply = await to.claim(record);
  while (reply.kind === 'held') reply = await to.claim(record, reply.version);
  if (reply.kind === 'claimed') {
    // A repeated copy compares revisions, so they are copied too. But nearly every record was completed by its first
    // change, and such a record stays at revision 0 to save a write.
    const isUsual = entry.revision === 1 && storedStateOf(entry.value)?.state === 'completed';
    if (entry.revision > 0 && !isUsual) await to.swap(entry, record);
    return 'copied';
  }
  const theirs = reply.kind === 'exists' ? reply.entry : await to.get(entry);
  if (theirs && isLaterAttemptThan(entry, theirs)) {
    // The record is removed and copied again, because a swap cannot change the fingerprint or lower the revision.
    return (await to.remove(permitOver(theirs))) ? copyRecord(to, entry) : 'kept';
  }
  if (!theirs || !isLaterVersionOf(entry, theirs)) return 'kept';
  return (await to.swap(permitOver(theirs), record)) ? 'copied' : 'kept';
}

/**
 * True if the key was freed and used again. The earlier attempt must then be replaced, or its look-up would say "did
 * not run" and free the key once more.
 */
function isLaterAttemptThan(ours: Entry, theirs: Entry): boolean {
  const state = storedStateOf(theirs.value)?.state;
  if (state === undefined || state === 'completed' || !storedStateOf(ours.value)) return false;
  return createdOf(ours) > createdOf(theirs);
}

function isLaterVersionOf(ours: Entry, theirs: Entry): boolean {
  if (ours.revision <= theirs.revision || ours.fingerprint !== theirs.fingerprint || ours.value.equals(theirs.value))
    return false;
  if (ours.token === theirs.token) return true;
  if (theirs.leaseLeftMs > 0 || !storedStateOf(ours.value) || !storedStateOf(theirs.value)) return false;
  return createdOf(ours) === createdOf(theirs);
}

function createdOf({ value }: Entry): number {
  return decodeRecord(value).facts.created;
}
