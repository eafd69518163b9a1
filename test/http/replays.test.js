// What a replay changes in the stored response.
import { once } from 'node:events';
import { brotliCompressSync, constants, zstdCompressSync as zstd } from 'node:zlib';
import t from 'tap';
import { openSession } from '../support/http2.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';
import { until } from '../support/wait.js';

const upstream = await startUpstream(t);
const sidecar = await startSidecar(t, { upstream: upstream.url });

async function firstAndReplay(t, status, headers, { body = 'made', first, retry } = {}) {
  upstream.handle = (_entry, res) => res.writeHead(status, headers).end(body);
  const key = `key-${upstream.ledger.length}`;
  const responses = [await sidecar.send({ key, headers: first }), await sidecar.send({ key, headers: retry })];
  t.same([responses[1].replayed, upstream.executions(key)], [true, 1]);
  return responses;
}

await t.test('allowances and nonces reach only the first client', async (t) => {
  const names = ['ratelimit', 'ratelimit-policy', 'x-ratelimit-remaining', 'dpop-nonce', 'replay-nonce'];
  const sent = Object.fromEntries([...names, 'x-rate'].map((name) => [name.toUpperCase(), '1']));
  const kept = (await firstAndReplay(t, 201, sent)).map(({ headers }) =>
    [...names, 'x-rate'].filter((name) => headers[name]),
  );
  t.same(kept, [[...names, 'x-rate'], ['x-rate']]);
});

await t.test('Retry-After goes only beside advice not to retry', async (t) => {
  const replayed = async (status, more) =>
    (await firstAndReplay(t, status, { 'Retry-After': '7', ...more }))[1].headers;
  t.has(await replayed(501), { 'retry-after': undefined, 'x-should-retry': 'false' });
  t.has(await replayed(409, { 'Stripe-Should-Retry': 'false' }), { 'retry-after': undefined });
  t.has(await replayed(202), { 'retry-after': '7' });
});

await t.test('a replay names the allowed origin that asks, and * grants no cookies', async (t) => {
  const granted = { 'Access-Control-Allow-Origin': 'https://first.test', 'Access-Control-Allow-Credentials': 'true' };
  const declared = await startSidecar(t, {
    upstream: upstream.url,
    cors: { origins: ['https://shop.test', '*'] },
    defaults: { caller: { headers: ['x-api-key'] } },
  });
  upstream.handle = (_entry, res) => res.writeHead(201, granted).end();
  const grantTo = async (origin) => {
    const { headers } = await declared.send({ key: 'cors', headers: { origin, 'x-api-key': 'a' } });
    return [headers['access-control-allow-origin'], headers['access-control-allow-credentials']];
  };
  t.strictSame(await grantTo('https://first.test'), ['https://first.test', 'true']);
  t.strictSame(await grantTo('https://first.test'), ['https://first.test', 'true']);
  t.strictSame(await grantTo('https://shop.test'), ['https://shop.test', 'true']);
  t.strictSame(await grantTo('https://other.test'), ['https://other.test', undefined]);
  t.equal(upstream.executions('cors'), 1);
});

await t.test('zstd is decoded for a retry that does not accept it', async (t) => {
  const body = zstd('made');
  const options = { body, first: { 'accept-encoding': 'zstd' } };
  const [first, replay] = await firstAndReplay(t, 201, { 'Content-Encoding': 'zstd' }, options);
  t.same([first.body, replay.text, replay.headers['content-encoding']], [body, 'made', undefined]);
});

await t.test('a Brotli replay counts its whole window, however little its client has read', async (t) => {
  const size = 17 * 1024 * 1024;
  const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 4 };
  const body = brotliCompressSync(Buffer.alloc(size), { params });
  upstream.handle = (_entry, res) => res.writeHead(201, { 'Content-Encoding': 'br' }).end(body);
  const request = { key: 'window', body: '' };
  await sidecar.send(request);
  const session = openSession(t, sidecar.url, { settings: { initialWindowSize: 0 } });
  for (let stalled = 0; stalled < 4; stalled++) {
    const stream = session.request({ ':method': 'POST', ':path': '/v1/charges', 'idempotency-key': request.key });
    const [headers] = await once(stream.end(), 'response');
    t.equal(headers['idempotent-replayed'], 'true');
  }
  await t.rejects(sidecar.send(request), { code: 'ECONNRESET' });
  session.destroy();
  await until('the room to be freed', async () => (await sidecar.send(request)).body.length === size);
  t.equal(upstream.executions(request.key), 1);
});
