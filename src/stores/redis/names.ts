// The Redis keys that serve one key of one namespace. They share a hash tag, so a cluster keeps them together.
//
//   og:{namespace:key}          the first caller's record, which is usually all there is
//   og:{namespace:key}:caller   a later caller's record
//   og:{namespace:key}*         the index: which fingerprints later callers hold, and which claims were taken back
//   og:{namespace:key}+         a flag that this index exists, or the index itself until this release adds a later caller
//   og:{namespace:key}~random   a large record on its way in
//
// Release 0.1.0 expects the index at `+`, so the flag makes it refuse the key.
// No suffix holds a brace, so the last brace ends the key whatever the key holds.
import { randomUUID } from 'node:crypto';
import type { Address } from '../../core/ports/store.js';

export function firstName({ namespace, key }: Omit<Address, 'caller'>): string {
  return `og:{${namespace}:${key}}`;
}

/** The KEYS of a script that works on one record. */
export function namesOf(address: Address): [first: string, later: string, flag: string, index: string] {
  const first = firstName(address);
  return [first, `${first}:${address.caller}`, `${first}+`, `${first}*`];
}

export function stagingName(address: Address): string {
  return `${firstName(address)}~${randomUUID()}`;
}

export function notesName(namespace: string, table: string): string {
  return `og:notes:{${namespace}:${table}}`;
}

/** A SCAN pattern that finds at least every record of the namespace, or of one key in it. */
export function namePattern(namespace: string, key: string | undefined): string {
  const prefix = key === undefined ? `og:{${namespace}:` : firstName({ namespace, key });
  return `${prefix.replace(/[\\*?[\]]/g, '\\$&')}*`;
}

/** The first caller's id is not in the Redis key's name, but only inside its record. */
export function parseRecordName(name: string): { key: string; caller: string | undefined } | undefined {
  const match = /^og:\{[^:]+:([ -~]+)\}(?::([0-9a-f]{32}))?$/.exec(name);
  return match ? { key: match[1]!, caller: match[2] } : undefined;
}
