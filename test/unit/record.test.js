import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import t from 'tap';
import { decodeRecord, decodeResponse, encodePending, encodeResult } from '../../dist/core/record/format.js';
import { parseRuleSet, ruleSetOf } from '../../dist/core/record/rule-set.js';
import { Sealer } from '../../dist/core/record/sealing.js';
import { DEFAULT_RULES, fingerprint } from '../../dist/fingerprint/index.js';

const identity = { namespace: 'default', key: 'order-1', caller: 'c'.repeat(32), fingerprint: 'f'.repeat(64) };
const facts = {
  rules: '["fp1"]',
  checks: '0123456789ab',
  context: '0011223344556677',
  parts: 'host',
  attempt: '',
  unknownTtl: 86_400_000,
  span: '',
  keyForm: '',
  method: 'POST',
  path: '/v1/charges',
  route: 'café',
  requestId: 'req-1',
  created: 1_800_000_000_000,
  ttl: 86_400_000,
};
const answer = { status: 201, statusText: 'Made', headers: ['X-Name', 'caf\xe9'], body: Buffer.from([0, 10, 255]) };
const clear = new Sealer([]);
const sealer = new Sealer([Buffer.alloc(32, 7)]);
const pending = { ...identity, value: encodePending(facts) };

// Written by the first release. Never regenerate these: stores hold such records.
const FORMAT_1 = {
  pending:
    'AQAAAAAAAEcAAAAAAaMYXFAAAAAFJlwAWyJmcDEiXQowMTIzNDU2Nzg5YWIKMDAxMTIyMzM0NDU1NjY3Nwpob3N0ClBPU1QKL3YxL2NoYXJnZXMKY2Fmw6kKcmVxLTE=',
  unknown:
    'AQEAAAAAAEcAAAAAAaMYXFAAAAAFJlwAWyJmcDEiXQowMTIzNDU2Nzg5YWIKMDAxMTIyMzM0NDU1NjY3Nwpob3N0ClBPU1QKL3YxL2NoYXJnZXMKY2Fmw6kKcmVxLTE=',
  unkept:
    'AQIAyQAAAEcAAAAAAaMYXFAAAAAFJlwAWyJmcDEiXQowMTIzNDU2Nzg5YWIKMDAxMTIyMzM0NDU1NjY3Nwpob3N0ClBPU1QKL3YxL2NoYXJnZXMKY2Fmw6kKcmVxLTE=',
  kept: 'AQMAyQAAAEcAAAAXAaMYXFAAAAAFJlwAWyJmcDEiXQowMTIzNDU2Nzg5YWIKMDAxMTIyMzM0NDU1NjY3Nwpob3N0ClBPU1QKL3YxL2NoYXJnZXMKY2Fmw6kKcmVxLTEAAAAQTWFkZQpYLU5hbWUKY2Fm6QAK/w==',
  sealed:
    'AQQAyQAAAEcAAABDAaMYXFAAAAAFJlwAWyJmcDEiXQowMTIzNDU2Nzg5YWIKMDAxMTIyMzM0NDU1NjY3Nwpob3N0ClBPU1QKL3YxL2NoYXJnZXMKY2Fmw6kKcmVxLTGP2vVL29j+HLnOjuc9d/+qAAAAAAAAAAAAAAAAyn6DAIlJssOfzczRS0tgeLjuw7SkapJNbhVi6QQ7tctS4f4DvjF6',
};

t.test('records of format 1 keep opening', async (t) => {
  const opened = (name) => ({ ...identity, value: Buffer.from(FORMAT_1[name], 'base64') });
  t.strictSame(decodeRecord(opened('pending').value), { state: 'pending', status: 0, hasResponse: false, facts });
  t.strictSame(decodeRecord(opened('unknown').value), { state: 'unknown', status: 0, hasResponse: false, facts });
  t.strictSame(decodeRecord(opened('unkept').value), { state: 'completed', status: 201, hasResponse: false, facts });
  for (const name of ['kept', 'sealed']) {
    t.strictSame(decodeRecord(opened(name).value), { state: 'completed', status: 201, hasResponse: true, facts });
    t.strictSame(decodeResponse(opened(name), sealer), answer);
  }
});

t.test('trailers, and a response whose outcome is unknown, are kept', async (t) => {
  const response = { ...answer, status: 502, trailers: ['grpc-status', '0'] };
  for (const chosen of [clear, sealer]) {
    const value = encodeResult(pending, { state: 'unknown', status: 502, response }, chosen);
    t.strictSame(decodeRecord(value), { state: 'unknown', status: 502, hasResponse: true, facts });
    t.strictSame(decodeResponse({ ...identity, value }, chosen), response);
  }
});

t.test('the rules that 0.1.0 stored give the fingerprints that it gave', async (t) => {
  // Made by that release. Never regenerate these either.
  const vectors = JSON.parse(readFileSync(new URL('../fingerprint/vectors-0.1.0.json', import.meta.url), 'utf8'));
  for (const { rules, text, request, digest, checks } of vectors) {
    const sent = { ...request, body: Buffer.from(request.body, 'latin1') };
    const stored = parseRuleSet(text);
    t.strictSame(stored.fingerprint(sent), { digest, checks }, `${text} ${request.target}`);
    t.equal(stored.former, stored);
    const { former } = ruleSetOf({ ...DEFAULT_RULES, ...rules, ignoreFields: ['csrf'] });
    t.strictSame([former.text, former.fingerprint(sent).digest], [text, digest]);
  }
});

t.test('current rules keep their meaning, in their short form and their long one', async (t) => {
  const headers = { 'content-type': 'application/json', 'api-version': '2', prefer: 'tx=rollback' };
  const request = { method: 'POST', target: '/?t=1&a=2', headers, body: Buffer.from('{"b":1,"a":2}') };
  const stored = {
    '[2,"fp1"]': {},
    '[2,"2"]': { version: '2' },
    '[2,"fp1","raw",10485760,[],[],[]]': { body: 'raw' },
    '[2,"fp1","canonical",10485760,[],[],["t"]]': { ignoreFields: ['t'] },
    '[2,"fp1","canonical",9,["api-version"],["/a"],[]]': { maxBody: 9, headers: ['api-version'], ignore: ['/a'] },
  };
  for (const [text, rules] of Object.entries(stored)) {
    t.strictSame(parseRuleSet(text).fingerprint(request), fingerprint(request, rules));
    t.equal(ruleSetOf({ ...DEFAULT_RULES, ...rules }).text, text);
  }
  for (const text of ['', 'null', '"a"', '[]', '[2]', '[3,"fp1"]', '[2,"fp1","raw"]', '["fp1","raw",9,[],[],["t"]]']) {
    t.throws(() => parseRuleSet(text), text);
  }
});

t.test('any response comes back as it went in', async (t) => {
  const text = fc.string({ unit: fc.integer({ min: 32, max: 255 }).map((code) => String.fromCharCode(code)) });
  const answers = fc.record({
    status: fc.integer({ min: 200, max: 999 }),
    statusText: text,
    headers: fc.array(fc.tuple(text, text)).map((pairs) => pairs.flat()),
    body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  });
  for (const [given, chosen] of await fc.sample(fc.tuple(answers, fc.constantFrom(clear, sealer)), {
    seed: 1,
    numRuns: 100,
  })) {
    const value = encodeResult(pending, { state: 'completed', status: given.status, response: given }, chosen);
    t.strictSame(decodeResponse({ ...identity, value }, chosen), { ...given });
  }
});

t.test('a record that is cut short, or of a newer format, is unreadable and never a shorter response', async (t) => {
  const value = Buffer.from(FORMAT_1.kept, 'base64');
  const open = (bytes) => decodeRecord(bytes) && decodeResponse({ ...identity, value: bytes }, clear);
  for (let length = 0; length < value.length; length++) {
    t.throws(() => open(value.subarray(0, length)), { kind: 'unreadable' });
  }
  t.throws(() => open(Buffer.from([3, ...value.subarray(1)])), { kind: 'unreadable', message: /has format 3/ });
});
