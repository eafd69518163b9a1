// The core by itself: a real embedded store, and requests that are plain objects.

import { configSchema } from '../../dist/config/schema.js';
import { OverlookedCookies } from '../../dist/core/claim/overlooked.js';
import { Guard } from '../../dist/core/guard.js';
import { Budget } from '../../dist/core/limits/budget.js';
import { Sender } from '../../dist/core/limits/sender.js';
import { Sealer } from '../../dist/core/record/sealing.js';
import { UnknownIndex } from '../../dist/core/repair/unknown-index.js';
import { prepareRoutes } from '../../dist/core/routes.js';
import { openStore } from '../../dist/stores/open.js';
import { WorkerThread } from '../../dist/worker/thread.js';
import { embeddedStore } from '../support/sidecar.js';

export const responded = (status, text = '{}', headers = []) => ({
  kind: 'responded',
  status,
  response: { status, statusText: '', headers, body: Buffer.from(text) },
});

/** `wrapStore` may replace some of the store's methods. `events` lists each event as [name, ...arguments]. */
export async function startCore(t, defaults = {}, wrapStore = () => ({})) {
  const config = configSchema.parse({ upstream: { url: 'http://unused' }, defaults });
  const real = await openStore({ url: embeddedStore(), timeout: 20_000 });
  const replaced = wrapStore(real);
  const store = new Proxy(real, { get: (_, name) => replaced[name] ?? real[name].bind(real) });
  const events = [];
  const listener = new Proxy(
    {},
    {
      get:
        (_, name) =>
        (...args) =>
          events.push([name, ...args]),
    },
  );
  const budget = new Budget(config.limits.buffered);
  const worker = new WorkerThread();
  const services = {
    store,
    budget,
    worker,
    sealer: new Sealer([]),
    events: listener,
    unknowns: new UnknownIndex(store, 'test'),
    overlooked: new OverlookedCookies(store, 'test'),
  };
  const guard = new Guard({ namespace: 'test', limits: config.limits }, await prepareRoutes(config), services);
  t.teardown(() => {
    guard.close();
    return Promise.all([real.close(), worker.close()]);
  });
  const core = { guard, events, forwarded: 0 };

  /** Resolves to the replies that the client got. `forward` plays the upstream. */
  core.send = async ({ key = 'k', body = '{}', headers, forward = () => responded(201), ...overrides } = {}) => {
    const all = { 'content-type': 'application/json', 'idempotency-key': key, ...headers };
    const rawHeaders = Object.entries(all).flat();
    const head = { method: 'POST', target: '/pay', headers: all, rawHeaders, forwardedHeaders: () => rawHeaders };
    const replies = [];
    const request = {
      head,
      startedAt: performance.now(),
      hasClientLeft: false,
      readBody: () => Buffer.from(body),
      async forward(_sendBy, onTimeout) {
        core.forwarded++;
        return forward(onTimeout);
      },
      reply: (reply) => replies.push(reply),
      abandon() {},
      close: (onFlushed) => onFlushed?.(),
      ...overrides,
    };
    const admission = guard.admit(head);
    const sender = new Sender(head, { address: '127.0.0.1', isTrusted: false });
    await guard.run(request, admission, guard.roomFor(sender, admission));
    return replies;
  };
  /** The one reply, as its error code or else its kind. */
  core.resultOf = async (options) => (await core.send(options)).map(({ code, kind }) => code ?? kind).join();
  return core;
}
