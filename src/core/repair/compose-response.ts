// Builds the response with which an operator or a look-up resolves a record. It has the same form as a stored response
// from the upstream.

import { type HeaderList, headerValue, isHopByHop } from '../message/headers.js';
import type { HttpResponse } from '../message/response.js';
import type { Policy } from '../policy/policy.js';

/** Node's clients, among others, accept headers up to this size. */
const MAX_HEADER_BYTES = 16_000;
export const BODILESS: readonly number[] = [204, 205, 304];

/** `lines` are well-formed already. Throws an Error that names what is wrong. */
export function composeResponse(
  status: number,
  lines: readonly (readonly [name: string, value: string])[],
  body: Buffer,
  policy: Pick<Policy, 'replayCookies'>,
): HttpResponse {
  const headers: HeaderList = [];
  for (const [name, value] of lines) {
    const lowerName = name.toLowerCase();
    if (isHopByHop(lowerName)) throw new Error(`${name} belongs to a connection, not to a response: leave it out`);
    if (lowerName === 'set-cookie' && !policy.replayCookies) {
      throw new Error(`${name} is stored only on a route with replayCookies: leave it out`);
    }
    if (lowerName !== 'content-length') headers.push(name, value);
    else if (value !== String(body.length)) throw new Error(`${name} is wrong: the body has ${body.length} bytes`);
  }
  if (headers.join(': ').length > MAX_HEADER_BYTES)
    throw new Error(`the headers are larger than ${MAX_HEADER_BYTES} bytes`);
  if (body.length > 0 && BODILESS.includes(status)) throw new Error(`a ${status} response cannot have a body`);
  if (headerValue(headers, 'content-type') === undefined && isJson(body)) {
    headers.push('Content-Type', 'application/json');
  }
  // Content-Length goes last, because Node re-encodes a non-ASCII Content-Disposition that follows it.
  if (status !== 204 && status !== 304) headers.push('Content-Length', String(body.length));
  return { status, statusText: '', headers, body };
}

function isJson(body: Buffer): boolean {
  try {
    JSON.parse(new TextDecoder().decode(body));
    return true;
  } catch {
    return false;
  }
}
