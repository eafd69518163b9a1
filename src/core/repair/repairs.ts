// Makes a change for an operator or a look-up, and records who made it, when and why.
import { hash } from 'node:crypto';
import type { Notes, Store, StoreError } from '../ports/store.js';
import type { Sealer } from '../record/sealing.js';
import { newToken } from '../record/token.js';
import { type Change, type ChangeResult, planChange } from './change.js';
import type { Found } from './find.js';
import { idOf } from './id.js';
import { UnknownIndex } from './unknown-index.js';

/** These limits keep an entry within the size of a note. */
export const MAX_REASON_BYTES = 1000;
export const MAX_OPERATOR_BYTES = 200;

export interface Author {
  readonly operator: string;
  readonly reason?: string | undefined;
}

/** These names are the members of the JSON that `oncegate keys audit` prints. */
export interface AuditEntry extends Author {
  readonly time: string;
  readonly audit: Change['action'];
  /** `uncertain`: the store's reply was lost, or the process died, so the change may or may not have been made. */
  readonly result: 'changed' | 'uncertain';
  readonly forced: boolean;
  readonly id: string;
  readonly route?: string | undefined;
  readonly previous_state: Found['state'];
  readonly previous_status?: number | undefined;
  readonly status?: number | undefined;
  readonly body_sha256?: string | undefined;
}

export class Repairs {
  readonly #store: Store;
  readonly #sealer: Sealer;
  readonly #audit: Notes;
  readonly #index: UnknownIndex;

  constructor(store: Store, sealer: Sealer, namespace: string) {
    this.#store = store;
    this.#sealer = sealer;
    this.#audit = store.notes(namespace, 'audit');
    this.#index = new UnknownIndex(store, namespace);
  }

  /** `onAudit` gets the entry of a change that was or may have been made. Throws a StoreError. */
  async apply(
    found: Found,
    change: Change,
    author: Author,
    keptMs: number,
    onAudit?: (entry: AuditEntry) => Promise<void>,
  ): Promise<ChangeResult> {
    const plan = planChange(this.#store, this.#sealer, found, change);
    if (plan.kind !== 'write') return plan;
    const entry = auditEntryOf(found, change, author);
    const name = newToken();
    // The audit entry is written first, so that no crash leaves a change without one. If the store is full, the change
    // goes ahead, because a full store must still be repairable.
    await this.#audit.put(name, JSON.stringify(entry), keptMs).catch((error: StoreError) => {
      if (error.kind !== 'full' && !error.mayHaveApplied) throw error;
    });
    const forget = (): Promise<void> => this.#audit.delete(name).catch(() => {});
    const isApplied = await plan.write().catch(async (error: StoreError) => {
      await (error.mayHaveApplied ? onAudit?.(entry) : forget());
      throw error;
    });
    if (!isApplied) {
      await forget();
      return { kind: 'refused', reason: 'the record changed meanwhile, so nothing was done. Look at it again' };
    }
    const made = { ...entry, result: 'changed' } as const;
    const leavesIndex = found.state === 'unknown' && change.action !== 'erase';
    await Promise.all([
      this.#audit.put(name, JSON.stringify(made), keptMs).catch(() => {}),
      leavesIndex && this.#index.delete(found.address, found.record.facts.created),
      onAudit?.(made),
    ]);
    return { kind: 'changed' };
  }

  /** Yields the entries in no particular order. */
  async *audit(): AsyncGenerator<AuditEntry> {
    for await (const notes of this.#audit.entries()) for (const { value } of notes) yield JSON.parse(value);
  }
}

function auditEntryOf(found: Found, change: Change, { operator, reason }: Author): AuditEntry {
  const { record } = found;
  const response = change.action === 'resolve' ? change.response : undefined;
  return {
    time: new Date().toISOString(),
    audit: change.action,
    result: 'uncertain',
    operator,
    reason,
    forced: 'force' in change && change.force,
    id: idOf(found.address),
    route: record?.facts.route,
    previous_state: found.state,
    previous_status: record?.status || undefined,
    status: response?.status,
    body_sha256: response && hash('sha256', response.body),
  };
}
