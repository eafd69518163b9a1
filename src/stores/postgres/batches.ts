// Gathers the claims and changes of one turn of the event loop, and sends them to batch-procedure.ts together.

import type { Content, NewRecord, Permit } from '../../core/ports/store.js';
import type { PostgresError } from './failures.js';
import type { Call, Pool } from './pool.js';
import type { ClaimRow } from './sql.js';

/** Each call takes a lock, and by default the server has room for 64 locks for each connection. */
const BATCH_CALLS = 64;
/** While this many batches are under way, calls gather for the next one. */
const BATCHES_AT_ONCE = 2;
/** A larger value is sent alone, so that it delays no other call. */
const BATCHED_VALUE_BYTES = 64 * 1024;

/** True if the write was applied, false if it was left undone, or the record that a claim found. */
type Outcome = boolean | ClaimRow;

interface Member {
  readonly call: Call;
  /** The names are those that the procedure reads. */
  readonly fields: { n: number; start: number; size: number };
  readonly value: Buffer | undefined;
  readonly resolve: (outcome: Outcome) => void;
  readonly reject: (error: unknown) => void;
}

interface Reply {
  readonly server: string;
  readonly applied: readonly number[] | null;
  readonly existing: readonly (Omit<ClaimRow, 'value'> & { readonly n: number; readonly value: string })[] | null;
}

export class Batches {
  readonly #pool: Pool;
  #waiting: Member[] = [];
  #underWay = 0;
  #isScheduled = false;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  claim(call: Call, record: NewRecord): Promise<Outcome> {
    const { namespace, key, caller, token, fingerprint, group, leaseMs, ttlMs } = record;
    const fields = { namespace, key, caller, token, fingerprint, group, leaseMs, ttlMs, n: 0, start: 0, size: 0 };
    return this.#join(call, fields, record.value);
  }

  /** With no content, this removes the record. */
  change(call: Call, { namespace, key, caller, token, revision }: Permit, content?: Content): Promise<Outcome> {
    const { token: newToken, leaseMs, ttlMs, value }: Partial<Content> = content ?? {};
    const fields = { namespace, key, caller, token, revision, newToken, leaseMs, ttlMs, n: 0, start: 0, size: 0 };
    return this.#join(call, fields, value);
  }

  #join(call: Call, fields: Member['fields'], value: Buffer | undefined): Promise<Outcome> {
    if (value !== undefined && value.length > BATCHED_VALUE_BYTES) return Promise.resolve(false);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ call, fields, value, resolve, reject });
      this.#schedule();
    });
  }

  #schedule(): void {
    if (this.#isScheduled || this.#underWay === BATCHES_AT_ONCE || this.#waiting.length === 0) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      this.#waiting = this.#waiting.filter(({ call }) => !call.isLate);
      if (this.#waiting.length > 0) void this.#send(this.#waiting.splice(0, BATCH_CALLS));
      this.#schedule();
    });
  }

  async #send(members: Member[]): Promise<void> {
    this.#underWay++;
    let batch = members;
    let outcomes: Outcome[] = [];
    try {
      await this.#pool.use(async (connection) => {
        batch = members.filter(({ call }) => !call.isLate);
        for (const { call } of batch) call.isSent = true;
        const { reply } = await connection.batch<{ reply: Reply }>(parametersOf(batch));
        this.#pool.noticeServer(reply.server);
        outcomes = outcomesOf(reply);
      });
    } catch (error) {
      // After a rollback each call is sent alone, so that only the one that caused it fails.
      if (!(error as PostgresError).wasRolledBack) for (const { reject } of batch) reject(error);
    }
    for (const [n, { call, resolve }] of batch.entries()) {
      call.isSent = false;
      resolve(outcomes[n] ?? false);
    }
    this.#underWay--;
    this.#schedule();
  }
}

/** A JSON array of the calls, then all the values as one binary parameter. */
function parametersOf(batch: readonly Member[]): unknown[] {
  const values: Buffer[] = [];
  let start = 0;
  for (const [n, { fields, value }] of batch.entries()) {
    fields.n = n;
    if (value === undefined) continue;
    fields.start = start;
    fields.size = value.length;
    start += value.length;
    values.push(value);
  }
  return [JSON.stringify(batch.map(({ fields }) => fields)), Buffer.concat(values)];
}

function outcomesOf({ applied, existing }: Reply): Outcome[] {
  const outcomes: Outcome[] = [];
  for (const n of applied ?? []) outcomes[n] = true;
  for (const row of existing ?? []) outcomes[row.n] = { ...row, value: Buffer.from(row.value, 'hex') };
  return outcomes;
}
