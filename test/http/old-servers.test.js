import t from 'tap';
import { ask, chunked, message, rawAnswer, rawClient, rawRequest, startRawUpstream } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';

const upstream = await startRawUpstream(t);
const sidecar = await startSidecar(t, { upstream: upstream.url });
const send = (request) => ask(sidecar.port, rawRequest(request));
const FRAGMENT = message('HTTP/1.1 200 OK', ['Connection: close'], 'the first half');

await t.test('an unasked-for 100 Continue is skipped, however it is cut up and repeated', async (t) => {
  upstream.handle = async (_request, socket) => {
    const head = 'HTTP/1.1 100 Continue\r\nServer: Microsoft-IIS/5.0\r\n\r\n';
    for (const piece of [head.slice(0, 10), head.slice(10), head + rawAnswer('paid')]) {
      socket.write(piece);
      await sleep(10);
    }
  };
  const first = await send({ key: 'iis', body: 'pay' });
  t.match(first, { status: 200, body: 'paid' });
  t.same([first.interim, first.header('server')], [[], undefined]);
  t.match(await send({ key: 'iis', body: 'pay' }), { body: 'paid', replayed: true });
  t.match(await send({ body: 'pay' }), { status: 200, body: 'paid' });
  t.equal(upstream.executions('iis'), 1);
});

await t.test('sloppy responses that leave no doubt of their meaning are read', async (t) => {
  const sloppy = {
    'bare line feeds': 'HTTP/1.1 200 OK\nContent-Length: 2\n\nok',
    'a padded chunk size': message('HTTP/1.1 200 OK', ['Transfer-Encoding: chunked'], '2  \r\nok\r\n0\r\n\r\n'),
    'a padded length': message('HTTP/1.1 200 OK', ['Content-Length: 2   '], 'ok'),
    'a 100 in HTTP/1.0': `HTTP/1.0 100 Continue\r\n\r\n${rawAnswer('ok')}`,
    'no reason phrase': message('HTTP/1.1 200', ['Content-Length: 2'], 'ok'),
    'a line end after the body': `${rawAnswer('ok')}\r\n`,
  };
  for (const [name, answer] of Object.entries(sloppy)) {
    upstream.handle = () => answer;
    for (const key of [undefined, name]) t.match(await send({ key }), { status: 200, body: 'ok' }, name);
  }
});

await t.test('an auth service on another host may pad its length too', async (t) => {
  const auth = await startRawUpstream(t, () => message('HTTP/1.1 200 OK', ['X-User: a', 'Content-Length: 2  '], 'ok'));
  const caller = { forwardAuth: { url: `${auth.url}/auth`, headers: ['x-user'] } };
  const { port } = await startSidecar(t, { upstream: upstream.url, defaults: { caller } });
  upstream.handle = () => rawAnswer('paid');
  const request = rawRequest({ key: 'padded-auth', headers: ['Authorization: Bearer a'] });
  t.match(await ask(port, request), { status: 200, body: 'paid' });
});

await t.test('a second response to one request is never given to the next', async (t) => {
  for (const headers of [[], ['Connection: close']]) {
    upstream.handle = () => rawAnswer('mine', headers) + rawAnswer('stray');
    for (let round = 0; round < 3; round++) t.equal((await send({})).body, 'mine');
  }
});

await t.test('a 204 or 304 that states a length is whole without a body', async (t) => {
  for (const status of [204, 304]) {
    upstream.handle = () => message(`HTTP/1.1 ${status} None`, ['Content-Length: 12']);
    t.hasStrict(await send({}), { status, body: '' });
    t.match(await send({ key: `bare-${status}` }), { status, replayed: false });
    t.match(await send({ key: `bare-${status}` }), { status, replayed: true });
  }
});

await t.test('a response that ends with a clean close is whole', async (t) => {
  upstream.handle = (_request, socket) => socket.end(FRAGMENT);
  t.match(await send({ key: 'closed' }), { status: 200, body: 'the first half', replayed: false });
  t.match(await send({ key: 'closed' }), { status: 200, body: 'the first half', replayed: true });
});

await t.test('a response without a length that ends with a reset is never taken for whole', async (t) => {
  const resets = {
    later: (socket) => socket.write(FRAGMENT, () => setTimeout(() => socket.resetAndDestroy(), 50)),
    // Stopped, Oncegate finds the data and the reset waiting together.
    together: (socket) => {
      sidecar.process.kill('SIGSTOP');
      socket.write(FRAGMENT, () => socket.resetAndDestroy().once('close', () => sidecar.process.kill('SIGCONT')));
    },
  };
  for (const [key, reset] of Object.entries(resets)) {
    upstream.handle = (_request, socket) => reset(socket);
    t.match(await send({ key }), { status: 502, code: 'idempotency_outcome_unknown' }, key);
    t.match(await send({ key }), { status: 502, code: 'idempotency_outcome_unknown' });
    t.equal(upstream.executions(key), 1);
    await t.rejects(send({}), /cut short/, 'without a key, the connection breaks');
  }
});

await t.test('no request is sent again, not even a GET on a reused connection', async (t) => {
  const failures = [(socket) => socket.destroy(), (socket) => socket.resetAndDestroy()];
  for (const fail of [...failures, () => message('HTTP/1.1 503 Busy', ['Retry-After: 0', 'Content-Length: 0'])]) {
    upstream.handle = () => rawAnswer();
    await send({ method: 'GET' });
    upstream.ledger.length = 0;
    upstream.handle = (_request, socket) => fail(socket);
    t.ok((await send({ method: 'GET' })).status >= 502);
    await sleep(100);
    t.equal(upstream.ledger.length, 1);
  }
});

await t.test('a connection that a client has logged in is never lent to another', async (t) => {
  upstream.handle = ({ header }, socket) => {
    socket.user ??= header('authorization');
    return rawAnswer(socket.user ?? 'nobody');
  };
  for (const user of ['NTLM YWxpY2U=', 'negotiate YWxpY2U=']) {
    t.equal((await send({ headers: [`Authorization: ${user}`] })).body, user);
    t.equal((await send({})).body, 'nobody');
  }
});

await t.test('a head goes on at once, byte for byte, when its body is slow', async (t) => {
  const disposition = 'Content-Disposition: attachment; filename="caf\xe9 \xc3\xa9.txt"';
  for (const [framing, rest] of [
    ['Content-Length: 4', 'late'],
    ['Transfer-Encoding: chunked', chunked('late')],
  ]) {
    let finish;
    upstream.handle = (_request, socket) => {
      finish = () => socket.write(rest);
      return message('HTTP/1.1 200 OK', [framing, disposition]);
    };
    const client = rawClient(sidecar.port);
    client.write(rawRequest({ method: 'GET' }));
    await until('the head', () => client.text.endsWith('\r\n\r\n'));
    t.ok(client.text.includes(disposition));
    finish();
    t.equal((await client.answer()).body, 'late');
    client.socket.destroy();
  }
});

await t.test('a response that cannot be parsed, or is framed two ways, is a 502', async (t) => {
  const broken = [
    'not HTTP at all\r\n\r\n',
    message('HTTP/1.1 200 OK', ['Content-Length: 2', 'Content-Length: 3'], 'abc'),
    message('HTTP/1.1 200 OK', ['Content-Length: 2', 'Transfer-Encoding: chunked'], chunked('abc')),
    message('HTTP/1.1 200 OK', ['X-Bad: a\x00b', 'Content-Length: 0']),
    message('HTTP/1.1 200 OK', [`X-Big: ${'x'.repeat(70_000)}`, 'Content-Length: 0']),
    message('HTTP/1.1 099 Low', ['Content-Length: 0']),
    message('HTTP/1.1 101 Switching Protocols', ['Connection: upgrade', 'Upgrade: h2c']),
  ];
  for (const [index, answer] of broken.entries()) {
    upstream.handle = () => answer;
    t.match(await send({}), { status: 502, code: 'upstream_failed' }, answer.slice(0, 40));
    t.match(await send({ key: `broken-${index}` }), { status: 502, code: 'idempotency_outcome_unknown' });
  }
});

t.equal(sidecar.stderr, '');
