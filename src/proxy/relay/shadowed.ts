// `mode: shadow`: the request streams through at once. The core runs at the same time, and its reply is discarded.
import { performance } from 'node:perf_hooks';
import type { Budget } from '../../core/limits/budget.js';
import type { Problem } from '../../core/message/problems.js';
import type { Policy } from '../../core/policy/policy.js';
import type { Ending, GuardedRequest } from '../../core/ports/request.js';
import { BusyMap } from '../../support/busy-map.js';
import { NO_BYTES } from '../../support/bytes.js';
import { BodyReader } from '../server/body.js';
import type { Exchange } from '../server/exchange.js';
import type { PassThroughWatcher } from './pass-through.js';

/** By key, the latest request that the core is still working on. */
const latestByKey = new BusyMap<ShadowedRequest>();

export class ShadowedRequest implements GuardedRequest, PassThroughWatcher {
  readonly head: Exchange;
  readonly startedAt: number;
  upstreamMs: number | undefined;
  /**
   * The first response is awaited after the client leaves, because shadow mode must measure clients that give up and
   * retry.
   */
  lingerMs: number;
  readonly #policy: Policy;
  readonly #body: BodyReader;
  readonly #reading: Buffer | Problem | Promise<Buffer | Problem>;
  readonly #ended = Promise.withResolvers<Ending>();
  readonly #closed = Promise.withResolvers<void>();
  #key: string | undefined;

  constructor(exchange: Exchange, policy: Policy, budget: Budget, send: (watcher: PassThroughWatcher) => void) {
    this.head = exchange;
    this.startedAt = exchange.startedAt;
    this.lingerMs = policy.timeout;
    this.#policy = policy;
    this.#body = new BodyReader(exchange, budget, policy);
    exchange.trace?.began('upstream');
    send(this);
    // The body is flowing to the upstream already, so the copy cannot wait until the core asks for it.
    this.#reading = this.#body.read();
  }

  get hasClientLeft(): boolean {
    return this.head.hasClientLeft;
  }

  readBody(): Buffer | Problem | Promise<Buffer | Problem> {
    return this.#reading;
  }

  /**
   * In shadow mode, a response reaches its client before it is stored. Under `enforce`, no retry could come so soon. So
   * a retry's claim waits until the earlier request is closed.
   */
  beforeClaim(key: string): Promise<void> | undefined {
    const earlier = latestByKey.get(key);
    const hasEnded = earlier?.upstreamMs !== undefined;
    if (!earlier || hasEnded) latestByKey.set(key, this);
    this.#key = key;
    return hasEnded ? earlier.#closed.promise : undefined;
  }

  async forward(_sendBy: number, onTimeout: () => void): Promise<Ending> {
    this.#body.release();
    // A response that has begun may be a stream, which `enforce` would not time out either.
    const timer = setTimeout(() => this.head.hasResponseBegun || onTimeout(), this.#policy.timeout);
    const ending = await this.#ended.promise;
    clearTimeout(timer);
    return ending;
  }

  onEnd(_exchange: Exchange, ending: Ending, size: number): void {
    this.upstreamMs = performance.now() - this.startedAt;
    this.head.trace?.ended('upstream', ending);
    const couldBeKept = ending.kind === 'responded' && size <= this.#policy.maxResponse;
    // The record says that `enforce` could replay the response, and holds only its status.
    this.#ended.resolve(
      couldBeKept
        ? { ...ending, response: { status: ending.status, statusText: '', headers: [], body: NO_BYTES } }
        : ending,
    );
  }

  reply(): void {}

  abandon(): void {}

  close(onFlushed?: () => void): void {
    this.lingerMs = 0;
    this.#body.release();
    if (latestByKey.get(this.#key!) === this) latestByKey.delete(this.#key!);
    this.#closed.resolve();
    onFlushed?.();
  }
}
