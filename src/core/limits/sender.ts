// Decides whose share a request counts against. Anyone can invent credentials, so they get their own share only after
// the upstream has accepted them. Until then, their senders divide one share, by address and then by credentials.
import type { RequestHead } from '../message/request.js';
import type { Owner } from './bound.js';
import { headCost } from './costs.js';

export const STRANGERS = '';

/** The other end of a connection. */
export interface Source {
  readonly address: string;
  /** True for a proxy whose `X-Forwarded-For` is trusted. */
  readonly isTrusted: boolean;
}

export class Sender implements Owner {
  readonly head: RequestHead;
  /** The memory that the request holds apart from its body. */
  readonly headBytes: number;
  /** Set once the caller is identified. */
  caller: string | undefined;
  /** The upstream has given this caller a success. */
  isKnown = false;
  /** The connection's place in `limits.connections`, which it took before the caller was known. */
  seat: { refile(): void } | undefined;
  readonly #source: Source;
  #network: string | undefined;

  constructor(head: RequestHead, source: Source) {
    this.head = head;
    this.headBytes = headCost(head);
    this.#source = source;
  }

  get network(): string {
    // Only the last entry was written by the proxy. The client could forge the others.
    const forwarded = this.#source.isTrusted ? this.head.headers['x-forwarded-for'] : undefined;
    this.#network ??= networkOf(forwarded?.slice(forwarded.lastIndexOf(',') + 1).trim() ?? this.#source.address);
    return this.#network;
  }

  sharePath(): readonly string[] {
    if (this.isKnown) return [this.caller!];
    const { authorization, cookie, 'x-api-key': apiKey } = this.head.headers;
    return [STRANGERS, this.network, this.caller ?? authorization ?? apiKey ?? cookie ?? ''];
  }
}

/** One client usually has a whole /64 of IPv6 addresses. */
export function networkOf(address: string): string {
  if (address.includes('.')) return address.slice(0, 64).replace(/^::ffff:|:\d+$/g, '');
  const [start = [], end = []] = address
    .slice(0, 64)
    .split('::')
    .map((half) => half.split(':').filter(Boolean));
  const zeros = Array<string>(Math.max(0, 8 - start.length - end.length)).fill('0');
  return [...start, ...zeros, ...end].slice(0, 4).join(':');
}
