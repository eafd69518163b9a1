// Reads what a look-up or an operator says of a request whose outcome is unknown. Nothing is trusted to be well formed.
import { isLosslessNumber, parse, stringify } from 'lossless-json';
import { isHopByHop } from '../message/headers.js';
import type { HttpResponse } from '../message/response.js';
import type { Policy } from '../policy/policy.js';
import { BODILESS, composeResponse } from './compose-response.js';

/** `response` is absent if the request ran, but what it returned is not known. */
export type Verdict = { readonly ran: false } | { readonly ran: true; readonly response?: HttpResponse };

type Json = Record<string, unknown>;
type CookiePolicy = Pick<Policy, 'replayCookies'>;

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t\x20-\x7e\x80-\xff]*$/;

/** Numbers stay exact. Throws an Error that never quotes the text, which may hold customers' data. */
export function parseJson(bytes: Uint8Array): unknown {
  try {
    return parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    throw new Error('it is not JSON');
  }
}

export function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Throws an Error that says what is wrong. */
export function readVerdict(json: unknown, policy: CookiePolicy): Verdict {
  if (!isObject(json) || typeof json.ran !== 'boolean') throw new Error('it has no "ran" that is true or false');
  const { ran, status, headers, body } = json;
  const hasResponse = [status, headers, body].some((member) => member !== undefined && member !== null);
  if (!hasResponse) return { ran };
  if (!ran) throw new Error('it says that the request did not run, and also has a response');
  if (!isLosslessNumber(status) || !/^[2-5]\d\d$/.test(status.value))
    throw new Error('its "status" must be a number from 200 to 599');
  const text = typeof body === 'string' ? body : body === undefined ? '' : stringify(body)!;
  const code = Number(status.value);
  // An API's handler often writes null when it has no body.
  const bytes = Buffer.from(body === null && BODILESS.includes(code) ? '' : text);
  return { ran, response: composeResponse(code, headerLinesOf(headers ?? {}, policy), bytes, policy) };
}

/** Reads a search's result. The array at `pointer` is empty, or holds the one item that the request created. */
export function readSearch(json: unknown, pointer: string, status: number, policy: CookiePolicy): Verdict {
  let list = json;
  for (const token of pointer.split('/').slice(1)) {
    const name = token.replaceAll('~1', '/').replaceAll('~0', '~');
    list = (isObject(list) || Array.isArray(list)) && Object.hasOwn(list, name) ? (list as Json)[name] : undefined;
  }
  if (!Array.isArray(list)) throw new Error(`it has no array at ${JSON.stringify(pointer)}`);
  if (list.length > 1) throw new Error(`it lists ${list.length} items`);
  if (list.length === 0) return { ran: false };
  if (list[0] === null) throw new Error('its one item is null');
  const body = Buffer.from(BODILESS.includes(status) ? '' : stringify(list[0])!);
  return { ran: true, response: composeResponse(status, [], body, policy) };
}

/** Leaves out the headers that would not have been stored from the upstream's own response either. */
function headerLinesOf(headers: unknown, { replayCookies }: CookiePolicy): [string, string][] {
  // PHP writes an empty map as [].
  if (Array.isArray(headers) && headers.length === 0) return [];
  if (!isObject(headers)) throw new Error('its "headers" must be an object');
  return Object.entries(headers).flatMap(([name, values]) => {
    const lowerName = name.toLowerCase();
    if (isHopByHop(lowerName) || /^content-(length|encoding)$/.test(lowerName)) return [];
    if (lowerName === 'set-cookie' && !replayCookies) return [];
    return [values].flat().map((value): [string, string] => {
      const text = isLosslessNumber(value) ? value.value : value;
      const sent = typeof text === 'string' ? Buffer.from(text).toString('latin1') : '\n';
      if (!HEADER_NAME.test(name) || !HEADER_VALUE.test(sent))
        throw new Error('one of its headers is not valid in HTTP');
      return [name, sent];
    });
  });
}
