// The full rules for one write. Each is a function on the server, so that it takes one round trip.
// A function's name carries its version, so that two releases can share a database.

import { TOMBSTONE_MS } from '../../core/ports/store.js';
import {
  AT_ADDRESS,
  AT_KEY,
  COMMIT_DURABLY,
  FORMAT,
  insertRow,
  keyLock,
  NEW_CONTENT,
  PAIR,
  TAKEN_BACK,
  UNREADABLE,
  UNSUITABLE,
} from './sql.js';

/** A session keeps its plans. Without these settings, a plan made while a table was empty would always scan all of it. */
const PLPGSQL = 'language plpgsql set enable_seqscan = off set plan_cache_mode = force_generic_plan';
const ADDRESS = '_namespace text, _key text, _caller bytea';
const REFUSE_UNREADABLE = `if own.format <> ${FORMAT} then raise using errcode = '${UNREADABLE}'; end if;`;

/** Starts a write: takes the key's lock until the commit, and returns the time. */
const BEGIN = `
create or replace function idempotency_begin_v1(_namespace text, _key text) returns timestamptz language plpgsql as $$
begin
  -- At a stricter level, the statements after the lock would not see what its last holder wrote.
  if current_setting('transaction_isolation') <> 'read committed' then
    raise 'the connection lost its isolation level; use a pooler only in session mode' using errcode = '${UNSUITABLE}';
  end if;
  perform ${COMMIT_DURABLY};
  perform pg_advisory_xact_lock(${keyLock('_namespace', '_key')});
  return clock_timestamp();
end $$;`;

const CLAIM_PARAMETERS = `${ADDRESS}, _token text, _value bytea, _lease_ms float8, _ttl_ms float8, _fingerprint bytea, _group text`;

/** Finding the caller's own live record needs neither the lock nor a write. */
const FIND_OWN = `
  select * into own from idempotency_keys where ${AT_ADDRESS};
  if own.expires_at is null or own.expires_at <= moment then
    moment := idempotency_begin_v1(_namespace, _key);
    select * into own from idempotency_keys where ${AT_ADDRESS};
  end if;
  ${REFUSE_UNREADABLE}`;

const insertRecord = (claimVersion: number): string => `
  if exists (select from idempotency_tombstones where token = _token and ${AT_ADDRESS}) then
    raise 'the claim was cancelled before it reached the store' using errcode = '${TAKEN_BACK}';
  end if;
  if own.expires_at <= moment then delete from idempotency_keys where ${AT_ADDRESS}; end if;
  ${insertRow(claimVersion)};`;

const OTHER_HOLDER = 'caller <> _caller and expires_at > moment';

/** Returns the sample that `Store.holders` describes. */
const HOLDERS = `
create or replace function idempotency_holders_v2(${ADDRESS}, _fingerprint bytea, moment timestamptz)
returns setof idempotency_keys ${PLPGSQL} as $$
begin
  return query select * from idempotency_keys where pair = ${PAIR} and ${OTHER_HOLDER} order by expires_at desc limit 2;
  if found then return; end if;
  return query select * from idempotency_keys where ${AT_KEY} and ${OTHER_HOLDER}
    order by caller limit 1;
end $$;`;

/** Returns the caller's own row, or other holders' rows, or no row for a claim that succeeded. */
const CLAIM = `
create or replace function idempotency_claim_v2(${CLAIM_PARAMETERS}, _despite text)
returns setof idempotency_keys ${PLPGSQL} as $$
declare
  moment timestamptz := clock_timestamp();
  own idempotency_keys;
  holders idempotency_keys[];
begin
  ${FIND_OWN}
  if own.expires_at > moment then
    return next own;
    return;
  end if;
  if exists (select from idempotency_keys where ${AT_KEY}) then
    holders := array(select holder from idempotency_holders_v2(_namespace, _key, _caller, _fingerprint, moment) holder);
    -- The version, as stores/common/holders.ts writes it.
    if cardinality(holders) > 0 and _despite is distinct from (
      select coalesce(string_agg(distinct caller_group, ',' order by caller_group), '')
      from unnest(holders) where fingerprint = _fingerprint
    ) then
      return query select * from unnest(holders);
      return;
    end if;
  end if;
  ${insertRecord(2)}
end $$;`;

/**
 * Only release 0.1.0 calls this. It is that release's own function, except that it refuses a key under which a later
 * release has a record. A row of nulls stands for several holders from another group.
 */
const FIRST_CLAIM = `
create or replace function idempotency_claim_v1(${CLAIM_PARAMETERS}) returns table (
  format smallint, caller bytea, token text, revision bigint, fingerprint bytea, value bytea, lease_ends_at timestamptz
) ${PLPGSQL} as $$
#variable_conflict use_column
declare
  moment timestamptz := clock_timestamp();
  own idempotency_keys;
  other idempotency_keys;
  holders int := 0;
begin
  ${FIND_OWN}
  if exists (
    select from idempotency_keys where ${AT_KEY} and claim_version > 1 and expires_at > moment
  ) then
    raise using errcode = '${UNREADABLE}';
  end if;
  if own.expires_at > moment then
    return query select own.format, own.caller, own.token, own.revision, own.fingerprint, own.value, own.lease_ends_at;
    return;
  end if;

  -- A pair's live holders are all of one group, so any of them speaks for the rest.
  for other in select * from idempotency_keys where pair = ${PAIR} and expires_at > moment order by expires_at desc limit 2 loop
    if other.format <> ${FORMAT} then raise using errcode = '${UNREADABLE}'; end if;
    exit when other.caller_group = _group;
    holders := holders + 1;
  end loop;
  if holders > 1 then other := null; end if;
  if holders > 0 then
    return query select other.format, other.caller, other.token, other.revision, other.fingerprint, other.value, other.lease_ends_at;
    return;
  end if;
  ${insertRecord(1)}
end $$;`;

/**
 * Replaces the record or, with no new token, removes it. The lock keeps a last-moment renewal from racing with a claim.
 */
const CHANGE = `
create or replace function idempotency_change_v1(
  ${ADDRESS}, _token text, _revision bigint, _new_token text, _value bytea, _lease_ms float8, _ttl_ms float8
) returns boolean ${PLPGSQL} as $$
declare
  moment timestamptz := idempotency_begin_v1(_namespace, _key);
  own record;
begin
  select format, token, revision, expires_at into own from idempotency_keys where ${AT_ADDRESS};
  ${REFUSE_UNREADABLE}
  if not found or own.token <> _token or own.revision >= _revision or own.expires_at <= moment then
    -- A standby may lag, and would tell an owner that its record is gone.
    if pg_is_in_recovery() then raise 'it is a read-only standby' using errcode = 'read_only_sql_transaction'; end if;
    return false;
  end if;
  if _new_token is null then
    delete from idempotency_keys where ${AT_ADDRESS};
  else
    update idempotency_keys set ${NEW_CONTENT} where ${AT_ADDRESS};
  end if;
  return found;
end $$;`;

/** Removes the claim if it has arrived, and leaves a tombstone in case it has not. */
const TAKE_BACK = `
create or replace function idempotency_take_back_v1(${ADDRESS}, _token text) returns void ${PLPGSQL} as $$
declare
  moment timestamptz := idempotency_begin_v1(_namespace, _key);
  own record;
begin
  select format, token into own from idempotency_keys where ${AT_ADDRESS};
  ${REFUSE_UNREADABLE}
  if own.token = _token then delete from idempotency_keys where ${AT_ADDRESS}; end if;
  insert into idempotency_tombstones (expires_at, namespace, key, caller, token)
  values (moment + interval '${TOMBSTONE_MS} milliseconds', _namespace, _key, _caller, _token) on conflict do nothing;
end $$;`;

/** Release 0.1.0 creates these too. */
export const FIRST_FUNCTIONS = BEGIN + CHANGE + TAKE_BACK;
export const LATER_FUNCTIONS = FIRST_CLAIM + HOLDERS + CLAIM;
