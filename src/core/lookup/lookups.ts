// Settles unknown records by asking the upstream, and checks that what it says can be believed.
import { LRUCache } from 'lru-cache';
import { FairQueue } from '../limits/fair-queue.js';
import { Problem } from '../message/problems.js';
import type { Policy } from '../policy/policy.js';
import type { Events } from '../ports/events.js';
import type { HttpClient } from '../ports/http-client.js';
import type { Entry } from '../ports/store.js';
import type { StoredRecord } from '../record/format.js';
import { changeFor } from '../repair/change.js';
import { idOf } from '../repair/id.js';
import type { Repairs } from '../repair/repairs.js';
import { unknownForMs } from '../repair/unknown-index.js';
import type { Verdict } from '../repair/verdict.js';
import { ask, type Question, questionAbout, type Subject } from './question.js';
import type { Trust } from './trust.js';

/** This limit keeps thousands of unknown records from overloading an API that has just restarted. */
const MAX_AT_ONCE = 16;
/** If a look-up settles nothing, the key's retries reuse its result for this long. */
const SHARED_FOR_MS = 1000;
const CHECK_EVERY_MS = 60_000;

export interface LookupRoute {
  readonly name: string;
  readonly policy: Policy;
}

export type LookupResult =
  /** The record has changed since it was read. */
  | 'changed'
  /** The request has not run so far, or there was no capacity to ask. */
  | 'too_early'
  | 'cannot_tell'
  /** The request lacks something that the URL needs, so no retry will help. */
  | 'cannot_ask';

export class Lookups {
  readonly #trust: Trust;
  readonly #http: HttpClient;
  readonly #repairs: Repairs;
  readonly #events: Events;
  readonly #queue = new FairQueue(MAX_AT_ONCE);
  readonly #underWay = new Map<string, Promise<LookupResult>>();
  readonly #recent = new LRUCache<string, LookupResult>({ max: 10_000, ttl: SHARED_FOR_MS });
  /** The time of each route's next check. A reload creates new policies, so they are checked again. */
  #nextCheckAt = new WeakMap<Policy, number>();

  constructor(http: HttpClient, repairs: Repairs, trust: Trust, events: Events) {
    this.#http = http;
    this.#repairs = repairs;
    this.#trust = trust;
    this.#events = events;
  }

  /** Asks the upstream about an unknown record, and settles the record if the result allows that. */
  async settle(entry: Entry, record: StoredRecord, route: LookupRoute, subject: Subject): Promise<LookupResult> {
    const name = `${idOf(entry)} ${entry.token} ${entry.revision}`;
    const shared = this.#underWay.get(name) ?? this.#recent.get(name);
    if (shared) return await shared;
    const settling = this.#settle(entry, record, route, subject);
    this.#underWay.set(name, settling);
    try {
      const result = await settling;
      if (result !== 'changed') this.#recent.set(name, result);
      return result;
    } finally {
      this.#underWay.delete(name);
    }
  }

  /**
   * From time to time, asks about a request that succeeded. A look-up that says it did not run would let retries run
   * twice.
   */
  check(route: LookupRoute, subject: () => Subject): void {
    const { policy } = route;
    const now = performance.now();
    if (now < (this.#nextCheckAt.get(policy) ?? 0)) return;
    const checks = this.#nextCheckAt.set(policy, now + CHECK_EVERY_MS);
    const isCurrent = (): boolean => checks === this.#nextCheckAt;
    questionAbout(subject(), policy).then(
      (question) => {
        // If this request cannot be looked up, the next successful one is checked instead.
        if (!question || question instanceof Problem) checks.delete(policy);
        else setTimeout(() => void this.#check(route, question, isCurrent), policy.lookup!.after).unref();
      },
      (error: unknown) => this.#events.failed(error),
    );
  }

  /** Called on a reload, which is how the operator says that the look-ups are fixed. */
  trustAgain(): void {
    this.#trust.restore();
    this.#nextCheckAt = new WeakMap();
  }

  async #check({ name, policy }: LookupRoute, question: Question, isCurrent: () => boolean): Promise<void> {
    const verdict = await this.#ask(question, policy);
    if (!isCurrent()) return;
    if (verdict instanceof Error) return this.#events.lookupChecked(name, verdict.message);
    if (verdict.ran) return this.#events.lookupChecked(name, undefined);
    await this.#trust.lose(name);
    this.#events.lookupDistrusted(name);
  }

  #ask(question: Question, policy: Policy): Promise<Verdict | Error> {
    return ask(this.#http, question, policy).catch((error: Error) => error);
  }

  async #settle(entry: Entry, record: StoredRecord, route: LookupRoute, subject: Subject): Promise<LookupResult> {
    const { name, policy } = route;
    const tell = (result: Parameters<Events['lookedUp']>[0]['result'], cause?: string): void =>
      this.#events.lookedUp({ route: name, key: entry.key, caller: entry.caller, result, cause });
    const question = await questionAbout(subject, policy, record.facts.keyForm);
    if (question instanceof Problem) return 'too_early';
    if (!question) {
      tell('cannot_tell', 'the request has no usable value for a placeholder in lookup.url');
      return 'cannot_ask';
    }
    const verdict = await this.#queue.run(subject.owner, () => this.#ask(question, policy), undefined);
    if (!verdict) return 'too_early';
    if (verdict instanceof Error || (!verdict.ran && !(await this.#trust.holdsFor(name)))) {
      tell('cannot_tell', verdict instanceof Error ? verdict.message : 'the look-up is not trusted');
      return 'cannot_tell';
    }
    // The record was read before the question was asked, so at least this much time had passed by then.
    if (!verdict.ran && unknownForMs(entry, record.facts) < policy.lookup!.after) {
      tell('too_early');
      return 'too_early';
    }
    const author = { operator: 'lookup', reason: `the upstream said that it ${verdict.ran ? 'ran' : 'did not run'}` };
    const found = { state: 'unknown', address: entry, entry, record } as const;
    await this.#repairs.apply(found, changeFor(verdict, policy.maxResponse), author, policy.unknownTtl);
    tell(verdict.ran ? 'ran' : 'did_not_run');
    return 'changed';
  }
}
