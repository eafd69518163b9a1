// Pieces of SQL that several statements share. A name that starts with `_` is a variable of the routine that uses it.

import type { Entry } from '../../core/ports/store.js';

/** A row of any other format is unreadable. No release changes or removes a row that it cannot read. */
export const FORMAT = 1;

/** SQLSTATEs of our own. */
export const UNREADABLE = 'OG001';
export const TAKEN_BACK = 'OG002';
export const UNSUITABLE = 'OG003';

/** A row with ENTRY_COLUMNS and the value. */
export interface Row extends Omit<Entry, 'namespace' | 'key'> {
  readonly format: number;
}

/** The value may be truncated, so the row also has its full size. */
export interface ClaimRow extends Row {
  readonly bytes: number;
}

const msUntil = (time: string): string => `greatest(0, ceil(date_part('epoch', ${time} - clock_timestamp()) * 1000))`;

export const ENTRY_COLUMNS = `format, encode(caller, 'hex') as caller, token, revision::float8,
  encode(fingerprint, 'hex') as fingerprint, caller_group as "group",
  ${msUntil('lease_ends_at')} as "leaseLeftMs", ${msUntil('expires_at')} as "expiresInMs"`;

export const AT_KEY = 'namespace = _namespace and key = _key';
export const AT_ADDRESS = `${AT_KEY} and caller = _caller`;

/** The advisory lock that every write to a key holds until its commit. */
export const keyLock = (namespace: string, key: string): string => `hashtextextended(${namespace} || ' ' || ${key}, 0)`;

export const PAIR = `left(encode(sha256(_fingerprint || convert_to(_namespace || ' ' || _key, 'UTF8')), 'hex'), 32)::uuid`;

const LEASE_END = `moment + _lease_ms * interval '1 ms'`;
const EXPIRY = `moment + (_lease_ms + _ttl_ms) * interval '1 ms'`;

export const insertRow = (claimVersion: number): string => `
  insert into idempotency_keys (expires_at, lease_ends_at, revision, pair, format, namespace, key, caller, fingerprint,
    caller_group, token, value, claim_version)
  select ${EXPIRY}, ${LEASE_END}, 0, ${PAIR}, ${FORMAT}, _namespace, _key, _caller, _fingerprint, _group, _token, _value,
    ${claimVersion}`;

export const NEW_CONTENT = `token = _new_token, revision = _revision, value = _value, lease_ends_at = ${LEASE_END}, expires_at = ${EXPIRY}`;

export const COMMIT_DURABLY = `
  case when current_setting('synchronous_commit') in ('off', 'local') then set_config('synchronous_commit', 'on', true) end`;

export const NEEDS_STANDBY = `(current_setting('synchronous_standby_names') <> '' and not pg_is_in_recovery())`;
/** A role without pg_read_all_stats sees a null `sync_state`, so for it any standby counts. */
export const LACKS_STANDBY = `(${NEEDS_STANDBY} and not exists (select from pg_stat_replication where sync_state is distinct from 'async'))`;

/**
 * A commit that waits for a missing standby ignores every timeout, and goes on waiting after its socket closes. Such
 * commits would soon hold all of the server's connections, so none is started. The IF saves a server that needs no
 * standby from planning the query, which costs more than most statements that follow it.
 */
export const READ_ONLY_WITHOUT_STANDBY = `
  if ${NEEDS_STANDBY} then perform set_config('transaction_read_only', 'on', true) where ${LACKS_STANDBY}; end if;`;

/** This id differs between servers, and changes at a restart. */
export const SERVER_ID = `date_part('epoch', pg_postmaster_start_time())::numeric::text`;
