// An exchange on one stream of an HTTP/2 connection.
import type { ServerHttp2Stream } from 'node:http2';
import { type HeaderList, headerValue, without } from '../../core/message/headers.js';
import type { ResponseHead } from '../../core/message/response.js';
import { endOnlyWhenWhole } from '../compat/stream-end.js';
import { setStreamTimeout } from '../compat/stream-timeout.js';
import { asHttp1, sendBlock, valuesByName } from '../message/http2-headers.js';
import { Exchange, type ExchangeConfig, type OutgoingHead } from './exchange.js';
import type { Peer } from './forwarding.js';

const BROKEN_OFF = new Error('the response was broken off');

export class Http2Exchange extends Exchange {
  readonly req: ServerHttp2Stream;
  readonly res: ServerHttp2Stream;
  rawTrailers: HeaderList = [];
  /** Called when the client reads too slowly, so that the stream now holds more memory. */
  onBacklog: (() => void) | undefined;
  #head: OutgoingHead | undefined;
  #trailers: HeaderList = [];
  #isRequestComplete: boolean;
  #hasResponseEnded = false;
  #isBrokenOff = false;
  #expectsContinue: boolean;

  constructor(stream: ServerHttp2Stream, block: HeaderList, peer: Peer, config: ExchangeConfig) {
    super(headerValue(block, ':method')!, headerValue(block, ':path') ?? '', asHttp1(block), peer, config);
    this.req = this.res = stream;
    this.#isRequestComplete = stream.endAfterHeaders;
    this.#expectsContinue = this.headers.expect !== undefined;
    endOnlyWhenWhole(stream, () => {
      this.#isRequestComplete = true;
    });
    stream.on('trailers', (_trailers, _flags, rawTrailers?: HeaderList) => {
      this.rawTrailers = rawTrailers!;
    });
  }

  get hasClientLeft(): boolean {
    return this.#isBrokenOff || this.res.closed || this.res.destroyed;
  }

  get canRespond(): boolean {
    return !this.hasClientLeft;
  }

  get isRequestComplete(): boolean {
    return this.#isRequestComplete || this.req.readableEnded;
  }

  get hasResponseBegun(): boolean {
    return this.#head !== undefined;
  }

  get hasResponseEnded(): boolean {
    return this.#hasResponseEnded;
  }

  get hasUnreadOutput(): boolean {
    return this.res.writableLength > 0;
  }

  /** In HTTP/2, only the stream's `close` event shows that the response is sent. */
  protected get isFlushed(): boolean {
    return false;
  }

  inviteBody(): void {
    if (this.#expectsContinue) this.sendInterim({ status: 100, statusText: '', headers: [] });
    this.#expectsContinue = false;
  }

  sendInterim({ status, headers }: ResponseHead): void {
    if (this.hasResponseBegun || (status < 102 && !this.#expectsContinue)) return;
    this.#sendBlock([], headers, (block) => this.res.additionalHeaders({ ...valuesByName(block), ':status': status }));
  }

  sendHead(head: OutgoingHead): void {
    this.#head = head;
  }

  flushHead(): void {
    this.#respond(true, false);
  }

  write(chunk: Buffer, onWritten?: () => void): boolean {
    this.flushHead();
    if (chunk.length === 0 || !this.res.writable || this.#isBrokenOff) {
      onWritten?.();
      return true;
    }
    const hasRoom = this.res.write(chunk, onWritten);
    if (!hasRoom) this.onBacklog?.();
    return hasRoom;
  }

  end(lastChunk?: Buffer, trailers?: HeaderList): void {
    this.arrivedBody = undefined;
    this.#hasResponseEnded = true;
    if (trailers) this.#trailers = trailers;
    // If nothing follows the head, the head itself ends the stream. gRPC gives that a special meaning.
    this.#respond(trailers !== undefined, !trailers && !lastChunk?.length);
    if (lastChunk) this.write(lastChunk);
    if (!this.#isBrokenOff) this.res.end();
    this.req.resume();
  }

  /** Destroys the stream, because `close` would first end the response as if it were whole. */
  breakOff(): void {
    this.#isBrokenOff = true;
    // Node 26 crashes if a stream that awaits trailers is destroyed while its connection is being read.
    setImmediate(() => this.res.destroy(BROKEN_OFF));
  }

  onSilence(ms: number, callback: () => void): void {
    setStreamTimeout(this.res.on('timeout', callback), ms);
  }

  #respond(waitForTrailers: boolean, endStream: boolean): void {
    const stream = this.res;
    if (stream.headersSent) return;
    const { status, headers, trailerNames } = this.#head!;
    let lines = status === 204 ? without(headers, (name) => name === 'content-length') : headers;
    if (trailerNames !== undefined && !this.isGrpc) lines = [...lines, 'trailer', trailerNames];
    // The upstream's Date is passed on unchanged, and none is added if it sent none.
    const options = { waitForTrailers, endStream, sendDate: false };
    this.#sendBlock([':status', `${status}`], lines, (block) => stream.respond(block, options));
    if (!waitForTrailers) return;
    stream.on('wantTrailers', () =>
      this.#sendBlock([], this.#trailers, (block) => stream.sendTrailers(valuesByName(block))),
    );
  }

  /** HTTP/2 cannot carry all that HTTP/1 can, such as a status above 599. */
  #sendBlock(pseudo: HeaderList, lines: HeaderList, send: (block: HeaderList) => void): void {
    if (this.hasClientLeft) return;
    try {
      sendBlock(pseudo, lines, send);
    } catch {
      this.breakOff();
    }
  }
}
