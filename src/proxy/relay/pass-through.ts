// Streams an unguarded request and its response, with backpressure both ways.

import type { Socket } from 'node:net';
import { type Duplex, PassThrough } from 'node:stream';
import type { HeaderList } from '../../core/message/headers.js';
import { Problem, unreachable } from '../../core/message/problems.js';
import type { Ending } from '../../core/ports/request.js';
import { afterReads } from '../../support/after-reads.js';
import { type ReceivedHead, readHead, readTrailers } from '../client/response-head.js';
import { type Controller, failure, type Handler } from '../client/transport.js';
import type { Upstream } from '../client/upstream.js';
import { effectOf } from '../grpc/status.js';
import type { Exchange } from '../server/exchange.js';
import { Http1Exchange } from '../server/http1-exchange.js';
import type { WebSocketLoader } from './websocket-loader.js';
import type { WebSockets } from './websockets.js';

export interface PassThroughWatcher {
  /** How long to go on listening for the response's status after the client has left. */
  readonly lingerMs: number;
  /** `size` is that of the response's body. */
  onEnd(exchange: Exchange, ending: Ending, size: number): void;
}

export function passThrough(
  upstream: Upstream,
  webSockets: WebSocketLoader,
  exchange: Exchange,
  watcher: PassThroughWatcher,
): void {
  const relay = new Relay(upstream, exchange, watcher);
  if (exchange instanceof Http1Exchange && exchange.isHandshake) void relay.sendHandshake(webSockets);
  else upstream.send(exchange, exchange.arrivedBody ?? relay.streamBody(), relay);
}

class Relay implements Handler {
  readonly #upstream: Upstream;
  readonly #exchange: Exchange;
  readonly #watcher: PassThroughWatcher;
  #webSockets: WebSockets | undefined;
  #upload: PassThrough | undefined;
  /** Set from the moment that the request may have been sent. */
  #controller: Controller | undefined;
  #linger: NodeJS.Timeout | undefined;
  #head: ReceivedHead | undefined;
  #size = 0;
  #lastChunk: Buffer | undefined;
  #trailers: HeaderList | undefined;
  /** The head and the first chunk wait for the end of the turn's reads. Most responses then take a single write. */
  #isHolding = false;
  #isComplete = false;
  #isWatchingClient = false;
  #isOver = false;

  constructor(upstream: Upstream, exchange: Exchange, watcher: PassThroughWatcher) {
    this.#upstream = upstream;
    this.#exchange = exchange;
    this.#watcher = watcher;
    exchange.res.on('close', () => this.#isOver || this.#onClientLeft());
  }

  /**
   * Gives undici a separate stream. undici destroys a body that it gives up on, and destroying the client's own stream
   * would close the client's connection.
   */
  streamBody(): PassThrough {
    this.#exchange.inviteBody();
    this.#watchClient();
    this.#upload = this.#exchange.req.pipe(new PassThrough());
    // The error can be ignored here, because `onResponseError` gets it too.
    return this.#upload.on('error', () => {});
  }

  /** Any response but 101 is relayed like that of any other request. */
  async sendHandshake(loader: WebSocketLoader): Promise<void> {
    try {
      this.#webSockets = await loader.load();
      this.#upstream.sendHandshake(this.#exchange, this);
    } catch (error) {
      this.onResponseError(undefined, error as Error);
    }
  }

  onRequestUpgrade(controller: Controller, status: number, _headers: unknown, socket: Duplex): void {
    if (this.#exchange.hasClientLeft) socket.destroy();
    else
      this.#webSockets!.join(
        this.#exchange as Http1Exchange,
        socket as Socket,
        readHead(status, '', controller).headers,
      );
    this.#end({ kind: 'responded', status, response: undefined });
  }

  onRequestStart(controller: Controller): void {
    if (this.#controller) controller.abort(new Error('the connection closed after the request was sent'));
    else if (this.#exchange.hasClientLeft) controller.abort(new Error('the client left'));
    else this.#controller = controller;
  }

  onResponseStart(controller: Controller, status: number, _headers: unknown, statusText = ''): void {
    const exchange = this.#exchange;
    const head = readHead(status, statusText, controller);
    if (status < 200) {
      exchange.sendInterim(head);
      return;
    }
    this.#head = head;
    if (exchange.hasClientLeft) {
      this.#onClientLeft();
      return;
    }
    exchange.sendHead(head);
    this.#isHolding = true;
    afterReads(() => this.#sendHeld());
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (this.#size > 0) this.#sendHeld();
    this.#size += chunk.length;
    // The last chunk is sent with the end of the response, in one write.
    if (this.#isHolding || this.#size === this.#head!.length) this.#lastChunk = chunk;
    else if (!this.#exchange.write(chunk)) {
      this.#watchClient();
      controller.pause();
      this.#exchange.res.once('drain', () => controller.resume());
    }
  }

  onResponseEnd({ rawTrailers }: Controller): void {
    this.#trailers = readTrailers(rawTrailers);
    this.#isComplete = true;
    this.#stopUpload();
    if (!this.#isHolding) this.#finish();
  }

  onResponseError(_controller: unknown, error: Error & { code?: string }): void {
    this.#sendHeld();
    if (this.#isOver) return;
    const exchange = this.#exchange;
    const ending = failure(this.#controller !== undefined, error);
    const code = error.code === 'UND_ERR_HEADERS_TIMEOUT' ? 'upstream_timeout' : 'upstream_failed';
    this.#stopUpload();
    exchange.sendProblem(
      ending.kind === 'not_sent'
        ? unreachable(ending.cause)
        : new Problem(code, 'The upstream gave no whole response.'),
    );
    this.#end(ending);
  }

  #sendHeld(): void {
    if (!this.#isHolding) return;
    this.#isHolding = false;
    try {
      if (this.#isComplete) this.#finish();
      else if (this.#size === 0 || this.#size === this.#head!.length) this.#exchange.flushHead();
      else {
        this.#exchange.write(this.#lastChunk!);
        this.#lastChunk = undefined;
      }
    } catch (error) {
      this.onResponseError(undefined, error as Error);
    }
  }

  #finish(): void {
    this.#exchange.end(this.#lastChunk, this.#trailers);
    this.#endResponded(this.#head!);
    // An idle connection still refers to this relay, so these fields would keep both bodies in memory.
    this.#controller = this.#lastChunk = undefined;
  }

  #watchClient(): void {
    const exchange = this.#exchange;
    if (this.#isWatchingClient) return;
    this.#isWatchingClient = true;
    exchange.onSilence(this.#upstream.options.idleTimeout, () => {
      // If the upstream is the silent side, its own connection times out, and the client gets a 504.
      const isUploadStalled = !exchange.isRequestComplete && !this.#upload?.writableNeedDrain;
      if (isUploadStalled || exchange.hasUnreadOutput) exchange.breakOff();
    });
  }

  #onClientLeft(): void {
    const abort = (): void => this.#controller?.abort(new Error('the client left'));
    if (this.#head) this.#endResponded(this.#head);
    if (!this.#head && this.#exchange.isRequestComplete) this.#linger = setTimeout(abort, this.#watcher.lingerMs);
    else abort();
  }

  #endResponded(head: ReceivedHead): void {
    const effect = this.#exchange.isGrpc ? effectOf(head, this.#trailers, this.#size) : undefined;
    this.#end({ kind: 'responded', status: head.status, response: undefined, ...(effect && { effect }) });
  }

  #stopUpload(): void {
    if (this.#upload) this.#exchange.req.unpipe(this.#upload).resume();
  }

  #end(ending: Ending): void {
    if (this.#isOver) return;
    this.#isOver = true;
    if (this.#linger) clearTimeout(this.#linger);
    this.#watcher.onEnd(this.#exchange, ending, this.#size);
  }
}
