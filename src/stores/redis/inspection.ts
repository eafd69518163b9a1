// Judges whether a server is fit to take claims, by trying what a claim would need.
import type { Health } from '../../core/ports/store.js';
import type { Connection, Context } from './connection.js';
import { type RedisError, type Trouble, troubleFrom } from './failures.js';

/** A replica reports every second. One that has been silent for longer than this will not acknowledge a write. */
const LONGEST_REPLICA_LAG_SECONDS = 3;

/** Everything that a claim or a change may run, with sample arguments. */
const RIGHTS = [
  'EVALSHA digest 1 og:{}',
  'TIME',
  ...['EXISTS', 'GET', 'STRLEN', 'PTTL', 'DEL', 'PEXPIRETIME', 'HRANDFIELD'].map((command) => `${command} og:{}`),
  ...['SET', 'PEXPIREAT', 'HGET', 'HDEL'].map((command) => `${command} og:{} 0`),
  ...['HSET', 'GETRANGE'].map((command) => `${command} og:{} 0 0`),
];

/** Returns the first command that this user may not run. `#!lua` makes Redis refuse it whenever it would refuse a write. */
const PROBE = `#!lua
for _, line in ipairs(ARGV) do
  local words = {}
  for word in line:gmatch('%S+') do words[#words + 1] = word end
  if not redis.acl_check_cmd(unpack(words)) then return words[1] end
end`;

export interface Finding {
  readonly health: Health;
  /**
   * Why claims must not write. Undefined if the server is fit, or if it refuses writes by itself while it is not fit.
   */
  readonly refusal: string | undefined;
  readonly isReplica: boolean;
  /** The number of replicas that are in sync and have finished loading. */
  readonly followers: number;
  /** False where a script's keys must share a slot, as behind the proxy of a sharded service. */
  readonly takesBatches: boolean;
}

/** `probeKey` is any key that this server serves: some services refuse a script with none. Never rejects. */
export async function inspect(
  connection: Connection,
  { options, target }: Context,
  probeKey: string,
): Promise<Finding> {
  const [info, probe, wait, batch] = await Promise.allSettled([
    connection.send<Buffer>('info', []),
    connection.send<Buffer | null>('eval', [PROBE, 1, probeKey, ...RIGHTS]),
    options.replicas > 0 && connection.send('wait', [0, 1]),
    target.kind !== 'cluster' && connection.send('eval', ['return 1', 2, 'og:{a}', 'og:{b}']),
  ]);
  const facts = parseInfo(info.status === 'fulfilled' ? info.value : '');
  const inStep = replicasInStep(facts);
  const server = {
    isReplica: facts.get('role') === 'slave',
    followers: inStep.filter((replica) => !replica.includes('offset=0,')).length,
    takesBatches: batch.status === 'fulfilled' && batch.value === 1,
  };
  const refuse = (health: Trouble): Finding => ({ ...server, health, refusal: health.reason });
  const unfit = (state: Trouble['state'], cause: string): Finding =>
    refuse({ state, reason: `${connection.label}: ${cause}` });

  if (info.status === 'rejected') return refuse(troubleFrom(info.reason));
  const mismatch = wrongKindOfServer(facts, target.kind === 'cluster');
  if (mismatch) return unfit('misconfigured', mismatch);
  // While Redis reads its append-only file, it reports that it has none.
  if (facts.get('loading') === '1') return unfit('down', 'it is loading its data');
  const policy = facts.get('maxmemory_policy');
  if (!options.allowEviction && facts.get('maxmemory') !== '0' && policy !== 'noeviction') {
    const risk = `it may evict records (maxmemory-policy is ${policy ?? 'hidden'}), and a forgotten request runs again`;
    return unfit('unsafe', `${risk}; set maxmemory-policy to noeviction, or accept that with store.allowEviction`);
  }
  const isVolatile = facts.get('aof_enabled') === '0';
  if (isVolatile && options.replicas === 0 && !options.allowLoss) {
    const risk = 'it has no append-only file, so it forgets records at each restart, and their retries run again';
    const mend = 'run "redis-cli CONFIG SET appendonly yes" and put "appendonly yes" in its configuration';
    return unfit('unsafe', `${risk}; ${mend}, or accept that with store.allowLoss (--allow-loss)`);
  }
  if (probe.status === 'fulfilled' && probe.value) {
    return unfit('misconfigured', `the user lacks the right to run ${String(probe.value)} on the keys og:*`);
  }
  if (server.isReplica) return unfit('down', 'it is a read-only replica');
  if (wait.status === 'rejected') {
    if (!['ERR', 'NOPERM'].includes((wait.reason as RedisError).code)) return refuse(troubleFrom(wait.reason));
    return unfit(
      'misconfigured',
      'it refuses WAIT, so no replica can confirm a write; allow WAIT, or set store.replicas to 0',
    );
  }
  // Some services leave replication out of INFO, and then WAIT counts the replicas.
  const countByWait = (): Promise<number> =>
    connection.send<number>('wait', [options.replicas, Math.ceil(options.timeout / 4)]).catch(() => 0);
  const replicas = options.replicas > 0 && !facts.has('connected_slaves') ? await countByWait() : inStep.length;
  if (replicas < options.replicas) {
    return unfit('down', `store.replicas is ${options.replicas}, but it has ${replicas} in sync`);
  }
  if (probe.status === 'rejected') {
    const health = troubleFrom(probe.reason);
    return health.state === 'down' ? { ...server, health, refusal: undefined } : refuse(health);
  }

  const warning = `${connection.label}: it has no append-only file, so a restart ${replicas > 0 ? 'before a failover empties its replicas too' : 'forgets records'}`;
  const capacityBytes = Number(facts.get('maxmemory'));
  const usage = Math.min(1, Number(facts.get('used_memory')) / capacityBytes);
  const space = capacityBytes > 0 && policy === 'noeviction' && { usage, capacityBytes };
  return { ...server, health: { state: 'up', warnings: isVolatile ? [warning] : [], ...space }, refusal: undefined };
}

/** Lists the ways in which a fit server may still lose records, and the settings that it does not reveal. */
export async function doubtsAbout(connection: Connection, { options, target }: Context): Promise<string[]> {
  const facts = parseInfo(await connection.send<Buffer>('info', []));
  const fsync = await connection.send<Buffer[]>('config', ['get', 'appendfsync']).then(
    ([, value]) => value?.toString(),
    () => undefined,
  );
  const hasFile = facts.get('aof_enabled') === '1';
  const attached = Number(facts.get('connected_slaves') ?? 0);
  const awaited = options.replicas > 0 && target.kind !== 'server' ? attached : options.replicas;
  return [
    !facts.has('aof_enabled') && 'it does not say whether it keeps records across a restart',
    !facts.has('connected_slaves') && 'it does not say which replicas it has, so a failover may lose records',
    hasFile && !fsync && 'it does not show appendfsync; unless that is "always", a crash can lose the newest records',
    hasFile &&
      fsync &&
      fsync !== 'always' &&
      `appendfsync is "${fsync}" and not "always", so a crash can lose the newest records`,
    attached > awaited &&
      `a write waits for ${awaited} of its ${attached} replicas, so a failover can lose records; raise store.replicas`,
    facts.get('maxmemory') !== '0' && facts.get('maxmemory_policy') !== 'noeviction' && 'it may evict records',
  ].flatMap((doubt) => (doubt ? `${connection.label}: ${doubt}` : []));
}

export function parseInfo(text: Buffer | string): Map<string, string> {
  return new Map(Array.from(String(text).matchAll(/^(\w+):(.*)$/gm), ([, name, value]) => [name!, value!]));
}

function wrongKindOfServer(facts: Map<string, string>, clustered: boolean): string | undefined {
  const mode = facts.get('redis_mode') ?? facts.get('server_mode');
  const version = facts.get('redis_version') ?? '';
  if (mode === 'sentinel') return 'it is a sentinel, which needs a redis+sentinel:// URL';
  if (mode === 'cluster' && !clustered) return 'it is part of a cluster, which needs a redis+cluster:// URL';
  if (Number.parseInt(version, 10) < 7) return `it is version ${version}, and Oncegate needs 7.0 or later`;
  return undefined;
}

function replicasInStep(facts: Map<string, string>): string[] {
  const inStep = ([name, value]: [string, string]): boolean =>
    /^slave\d+$/.test(name) &&
    value.includes('state=online') &&
    Number(/lag=(\d+)/.exec(value)?.[1] ?? 0) <= LONGEST_REPLICA_LAG_SECONDS;
  return [...facts].filter(inStep).map(([, description]) => description);
}
