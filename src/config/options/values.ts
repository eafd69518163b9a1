// The kinds of value that options take. Each accepts what people type (any case, stray spaces) and gives one form.
import { METHODS } from 'node:http';
import { isIP } from 'node:net';
import bytes from 'bytes-iec';
import parseDuration from 'parse-duration';
import { z } from 'zod';
import { foreignSegment } from '../../core/policy/path-pattern.js';

export interface ListenAddress {
  readonly host: string;
  readonly port: number;
}

export type UpstreamAddress =
  { readonly kind: 'tcp'; readonly origin: string } | { readonly kind: 'unix'; readonly path: string };

type Value<T> = z.ZodType<T, string | number | boolean>;

/** A specific error message, used in place of "expected ...". */
class Cause {
  constructor(readonly message: string) {}
}

/** `parse` gives undefined or a Cause for text that it does not take. `${NAME}` makes any value a string. */
function parsed<T>(expected: string, parse: (text: string) => T | Cause | undefined): Value<T> {
  const error = `expected ${expected}`;
  return z
    .union([z.string(), z.number(), z.boolean()], { error })
    .transform((input, context) => {
      const value = parse(String(input).trim()) ?? new Cause(error);
      if (value instanceof Cause) context.issues.push({ code: 'custom', message: value.message, input });
      return value as T;
    })
    .meta({ title: expected });
}

/** Accepts any of YAML's spellings, such as the `1e+06` that Helm writes. */
function wholeNumber(text: string): number | undefined {
  return text !== '' && Number.isInteger(Number(text)) ? Number(text) : undefined;
}

function within(min: number, max: number, value: number | undefined): number | undefined {
  return value !== undefined && value >= min && value <= max ? value : undefined;
}

const WEEK_MS = parseDuration('1w')!;

/** The library skips what it does not know and guesses a missing unit, so the form and each unit are checked first. */
function milliseconds(text: string): number | undefined {
  if (wholeNumber(text) === 0) return 0;
  if (!/^(?:\d+(?:\.\d+)?\s*[a-z]+\s*)+$/i.test(text)) return undefined;
  const hasFixedUnits = text.match(/[a-z]+/gi)!.every((unit) => within(1, WEEK_MS, parseDuration(`1${unit}`) ?? 0));
  return hasFixedUnits ? Math.round(parseDuration(text)!) : undefined;
}

/** `10Mi` is how Kubernetes writes `10MiB`. `10M` is refused: it is decimal there, and binary in nginx. */
function byteCount(text: string): number | undefined {
  const [, amount, unit] = /^(\d+(?:\.\d+)?)\s*(b|[kmg](?:b|ib?))$/i.exec(text) ?? [];
  return unit ? (bytes.parse(`${amount}${unit.replace(/b?$/i, 'B')}`) ?? undefined) : wholeNumber(text);
}

/** In milliseconds. A bare number is refused: seconds and milliseconds are equally likely. */
export function duration(min: string, max: string): Value<number> {
  return parsed(`a duration from ${min} to ${max}, with a unit (ms, s, m, h, d)`, (text) =>
    /\d\s*M(?![a-zA-Z])/.test(text)
      ? new Cause('M could mean minutes or months. Write minutes as in 5m, and a month as 30d')
      : within(milliseconds(min)!, milliseconds(max)!, milliseconds(text)),
  );
}

export function size(min: string, max: string): Value<number> {
  return parsed(`a size from ${min} to ${max} (B, KB, KiB, MB, MiB, GB, GiB)`, (text) =>
    within(byteCount(min)!, byteCount(max)!, byteCount(text)),
  );
}

export function count(min: number, max: number): Value<number> {
  return parsed(`a whole number from ${min} to ${max}`, (text) => within(min, max, wholeNumber(text)));
}

export function oneOf<const T extends string>(...choices: T[]): Value<T> {
  const pick = (text: string): T | undefined => choices.find((choice) => choice.toLowerCase() === text.toLowerCase());
  return parsed(choices.join(', ').replace(/, (?=[^,]*$)/, ' or '), pick).meta({ examples: choices });
}

export function matching(expected: string, pattern: RegExp): Value<string> {
  return parsed(expected, (text) => (pattern.test(text) ? text : undefined));
}

export const flag: Value<boolean> = parsed('true or false', (text) => {
  if (/^(true|yes|on)$/i.test(text)) return true;
  return /^(false|no|off)$/i.test(text) ? false : undefined;
});

export const token: Value<string> = matching('a name with no spaces', /^[\w!#$%&'*+.^`|~-]{1,128}$/);

export const headerName: Value<string> = token.transform((name) => name.toLowerCase());

export const method: Value<string> = parsed('an HTTP method', (text) =>
  METHODS.find((known) => known === text.toUpperCase()),
);

export const pointer: Value<string> = matching('a JSON Pointer such as /data/id', /^\/(?:[^~]|~[01]){0,255}$/);

export const pem: Value<string> = matching('PEM text; write ${file:PATH} to read it from a file', /-----BEGIN /);

export const routePath: Value<string> = parsed<string>(
  'a path such as /v1/charges/{id} or /v1/*, with no query',
  (text) => {
    if (!/^\/[^?#\p{Cc}]{0,256}$/u.test(text)) return undefined;
    const foreign = foreignSegment(text);
    if (foreign === undefined) return text;
    return new Cause(
      `${JSON.stringify(foreign)} looks like a pattern that Oncegate does not read. Write {name} for a parameter, ` +
        '* for a whole segment, or /* at the end for everything below. If it is plain text, percent-encode it',
    );
  },
);

/** The statuses that the text stands for. */
export const statuses: Value<number[]> = parsed('a status from 300 to 599, 3xx, 4xx or 5xx', (text) => {
  if (/^[345]xx$/i.test(text)) return Array.from({ length: 100 }, (_, index) => Number(text[0]) * 100 + index);
  return /^[345]\d\d$/.test(text) ? [Number(text)] : undefined;
});

/** A port alone listens on loopback. `:PORT` listens on every interface, as in Go's servers. */
export const listenAddress: Value<ListenAddress> = parsed('HOST:PORT', (text) => {
  const [, ipv6, name, port] = /^(?:\[([\da-f:.]+)\]:|([\w.-]*):)?(\d{1,5})$/i.exec(text) ?? [];
  const host = name === '' ? '0.0.0.0' : (ipv6 ?? name ?? '127.0.0.1');
  return Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
});

function webUrl(text: string): URL | undefined {
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  return url?.username === '' && url.password === '' ? url : undefined;
}

function bareOrigin(text: string): string | undefined {
  const url = webUrl(text);
  return url?.href === `${url?.origin}/` ? url.origin : undefined;
}

export const httpUrl: Value<string> = parsed('an http or https URL with no password', (text) => webUrl(text)?.href);

export const origin: Value<string> = parsed('an origin such as https://shop.example, or *', (text) =>
  text === '*' ? text : bareOrigin(text),
);

export const upstreamAddress: Value<UpstreamAddress> = parsed<UpstreamAddress>(
  'http://HOST:PORT or https://HOST:PORT with no path or password, or unix:PATH',
  (text) => {
    const path = /^unix:(?:\/\/)?(.+)$/i.exec(text)?.[1];
    if (path) return { kind: 'unix', path };
    // With no scheme, port 443 is more likely a mistake than plain HTTP.
    const isHostAndPort = /^[^/]*:\d+(?:\/|$)/.test(text) && !/:443\b/.test(text);
    const url = isHostAndPort ? `http://${text.replace(/^:/, '127.0.0.1:')}` : text;
    const origin = bareOrigin(url);
    if (origin !== undefined) return { kind: 'tcp', origin };
    const longer = webUrl(url);
    const advice =
      'Each request is forwarded with the path that it came with, so clients and routes use the whole path';
    return longer && new Cause(`has a path or a query. Write only ${longer.origin}. ${advice}`);
  },
);

export const network: Value<string> = parsed('an IP address or a range such as 10.0.0.0/8', (text) => {
  const [, address = '', prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(text) ?? [];
  const bits = { 4: 32, 6: 128 }[isIP(address)];
  return bits && Number(prefix ?? bits) <= bits ? `${address}/${prefix ?? bits}` : undefined;
});

export const encryptionKey: Value<Buffer> = parsed('32 bytes in base64 or hex (openssl rand -base64 32)', (text) => {
  if (/^[\da-f]{64}$/i.test(text)) return Buffer.from(text, 'hex');
  return /^[\w+/-]{43}=?$/.test(text) ? Buffer.from(text, 'base64') : undefined;
});

/** Accepts one value as a list of one, unless it looks like several values without their brackets. */
export function list<T extends z.ZodType>(item: T, min = 0): z.ZodType<z.output<T>[], unknown> {
  const isOneValue = (input: unknown): boolean =>
    ['string', 'number', 'boolean'].includes(typeof input) && /^[^\s,]+$/.test(String(input).trim());
  const items = z
    .array(item, { error: 'expected a list, such as [a, b]' })
    .min(min, { error: 'expected at least one item' })
    .max(64, { error: 'expected at most 64 items' });
  return z.preprocess((input) => (isOneValue(input) ? [input] : input), items);
}

/**
 * A union of several maps. Zod would report only the branch whose errors are minor, such as an unknown name, but that
 * is the branch that the user did not mean. Here all errors count equally, so that the loader can choose by the input's
 * shape.
 */
export function either<const T extends readonly z.ZodType[]>(...branches: T): z.ZodUnion<T> {
  const strict = branches.map((branch) =>
    branch.check(({ issues }) => {
      for (const issue of issues) Object.assign(issue, { continue: undefined });
    }),
  );
  return z.union(strict as unknown as T);
}
