// Upstreams that close connections: to end a response, or without saying so.
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import t from 'tap';
import { stopsShort } from '../../dist/proxy/client/cut-short.js';
import { ask, message, rawAnswer, rawRequest, startRawUpstream } from '../support/raw.js';
import { startSidecar } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';

const JSON_TYPE = 'Content-Type: application/json';
const GZIP = 'Content-Encoding: gzip';
const gzip = (text) => gzipSync(text).toString('latin1');

const CUT = {
  JSON: [[JSON_TYPE], '{"id":"ch_1","amou'],
  'a JSON type with a suffix': [['Content-Type: application/vnd.api+json; charset=ISO-8859-1'], '[{"a":"}]"}'],
  'no body': [[JSON_TYPE], ''],
  gzip: [[GZIP], gzip('made').slice(0, -3)],
  'JSON inside whole gzip': [[JSON_TYPE, GZIP], gzip('{"id":')],
};
const WHOLE = {
  JSON: [[JSON_TYPE], '\xef\xbb\xbf{"id":"{\\""}\n'],
  'JSON inside gzip': [[JSON_TYPE, GZIP], gzip('{"id":1}')],
  'lines of JSON': [[JSON_TYPE], '{"a":1}\n{"a":NaN}\n'],
  NDJSON: [['Content-Type: application/x-ndjson'], ''],
  'text under a JSON label': [[JSON_TYPE], 'OK {'],
  'text like JSON': [['Content-Type: text/plain'], '{"id":'],
  'a redirect with no body': [[JSON_TYPE], '', 303],
  'broken JSON with a length': [[JSON_TYPE, 'Content-Length: 6'], '{"id":'],
};

await t.test('a response that ends by a close', async (t) => {
  const upstream = await startRawUpstream(t);
  const sidecar = await startSidecar(t, { upstream: upstream.url });
  const askTwice = async (key, [headers, body, status = 201]) => {
    upstream.handle = (_request, socket) => void socket.end(message(`HTTP/1.0 ${status} X`, headers, body), 'latin1');
    const request = rawRequest({ key, headers: ['Accept-Encoding: gzip'] });
    const responses = [await ask(sidecar.port, request), await ask(sidecar.port, request)];
    t.equal(upstream.executions(key), 1);
    return responses;
  };
  for (const [name, response] of Object.entries(CUT)) {
    const unknown = { status: 502, code: 'idempotency_outcome_unknown' };
    t.has(await askTwice(`cut ${name}`, response), [unknown, unknown], `is unknown if it is cut: ${name}`);
  }
  for (const [name, response] of Object.entries(WHOLE)) {
    const body = response[1];
    t.has(await askTwice(name, response), [{ body }, { body, replayed: true }], `is kept if it is whole: ${name}`);
  }
});

await t.test('every beginning of a JSON document stops short, and the document does not', async (t) => {
  const isCut = (body) => stopsShort({ status: 200, headers: ['Content-Type', 'application/json'], body });
  const documents = fc.jsonValue().filter((value) => typeof value !== 'number');
  const holds = (value) => {
    const body = Buffer.from(JSON.stringify(value));
    return !isCut(body) && [...body.keys()].every((length) => isCut(body.subarray(0, length)));
  };
  await t.resolves(fc.assert(fc.property(documents, holds), { seed: 1, numRuns: 200 }));
});

/** `closeAfterMs` may be changed. `reuses` counts the requests that came on a connection that had served one. */
async function startCloser(t, closeAfterMs, keepAlive) {
  const timers = new WeakMap();
  const upstream = await startRawUpstream(t, (_request, socket) => {
    if (timers.has(socket)) upstream.reuses++;
    clearTimeout(timers.get(socket));
    timers.set(socket, setTimeout(() => socket.destroy(), upstream.closeAfterMs).unref());
    return rawAnswer();
  });
  Object.assign(upstream, { closeAfterMs, reuses: 0 });
  const sidecar = await startSidecar(t, { upstream: { url: upstream.url, keepAlive } });
  let sent = 0;
  const send = async () => (await sidecar.send({ key: `key-${sent++}` })).status;
  return { upstream, send, sendMany: (count) => repeat(count, send) };
}

async function repeat(count, work) {
  const results = [];
  while (results.length < count) results.push(await work());
  return results;
}

await t.test('after one unannounced close no key is stranded, and reuse returns when the closes stop', async (t) => {
  const { upstream, send, sendMany } = await startCloser(t, 2, '200ms');
  await send();
  await sleep(100);
  t.same((await Promise.all([sendMany(60), sendMany(60)])).flat(), Array(120).fill(200));
  t.equal(upstream.reuses, 0);
  upstream.closeAfterMs = 60_000;
  await until('a connection to be reused', async () => (await send()) === 200 && upstream.reuses > 0);
  const { connections } = upstream;
  await sendMany(20);
  t.ok(upstream.connections - connections < 10);
});

await t.test('an upstream with a short idle limit keeps its busy connections, and gets no old one', async (t) => {
  const { upstream, send, sendMany } = await startCloser(t, 800, '5s');
  await send();
  await sleep(1000);
  await sendMany(20);
  const { reuses } = upstream;
  t.ok(reuses >= 10);
  await sleep(700);
  t.same([await send(), upstream.reuses], [200, reuses]);
});
