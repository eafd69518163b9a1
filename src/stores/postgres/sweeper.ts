// Deletes expired rows in bounded batches. Sidecars that sweep at the same time skip each other's rows.

import { Rounds } from '../../support/rounds.js';
import type { Pool } from './pool.js';
import { FORMAT } from './sql.js';

const PAUSE_MS = 1000;
const BATCH_ROWS = 1000;

const deleteExpired = (table: string, readable: string): string => `
  delete from ${table} where ctid = any (array(
    select ctid from ${table} where ${readable} and expires_at <= now() order by expires_at limit $1 for update skip locked
  )) returning 1`;

const SWEEP = `
    with records as (${deleteExpired('idempotency_keys', `format = ${FORMAT}`)}),
      tombstones as (${deleteExpired('idempotency_tombstones', 'true')}),
      notes as (${deleteExpired('idempotency_notes', 'true')})
    select greatest((select count(*) from records), (select count(*) from tombstones), (select count(*) from notes))::int as deleted`;

export class Sweeper {
  readonly #pool: Pool;
  readonly #rounds = new Rounds(PAUSE_MS, () => this.#round());
  #batchRows = BATCH_ROWS;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  stop(): void {
    this.#rounds.stop();
  }

  async #round(): Promise<void> {
    try {
      for (let more = true; more && !this.#rounds.isStopped;) {
        const [result] = await this.#pool.query<{ deleted: number }>(SWEEP, [this.#batchRows]);
        more = result?.deleted === this.#batchRows;
        this.#batchRows = Math.min(this.#batchRows * 2, BATCH_ROWS);
      }
    } catch {
      // `health()` reports an outage. A batch of large responses may also just have been too slow.
      this.#batchRows = Math.ceil(this.#batchRows / 8);
    }
  }
}
