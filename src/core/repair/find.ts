// Finds records for an operator. A record that cannot be read is returned too, marked as unreadable.

import { escapeKeyPart, parseKey } from '../message/key.js';
import { type Address, type Entry, type Listing, type Store, StoreError } from '../ports/store.js';
import { COMPLETED_STARTS, decodeRecord, responseBytesOf, type StoredRecord, storedStateOf } from '../record/format.js';
import type { Sealer } from '../record/sealing.js';
import { type State, stateOf } from '../record/state.js';
import { idOf } from './id.js';

/** This many bytes hold the facts of nearly every record. A record with longer facts is fetched whole. */
const LISTED_BYTES = 1024;
/** A store may list a record twice. Beyond this many ids, repeats are no longer filtered, to limit memory. */
const MAX_REMEMBERED_IDS = 10_000;

export type Found =
  | { readonly state: State; readonly address: Address; readonly entry: Entry; readonly record: StoredRecord }
  /** `entry` is undefined if even the store cannot read the record. */
  | {
      readonly state: 'unreadable';
      readonly address: Address;
      readonly entry?: Entry;
      readonly record?: undefined;
      readonly reason: string;
    };

export interface Search extends Omit<Listing, 'valueBytes' | 'unwanted'> {
  readonly states?: readonly Found['state'][] | undefined;
  /** With this, a record whose response no key decrypts is unreadable. */
  readonly sealer?: Sealer | undefined;
  /** Called after each batch. The scan stops if it resolves to false. */
  readonly goesOn?: (() => Promise<boolean>) | undefined;
}

export interface Tally {
  scanned: number;
  unreadable: number;
}

function read(entry: Entry): Found {
  try {
    const record = decodeRecord(entry.value);
    return { state: stateOf(record, entry.leaseLeftMs), address: entry, entry, record };
  } catch (error) {
    return { state: 'unreadable', address: entry, entry, reason: (error as Error).message };
  }
}

/** Reads a record with its whole value. */
export async function findRecord(store: Store, address: Address): Promise<Found | undefined> {
  try {
    const entry = await store.get(address);
    return entry && read(entry);
  } catch (error) {
    if (!(error instanceof StoreError) || error.kind !== 'unreadable') throw error;
    return { state: 'unreadable', address, reason: error.message };
  }
}

/** Counts into `tally` as it goes. A value may be cut short after its facts. */
export async function* scanRecords(
  store: Store,
  { states, sealer, goesOn, ...place }: Search,
  tally: Tally,
): AsyncGenerator<Found> {
  const remembered = new Set<string>();
  const skipsCompleted = states?.every((state) => state === 'unknown' || state === 'pending');
  const count = (records: number): void => {
    tally.scanned += records;
  };
  const unwanted = skipsCompleted ? { starts: COMPLETED_STARTS, count } : undefined;
  for await (const batch of store.list({ ...place, valueBytes: LISTED_BYTES, unwanted })) {
    for (const entry of batch) {
      tally.scanned++;
      if (skipsCompleted && storedStateOf(entry.value)?.state === 'completed') continue;
      let found: Found | undefined = read(entry);
      if (found.state === 'unreadable' && entry.value.length >= LISTED_BYTES) found = await findRecord(store, entry);
      if (found && sealer) found = await checkEncryption(store, sealer, found);
      if (found?.state === 'unreadable') tally.unreadable++;
      if (!found || states?.includes(found.state) === false) continue;
      const id = idOf(entry);
      if (remembered.has(id)) continue;
      if (remembered.size < MAX_REMEMBERED_IDS) remembered.add(id);
      yield found;
    }
    if ((await goesOn?.()) === false) return;
  }
}

/**
 * Finds which configured key decrypts a response. Each sidecar encrypts with one key, so few records are read whole.
 */
export async function keyIndexOf(store: Store, sealer: Sealer, entry: Entry): Promise<number | undefined> {
  const known = sealer.knownKeyOf(responseBytesOf(entry.value));
  if (known !== undefined || !sealer.isOn) return known;
  const sealed = responseBytesOf(((await store.get(entry)) ?? entry).value);
  return sealer.open(sealed, entry) && sealer.knownKeyOf(sealed);
}

export async function checkEncryption(store: Store, sealer: Sealer, found: Found): Promise<Found> {
  if (found.state === 'unreadable' || storedStateOf(found.entry.value)?.response !== 'sealed') return found;
  if ((await keyIndexOf(store, sealer, found.entry)) !== undefined) return found;
  const reason = 'the record does not decrypt with any of store.encryptionKeys';
  return { state: 'unreadable', address: found.address, entry: found.entry, reason };
}

/**
 * Returns the forms in which the typed key may be stored: a header's key, bare or quoted, or a key taken from a body.
 */
export function storedFormsOf(typed: string): string[] {
  const fromBody = escapeKeyPart(typed.toWellFormed());
  const forms = new Set([parseKey(typed.trim()), typed, fromBody]);
  return [...forms].filter((form): form is string => typeof form === 'string' && /^[ -~]{1,255}$/.test(form));
}

/**
 * Checks only a sample, because a whole scan could take many seconds. If a service encrypts, nearly every record is
 * encrypted.
 */
export async function holdsSealedResponses(store: Store, namespace: string): Promise<boolean> {
  let left = 5000;
  for await (const batch of store.list({ namespace, valueBytes: 2 })) {
    if (batch.some(({ value }) => storedStateOf(value)?.response === 'sealed')) return true;
    left -= batch.length;
    if (left <= 0) break;
  }
  return false;
}
