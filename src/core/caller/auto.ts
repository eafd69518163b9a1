// `caller: auto`: the caller is a digest of whatever looks like a credential.
import { LRUCache } from 'lru-cache';
import { byName, type HeaderList, withoutNominated } from '../message/headers.js';
import type { RequestHead } from '../message/request.js';
import type { AutoSetting } from '../policy/policy.js';
import { type Caller, digest } from './caller.js';
import { countedCookies, printableNameOf } from './cookies.js';
import { type HeaderKind, kindOf } from './header-kinds.js';
import { encodeParts, type Part } from './parts.js';
import { stablePartOf } from './stable-parts.js';

const MAX_REMEMBERED_BYTES = 2 * 2 ** 20;
const BYTES_PER_CALLER = 400;
/** Release 0.1.0 ignored every cookie whose name starts like this. */
const OVERLOOKED_COOKIE = /^(_gat|_ga_|AWSALBAPP-)/;

/** Each credential, and each compared header in `context`, has the form `name:value`. */
export function autoIdentityOf(credentials: string[], context: string[]): Pick<Caller, 'id' | 'context'> {
  const id = digest(`auto\n${credentials.sort().join('\n')}`, 32);
  return { id, context: context.length === 0 ? '' : digest(`${id}\n${context.sort().join('\n')}`, 16) };
}

/** The id of a request with no credentials. */
export const ANONYMOUS: string = autoIdentityOf([], []).id;

export function createHeaderSorter(
  keyHeaders: readonly string[],
  ignored: readonly string[] = [],
): (name: string) => HeaderKind {
  const prefixes = ignored.filter((name) => name.endsWith('*')).map((name) => name.slice(0, -1));
  const treatmentOf = byName((name): { kind: HeaderKind } => {
    if (keyHeaders.includes(name) || ignored.includes(name)) return { kind: 'neutral' };
    const kind = kindOf(name);
    // A credential is ignored only by its exact name.
    return { kind: kind === 'context' && prefixes.some((prefix) => name.startsWith(prefix)) ? 'neutral' : kind };
  });
  return (name) => treatmentOf(name).kind;
}

export function createAutoCaller(
  keyHeaders: readonly string[],
  setting: AutoSetting = {},
): (head: Pick<RequestHead, 'headers'>) => Caller {
  const sort = createHeaderSorter(keyHeaders, setting.ignoreHeaders);
  // A client sends the same credentials with every request, and a cache look-up costs less than the digests.
  const callers = new LRUCache<string, Caller>({
    maxSize: MAX_REMEMBERED_BYTES,
    sizeCalculation: ({ parts }, text) => text.length + parts.length + BYTES_PER_CALLER,
  });

  return ({ headers }) => {
    const sent: HeaderList = [];
    for (const name in headers) if (sort(name) !== 'neutral') sent.push(name, String(headers[name]));
    // The upstream never sees a header that Connection names.
    const counted = withoutNominated(sent, headers.connection);
    // A header holds no line break, so this text is unambiguous.
    const text = counted.join('\n');
    let caller = callers.peek(text);
    if (!caller) {
      caller = callerOf(counted, sort, setting.cookies);
      callers.set(text, caller);
    }
    return caller;
  };
}

function callerOf(
  headers: HeaderList,
  sort: (name: string) => HeaderKind,
  onlyCookies: readonly string[] | undefined,
): Caller {
  const credentials: string[] = [];
  const context: string[] = [];
  const parts: Part[] = [];
  let hasOverlookedCookie = false;
  for (let index = 0; index < headers.length; index += 2) {
    const [name, sent] = [headers[index]!, headers[index + 1]!];
    const cookies = name === 'cookie' ? countedCookies(sent, onlyCookies) : undefined;
    const value = cookies ? cookies.map(({ pair }) => pair).join('; ') || undefined : stablePartOf(name, sent);
    if (value === undefined) continue;
    if (cookies?.some((cookie) => OVERLOOKED_COOKIE.test(cookie.name))) hasOverlookedCookie = true;
    (sort(name) === 'credential' ? credentials : context).push(`${name}:${value}`);
    parts.push(
      ...(cookies?.map((cookie): Part => [`cookie:${printableNameOf(cookie)}`, cookie.pair]) ?? [
        [name, value] as const,
      ]),
    );
  }
  const identity = autoIdentityOf(credentials, context);
  // Other credentials may be the same person's refreshed token, so each caller is a group of its own.
  return {
    kind: 'caller',
    id: identity.id,
    group: identity.id,
    context: identity.context,
    parts: encodeParts(parts),
    hasOverlookedCookie,
  };
}
