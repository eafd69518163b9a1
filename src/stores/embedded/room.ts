// Keeps the store from filling its disk completely. lmdb copies each page that it changes, so with no free space it
// could neither settle the claims under way nor remove expired records.

import { statfsSync } from 'node:fs';
import { type Space, StoreError } from '../../core/ports/store.js';

/** On a small disk, the reserve is an eighth of the disk instead. */
const RESERVE_BYTES = 32 * 2 ** 20;
/**
 * About how much a write copies besides its value. A swap to a smaller value, such as a record with no response, is
 * always tried.
 */
const PAGES_BYTES = 8 * 1024;
/** With more than this free, one commit cannot reach the reserve. */
const PLENTY_BYTES = 2 ** 30;
const MIN_WRITES = 4;

export class Room {
  readonly #folder: string;
  readonly #reusableBytes: () => number;
  #left = 0;
  #reserve = 0;

  constructor(folder: string, reusableBytes: () => number) {
    this.#folder = folder;
    this.#reusableBytes = reusableBytes;
  }

  /**
   * Call it once for each commit. It returns how many writes that commit may hold. The pages that a commit frees can be
   * reused only two commits later, so on a nearly full disk a few large commits would use up the reserve.
   */
  measure(): number {
    const { bavail, blocks, bsize } = statfsSync(this.#folder);
    // Some file systems report no size.
    const free = blocks === 0 ? Number.POSITIVE_INFINITY : bavail * bsize;
    this.#reserve = Math.min(RESERVE_BYTES, (blocks * bsize) / 8);
    this.#left = free > PLENTY_BYTES ? free : free + this.#reusableBytes();
    return Math.max(MIN_WRITES, free / (8 * PAGES_BYTES));
  }

  /** Other programs' files lower the store's capacity, and do not count as usage. */
  space(usedBytes: number): Space | undefined {
    const capacityBytes = usedBytes + this.#left - this.#reserve;
    return Number.isFinite(capacityBytes) ? { usage: usedBytes / capacityBytes, capacityBytes } : undefined;
  }

  takeForClaim(bytes: number): void {
    this.#take(bytes, this.#reserve);
  }

  /** Responses may use half of the reserve. */
  takeForSwap(bytes: number): void {
    if (bytes > PAGES_BYTES) this.#take(bytes, this.#reserve / 2);
  }

  #take(bytes: number, floor: number): void {
    const left = this.#left - bytes - PAGES_BYTES;
    if (left < floor) throw new StoreError('full', "the embedded store's disk is full", false);
    this.#left = left;
  }
}
