// Two replicas share a store while one of them has new fingerprint rules.
import { zstdCompressSync as zstd } from 'node:zlib';
import t from 'tap';
import { startRedis } from '../support/redis.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';

const upstream = await startUpstream(t);
const shared = { upstream: upstream.url, store: (await startRedis(t)).url };
const [before, after] = await Promise.all([
  startSidecar(t, shared),
  startSidecar(t, { ...shared, defaults: { fingerprint: { version: 'fp2', ignore: ['/sentAt'] } } }),
]);
const charge = (key, sentAt, amount = 5) => ({ key, body: JSON.stringify({ amount, sentAt }) });

const DIRECTIONS = { 'old to new': [before, after], 'new to old': [after, before] };

for (const [key, [first, second]] of Object.entries(DIRECTIONS)) {
  t.test(`from ${key} rules, a retry replays and another request is refused`, async (t) => {
    const { text } = await first.send(charge(key, 1));
    t.match(await second.send(charge(key, 1)), { replayed: true, text });
    t.match(await second.send(charge(key, 1, 6)), { status: 422, json: { differs: 'body' } });
    t.equal(upstream.executions(key), 1);
  });
}

t.test("both replicas judge by the record's rules", async (t) => {
  const { text } = await after.send(charge('lenient', 1));
  await before.send(charge('strict', 1));
  for (const replica of [before, after]) {
    t.match(await replica.send(charge('lenient', 2)), { replayed: true, text });
    t.equal((await replica.send(charge('strict', 2))).status, 422);
  }
  t.same([upstream.executions('lenient'), upstream.executions('strict')], [1, 1]);
});

t.test("each replica counts its comparisons under the record's version", async (t) => {
  const counts = (replica) =>
    Promise.all(
      ['fp1', 'fp2'].map((version) =>
        replica.metric('idempotency_fingerprint_comparisons_total', { idempotency_fingerprint_version: version }),
      ),
    );
  t.same(await counts(before), [1, 3]);
  t.same(await counts(after), [3, 1]);
});

t.test('a form replays in another order, and with other values in the ignored fields', async (t) => {
  const fingerprint = { ignoreFields: ['csrf_token', 'timestamp'] };
  const sidecar = await startSidecar(t, { upstream: upstream.url, defaults: { fingerprint } });
  const type = { 'content-type': 'application/x-www-form-urlencoded' };
  const order = (path, body, headers) => sidecar.send({ key: 'form', path, body, headers: { ...type, ...headers } });
  const body = 'qty=2&tag[x]=1&tag[y]=a+b&csrf_token=one';
  const { text } = await order('/orders?b=1&a=2&timestamp=1', body);
  const retry = await order('/orders?timestamp=2&a=2&b=1', 'csrf_token=two&tag%5By%5D=a%20b&tag%5bx%5d=1&qty=2');
  t.match(retry, { replayed: true, text });
  t.match(await order('/orders?a=2&b=1', `${body}&qty=3`), { status: 422, json: { differs: 'body' } });
  t.match(await order('/orders?a=2&b=2', body), { status: 422, json: { differs: 'target' } });
  t.match(await order('/orders?a=2&b=1', body, { prefer: 'tx=rollback' }), {
    status: 422,
    json: { differs: 'headers' },
  });
  const received = upstream.ledger.filter(({ key }) => key === 'form').map((entry) => [entry.url, String(entry.body)]);
  t.same(received, [['/orders?b=1&a=2&timestamp=1', body]]);
});

t.test('zstd may be added or dropped on a retry, in the request and in the response', async (t) => {
  const api = await startUpstream(t, (_, res) => res.writeHead(201, { 'content-encoding': 'zstd' }).end(zstd('made')));
  const sidecar = await startSidecar(t, { upstream: api.url });
  const headers = { 'content-encoding': 'zstd', 'accept-encoding': 'zstd' };
  t.same((await sidecar.send({ key: 'z', headers, body: zstd('{"b":1,"a":2}') })).body, zstd('made'));
  const retry = await sidecar.send({ key: 'z', body: '{"a":2,"b":1}' });
  t.same([retry.replayed, retry.text, retry.headers['content-encoding']], [true, 'made', undefined]);
  t.equal((await sidecar.send({ key: 'z', headers, body: zstd('{"b":1,"a":3}') })).status, 422);
  t.equal(api.executions('z'), 1);
});
