// One socket to one server. It is never reopened, so no command is sent twice or to a server that was not inspected.
import { Command, Redis, ReplyError } from 'ioredis';
import type { StoreOptions } from '../../core/ports/store.js';
import { clientOptions } from './client-options.js';
import { explain, type RedisError, unavailable } from './failures.js';
import { addressOf, type Endpoint, type Target } from './url.js';

const MAX_UNSENT_BYTES = 512 * 2 ** 20;
export const CLOSED = 'the Redis store is closed';

export type Argument = string | number | Buffer;

/** What all the connections of one store share. */
export interface Context {
  readonly target: Target;
  readonly options: StoreOptions;
  readonly connections: Set<Connection>;
  /**
   * The reason why each primary that may lose records is unsafe. Records move within a cluster, so one unsafe primary
   * stops claims on all of them.
   */
  readonly unsafe: Map<Connection, string>;
  readonly closing: AbortSignal;
}

/** Rejects with `whenLate()` unless the promise settles by the deadline, which is on `performance.now()`'s clock. */
export function within<Result>(deadline: number, promise: Promise<Result>, whenLate: () => Error): Promise<Result> {
  return new Promise((resolve, reject) => {
    let immediate: NodeJS.Immediate | undefined;
    // After a stall of this process, replies that have already arrived are read first.
    const giveUp = (): void => {
      immediate = setImmediate(() => reject(whenLate()));
    };
    const timer = setTimeout(giveUp, Math.max(1, Math.ceil(deadline - performance.now())));
    const stop = (): void => {
      clearTimeout(timer);
      clearImmediate(immediate);
    };
    promise.then(
      (result) => {
        stop();
        resolve(result);
      },
      (error: Error) => {
        stop();
        reject(error);
      },
    );
  });
}

/** Names a server for messages. Without an endpoint, that is the primary that the sentinels name. */
export function labelOf({ masterName }: Target, endpoint: Endpoint | undefined): string {
  return endpoint ? `Redis at ${addressOf(endpoint)}` : `Redis primary ${JSON.stringify(masterName)}`;
}

/**
 * V8 keeps each of ioredis's commands until a full garbage collection. This one lets go of its arguments, and gives its
 * reply in a box that can be emptied, so that neither is kept with it.
 */
class BoxedCommand extends Command {
  override transformReply(reply: Buffer | Buffer[]): Buffer[] {
    this.args = [];
    return [super.transformReply(reply) as Buffer];
  }
}

export class Connection {
  /** Names the server in every error. */
  readonly label: string;
  /** Why the connection ended. */
  failure: RedisError | undefined;
  onClose: (() => void) | undefined;
  readonly #context: Context;
  readonly #client: Redis;
  #lastError: Error | undefined;
  #repliedAt = 0;

  static async open(context: Context, endpoint: Endpoint | undefined): Promise<Connection> {
    if (context.closing.aborted) throw unavailable(CLOSED);
    const connection = new Connection(context, endpoint);
    const client = connection.#client;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      connection.onClose = resolve;
      client.once('connect', () => {
        timer = setTimeout(
          () => connection.close('it accepts connections but is silent'),
          client.options.connectTimeout,
        );
      });
      client.connect().then(resolve, (error: Error) => connection.#end(connection.#lastError ?? error));
    });
    clearTimeout(timer);
    if (connection.failure) throw connection.failure;
    return connection;
  }

  private constructor(context: Context, endpoint: Endpoint | undefined) {
    this.label = labelOf(context.target, endpoint);
    this.#context = context;
    this.#client = new Redis(clientOptions(context.target, context.options, endpoint))
      .on('error', (error: Error) => {
        this.#lastError ??= error;
      })
      .on('end', () => this.#end(this.#lastError));
    context.connections.add(this);
  }

  /** Strings in the reply are Buffers. Rejects only with a RedisError. */
  send<Reply>(command: string, args: Argument[], deadline = this.#deadline(), mayWrite = false): Promise<Reply> {
    const { label } = this;
    const { stream } = this.#client;
    if (this.failure || !stream.writable) return Promise.reject(this.#lost(false));
    if (stream.writableLength > MAX_UNSENT_BYTES)
      return Promise.reject(unavailable(`${label}: too much data is waiting to be sent`));
    if (deadline <= performance.now()) return Promise.reject(unavailable(`${label}: store.timeout has passed`));
    if (stream.writableCorked === 0) {
      // Commands that are sent together share one system call.
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    const call = new BoxedCommand(command, args, { replyEncoding: null });
    this.#client.sendCommand(call);
    const replied = call.promise.then(
      (box: [Reply]) => {
        this.#repliedAt = performance.now();
        return box.pop() as Reply;
      },
      (error: Error) => {
        throw error instanceof ReplyError ? explain(label, error, mayWrite) : this.#lost(mayWrite);
      },
    );
    const sentAt = performance.now();
    return within(deadline, replied, () => {
      const cause = 'no reply within store.timeout';
      // A silent connection is closed here, because TCP takes many minutes to notice that its packets are being
      // dropped.
      if (performance.now() - Math.max(sentAt, this.#repliedAt) > this.#context.options.timeout / 2) this.close(cause);
      return unavailable(`${label}: ${cause}`, mayWrite);
    });
  }

  close(cause = 'the connection was closed'): void {
    this.#end(new Error(cause));
  }

  #deadline(): number {
    return performance.now() + this.#context.options.timeout;
  }

  #lost(mayHaveApplied: boolean): RedisError {
    const failure = unavailable(this.failure?.message ?? `${this.label}: the connection was lost`, mayHaveApplied);
    return Object.assign(failure, { needsOperator: this.failure?.needsOperator ?? false });
  }

  #end(cause = new Error('the connection was lost')): void {
    if (this.failure) return;
    this.failure = explain(this.label, cause, false);
    this.#context.connections.delete(this);
    this.#context.unsafe.delete(this);
    this.#client.disconnect();
    this.onClose?.();
  }
}

/** Opens a connection for one question, and closes it afterwards. */
export async function askOnce<Result>(
  context: Context,
  endpoint: Endpoint,
  ask: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  const connection = await Connection.open(context, endpoint);
  return ask(connection).finally(() => connection.close());
}
