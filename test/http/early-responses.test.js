// Upstreams that respond before they have read the upload.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import t from 'tap';
import { ask, chunked, message, rawAnswer, rawClient, rawRequest, startRawUpstream } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { until } from '../support/wait.js';

const upstream = await startRawUpstream(t);
upstream.headOnly = true;
const sidecar = await startSidecar(t, { upstream: upstream.url });
const send = (request) => ask(sidecar.port, rawRequest(request));
const LARGE = 'x'.repeat(9_000_000);

await t.test('a response sent before the upload was read reaches the client', async (t) => {
  const refusal = (status) => message(`HTTP/1.1 ${status} No`, ['Connection: close', 'Content-Length: 2'], 'no');
  for (const [key, status] of [
    [undefined, 401],
    ['early-401', 401],
    ['early-413', 413],
    ['early-400', 400],
  ]) {
    upstream.handle = (_request, socket) => socket.write(refusal(status), () => socket.destroy());
    for (let round = 0; round < 5; round++) {
      t.match(await send({ key: key && `${key}-${round}`, body: LARGE }), { status, body: 'no' });
    }
  }
  t.match(await send({ key: 'early-400-0', body: LARGE }), { status: 400, replayed: true });
});

await t.test('so does one without a length, if the upstream closed cleanly before its reset', async (t) => {
  upstream.handle = (_request, socket) => socket.end('HTTP/1.0 401 No\r\n\r\nno', () => socket.destroy());
  for (const key of [undefined, 'early-close']) t.match(await send({ key, body: LARGE }), { status: 401, body: 'no' });
});

await t.test(
  'one without a length is not whole if a reset ends it, even when the upload meets that reset',
  async (t) => {
    // Stopped, Oncegate finds the data and the reset waiting together. It reads the data, and then writes.
    upstream.handle = (_request, socket) => {
      sidecar.process.kill('SIGSTOP');
      socket.write('HTTP/1.0 400 No\r\n\r\nthe first half', () =>
        socket.resetAndDestroy().once('close', () => sidecar.process.kill('SIGCONT')),
      );
    };
    t.match(await send({ key: 'early-reset', body: LARGE }), { status: 502, code: 'idempotency_outcome_unknown' });
    t.equal(upstream.executions('early-reset'), 1);
  },
);

await t.test('an upstream that accepts first and reads afterwards gets the whole upload', async (t) => {
  const sizes = [];
  const hasty = createServer((req, res) => {
    req.socket.write(rawAnswer('accepted'));
    setTimeout(
      () =>
        buffer(req).then(
          ({ length }) => sizes.push(length),
          () => sizes.push('cut short'),
        ),
      100,
    );
    t.teardown(() => res.destroy());
  }).listen(0, '127.0.0.1');
  await once(hasty, 'listening');
  t.teardown(() => hasty.close());
  const { port } = await startSidecar(t, { upstream: `http://127.0.0.1:${hasty.address().port}` });
  for (const key of [undefined, 'hasty']) t.equal((await ask(port, rawRequest({ key, body: LARGE }))).body, 'accepted');
  await until('both uploads', () => sizes.length === 2);
  t.same(sizes, [LARGE.length, LARGE.length]);
});

await t.test('an early success stands if the upstream then closes, resets or sends rubbish', async (t) => {
  for (const action of ['end', 'resetAndDestroy', 'write']) {
    upstream.handle = (_request, socket) => {
      setTimeout(() => socket[action](action === 'write' ? rawAnswer('stray') : undefined), 50);
      return rawAnswer('early');
    };
    for (const key of [undefined, action]) t.match(await send({ key, body: LARGE }), { status: 200, body: 'early' });
  }
});

await t.test('a client may leave while its early success waits for the upload', async (t) => {
  let held;
  upstream.handle = (_request, socket) => {
    held = socket;
    return message('HTTP/1.1 200 OK', ['Transfer-Encoding: chunked'], chunked('early'));
  };
  const client = rawClient(sidecar.port);
  client.write(`${rawRequest({ headers: ['Content-Length: 10'] })}half`);
  await until('the answer', () => client.text.includes('early'));
  client.socket.resetAndDestroy();
  await until('the upstream to be hung up on', () => held.resume().destroyed);
  upstream.handle = () => rawAnswer('next', ['Connection: close']);
  t.equal((await send({})).status, 200);
});

await t.test('a connection with an upload still unread is not used again', async (t) => {
  for (const status of [401, 401, 200]) {
    upstream.handle = () => message(`HTTP/1.1 ${status} Early`, ['Content-Length: 0']);
    t.match(await send({ key: 'stuck', body: LARGE }), { status });
  }
});

await t.test('an upstream that drops an upload without a word gives a 502, and gets it once', async (t) => {
  upstream.handle = (_request, socket) => socket.destroy();
  t.match(await send({ key: 'dropped', body: LARGE }), { status: 502, code: 'idempotency_outcome_unknown' });
  t.match(await send({ body: LARGE }), { status: 502, code: 'upstream_failed' });
  t.equal(upstream.executions('dropped'), 1);
});

t.equal(sidecar.stderr, '');
