// One request and its response, in either version of HTTP. It defines how a response starts, ends or is broken off.
import type { EventEmitter } from 'node:events';
import { performance } from 'node:perf_hooks';
import type { Readable } from 'node:stream';
import type { Config } from '../../config/schema.js';
import { corsHeaders } from '../../core/message/cors.js';
import { type HeaderList, headerValue } from '../../core/message/headers.js';
import type { Problem } from '../../core/message/problems.js';
import type { RequestHead, RequestHeaders } from '../../core/message/request.js';
import type { HttpResponse, ResponseHead } from '../../core/message/response.js';
import type { Trace } from '../../core/message/trace.js';
import { isGrpcType } from '../../fingerprint/grpc.js';
import { NO_BYTES } from '../../support/bytes.js';
import { statusOfDenial, statusOfProblem, trailersOnly } from '../grpc/status.js';
import { forwardedHeaders, type Peer } from './forwarding.js';

export interface OutgoingHead extends ResponseHead {
  /** What a Trailer header announces. */
  readonly trailerNames?: string | undefined;
}

export type ExchangeConfig = Pick<Config, 'cors' | 'errors'>;

export abstract class Exchange implements RequestHead {
  /** The body. It emits `end` only if it is whole. */
  abstract readonly req: Readable;
  /** Emits `drain` when `write` may be called again, and `close` when the response is sent or can no longer be sent. */
  abstract readonly res: EventEmitter;
  readonly peer: Peer;
  readonly config: ExchangeConfig;
  readonly method: string;
  readonly target: string;
  readonly headers: RequestHeaders;
  readonly rawHeaders: HeaderList;
  readonly isGrpc: boolean;
  readonly startedAt: number = performance.now();
  /** The body, if all of it came with the head, as most do. Otherwise `req` must be read as a stream. */
  arrivedBody: Buffer | undefined;
  trace: Trace | undefined;

  constructor(
    method: string,
    target: string,
    { headers, rawHeaders }: Pick<RequestHead, 'headers' | 'rawHeaders'>,
    peer: Peer,
    config: ExchangeConfig,
  ) {
    this.peer = peer;
    this.config = config;
    this.method = method;
    this.target = target;
    this.headers = headers;
    this.rawHeaders = rawHeaders;
    this.isGrpc = isGrpcType(headers['content-type']);
  }

  abstract get hasClientLeft(): boolean;
  abstract get canRespond(): boolean;
  /** All of the request has arrived, though it may not have been read. */
  abstract get isRequestComplete(): boolean;
  /** Known once the request is complete. */
  abstract get rawTrailers(): HeaderList;
  abstract get hasResponseBegun(): boolean;
  abstract get hasResponseEnded(): boolean;
  abstract get hasUnreadOutput(): boolean;
  protected abstract get isFlushed(): boolean;

  /** Call it before reading the body as a stream. It tells a client that sent `Expect: 100-continue` to go on. */
  abstract inviteBody(): void;
  /**
   * Sends a 1xx response. These are only hints, so they are dropped for a client that does not read, to save memory.
   */
  abstract sendInterim(head: ResponseHead): void;
  /** The head is sent together with the next write. */
  abstract sendHead(head: OutgoingHead): void;
  /** Sends the head now, because the body may come much later. */
  abstract flushHead(): void;
  /** Returns false if the client reads too slowly, so that the writer must wait. */
  abstract write(chunk: Buffer, onWritten?: () => void): boolean;
  abstract end(lastChunk?: Buffer, trailers?: HeaderList): void;
  /** Ends the response in a way that the client cannot mistake for a complete response. */
  abstract breakOff(): void;
  /** Calls back whenever the client has been silent this long, until the response is sent. */
  abstract onSilence(ms: number, callback: () => void): void;

  forwardedHeaders(): HeaderList {
    const headers = forwardedHeaders(this, this.peer);
    return this.trace ? this.trace.propagatedIn(headers) : headers;
  }

  takeArrivedBody(): void {
    const { req } = this;
    // Without a size, Node returns only the first chunk.
    if (this.isRequestComplete && !req.destroyed) this.arrivedBody = req.read(req.readableLength) ?? NO_BYTES;
  }

  send(response: HttpResponse): void {
    this.sendHead(announcingTrailers(response));
    this.end(response.body, response.trailers);
  }

  /** If part of a response has been sent, only gRPC can still tell the client why it is incomplete. */
  sendProblem(problem: Problem): void {
    if (this.hasResponseEnded) return;
    if (!this.hasResponseBegun) {
      if (this.isGrpc) this.send(trailersOnly(statusOfProblem(problem)));
      else this.#sendOwn(problem.toResponse(this.config.errors.docs));
    } else if (this.isGrpc && !this.hasUnreadOutput) this.end(undefined, statusOfProblem(problem));
    else this.breakOff();
  }

  /** Sends an auth service's own refusal. */
  sendDenial(response: HttpResponse): void {
    if (this.isGrpc) this.send(trailersOnly(statusOfDenial(response.status)));
    else this.#sendOwn(response);
  }

  /**
   * Calls back when the response is sent, or can no longer be sent. The client may pause for `patienceMs` between
   * reads.
   */
  whenFlushed(patienceMs: number, callback: () => void): void {
    if (this.isFlushed || this.hasClientLeft) {
      callback();
      return;
    }
    this.onSilence(patienceMs, () => this.breakOff());
    this.res.once('close', callback);
  }

  /** Calls back once, when `write` may be called again or the client has left. */
  whenDrained(callback: () => void): void {
    const { res } = this;
    const done = (): void => {
      res.off('drain', done).off('close', done);
      callback();
    };
    res.on('drain', done).on('close', done);
  }

  /**
   * Sends a response that is not the upstream's. It needs CORS headers, so that a page on an allowed origin can read
   * it.
   */
  #sendOwn(response: HttpResponse): void {
    if (headerValue(response.headers, 'access-control-allow-origin') === undefined) {
      response.headers.push(...corsHeaders(this.headers.origin, this.config.cors.origins));
    }
    this.send(response);
  }
}

export function announcingTrailers(response: HttpResponse): OutgoingHead {
  const names = response.trailers?.filter((_text, index) => index % 2 === 0);
  return names?.length ? { ...response, trailerNames: [...new Set(names)].join(', ') } : response;
}
