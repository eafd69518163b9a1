// Removes expired records, a limited number in each commit.

import { StoreError } from '../../core/ports/store.js';
import { Rounds } from '../../support/rounds.js';
import { BATCH_BYTES, BATCH_WRITES, type Committer } from './committer.js';
import { endOfQueue, expiryOf } from './layout.js';
import type { Tables } from './tables.js';

const PAUSE_MS = 1000;
/** A step removes more than a commit can add, so sweeping keeps up with any rate of writes. */
const STEP_ROWS = 2 * BATCH_WRITES;
const STEP_BYTES = 2 * BATCH_BYTES;
const START = Buffer.of(0);

export class Sweeper {
  readonly #tables: Tables;
  readonly #committer: Committer;
  readonly #rounds = new Rounds(PAUSE_MS, () => this.#round());
  /** The step shrinks on a full disk, where even a removal needs free pages. */
  #stepRows = STEP_ROWS;

  constructor(tables: Tables, committer: Committer) {
    this.#tables = tables;
    this.#committer = committer;
  }

  stop(): void {
    this.#rounds.stop();
  }

  async #round(): Promise<void> {
    for (let start: Buffer | undefined = START; start !== undefined && !this.#rounds.isStopped;) {
      try {
        // A reader that was killed keeps its snapshot's pages in use until this check frees them.
        if (start === START) this.#tables.records.readerCheck();
        start = await this.#step(start);
      } catch (error) {
        if (!(error instanceof StoreError && error.kind === 'full' && this.#stepRows > 1)) break;
        this.#stepRows = Math.ceil(this.#stepRows / 8);
      }
    }
    // `health()` reports a store that cannot be written.
    await this.#expireNotes().catch(() => {});
  }

  async #expireNotes(): Promise<void> {
    const { notes } = this.#tables;
    while (!this.#rounds.isStopped && notes.due(Date.now(), 1).length > 0) {
      await this.#committer.write((now) => {
        for (const key of notes.due(now, this.#stepRows)) notes.delete(key);
      });
    }
  }

  /** Resolves to where the next step starts, if there is more to look at. */
  async #step(start: Buffer): Promise<Buffer | undefined> {
    // Reading first means that an idle store never takes the write lock.
    const { due, next } = this.#findDue(start, Date.now(), 1);
    if (due.length === 0) return new Promise((resolve) => setImmediate(resolve, next));
    const rest = await this.#committer.write((now) => this.#expire(start, now), 0, 'next');
    this.#stepRows = Math.min(this.#stepRows * 2, STEP_ROWS);
    return rest;
  }

  #expire(start: Buffer, now: number): Buffer | undefined {
    const { due, next } = this.#findDue(start, now, this.#stepRows);
    let bytes = 0;
    for (const place of due) {
      if (bytes >= STEP_BYTES) return place;
      try {
        bytes += this.#tables.expire(place);
      } catch (error) {
        // A record that a later release wrote is left for that release to remove.
        if (!(error instanceof StoreError)) throw error;
      }
    }
    return next;
  }

  #findDue(from: Buffer, now: number, most: number): { due: Buffer[]; next: Buffer | undefined } {
    const due: Buffer[] = [];
    let start = from;
    for (let queues = 0; queues < STEP_ROWS; queues++) {
      let live: Buffer | undefined;
      for (const place of this.#tables.records.getKeys({ start })) {
        if (expiryOf(place) > now) {
          live = place;
          break;
        }
        if (due.push(place) === most) return { due, next: Buffer.concat([place, START]) };
      }
      if (live === undefined) return { due, next: undefined };
      start = endOfQueue(live);
    }
    return { due, next: start };
  }
}
