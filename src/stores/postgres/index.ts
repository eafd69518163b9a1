// The PostgreSQL store. A claim or a change first joins a batch, and is sent alone if the batch skips it.

import {
  type Address,
  CLAIM_VALUE_BYTES,
  type ClaimReply,
  type Content,
  type Entry,
  type Health,
  type Holder,
  type Listing,
  type NewRecord,
  type Notes,
  type Permit,
  type Store,
  type StoreOptions,
} from '../../core/ports/store.js';
import { heldBy } from '../common/holders.js';
import { describeStore } from '../common/url.js';
import { Batches } from './batches.js';
import { unreadable } from './failures.js';
import { checkHealth } from './health.js';
import { openNotes } from './notes.js';
import { Pool } from './pool.js';
import { parsePostgresUrl } from './settings.js';
import { type ClaimRow, ENTRY_COLUMNS, FORMAT, type Row } from './sql.js';
import { Sweeper } from './sweeper.js';

const LISTED_RECORDS = 256;
const SEARCHED_RECORDS = 2048;
const LISTED_BYTES = 16 * 2 ** 20;
/** No bytea value is longer than this. */
const WHOLE_VALUE = 2 ** 30;

interface StoredRow extends Row {
  readonly key: string;
  readonly live: boolean;
}

interface ListedRow extends StoredRow {
  readonly isWanted: boolean;
  /** How many live records of its page are unwanted, up to and including this one. */
  readonly skipped: number;
}

const STORED_ROW = `${ENTRY_COLUMNS}, key, expires_at > clock_timestamp() as live`;
const ADDRESS = `$1, $2, decode($3, 'hex')`;

const CLAIM = `
    select ${ENTRY_COLUMNS}, substring(value for ${CLAIM_VALUE_BYTES}) as value, octet_length(value) as bytes
    from idempotency_claim_v2(${ADDRESS}, $4, $5, $6, $7, decode($8, 'hex'), $9, $10)`;
const HOLDERS = `
    select ${ENTRY_COLUMNS}, substring(value for ${CLAIM_VALUE_BYTES}) as value
    from idempotency_holders_v2(${ADDRESS}, decode($4, 'hex'), clock_timestamp())`;
const CHANGE = `select idempotency_change_v1(${ADDRESS}, $4, $5, $6, $7, $8, $9) as applied`;
const TAKE_BACK = `select idempotency_take_back_v1(${ADDRESS}, $4)`;
const GET = `select ${STORED_ROW}, value from idempotency_keys where (namespace, key, caller) = (${ADDRESS})`;
/**
 * Examines the next $8 rows. It returns the first $6 that are wanted, and the last row, where the next page starts.
 * If the row comparison included the namespace, the server would walk the index from the namespace's first row.
 */
const PAGE = `
    with span as (
      select ctid as place, key, caller, expires_at > now() as live,
        format <> ${FORMAT} or substring(value for 2) <> all ($7::bytea[]) as wanted
      from idempotency_keys
      where namespace = $1 and (key, caller) > ($2, decode($3, 'hex')) and ($4::text is null or key = $4)
      order by namespace, key, caller limit $8
    ), counted as (
      select *, count(*) filter (where live and not wanted) over earlier as skipped, lead(place) over earlier as next
      from span window earlier as (order by key, caller rows unbounded preceding)
    )
    select wanted as "isWanted", skipped::int, entry.* from counted, lateral (
      select ${STORED_ROW}, substring(value for $5::int) as value from idempotency_keys where ctid = place limit 1
    ) entry
    where wanted or next is null order by counted.key, counted.caller limit $6`;

export function openPostgresStore(options: StoreOptions): Store {
  try {
    return new PostgresStore(new Pool(parsePostgresUrl(options), options), options.replicas);
  } catch (error) {
    throw new Error(`cannot use the store's URL ${describeStore(options.url)}: ${(error as Error).message}`);
  }
}

class PostgresStore implements Store {
  readonly #pool: Pool;
  readonly #batches: Batches;
  readonly #replicas: number;
  readonly #sweeper: Sweeper;

  constructor(pool: Pool, replicas: number) {
    this.#pool = pool;
    this.#batches = new Batches(pool);
    this.#replicas = replicas;
    this.#sweeper = new Sweeper(pool);
  }

  async claim(record: NewRecord, despite?: string): Promise<ClaimReply> {
    const { namespace, key, caller, token, value, leaseMs, ttlMs, fingerprint, group } = record;
    const rows = await this.#pool.limit<ClaimRow[]>(async (call) => {
      const batched = despite === undefined && (await this.#batches.claim(call, record));
      if (batched) return batched === true ? [] : [batched];
      return this.#pool.send(call, CLAIM, [
        namespace,
        key,
        caller,
        token,
        value,
        leaseMs,
        ttlMs,
        fingerprint,
        group,
        despite,
      ]);
    });
    const [row] = rows;
    if (row === undefined) return { kind: 'claimed' };
    if (row.caller !== caller) return heldBy(toHolders(record, rows), fingerprint);
    if (row.bytes >= CLAIM_VALUE_BYTES) return { kind: 'large', bytes: row.bytes };
    return { kind: 'exists', entry: toEntry(namespace, key, row) };
  }

  async holders(address: Address & Pick<NewRecord, 'fingerprint'>): Promise<readonly Holder[]> {
    const { namespace, key, caller, fingerprint } = address;
    return toHolders(address, await this.#pool.query<Row>(HOLDERS, [namespace, key, caller, fingerprint]));
  }

  swap(permit: Permit, content: Content): Promise<boolean> {
    return this.#change(permit, content);
  }

  remove(permit: Permit): Promise<boolean> {
    return this.#change(permit, undefined);
  }

  async takeBack({ namespace, key, caller, token }: NewRecord): Promise<void> {
    await this.#pool.query(TAKE_BACK, [namespace, key, caller, token]);
  }

  async get({ namespace, key, caller }: Address): Promise<Entry | undefined> {
    const [row] = await this.#pool.query<StoredRow>(GET, [namespace, key, caller]);
    if (row !== undefined && row.format !== FORMAT) throw unreadable();
    return row?.live ? toEntry(namespace, key, row) : undefined;
  }

  async *list({ namespace, key, valueBytes, unwanted }: Listing): AsyncIterable<readonly Entry[]> {
    const limit = Math.max(1, Math.min(LISTED_RECORDS, Math.floor(LISTED_BYTES / valueBytes)));
    const starts = unwanted?.starts.map((start) => Buffer.of(start >> 8, start & 0xff)) ?? [];
    const wishes = [key, Math.min(valueBytes, WHOLE_VALUE), limit, starts, unwanted ? SEARCHED_RECORDS : limit];
    let after = [key ?? '', ''];
    for (;;) {
      const rows = await this.#pool.query<ListedRow>(PAGE, [namespace, ...after, ...wishes]);
      const last = rows.at(-1);
      if (last === undefined) return;
      unwanted?.count(last.skipped);
      const listed = rows.filter((row) => row.isWanted && (row.live || row.format !== FORMAT));
      yield listed.map((row) => toEntry(namespace, row.key, row));
      after = [last.key, last.caller];
    }
  }

  notes(namespace: string, table: string): Notes {
    return openNotes(this.#pool, namespace, table);
  }

  health(): Promise<Health> {
    return checkHealth(this.#pool, this.#replicas);
  }

  close(): Promise<void> {
    this.#sweeper.stop();
    return this.#pool.close();
  }

  #change(permit: Permit, content: Content | undefined): Promise<boolean> {
    return this.#pool.limit(async (call) => {
      if (await this.#batches.change(call, permit, content)) return true;
      const { namespace, key, caller, token, revision } = permit;
      const values = [
        namespace,
        key,
        caller,
        token,
        revision,
        content?.token,
        content?.value,
        content?.leaseMs,
        content?.ttlMs,
      ];
      const [row] = await this.#pool.send<{ applied: boolean }>(call, CHANGE, values);
      return row?.applied === true;
    });
  }
}

function toHolders({ namespace, key }: Address, rows: readonly Row[]): Holder[] {
  if (rows.some((row) => row.format !== FORMAT)) throw unreadable();
  return rows.map((row) => toEntry(namespace, key, row));
}

function toEntry(namespace: string, key: string, row: Row): Entry {
  const { caller, token, revision, fingerprint, group, leaseLeftMs, expiresInMs } = row;
  const value = row.format === FORMAT ? row.value : Buffer.alloc(0);
  return { namespace, key, caller, token, revision, fingerprint, group, value, leaseLeftMs, expiresInMs };
}
