import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import t from 'tap';
import { createBodyKeyReader, isRandomKey, keyFromHeaders, parseKey } from '../../dist/core/message/key.js';

const INVALID = { code: 'idempotency_key_invalid' };
const MISSING = { code: 'idempotency_key_missing' };
const holds = (t, property) => t.resolves(fc.assert(property, { seed: 1, numRuns: 500 }));

t.test('every key is the same key when quoted', async (t) => {
  const quote = (key) => `"${key.replace(/["\\]/g, '\\$&')}"`;
  const keys = fc.string({ minLength: 1, maxLength: 255, size: 'max' });
  await holds(
    t,
    fc.property(keys, (key) => parseKey(quote(key)) === key && (key[0] === '"' || parseKey(key) === key)),
  );
  t.equal(parseKey(quote('"'.repeat(255))), '"'.repeat(255));
});

t.test('what is not a key is refused', async (t) => {
  for (const line of [
    '',
    '""',
    'k'.repeat(256),
    'caf\xe9',
    'a\tb',
    'a\x7f',
    '"a',
    '"a"b"',
    '"a\\b"',
    '"a";p=1',
    '"a", "b"',
  ]) {
    t.match(parseKey(line), INVALID, JSON.stringify(line.slice(0, 12)));
  }
});

t.test('a request may repeat its key but not have two', async (t) => {
  const read = (lines) => {
    const headers = Object.fromEntries(Object.entries(lines).map(([name, values]) => [name, values.join(', ')]));
    return keyFromHeaders({ headers }, ['one', 'two']);
  };
  t.equal(read({ other: ['k'] }), undefined);
  t.equal(read({ one: ['k', '"k"'], two: ['k'] }), 'k');
  t.equal(read({ two: ['"a, b"'] }), 'a, b');
  for (const joined of ['k, k', 'k,k', '"k" ,k,\tk']) t.equal(read({ one: [joined] }), 'k', joined);
  t.equal(read({ one: ['"a,\\"b", "a,\\"b"'] }), 'a,"b');
  for (const joined of ['a, b', 'a,b', 'k,', ',k', '"k"x, k', '"k, k'])
    t.match(read({ two: [joined] }), INVALID, joined);
  t.match(read({ one: ['a', 'b'] }), INVALID);
  t.match(read({ one: ['k'], two: ['K'] }), INVALID);
  t.match(read({ one: ['k', ''] }), INVALID);
});

t.test('a key that a client failed to make is refused', async (t) => {
  const failures = [
    'undefined',
    'NULL',
    'None',
    'nil',
    'NaN',
    '[object Object]',
    '"null"',
    'null, null',
    '{{$guid}}',
    '${key}',
    'order-{{id}}',
    '00000000-0000-0000-0000-000000000000',
  ];
  const read = (key) => keyFromHeaders({ headers: { key } }, ['key']);
  for (const key of failures) t.match(read(key), { ...INVALID, reason: /failed to make a key/ }, key);
  for (const key of ['nullable', 'nan-1', '0', '{a}', '$1', '00000000-0000-0000-0000-000000000001'])
    t.equal(read(key), key);
});

t.test('a key is random if it holds a UUID, or 20 letters and digits in a row', async (t) => {
  const random = [
    '3F2504E0-4F89-41D3-9A0C-0305E82C3301',
    'pay:3f2504e0-4f89-41d3-9a0c-0305e82c3301:1',
    'evt_1NG8Du2eZvKYlo2CUI79',
  ];
  const chosen = ['order-1001', '1'.repeat(30), 'a'.repeat(30), 'a1'.repeat(9).concat('a-1')];
  t.same([...random, ...chosen].filter(isRandomKey), random);
});

const readPair = createBodyKeyReader(['/a', '/b'], 1024);
const keyOf = (text) => readPair({ headers: {} }, Buffer.from(text));

t.test("a body's values can be read back from its key, so no two bodies share one by accident", async (t) => {
  const part = fc.string({
    unit: fc.constantFrom('a', ',', '%', '2', 'C', 'é', '😀', '\n', ' '),
    minLength: 1,
    maxLength: 8,
  });
  const isReversible = (a, b) => {
    const parts = keyOf(JSON.stringify({ a, b })).split(',').map(decodeURIComponent);
    return parts.length === 2 && parts[0] === a && parts[1] === b;
  };
  await holds(t, fc.property(part, part, isReversible));
});

t.test('a key from a body keeps every digit, however the body is written', async (t) => {
  t.equal(keyOf('{"a":7200000000000000001,"b":"x"}'), '7200000000000000001,x');
  t.equal(keyOf('\ufeff{ "b": "\\u0078",\r\n "a": 1.0 }'), '1,x');
  t.equal(readPair({ headers: { 'content-encoding': 'gzip' } }, gzipSync('{"a":1,"b":"x"}')), '1,x');
});

t.test('a body with no clear key is refused', async (t) => {
  for (const text of ['', 'a=1', '{"a":1}']) t.match(keyOf(text), MISSING, text);
  for (const b of ['null', '{}', '""', '1,"b":2', '"\\ud800"', `"${'x'.repeat(255)}"`]) {
    t.match(keyOf(`{"a":1,"b":${b}}`), INVALID, b.slice(0, 12));
  }
});
