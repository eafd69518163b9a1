// Names the caller to whom a key belongs. Only digests leave this folder: credentials are never stored or logged.

import { hash } from 'node:crypto';
import { Problem } from '../message/problems.js';
import type { RequestHead } from '../message/request.js';
import type { Denial } from '../ports/request.js';

export interface Caller {
  readonly kind: 'caller';
  /** 32 hex characters. */
  readonly id: string;
  /** Callers of one group are known to be different people, so each may run the same key and request. */
  readonly group: string;
  /** A digest of other headers that might name a tenant. A replay needs the same one. */
  readonly context: string;
  /** Under `auto`, what the id and the context were made from (see parts.ts). */
  readonly parts: string;
  /** Under `auto`, whether a cookie counted that release 0.1.0 ignored (see claim/overlooked.ts). */
  readonly hasOverlookedCookie?: boolean;
}

export type Identify = (head: RequestHead) => Caller | Problem | Promise<Caller | Denial | Problem>;

/** One declared way to identify a caller. `read` returns a different text for each caller. */
export interface IdentitySource {
  /** The part of the setting that decides which requests have the same caller. */
  readonly meaning: object;
  read(head: RequestHead): string | Problem | Promise<string | Denial | Problem>;
}

export function digest(text: string, length: number): string {
  return hash('sha256', text, 'hex').slice(0, length);
}

export function unidentified(reason: string): Problem {
  return new Problem('idempotency_caller_unidentified', reason);
}
