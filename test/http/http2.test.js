// Clients that speak HTTP/2, in front of an upstream that speaks HTTP/1.1.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { constants } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import t from 'tap';
import { startScene, untilMetric } from '../faults/scene.js';
import { makeCertificates } from '../support/certificates.js';
import { beginStream, openSession, responseOf, sendHttp2 } from '../support/http2.js';
import { rawClient, rawRequest } from '../support/raw.js';
import { scratchFolder } from '../support/scratch.js';
import { startSidecar } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';

const { sidecar, upstream } = await startScene(t, {
  routes: [
    { path: '/waits', wait: '5s' },
    { path: '/required', key: { required: true } },
    { path: '/shadowed', mode: 'shadow' },
    { path: '/quick', timeout: '300ms', maxBody: '1KiB' },
  ],
});
const session = openSession(t, sidecar.url);

await t.test('a request has one fingerprint and one caller in both versions', async (t) => {
  const headers = { authorization: 'Bearer a', 'x-note': 'caf\xe9' };
  const overHttp1 = (key) =>
    sidecar.send({ key, headers: { ...headers, host: 'api.test', cookie: 'a=1; b=2' }, body: [Buffer.from('{}')] });
  const overHttp2 = (key, more) =>
    sendHttp2(session, {
      key,
      body: '{}',
      headers: { ...headers, ':authority': 'api.test', cookie: ['a=1', 'b=2'], ...more },
    });
  for (const [key, first, retry] of [
    ['1 then 2', overHttp1, overHttp2],
    ['2 then 1', overHttp2, overHttp1],
  ]) {
    const { text } = await first(key);
    t.has(upstream.ledger.at(-1).headers, { ...headers, host: 'api.test', cookie: 'a=1; b=2' });
    t.has(await retry(key), { status: 201, text, replayed: true });
    t.equal(upstream.executions(key), 1);
  }
  const elsewhere = await overHttp2('1 then 2', { ':authority': 'other.test' });
  t.has(elsewhere, { status: 409, code: 'idempotency_caller_changed' });
});

await t.test('methods, targets and odd responses pass', async (t) => {
  const { upstream: odd, sidecar } = await startScene(t, {}, ({ url }, res) => {
    const headers = ['ETag', 'a', 'ETag', 'b', 'Set-Cookie', 'a=1', 'Set-Cookie', 'b=2', 'X-Padded', 'a  '];
    res.sendDate = false;
    res.writeEarlyHints({ link: '</a.css>; rel=preload' });
    res.writeHead(Number(url.split('status=')[1] ?? 200), [...headers, 'Content-Length', 4]).end('made');
  });
  const session = openSession(t, sidecar.url);
  for (const [method, path, status, text] of [
    ['PURGE', '/caf%E9//../a', 200, 'made'],
    ['GET', '/', 200, 'made'],
    ['HEAD', '/', 200, ''],
    ['GET', '/?status=204', 204, ''],
    ['GET', '/?status=304', 304, ''],
  ]) {
    const stream = beginStream(session, { method, path, body: '' });
    const [[hint], response] = await Promise.all([once(stream, 'headers'), responseOf(stream)]);
    t.has(response, { status, text, rstCode: 0 }, `${method} ${path}`);
    t.has(response.headers, { etag: 'a, b', 'set-cookie': ['a=1', 'b=2'], 'x-padded': 'a', date: undefined });
    t.equal(hint[':status'], 103);
    t.has(odd.ledger.at(-1), { method, url: path, headers: { 'transfer-encoding': undefined } });
  }
  t.equal((await sendHttp2(session, { path: '/?status=777' })).rstCode, constants.NGHTTP2_INTERNAL_ERROR);
  t.equal(sidecar.stderr, '');
});

await t.test('what HTTP/1 would refuse is refused, and the connection goes on', async (t) => {
  const before = upstream.ledger.length;
  t.has(await sendHttp2(session, { method: 'post' }), { code: 'bad_request' });
  t.has(await sendHttp2(session, { path: '/caf\xe9' }), { code: 'bad_request' });
  t.has(await sendHttp2(session, { headers: { ':authority': 'a.test', host: 'b.test' } }), { code: 'bad_request' });
  t.has(await sendHttp2(session, { method: 'OPTIONS', path: '*' }), { code: 'not_implemented' });
  t.has(await responseOf(session.request({ ':method': 'CONNECT', ':authority': 'a.test:1' }).end()), { status: 501 });
  t.has(await sendHttp2(session, { headers: { expect: 'more' } }), { code: 'expectation_failed' });
  t.has(await sendHttp2(session, { key: 'big', path: '/quick', body: 'x'.repeat(500_000) }), { status: 413 });
  t.equal(upstream.ledger.length, before);
});

await t.test('HTTP/2 is loaded by the first connection that speaks it', async (t) => {
  const preload = join(scratchFolder(), 'loaded.cjs');
  const script = `
    const debug = new (require('node:inspector').Session)();
    let hasHttp2 = false;
    debug.connect();
    debug.on('Debugger.scriptParsed', ({ params }) => (hasHttp2 ||= /dist.proxy.*http2-/.test(params.url)));
    debug.post('Debugger.enable');
    process.on('SIGUSR2', () => console.log(JSON.stringify({ hasHttp2 })));`;
  writeFileSync(preload, script);
  const fresh = await startSidecar(t, { upstream: upstream.url }, { preload });
  const hasHttp2 = async () => {
    fresh.logs.length = 0;
    fresh.process.kill('SIGUSR2');
    return (await fresh.logLine((line) => 'hasHttp2' in line)).hasHttp2;
  };
  await fresh.send({ key: 'k' });
  t.equal(await hasHttp2(), false);
  await sendHttp2(openSession(t, fresh.url));
  t.equal(await hasHttp2(), true);
});

await t.test('a key with white space around it counts', async (t) => {
  t.has(await sendHttp2(session, { key: ' padded ' }), { status: 201, replayed: false });
  t.has(await sendHttp2(session, { key: 'padded' }), { status: 201, replayed: true });
  t.equal(upstream.executions('padded'), 1);
});

await t.test('Expect: 100-continue is met', async (t) => {
  const stream = beginStream(session, { key: 'expects', body: null, headers: { expect: '100-continue' } });
  await once(stream, 'continue');
  t.has(await responseOf(stream.end('{}')), { status: 201 });
});

await t.test('a body that is cut short never runs', async (t) => {
  const before = upstream.ledger.length;
  // A reset with no error code, and nothing before it that ends the body.
  const resetQuietly = (stream) => stream.close(constants.NGHTTP2_NO_ERROR);
  for (const cut of [
    resetQuietly,
    (stream) => stream.close(constants.NGHTTP2_CANCEL),
    (_stream, socket) => socket.destroy(),
  ]) {
    for (const key of [undefined, 'cut']) {
      const socket = connect(sidecar.port, '127.0.0.1');
      const session = openSession(t, sidecar.url, { createConnection: () => socket });
      const stream = beginStream(session, { key, body: null, trailers: {} });
      stream.write('{"amount":4');
      await sleep(50);
      cut(stream, socket);
      await sleep(50);
    }
  }
  await untilMetric(sidecar, 'idempotency_in_flight', 0);
  t.equal(upstream.ledger.length, before);
  t.has(await sendHttp2(session, { key: 'cut' }), { status: 201, replayed: false });
});

await t.test('a stream that is reset is a client that left, and a duplicate can wait', async (t) => {
  const arrival = upstream.hold('reset');
  const stream = beginStream(session, { key: 'reset', path: '/waits' });
  const { answer } = await arrival;
  stream.close(constants.NGHTTP2_CANCEL);
  const duplicate = sendHttp2(session, { key: 'reset', path: '/waits' });
  await sleep(100);
  const { text } = answer();
  t.has(await duplicate, { status: 201, text, replayed: true });
  t.equal(upstream.executions('reset'), 1);
});

await t.test('a response that breaks off resets its stream', async (t) => {
  const arrival = upstream.hold(undefined);
  const stream = beginStream(session);
  const response = responseOf(stream);
  const { res } = await arrival;
  res.writeHead(200).write('part');
  await once(stream, 'data');
  res.destroy();
  t.has(await response, { text: 'part', rstCode: constants.NGHTTP2_INTERNAL_ERROR });
});

await t.test('shadow mode forwards each request, and counts what it would do', async (t) => {
  for (const _ of [1, 2]) t.has(await sendHttp2(session, { key: 'shadow', path: '/shadowed' }), { replayed: false });
  t.equal(upstream.executions('shadow'), 2);
  t.ok(await sidecar.logLine(({ idempotency_key: key, outcome }) => key === 'shadow' && /replayed/.test(outcome)));
});

await t.test('either version may arrive a byte at a time', async (t) => {
  const client = rawClient(sidecar.port);
  for (const piece of ['P', rawRequest({ body: '{}' }).slice(1)]) await sleep(30, client.write(piece));
  t.equal((await client.answer()).status, 201);
  client.socket.destroy();
  const raw = rawClient(sidecar.port);
  for (const piece of ['PR', 'I * HT', 'TP/2.0\r\n\r\nSM\r\n\r\n']) await sleep(30, raw.write(piece));
  t.ok(await until('a SETTINGS frame', () => raw.text[3] === '\x04'));
  raw.socket.destroy();
});

await t.test('with TLS, ALPN chooses the version', async (t) => {
  const { ca, server } = makeCertificates();
  const { sidecar, upstream } = await startScene(t, { tls: { cert: server.cert, key: server.key } });
  const url = `https://localhost:${sidecar.port}`;
  const { text } = await sendHttp2(openSession(t, url, { ca }), { key: 'tls' });
  t.equal(upstream.ledger[0].headers['x-forwarded-proto'], 'https');
  const client = rawClient(0, connectTls({ port: sidecar.port, host: 'localhost', ca }));
  const headers = ['Content-Type: application/json'];
  client.write(
    rawRequest({ key: 'tls', target: '/v1/charges', headers, body: upstream.ledger[0].body.toString() }).replace(
      'api.test',
      'localhost',
    ),
  );
  t.has(await client.answer(), { body: text, replayed: true });
  client.socket.destroy();
});

await t.test('a drain sends GOAWAY, and finishes the streams under way', async (t) => {
  const idle = openSession(t, sidecar.url);
  await sendHttp2(idle);
  const arrival = upstream.hold('drained');
  const response = sendHttp2(session, { key: 'drained' });
  const { answer } = await arrival;
  const exit = sidecar.stop();
  await Promise.all([once(session, 'goaway'), once(idle, 'goaway')]);
  await sleep(700);
  const sent = answer();
  t.has(await response, sent);
  t.equal(await exit, 0);
  t.equal(sidecar.stderr, '');
});
