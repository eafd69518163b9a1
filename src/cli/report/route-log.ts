// What the log says of one route, in bounded memory.
import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { isRandomKey, looksLikeKeyHeader } from '../../core/message/key.js';
import type { LoggedPolicy } from '../../telemetry/advice.js';
import { Counts } from './counts.js';
import { isPlainName, looksLikeSignIn, showsHarmlessChange } from './evidence.js';
import { namesIn, policyIn, type RequestLine } from './line.js';

/** Routes share a label when they have one name, or one path and no name. */
const MAX_POLICIES = 16;
const MAX_CALLER_LENGTH = 32;
const MAX_CAUSE_LENGTH = 200;
/** With these an API says that the request itself is wrong, so its client may correct it and keep the key. */
const REJECTIONS: readonly unknown[] = [400, 422];

/**
 * Results are cached, because a gateway's header is on every retry, and judging its name costs more than reading the
 * line.
 */
const judgements = new LRUCache<string, boolean>({ maxSize: 2 ** 20, sizeCalculation: (_, text) => text.length + 100 });

export class RouteLog {
  readonly name: string;
  /** The mode in the latest line. */
  mode: RequestLine['mode'] = 'shadow';
  requests = 0;
  timeouts = 0;
  /** Retries that follow a request with no known outcome. */
  unknownRetries = 0;
  replayedServerErrors = 0;
  hasPolicyChanged = false;
  /** The latest version of each policy, by path and methods. */
  readonly policies: Map<string, LoggedPolicy> = new Map();
  readonly outcomes: Counts = new Counts();
  readonly callers: Counts = new Counts();
  /** Each is an outcome, a space, and the reason that a line gives for it. */
  readonly reasons: Counts = new Counts();
  readonly unreadKeyHeaders: Counts = new Counts();
  /**
   * These count, by status, the upstream's rejections that use up a key, and the changed requests that reused such a
   * key.
   */
  readonly rejections: Counts = new Counts();
  readonly corrections: Counts = new Counts();
  /** Headers and `cookie:NAME`s: all that changed, and those with evidence that they can be ignored. */
  readonly changed: Counts = new Counts();
  readonly harmless: Counts = new Counts();
  /**
   * All names that `auto` counted as credentials, and those from successful requests that had no sign-in credential.
   */
  readonly credentials: Counts = new Counts();
  readonly soleCredentials: Counts = new Counts();
  #policyText = '';

  constructor(name: string) {
    this.name = name;
  }

  add(line: RequestLine): void {
    const { outcome, status, credential_id: caller } = line;
    this.mode = line.mode;
    this.requests++;
    this.outcomes.add(outcome);
    if (typeof caller === 'string') this.callers.add(caller.slice(0, MAX_CALLER_LENGTH));
    if (line.policy !== undefined) this.#addPolicy(line.policy);
    if (line.credential_names !== undefined) this.#addCredentials(line);
    for (const name of namesIn(line.unread_key_headers)) {
      if (looksLikeKeyHeader(name) && isPlainName(name)) this.unreadKeyHeaders.add(name);
    }
    if (outcome === 'executed' || outcome === 'shared_key') {
      if (REJECTIONS.includes(status) && !this.releases(status as number)) this.rejections.add(String(status));
    } else if (outcome === 'replayed') {
      if (typeof status === 'number' && status >= 500) this.replayedServerErrors++;
    } else this.#addRefusal(line);
  }

  releases(status: number): boolean {
    return this.policies.values().some(({ release }) => release.includes(status));
  }

  #addRefusal(line: RequestLine): void {
    const { outcome, cause, differs, first_status: firstStatus } = line;
    if (outcome === 'caller_changed') this.#addChange(line);
    else if (outcome === 'unknown' && cause === 'timeout') this.timeouts++;
    else if (outcome === 'unknown' && cause === undefined) this.unknownRetries++;
    else if (outcome === 'mismatch' && REJECTIONS.includes(firstStatus)) this.corrections.add(String(firstStatus));
    const reason = typeof differs === 'string' ? `another ${differs}` : cause;
    if (typeof reason === 'string') this.reasons.add(`${outcome} ${reason}`.slice(0, MAX_CAUSE_LENGTH));
  }

  #addChange(line: RequestLine): void {
    const changed = namesIn(line.changed);
    for (const name of changed) this.changed.add(name);
    // The record belongs to a different request, so this one is not a retry.
    if (line.stored_fingerprint_prefix !== undefined) return;
    const hasRandomKey = typeof line.idempotency_key === 'string' && isRandomKey(line.idempotency_key);
    const credentials = namesIn(line.credential_names);
    const text = JSON.stringify([changed, hasRandomKey, credentials]);
    const isHarmless = judgements.get(text) ?? showsHarmlessChange(changed, hasRandomKey, credentials);
    judgements.set(text, isHarmless);
    if (isHarmless) for (const name of changed) this.harmless.add(name);
  }

  #addCredentials({ credential_names: member, outcome, status }: RequestLine): void {
    const names = namesIn(member);
    for (const name of names) this.credentials.add(name);
    const wasServed = outcome === 'executed' && typeof status === 'number' && status < 400;
    if (wasServed && !names.some(looksLikeSignIn)) for (const name of names) this.soleCredentials.add(name);
  }

  #addPolicy(member: unknown): void {
    const text = JSON.stringify(member);
    const policy = text === this.#policyText ? undefined : policyIn(member);
    if (!policy) return;
    this.#policyText = text;
    const id = `${policy.methods.join()} ${policy.path}`;
    const earlier = this.policies.get(id);
    if (earlier && !isDeepStrictEqual(earlier, policy)) this.hasPolicyChanged = true;
    if (earlier || this.policies.size < MAX_POLICIES) this.policies.set(id, policy);
  }
}
