// A counter that nearly every request increases. prom-client builds a name from the labels at each call, so the counts
// are gathered here and passed to it at each scrape.
import { Counter, type Registry } from 'prom-client';

/** The series whose labels start with the same values. */
class Branch {
  readonly next = new Map<string, Branch>();
  count = 0;

  to(value: string): Branch {
    return this.next.getOrInsertComputed(value, newBranch);
  }
}

const newBranch = (): Branch => new Branch();

export class BusyCounter {
  readonly #root = new Branch();

  constructor(registry: Registry, name: string, help: string, labelNames: string[]) {
    const pass = (branch: Branch, values: string[]): void => {
      if (branch.count > 0) counter.labels(...values).inc(branch.count);
      branch.count = 0;
      for (const [value, next] of branch.next) pass(next, [...values, value]);
    };
    const counter = new Counter({ name, help, labelNames, registers: [registry], collect: () => pass(this.#root, []) });
  }

  /** Takes a value for each of two or three labels. */
  inc(first: string, second: string, third?: string): void {
    const branch = this.#root.to(first).to(second);
    (third === undefined ? branch : branch.to(third)).count++;
  }
}
