// Runs costly work a few pieces at a time. Shares take turns, so that a share with much work delays only itself.
import { Bound, Holding, type Owner } from './bound.js';

const MAX_QUEUED = 2048;
const MAX_WAIT_MS = 5000;

export class FairQueue {
  readonly bound: Bound = new Bound(MAX_QUEUED);
  readonly #turns = new Turns<() => Promise<void>>();
  #idleWorkers: number;

  constructor(atOnce = 1) {
    this.#idleWorkers = atOnce;
  }

  /** Resolves to `refusal` if the queue is full, a smaller share displaces the work, or the work waits too long. */
  run<T, Refusal>(owner: Owner, work: () => Promise<T>, refusal: Refusal): Promise<T | Refusal> {
    const place = new Holding(this.bound, owner);
    if (!place.take(1)) return Promise.resolve(refusal);
    return new Promise((resolve, reject) => {
      const path = owner.sharePath();
      const leave = (): void => {
        clearTimeout(timer);
        place.release();
        this.#turns.delete(path, start);
      };
      const start = (): Promise<void> => {
        leave();
        return work().then(resolve, reject);
      };
      const refuse = (): void => {
        leave();
        resolve(refusal);
      };
      const timer = setTimeout(refuse, MAX_WAIT_MS);
      place.offer(refuse);
      this.#turns.add(path, start);
      if (this.#idleWorkers > 0) void this.#work();
    });
  }

  async #work(): Promise<void> {
    this.#idleWorkers--;
    for (let start = this.#turns.next(); start; start = this.#turns.next()) await start();
    this.#idleWorkers++;
  }
}

/** Shares take turns at each level of their paths. */
class Turns<T> {
  readonly #items = new Set<T>();
  /** The share whose turn is next comes first. */
  readonly #members = new Map<string, Turns<T>>();

  add([name, ...rest]: readonly string[], item: T): void {
    if (name === undefined) {
      this.#items.add(item);
      return;
    }
    this.#members.getOrInsertComputed(name, () => new Turns<T>()).add(rest, item);
  }

  delete([name, ...rest]: readonly string[], item: T): void {
    if (name === undefined) {
      this.#items.delete(item);
      return;
    }
    const member = this.#members.get(name);
    if (!member) return;
    member.delete(rest, item);
    if (member.#items.size + member.#members.size === 0) this.#members.delete(name);
  }

  /** The item whose turn it is. It stays in the queue, and its share goes to the back. */
  next(): T | undefined {
    for (const item of this.#items) return item;
    for (const [name, member] of this.#members) {
      this.#members.delete(name);
      this.#members.set(name, member);
      return member.next();
    }
    return undefined;
  }
}
