// Tracks the losses of records that the sidecars of a namespace know of. Each loss is a note that names the missing
// evidence, so that any sidecar can tell when it is back. A note's age gives the time of the loss, so the clocks of
// different hosts are never compared.
import { randomUUID } from 'node:crypto';
import { FOREVER_MS, type Notes, type Store } from '../core/ports/store.js';
import { allNotes } from './traces.js';
import type { Evidence, Missing, Witness } from './witness.js';

const ACCEPTED = 'accepted';
/** A sidecar that already knows of this many adds no more. */
const MAX_LOSSES = 256;

export const LOSS_REASON =
  'it has lost records that it had acknowledged, so a retry could run again; restore them, or run "oncegate store accept-loss"';

const tableOf = (store: Store, namespace: string): Notes => store.notes(namespace, 'losses');

/** Times are on `performance.now()`'s clock. */
async function read(table: Notes): Promise<{ acceptedAt: number; stored: Map<string, Missing> }> {
  const notes = await allNotes(table);
  const now = performance.now();
  const stored = new Map<string, Missing>();
  for (const { name, value, expiresInMs } of notes) {
    stored.set(name, { ...(JSON.parse(value) as Evidence), seenAt: now - (FOREVER_MS - expiresInMs) });
  }
  const acceptedAt = stored.get(ACCEPTED)?.seenAt ?? Number.NEGATIVE_INFINITY;
  stored.delete(ACCEPTED);
  return { acceptedAt, stored };
}

export async function hasOpenLoss(store: Store, namespace: string): Promise<boolean> {
  const { acceptedAt, stored } = await read(tableOf(store, namespace));
  return stored.values().some(({ seenAt }) => seenAt > acceptedAt);
}

/** Accepts every loss up to now, including one that a sidecar has not noticed yet. */
export function acceptLosses(store: Store, namespace: string): Promise<void> {
  return tableOf(store, namespace).put(ACCEPTED, '{}', FOREVER_MS);
}

/**
 * Opens a loss that only an operator can end. A copy restores records in any order, so the return of the missing record
 * does not prove that all are back.
 */
export function keepLossOpen(store: Store, namespace: string): Promise<void> {
  return tableOf(store, namespace).put(randomUUID(), '{}', FOREVER_MS);
}

export class Losses {
  readonly #table: Notes;
  readonly #witness: Witness;
  readonly #open = new Map<string, Missing>();

  constructor(store: Store, namespace: string, witness: Witness) {
    this.#table = tableOf(store, namespace);
    this.#witness = witness;
  }

  get areOpen(): boolean {
    return this.#open.size > 0;
  }

  add(missing: Missing): void {
    if (this.#open.size < MAX_LOSSES) this.#open.set(randomUUID(), missing);
  }

  /**
   * Reads the losses of other sidecars, writes this sidecar's own, and drops those that are over. Rejects if the store
   * cannot be read.
   */
  async share(): Promise<void> {
    const { acceptedAt, stored } = await read(this.#table);
    const settle = async ([name, loss]: [string, Missing]): Promise<void> => {
      const { seenAt, ...evidence } = loss;
      if (seenAt > acceptedAt) this.#open.set(name, loss);
      // Failed writes are ignored, because the next round tries again.
      if (seenAt <= acceptedAt || (await this.#witness.isPresent(evidence))) {
        // Marks that were written during the loss may have disappeared when the records were restored.
        if (this.#open.delete(name) && !this.areOpen) void this.#witness.clear();
        if (stored.has(name)) await this.#table.delete(name).catch(() => {});
      } else if (!stored.has(name)) {
        await this.#table
          .put(name, JSON.stringify(evidence), FOREVER_MS - (performance.now() - seenAt))
          .catch(() => {});
      }
    };
    await Promise.all([...new Map([...stored, ...this.#open])].map(settle));
  }
}
