import t from 'tap';
import { startCollector } from '../support/collector.js';
import { freePort } from '../support/scratch.js';
import { startSidecar } from '../support/sidecar.js';
import { answerCreated, startUpstream } from '../support/upstream.js';

const [TRACE, PARENT] = ['4bf92f3577b34da6a3ce929d0e0e4736', '00f067aa0ba902b7'];
const [SERVER, CLIENT, ERROR] = [2, 3, 2];
const namesOf = ({ children }) => children.map(({ name }) => name);
t.jobs = 3;

async function startTraced(t, config, env) {
  const [upstream, collector] = [await startUpstream(t), await startCollector(t)];
  const sidecar = await startSidecar(t, { upstream: upstream.url, ...config }, { env: { ...collector.env, ...env } });
  return { upstream, collector, sidecar };
}

t.test("a request joins its client's trace, and its replay links to it", async (t) => {
  const env = { OTEL_SERVICE_NAME: 'pay', OTEL_RESOURCE_ATTRIBUTES: 'team=a', OTEL_EXPORTER_OTLP_HEADERS: 'x-token=t' };
  const { upstream, collector, sidecar } = await startTraced(t, { routes: [{ path: '/v1/{thing}' }] }, env);
  const headers = { authorization: 'Bearer s3cret', cookie: 'sid=s3cret' };
  const request = { key: 's3cret', path: '/v1/a;jsessionid=s3cret?q=s3cret', body: '{"card":"s3cret"}', headers };
  const context = { traceparent: `00-${TRACE}-${PARENT}-01`, tracestate: 'a=1', 'x-request-id': 'first' };
  await sidecar.send({ ...request, headers: { ...headers, ...context } });
  const first = await collector.request('executed');
  t.hasStrict(first, { name: 'POST /v1/{thing}', kind: SERVER, traceId: TRACE, parentSpanId: PARENT });
  t.hasStrict(first.resource, { 'service.name': 'pay', team: 'a' });
  t.strictSame(first.attributes, {
    'http.request.method': 'POST',
    'http.response.status_code': 201,
    'http.route': '/v1/{thing}',
    'url.path': '/v1/a',
    'url.scheme': 'http',
    'oncegate.mode': 'enforce',
    'oncegate.outcome': 'executed',
    'oncegate.route': '/v1/{thing}',
  });
  t.strictSame(namesOf(first), ['store claim', 'POST', 'store settle']);
  const forwarded = first.children[1];
  t.hasStrict(forwarded, {
    kind: CLIENT,
    attributes: { 'server.port': upstream.port, 'http.response.status_code': 201 },
  });
  t.hasStrict(upstream.ledger[0].headers, { traceparent: `00-${TRACE}-${forwarded.spanId}-01`, tracestate: 'a=1' });

  t.ok((await sidecar.send(request)).replayed);
  const replay = await collector.request('replayed');
  t.strictSame(namesOf(replay), ['store claim']);
  t.hasStrict(replay.links, [{ traceId: TRACE, spanId: first.spanId }]);
  t.not(replay.traceId, TRACE);
  const line = await sidecar.logLine(({ outcome }) => outcome === 'replayed');
  t.hasStrict(line, { trace_id: replay.traceId, first_request_id: 'first' });

  await sidecar.send({ headers: context });
  t.equal(upstream.ledger.at(-1).headers.traceparent, context.traceparent, 'an unguarded request is left alone');
  t.hasStrict(collector.ledger[0], { url: '/v1/traces', headers: { 'x-token': 't' } });
  t.notMatch(collector.ledger.map(({ body }) => body).join(), 's3cret');
});

t.test('a lost response is an error, and the look-up is a child of the retry', async (t) => {
  const lookup = { url: '/lookup?reference={body:/reference}', after: '0s' };
  const { upstream, collector, sidecar } = await startTraced(t, { defaults: { lookup } });
  upstream.handle = ({ method }, res) => (method === 'POST' ? res.destroy() : res.end('{"ran":true,"status":201}'));
  const request = { key: 'k', body: '{"reference":"s3cret"}' };
  await sidecar.send(request);
  const first = await collector.request('unknown');
  t.hasStrict(first, { status: { code: ERROR }, attributes: { 'error.type': '502' } });
  t.hasStrict(first.children[1], { status: { code: ERROR }, attributes: { 'error.type': 'uncertain' } });
  await sidecar.send(request);
  const retry = await collector.request('replayed');
  t.strictSame(namesOf(retry), ['store claim', 'lookup', 'store claim']);
  t.equal(upstream.ledger[1].headers.traceparent, `00-${retry.traceId}-${retry.children[1].spanId}-01`);
  t.notMatch(collector.ledger.map(({ body }) => body).join(), 's3cret');
});

t.test('in shadow mode a span has the status that the client really got', async (t) => {
  const { upstream, collector, sidecar } = await startTraced(t, { defaults: { mode: 'shadow' } });
  await sidecar.send({ key: 'k', headers: { traceparent: 'broken', tracestate: 'a=1' } });
  t.match(upstream.ledger[0].headers.traceparent, /^00-[\da-f]{32}-[\da-f]{16}-01$/);
  t.equal(upstream.ledger[0].headers.tracestate, undefined);
  upstream.handle = async (entry, res) => {
    await sidecar.logLine(({ outcome }) => outcome === 'mismatch');
    answerCreated(entry, res);
  };
  await sidecar.send({ key: 'k', body: '{}' });
  const span = await collector.request('mismatch');
  t.equal(span.attributes['http.response.status_code'], 201);
  t.strictSame(namesOf(span), ['store claim', 'POST']);
  t.equal(upstream.ledger[1].headers.traceparent, `00-${span.traceId}-${span.children[1].spanId}-01`);
});

t.test('a request that is not sampled is left alone, and a stop sends what is queued', async (t) => {
  const sampler = { OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0' };
  const { upstream, collector, sidecar } = await startTraced(t, {}, { ...sampler, OTEL_BSP_SCHEDULE_DELAY: '600000' });
  const unsampled = `00-${TRACE}-${PARENT}-00`;
  await sidecar.send({ key: 'a', headers: { traceparent: unsampled } });
  await sidecar.send({ key: 'b' });
  t.strictSame(
    upstream.ledger.map(({ headers }) => headers.traceparent),
    [unsampled, undefined],
  );
  await sidecar.send({ key: 'a', headers: { traceparent: `00-${TRACE}-${PARENT}-01` } });
  t.equal(await sidecar.stop(), 0);
  // OTLP's JSON may leave out an empty list.
  const { links = [] } = await collector.request('replayed');
  t.strictSame(links, [], 'the first request has no span to link to');
  t.equal(collector.spans().length, 2);
});

t.test('a collector that is down or silent costs no request', async (t) => {
  const silent = await startUpstream(t, () => {});
  for (const endpoint of [`http://127.0.0.1:${await freePort()}`, silent.url]) {
    const limits = {
      OTEL_EXPORTER_OTLP_TIMEOUT: '200',
      OTEL_BSP_MAX_QUEUE_SIZE: '8',
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '4',
    };
    const { upstream, sidecar } = await startTraced(t, {}, { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, ...limits });
    const sendTen = (from) => Promise.all(Array.from({ length: 10 }, (_, n) => sidecar.send({ key: `k${from + n}` })));
    const before = await sendTen(0);
    await sidecar.logLine(({ msg }) => msg === 'spans could not be sent to the collector');
    t.strictSame(new Set([...before, ...(await sendTen(10))].map(({ status }) => status)), new Set([201]));
    t.equal(upstream.ledger.length, 20);
    t.equal(await sidecar.stop(), 0);
  }
});
