import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import t from 'tap';
import { makeCertificates } from '../support/certificates.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';

const users = new Map(Object.entries({ old: 'one', new: 'one', other: 'two', doomed: 'three' }));

function judge({ headers }, res) {
  const user = users.get(headers.authorization?.replace('Bearer ', ''));
  if (user) res.writeHead(204, { 'x-user-id': user }).end();
  else res.writeHead(401, { 'www-authenticate': 'Bearer realm="shop"' }).end('Sign in again.');
}

const upstream = await startUpstream(t);
const auth = await startUpstream(t, judge);
const forwardAuth = { url: `${auth.url}/check`, headers: ['X-User-Id'] };
const sidecar = await startSidecar(t, {
  upstream: upstream.url,
  defaults: { caller: { forwardAuth } },
  routes: [{ path: '/hasty', caller: { forwardAuth: { ...forwardAuth, timeout: '300ms' } } }],
});
t.afterEach(() => {
  auth.handle = judge;
});

const send = (key, token, { headers, ...rest } = {}) =>
  sidecar.send({ key, headers: { authorization: `Bearer ${token}`, ...headers }, ...rest });

t.test('a refreshed token gets its replay, and another user their own response', async (t) => {
  const first = await send('order-1001', 'old');
  t.match(await send('order-1001', 'other'), { status: 201, replayed: false });
  t.match(await send('order-1001', 'new'), { replayed: true, text: first.text });
  t.equal(upstream.executions('order-1001'), 2);
});

t.test('an auth service that offers HTTP/2 over TLS is understood', async (t) => {
  const { caFile, server: identity } = makeCertificates();
  const server = createSecureServer({ ...identity, allowHTTP1: true }, judge).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => void server.close());
  const caller = { forwardAuth: { ...forwardAuth, url: `https://127.0.0.1:${server.address().port}/check` } };
  const env = { NODE_EXTRA_CA_CERTS: caFile };
  const own = await startSidecar(t, { upstream: upstream.url, defaults: { caller } }, { env });
  for (const [token, replayed] of Object.entries({ old: false, other: false, new: true })) {
    t.has(await own.send({ key: 'tls', headers: { authorization: `Bearer ${token}` } }), { status: 201, replayed });
  }
  t.equal(upstream.executions('tls'), 2);
});

t.test("a revoked token gets the auth service's refusal in place of its replay", async (t) => {
  t.equal((await send('revoked', 'doomed')).status, 201);
  users.delete('doomed');
  t.match(await send('revoked', 'doomed'), {
    status: 401,
    text: 'Sign in again.',
    headers: { 'www-authenticate': 'Bearer realm="shop"' },
  });
  auth.handle = (_, res) => res.writeHead(403, { 'x-user-id': 'three' }).end('Suspended.');
  t.match(await send('revoked', 'doomed'), { status: 403, text: 'Suspended.' });
  t.equal(upstream.executions('revoked'), 1);
});

t.test('the check describes the real request, whatever the client claims', async (t) => {
  const forged = [
    'x-user-id',
    'x_user_id',
    'x-forwarded-uri',
    'x-forwarded-method',
    'x-original-url',
    'x_original_uri',
  ];
  const misleading = ['if-none-match', 'range', 'x-http-method-override'];
  const headers = Object.fromEntries([...forged, ...misleading].map((name) => [name, 'forged']));
  await send('described', 'old', { method: 'PUT', path: '/v1/orders?x=1', headers: { ...headers, cookie: 'a=b' } });
  const check = auth.ledger.at(-1);
  t.match(check, { method: 'GET', url: '/check', body: { length: 0 } });
  t.has(check.headers, { 'x-forwarded-method': 'PUT', 'x-forwarded-uri': '/v1/orders?x=1', cookie: 'a=b' });
  t.notOk(check.rawHeaders.includes('forged'));
});

t.test('a service that echoes headers cannot be made to name another user', async (t) => {
  await send('echo', 'old');
  auth.handle = ({ rawHeaders }, res) => res.writeHead(200, rawHeaders).end();
  const answer = await send('echo', 'other', { headers: { 'x-user-id': 'one' } });
  t.match(answer, { status: 401, code: 'idempotency_caller_unidentified' });
});

const named = { 'x-user-id': 'one' };
const FAULTS = {
  'is silent': () => {},
  'never ends its answer': (_, res) => res.writeHead(200, named).write('x'),
  fails: (_, res) => res.writeHead(500, named).end(),
  redirects: (_, res) => res.writeHead(302, { ...named, location: '/elsewhere' }).end(),
  'answers at huge length': (_, res) => res.writeHead(200, named).end(Buffer.alloc(2 ** 20)),
  'hangs up': (_, res) => res.destroy(),
};

for (const [fault, handle] of Object.entries(FAULTS)) {
  t.test(`while the service ${fault}, nothing runs or replays, and the key stays free`, async (t) => {
    const [used, fresh] = [`used: ${fault}`, `fresh: ${fault}`];
    await send(used, 'old');
    auth.handle = handle;
    for (const key of [used, fresh]) {
      t.match(await send(key, 'old', { path: '/hasty' }), { status: 503, code: 'idempotency_auth_unavailable' });
    }
    t.equal(upstream.executions(fresh), 0);
    auth.handle = judge;
    t.match(await send(fresh, 'old'), { status: 201, replayed: false });
    t.same(new Set(auth.ledger.map(({ url }) => url)), new Set(['/check']));
  });
}

t.test('a request with no key is left to the upstream', async (t) => {
  const checks = auth.ledger.length;
  t.equal((await send(undefined, 'nobody')).status, 201);
  t.equal(auth.ledger.length, checks);
});
