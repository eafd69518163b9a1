// Sends an HTTP/1.1 request with trailers, which undici cannot do. It uses Node's own client and a separate connection.
import { request } from 'node:http';
import type { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { pairsOf, without } from '../../core/message/headers.js';
import { MAX_HEAD_BYTES } from '../server/malformed.js';
import { Call } from './transport.js';

export class TrailerCall extends Call {
  #socket: Socket | undefined;

  start(socket: Socket): void {
    const { method, path, headers, body, trailers, headersTimeout } = this.request;
    this.#socket = socket.on('error', (error) => this.abort(error));
    if (!this.mayStart()) return;
    const lines = without(headers, (name) => name === 'content-length');
    lines.push('Transfer-Encoding', 'chunked', 'Connection', 'close');
    const options = { method, path, headers: lines, maxHeaderSize: MAX_HEAD_BYTES, createConnection: () => socket };
    const outgoing = request(options, (incoming) => {
      this.onHead(incoming.statusCode!, incoming.statusMessage ?? '', incoming.rawHeaders);
      this.readBody(incoming.on('error', (error) => this.abort(error)));
      incoming.on('end', () => {
        this.rawTrailers = incoming.rawTrailers;
        this.onEnd();
      });
    });
    // Otherwise Node silently drops all headers after the first thousand.
    outgoing.maxHeadersCount = 0;
    outgoing.on('error', (error) => this.abort(error));
    outgoing.on('close', () => this.rawHeaders ?? this.abort(new Error('the connection closed with no response')));
    outgoing.setTimeout(headersTimeout, () => this.onSilence());
    const upload = body instanceof Readable ? body : Readable.from(body?.length ? [body] : []);
    // This listener must be added before `pipe` adds the one that ends the request.
    upload.once('end', () => outgoing.addTrailers(pairsOf(trailers!()))).pipe(outgoing);
  }

  protected cancel(): void {
    this.#socket?.destroy();
  }
}
