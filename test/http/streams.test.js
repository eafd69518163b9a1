import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import t from 'tap';
import { ask, rawClient, rawRequest } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';
import { sleep, until } from '../support/wait.js';

const MEGABYTE = Buffer.alloc(1 << 20);
/** Far more than the kernel's buffers hold on the way. */
const FLOOD_MEGABYTES = 128;

const upstream = await startUpstream(t);
const sidecar = await startSidecar(t, { upstream: upstream.url });

/** Resolves to the megabytes written before `stream` took no more. */
async function fill(stream) {
  for (let count = 0; count < FLOOD_MEGABYTES; count++) {
    const written = new Promise((resolve) => stream.write(MEGABYTE, () => resolve(true)));
    if (!(await Promise.race([written, sleep(500, false)]))) return count + 1;
  }
  return FLOOD_MEGABYTES;
}

async function sizeOf(stream) {
  let size = 0;
  for await (const chunk of stream) size += chunk.length;
  return size / MEGABYTE.length;
}

async function startBareUpstream(t, options) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const proxy = await startSidecar(t, { upstream: { url: `http://127.0.0.1:${server.address().port}`, ...options } });
  return { server, proxy };
}

await t.test('events arrive as they happen, and a keyed stream replays whole', async (t) => {
  for (const key of [undefined, 'events']) {
    let stream;
    upstream.handle = (_entry, res) => {
      stream = res.writeHead(200, { 'Content-Type': 'text/event-stream' });
      stream.flushHeaders();
    };
    const client = rawClient(sidecar.port);
    client.write(rawRequest({ key }));
    await until('the head', () => client.text.endsWith('\r\n\r\n'));
    for (const event of ['data: 1\n\n', 'data: 2\n\n']) {
      stream.write(event);
      await until('the event', () => client.text.includes(event));
    }
    stream.end();
    t.equal((await client.answer()).body, 'data: 1\n\ndata: 2\n\n');
    client.socket.destroy();
  }
  t.match(await ask(sidecar.port, rawRequest({ key: 'events' })), { body: 'data: 1\n\ndata: 2\n\n', replayed: true });
  t.equal(upstream.executions('events'), 1);
});

await t.test('a slow reader holds back the writer, in either direction, and nothing is lost', async (t) => {
  const { server, proxy } = await startBareUpstream(t);
  const upload = request(proxy.url, { method: 'PUT', agent: false });
  const [[req, res], sent] = await Promise.all([once(server, 'request'), fill(upload)]);
  t.ok(sent < FLOOD_MEGABYTES, `the upload stalled after ${sent} MiB`);
  upload.end();
  t.equal(await sizeOf(req), sent);

  const [[download], answered] = await Promise.all([once(upload, 'response'), fill(res)]);
  t.ok(answered < FLOOD_MEGABYTES, `the download stalled after ${answered} MiB`);
  res.end();
  t.equal(await sizeOf(download), answered);
});

await t.test('an upload that is broken off never looks whole to the upstream', async (t) => {
  const { server, proxy } = await startBareUpstream(t);
  const client = rawClient(proxy.port);
  client.write(`${rawRequest({ headers: ['Transfer-Encoding: chunked'] })}4\r\nhalf\r\n`);
  const [req] = await once(server, 'request');
  client.socket.destroy();
  await t.rejects(sizeOf(req), { code: 'ECONNRESET' });
});

await t.test('idleTimeout gives a silent upstream a 504, and cuts off a silent client', async (t) => {
  const { server, proxy } = await startBareUpstream(t, { idleTimeout: '1500ms' });
  server.on('request', (req) => req.resume());
  for (const body of ['', 'x'.repeat(500_000)]) {
    t.match(await ask(proxy.port, rawRequest({ body })), { status: 504, code: 'upstream_timeout' });
  }
  await t.rejects(ask(proxy.port, `${rawRequest({ headers: ['Content-Length: 9'] })}half`), /cut short/);

  const client = rawClient(proxy.port);
  client.socket.pause().write(rawRequest());
  const [, res] = await once(server, 'request');
  await fill(res);
  await t.resolves(until('the upstream to be hung up on', () => res.destroyed));
  client.socket.destroy();
});

await t.test('an upstream that keeps sending interim responses is not silent', async (t) => {
  const { server, proxy } = await startBareUpstream(t, { idleTimeout: '1500ms' });
  server.on('request', async (_req, res) => {
    for (let sent = 0; sent < 15; sent++) {
      res.writeProcessing();
      await sleep(200);
    }
    res.end();
  });
  const { status, interim } = await ask(proxy.port, rawRequest());
  t.same([status, interim.length], [200, 15]);
});

await t.test('a coded response is replayed as it is if the retry accepts that, and decoded if not', async (t) => {
  const text = 'a receipt '.repeat(50_000);
  for (const [key, encode] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync })) {
    const coded = encode(text);
    upstream.handle = (_entry, res) => res.writeHead(200, { 'Content-Encoding': key, ETag: '"1"' }).end(coded);
    for (const accepted of [key, `zstd, ${key.toUpperCase()};q=0.5`, '*']) {
      const { body, headers } = await sidecar.send({ key, headers: { 'accept-encoding': accepted } });
      t.same([body.equals(coded), headers['content-encoding'], headers.etag], [true, key, '"1"']);
    }
    for (const accepted of [undefined, 'identity', `${key};q=0, *`]) {
      const replay = await sidecar.send({ key, headers: accepted && { 'accept-encoding': accepted } });
      t.same(
        [replay.text === text, replay.headers['content-encoding'], replay.headers.etag],
        [true, undefined, 'W/"1"'],
      );
    }
    t.equal(upstream.executions(key), 1);
  }
});

await t.test('a response that cannot be decoded is replayed as it came, and an empty one as empty', async (t) => {
  for (const [key, body, expected] of [
    ['mislabelled', 'not gzip', 'not gzip'],
    ['empty', gzipSync(''), ''],
  ]) {
    upstream.handle = (_entry, res) => res.writeHead(202, { 'Content-Encoding': 'gzip' }).end(body);
    await sidecar.send({ key });
    const replay = await sidecar.send({ key });
    t.same([replay.status, replay.text, replay.replayed], [202, expected, true]);
  }
});

t.equal(sidecar.stderr, '');
