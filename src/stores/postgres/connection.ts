// One connection to Postgres. It keeps no setting and no prepared statement in the session, because a pooler in
// transaction mode gives the session to other clients between two transactions.

import { Socket } from 'node:net';
import pg from 'pg';
import { BATCH_PROCEDURE } from './batch-procedure.js';
import { ENSURE_SCHEMA, TABLE_SCHEMA } from './schema.js';
import type { Settings } from './settings.js';
import { READ_ONLY_WITHOUT_STANDBY, SERVER_ID } from './sql.js';

const KEEP_ALIVE_MS = 60_000;
/**
 * If a table has grown since its statistics were taken, the planner would read and sort all of it for each page of a
 * listing. With those scans off, a plan that still needs one, as on the system catalogue, looks costly enough for JIT
 * compilation. That is slow, so JIT is off too.
 */
const USE_INDEXES = 'set local enable_seqscan = off; set local enable_bitmapscan = off; set local jit = off;';
const IDENTIFY = `select ${TABLE_SCHEMA} as schema, ${SERVER_ID} as server`;

export class Connection extends pg.Client {
  readonly #socket: Socket;
  readonly #timeout: number;
  /** This is the URL's search path, until `prepare` has found the table's schema. */
  #searchPath: string | undefined;

  constructor({ client, searchPath }: Settings, timeout: number) {
    const socket = new Socket();
    super({
      ...client,
      pipeline: true,
      query_timeout: timeout,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
      stream: () => socket,
    });
    this.#socket = socket;
    this.#timeout = Math.ceil(timeout);
    this.#searchPath = searchPath;
    // The statement under way gets the same error, and the pool drops the connection.
    this.on('error', () => {});
  }

  /** When a login fails, pg leaves the socket open, which would hold one of the server's connections for a minute. */
  override connect(): Promise<pg.Client>;
  override connect(callback: (error: Error) => void): void;
  override connect(callback?: (error: Error) => void): Promise<pg.Client> | undefined {
    const connecting = super.connect();
    connecting.catch(() => this.destroy());
    if (callback === undefined) return connecting;
    connecting.then(() => (callback as () => void)(), callback);
    return undefined;
  }

  /** Unlike `end`, this does not wait for a server that may be lost. */
  destroy(): void {
    this.#socket.destroy();
  }

  /** Creates or upgrades the tables if need be. Resolves to the server's id. */
  async prepare(): Promise<string> {
    // A pooler in statement mode closes the connection at BEGIN. A write pipelined after it could fail first, and hide
    // the pooler's reason.
    await this.query('begin');
    await this.query('rollback');
    await this.transaction(ENSURE_SCHEMA, []);
    const [found] = await this.transaction<{ schema: string; server: string }>(IDENTIFY, []);
    this.#searchPath = found!.schema;
    return found!.server;
  }

  /** Runs one statement in a transaction of its own. The three messages are pipelined, so it takes one round trip. */
  async transaction<Row extends pg.QueryResultRow>(text: string, values: unknown[]): Promise<Row[]> {
    const path = this.#searchPath;
    const begin = `begin isolation level read committed;
      set local statement_timeout = ${this.#timeout};
      ${USE_INDEXES}
      set local idle_in_transaction_session_timeout = ${this.#timeout};
      ${path === undefined ? '' : `select set_config('search_path', ${pg.escapeLiteral(path)}, true);`}
      do $$ begin ${READ_ONLY_WITHOUT_STANDBY} end $$`;
    const [, { rows }] = await Promise.all([this.query(begin), this.query<Row>(text, values), this.query('commit')]);
    return rows;
  }

  /** A batch waits for a lock only briefly, so that there is still time to send its calls alone. */
  async batch<Row extends pg.QueryResultRow>(values: unknown[]): Promise<Row> {
    const text = `call ${this.#searchPath}.${BATCH_PROCEDURE}($1, $2, $3, $4, null)`;
    const { rows } = await this.query<Row>(text, [this.#searchPath, Math.ceil(this.#timeout / 4), ...values]);
    return rows[0]!;
  }

  /**
   * Whether the server rolled back the transaction that failed with this error. An error that ends the session may come
   * after the commit. Only the error's severity shows that, and the server translates it. So this tests whether the
   * session is still alive. SQLSTATE class 08 may be a pooler's report of a lost server.
   */
  async rolledBack(error: unknown): Promise<boolean> {
    if (!(error instanceof pg.DatabaseError) || error.code?.startsWith('08')) return false;
    return this.query('select').then(
      () => true,
      () => false,
    );
  }
}
