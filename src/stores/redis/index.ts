// The Redis store: one server, a primary behind sentinels, or a cluster.
import type { Health, Store, StoreOptions } from '../../core/ports/store.js';
import type { Submit } from './batch.js';
import { Cluster } from './cluster.js';
import { CLOSED, type Context, within } from './connection.js';
import { troubleFrom, unavailable } from './failures.js';
import { doubtsAbout } from './inspection.js';
import { listRecords } from './listing.js';
import { notesName } from './names.js';
import { openNotes } from './notes.js';
import { Primary, type Topology } from './primary.js';
import { Records } from './records.js';
import { sentinelsAreFailingOver } from './sentinels.js';
import { parseTarget } from './url.js';

const MAX_PENDING_CALLS = 50_000;
const WORST_FIRST = ['unsafe', 'misconfigured', 'down'];

/** Returns at once, whether or not Redis is there. Throws only for a malformed URL. */
export function openRedisStore(options: StoreOptions): Store {
  const { timeout } = options;
  const closing = new AbortController();
  const target = parseTarget(options.url, options.password);
  const context: Context = { target, options, connections: new Set(), unsafe: new Map(), closing: closing.signal };
  const topology = topologyOf(context);
  let pending = 0;

  const submit: Submit = async (name, work, deadline = performance.now() + timeout, calls = 1) => {
    if (closing.signal.aborted) throw unavailable(CLOSED);
    if (pending >= MAX_PENDING_CALLS) throw unavailable(`${MAX_PENDING_CALLS} commands are waiting for Redis`);
    pending += calls;
    try {
      return await topology.route(name, deadline, work);
    } finally {
      pending -= calls;
    }
  };
  const records = new Records(submit, timeout, topology);

  return {
    claim: (record, despite) => records.claim(record, despite),
    holders: (address) => records.holders(address),
    swap: (permit, content) => records.swap(permit, content),
    remove: (permit) => records.remove(permit),
    takeBack: (record) => records.takeBack(record),
    get: (address) => records.get(address),
    list: (listing) => listRecords(listing, topology, submit, timeout),
    notes: (namespace, table) => openNotes(submit, namespace, table),
    tablesOnEachServer: async (namespace, table) =>
      topology instanceof Cluster
        ? (await topology.primaries()).map(
            (primary) => `${table}.${topology.tagOn(primary, (tag) => notesName(namespace, `${table}.${tag}`))}`,
          )
        : [table],
    async doubts() {
      const ask = (primary: Primary) =>
        primary.route('', performance.now() + timeout, (server) => doubtsAbout(server.connection, context));
      return (await Promise.all((await topology.primaries()).map(ask))).flat();
    },
    health() {
      const late = (): Error => unavailable(`Redis did not reply within ${timeout} ms`);
      return within(performance.now() + timeout, healthOf(topology), late).catch(troubleFrom);
    },
    async close() {
      closing.abort();
      topology.close();
      for (const connection of context.connections) connection.close(CLOSED);
    },
  };
}

function topologyOf(context: Context): Topology {
  const { kind, endpoints } = context.target;
  if (kind === 'cluster') return new Cluster(context);
  if (kind === 'server') return new Primary(context, { endpoint: endpoints[0] });
  return new Primary(context, { endpoint: undefined, isFailingOver: () => sentinelsAreFailingOver(context) });
}

async function healthOf(topology: Topology): Promise<Health> {
  const all = await Promise.all((await topology.primaries()).map((primary) => primary.health()));
  const [worst] = WORST_FIRST.flatMap((state) => all.filter((health) => health.state === state));
  const up = all.filter((health) => health.state === 'up');
  const fullest = up.reduce((one, other) => ((other.usage ?? -1) > (one.usage ?? -1) ? other : one), {
    state: 'up',
    warnings: [],
  });
  return worst ?? { ...fullest, warnings: up.flatMap(({ warnings }) => warnings) };
}
