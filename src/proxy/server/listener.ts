// The port that clients connect to. It turns requests into exchanges, and closes its connections in a drain.
import http, { type IncomingMessage, type RequestListener, type ServerResponse } from 'node:http';
import https from 'node:https';
import { Server as NetServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import type { FastifyInstance } from 'fastify';
import type { Config } from '../../config/schema.js';
import { INTERNAL_ERROR } from '../../core/message/problems.js';
import type { RequestHead } from '../../core/message/request.js';
import { afterReads } from '../../support/after-reads.js';
import { allowHalfClose } from '../compat/half-close.js';
import { noteDeclinedOffer, parsePastOffers } from '../compat/upgrade-offers.js';
import { Connections } from './connections.js';
import type { Exchange } from './exchange.js';
import { createFastify } from './fastify.js';
import { isHandshake, responseToHandshake } from './handshake.js';
import { Http1Exchange, headOf } from './http1-exchange.js';
import type { Http2Sessions } from './http2-sessions.js';
import { HEAD_TIMEOUT_MS, MAX_HEAD_BYTES, NO_CONNECT, parserProblem, problemIn, refuseOnSocket } from './malformed.js';
import { Newcomers } from './newcomers.js';
import type { Seat, Seats } from './seat.js';

/**
 * A drain waits this long before it closes idle connections, because a client's next request may be on its way. A busy
 * client is told to close in its next response.
 */
const IDLE_GRACE_MS = 500;

export interface Handlers {
  /** `seat` is the exchange's place in `limits.connections`. */
  handle(exchange: Exchange, seat: Seat): void;
  isEnforced(head: RequestHead): boolean;
}

export class Listener {
  readonly app: FastifyInstance;
  readonly #config: Config;
  readonly #handlers: Handlers;
  readonly #onError: (error: unknown) => void;
  readonly #connections: Connections;
  readonly #newcomers: Newcomers;
  /** Loaded for the first HTTP/2 connection. */
  #loadingHttp2: Promise<Http2Sessions> | undefined;
  #http2: Http2Sessions | undefined;
  #isDraining = false;

  constructor(config: Config, handlers: Handlers, onError: (error: unknown) => void) {
    this.#config = config;
    this.#handlers = handlers;
    this.#onError = onError;
    this.#connections = new Connections(config.trustedProxies, config.limits.connections);
    this.#newcomers = new Newcomers(this.#connections, config.errors.docs);
    this.app = createFastify({
      serverFactory: (pipeline) => this.#createServer(pipeline),
      clientErrorHandler: (error, socket) => this.#onParserError(error, socket),
      // Every request takes one route, because Fastify's router refuses targets that old APIs use, such as /caf%E9.
      rewriteUrl: () => '/',
    });
    // This hook comes before the body parsers, and also gets the methods that Fastify has no route for, such as PURGE.
    this.app.addHook('onRequest', (request, reply) => {
      reply.hijack();
      request.raw.url = request.originalUrl;
      this.#accept(request.raw, reply.raw);
    });
    this.app.all('/', () => {});
  }

  get seats(): Seats {
    return this.#connections.seats;
  }

  /** Stops accepting, and resolves when the last connection has closed. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    for (const { current } of this.#connections.all()) if (current) current.res.shouldKeepAlive = false;
    this.#http2?.drain();
    // http.Server's own close would drop idle connections with no grace.
    const closed = new Promise((resolve) => NetServer.prototype.close.call(this.app.server, resolve));
    await Promise.race([closed, sleep(IDLE_GRACE_MS)]);
    // Node's closeIdleConnections keeps a connection that never sent a request, and cuts off a response that is not
    // fully sent.
    const reaper = setInterval(() => {
      this.#newcomers.closeAll();
      this.#http2?.drain();
      for (const { socket, owesResponse } of this.#connections.all()) if (!owesResponse) socket.destroy();
    }, 50);
    await closed;
    clearInterval(reaper);
  }

  #createServer(pipeline: RequestListener): http.Server {
    const options: http.ServerOptions = {
      // Java offers h2c on plain POSTs, which must be handled like any other request.
      shouldUpgradeCallback: (req) => this.#mayUpgrade(req),
      // Node would otherwise drop a second Authorization or Content-Type that the upstream does see.
      joinDuplicateHeaders: true,
      requireHostHeader: false,
      maxHeaderSize: MAX_HEAD_BYTES,
      keepAliveTimeout: 0,
      headersTimeout: HEAD_TIMEOUT_MS,
      // An upload has no time limit, as long as data keeps arriving.
      requestTimeout: 0,
      // TCP probes find a client that vanished in the middle of a silent stream.
      keepAlive: true,
      keepAliveInitialDelay: 60_000,
    };
    const { tls, errors } = this.#config;
    const server = tls
      ? https.createServer({ ...options, ...tls, allowHalfOpen: true, ALPNProtocols: ['h2', 'http/1.1'] })
      : http.createServer(options);
    allowHalfClose(server);
    server.maxHeadersCount = 0;
    server.maxConnections = this.#connections.maxSockets;
    server.once('close', () => this.#connections.close());
    this.#sortByVersion(server);
    server.on('request', pipeline).on('checkContinue', pipeline).on('checkExpectation', pipeline);
    server.on('upgrade', (req, _socket, head) => this.#acceptHandshake(req, head));
    server.on('connect', ({ socket }) => {
      if (this.#connections.of(socket).owesResponse) socket.destroy();
      refuseOnSocket(socket, NO_CONNECT, errors.docs);
    });
    return server;
  }

  /** Gives a connection to Node's HTTP/1 server only after it is known not to use HTTP/2. */
  #sortByVersion(server: http.Server): void {
    const event = this.#config.tls ? 'secureConnection' : 'connection';
    const nodeListeners = server.listeners(event);
    const serve = (socket: Socket, isHttp2: boolean): void => {
      if (isHttp2) {
        this.#serveHttp2(socket).catch(this.#onError);
        return;
      }
      for (const listener of nodeListeners) listener.call(server, socket);
      parsePastOffers(socket);
      this.#connections.of(socket);
      socket.resume();
    };
    server.removeAllListeners(event);
    if (event === 'connection') server.on(event, (socket: Socket) => this.#newcomers.awaitPreface(socket, serve));
    else {
      server.on('connection', (socket: Socket) => this.#connections.awaitHandshake(socket));
      server.on(event, (socket: TLSSocket) => serve(socket, socket.alpnProtocol === 'h2'));
    }
  }

  async #serveHttp2(socket: Socket): Promise<void> {
    // HTTP/2 cannot use a half-closed connection.
    socket.on('error', () => socket.destroy()).on('end', () => socket.destroy());
    this.#loadingHttp2 ??= import('./http2-sessions.js').then(
      ({ Http2Sessions }) => new Http2Sessions(this.#config, this.#connections, this.#onArrival),
    );
    this.#http2 = await this.#loadingHttp2;
    if (!socket.destroyed) this.#http2.serve(socket);
  }

  #accept(req: IncomingMessage, res: ServerResponse): void {
    const connection = this.#connections.of(req.socket);
    if (res.socket === null) {
      connection.queue(res, () => this.#accept(req, res));
      return;
    }
    const problem = problemIn(req);
    if (this.#isDraining || problem) res.shouldKeepAlive = false;
    const exchange = new Http1Exchange(req, res, connection.peer, this.#config);
    connection.begin(exchange);
    if (problem) exchange.sendProblem(problem);
    else this.#onArrival(exchange, connection.seat);
  }

  /** By the end of this turn's reads, most bodies are parsed too, and need no stream, timer or listener. */
  readonly #onArrival = (exchange: Exchange, seat: Seat): void => {
    afterReads(() => exchange.canRespond && this.#handle(exchange, seat));
  };

  /** Only a WebSocket handshake that is neither guarded nor pipelined may upgrade its connection. */
  #mayUpgrade(req: IncomingMessage): boolean {
    const { owesResponse, peer } = this.#connections.of(req.socket);
    if (isHandshake(req) && !owesResponse && !this.#handlers.isEnforced(headOf(req, peer))) return true;
    noteDeclinedOffer(req);
    return false;
  }

  #acceptHandshake(req: IncomingMessage, head: Buffer): void {
    const { peer, seat } = this.#connections.of(req.socket);
    const exchange = new Http1Exchange(req, responseToHandshake(req, head), peer, this.#config);
    exchange.isHandshake = true;
    this.#connections.forget(req.socket);
    this.#handle(exchange, seat);
  }

  #handle(exchange: Exchange, seat: Seat): void {
    try {
      exchange.takeArrivedBody();
      this.#handlers.handle(exchange, seat);
    } catch (error) {
      this.#onError(error);
      exchange.sendProblem(INTERNAL_ERROR);
    }
  }

  #onParserError(error: Error, socket: Socket): void {
    const connection = this.#connections.of(socket);
    if (connection.isMalformed || !socket.writable) return;
    connection.isMalformed = true;
    const { last, pipelined } = connection;
    const refuse = (): void => refuseOnSocket(socket, parserProblem(error), this.#config.errors.docs);
    if (last && !last.req.complete) {
      // The error is in this request's body. A 400 is sent only if no response has begun and no request is queued.
      if (last.writableEnded && pipelined === 0) socket.end();
      else if (last.headersSent || pipelined > 0) socket.destroy();
      else refuse();
    } else if (last && connection.owesResponse) {
      // If the 400 were sent now, the client would take it for the response to the previous request, and believe that
      // nothing ran.
      last.once('finish', refuse);
    } else {
      refuse();
    }
  }
}
