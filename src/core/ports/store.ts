// What every store provides. A store handles atomicity, time and expiry, and does not know what a record means.

/** Where one record lives. */
export interface Address {
  /** Letters, digits and `_.~-`. */
  readonly namespace: string;
  /** 1 to 255 printable ASCII characters. */
  readonly key: string;
  /** 32 hex characters. */
  readonly caller: string;
}

/**
 * The right to change a record. A change applies only if the record holds this `token` and a lower `revision`.
 * So an owner's writes cannot land out of order.
 */
export interface Permit extends Address {
  /** 16 base64url characters. */
  readonly token: string;
  /** An unsigned 32-bit integer. */
  readonly revision: number;
  /**
   * The record's fingerprint and group, if known. With both, Redis can batch a swap, and a large value need not pass
   * through Lua.
   */
  readonly fingerprint?: string;
  readonly group?: string;
}

/** What a write leaves in the store. */
export interface Content {
  readonly token: string;
  readonly value: Buffer;
  /** The lease starts at the write, by the store's clock. */
  readonly leaseMs: number;
  /** The record expires this long after its lease ends. */
  readonly ttlMs: number;
}

/** A new record, which starts at revision 0. */
export interface NewRecord extends Address, Content {
  /** SHA-256, as 64 hex characters. It never changes. */
  readonly fingerprint: string;
  /** 8 to 32 hex characters. It never changes. The core uses it to tell which callers may share a key. */
  readonly group: string;
}

/** A group usually equals its caller, and then need not be stored. */
export function storedGroup({ group, caller }: Pick<NewRecord, 'group' | 'caller'>): string {
  return group === caller ? '' : group;
}

export interface Entry extends Permit {
  readonly fingerprint: string;
  /** Never empty. */
  readonly group: string;
  readonly value: Buffer;
  /** By the store's clock; 0 once the lease is over. */
  readonly leaseLeftMs: number;
  /** By the store's clock. It includes what is left of the lease. */
  readonly expiresInMs: number;
}

/** A permit that changes exactly what was read, and nothing that was written since. */
export function permitOver(entry: Entry): Permit {
  return { ...entry, revision: entry.revision + 1 };
}

/**
 * Several callers with one fingerprint, for whom Redis keeps only the group. This lasts until the last of their records
 * would expire.
 */
export interface UnnamedHolders extends Pick<Entry, 'fingerprint' | 'group'> {
  readonly caller?: undefined;
  readonly value?: undefined;
}

/** Another caller's record under the same key. Its value may be cut to CLAIM_VALUE_BYTES. */
export type Holder = Entry | UnnamedHolders;

export type ClaimReply =
  | { readonly kind: 'claimed' }
  /** This address already has a record. */
  | { readonly kind: 'exists'; readonly entry: Entry }
  | LargeRecord
  /** Other callers hold the key, and nothing was written. `holders` is the sample that `Store.holders` describes. */
  | { readonly kind: 'held'; readonly holders: readonly Holder[]; readonly version: string };

/**
 * How long `takeBack` blocks the claim that it undid. Linux retransmits for about 15 minutes, so the claim may arrive
 * that late.
 */
export const TOMBSTONE_MS: number = 20 * 60_000;

/** A claim returns only values shorter than this, so that the core can reserve memory before it reads a larger one. */
export const CLAIM_VALUE_BYTES: number = 64 * 1024;

/**
 * This address has a record whose value only `get` returns. `bytes` may include a few bytes of the store's overhead.
 */
export interface LargeRecord {
  readonly kind: 'large';
  readonly bytes: number;
}

export interface Listing {
  readonly namespace: string;
  /** Only this key's records, one for each caller. */
  readonly key?: string | undefined;
  /** Values may be cut to this many bytes, so that a scan does not carry every stored response. */
  readonly valueBytes: number;
  readonly unwanted?: Unwanted | undefined;
}

/** Records that a listing may leave out, so that a search for a few does not fetch them all. */
export interface Unwanted {
  /** A value's first two bytes, as a big-endian number. */
  readonly starts: readonly number[];
  /** Called with the number of live records that were left out since the last call. */
  count(records: number): void;
}

export interface Note {
  readonly name: string;
  readonly value: string;
  readonly expiresInMs: number;
}

/** The longest ttl of a note: 100 years. */
export const FOREVER_MS: number = 100 * 365 * 86_400_000;

/**
 * A table of small named values, under the same rules as records. It may hold a few hundred thousand.
 * A name is 1 to 512 printable ASCII characters, and a value is at most 4 KB.
 */
export interface Notes {
  put(name: string, value: string, ttlMs: number): Promise<void>;
  /** Writes only if the name is absent or expired, atomically. */
  add(name: string, value: string, ttlMs: number): Promise<boolean>;
  get(name: string): Promise<string | undefined>;
  delete(name: string): Promise<void>;
  /** Bounded batches, possibly empty, in no order. It does not scan the records. */
  entries(): AsyncIterable<readonly Note[]>;
}

export interface Space {
  /** From 0 to 1. New claims are refused at 1. */
  readonly usage: number;
  readonly capacityBytes: number;
}

/** Every `reason` and warning is one line that names the cause and holds no secret. */
export type Health =
  /** Only a store with a known size reports its space. */
  | ({ readonly state: 'up'; readonly warnings: readonly string[] } & Partial<Space>)
  /** The store is unreachable, read-only or full. It may recover by itself. */
  | { readonly state: 'down'; readonly reason: string }
  /** The store may lose records, so it accepts no new claim. */
  | { readonly state: 'unsafe'; readonly reason: string }
  /** The password is wrong, a permission is missing or the format is newer. Only an operator can fix that. */
  | { readonly state: 'misconfigured'; readonly reason: string };

/**
 * Each call ends within `timeout`, rejects only with a StoreError, and is never resent automatically. A write resolves
 * once it is durable and `replicas` replicas hold it. An expired record counts as absent.
 */
export interface Store {
  /**
   * Creates the record if nobody holds its key. If `despite` is the version from a `held` reply, it also creates the
   * record beside other holders, unless the group of those with the same fingerprint has changed since that reply. A
   * full or unsafe store still reports what blocks the claim.
   *
   * While a record created here exists, release 0.1.0 cannot create one under the same key. That release computes other
   * callers and fingerprints, so it would not recognise a retry.
   */
  claim(record: NewRecord, despite?: string): Promise<ClaimReply>;
  /**
   * A sample of the other callers who hold the key, at a cost that does not grow with their number.
   * It has those with this fingerprint (two of them, if there are more), and is empty only if there is nobody.
   */
  holders(address: Address & Pick<NewRecord, 'fingerprint'>): Promise<readonly Holder[]>;
  /** Replaces the content and takes the permit's revision. False if the permit does not apply. */
  swap(permit: Permit, content: Content): Promise<boolean>;
  /** False if the permit does not apply. */
  remove(permit: Permit): Promise<boolean>;
  /** Undoes a claim that may or may not have been written, even if it has not reached the store yet. Safe to repeat. */
  takeBack(record: NewRecord): Promise<void>;
  get(address: Address): Promise<Entry | undefined>;
  /** Bounded batches, possibly empty, in no order. A record that changes meanwhile may come twice. */
  list(listing: Listing): AsyncIterable<readonly Entry[]>;
  /** `table` may use the same characters as a namespace. */
  notes(namespace: string, table: string): Notes;
  /**
   * Names one table like `table` on each server. A store with several servers needs this, because each can lose its own
   * data.
   */
  tablesOnEachServer?(namespace: string, table: string): Promise<readonly string[]>;
  /**
   * Lists the reasons why the store may lose records although it is up, and the checks that it could not make. Each is
   * one line.
   */
  doubts?(): Promise<readonly string[]>;
  /** Asks the store now, waiting up to `timeout` for a connection. Never rejects. */
  health(): Promise<Health>;
  /** Only the embedded store may take longer than `timeout`: it waits for its write lock. */
  close(): Promise<void>;
}

export interface StoreOptions {
  readonly url: string;
  /** In milliseconds. */
  readonly timeout: number;
  readonly replicas: number;
  readonly allowEviction: boolean;
  readonly allowLoss?: boolean;
  /** The PEM of the authority that signed the server's certificate. */
  readonly ca?: string | undefined;
  /** Takes the place of the password in the URL, and needs no escaping. */
  readonly password?: string | undefined;
  /**
   * Called for each new connection to a server that holds records, before the reply to any call on it is delivered.
   * The server behind it may have lost records, which the listener checks through the store's ordinary calls.
   */
  readonly onConnect?: (() => void) | undefined;
}

export class StoreError extends Error {
  /** `unreadable`: something is at this address, but not in a format that this release knows. */
  readonly kind: 'unavailable' | 'full' | 'unreadable';
  /** False only if the write provably did not happen and never will. */
  readonly mayHaveApplied: boolean;

  constructor(kind: StoreError['kind'], message: string, mayHaveApplied: boolean) {
    super(message);
    this.kind = kind;
    this.mayHaveApplied = mayHaveApplied;
  }
}
