// Reads the Cookie header, and knows the cookies that never name a caller. docs/callers.md publishes these lists.
import { compareText } from '../../support/compare.js';

/** Load balancers, bot filters and page analytics rewrite these during a visit. */
export const IGNORED_COOKIES: readonly string[] = `
  AWSALB AWSALBCORS AWSALBTG AWSALBTGCORS AWSELB AWSELBCORS ARRAffinity ARRAffinitySameSite ApplicationGatewayAffinity
  ApplicationGatewayAffinityCORS INGRESSCOOKIE GCLB __cflb
  __cf_bm _cfuvid _abck ak_bmsc bm_sv bm_sz
  _ga _gid _gat _gcl_au _fbp _fbc _dd_s _dd_s_v2 _uetsid _uetvid _clck _clsk`
  .trim()
  .split(/\s+/);

/**
 * Each pattern matches only the vendor's own form of id. A wider one could match a session cookie, such as
 * `_gateway_session` from Rails.
 */
export const IGNORED_COOKIE_PATTERNS: readonly string[] = [
  String.raw`AWSALBAPP-\d`,
  // A name alone could be `_ga_SESSION1`, so the value must have Google's form too.
  String.raw`_ga_[A-Z\d]+(?==GS\d\.)`,
  String.raw`_gat_UA-\d+-\d+`,
  String.raw`_gat_gtag_UA_\d+_\d+`,
];

/** A value with a comma or a space is never ignored, since some servers read a second cookie in it. */
const IGNORED = new RegExp(`^(?:${[...IGNORED_COOKIES, ...IGNORED_COOKIE_PATTERNS].join('|')})=[^,\\s]*$`);

export interface Cookie {
  /** Empty for a bare value. */
  readonly name: string;
  /** `name=value`, as sent. */
  readonly pair: string;
}

export function cookiesOf(header: string | undefined): Cookie[] {
  return (header ?? '').split(';').flatMap((text) => {
    const pair = text.trim();
    return pair === '' ? [] : { name: pair.slice(0, Math.max(0, pair.indexOf('='))).trim(), pair };
  });
}

/**
 * Returns an empty name if the cookie may be a bare token with base64 padding, because its "name" is then the secret.
 */
export function printableNameOf({ name, pair }: Cookie): string {
  return /^[^=]{16,}={1,2}$/.test(pair) ? '' : name;
}

/**
 * Returns the cookies that may identify the caller, sorted so that the client's order does not matter. Cookies whose
 * names a server could treat as equal keep their order, because the order decides which of them the server reads.
 */
export function countedCookies(header: string, only: readonly string[] | undefined): Cookie[] {
  const holdsListed = (pair: string): boolean => only!.some((name) => pair.split(/[,\s=]/).includes(name));
  const sortKey = ({ name }: Cookie): string => name.toLowerCase().replace(/[^a-z\d]/g, '');
  return cookiesOf(header)
    .filter(({ pair }) => (only ? holdsListed(pair) : !IGNORED.test(pair)))
    .sort((a, b) => compareText(sortKey(a), sortKey(b)));
}
