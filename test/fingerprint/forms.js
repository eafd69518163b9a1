// Awkward forms, for checking that real parsers read alike all those that share a digest.
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { createFingerprinter } from '../../dist/fingerprint/index.js';

const PLAIN_NAMES = 'a b c a_b a[b] a[c] a[0] a[1] a[25] a[b][c] a[0][b] a[1][b] a[length] b.c é 名 utf8'.split(' ');
const ODD_NAMES = `A É a.b a+b a%2Bb a,b a%2Cb a[] a[][b] a[][c] a[+] a[b a] [a] a[b]c a[b].c a[00] a['b'] +a a+ .a a..b
  ?a a%00b %EF%BB%BFa %FF %FE % a%3Db a%26b a;b __proto__ a[__proto__] _charset_ a[b][c][d][e][f][g][h]`.split(/\s+/);
const PLAIN_VALUES = ['', '=', '=1', '=2', '=x+y', '=x%2By', '=é', '=x=y', '=x,y', '=%0A', '=%25', '=%26b', '=✓'];
const ODD_VALUES = '=1;b=2 =%zzA =%E9A =%C3 =% =x]=y =%26%2310003%3B =x#y =iso-8859-1'.split(' ');

const mostly = (usual, odd) =>
  fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...usual) }, { weight: 1, arbitrary: fc.constantFrom(...odd) });
const field = fc.tuple(mostly(PLAIN_NAMES, [...ODD_NAMES, '']), mostly(PLAIN_VALUES, ODD_VALUES));
const fields = fc.array(
  field.map((parts) => Buffer.from(parts.join('')).toString('latin1')),
  { minLength: 2, maxLength: 4 },
);

/** Escapes or unescapes some of the bytes, with no regard for what that does to the meaning. */
function respelled(form, choices) {
  let at = 0;
  return form.replace(/%[\da-f]{2}|[^&]/gi, (token) => {
    const choice = choices[at++ % choices.length];
    if (choice > 1) return token;
    if (token.length === 3) return choice ? token.toLowerCase() : unescape(token);
    return token === '+' && choice ? '%20' : `%${token.charCodeAt(0).toString(16).padStart(2, '0')}`;
  });
}

const variants = fields.chain((list) => {
  const order = fc.shuffledSubarray(list, { minLength: list.length });
  const choices = fc.oneof(fc.constant([2]), fc.array(fc.nat(12), { minLength: 20, maxLength: 20 }));
  const variant = fc.tuple(order, choices).map(([shuffled, chosen]) => respelled(shuffled.join('&'), chosen));
  return fc.array(variant, { minLength: 8, maxLength: 8 });
});

const fingerprint = createFingerprinter();
const headers = { 'content-type': 'application/x-www-form-urlencoded' };
const REQUESTS = {
  form: (text) => ({ method: 'POST', target: '/', headers, body: Buffer.from(text, 'latin1') }),
  query: (text) => ({ method: 'POST', target: `/?${text}`, headers: {}, body: Buffer.alloc(0) }),
};

/** Eight orders and spellings each of `numRuns` forms. A character is a byte. */
export async function awkwardForms(numRuns) {
  const many = Array.from({ length: 1001 }, (_, at) => `f${at}=1`);
  return [...(await fc.sample(variants, { seed: 12, numRuns })).flat(), many.join('&'), many.toReversed().join('&')];
}

/** Forms whose names are put together from a few pieces, so that many nearly collide, and some at the limits. */
export async function assembledForms(numRuns, seed = 17) {
  const words = 'a A b ab a_b a.b a+b a%20+b 0 00 01 1 10 ss ß ſ S é %C3%89 \\ \uffff 😀 %25 %3D prefix'.split(' ');
  const marks = `[ ] %5B %5d . + , %2C ' " ? { < %00 %1f %2b %7F %7E %EF%BB%BF utf8 _charset_`.split(' ');
  const word = mostly(words, marks);
  const name = fc
    .tuple(word, fc.array(word, { maxLength: 2 }), mostly([''], [...marks, 'a']))
    .map(([first, inner, last]) => `${first}${inner.map((one) => `[${one}]`).join('')}${last}`);
  const text = fc
    .array(fc.tuple(name, mostly(PLAIN_VALUES, ['=utf-8', '=%5D=', '=%4'])), { minLength: 2, maxLength: 4 })
    .map((list) => list.map((parts) => parts.join('')).join('&'));
  const atLimits = [
    ...[32, 33].map((depth) => `b${'[x]'.repeat(depth)}&a`),
    ...[256, 257].map((length) => `${'b'.repeat(length)}&a`),
    ...['ΐ'.repeat(128), 'utf8', 'utf8=', '_charset_=utf-8', '_charset_=Utf-8'].map((last) => `\uffff&${last}`),
    Array.from({ length: 1000 }, (_, at) => `item[${(at * 7) % 300}]=${at}`).join('&'),
  ];
  return [...(await fc.sample(text, { seed, numRuns })), ...atLimits].map((form) =>
    Buffer.from(form).toString('latin1'),
  );
}

/** Lists of two or more different texts that share a digest as a `form` or as a `query`. */
export async function groupsThatMatch(place, numRuns) {
  const groups = new Map();
  for (const text of new Set(await awkwardForms(numRuns))) {
    // A target cannot hold these.
    if (place === 'query' && /[^!-~\x80-\xff]/.test(text)) continue;
    const { digest } = fingerprint(REQUESTS[place](text));
    groups.set(digest, [...(groups.get(digest) ?? []), text]);
  }
  return [...groups.values()].filter((group) => group.length > 1);
}

/** The first pairs within a group that `read` tells apart. The order of an object's members does not count. */
export function disagreements(groups, read) {
  const pairs = groups.flatMap(([first, ...others]) => others.map((other) => [first, other]));
  return pairs.filter(([first, other]) => !isDeepStrictEqual(read(first), read(other))).slice(0, 5);
}
