import type { Note, Notes } from '../../core/ports/store.js';
import type { Call, Pool } from './pool.js';

const LISTED_NOTES = 512;
const WRITTEN_NOTES = 256;

const IN_TABLE = 'namespace = $1 and note_table = $2';
const IS_LIVE = 'expires_at > clock_timestamp()';
/** Gives a write the same durability as a record's, whatever the server's defaults. */
const BEGIN = `idempotency_begin_v1($1 || ' ' || $2, ($3::text[])[1]) moment`;

// A write takes arrays. It locks its rows in the order of their names, so that two writes cannot deadlock.
const PUT = `
  insert into idempotency_notes as note (namespace, note_table, name, value, expires_at)
  select $1, $2, name, value, moment + ttl_ms * interval '1 ms'
  from ${BEGIN}, unnest($3::text[], $4::bytea[], $5::float8[]) sent (name, value, ttl_ms) order by name collate "C"
  on conflict (namespace, note_table, name) do update set value = excluded.value, expires_at = excluded.expires_at`;
const ADD = `${PUT} where not note.${IS_LIVE} returning 1`;
const DELETE = `
  delete from idempotency_notes where (namespace, note_table, name) in (
    select namespace, note_table, name from ${BEGIN}, idempotency_notes note
    where ${IN_TABLE} and name = any ($3::text[]) order by name for update of note
  )`;
const GET = `select value from idempotency_notes where ${IN_TABLE} and name = $3 and ${IS_LIVE}`;
const PAGE = `
    select name, value, ceil(extract(epoch from expires_at - clock_timestamp()) * 1000)::float8 as "expiresInMs"
    from idempotency_notes where ${IN_TABLE} and name > $3 order by name limit ${LISTED_NOTES}`;

/** A value is kept as bytes, because Postgres's text cannot hold a NUL. */
type Row = Omit<Note, 'value'> & { readonly value: Buffer };

export function openNotes(pool: Pool, namespace: string, table: string): Notes {
  const run = (statement: string, ...values: unknown[]): Promise<Row[]> =>
    pool.query<Row>(statement, [namespace, table, ...values]);
  const put = sharingCommits(pool, PUT, [namespace, table]);
  return {
    put: (name, value, ttlMs) => put(name, Buffer.from(value), ttlMs),
    add: async (name, value, ttlMs) => (await run(ADD, [name], [Buffer.from(value)], [ttlMs])).length > 0,
    get: async (name) => (await run(GET, name))[0]?.value.toString(),
    delete: sharingCommits(pool, DELETE, [namespace, table]),
    async *entries() {
      for (let after: string | undefined = ''; after !== undefined;) {
        const rows: Row[] = await run(PAGE, after);
        yield rows.filter((row) => row.expiresInMs > 0).map((row) => ({ ...row, value: row.value.toString() }));
        after = rows[LISTED_NOTES - 1]?.name;
      }
    },
  };
}

type Fields = [name: string, ...others: unknown[]];

interface Write {
  readonly call: Call;
  readonly fields: Fields;
  readonly settle: (result: Promise<void>) => void;
}

/** While one statement is under way, writes gather for the next. The statement takes an array for each field. */
function sharingCommits(pool: Pool, statement: string, place: string[]): (...fields: Fields) => Promise<void> {
  const waiting: Write[] = [];
  let isSending = false;

  const send = (batch: Write[]): Promise<void> =>
    pool.use(async (connection) => {
      const live = batch.filter(({ call }) => !call.isLate);
      for (const { call } of live) call.isSent = true;
      // One statement cannot write a row twice, so only the last write of each name is sent.
      const rows = [...new Map(live.map(({ fields }) => [fields[0], fields])).values()];
      const columns = rows[0]?.map((_field, index) => rows.map((row) => row[index]));
      if (columns) await connection.transaction(statement, [...place, ...columns]);
    });

  async function sendAll(): Promise<void> {
    isSending = true;
    while (waiting.length > 0) {
      const batch = waiting.splice(0, WRITTEN_NOTES);
      const result = send(batch);
      for (const { settle } of batch) settle(result);
      await result.catch(() => {});
    }
    isSending = false;
  }

  return (...fields) =>
    pool.limit<void>(
      (call) =>
        new Promise((settle) => {
          waiting.push({ call, fields, settle });
          if (!isSending) void sendAll();
        }),
    );
}
