// A seat is one place in `limits.connections`. The limit also bounds memory: a connection that holds more than an idle
// one counts as several.
import { Bound, Holding, type Owner } from '../../core/limits/bound.js';
import { networkOf, type Sender, STRANGERS } from '../../core/limits/sender.js';

const IDLE_BYTES = 7 * 1024;
/** A connection to the upstream, and the buffers of the streams between the two. */
const RELAY_BYTES = 6 * 1024;
/** With this minimum, a low limit on the number of connections does not also limit each one to very little memory. */
const MIN_TOTAL_BYTES = 8000 * IDLE_BYTES;

export class Seats {
  readonly bound: Bound;
  /** The smallest number of bytes that a seat counts as. */
  readonly unit: number;

  constructor(limit: number) {
    this.unit = Math.max(IDLE_BYTES, Math.ceil(MIN_TOTAL_BYTES / limit));
    this.bound = new Bound(limit * this.unit, { favoursNewcomers: true });
  }

  /**
   * Takes a seat for a connection or a stream. `close` is called if the seat is taken away, but never during this call.
   */
  open(address: string, close: () => void): Seat {
    return new Seat(this, address, close);
  }
}

export class Seat implements Owner {
  readonly #holding: Holding;
  readonly #unit: number;
  readonly #address: string;
  /** Undefined after `leave`. */
  #close: (() => void) | undefined;
  #sender: Sender | undefined;
  /** The caller of the connection's last request, if the upstream has accepted that caller. */
  #knownCaller: string | undefined;
  #requestBytes = 0;
  #bufferedBytes = 0;

  constructor({ bound, unit }: Seats, address: string, close: () => void) {
    this.#holding = new Holding(bound, this);
    this.#unit = unit;
    this.#address = address;
    this.#close = close;
    // A new connection is never the one that is closed, because nothing is known of it yet.
    if (!this.#holding.take(unit)) this.#holding.set(unit);
    this.#holding.offer(() => this.#displace());
  }

  /**
   * A connection stays in its last caller's share until the next caller is known. For unknown callers, idle and busy
   * connections have separate shares.
   */
  sharePath(): readonly string[] {
    if (this.#knownCaller && this.#sender?.caller === undefined) return [this.#knownCaller];
    if (this.#sender) return this.#sender.sharePath();
    return [STRANGERS, `${this.#bufferedBytes > 0 ? 'sending' : 'idle'} ${networkOf(this.#address)}`];
  }

  /** `isRelayed` is true if the request streams through. No other bound then counts its connection to the upstream. */
  serve(sender: Sender, isRelayed: boolean): void {
    this.#sender = sender;
    sender.seat = this;
    this.#requestBytes = sender.headBytes + (isRelayed ? RELAY_BYTES : 0);
    this.#resize();
  }

  /** Counts the seat again, after its request has moved to another share. */
  refile(): void {
    this.#holding.set(this.#holding.amount);
  }

  /** Called when the request is over. */
  rest(): void {
    this.#knownCaller = this.#sender?.isKnown ? this.#sender.caller : undefined;
    this.#sender = undefined;
    this.#requestBytes = 0;
    this.#resize();
  }

  /** Sets the bytes held besides the request: unfinished heads, pipelined requests and unread output. */
  buffer(bytes: number): void {
    if (bytes === this.#bufferedBytes) return;
    this.#bufferedBytes = bytes;
    this.#resize();
  }

  leave(): void {
    this.#close = this.#sender = undefined;
    this.#holding.release();
  }

  #resize(): void {
    if (!this.#close) return;
    const bytes = Math.max(this.#unit, IDLE_BYTES + this.#requestBytes + this.#bufferedBytes);
    if (!this.#holding.take(bytes - this.#holding.amount)) this.#displace();
  }

  #displace(): void {
    const close = this.#close;
    this.leave();
    close?.();
  }
}
