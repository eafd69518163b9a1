// The core's HttpClient.
import { validateHeaderName } from 'node:http';
import { Agent, buildConnector } from 'undici';
import { pairsOf, without } from '../../core/message/headers.js';
import type { HttpResponse } from '../../core/message/response.js';
import type { HttpClient, OwnRequest } from '../../core/ports/http-client.js';
import { acceptOldServers, PATCHED_PARSER } from '../compat/old-servers.js';
import { type ReceivedHead, readHead, withBody } from './response-head.js';
import type { Controller, Handler, Transport } from './transport.js';

/** Over HTTP/2, undici gives a response's headers in a form that `readHead` does not read. */
const connect = buildConnector({ allowH2: false });
const elsewhere = new Agent({
  ...PATCHED_PARSER,
  allowH2: false,
  keepAliveTimeout: 1000,
  keepAliveMaxTimeout: 1000,
  connect(target, callback) {
    connect(target, (...result) => {
      callback(...result);
      if (result[1]) acceptOldServers(result[1]);
    });
  },
});

export function createHttpClient(upstream: Transport): HttpClient {
  return (request) =>
    readWhole(request, (handler) => {
      const { method, url, headers } = request;
      // Node's HTTP/2 client would close its whole connection over a bad name.
      for (const [name] of pairsOf(headers)) validateHeaderName(name);
      const common = { method, body: null, trailers: undefined, headersTimeout: 0 };
      if (url.startsWith('/')) return upstream.dispatch({ ...common, path: url, headers }, handler);
      const { origin } = new URL(url);
      const forElsewhere = without(headers, (name) => name === 'host');
      return elsewhere.dispatch({ ...common, origin, path: url.slice(origin.length), headers: forElsewhere }, handler);
    });
}

function readWhole({ timeoutMs, maxBytes }: OwnRequest, send: (handler: Handler) => unknown): Promise<HttpResponse> {
  let timer: NodeJS.Timeout;
  return new Promise<HttpResponse>((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    let head: ReceivedHead;
    let started: Controller | undefined;
    let timeout: Error | undefined;
    timer = setTimeout(() => {
      timeout = new Error(`no whole response came within its timeout of ${timeoutMs} ms`);
      reject(timeout);
      started?.abort(timeout);
    }, timeoutMs);
    send({
      onRequestStart(controller) {
        if (timeout || started)
          controller.abort(timeout ?? new Error('the connection closed after the request was sent'));
        started = controller;
      },
      onResponseStart(controller, status) {
        head = readHead(status, '', controller);
      },
      onResponseData(controller, chunk) {
        size += chunk.length;
        if (size > maxBytes) controller.abort(new Error(`its response is larger than ${maxBytes} bytes`));
        else chunks.push(chunk);
      },
      onResponseEnd: () => resolve(withBody(head, Buffer.concat(chunks))),
      onResponseError: (_controller, error) => reject(error),
    });
  }).finally(() => clearTimeout(timer));
}
