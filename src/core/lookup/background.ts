// Looks up unknown records that no client is retrying. Only a URL with {attempt} works without the client's request.
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Owner } from '../limits/bound.js';
import { needsNoClient } from '../policy/lookup-url.js';
import type { Notes, Store } from '../ports/store.js';
import { MAX_STORED_PATH } from '../record/format.js';
import { findRecord } from '../repair/find.js';
import { type IndexedRecord, noteNameOf } from '../repair/unknown-index.js';
import type { LookupResult, LookupRoute, Lookups } from './lookups.js';
import { LOOKUP_TIMEOUT_MS } from './question.js';

/** This is half of the look-ups that may run at once, so that the rest stay free for retries. */
const AT_ONCE = 8;
/** After this many failures in a row, a route's other records wait for the next round. */
const MAX_FAILURES = 8;
const LONGEST_PAUSE_MS = 300_000;
/** No caller's share has this name. */
const OWNER: Owner = { sharePath: () => ['background'] };

export class BackgroundLookups {
  readonly #store: Store;
  readonly #namespace: string;
  readonly #lookups: Lookups;
  readonly #findRoute: (method: string, path: string) => LookupRoute;
  /** A note here says that some sidecar has asked about a record, and that none is to ask again until it expires. */
  readonly #turns: Notes;
  /** A local copy of the pauses that this sidecar knows of, which saves calls to the store. */
  readonly #paused = new LRUCache<string, true>({ max: 50_000, ttl: LOOKUP_TIMEOUT_MS });

  constructor(
    store: Store,
    namespace: string,
    lookups: Lookups,
    findRoute: (method: string, path: string) => LookupRoute,
  ) {
    this.#store = store;
    this.#namespace = namespace;
    this.#lookups = lookups;
    this.#findRoute = findRoute;
    this.#turns = store.notes(namespace, 'lookups');
  }

  isDue(indexed: IndexedRecord): boolean {
    if (!indexed.hasAttempt || this.#paused.has(noteNameOf(indexed, indexed.created))) return false;
    // A truncated path may match another route, whose fence would report "did not run" for an attempt that it never
    // saw.
    return indexed.path.length < MAX_STORED_PATH && runsAlone(this.#findRoute(indexed.method, indexed.path));
  }

  /** Never rejects. */
  async run(due: readonly IndexedRecord[], isStopped: () => boolean): Promise<void> {
    const failures = new Map<string, number>();
    await pLimit(AT_ONCE).map(due, async (indexed) => {
      const route = this.#findRoute(indexed.method, indexed.path);
      if (isStopped() || (failures.get(route.name) ?? 0) >= MAX_FAILURES) return;
      const result = await this.#lookUp(indexed, route).catch(() => 'cannot_tell');
      if (result) failures.set(route.name, result === 'cannot_tell' ? (failures.get(route.name) ?? 0) + 1 : 0);
    });
  }

  async #lookUp(indexed: IndexedRecord, route: LookupRoute): Promise<LookupResult | undefined> {
    // The pause grows with the record's age, which every sidecar knows without counting its tries.
    const pauseMs = Math.round(
      Math.min(Math.max((Date.now() - indexed.since!) / 20, LOOKUP_TIMEOUT_MS), LONGEST_PAUSE_MS),
    );
    const turn = noteNameOf(indexed, indexed.created);
    this.#paused.set(turn, true, { ttl: pauseMs });
    if (!runsAlone(route) || !(await this.#turns.add(turn, '', pauseMs))) return undefined;
    const found = await findRecord(this.#store, { ...indexed, namespace: this.#namespace });
    if (found?.state !== 'unknown') return undefined;
    const { attempt, path } = found.record.facts;
    const subject = { key: indexed.key, attempt, path, owner: OWNER };
    return await this.#lookups.settle(found.entry, found.record, route, subject);
  }
}

function runsAlone({ policy }: LookupRoute): boolean {
  return policy.mode === 'enforce' && needsNoClient(policy.lookup);
}
