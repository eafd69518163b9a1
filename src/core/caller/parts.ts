// The headers and cookies that `auto` counted, each with a short digest, so that a refusal can name what changed.
import { hash } from 'node:crypto';
import { compareText } from '../../support/compare.js';

const DIGEST_LENGTH = 4;
const MAX_NAME_LENGTH = 80;
/** Parts beyond this number share one entry. */
const MAX_PARTS = 63;
const REST = '(others)';

/** The name is a header's lower-case name, or `cookie:` and a cookie's name. It cannot hold a semicolon. */
export type Part = readonly [name: string, value: string];

export function encodeParts(parts: readonly Part[]): string {
  const byName = new Map<string, string>();
  for (const [wholeName, value] of parts.toSorted(([a], [b]) => compareText(a, b))) {
    const cut = wholeName.slice(0, MAX_NAME_LENGTH);
    const name = byName.has(cut) || byName.size < MAX_PARTS ? cut : REST;
    byName.set(name, `${byName.get(name) ?? ''}${wholeName}\n${value}\n`);
  }
  return Array.from(byName, ([name, text]) => name + hash('sha256', text, 'base64url').slice(0, DIGEST_LENGTH)).join(
    ';',
  );
}

/** The names of the parts that only one of two requests has, or that have another value. */
export function changedParts(first: string, second: string): string[] {
  const [a, b] = [new Set(first.split(';')), new Set(second.split(';'))];
  const differing = [...a, ...b].filter((entry) => entry !== '' && a.has(entry) !== b.has(entry));
  return [...new Set(differing.map((entry) => entry.slice(0, -DIGEST_LENGTH)))].sort();
}
