// Converts between HTTP/2's header blocks and the lists that the rest of Oncegate uses.
import type { HeaderList } from '../../core/message/headers.js';
import type { RequestHead } from '../../core/message/request.js';

/** Objects made from this inherit no names. V8 fills and copies them much faster than those with no prototype. */
const NO_NAMES = Object.create(null);

/** Converts a request's headers to their HTTP/1 form, with a Host and one Cookie. RFC 9113 sections 8.2.3 and 8.3.1. */
export function asHttp1(block: HeaderList): Pick<RequestHead, 'headers' | 'rawHeaders'> {
  const headers: Record<string, string> = Object.create(NO_NAMES);
  const rawHeaders: HeaderList = [];
  for (let index = 0; index < block.length; index += 2) {
    const name = block[index] === ':authority' ? 'host' : block[index]!;
    const value = trimmed(block[index + 1]!);
    const earlier = headers[name];
    if (name.startsWith(':') || (name === 'host' && value === earlier)) continue;
    headers[name] = earlier === undefined ? value : `${earlier}${name === 'cookie' ? ';' : ','} ${value}`;
    if (name !== 'cookie') rawHeaders.push(name, value);
  }
  if (headers.cookie !== undefined) rawHeaders.push('cookie', headers.cookie);
  return { headers, rawHeaders };
}

/**
 * Calls `send` with a header block. Node sends nothing if certain names are repeated, so their lines are then joined.
 */
export function sendBlock<T>(pseudo: HeaderList, lines: HeaderList, send: (block: HeaderList) => T): T {
  const block = pseudo.concat(lines.map(trimmed));
  try {
    return send(block);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_HTTP2_HEADER_SINGLE_VALUE') throw error;
    const joined = Object.entries(valuesByName(block)).flatMap(([name, values]) =>
      name.endsWith('cookie') ? values.flatMap((value) => [name, value]) : [name, values.join(', ')],
    );
    return send(joined);
  }
}

/** Node takes trailers and interim responses only in this form. */
export function valuesByName(block: HeaderList): Record<string, string[]> {
  const values: Record<string, string[]> = Object.create(NO_NAMES);
  for (let index = 0; index < block.length; index += 2) {
    const name = block[index]!.toLowerCase();
    values[name] ??= [];
    values[name].push(block[index + 1]!);
  }
  return values;
}

const isSpace = (character: string | undefined): boolean => character === ' ' || character === '\t';

/** HTTP/2 forbids white space around a value, and HTTP/1 ignores it. `trim` would also take the byte A0. */
function trimmed(value: string): string {
  let start = 0;
  let end = value.length;
  while (isSpace(value[start])) start++;
  while (isSpace(value[end - 1])) end--;
  return value.slice(start, end);
}
