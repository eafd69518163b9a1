import type { StoreOptions } from '../../core/ports/store.js';
import { type Connection, within } from './connection.js';
import { unavailable } from './failures.js';

/** Whether one of a primary's replicas is taking its place. Undefined if nobody who would know replied. */
export type FailoverCheck = () => Promise<boolean | undefined>;

/**
 * Confirms that replicas have a connection's writes. WAIT blocks every command after it, so writes share one WAIT.
 *
 * Sentinel and Cluster can promote a replica while the primary is still running. Its other replicas then go on
 * acknowledging writes that are about to be discarded. So with those, a write needs every replica that is in sync. A
 * replica that stops replying is left out only after a check that it is not being promoted.
 */
export class Replication {
  /** Set when replicas were missing, until the next inspection. */
  hasFallenShort = false;
  readonly #connection: Connection;
  readonly #options: StoreOptions;
  readonly #isFailingOver: FailoverCheck | undefined;
  /** How many replicas must acknowledge a write. It is never less than the `replicas` option. */
  #wanted: number;
  #acknowledged = 0;
  #lastWait: Promise<unknown> = Promise.resolve();
  #nextWait: Promise<boolean> | undefined;

  constructor(connection: Connection, options: StoreOptions, isFailingOver: FailoverCheck | undefined) {
    this.#connection = connection;
    this.#options = options;
    this.#isFailingOver = isFailingOver;
    this.#wanted = options.replicas;
  }

  expect(replicas: number): void {
    if (this.#isFailingOver) this.#wanted = Math.max(this.#wanted, replicas);
  }

  /** Call it after the primary has replied to the write. */
  async confirm(deadline: number): Promise<void> {
    const late = (): Error =>
      unavailable(
        `${this.#connection.label}: ${this.#acknowledged} of ${this.#wanted} replicas acknowledged the write`,
        true,
      );
    for (let isConfirmed = false; !isConfirmed;) {
      // A WAIT that is under way may have been sent before this write.
      this.#nextWait ??= this.#lastWait.then(() => this.#wait());
      this.#lastWait = this.#nextWait.catch(() => {});
      isConfirmed = await within(deadline, this.#nextWait, late);
      if (!isConfirmed && performance.now() >= deadline) throw late();
    }
  }

  async #wait(): Promise<boolean> {
    this.#nextWait = undefined;
    const { replicas, timeout } = this.#options;
    // The WAIT is short enough that a replay queued after it is still on time.
    const count = await this.#connection
      .send<number>('wait', [this.#wanted, Math.ceil(timeout / 4)])
      .catch((error: Error) => {
        throw unavailable(error.message, true);
      });
    this.#acknowledged = count;
    this.expect(count);
    if (count >= this.#wanted) return true;
    this.hasFallenShort = true;
    if (count < replicas || (await this.#isFailingOver?.()) !== false) return false;
    this.#wanted = count;
    return true;
  }
}
