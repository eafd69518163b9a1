// The clients' HTTP/2 connections. Each stream takes a place in `limits.connections`, as an HTTP/1 connection does.
import { createServer, type Http2Server, type Http2Session, type ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import { Sender } from '../../core/limits/sender.js';
import type { HeaderList } from '../../core/message/headers.js';
import { Chain } from '../../support/chain.js';
import { releaseListeners } from '../compat/stream-release.js';
import { type Connections, KEEP_ALIVE_MS } from './connections.js';
import type { Exchange, ExchangeConfig } from './exchange.js';
import type { Peer } from './forwarding.js';
import { Http2Exchange } from './http2-exchange.js';
import { MAX_HEAD_BYTES, problemInHttp2 } from './malformed.js';
import type { Seat, Seats } from './seat.js';

const MAX_STREAMS = 1000;
const MAX_HEADER_LINES = 512;
const CHECK_MS = 1000;
/** Header tables, the parser's buffers, and room for one head that is still arriving. */
const SESSION_BYTES = 64 * 1024;
/** Node keeps a stream in three places: JavaScript, C++ and nghttp2. */
const STREAM_BYTES = 10 * 1024;
/** A paused stream holds a flow-control window in memory, and the buffers of the streams that it writes to. */
const BACKLOG_BYTES = 128 * 1024;
/**
 * The bytes that may be in transit on one connection. The default would limit all its streams together to 64 KiB per
 * round trip.
 */
const CONNECTION_WINDOW_BYTES = 1024 * 1024;

class Session {
  readonly peer: Peer;
  readonly #session: Http2Session;
  readonly #socket: Socket;
  readonly #seats: Seats;
  readonly #streams = new Chain<{ exchange: Http2Exchange; seat: Seat }>();
  /**
   * The connection has its own place only while it has no streams. Otherwise its streams share its cost, so that a busy
   * connection is never closed as an idle one.
   */
  #seat: Seat | undefined;
  #idleMs = 0;

  constructor(session: Http2Session, socket: Socket, peer: Peer, seats: Seats) {
    this.peer = peer;
    this.#session = session;
    this.#socket = socket;
    this.#seats = seats;
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    socket.once('close', () => this.#seat?.leave());
    this.#rest();
  }

  open(exchange: Http2Exchange): Seat {
    this.#seat?.leave();
    this.#seat = undefined;
    this.#idleMs = 0;
    const seat = this.#seats.open(this.peer.address, () => exchange.breakOff());
    // The sender is set at once. Otherwise a burst of new streams would share a group with idle connections, and
    // displace those first.
    seat.serve(new Sender(exchange, this.peer), false);
    const weigh = (): void => this.#weigh(exchange, seat);
    const link = this.#streams.add({ exchange, seat });
    exchange.onBacklog = weigh;
    exchange.req.on('pause', weigh).on('close', () => {
      seat.leave();
      releaseListeners(exchange.req);
      this.#streams.remove(link);
      if (this.#streams.size === 0) this.#rest();
    });
    weigh();
    return seat;
  }

  /** Sends GOAWAY. Streams under way finish, and the client learns that later ones were not accepted. */
  close(): void {
    if (this.#session.destroyed) this.#socket.destroy();
    else this.#session.close();
  }

  check(): void {
    for (const { exchange, seat } of this.#streams.items()) {
      this.#weigh(exchange, seat);
      // RFC 9113 section 8.1: this asks the client to stop an upload whose response is complete.
      if (exchange.hasResponseEnded && exchange.res.state.localClose) exchange.res.close();
    }
    if (this.#streams.size === 0) this.#idleMs += CHECK_MS;
    if (this.#idleMs > KEEP_ALIVE_MS + CHECK_MS || this.#session.destroyed) this.#socket.destroy();
    else if (this.#idleMs >= KEEP_ALIVE_MS) this.close();
  }

  #weigh({ req: stream }: Http2Exchange, seat: Seat): void {
    const input = stream.isPaused() || stream.readableLength > 0 ? BACKLOG_BYTES : 0;
    const output = stream.writableLength >= stream.writableHighWaterMark ? BACKLOG_BYTES : stream.writableLength;
    const share = Math.ceil(SESSION_BYTES / (this.#streams.size || 1));
    seat.buffer(STREAM_BYTES + share + (stream.readableEnded ? 0 : input) + output);
  }

  #rest(): void {
    if (this.#socket.destroyed) return;
    this.#seat = this.#seats.open(this.peer.address, () => this.#socket.destroy());
    this.#seat.buffer(SESSION_BYTES);
  }
}

export class Http2Sessions {
  readonly #server: Http2Server;
  readonly #config: ExchangeConfig;
  readonly #connections: Connections;
  readonly #onArrival: (exchange: Exchange, seat: Seat) => void;
  readonly #sessions = new Map<Http2Session, Session>();

  constructor(config: ExchangeConfig, connections: Connections, onArrival: (exchange: Exchange, seat: Seat) => void) {
    this.#config = config;
    this.#connections = connections;
    this.#onArrival = onArrival;
    this.#server = createServer({
      settings: { maxConcurrentStreams: MAX_STREAMS, maxHeaderListSize: MAX_HEAD_BYTES },
      maxHeaderListPairs: MAX_HEADER_LINES,
      maxSendHeaderBlockLength: 2 * MAX_HEAD_BYTES,
      // This is in MB. Node's default would refuse one client's streams because others on the connection leave data
      // unread.
      maxSessionMemory: 1024,
      // Otherwise Node drops a header with white space around its value, even a key.
      strictFieldWhitespaceValidation: false,
    });
    this.#server.on('stream', (stream, _headers, _flags, block) =>
      this.#accept(stream as ServerHttp2Stream, block as HeaderList),
    );
    setInterval(() => {
      for (const session of this.#sessions.values()) session.check();
    }, CHECK_MS).unref();
  }

  serve(socket: Socket): void {
    const { seats, readPeer } = this.#connections;
    const peer = readPeer(socket);
    this.#connections.endHandshake(socket);
    this.#server.once('session', (session) => {
      this.#sessions.set(session, new Session(session, socket, peer, seats));
      socket.once('close', () => this.#sessions.delete(session));
    });
    this.#server.emit('connection', socket);
  }

  #accept(stream: ServerHttp2Stream, block: HeaderList): void {
    // The error can be ignored. A reset or a lost connection also closes the stream, and the exchange watches for that.
    stream.on('error', () => {});
    const session = this.#sessions.get(stream.session!);
    if (!session || stream.closed) {
      stream.destroy();
      return;
    }
    const exchange = new Http2Exchange(stream, block, session.peer, this.#config);
    const seat = session.open(exchange);
    const problem = problemInHttp2(exchange);
    if (problem) exchange.sendProblem(problem);
    else this.#onArrival(exchange, seat);
  }

  drain(): void {
    for (const session of this.#sessions.values()) session.close();
  }
}
