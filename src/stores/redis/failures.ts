// Says what an error from Redis means for the store. A reply's code is its first word, and Node gives its own errors a
// `code`.
import { ReplyError } from 'ioredis';
import { type Health, StoreError } from '../../core/ports/store.js';

export type Trouble = Exclude<Health, { state: 'up' }>;

/** Errors that Redis, or one of our scripts, gives only before anything is written. */
const REFUSALS = new Set(
  `ASK BUSY CLUSTERDOWN LOADING MASTERDOWN MISCONF MOVED NOAUTH NOPERM NOREPLICAS NOSCRIPT OOM READONLY TRYAGAIN
  UNREADABLE WRONGTYPE`.split(/\s+/),
);
/** The codes for a refused login, a missing permission, or an invalid certificate. */
const OPERATOR_CODES = /^(WRONGPASS|NOAUTH|NOPERM|DENIED)$|CERT|SIGNATURE/;

const UNREADABLE = ['unreadable', 'the key holds something that this release cannot read'] as const;
const MEANINGS = new Map<string, readonly [kind: StoreError['kind'], cause: string]>([
  ['OOM', ['full', 'it is full (maxmemory)']],
  ['NOAUTH', ['unavailable', 'it needs a password (NOAUTH)']],
  ['UNREADABLE', UNREADABLE],
  ['WRONGTYPE', UNREADABLE],
]);

export class RedisError extends StoreError {
  code = '';
  needsOperator = false;
}

export function unavailable(reason: string, mayHaveApplied = false): RedisError {
  return new RedisError('unavailable', reason, mayHaveApplied);
}

export function explain(label: string, error: NodeJS.ErrnoException, mayWrite: boolean): RedisError {
  const code = error instanceof ReplyError ? error.message.split(' ', 1)[0]! : (error.code ?? '');
  // The text is cut where Redis would quote a command's arguments. An AggregateError has only a code.
  const text = error.message.split(/[\r\n]|,? with args| script: /, 1)[0]!.slice(0, 200) || code || error.name;
  const [kind, cause] = MEANINGS.get(code) ?? ['unavailable', text];
  const failure = new RedisError(kind, `${label}: ${cause}`, mayWrite && !REFUSALS.has(code));
  return Object.assign(failure, { code, needsOperator: OPERATOR_CODES.test(code) });
}

/**
 * Marks a plain ERR as a configuration error. Use it for a command that gets ERR only if the URL or the options do not
 * fit the server.
 */
export function blameSettings(error: RedisError): never {
  error.needsOperator ||= error.code === 'ERR';
  throw error;
}

export function troubleFrom(error: unknown): Trouble {
  const { needsOperator, message } = error as RedisError;
  return { state: needsOperator ? 'misconfigured' : 'down', reason: message };
}

/** Picks the most informative of several errors. */
export function worstOf(errors: readonly RedisError[]): RedisError {
  return errors.find((error) => error.needsOperator) ?? errors[0]!;
}

/** Whether a cluster's node refused a command, unrun, because its slot is elsewhere, is moving or has no node. */
export function asksForRouting({ code }: RedisError): boolean {
  return code === 'MOVED' || code === 'ASK' || code === 'TRYAGAIN' || code === 'CLUSTERDOWN';
}
