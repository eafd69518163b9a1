// The same raw request goes straight to a server and through Oncegate, and both ends compare what they saw.
import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import t from 'tap';
import { ask, startRawUpstream } from '../support/raw.js';
import { startRedis } from '../support/redis.js';
import { startSidecar } from '../support/sidecar.js';
import { answers, CONTENTS, METHODS, requests, TARGETS, writeAnswer, writeRequest } from './transparency-cases.js';

const seed = Number(process.env.SEED ?? 9112);
const numRuns = Number(process.env.RUNS ?? 200);

const OF_THE_HOP = /^(connection|keep-alive|te|transfer-encoding|upgrade|http2-settings|x-hop|expect)$/i;
const ADDED_TO_REQUEST = /^x-forwarded-(for|proto|host)$/i;
const CHANGED_IN_REPLAY = /^(set-cookie|idempotent-replayed|(stripe|x)-should-retry)$/i;

/** Host and Content-Length are written anew, so their place and letter case may change. */
function endToEnd({ headers }, ...ignored) {
  const patterns = [OF_THE_HOP, /^(host|content-length)$/i, ...ignored];
  return headers.filter(([name]) => !patterns.some((pattern) => pattern.test(name)));
}

function seenByUpstream(request) {
  const { startLine, body, header } = request;
  const line = startLine.replace(/ HTTP\/1\.[01]$/, '');
  return { line, host: header('host'), headers: endToEnd(request, ADDED_TO_REQUEST), body };
}

function seenByClient(answer, ...ignored) {
  return { line: answer.startLine.slice('HTTP/1.x '.length), headers: endToEnd(answer, ...ignored), body: answer.body };
}

const hintsIn = ({ interim }) => interim.filter(({ status }) => status !== 100).map((hint) => seenByClient(hint));

const upstream = await startRawUpstream(t);
const redis = await startRedis(t);
let keys = 0;

async function compare(sidecar, { isKeyed, replays }, request, answer) {
  const text = writeRequest(request, isKeyed ? [`Idempotency-Key: key-${keys++}`] : []);
  upstream.ledger.length = 0;
  upstream.handle = (_request, socket) => {
    const { text, closes } = writeAnswer(answer, request.method);
    socket[closes ? 'end' : 'write'](text, 'latin1');
  };
  const direct = await ask(upstream.port, text);
  const proxied = await ask(sidecar.port, text);

  assert.deepEqual(seenByClient(proxied), seenByClient(direct));
  assert.deepEqual(hintsIn(proxied), request.version === '1.0' ? [] : hintsIn(direct));
  if (direct.header('content-length')) assert.equal(proxied.header('content-length'), direct.header('content-length'));
  assert.equal(upstream.ledger.length, 2);
  assert.deepEqual(seenByUpstream(upstream.ledger[1]), seenByUpstream(upstream.ledger[0]));
  for (const name of ['x-hop', 'upgrade', 'te', 'expect']) {
    assert.equal(upstream.ledger[1].header(name) ?? proxied.header(name), undefined, `${name} was passed on`);
  }
  if (!isKeyed) return;

  const again = await ask(sidecar.port, text);
  assert.equal(again.replayed, replays);
  assert.equal(upstream.ledger.length, replays ? 2 : 3);
  assert.deepEqual(seenByClient(again, CHANGED_IN_REPLAY), seenByClient(direct, CHANGED_IN_REPLAY));
  if (direct.header('content-length')) assert.equal(again.header('content-length'), direct.header('content-length'));
}

/** Every listed target, body and method at least once, whatever the seed. */
async function examples() {
  const picked = await fc.sample(fc.tuple(requests, answers), { seed, numRuns: TARGETS.length });
  return picked.map(([request, answer], index) => {
    const [method, content] = [METHODS[index % METHODS.length], CONTENTS[index % CONTENTS.length]];
    return [{ ...request, method, content, target: TARGETS[index] }, answer];
  });
}

for (const [name, mode, kind] of [
  ['a request without a key and its response pass unchanged', 'enforce', { isKeyed: false }],
  ['a keyed request, its response and its replay pass unchanged', 'enforce', { isKeyed: true, replays: true }],
  ['in shadow a keyed request and its retry pass unchanged', 'shadow', { isKeyed: true, replays: false }],
]) {
  await t.test(name, async (t) => {
    const defaults = { mode, methods: METHODS };
    const sidecar = await startSidecar(t, { upstream: upstream.url, store: redis.url, defaults });
    const property = fc.property(requests, answers, (request, answer) => compare(sidecar, kind, request, answer));
    await t.resolves(fc.assert(property, { seed, numRuns, examples: await examples(), includeErrorInReport: true }));
    t.equal(sidecar.stderr, '');
  });
}
