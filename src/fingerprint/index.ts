/**
 * `oncegate/fingerprint`: decides whether two requests are the same. docs/fingerprint.md specifies the bytes.
 * It loads none of the server, and does not yield while it works. At most 4.5 MiB is kept between calls.
 */
import { compileFingerprinter, createFramer, type Fingerprint } from './frame.js';
import { type FingerprintRequest, type RequestLike, toWireRequest } from './request.js';
import type { Rules } from './rules.js';

export { differs, type Part, sameDigest } from './compare.js';
export type { Fingerprint } from './frame.js';
export type { FingerprintRequest, RequestLike } from './request.js';
export { DEFAULT_RULES, type Rules } from './rules.js';

/** Checks and compiles rules once, for fingerprinting many requests. Throws if a rule is invalid. */
export function createFingerprinter(rules: Partial<Rules> = {}): (request: FingerprintRequest) => Fingerprint {
  return compileFingerprinter(rules);
}

/** The fingerprint of one request. */
export function fingerprint(request: RequestLike, rules: Partial<Rules> = {}): Fingerprint {
  return createFingerprinter(rules)(toWireRequest(request));
}

/** The exact bytes whose SHA-256 is the request's digest. */
export function hashedBytes(request: RequestLike, rules: Partial<Rules> = {}): Uint8Array {
  return createFramer(rules)(toWireRequest(request)).bytes.slice();
}
