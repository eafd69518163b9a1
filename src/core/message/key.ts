// Reads a request's idempotency key, from its headers or its body.

import type { FingerprintRequest } from '../../fingerprint/index.js';
import { createValueReader } from '../../fingerprint/values.js';
import type { Policy } from '../policy/policy.js';
import { Problem } from './problems.js';
import type { RequestHead, RequestHeaders } from './request.js';

const MAX_KEY_LENGTH = 255;
/** RFC 9651 section 3.3.3 */
const QUOTED = /^"((?:[ !#-[\]-~]|\\["\\])*)"$/;

/** Matches one key in a header whose lines were joined. Only a quoted key may hold a comma. */
const LISTED_KEY = /[ \t]*("(?:[^"\\]|\\.)*"[^,]*|[^,]*)(,?)/y;
/** What a client sends when its code failed to make a key. All its requests would share it. */
const PLACEHOLDER =
  /^(undefined|null|none|nil|nan|\[object object\]|\{?0{8}(-?0{4}){3}-?0{12}\}?)$|\{\{.*\}\}|\$\{.*\}/i;
const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/i;

const KEY_HEADER = /idempoten(?:t|cy|ce)(?:[-_]?(?:key|id|token))?$|^(?:paypal|repeatability)-request-id$/;

const invalid = (reason: string): Problem => new Problem('idempotency_key_invalid', reason);

function checked(key: string): string | Problem {
  if (key === '') return invalid('The idempotency key is empty.');
  if (key.length > MAX_KEY_LENGTH) return invalid(`The idempotency key has ${key.length} characters.`);
  return /[^ -~]/.test(key) ? invalid('The idempotency key has a character that is not printable ASCII.') : key;
}

/** Parses one header line, which holds a bare or a quoted key. */
export function parseKey(line: string): string | Problem {
  if (!line.startsWith('"')) return checked(line);
  const inner = QUOTED.exec(line)?.[1];
  if (inner === undefined) return invalid('The idempotency key opens with a quote but is not a valid quoted string.');
  return checked(inner.replace(/\\(.)/g, '$1'));
}

/** Undefined if none of the headers is there. */
export function keyFromHeaders(
  { headers }: Pick<RequestHead, 'headers'>,
  names: readonly string[],
): string | Problem | undefined {
  let key: string | undefined;
  for (const name of names) {
    const value = headers[name];
    if (typeof value !== 'string') continue;
    for (const line of value.includes(',') ? linesOf(value) : [value]) {
      const parsed = parseKey(line);
      if (parsed instanceof Problem) return parsed;
      if (key !== undefined && key !== parsed)
        return invalid('The request has two different idempotency keys. A key with a comma needs quotes.');
      key = parsed;
    }
  }
  return key !== undefined && PLACEHOLDER.test(key)
    ? invalid(`The client failed to make a key: it sent ${JSON.stringify(key)}.`)
    : key;
}

function linesOf(joined: string): string[] {
  const lines: string[] = [];
  LISTED_KEY.lastIndex = 0;
  for (let comma = ','; comma !== '';) {
    const match = LISTED_KEY.exec(joined)!;
    lines.push(match[1]!.trimEnd());
    comma = match[2]!;
  }
  return lines;
}

/** Returns the header's whole value, if it repeats a bare key (`K, K`) and is itself a valid key. */
export function joinedKeyOf(headers: RequestHeaders, source: Policy['key']): string | undefined {
  if (source.pointers.length > 0) return undefined;
  const isJoined = (value = ''): boolean => value.includes(',') && value[0] !== '"' && checked(value) === value;
  const name = source.headers.find((each) => isJoined(headers[each]));
  return name && headers[name];
}

/** Whether some API would take a key from a header of this lower-case name. */
export function looksLikeKeyHeader(name: string): boolean {
  return KEY_HEADER.test(name);
}

/** Two tenants never pick the same random key, so a request with a random key that is in use is a retry. */
export function isRandomKey(key: string): boolean {
  return UUID.test(key) || (key.match(/[a-z\d]{20,}/gi) ?? []).some((run) => /\d/.test(run) && /\D/.test(run));
}

/** Escapes a value from a body. Escaping the separator keeps ["a,b", "c"] different from ["a", "b,c"]. */
export function escapeKeyPart(value: string): string {
  return value.replace(/[^ -~]|[%,]/gu, encodeURIComponent);
}

export type BodyKeyReader = (head: Pick<FingerprintRequest, 'headers'>, body: Uint8Array) => string | Problem;

export function createBodyKeyReader(pointers: readonly string[], maxBody: number): BodyKeyReader {
  const readValues = createValueReader(pointers, maxBody);
  return ({ headers }, body) => {
    const found = readValues({ headers, body });
    if (found.kind !== 'found') {
      return new Problem(`idempotency_key_${found.kind}`, `The key comes from the body: ${found.reason}.`);
    }
    if (found.values.some((value) => value === '' || value.length > MAX_KEY_LENGTH)) {
      return invalid(`The key comes from the body, where a part of it is empty or over ${MAX_KEY_LENGTH} characters.`);
    }
    return checked(found.values.map(escapeKeyPart).join(','));
  };
}
