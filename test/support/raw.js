// HTTP on bare sockets, as latin1 text, so that no library tidies what is sent or what was received.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { until } from './wait.js';

/** `headers` are `Name: value` lines. The framing is the caller's to give. */
export const message = (startLine, headers = [], body = '') => [startLine, ...headers, '', body].join('\r\n');

export const chunked = (...pieces) =>
  [...pieces.filter(Boolean), ''].map((piece) => `${piece.length.toString(16)}\r\n${piece}\r\n`).join('');

/** A request with a Host and, if it has a body, a Content-Length. */
export function rawRequest({ method = 'POST', target = '/orders', key, headers = [], body = '' } = {}) {
  const added = [key && `Idempotency-Key: ${key}`, body && `Content-Length: ${body.length}`].filter(Boolean);
  return message(`${method} ${target} HTTP/1.1`, ['Host: api.test', ...headers, ...added], body);
}

export const rawAnswer = (body = 'done', headers = []) =>
  message('HTTP/1.1 200 OK', [...headers, `Content-Length: ${body.length}`], body);

/** The first message in `text` and the `rest`, or undefined while it is not whole. */
export function parseMessage(text, { isAnswer = false, hasEnded = false, method, headOnly = false } = {}) {
  const headEnd = text.indexOf('\r\n\r\n');
  if (headEnd < 0) return undefined;
  const [startLine, ...lines] = text.slice(0, headEnd).split('\r\n');
  const headers = lines.map((line) => /^([^:]+):[ \t]*(.*?)[ \t]*$/s.exec(line).slice(1));
  const header = (name) => headers.find(([given]) => given.toLowerCase() === name)?.[1];
  const status = isAnswer ? Number(startLine.split(' ')[1]) : undefined;
  let rest = text.slice(headEnd + 4);
  let body = '';
  if (headOnly || (isAnswer && (method === 'HEAD' || status < 200 || status === 204 || status === 304))) {
    return { startLine, status, headers, header, body, rest };
  }
  if (header('transfer-encoding')) {
    for (let size = -1; size !== 0;) {
      const sizeLine = /^[\da-f]+\r\n/i.exec(rest)?.[0];
      size = Number.parseInt(sizeLine, 16);
      if (!sizeLine || rest.length < sizeLine.length + size + 2) return undefined;
      body += rest.slice(sizeLine.length, sizeLine.length + size);
      rest = rest.slice(sizeLine.length + size + 2);
    }
  } else {
    const length = Number(header('content-length') ?? (isAnswer ? (hasEnded ? rest.length : Infinity) : 0));
    if (rest.length < length) return undefined;
    [body, rest] = [rest.slice(0, length), rest.slice(length)];
  }
  return { startLine, status, headers, header, body, rest };
}

/** One connection. `answer()` gives the next final response, with the 1xx before it as `interim`. */
export function rawClient(port, socket = connect({ port, host: '127.0.0.1', allowHalfOpen: true, noDelay: true })) {
  let wake = () => {};
  const client = {
    socket,
    /** Received, and not yet returned by `answer`. */
    text: '',
    hasEnded: false,
    error: undefined,
    write: (text) => socket.write(text, 'latin1'),
    ended: () => until('the connection to end', () => client.hasEnded),

    async answer(method) {
      const interim = [];
      for (;;) {
        const hasEnded = client.hasEnded && !client.error;
        const answer = parseMessage(client.text, { isAnswer: true, hasEnded, method });
        if (!answer && client.hasEnded) throw new Error(`cut short: ${client.error} ${client.text.slice(0, 200)}`);
        if (answer) client.text = answer.rest;
        if (answer?.status >= 200 || answer?.status === 101) return { ...answer, interim, ...problemIn(answer) };
        if (answer) interim.push(answer);
        else await new Promise((resolve) => (wake = resolve));
      }
    },
  };
  const onEnd = (error) => {
    client.error ??= error;
    client.hasEnded = true;
    wake();
  };
  socket.on('end', onEnd).on('error', onEnd);
  socket.on('data', (chunk) => {
    client.text += chunk.toString('latin1');
    wake();
  });
  return client;
}

function problemIn({ header, body }) {
  const problem = header('content-type') === 'application/problem+json' && body ? JSON.parse(body) : undefined;
  return { problem, code: problem?.code, replayed: header('idempotent-replayed') === 'true' };
}

/** One request on a connection of its own. */
export async function ask(port, request) {
  const client = rawClient(port);
  client.write(request);
  try {
    return await client.answer(request.split(' ', 1)[0]);
  } finally {
    client.socket.destroy();
  }
}

/**
 * `handle(request, socket)` is called for each whole request, or with `headOnly` for its head, after which nothing
 * more is read. Text that it returns is sent. Both may be changed at any time.
 */
export async function startRawUpstream(t, handle = () => rawAnswer()) {
  const sockets = new Set();
  const upstream = { handle, headOnly: false, ledger: [], bytesReceived: 0, connections: 0 };
  const server = createServer({ noDelay: true }, (socket) => {
    let text = '';
    upstream.connections++;
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    socket.on('data', (chunk) => {
      upstream.bytesReceived += chunk.length;
      text += chunk.toString('latin1');
      const request = parseMessage(text, { headOnly: upstream.headOnly });
      if (!request) return;
      if (upstream.headOnly) socket.pause();
      text = request.rest;
      upstream.ledger.push(request);
      const answer = upstream.handle(request, socket);
      if (typeof answer === 'string') socket.write(answer, 'latin1');
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address();
  const executions = (key) => upstream.ledger.filter(({ header }) => header('idempotency-key') === key).length;
  return Object.assign(upstream, { port, url: `http://127.0.0.1:${port}`, executions });
}
