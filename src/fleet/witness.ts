// Remembers what the store has acknowledged, and checks whether the store still has it.
//
// A server loses only its newest writes. So if a sidecar's last write is there, its earlier ones are too. Records
// expire or are removed, so soon after writing one, the sidecar writes a *mark*: a note that only this sidecar deletes.
// The evidence is the last mark on each server, and the few newest records written since.
import { randomUUID } from 'node:crypto';
import { type Content, type Permit, type Store, StoreError } from '../core/ports/store.js';
import { shortestKeptMs } from '../core/record/format.js';
import { REMOVAL_MS, Removals } from './traces.js';

const NEWEST_WRITES = 16;
const MARK_KEPT_MS = 30 * 24 * 3_600_000;
/** No caller has this id, so a query for the other holders of a key returns them all. */
export const NO_CALLER: string = 'f'.repeat(32);

export type Write = Required<Omit<Permit, 'group'>>;

/**
 * Something that the store acknowledged. If it has both a mark and a write, either one proves that no record is lost.
 */
export interface Evidence {
  readonly mark?: { readonly table: string; readonly name: string } | undefined;
  readonly write?: Write | undefined;
}

interface Held extends Evidence {
  /** When the store last had it. Times are on `performance.now()`'s clock. */
  seenAt: number;
  /** After this time, its absence no longer shows a loss. */
  validUntil: number;
}

interface Mark extends Held {
  readonly mark: NonNullable<Evidence['mark']>;
  /** How many writes had been acknowledged before this mark. */
  covers: number;
}

export interface Missing extends Evidence {
  readonly seenAt: number;
}

export class Witness {
  readonly #store: Store;
  readonly #namespace: string;
  readonly #removals: Removals;
  readonly #onMissing: (missing: Missing[]) => void;
  readonly #marks = new Map<string, Mark>();
  #writes: Held[] = [];
  /** The writes that each running check examines. Newer writes may have replaced them in `#writes` meanwhile. */
  readonly #underCheck = new Set<readonly Held[]>();
  #writeCount = 0;

  /** `onMissing` is told of each missing piece of evidence only once. */
  constructor(store: Store, namespace: string, onMissing: (missing: Missing[]) => void) {
    this.#onMissing = onMissing;
    this.#store = store;
    this.#namespace = namespace;
    this.#removals = new Removals(store, namespace);
  }

  /** A write that was sent at `sentAt` has been acknowledged. */
  wrote(
    { namespace, key, caller, fingerprint }: Omit<Permit, 'revision'>,
    revision: number,
    content: Content,
    sentAt: number,
  ): void {
    this.#writeCount++;
    if (fingerprint === undefined) return;
    // Once a lease is over, others may remove the record without announcing it.
    const validUntil = sentAt + Math.min(content.leaseMs || shortestKeptMs(content), REMOVAL_MS) / 2;
    const write = { namespace, key, caller, token: content.token, fingerprint, revision };
    if (this.#writes.push({ write, seenAt: sentAt, validUntil }) > NEWEST_WRITES) this.#writes.shift();
  }

  /** Stops using a record as evidence, because it is about to be removed or to expire at `from`. */
  forget({ token }: Pick<Permit, 'token'>, from = 0): void {
    endValidity(this.#writes, token, from);
    for (const writes of this.#underCheck) endValidity(writes, token, from);
  }

  /** Rejects if the store cannot be read. */
  check(): Promise<void> {
    return this.#withWrites((writes) => this.#check([...this.#marks.values(), ...writes]));
  }

  /**
   * Writes the marks that are due, and then checks the evidence that they replace. In this order, no loss between the
   * two steps goes unnoticed.
   */
  advance(): Promise<void> {
    return this.#withWrites((writes) => this.#advance(writes));
  }

  #withWrites(work: (writes: readonly Held[]) => Promise<void>): Promise<void> {
    const writes = [...this.#writes];
    this.#underCheck.add(writes);
    return work(writes).finally(() => this.#underCheck.delete(writes));
  }

  async #advance(writes: readonly Held[]): Promise<void> {
    const marks = [...this.#marks.values()];
    const covers = this.#writeCount;
    const tables = (await this.#store.tablesOnEachServer?.(this.#namespace, 'marks')) ?? ['marks'];
    // A record is evidence for a mark only if both are sure to be on one server.
    const newest = writes.length > 0 ? writes.findLast(isValid) : marks[0];
    const write = tables.length === 1 ? newest?.write : undefined;
    const due = tables.filter((table) => {
      const old = this.#marks.get(table);
      return old?.covers !== covers || old.validUntil - performance.now() < MARK_KEPT_MS / 4;
    });
    const written = await Promise.allSettled(due.map((table) => this.#writeMark(table, covers, write)));
    const fresh = written.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : []));
    await this.#check([...marks, ...writes]).catch((error: unknown) => {
      void this.#delete(fresh);
      throw error;
    });
    const replaced = fresh.flatMap(({ mark }) => this.#marks.get(mark.table) ?? []);
    for (const each of fresh) this.#marks.set(each.mark.table, each);
    if (fresh.length === due.length) this.#writes = this.#writes.filter((held) => !writes.includes(held));
    await this.#delete(replaced);
  }

  async isPresent({ mark, write }: Evidence): Promise<boolean> {
    return (await this.#hasMark(mark)) || (write !== undefined && (await this.#find(write)) === 'present');
  }

  /** Deletes this sidecar's marks. The next `advance` writes new ones. */
  clear(): Promise<void> {
    const marks = [...this.#marks.values()];
    this.#marks.clear();
    return this.#delete(marks);
  }

  async #hasMark(mark: Evidence['mark']): Promise<boolean> {
    return mark !== undefined && (await this.#store.notes(this.#namespace, mark.table).get(mark.name)) !== undefined;
  }

  async #writeMark(table: string, covers: number, write: Write | undefined): Promise<Mark> {
    const [name, seenAt] = [randomUUID(), performance.now()];
    await this.#store.notes(this.#namespace, table).put(name, '', MARK_KEPT_MS);
    return { mark: { table, name }, write, covers, seenAt, validUntil: seenAt + MARK_KEPT_MS / 2 };
  }

  async #delete(marks: readonly Mark[]): Promise<void> {
    for (const each of marks) each.validUntil = 0;
    await Promise.allSettled(marks.map(({ mark }) => this.#store.notes(this.#namespace, mark.table).delete(mark.name)));
  }

  async #check(evidence: readonly Held[]): Promise<void> {
    const askedAt = performance.now();
    const valid = evidence.filter(isValid);
    const areGone = await Promise.all(valid.map((held) => this.#isGone(held)));
    const missing: Held[] = [];
    for (const [at, held] of valid.entries()) {
      if (!areGone[at]) held.seenAt = askedAt;
      // This sidecar may itself have removed it meanwhile.
      else if (isValid(held)) missing.push(held);
    }
    for (const held of missing) held.validUntil = 0;
    // A missing mark is never deleted: its return shows that the records are back.
    for (const [table, mark] of this.#marks) if (missing.includes(mark)) this.#marks.delete(table);
    // Of the missing records, only the newest is reported: once it is back, the older ones are too.
    const newest = missing.findLast(({ mark }) => !mark);
    const reported = missing.filter((held) => held.mark ?? held === newest);
    if (reported.length > 0) this.#onMissing(reported.map(({ mark, write, seenAt }) => ({ mark, write, seenAt })));
  }

  async #isGone(held: Held | Mark): Promise<boolean> {
    if (!('covers' in held))
      return (await this.#find(held.write!)) === 'absent' && !(await this.#removals.has(held.write!));
    if (await this.#hasMark(held.mark)) return false;
    // The mark is due again, whether or not a record went with it.
    held.covers = -1;
    return !(await this.isPresent({ write: held.write }));
  }

  /** Uses `holders`, because `get` would fetch a large response whole. */
  async #find(write: Write): Promise<'present' | 'absent' | 'cannot tell'> {
    try {
      const holders = await this.#store.holders({ ...write, caller: NO_CALLER });
      const same = holders.filter(({ fingerprint }) => fingerprint === write.fingerprint);
      const own = same.find(({ caller }) => caller === write.caller);
      if (!own?.value) return same.length === 0 ? 'absent' : 'cannot tell';
      if (own.token === write.token) return own.revision >= write.revision ? 'present' : 'absent';
      // The record may have been resolved. Or it was lost, and its retry has run again.
      return own.revision > write.revision ? 'cannot tell' : 'absent';
    } catch (error) {
      if (error instanceof StoreError && error.kind === 'unreadable') return 'cannot tell';
      throw error;
    }
  }
}

function endValidity(writes: readonly Held[], token: string, from: number): void {
  for (const held of writes) if (held.validUntil > from && held.write!.token === token) held.validUntil = from;
}

function isValid({ validUntil }: Held): boolean {
  return validUntil > performance.now();
}
