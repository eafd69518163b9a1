// An exchange in HTTP/1.0 or HTTP/1.1.
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type HeaderList, pairsOf, serializeHead, without } from '../../core/message/headers.js';
import type { Problem } from '../../core/message/problems.js';
import type { RequestHead, RequestHeaders } from '../../core/message/request.js';
import type { ResponseHead } from '../../core/message/response.js';
import { NO_BYTES } from '../../support/bytes.js';
import { keepReading } from '../compat/half-close.js';
import { AwakeClock } from './awake-clock.js';
import { Exchange, type ExchangeConfig, type OutgoingHead } from './exchange.js';
import { forwardedHeaders, type Peer } from './forwarding.js';

const SMALL_BODY = 2048;
/** How long an unwanted upload is read and dropped, so that its client can read the response before a reset. */
const DISCARD_MS = 10_000;
/** A client that shuts its sending side this soon after its request still wants the response. Later, it has left. */
const halfCloseClock = new AwakeClock(100);

/** For a request that has no response yet. */
export function headOf(req: IncomingMessage, peer: Peer): RequestHead {
  const { method = '', url: target = '', headers, rawHeaders } = req;
  return {
    method,
    target,
    headers: headers as RequestHeaders,
    rawHeaders,
    forwardedHeaders: () => forwardedHeaders(req, peer),
  };
}

export class Http1Exchange extends Exchange {
  readonly req: IncomingMessage;
  readonly res: ServerResponse;
  /** True for a WebSocket handshake that may be upgraded. Its connection serves no further request. */
  isHandshake = false;
  #expectsContinue: boolean;
  #halfCloseDeadline = halfCloseClock.start();

  constructor(req: IncomingMessage, res: ServerResponse, peer: Peer, config: ExchangeConfig) {
    super(req.method!, req.url!, req as Pick<RequestHead, 'headers' | 'rawHeaders'>, peer, config);
    this.req = req;
    this.res = res;
    this.#expectsContinue = req.headers.expect !== undefined && req.httpVersionMinor === 1;
    // The upstream's Date is passed on unchanged, and none is added if it sent none.
    res.sendDate = false;
  }

  get hasClientLeft(): boolean {
    return this.req.socket.destroyed;
  }

  get canRespond(): boolean {
    return this.req.socket.writable;
  }

  get isRequestComplete(): boolean {
    return this.req.complete;
  }

  get rawTrailers(): HeaderList {
    return this.req.rawTrailers;
  }

  get hasResponseBegun(): boolean {
    return this.res.headersSent;
  }

  get hasResponseEnded(): boolean {
    return this.res.writableEnded;
  }

  get hasUnreadOutput(): boolean {
    return this.req.socket.writableLength > 0;
  }

  /** `writableFinished` would stay false until the next tick, even after a write that the system took at once. */
  protected get isFlushed(): boolean {
    return this.res.writableEnded && this.res.writableLength === 0;
  }

  /**
   * Guesses whether a client that has just closed its sending side still wants the response, because TCP does not say.
   */
  get isHalfClosing(): boolean {
    return this.req.complete && halfCloseClock.isBefore(this.#halfCloseDeadline);
  }

  /** Takes the socket away from the response. The connection carries no more HTTP. */
  takeSocket(): Socket {
    const { socket } = this.req;
    this.res.detachSocket(socket);
    return socket;
  }

  inviteBody(): void {
    this.#halfCloseDeadline = Number.POSITIVE_INFINITY;
    this.req.once('end', () => {
      this.#halfCloseDeadline = halfCloseClock.start();
    });
    if (this.#expectsContinue) this.res.writeContinue();
    this.#expectsContinue = false;
  }

  /**
   * Writes to the socket directly, because Node's own methods refuse some Link headers and know only a few statuses.
   */
  sendInterim({ status, statusText, headers }: ResponseHead): void {
    if (status < 102 || this.req.httpVersionMinor === 0 || this.res.headersSent || !this.req.socket.writable) return;
    if (this.req.socket.writableNeedDrain) return;
    this.req.socket.write(serializeHead(status, statusText || (STATUS_CODES[status] ?? ''), headers));
  }

  sendHead({ status, statusText, headers, trailerNames }: OutgoingHead): void {
    // Only chunks can be followed by trailers.
    const lines =
      trailerNames !== undefined && this.#mayChunk(status)
        ? [...without(headers, (name) => name === 'content-length'), 'Trailer', trailerNames]
        : headers;
    this.res.writeHead(status, statusText || STATUS_CODES[status], lines);
  }

  /** `flushHeaders` is not used, because it would send the head as UTF-8. */
  flushHead(): void {
    if (!this.res.writableEnded) this.res.write(NO_BYTES);
  }

  write(chunk: Buffer, onWritten?: () => void): boolean {
    return this.res.write(chunk, onWritten);
  }

  end(lastChunk?: Buffer, trailers?: HeaderList): void {
    // An idle connection still refers to its last exchange, so the body is freed here.
    this.arrivedBody = undefined;
    if (trailers) this.res.addTrailers(pairsOf(trailers));
    if (lastChunk && !trailers && lastChunk.length <= SMALL_BODY) this.#endSmall(lastChunk);
    else this.res.end(lastChunk);
    if (!this.req.complete) this.#discardBody();
  }

  override sendProblem(problem: Problem): void {
    // The rest of such a body is not worth waiting for. RFC 9110 sections 15.5.9 and 15.5.14.
    if (!this.req.complete && (problem.status === 408 || problem.status === 413)) this.res.shouldKeepAlive = false;
    super.sendProblem(problem);
  }

  onSilence(ms: number, callback: () => void): void {
    // The timeout belongs to the socket, so it must be cleared when this response ends.
    this.res.setTimeout(ms, callback).prependOnceListener('finish', () => this.req.socket.setTimeout(0));
  }

  /** If a close would mark the normal end of the response, only a reset tells the client that it was cut short. */
  breakOff(): void {
    const { socket } = this.req;
    const endsByClose = this.req.httpVersionMinor === 0 && this.peer.scheme === 'http';
    if (endsByClose && !socket.destroyed) socket.resetAndDestroy();
    else socket.destroy();
  }

  /** Node joins text to the head. Given the text, `end` would add an empty piece, and need a costlier kind of write. */
  #endSmall(body: Buffer): void {
    const { socket } = this.req;
    socket.cork();
    this.res.write(body.toString('latin1'), 'latin1');
    socket.uncork();
    this.res.end();
  }

  #mayChunk(status: number): boolean {
    return this.req.httpVersionMinor === 1 && this.method !== 'HEAD' && status !== 204 && status !== 304;
  }

  #discardBody(): void {
    const { req } = this;
    const timer = setTimeout(() => req.complete || req.socket.destroy(), DISCARD_MS).unref();
    keepReading(req);
    req.resume().once('end', () => clearTimeout(timer));
  }
}
