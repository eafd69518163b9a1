import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import t from 'tap';
import { releaseListeners } from '../../dist/proxy/compat/stream-release.js';
import { setStreamTimeout } from '../../dist/proxy/compat/stream-timeout.js';
import { beginStream, openSession, startHttp2Upstream } from '../support/http2.js';
import { scratchFolder } from '../support/scratch.js';
import { startSidecar } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';
import { until } from '../support/wait.js';

const upstream = await startUpstream(t);

/** The patches that a sidecar reports as broken, after `script` has changed its Node. */
async function reportedAfter(t, script) {
  const preload = join(scratchFolder(), 'change.cjs');
  writeFileSync(preload, script);
  const sidecar = await startSidecar(t, { upstream: upstream.url }, { preload });
  await sidecar.logLine(({ msg }) => msg === 'ready');
  return sidecar.logs.flatMap(({ msg }) => /patch no longer applies: (.*)/.exec(msg)?.[1] ?? []);
}

t.test('every patch applies on this Node and undici', async (t) => {
  t.same(await reportedAfter(t, ''), []);
  t.same(await reportedAfter(t, `process.env.UNDICI_USE_MILO = '1'`), []);
});

t.test('a patch whose hook is gone says so at start', async (t) => {
  const noHalfOpen = `Object.defineProperty(require('http').Server.prototype, 'httpAllowHalfOpen', { get: () => false, set() {} })`;
  t.match(await reportedAfter(t, noHalfOpen), [/half-close/]);
  const renamedParser = `globalThis.Symbol = new Proxy(Symbol, { apply: (make, _, [name]) => make(name === 'parser' ? 'reader' : name) })`;
  t.match(await reportedAfter(t, renamedParser), [/old servers/]);
});

t.test('an HTTP/2 stream with a timeout is not kept once it is destroyed', async (t) => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const server = await startHttp2Upstream(t);
  const destroyed = new Promise((resolve) => {
    server.onStream = (stream) => {
      setStreamTimeout(stream, 3_600_000);
      resolve(new WeakRef(stream.destroy()));
    };
  });
  beginStream(openSession(t, server.url));
  const stream = await destroyed;
  const isCollected = () => {
    collectGarbage();
    return stream.deref() === undefined;
  };
  t.ok(await until('the stream to be collected', isCollected, { timeout: 10_000 }));
});

t.test('a closed HTTP/2 stream drops its listeners, after a pipe into it has come apart', async (t) => {
  const server = await startHttp2Upstream(t);
  const source = new PassThrough();
  const stream = await new Promise((resolve) => {
    server.onStream = resolve;
    beginStream(openSession(t, server.url));
  });
  stream.on('close', () => releaseListeners(stream));
  source.pipe(stream);
  stream.destroy();
  await until('the listeners to be dropped', () => stream.listenerCount('close') === 0);
  t.same(stream.eventNames(), ['error']);
  t.equal(source.listenerCount('data'), 0);
});
