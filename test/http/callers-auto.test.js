// Honest retries that differ from their first attempt, under the defaults and under a tuned `auto`.
import { hash, randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import t from 'tap';
import { createAutoCaller } from '../../dist/core/caller/auto.js';
import { CHARGE } from '../support/client.js';
import { startRedis } from '../support/redis.js';
import { startSidecar } from '../support/sidecar.js';
import { answerCreated, startUpstream } from '../support/upstream.js';

const redis = await startRedis(t);
const upstream = await startUpstream(t);
const sidecar = await startSidecar(t, {
  upstream: upstream.url,
  store: redis.url,
  routes: [
    { path: '/tuned', caller: { auto: { ignoreHeaders: ['X-Unique-ID', 'x-device-*'], cookies: ['session'] } } },
    { path: '/cookieless', caller: { auto: { cookies: [] } } },
    { path: '/ignoring', fingerprint: { ignoreFields: ['csrf_token', 'timestamp'] } },
  ],
});
t.afterEach(() => {
  upstream.handle = answerCreated;
});

const REPLAY = { status: 201, replayed: true };
const CHANGED = { status: 409, code: 'idempotency_caller_changed' };
const MISMATCH = { status: 422, code: 'idempotency_key_payload_mismatch' };
const TOKEN = { authorization: 'Bearer a' };
const form = (body, path) => ({ path, body, headers: { 'content-type': 'application/x-www-form-urlencoded' } });
const at = (path, ...headerSets) => headerSets.map((headers) => ({ path, headers }));
const withHeaders = (...headerSets) => at(undefined, ...headerSets);

/** The first request, the second, and what the second gets. */
const PAIRS = {
  'a new signature and nonce': [
    { headers: { authorization: 'HMAC shop:aa' }, body: '{"nonce":1}' },
    { headers: { authorization: 'HMAC shop:bb' }, body: '{"nonce":2}' },
    CHANGED,
  ],
  'one more cookie and a new time in the body': [
    { headers: { ...TOKEN, cookie: 'sid=1' }, body: '{"sent_at":1}' },
    { headers: { ...TOKEN, cookie: 'sid=1; seen=1' }, body: '{"sent_at":2}' },
    CHANGED,
  ],
  'another Origin': [...withHeaders({ origin: 'https://a.example' }, { origin: 'https://b.example' }), CHANGED],
  'the real write after a dry run': [...withHeaders({ prefer: 'tx=rollback' }, {}), MISMATCH],
  'another SOAP action': [...withHeaders({ soapaction: 'Quote' }, { soapaction: 'Buy' }), MISMATCH],
  'another AWS operation': [...withHeaders({ 'x-amz-target': 'Db.Put' }, { 'x-amz-target': 'Db.Delete' }), MISMATCH],
  'form fields in another order': [form('qty=2&tag[x]=1&tag[y]=2'), form('tag%5By%5D=2&qty=2&tag[x]=1'), REPLAY],
  'a query in another order': [{ path: '/v1/charges?b=1&a=2' }, { path: '/v1/charges?a=2&b=1' }, REPLAY],
  'a new CSRF field': [form('qty=2&csrf_token=1'), form('qty=2&csrf_token=2'), MISMATCH],
  'a new CSRF field that is ignored': [
    form('qty=2&csrf_token=1', '/ignoring'),
    form('qty=2&csrf_token=2', '/ignoring'),
    REPLAY,
  ],
  'a new timestamp that is ignored': [{ path: '/ignoring?timestamp=1' }, { path: '/ignoring?timestamp=2' }, REPLAY],
  'cookies in another order': [...withHeaders({ cookie: 'sid=1; lang=en' }, { cookie: 'lang=en; sid=1' }), REPLAY],
  'two cookies of one name in another order': [...withHeaders({ cookie: 'a=1; a=2' }, { cookie: 'a=2; a=1' }), CHANGED],
  'a header that Connection names': [...withHeaders(TOKEN, { ...TOKEN, connection: 'X-Hop', 'x-hop': '1' }), REPLAY],
  'a credential that Connection names': [...withHeaders(TOKEN, { ...TOKEN, connection: 'authorization' }), CHANGED],
  'ignored headers and unlisted cookies': [
    ...at(
      '/tuned',
      { 'x-unique-id': '1', 'x-device-battery': '80', cookie: 'session=a; _1f3c2=one' },
      { 'x-unique-id': '2', 'x-device-battery': '79', cookie: '_1f3c2=two; session=a' },
    ),
    REPLAY,
  ],
  'another listed cookie': [...at('/tuned', { cookie: 'session=a' }, { cookie: 'session=b' }), CHANGED],
  'a listed cookie after a comma': [
    ...at('/tuned', { cookie: 'x=1, session=a' }, { cookie: 'x=1, session=b' }),
    CHANGED,
  ],
  'a credential that fits an ignored prefix': [
    ...at('/tuned', { 'x-device-token': 'a' }, { 'x-device-token': 'b' }),
    CHANGED,
  ],
  'any cookies where none counts': [...at('/cookieless', TOKEN, { ...TOKEN, cookie: 'sid=1' }), REPLAY],
};

for (const [name, [first, second, expected]] of Object.entries(PAIRS)) {
  t.test(`${name}: ${expected.code ?? 'a replay'}`, async (t) => {
    const key = randomUUID();
    const { json } = await sidecar.send({ key, ...first });
    const response = await sidecar.send({ key, ...second });
    t.has(response, expected);
    t.equal(response.text.includes(json.id), expected === REPLAY, 'only a replay shows the first response');
    t.equal(upstream.executions(key), 1);
  });
}

t.test('a key that a gateway repeated is the same key', async (t) => {
  for (const forms of [
    ['K', 'K, K', 'K,K'],
    ['K, K', 'K', 'K, K'],
  ]) {
    const [key, before] = [randomUUID(), upstream.ledger.length];
    const replayed = [];
    for (const each of forms) replayed.push((await sidecar.send({ key: each.replaceAll('K', key) })).replayed);
    t.same([replayed, upstream.ledger.length - before], [[false, true, true], 1]);
  }
});

t.test('two keys, or one that the client failed to make, never reach the upstream', async (t) => {
  const before = upstream.ledger.length;
  t.match(await sidecar.send({ key: 'one, two' }), { status: 400, code: 'idempotency_key_invalid' });
  t.match(await sidecar.send({ key: 'undefined' }), { status: 400, json: { detail: 'failed to make a key' } });
  t.equal(upstream.ledger.length, before);
});

t.test('a status that asks for another attempt frees the key', async (t) => {
  const gzipped = { body: gzipSync(CHARGE), headers: { 'content-encoding': 'gzip' } };
  for (const status of [307, 308, 401, 403, 405, 411, 413, 414, 415, 417, 421, 425, 426, 428, 429, 431]) {
    const key = randomUUID();
    upstream.handle = (_, res) => res.writeHead(status).end();
    t.equal((await sidecar.send({ key, ...(status === 415 && gzipped) })).status, status);
    upstream.handle = answerCreated;
    t.has(await sidecar.send({ key }), { status: 201, replayed: false }, `after ${status}`);
  }
});

const REDIRECTS = {
  'a 307 to another path': [307, { path: '/orders' }, { path: '/orders/' }],
  'a 308 to another query': [308, { path: '/orders' }, { path: '/orders?region=eu' }],
  'a 308 to another host name': [308, ...at('/orders', { host: 'shop.example' }, { host: 'www.shop.example' })],
};

for (const [name, [status, from, to]] of Object.entries(REDIRECTS)) {
  t.test(`after ${name}, a retry from the first URL ends in the replay`, async (t) => {
    const key = randomUUID();
    const send = (request, token = TOKEN) =>
      sidecar.send({ key, ...request, headers: { ...request.headers, ...token } });
    const location = `//${to.headers?.host ?? 'shop.example'}${to.path}`;
    upstream.handle = (_, res) => res.writeHead(status, { location }).end();
    await send(from);
    upstream.handle = answerCreated;
    const first = await send(to);
    t.has(await send(from), { status, headers: { location } });
    t.has(await send(to), { ...REPLAY, text: first.text });
    t.has(await send({ ...from, body: '{"amount":1}' }), MISMATCH);
    t.has(await send(from, { authorization: 'Bearer b' }), CHANGED);
    t.equal(upstream.executions(key), 2, 'one redirect and one run');
  });
}

/** What the log line and the response say has changed. */
async function refusalOf(first, second) {
  const key = randomUUID();
  await sidecar.send({ key, headers: first });
  const response = await sidecar.send({ key, headers: second });
  return { response, line: await sidecar.logLine((line) => line.idempotency_key === key && line.status === 409) };
}

t.test('a refusal names exactly the headers that changed', async (t) => {
  const same = { ...TOKEN, host: 'shop.example', 'x-app': '1', cookie: 'sid=1' };
  const { response, line } = await refusalOf(
    { ...same, 'x-unique-id': '1', 'x-gone': '1', 'x-request-id': '1' },
    { ...same, 'x-unique-id': '2', 'x-new': '1', 'x-request-id': '2' },
  );
  const changed = ['x-gone', 'x-new', 'x-unique-id'];
  t.strictSame([line.changed, response.json.changed], [changed, changed]);
  t.match(response.json.detail, 'x-gone, x-new, x-unique-id.');
});

t.test('under other credentials, only the log names what changed', async (t) => {
  const { response, line } = await refusalOf(
    { ...TOKEN, 'x-unique-id': '1', cookie: 'sid=1; _1f3c2=one; _ga=1' },
    { ...TOKEN, 'x-unique-id': '2', cookie: 'sid=1; _1f3c2=two; _ga=2' },
  );
  t.strictSame(line.changed, ['cookie:_1f3c2', 'x-unique-id']);
  t.notMatch(response.text, /_1f3c2|x-unique-id/);
});

t.test('a token that is sent as a bare cookie is not taken for a name', async (t) => {
  const { line } = await refusalOf({ cookie: 'aHVudGVyMmh1bnRlcjI=' }, { cookie: 'aHVudGVyM2h1bnRlcjM' });
  t.strictSame(line.changed, ['cookie:']);
});

t.test('a key that two callers share runs for each, and is logged and counted', async (t) => {
  const key = 'order-1001';
  await sidecar.send({ key, headers: TOKEN });
  const other = await sidecar.send({ key, headers: { authorization: 'Bearer b' }, body: '{"amount":1}' });
  t.has(other, { status: 201, replayed: false });
  t.has(await sidecar.logLine((line) => line.outcome === 'shared_key'), { idempotency_key: key });
  t.equal(await sidecar.metric('idempotency_requests_total', { outcome: 'shared_key' }), 1);
});

t.test('nothing in the log or the metrics can be computed from a guessed credential', async (t) => {
  const headers = { authorization: 'Basic YWRtaW46YWRtaW4=' };
  const idOn = async (each) => {
    await each.send({ key: 'guess', headers });
    await each.send({ key: 'guess', headers, body: '{}' });
    return (await each.logLine((line) => line.idempotency_key === 'guess' && line.status === 422)).credential_id;
  };
  t.not(
    await idOn(sidecar),
    await idOn(await startSidecar(t, { upstream: upstream.url })),
    'each store has its own ids',
  );
  const published = JSON.stringify(sidecar.logs) + (await sidecar.metrics());
  const digests = [createAutoCaller([])({ headers }).id, hash('sha256', headers.authorization)];
  for (const digest of digests) t.notOk(published.includes(digest.slice(0, 10)));
});

t.test('whatever headers and cookies differ, two requests with one random key never both run', async (t) => {
  const value = fc.stringMatching(/^[a-c1-3=, ]{0,4}$/).map((text) => text.trim());
  const known = `authorization x-api-key stripe-account x-csrf-token x-unique-id x-request-id origin prefer user-agent
    x-forwarded-host x-device-token x-device-os`.split(/\s+/);
  const name = fc.oneof(fc.constantFrom(...known), fc.stringMatching(/^x-[a-z_-]{1,12}$/));
  const cookie = fc.tuple(fc.constantFrom('session', 'sid', 'lang', '_ga', 'AWSALB', '_gateway_session', ''), value);
  const request = fc
    .record({
      headers: fc.dictionary(name, value, { maxKeys: 4 }),
      cookies: fc.array(cookie, { maxLength: 3 }),
      connection: fc.constantFrom('keep-alive', 'authorization', 'cookie, x-unique-id'),
      path: fc.constantFrom('/v1/charges', '/tuned', '/cookieless'),
      body: fc.constantFrom('{"nonce":1}', '{"nonce":2}'),
    })
    .map(({ headers, cookies, connection, ...rest }) => ({
      ...rest,
      headers: { ...headers, connection, cookie: cookies.map((pair) => pair.join('=')).join('; ') },
    }));
  // Shrinking repeats a case, so each try makes its own key.
  const keyMaker = fc.constantFrom(
    randomUUID,
    () => `order-${randomUUID()}`,
    () => `a1${hash('md5', randomUUID())}`,
  );
  const runsOnce = fc.property(keyMaker, request, request, fc.boolean(), async (makeKey, one, other, isRace) => {
    const key = makeKey();
    const first = sidecar.send({ key, ...one });
    if (!isRace) await first;
    await Promise.all([first, sidecar.send({ key, ...other })]);
    return upstream.executions(key) === 1;
  });
  await t.resolves(fc.assert(runsOnce, { seed: 1, numRuns: 250 }));
});
