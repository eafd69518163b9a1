import * as fc from 'fast-check';
import t from 'tap';
import { ask, chunked, message, rawAnswer, rawClient, rawRequest, startRawUpstream } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';

const echoTarget = ({ startLine }) => rawAnswer(startLine.split(' ')[1]);
const upstream = await startRawUpstream(t, echoTarget);
const routes = [{ path: '/strict', maxBody: '1KiB', timeout: '300ms' }];
const sidecar = await startSidecar(t, { upstream: upstream.url, routes });

function connectTo(t) {
  const client = rawClient(sidecar.port);
  t.teardown(() => client.socket.destroy());
  return client;
}

function answerSlowly(request, socket) {
  setTimeout(() => socket.write(echoTarget(request)), 150);
}

t.beforeEach(() => {
  upstream.handle = echoTarget;
  upstream.ledger.length = upstream.bytesReceived = 0;
});

await t.test('malformed and ambiguous requests get a problem document, and are never forwarded', async (t) => {
  const post = (headers, body = '') => message('POST / HTTP/1.1', ['Host: a', ...headers], body);
  const cases = {
    'two lengths': [400, post(['Content-Length: 1', 'Content-Length: 2'], 'ab')],
    'a list of lengths': [400, post(['Content-Length: 2, 2'], 'ab')],
    'a signed length': [400, post(['Content-Length: +2'], 'ab')],
    'a length, then chunking': [400, post(['Content-Length: 4', 'Transfer-Encoding: chunked'], chunked('ab'))],
    'chunking, then a length': [400, post(['Transfer-Encoding: chunked', 'Content-Length: 4'], chunked('ab'))],
    'a bad chunk size': [400, post(['Transfer-Encoding: chunked'], 'zz\r\nab\r\n0\r\n\r\n')],
    'another transfer coding': [501, post(['Transfer-Encoding: gzip, chunked'], chunked('ab'))],
    'chunking in HTTP/1.0': [400, message('POST / HTTP/1.0', ['Transfer-Encoding: chunked'], chunked('ab'))],
    'a space before the colon': [400, post(['Content-Length : 2'], 'ab')],
    'a folded header': [400, post(['X-A: 1', ' Content-Length: 2'], 'ab')],
    'a NUL in a header': [400, post(['X-A: a\x00b'])],
    'no Host': [400, message('GET / HTTP/1.1')],
    'two Hosts': [400, post(['Host: b'])],
    'a head over the limit': [431, post([`X-A: ${'a'.repeat(70_000)}`])],
    'an unknown expectation': [417, post(['Expect: miracles'])],
    'an unknown method': [400, message('BREW / HTTP/1.1', ['Host: a'])],
    'OPTIONS *': [501, message('OPTIONS * HTTP/1.1', ['Host: a'])],
    CONNECT: [501, message(`CONNECT 127.0.0.1:${upstream.port} HTTP/1.1`, ['Host: a'])],
    TLS: [400, '\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03'],
  };
  for (const [name, [status, request]] of Object.entries(cases)) {
    for (const text of [request, request.replace('\r\nHost: a', '$&\r\nIdempotency-Key: k')]) {
      const client = connectTo(t);
      client.write(text);
      const { problem } = await client.answer();
      t.match(problem, { status, type: String, title: String, detail: String, error: { code: problem?.code } }, name);
      await client.ended();
      t.equal(client.text, '', 'and nothing follows it');
    }
  }
  t.equal(upstream.bytesReceived, 0);
});

await t.test('neither the target nor the Host chooses the server', async (t) => {
  const other = await startRawUpstream(t);
  const address = `127.0.0.1:${other.port}`;
  for (const target of [`http://${address}/a`, `//${address}/a`, `/\\${address}`, `/@${address}`]) {
    for (const key of [[], [`Idempotency-Key: ${target}`]]) {
      const answer = await ask(sidecar.port, message(`POST ${target} HTTP/1.1`, [`Host: ${address}`, ...key]));
      t.equal(answer.body, target);
    }
  }
  t.equal(other.connections, 0);
});

await t.test('a keyed POST that offers an upgrade stays guarded', async (t) => {
  for (const key of ['h2c', 'websocket']) {
    const client = connectTo(t);
    for (const replayed of [false, true]) {
      client.write(rawRequest({ key, headers: ['Connection: Upgrade', `Upgrade: ${key}`], body: 'pay' }));
      t.match(await client.answer(), { status: 200, replayed });
    }
    t.equal(upstream.executions(key), 1);
  }
});

await t.test('requests that are pipelined behind an upgrade offer get their own responses', async (t) => {
  const headers = ['Connection: Upgrade', 'Upgrade: h2c'];
  const requests = [
    rawRequest({ target: '/0', headers }),
    rawRequest({ target: '/1', headers, body: 'pay' }),
    rawRequest({ target: '/2', headers: [...headers, 'Transfer-Encoding: chunked'] }) + chunked('pay'),
    rawRequest({ target: '/3', method: 'GET', headers: ['Connection: Upgrade', 'Upgrade: websocket'] }),
  ];
  const body = rawRequest({ target: '/in-a-body' });
  const last = rawRequest({ target: '/4', headers: [`Content-Length: ${body.length}`] });
  const client = connectTo(t);
  // Node parses a connection's first read in another way than the later ones.
  for (let round = 0; round < 2; round++) {
    client.write(requests.join('') + last);
    t.equal((await client.answer()).body, '/0');
    client.write(body);
    for (const target of ['/1', '/2', '/3', '/4']) t.equal((await client.answer()).body, target);
  }
  t.equal(upstream.ledger.length, 10);
});

await t.test('a broken body closes the connection of a request that offers an upgrade', async (t) => {
  const client = connectTo(t);
  const headers = ['Connection: Upgrade', 'Upgrade: h2c', 'Transfer-Encoding: chunked'];
  client.write(`${rawRequest({ key: 'broken-offer', headers })}rubbish\r\n`);
  t.match(await client.answer(), { status: 400, code: 'bad_request' });
  await client.ended();
  t.equal(upstream.executions('broken-offer'), 0);
});

await t.test('a client that expects 100 Continue gets it, unless the request is refused first', async (t) => {
  for (const key of [undefined, 'expecting']) {
    const client = connectTo(t);
    client.write(rawRequest({ key, headers: ['Expect: 100-continue', 'Content-Length: 3'] }));
    await until('100 Continue', () => client.text.startsWith('HTTP/1.1 100 '));
    client.write('pay');
    t.equal((await client.answer()).status, 200);
    t.equal(upstream.ledger.at(-1).body, 'pay');
  }
  const headers = ['Expect: 100-continue', 'Content-Length: 5000'];
  const refused = await ask(sidecar.port, rawRequest({ target: '/strict', key: 'large', headers }));
  t.same([refused.status, refused.interim], [413, []]);
});

await t.test('a client may finish an upload that was refused, on a connection that then closes', async (t) => {
  const client = connectTo(t);
  const body = 'x'.repeat(9_000_000);
  const headers = ['Connection: close', `Content-Length: ${body.length}`];
  client.write(rawRequest({ target: '/strict', key: 'refused', headers }));
  t.equal((await client.answer()).status, 413);
  await client.ended();
  client.socket.end(body);
  await until('the connection to close', () => client.socket.closed);
  t.equal(client.error, undefined);
});

await t.test('pipelined requests are forwarded, and get their responses, in order', async (t) => {
  const client = connectTo(t);
  const targets = Array.from({ length: 30 }, (_, index) => `/piped/${index}`);
  client.write(targets.map((target, index) => rawRequest({ target, key: index % 2 && target, body: 'x' })).join(''));
  for (const target of targets) t.equal((await client.answer()).body, target);
  t.same(
    upstream.ledger.map(({ startLine }) => startLine.split(' ')[1]),
    targets,
  );
});

await t.test('rubbish behind a whole request does not take the place of its response', async (t) => {
  upstream.handle = answerSlowly;
  const client = connectTo(t);
  client.write(`${rawRequest({ target: '/1', key: 'before-rubbish' })}${rawRequest({ target: '/2' })}rubbish\r\n\r\n`);
  t.match([await client.answer(), await client.answer()], [{ body: '/1' }, { body: '/2' }]);
  t.match(await client.answer(), { status: 400, code: 'bad_request' });
  await client.ended();
});

await t.test('a client that shuts its sending side with its request still gets the response', async (t) => {
  upstream.handle = answerSlowly;
  for (const [key, body] of [[], ['half'], [undefined, 'x'.repeat(500_000)], ['half-large', 'x'.repeat(500_000)]]) {
    const client = connectTo(t);
    client.socket.end(rawRequest({ key, body }));
    const answer = await client.answer();
    t.match(answer, { status: 200, body: '/orders' });
    await client.ended();
  }
});

await t.test('a half-close is served however long the proxy stalls before it sees it', async (t) => {
  const received = new Promise((resolve) => {
    upstream.handle = (request, socket) => {
      sidecar.process.kill('SIGSTOP');
      setTimeout(() => socket.write(echoTarget(request)), 600);
      resolve();
    };
  });
  const client = connectTo(t);
  client.write(rawRequest());
  await received;
  client.socket.end();
  await sleep(400);
  sidecar.process.kill('SIGCONT');
  t.match(await client.answer(), { status: 200, body: '/orders' });
});

await t.test('a client that leaves ends its unguarded request at the upstream', async (t) => {
  let held;
  upstream.handle = (_request, socket) => {
    held = socket;
  };
  const client = connectTo(t);
  client.write(rawRequest({ method: 'GET' }));
  await until('the request', () => held);
  await sleep(200);
  client.socket.destroy();
  await t.resolves(until('the upstream to be hung up on', () => held.destroyed));
});

await t.test('a keyed body that stalls gets 408 and a closed connection, and nothing runs', async (t) => {
  const client = connectTo(t);
  client.write(`${rawRequest({ target: '/strict', key: 'stalled', headers: ['Content-Length: 10'] })}half`);
  const answer = await client.answer();
  t.same([answer.code, answer.header('connection')], ['idempotency_body_timeout', 'close']);
  await client.ended();
  t.equal(upstream.bytesReceived, 0);
});

await t.test('a client that reads only after it has sent everything gets its 413, not a reset', async (t) => {
  for (const headers of [[], ['Connection: close']]) {
    const client = connectTo(t);
    client.socket.pause();
    const request = rawRequest({ target: '/strict', key: 'large', headers, body: 'x'.repeat(20_000_000) });
    t.error(await new Promise((resolve) => client.socket.write(request, resolve)));
    client.socket.resume();
    const answer = await client.answer();
    t.same([answer.code, answer.header('connection')], ['idempotency_body_too_large', 'close']);
    await client.ended();
  }
  t.equal(upstream.bytesReceived, 0);
});

await t.test('no damage to a request or a response harms the process', async (t) => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.uint8Array({ maxLength: 2 })), { maxLength: 2 });
  const damage = (text, [at, cut, bytes]) =>
    text.slice(0, at % text.length) + Buffer.from(bytes).toString('latin1') + text.slice((at % text.length) + cut);
  const handshake = ['Connection: Upgrade', 'Upgrade: websocket', 'Sec-WebSocket-Version: 13'];
  const requests = fc.constantFrom(
    rawRequest({ target: '/a%2Fb?c', key: 'KEY', headers: ['Content-Type: application/json'], body: '{"a":1}' }),
    rawRequest({ headers: ['Expect: 100-continue', 'Transfer-Encoding: chunked'] }) + chunked('abc', 'de'),
    rawRequest({ method: 'GET', headers: [...handshake, `Sec-WebSocket-Key: ${'A'.repeat(22)}==`] }),
  );
  const answers = fc.constantFrom(
    `HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\n${rawAnswer('done', ['Content-Disposition: a', 'Expect: a'])}`,
    message('HTTP/1.1 200 OK', ['Content-Type: text/event-stream', 'Transfer-Encoding: chunked'], chunked('a', 'b')),
    message('HTTP/1.1 101 Switching Protocols', [...handshake, 'Sec-WebSocket-Protocol: a'], '\x81\x02hi\x88\x00'),
  );
  const cases = fc.tuple(fc.array(requests, { minLength: 1, maxLength: 2 }), edits, answers, edits);
  const options = { seed: Number(process.env.SEED ?? 9110), numRuns: Number(process.env.RUNS ?? 400) };
  for (const [index, [request, requestEdits, answer, answerEdits]] of (await fc.sample(cases, options)).entries()) {
    upstream.handle = (_request, socket) => socket.end(answerEdits.reduce(damage, answer), 'latin1');
    const client = rawClient(sidecar.port);
    client.socket.end(requestEdits.reduce(damage, request.join('').replaceAll('KEY', `damage-${index}`)), 'latin1');
    await until('the connection to end', () => client.hasEnded, { every: 1 });
    client.socket.destroy();
  }
  upstream.handle = echoTarget;
  t.equal((await ask(sidecar.port, rawRequest({ key: 'after-damage' }))).status, 200);
  t.same(
    sidecar.logs.filter(({ err }) => err),
    [],
  );
  t.equal(sidecar.stderr, '');
});
