// Sends each call to the primary that owns its slot. ioredis's own Cluster would hide which socket carried a write,
// and both WAIT and the inspection must use that socket.
import { setTimeout as sleep } from 'node:timers/promises';
import slotOf from 'cluster-key-slot';
import { askOnce, type Context, within } from './connection.js';
import { type RedisError, unavailable, worstOf } from './failures.js';
import { Primary, type Topology, type Work } from './primary.js';
import { failoverPatience } from './sentinels.js';
import { askForLayout, type Layout, SLOTS } from './slots.js';
import { addressOf, type Endpoint } from './url.js';

const RETRY_MS = 10;
const LEAST_MS_BETWEEN_SURVEYS = 200;
/** How many other nodes are asked for the layout while a primary is out of reach. */
const OTHER_NODES_ASKED = 3;

export class Cluster implements Topology {
  readonly #context: Context;
  readonly #primaries = new Map<string, Primary>();
  readonly #bySlot = Array.from<Primary | undefined>({ length: SLOTS });
  readonly #firstSurvey: Promise<void>;
  #layout: Layout | undefined;
  /** Why the last request for the cluster's layout failed. */
  #failure: RedisError | undefined;
  #surveyedAt = 0;

  constructor(context: Context) {
    this.#context = context;
    this.#firstSurvey = this.#survey();
  }

  async route<Result>(name: string, deadline: number, work: Work<Result>): Promise<Result> {
    const late = (): Error => unavailable('no Redis node took the command within store.timeout');
    if (!this.#layout) await within(deadline, this.#firstSurvey, late);
    for (; performance.now() < deadline; await sleep(RETRY_MS)) {
      const primary = this.ownerOf(name);
      if (!primary?.server || primary.server.refusal) this.#surveyUnlessRecent();
      if (!primary) throw this.#failure ?? unavailable('Redis Cluster: no node serves the slot of this key');
      try {
        return await primary.route(name, deadline, work);
      } catch (error) {
        const { code } = error as RedisError;
        if (code === 'MOVED' || code === 'CLUSTERDOWN') this.#surveyUnlessRecent();
        // While a slot migrates, neither node runs a script unless it has all the script's keys, and some of ours
        // never exist. So following ASK is of no use: the call waits for the slot to arrive.
        if (code !== 'MOVED' && code !== 'ASK' && code !== 'TRYAGAIN') throw error;
      }
    }
    throw late();
  }

  ownerOf(name: string): Primary | undefined {
    return this.#bySlot[slotOf(name)];
  }

  async primaries(): Promise<readonly Primary[]> {
    await this.#survey();
    const error = this.#failure ?? this.#layout?.error;
    if (error) throw error;
    return [...this.#primaries.values()];
  }

  close(): void {
    for (const primary of this.#primaries.values()) primary.close();
  }

  #surveyUnlessRecent(): void {
    if (performance.now() - this.#surveyedAt > LEAST_MS_BETWEEN_SURVEYS) void this.#survey();
  }

  /** Asks several nodes for the layout. It resolves at the first current one, so that a frozen node delays nothing. */
  async #survey(): Promise<void> {
    this.#surveyedAt = performance.now();
    const layouts = this.#nodesToAsk().map((node) => this.#ask(node));
    const adoptIfCurrent = (layout: Layout): void => {
      if (layout.epoch < (this.#layout?.epoch ?? 0)) throw new Error('outdated');
      this.#adopt(layout);
    };
    await Promise.any(layouts.map((layout) => layout.then(adoptIfCurrent)))
      // If every layout is older than the known one, the cluster has been rebuilt.
      .catch(async () => this.#adopt(await Promise.any(layouts)))
      .catch(({ errors }: AggregateError) => {
        this.#failure = worstOf(errors as RedisError[]);
      });
  }

  #nodesToAsk(): Endpoint[] {
    const listed = [...this.#context.target.endpoints, ...(this.#layout?.ranges.flatMap(({ nodes }) => nodes) ?? [])];
    const connected: Endpoint[] = [];
    const others: Endpoint[] = [];
    for (const [address, node] of new Map(listed.map((each) => [addressOf(each), each]))) {
      if (this.#primaries.get(address)?.server) connected.push(node);
      else others.splice(Math.floor(Math.random() * (others.length + 1)), 0, node);
    }
    if (connected.length > 0 && connected.length === this.#primaries.size && !this.#layout?.error) return connected;
    return [...connected, ...others.slice(0, this.#layout ? OTHER_NODES_ASKED : others.length)];
  }

  #ask(node: Endpoint): Promise<Layout> {
    const open = this.#primaries.get(addressOf(node))?.server?.connection;
    return open
      ? askForLayout(open, node)
      : askOnce(this.#context, node, (connection) => askForLayout(connection, node));
  }

  #adopt(layout: Layout): void {
    this.#layout = layout;
    this.#failure = undefined;
    if (this.#context.closing.aborted) return;
    this.#bySlot.fill(undefined);
    const unused = new Map(this.#primaries);
    for (const { first, last, nodes } of layout.ranges) {
      const address = addressOf(nodes[0]!);
      const primary = this.#primaries.getOrInsertComputed(address, () => this.#connect(nodes[0]!));
      this.#bySlot.fill(primary, first, last + 1);
      unused.delete(address);
    }
    for (const [address, primary] of unused) {
      this.#primaries.delete(address);
      primary.close();
    }
  }

  #connect(endpoint: Endpoint): Primary {
    const primary: Primary = new Primary(this.#context, {
      endpoint,
      isFailingOver: () => this.#isFailingOver(addressOf(endpoint)),
      probeKey: () => `og:{${this.tagOn(primary, (tag) => `og:{${tag}}`)}}`,
    });
    return primary;
  }

  /** Returns the smallest number for which this primary serves the Redis key `nameOf(number)`. */
  tagOn(primary: Primary, nameOf: (tag: number) => string): number {
    let tag = 0;
    if (this.#bySlot.includes(primary)) while (this.ownerOf(nameOf(tag)) !== primary) tag++;
    return tag;
  }

  /** Asks the primary's replicas who the primaries are, because a replica that has taken over is the first to know. */
  async #isFailingOver(address: string): Promise<boolean | undefined> {
    const rangeIn = (layout: Layout | undefined) =>
      layout?.ranges.find(({ nodes }) => addressOf(nodes[0]!) === address);
    const nodes = rangeIn(this.#layout)?.nodes;
    if (!nodes) return true;
    let isReplaced: boolean | undefined;
    const asking = nodes.slice(1).map(async (replica) => {
      const layout = await this.#ask(replica);
      isReplaced ||= !rangeIn(layout);
    });
    await Promise.race([Promise.allSettled(asking), failoverPatience(this.#context)]);
    return isReplaced;
  }
}
