import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Each execution gets a different response, so a second run cannot pass for a replay. */
export function answerCreated({ number }, res) {
  res.writeHead(201, { 'Content-Type': 'application/json' }).end(JSON.stringify({ id: `ch_${number}` }));
}

/**
 * An API that keeps a ledger of every request whose body arrived. `handle(entry, res, req)` responds to it,
 * and may be replaced at any time.
 */
export async function startUpstream(t, handle = answerCreated, { port = 0 } = {}) {
  const ledger = [];
  const server = createServer({ maxHeaderSize: 128 * 1024 }, (req, res) => {
    const { method, url, headers, rawHeaders } = req;
    const record = (body) => {
      const key = headers['idempotency-key'];
      const entry = { number: ledger.length + 1, method, url, headers, rawHeaders, body, key };
      ledger.push(entry);
      upstream.handle(entry, res, req);
    };
    buffer(req).then(record, () => res.destroy());
  });
  server.maxHeadersCount = 0;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const upstream = {
    handle,
    ledger,
    server,
    port: server.address().port,
    url: `http://127.0.0.1:${server.address().port}`,
    executions: (key) => ledger.filter((entry) => entry.key === key).length,
    stop: () => server.close().closeAllConnections(),
  };
  t.teardown(upstream.stop);
  return upstream;
}
