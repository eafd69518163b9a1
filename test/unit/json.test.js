import canonicalize from 'canonicalize';
import * as fc from 'fast-check';
import t from 'tap';
import { createValueReader } from '../../dist/fingerprint/values.js';
import { seededRandom } from '../fingerprint/bodies.js';
import { createMutants } from '../fingerprint/mutants.js';
import { actualJson, expectedJson } from '../fingerprint/oracle.js';

const documents = fc.jsonValue({ maxDepth: 4, stringUnit: 'binary' });
const holds = (t, ...property) => t.resolves(fc.assert(fc.property(...property), { seed: 1, numRuns: 400 }));

/** Another text for the same value: members shuffled, spaces added, characters escaped, numbers padded. */
function respell(value, draw) {
  const space = () => ['', '', ' ', '\r\n\t'][draw(4)];
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const letter = (char) => (draw(3) === 0 ? char.split('').map(escaped).join('') : JSON.stringify(char).slice(1, -1));
  const write = (inner) => space() + respell(inner, draw) + space();
  if (typeof value === 'string') return `"${Array.from(value, letter).join('')}"`;
  if (typeof value === 'number' && draw(2) === 0) return value.toExponential().replace('e', draw(2) ? 'E' : 'e');
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(write).join()}]`;
  const members = [];
  for (const [name, inner] of Object.entries(value)) {
    members.splice(draw(members.length + 1), 0, `${write(name)}:${write(inner)}`);
  }
  return `{${members.join()}}`;
}

/** Every document that differs from `value` in one value. */
function variants(value) {
  if (typeof value === 'string') return [`${value} `, [value]];
  if (typeof value === 'number') return [value === 0 ? 5e-324 : -value, String(value)];
  if (value === null || typeof value === 'boolean') return [!value, String(value)];
  const replaced = (name, inner) => (Array.isArray(value) ? value.with(name, inner) : { ...value, [name]: inner });
  return Object.entries(value).flatMap(([name, inner]) => variants(inner).map((other) => replaced(name, other)));
}

t.test('where nothing is lossy, the text is that of canonicalize(JSON.parse())', async (t) => {
  await holds(
    t,
    documents,
    (value) => actualJson(JSON.stringify(value)) === canonicalize(JSON.parse(JSON.stringify(value))),
  );
});

t.test('reordering, respacing and re-escaping change nothing', async (t) => {
  await holds(
    t,
    documents,
    fc.nat(),
    (value, seed) => actualJson(respell(value, seededRandom(seed))) === canonicalize(value),
  );
});

t.test('changing any value changes the text', async (t) => {
  const text = (value) => actualJson(JSON.stringify(value));
  await holds(t, documents, (value) => variants(value).every((other) => text(other) !== text(value)));
});

t.test('neighbouring integers of any size stay apart', async (t) => {
  await holds(t, fc.bigInt(), (number) => actualJson(`[${number}]`) !== actualJson(`[${number + 1n}]`));
  await holds(t, fc.bigInt(2n ** 52n, 2n ** 64n), (number) => actualJson(`${number}`) === `${number}`);
});

t.test('random and damaged texts get the verdict of JSON.parse, and the right text', async (t) => {
  const cases = Array.from({ length: 5000 }, createMutants(1));
  const wrong = cases.filter(({ body, ignore }) => actualJson(body, ignore) !== expectedJson(body, ignore));
  t.same(wrong.slice(0, 3), []);
  const accepted = cases.filter(({ body }) => actualJson(body) !== undefined).length;
  t.ok(accepted > 1000 && accepted < 4000, 'both verdicts are common');
});

t.test('text that is not quite JSON has no canonical form', async (t) => {
  const numbers = ['-', '01', '-01', '1.', '.5', '+1', '1e', '1e+', '0x10', '1.e1', '1 2'];
  const strings = ['"', '"\\', '"\\"', '"\\u12"', '"\\u0041', '"\\x41"', '"\t"', '"\\u0041\n"', "'a'"];
  const others = ['', ' ', 'tru', 'fals', 'falsy', 'True', 'null\0', '[1,]', '[,]', '[1}', '{"a"}', '{"a":1]', '{a:1}'];
  for (const text of [...numbers, ...strings, ...others]) t.equal(actualJson(text), undefined, JSON.stringify(text));
});

t.test('what an earlier, longer body left in memory does not complete a short one', async (t) => {
  const whole = '{"b":[false,12.5e3,"\\u00e9\\n"],"a":true}';
  for (let length = 0; length < whole.length; length++) {
    actualJson(whole);
    t.equal(actualJson(whole.slice(0, length)), undefined);
  }
});

t.test('a repeated name is found wherever it stands, in objects of every width', async (t) => {
  await holds(t, fc.integer({ min: 1, max: 400 }), fc.nat(), (width, seed) => {
    const draw = seededRandom(seed);
    const members = Array.from({ length: width }, (_, at) => `"id_${draw(30)}_${at}":0`);
    const repeated = members.toSpliced(draw(width + 1), 0, members[draw(width)]);
    return actualJson(`{${members.join()}}`) !== undefined && actualJson(`{${repeated.join()}}`) === undefined;
  });
});

t.test('a huge number or exponent keeps its value', async (t) => {
  const zeros = '0'.repeat(200_000);
  t.equal(actualJson(`1.${zeros}`), '1');
  t.equal(actualJson(`1e${zeros}2`), '100');
  t.equal(actualJson(`0.${zeros}1e200001`), '1');
  t.equal(actualJson(`1${zeros}e-200000`), '1');
  for (const kept of [`1${zeros}`, `1.${zeros}1`, `1e1${zeros}`, `1e-1${zeros}`]) t.ok(actualJson(kept) === kept);
});

t.test('ignoring any set of members leaves valid JSON with the others', async (t) => {
  const body = '{"c":{"z":1,"y":{"n":1,"m":2}},"a":[{"k":1}],"b":2}';
  await holds(t, fc.subarray(['/a', '/b', '/c', '/c/y', '/c/z', '/c/y/m', '/c/y/n', '/a/0', '/a/0/k']), (ignore) => {
    return actualJson(body, ignore) === expectedJson(body, ignore);
  });
  t.equal(actualJson(body, ['/a', '/b', '/c']), '{}');
});

t.test('a number gets the spelling of its double at every exponent, wherever its point is', async (t) => {
  const mantissas = [
    '1',
    '-0.0012',
    '120',
    '-12.50',
    '0.0',
    '9.99999999999999',
    '-123456789012345',
    '1.234567890123456',
  ];
  const numbers = mantissas.flatMap((mantissa) => Array.from({ length: 700 }, (_, at) => `${mantissa}e${at - 350}`));
  t.same(
    numbers.filter((number) => actualJson(`[${number},1]`) !== expectedJson(`[${number},1]`)),
    [],
  );
});

t.test('very wide objects are ordered, with members that are themselves reordered or ignored', async (t) => {
  const values = ['0', '{"b":0,"a":{"d":1,"c":2}}', '[{"a":1e2}]'];
  const members = Array.from({ length: 66_000 }, (_, at) => `"é${(at * 7919) % 66_000}\\n":${values[at % 3]}`);
  const body = `{"z":{${members.join()}},"a":1}`;
  const ignore = ['/z/é0\n', '/z/é7919\n/b', '/z/é15838\n/0/a'];
  t.ok(actualJson(body, ignore) === expectedJson(body, ignore));
  for (const at of [1, 40_000]) t.equal(actualJson(`{${members[at]},${members.join()}}`), undefined, 'a repeated name');
  const found = createValueReader(['/z/é7919\n/a/c'], 0)({ headers: {}, body: Buffer.from(body) });
  t.same(found, { kind: 'found', values: ['2'] });
});
