// Sends requests to the upstream. Every HTTP request, guarded or not, leaves from here on a transport that can carry
// it.
import type { Readable } from 'node:stream';
import type { buildConnector } from 'undici';
import type { Config } from '../../config/schema.js';
import { type HeaderList, headerValue, without } from '../../core/message/headers.js';
import type { Exchange } from '../server/exchange.js';
import { forwardedTrailers } from '../server/forwarding.js';
import { createConnector } from './connector.js';
import type { Http2Pool } from './http2-pool.js';
import { Pools } from './pools.js';
import { TrailerCall } from './trailer-call.js';
import type { Handler, OutgoingRequest, Transport } from './transport.js';

/** These schemes authenticate the connection and not the request, so the next client to use it would act as this one. */
const LOGS_IN_CONNECTION = /^(ntlm|negotiate)\b/i;

/** Guarded requests have their own connections, so that cancellations by clients cannot close them. */
type Lane = 'guarded' | 'shared';

export class Upstream implements Transport {
  readonly options: Config['upstream'];
  readonly #origin: string;
  readonly #connector: buildConnector.connector;
  readonly #pools: Pools;
  /** Loaded for the first request that needs it. */
  #http2: Promise<Record<Lane, Http2Pool>> | undefined;

  constructor(options: Config['upstream']) {
    const { url, keepAlive } = options;
    this.options = options;
    this.#origin = url.kind === 'tcp' ? url.origin : 'http://localhost';
    this.#connector = createConnector(options);
    this.#pools = new Pools(this.#origin, this.#connector, keepAlive);
  }

  send(exchange: Exchange, body: Buffer | Readable, handler: Handler): void {
    this.#forward(exchange, exchange.forwardedHeaders(), body, 'shared', handler);
  }

  /** The attempt has its own timeout and goes on after the client's deadline, so `grpc-timeout` is removed. */
  sendGuarded(exchange: Exchange, body: Buffer, attemptId: string | undefined, handler: Handler): void {
    let headers = exchange.forwardedHeaders();
    if (exchange.isGrpc) headers = without(headers, (name) => name === 'grpc-timeout');
    if (attemptId !== undefined) headers.push('Idempotency-Attempt', attemptId);
    this.#forward(exchange, headers, body, 'guarded', handler);
  }

  /** A handshake always uses HTTP/1.1. Oncegate reads each message and writes it again, without compression. */
  sendHandshake(exchange: Exchange, handler: Handler): void {
    const headers = without(exchange.forwardedHeaders(), (name) => name === 'sec-websocket-extensions');
    const request = this.#requestOf(exchange.method, exchange.target, headers, null, this.options.idleTimeout);
    this.#pools.handshakes.dispatch({ ...request, upgrade: 'websocket' }, handler);
  }

  /** Sends one of Oncegate's own requests. */
  dispatch({ method, path, headers, body, headersTimeout }: OutgoingRequest, handler: Handler): void {
    const request = this.#requestOf(method, path, headers, body, headersTimeout);
    if (this.options.http2) this.#sendHttp2(request, 'shared', handler);
    else this.#pools.shared.dispatch(request, handler);
  }

  async close(): Promise<void> {
    for (const pool of Object.values((await this.#http2) ?? {})) pool.close();
    await this.#pools.close();
  }

  #forward(exchange: Exchange, headers: HeaderList, body: Buffer | Readable, lane: Lane, handler: Handler): void {
    const silenceMs = lane === 'guarded' ? 0 : this.options.idleTimeout;
    const request = this.#requestOf(exchange.method, exchange.target, headers, body, silenceMs);
    const isHttp2 = exchange.isGrpc || this.options.http2;
    const announced = exchange.headers.trailer;
    // In HTTP/1.1, whether there are trailers must be known before a streamed body begins.
    const mayHaveTrailers = Buffer.isBuffer(body)
      ? exchange.rawTrailers.length > 0
      : isHttp2 || announced !== undefined;
    if (mayHaveTrailers) {
      // A function that is assigned straight to a property starts in V8's old generation, and keeps its request there.
      const trailers = (): HeaderList => forwardedTrailers(exchange.rawTrailers);
      request.trailers = trailers;
      if (announced !== undefined) request.headers.push('Trailer', announced);
    }
    if (isHttp2) {
      if (exchange.isGrpc || /\btrailers\b/i.test(exchange.headers.te ?? '')) request.headers.push('te', 'trailers');
      this.#sendHttp2(request, lane, handler);
    } else if (mayHaveTrailers) this.#sendWithTrailers(request, handler);
    else (lane === 'guarded' ? this.#pools.forGuarded() : this.#pools.shared).dispatch(request, handler);
  }

  #requestOf(method: string, path: string, given: HeaderList, body: OutgoingRequest['body'], silenceMs: number) {
    const { host } = this.options;
    return {
      method,
      path,
      headers: host === undefined ? given : [...without(given, (name) => name === 'host'), 'Host', host],
      body,
      trailers: undefined as OutgoingRequest['trailers'],
      reset: LOGS_IN_CONNECTION.test(headerValue(given, 'authorization') ?? '') || undefined,
      // `blocking` matters only to pipelined requests, and costs undici a pass over its queue.
      blocking: false,
      headersTimeout: silenceMs,
      bodyTimeout: silenceMs,
      // The connector chooses the TLS name. A constant here stops undici from reconnecting for each Host.
      servername: 'upstream',
    };
  }

  #sendHttp2(request: OutgoingRequest, lane: Lane, handler: Handler): void {
    this.#http2 ??= import('./http2-pool.js').then(({ Http2Pool }) => ({
      guarded: new Http2Pool(this.options),
      shared: new Http2Pool(this.options),
    }));
    this.#http2.then(
      (pools) => pools[lane].dispatch(request, handler),
      (error: Error) => handler.onResponseError(undefined, error),
    );
  }

  #sendWithTrailers(request: OutgoingRequest, handler: Handler): void {
    const { protocol, host, hostname, port } = new URL(this.#origin);
    const call = new TrailerCall(request, handler);
    this.#connector({ protocol, host, hostname: hostname.replace(/^\[|\]$/g, ''), port }, (error, socket) => {
      try {
        if (error) call.abort(error);
        else call.start(socket);
      } catch (thrown) {
        call.abort(thrown as Error);
      }
    });
  }
}
