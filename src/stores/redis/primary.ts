// Keeps a connection to one primary open, through outages and failovers.
import type { Health } from '../../core/ports/store.js';
import { Rounds } from '../../support/rounds.js';
import { type Context, labelOf, within } from './connection.js';
import { type RedisError, troubleFrom, unavailable } from './failures.js';
import { diagnoseSentinels } from './sentinels.js';
import { type Location, Server } from './server.js';

const UPKEEP_MS = 200;
/** After this long, a host name that leads to a replica is resolved again. */
const REPLICA_PATIENCE_MS = 1000;

export type Work<Result> = (server: Server, deadline: number) => Promise<Result>;

/** One server, the sentinels' choice, or a cluster. */
export interface Topology {
  /** Does the work on the server that has this Redis key. It is repeated if that server redirects it. */
  route<Result>(name: string, deadline: number, work: Work<Result>): Promise<Result>;
  /** The primary that is believed to have this Redis key. */
  ownerOf(name: string): Primary | undefined;
  /** Rejects with a StoreError unless all the primaries are known. */
  primaries(): Promise<readonly Primary[]>;
  close(): void;
}

export class Primary implements Topology {
  readonly #context: Context;
  readonly #location: Location;
  readonly #upkeep = new Rounds(UPKEEP_MS, () => this.#keepUp());
  #server: Server | undefined;
  #attempt: Promise<void> | undefined;
  /** Why there is no server. Until it is set, calls wait for the first attempt to connect. */
  #failure: RedisError | undefined;

  constructor(context: Context, location: Location) {
    this.#context = context;
    this.#location = location;
    void this.#connect();
  }

  get server(): Server | undefined {
    return this.#server;
  }

  async route<Result>(_name: string, deadline: number, work: Work<Result>): Promise<Result> {
    if (!this.#server && !this.#failure) {
      const label = labelOf(this.#context.target, this.#location.endpoint);
      await within(deadline, this.#connect(), () => unavailable(`${label}: no connection within store.timeout`));
    }
    if (!this.#server) throw this.#failure!;
    return work(this.#server, deadline);
  }

  ownerOf(): Primary {
    return this;
  }

  primaries(): Promise<readonly Primary[]> {
    return Promise.resolve([this]);
  }

  async health(): Promise<Health> {
    if (!this.#server) await this.#connect();
    if (this.#server) return (await this.#server.inspect()).health;
    const failure = this.#failure!;
    const isUnexplained = !this.#location.endpoint && !failure.needsOperator;
    return troubleFrom((isUnexplained && (await diagnoseSentinels(this.#context))) || failure);
  }

  close(): void {
    this.#upkeep.stop();
    this.#retire(this.#server);
  }

  #connect(): Promise<void> {
    this.#attempt ??= Server.open(this.#context, this.#location)
      .then(
        (server) => this.#adopt(server),
        (error: RedisError) => {
          this.#failure = error;
        },
      )
      .finally(() => {
        this.#attempt = undefined;
      });
    return this.#attempt;
  }

  #adopt(server: Server): void {
    this.#retire(this.#upkeep.isStopped ? server : this.#server);
    this.#server = server;
    this.#context.options.onConnect?.();
    server.connection.onClose = () => {
      if (this.#server !== server) return;
      this.#server = undefined;
      this.#failure = server.connection.failure;
      if (!this.#upkeep.isStopped && performance.now() - server.openedAt > UPKEEP_MS) void this.#connect();
    };
  }

  /** Closes the connection after the timeout, when every call on it has ended. */
  #retire(server: Server | undefined): void {
    if (server) setTimeout(() => server.connection.close(), this.#context.options.timeout).unref();
  }

  async #keepUp(): Promise<void> {
    const server = this.#server;
    if (!server) return this.#connect();
    if (!server.needsInspection) return;
    const { isReplica } = await server.inspect();
    // In a cluster, cluster.ts finds the new primary instead.
    const mayHaveMoved = isReplica && this.#context.target.kind !== 'cluster';
    if (mayHaveMoved && performance.now() - server.openedAt > REPLICA_PATIENCE_MS) await this.#connect();
  }
}
