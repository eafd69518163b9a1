// Chooses the HTTP/1.1 connection for a request. If the upstream closes a connection just as a guarded request is sent
// on it, that key's outcome is unknown. So after an unannounced close, guarded requests reuse connections with more
// care.
import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { type buildConnector, Client, type Dispatcher, Pool } from 'undici';
import { PATCHED_PARSER } from '../compat/old-servers.js';
import { MAX_HEAD_BYTES } from '../server/malformed.js';

/** Timers are too imprecise for a shorter idle limit, so below this, connections are not reused at all. */
const MIN_IDLE_MS = 50;
const MIN_PROBE_MS = 1000;
const MIN_PROBES = 10;
const MAX_PROBES = 640;
/** A close this soon after trust was restored doubles the number of probes. */
const RELAPSE_MS = 600_000;
/** The error codes of a close by the upstream. undici's own closes, announced ones included, have another code. */
const CLOSED_BY_UPSTREAM = new Set(['UND_ERR_SOCKET', 'UPSTREAM_RESET', 'EPIPE']);

export class Pools {
  /** Unguarded requests always use this pool. Guarded requests use it while the upstream is trusted. */
  readonly shared: Dispatcher;
  /**
   * These connections are not watched, because a `readable` listener would stop a WebSocket's messages from flowing.
   */
  readonly handshakes: Dispatcher;
  readonly #origin: string;
  readonly #connector: buildConnector.connector;
  readonly #keepAlive: number;
  #careful: Dispatcher | undefined;
  /** How long a connection may have idled when a guarded request takes it. */
  #idleLimit: number;
  #probesNeeded = MIN_PROBES;
  #probesLeft = 0;
  #nextProbeAt = 0;
  #trustedAt = Number.NEGATIVE_INFINITY;

  constructor(origin: string, connector: buildConnector.connector, keepAlive: number) {
    this.#origin = origin;
    this.#connector = connector;
    this.#keepAlive = this.#idleLimit = keepAlive;
    this.shared = new Pool(origin, this.#options(keepAlive));
    this.handshakes = new Pool(origin, { ...this.#options(0), connect: connector });
  }

  /**
   * Sometimes returns a probe: a new connection that stays open after one request, to see if the upstream closes it.
   */
  forGuarded(): Dispatcher {
    if (!this.#careful) return this.shared;
    const now = performance.now();
    if (now < this.#nextProbeAt) return this.#careful;
    if (this.#probesLeft-- === 0) {
      this.#trust();
      return this.shared;
    }
    const probeMs = Math.min(this.#keepAlive, Math.max(MIN_PROBE_MS, 4 * this.#idleLimit));
    this.#nextProbeAt = now + probeMs;
    return new Client(this.#origin, this.#options(probeMs));
  }

  async close(): Promise<void> {
    await Promise.all([this.shared.destroy(), this.handshakes.destroy(), this.#careful?.destroy()]);
  }

  #options(idleMs: number): Client.Options {
    return {
      ...PATCHED_PARSER,
      connect: this.#connect,
      // With deeper pipelining or HTTP/2, undici would resend requests by itself.
      pipelining: idleMs === 0 ? 0 : 1,
      allowH2: false,
      // The upstream's Keep-Alive header can only shorten this time.
      keepAliveTimeout: idleMs || 1,
      keepAliveMaxTimeout: idleMs || 1,
      keepAliveTimeoutThreshold: 500,
      maxHeaderSize: MAX_HEAD_BYTES,
    };
  }

  readonly #connect: buildConnector.connector = (target, callback) => {
    this.#connector(target, (...result) => {
      const [error, socket] = result;
      // A connection for each request can use up the local ports, which is worse than a rare unknown outcome.
      if ((error as NodeJS.ErrnoException | null)?.code === 'EADDRNOTAVAIL') this.#trust();
      callback(...result);
      if (socket) this.#watch(socket);
    });
  };

  #watch(socket: Socket): void {
    let readAt = Number.NEGATIVE_INFINITY;
    // This runs before undici's listener takes the bytes. The end of the stream also emits `readable`, but with no
    // bytes.
    socket.prependListener('readable', () => {
      if (socket.readableLength > 0) readAt = performance.now();
    });
    socket.once('error', ({ code = '' }: NodeJS.ErrnoException) => {
      if (CLOSED_BY_UPSTREAM.has(code)) this.#learn(performance.now() - readAt);
    });
  }

  /** Called when the upstream has closed a connection, `idleMs` after its last byte on that connection. */
  #learn(idleMs: number): void {
    if (idleMs / 2 >= this.#keepAlive) return;
    if (!this.#careful) {
      const isRelapse = performance.now() - this.#trustedAt < RELAPSE_MS;
      this.#probesNeeded = isRelapse ? Math.min(2 * this.#probesNeeded, MAX_PROBES) : MIN_PROBES;
    }
    this.#probesLeft = this.#probesNeeded;
    const limit = idleMs / 2 < MIN_IDLE_MS ? 0 : Math.floor(idleMs / 2);
    if (limit >= this.#idleLimit) return;
    this.#idleLimit = limit;
    this.#replaceCareful(new Pool(this.#origin, this.#options(limit)));
  }

  #trust(): void {
    if (this.#careful) this.#trustedAt = performance.now();
    this.#idleLimit = this.#keepAlive;
    this.#replaceCareful(undefined);
  }

  /** Requests that are under way on the old pool finish there. */
  #replaceCareful(pool: Dispatcher | undefined): void {
    this.#careful?.close().catch(() => {});
    this.#careful = pool;
  }
}
