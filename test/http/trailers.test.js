// Trailers, from each version of HTTP to each.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { openSession, sendHttp2, startHttp2Upstream } from '../support/http2.js';
import { ask, message, startRawUpstream } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';

const SENT = {
  'x-checksum': 'abc',
  'idempotency-attempt': 'mine',
  idempotency_attempt: 'mine',
  'x-tenant': 'another',
  'x-forwarded-for': '203.0.113.7',
};
const RETURNED = { 'x-result': 'd\xe9clin\xe9', 'x-timing': 'db' };
const bodyFor = (path) => (path === '/large' ? 'x'.repeat(5000) : path === '/empty' ? '' : 'made');

const UPSTREAMS = {
  'HTTP/1.1': async (t) => {
    const upstream = await startUpstream(t, (entry, res, req) => {
      entry.trailers = req.trailers;
      res.writeHead(201, { Trailer: 'x-result' }).addTrailers({ ...RETURNED, 'set-cookie': 'a=b' });
      res.end(Buffer.from(bodyFor(entry.url)));
    });
    return [upstream, false];
  },
  'HTTP/2': async (t) => {
    const upstream = await startHttp2Upstream(t, ({ headers }, stream) => {
      const body = bodyFor(headers[':path']);
      stream.respond({ ':status': 201, trailer: 'x-result', 'content-length': body.length }, { waitForTrailers: true });
      stream.on('wantTrailers', () => stream.sendTrailers(RETURNED)).end(body);
    });
    return [upstream, true];
  },
};

const CLIENTS = {
  'HTTP/1.1': (_t, url) => (path, key) =>
    new Promise((resolve, reject) => {
      const headers = { trailer: 'x-checksum', ...(key && { 'idempotency-key': key }) };
      const req = request(url, { method: 'POST', path, headers, agent: false }, async (res) => {
        resolve({ text: await text(res), trailers: res.trailers, replayed: 'idempotent-replayed' in res.headers });
      });
      req.on('error', reject).write('pay');
      req.addTrailers(SENT);
      setTimeout(() => req.end(), path === '/large' ? 30 : 0);
    }),
  'HTTP/2': (t, url) => {
    const session = openSession(t, url);
    return (path, key) =>
      sendHttp2(session, { path, key, body: 'pay', headers: { trailer: 'x-checksum' }, trailers: SENT });
  },
};

const plain = (fields) => Object.fromEntries(Object.entries(fields ?? {}));

for (const [upstreamVersion, start] of Object.entries(UPSTREAMS)) {
  await t.test(`to an upstream on ${upstreamVersion}`, async (t) => {
    const [upstream, http2] = await start(t);
    const sidecar = await startSidecar(t, {
      upstream: { url: upstream.url, http2 },
      defaults: { maxResponse: '1KiB' },
    });
    for (const [version, open] of Object.entries(CLIENTS)) {
      const send = open(t, sidecar.url);
      for (const path of ['/small', '/empty', '/large']) {
        const key = `${version}${path}`;
        for (const [index, each] of [undefined, key, ...(path === '/large' ? [] : [key])].entries()) {
          const { text, trailers, replayed } = await send(path, each);
          t.same([text, plain(trailers), replayed], [bodyFor(path), RETURNED, index === 2], `${key}, ${index}`);
          const entry = upstream.ledger.at(-1);
          t.same([entry.body.toString(), plain(entry.trailers)], ['pay', { 'x-checksum': 'abc' }]);
        }
        t.equal(upstream.executions(key), 1);
      }
    }
  });
}

await t.test('an HTTP/1.0 client gets the body without the trailers', async (t) => {
  const chunks = '4\r\nmade\r\n0\r\nX-Result: ok\r\n\r\n';
  const response = message('HTTP/1.1 201 Created', ['Transfer-Encoding: chunked', 'Trailer: X-Result'], chunks);
  const sidecar = await startSidecar(t, { upstream: (await startRawUpstream(t, () => response)).url });
  for (const headers of [[], ['Idempotency-Key: old'], ['Idempotency-Key: old']]) {
    t.has(await ask(sidecar.port, message('POST / HTTP/1.0', headers)), { status: 201, body: 'made' });
  }
});

t.test('a response with very many headers is whole, after a request with trailers', async (t) => {
  const lines = Array.from({ length: 3000 }, (_, at) => `h${at}: 1`);
  const upstream = await startUpstream(t, (_entry, res) =>
    res
      .writeHead(
        201,
        lines.flatMap((line) => line.split(': ')),
      )
      .end('made'),
  );
  const sidecar = await startSidecar(t, { upstream: upstream.url });
  const headers = { trailer: 'x-checksum', 'idempotency-key': 'many' };
  const req = request(sidecar.url, { method: 'POST', headers, agent: false, maxHeaderSize: 2 ** 16 });
  req.maxHeadersCount = 0;
  req.write('pay');
  req.addTrailers({ 'x-checksum': 'abc' });
  const [res] = await once(req.end(), 'response');
  t.has(res, { statusCode: 201, headers: { h0: '1', h2999: '1' } });
  t.equal(await text(res), 'made');
});
