// An upstream that speaks HTTP/2: what was not sent stays proved, and nothing is sent twice.
import { once } from 'node:events';
import { request } from 'node:http';
import { constants } from 'node:http2';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { makeCertificates } from '../support/certificates.js';
import { respondCreated, startHttp2Upstream } from '../support/http2.js';
import { startLink } from '../support/link.js';
import { ask, message, rawClient, rawRequest } from '../support/raw.js';
import { scratchFolder } from '../support/scratch.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';
import { sleep, until } from '../support/wait.js';

const { NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR, NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = constants;
const UNKNOWN = { status: 502, code: 'idempotency_outcome_unknown' };
const NOT_SENT = { status: 503, code: 'upstream_unreachable' };

const upstream = await startHttp2Upstream(t, undefined, {
  settings: { maxConcurrentStreams: 4, maxHeaderListSize: 8192 },
});
const sidecar = await startSidecar(t, { upstream: { url: upstream.url, http2: true, idleTimeout: '1s' } });
t.beforeEach(() => Object.assign(upstream, { handle: respondCreated, onStream: undefined }));

await t.test('a request from HTTP/1 keeps its target, host and headers', async (t) => {
  const headers = [
    'User-Agent: a',
    'User-Agent: b',
    'X-Note: caf\xe9',
    'Connection: x-hop',
    'X-Hop: 1',
    'TE: trailers',
  ];
  t.equal((await ask(sidecar.port, rawRequest({ target: '/a%2Fb?c', headers, body: 'pay' }))).status, 201);
  const expected = { ':path': '/a%2Fb?c', ':authority': 'api.test', 'user-agent': 'a, b', 'x-note': 'caf\xe9' };
  t.has(upstream.ledger.at(-1).headers, { ...expected, te: 'trailers', 'x-hop': undefined, host: undefined });
  await ask(sidecar.port, message('GET http://api.test?c HTTP/1.0'));
  t.has(upstream.ledger.at(-1).headers, { ':path': '/?c', ':authority': 'api.test' });
});

await t.test('more requests than one connection takes go on more connections, not in a queue', async (t) => {
  const held = [];
  upstream.handle = (...request) => held.push(request) === 20 && held.map((each) => respondCreated(...each));
  const responses = await Promise.all(Array.from({ length: 20 }, (_, index) => sidecar.send({ key: `many-${index}` })));
  t.equal(new Set(responses.map(({ json }) => json.id)).size, 20);
  t.has(await sidecar.send({ key: 'many-3' }), { text: responses[3].text, replayed: true });
});

const respondInPart = (stream) => {
  stream.respond({ ':status': 201 }, { waitForTrailers: true });
  return new Promise((resolve) => stream.write('{"id":', () => setTimeout(resolve, 30)));
};
const BREAKS = {
  'a reset with no error': (stream) => stream.close(NGHTTP2_NO_ERROR),
  'a cancellation': (stream) => stream.close(NGHTTP2_CANCEL),
  'a closed session': (stream) => stream.session.destroy(),
  'a GOAWAY with an error': (stream) => stream.session.goaway(NGHTTP2_INTERNAL_ERROR),
  'a GOAWAY that names the stream, with the code of a refusal': (stream) =>
    stream.session.goaway(NGHTTP2_REFUSED_STREAM),
};
for (const [name, cut] of Object.entries(BREAKS)) {
  await t.test(`${name} in mid-call leaves the key unknown`, async (t) => {
    for (const key of [`${name} before`, `${name} during`].map((text) => text.replace(',', ''))) {
      upstream.handle = async (_entry, stream) => {
        if (key.endsWith('during')) await respondInPart(stream);
        cut(stream);
      };
      t.has([await sidecar.send({ key }), await sidecar.send({ key })], [UNKNOWN, UNKNOWN]);
      t.equal(upstream.executions(key), 1);
    }
  });
}

await t.test('a refused stream was not sent, and only the client sends it again', async (t) => {
  let refusals = 0;
  upstream.onStream = (stream) => stream.close(NGHTTP2_REFUSED_STREAM, () => refusals++);
  t.has(await sidecar.send({ key: 'refused' }), NOT_SENT);
  upstream.onStream = undefined;
  t.has(await sidecar.send({ key: 'refused' }), { status: 201, replayed: false });
  t.same([refusals, upstream.executions('refused')], [1, 1]);
});

for (const code of [NGHTTP2_NO_ERROR, NGHTTP2_INTERNAL_ERROR]) {
  await t.test(`a GOAWAY with code ${code} frees only the keys that it leaves out`, async (t) => {
    const upstream = await startHttp2Upstream(t);
    const sidecar = await startSidecar(t, { upstream: { url: upstream.url, http2: true } });
    const taken = new Promise((resolve) => Object.assign(upstream, { handle: (...request) => resolve(request) }));
    const first = sidecar.send({ key: 'taken' });
    const [entry, stream] = await taken;
    upstream.onStream = () => stream.session.goaway(code, stream.id);
    t.has(await sidecar.send({ key: 'left out' }), NOT_SENT);
    if (code === NGHTTP2_NO_ERROR) respondCreated(entry, stream);
    t.has(await first, code === NGHTTP2_NO_ERROR ? { status: 201 } : UNKNOWN);
    Object.assign(upstream, { handle: respondCreated, onStream: undefined });
    t.has(await sidecar.send({ key: 'left out' }), { status: 201, replayed: false });
    t.same([upstream.executions('taken'), upstream.executions('left out')], [1, 1]);
  });
}

await t.test('a connection that drops in mid-call leaves the key unknown', async (t) => {
  const link = await startLink(t, upstream.port);
  const sidecar = await startSidecar(t, { upstream: { url: `http://127.0.0.1:${link.port}`, http2: true } });
  upstream.handle = (_entry, stream) => respondInPart(stream).then(() => link.cut());
  t.has([await sidecar.send({ key: 'dropped' }), await sidecar.send({ key: 'dropped' })], [UNKNOWN, UNKNOWN]);
  t.equal(upstream.executions('dropped'), 1);
});

await t.test(
  "nothing is sent to an upstream that speaks only HTTP/1, or past the upstream's limit on headers",
  async (t) => {
    t.has(await sidecar.send({ key: 'large', headers: { 'x-large': 'x'.repeat(9000) } }), NOT_SENT);
    const old = await startUpstream(t);
    const misled = await startSidecar(t, { upstream: { url: old.url, http2: true } });
    t.has(await misled.send({ key: 'k' }), NOT_SENT);
    t.match(await misled.logLine((line) => line.idempotency_key === 'k'), { cause: /no HTTP\/2 connection/ });
    t.same([old.ledger.length, upstream.executions('large')], [0, 0]);
  },
);

await t.test('an upload that its client abandons is cancelled, and never ended', async (t) => {
  const ends = [];
  upstream.onStream = (stream) => stream.resume().on('end', () => ends.push(stream.rstCode));
  const client = rawClient(sidecar.port);
  client.write(rawRequest({ headers: ['Transfer-Encoding: chunked'] }).concat('3\r\npay\r\n'));
  await sleep(200);
  client.socket.destroy();
  await until('the stream to close', () => ends.length > 0);
  t.same(ends, [NGHTTP2_CANCEL]);
});

await t.test(
  'an early refusal is relayed, an early success gets the whole upload, and silence gives 504',
  async (t) => {
    const body = 'x'.repeat(900_000);
    for (const key of [undefined, 'early']) {
      upstream.onStream = (stream) => stream.respond({ ':status': 401 }, { endStream: true });
      t.equal((await ask(sidecar.port, rawRequest({ key, body }))).status, 401);
      let received = 0;
      upstream.onStream = (stream) => {
        stream.on('data', (chunk) => {
          received += chunk.length;
        });
        stream.respond({ ':status': 202 }, { endStream: true });
      };
      t.equal((await ask(sidecar.port, rawRequest({ key, body }))).status, 202);
      t.ok(await until('the upload', () => received === body.length));
    }
    upstream.onStream = () => {};
    t.has(await sidecar.send(), { status: 504, code: 'upstream_timeout' });
  },
);

await t.test('a client that waits for the head of an early success can then finish its upload', async (t) => {
  const received = new Promise((resolve) => {
    upstream.onStream = (stream) => {
      let body = '';
      stream.on('data', (chunk) => (body += chunk)).on('close', () => resolve(body));
      stream.respond({ ':status': 202, 'content-length': 2 });
      stream.end('ok');
    };
  });
  const upload = request(`${sidecar.url}/files`, { method: 'PUT', agent: false });
  upload.write('12345');
  const [response] = await once(upload, 'response');
  upload.end('67890');
  t.equal(await text(response), 'ok');
  t.equal(await received, '1234567890');
});

await t.test("TLS, unix sockets and Oncegate's own requests use HTTP/2 too", async (t) => {
  const { ca, server } = makeCertificates();
  const secure = await startHttp2Upstream(t, undefined, { cert: server.cert, key: server.key });
  const local = await startHttp2Upstream(t, undefined, { path: join(scratchFolder(), 'api.sock') });
  const defaults = { caller: { forwardAuth: { url: '/me', pointers: ['/id'] } } };
  const [trusting, doubting, unix] = await Promise.all([
    startSidecar(t, { upstream: { url: secure.url, http2: true, tls: { ca } } }),
    startSidecar(t, { upstream: { url: secure.url, http2: true } }),
    startSidecar(t, { upstream: { url: local.url, http2: true, keepAlive: '0s' }, defaults }),
  ]);
  t.has([await trusting.send({ key: 'k' }), await doubting.send({ key: 'k' })], [{ status: 201 }, NOT_SENT]);
  t.equal((await unix.send({ key: 'k', headers: { authorization: 'Bearer a' } })).status, 201);
  t.same(
    local.ledger.map(({ headers }) => headers[':path']),
    ['/me', '/v1/charges'],
  );
  t.equal(sidecar.stderr + trusting.stderr + unix.stderr, '');
});

await t.test('a connection that has gone silent gets no more requests, and they are not left unknown', async (t) => {
  const api = await startHttp2Upstream(t);
  const link = await startLink(t, Number(new URL(api.url).port));
  const linked = await startSidecar(t, {
    upstream: { url: `http://127.0.0.1:${link.port}`, http2: true },
    defaults: { timeout: '2s' },
  });
  t.equal((await linked.send({ key: 'before' })).status, 201);
  link.drop('both', { onlyOpen: true });
  t.equal((await linked.send({ key: 'lost' })).status, 504);
  for (const key of ['after', 'later']) t.equal((await linked.send({ key })).status, 201);
  t.equal(link.connections, 2);
});
