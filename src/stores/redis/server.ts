// A connection to a server that holds records. The server is inspected before it gets a claim.
import type { Address } from '../../core/ports/store.js';
import { type Argument, Connection, type Context } from './connection.js';
import { blameSettings, type RedisError, unavailable } from './failures.js';
import { type Finding, inspect } from './inspection.js';
import type { Script } from './lua.js';
import { stagingName } from './names.js';
import { type FailoverCheck, Replication } from './replication.js';
import { WROTE } from './scripts.js';
import type { Endpoint } from './url.js';

/** Which server to connect to, and what its topology knows of it. */
export interface Location {
  /** Without an endpoint, the sentinels choose the server. */
  readonly endpoint: Endpoint | undefined;
  readonly isFailingOver?: FailoverCheck;
  /** Returns a Redis key in one of the server's slots. */
  readonly probeKey?: () => string;
}

export class Server {
  readonly connection: Connection;
  readonly openedAt: number = performance.now();
  readonly replication: Replication | undefined;
  finding!: Finding;
  readonly #context: Context;
  readonly #location: Location;
  readonly #scriptsSent = new Set<Script>();
  #wasReadOnly = false;

  static async open(context: Context, location: Location): Promise<Server> {
    const connection = await Connection.open(context, location.endpoint);
    const server = new Server(context, location, connection);
    try {
      if (context.target.db !== 0) await connection.send('select', [context.target.db]).catch(blameSettings);
      const { followers } = await server.inspect();
      // A replica that is being promoted left before this connection could count it, so one more is expected.
      if (server.replication && (await location.isFailingOver?.())) server.replication.expect(followers + 1);
      if (connection.failure) throw connection.failure;
      return server;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  private constructor(context: Context, location: Location, connection: Connection) {
    const { options } = context;
    this.#context = context;
    this.#location = location;
    this.connection = connection;
    this.replication = options.replicas > 0 ? new Replication(connection, options, location.isFailingOver) : undefined;
  }

  /** If set, the reason why a claim may only read. */
  get refusal(): string | undefined {
    const { unsafe } = this.#context;
    return unsafe.size > 0 ? [...unsafe.values()][0] : this.finding.refusal;
  }

  get needsInspection(): boolean {
    return this.finding.refusal !== undefined || this.#wasReadOnly || this.replication?.hasFallenShort === true;
  }

  async inspect(): Promise<Finding> {
    const { connection, replication } = this;
    const finding = await inspect(connection, this.#context, this.#location.probeKey?.() ?? 'og:{a}');
    this.finding = finding;
    this.#wasReadOnly = false;
    if (replication) replication.hasFallenShort = false;
    replication?.expect(finding.followers);
    if (finding.health.state !== 'unsafe') this.#context.unsafe.delete(connection);
    else if (!connection.failure) this.#context.unsafe.set(connection, finding.health.reason);
    return finding;
  }

  async run<Reply>(
    script: Script,
    keys: string[],
    args: Argument[],
    deadline: number,
    mayWrite = false,
  ): Promise<Reply> {
    const isKnown = this.#scriptsSent.has(script);
    this.#scriptsSent.add(script);
    const words = [isKnown ? script.digest : script.source, keys.length, ...keys, ...args];
    try {
      return await this.connection.send<Reply>(isKnown ? 'evalsha' : 'eval', words, deadline, mayWrite);
    } catch (error) {
      const { code } = error as RedisError;
      this.#wasReadOnly ||= code === 'READONLY';
      if (code !== 'NOSCRIPT') throw error;
      return this.connection.send<Reply>('eval', words.with(0, script.source), deadline, mayWrite);
    }
  }

  /** Writes a large record under a temporary name, so that the script that follows only has to rename it. */
  stage(address: Address, record: Buffer, deadline: number): string {
    const name = stagingName(address);
    const keptMs = Math.ceil(Math.max(1, deadline - performance.now()));
    // The error can be ignored, because the script then fails too, or finds that nothing was staged.
    this.connection.send('set', [name, record, 'PX', keptMs], deadline).catch(() => {});
    return name;
  }

  /** Runs a script that returns WROTE if it wrote, and then waits for the replicas. */
  async write<Reply>(script: Script, keys: string[], args: Argument[], deadline: number): Promise<Reply> {
    // A replica may lag, and would tell an owner that its record is gone.
    if (this.finding.isReplica) throw unavailable(`${this.connection.label}: it is a read-only replica`);
    const reply = await this.run<Reply>(script, keys, args, deadline, true);
    if (reply === WROTE && this.replication) await this.replication.confirm(deadline);
    return reply;
  }
}
