// Runs the noisy client's upstream, or one of its behaviours, in a process of its own: together they need more open
// files than one process has, and would delay a quiet caller on the same event loop.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { answerNoisy, makeNoise } from './noisy.js';

const SELF = fileURLToPath(import.meta.url);

async function start(t, task) {
  const child = fork(SELF, [JSON.stringify(task)], { execArgv: [], env: { ...process.env, NODE_OPTIONS: '' } });
  const stop = () => child.kill('SIGKILL');
  t.teardown(stop);
  const [result] = await once(child, 'message');
  return { ...result, stop };
}

/** Gives `url`. Any other path gets 201 and 2 KB that start with how often the request's key has run. */
export const forkUpstream = (t) => start(t, {});

/** Like `makeNoise`, but `statuses` and `closed` are those of the moment when everything was sent. */
export const forkNoise = (t, port, name, options) => start(t, { port, name, options });

async function serve() {
  const runs = new Map();
  const server = createServer({ maxHeaderSize: 128 * 1024, requestTimeout: 0 }, (req, res) => {
    req.resume().on('end', () => {
      if (answerNoisy(req.url, res)) return;
      const key = req.headers['idempotency-key'];
      runs.set(key, (runs.get(key) ?? 0) + 1);
      res.writeHead(201).end(`${runs.get(key)} ${String(key)}`.padEnd(2048));
    });
  });
  server.keepAliveTimeout = 0;
  server.maxHeadersCount = 0;
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return { url: `http://127.0.0.1:${server.address().port}` };
}

if (process.argv[1] === SELF) {
  process.on('disconnect', () => process.exit());
  const { port, name, options } = JSON.parse(process.argv[2]);
  process.send(name ? await makeNoise({ teardown() {} }, port, name, options) : await serve());
}
