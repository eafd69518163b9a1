// Runs many claims and changes in one round trip and one commit, with one statement for each kind of call.
//
// It handles only the usual cases: a claim that finds the caller's own record, a claim of an unused key, and a change
// whose permit applies. It skips any other call, which is then sent alone to a function in functions.ts. It also skips
// a write whose key is locked. So a batch never waits for a key, and cannot deadlock over one.
//
// Each call finds its row through a subquery that the planner cannot turn into a join. A join that was planned while
// the table was small could read the whole table for every batch.

import { CLAIM_VALUE_BYTES } from '../../core/ports/store.js';
import {
  AT_ADDRESS,
  AT_KEY,
  COMMIT_DURABLY,
  ENTRY_COLUMNS,
  FORMAT,
  insertRow,
  keyLock,
  NEW_CONTENT,
  READ_ONLY_WITHOUT_STANDBY,
  SERVER_ID,
} from './sql.js';

export const BATCH_PROCEDURE = 'idempotency_batch_v2';

const text = (field: string): string => `(sent ->> '${field}')`;
const hex = (field: string): string => `decode(${text(field)}, 'hex')`;
const number = (field: string, type: string): string => `(sent -> '${field}')::${type}`;

const CONTENT = `${number('leaseMs', 'float8')} as _lease_ms, ${number('ttlMs', 'float8')} as _ttl_ms,
  substring(_values from ${number('start', 'int')} + 1 for ${number('size', 'int')}) as _value`;
const PERMIT = `${text('token')} as _token, ${number('revision', 'bigint')} as _revision`;

/** An array of calls as a table, with the names that sql.ts uses. OFFSET makes the server read each field only once. */
const table = (calls: string, ...columns: string[]): string => `(
  select ${number('n', 'int')} as n, ${text('namespace')} as _namespace, ${text('key')} as _key,
    ${[`${hex('caller')} as _caller`, ...columns].join(', ')}
  from unnest(${calls}) sent offset 0
) calls`;

/** Runs a statement that returns the numbers of the calls that it applied, unless it has no calls. */
const apply = (calls: string, statement: string): string => `
  if ${calls} is not null then
    ${statement} select applied || array_agg(n) into applied from done;
  end if;`;

const CLAIM = `with done as materialized (
  select * from ${table('locked_claims', CONTENT, `${text('token')} as _token, ${hex('fingerprint')} as _fingerprint, ${text('group')} as _group`)}
  where not exists (select from idempotency_keys where ${AT_KEY} offset 0)
    and not exists (select from idempotency_tombstones where token = _token and ${AT_ADDRESS} offset 0)
), inserted as (${insertRow(2)} from done)`;

/**
 * The expiry is checked after the lock is taken, so a record that a claim has seen expired is never renewed.
 * CASE hides the conditions from the planner, which could otherwise prefer the index of expiry times.
 */
const PERMIT_APPLIES = `ctid = (select ctid from idempotency_keys where ${AT_ADDRESS}
  and case when format = ${FORMAT} and token = _token and revision < _revision then expires_at > clock_timestamp() end)`;

const SWAP = `with done as (
  update idempotency_keys set ${NEW_CONTENT} from ${table('swaps', CONTENT, PERMIT, `${text('newToken')} as _new_token`)}
  where ${PERMIT_APPLIES} returning n
)`;

const REMOVE = `with done as (
  delete from idempotency_keys using ${table('removals', PERMIT)} where ${PERMIT_APPLIES} returning n
)`;

const FIND_EXISTING = `
  select json_agg(entry) into existing from ${table('claims')}, lateral (
    select n, ${ENTRY_COLUMNS}, octet_length(value) as bytes,
      encode(substring(value for ${CLAIM_VALUE_BYTES}), 'hex') as value
    from idempotency_keys where ${AT_ADDRESS} and case when format = ${FORMAT} then expires_at > clock_timestamp() end
    offset 0
  ) entry where calls.n <> all (applied);`;

/**
 * `_calls` is an array of the `fields` from batches.ts. A call's value is `size` bytes of `_values`, from `start`. This
 * is a procedure because only a procedure can choose its own isolation level, by starting a new transaction.
 */
export const BATCH = `
create or replace procedure ${BATCH_PROCEDURE}(
  _schema text, _lock_timeout text, _calls jsonb, _values bytea, inout reply json
) language plpgsql as $$
declare
  moment timestamptz := clock_timestamp();
  can_write boolean;
  settings text;
  next_call jsonb;
  key_lock bigint;
  locks bigint[] := '{}';
  claims jsonb[]; locked_claims jsonb[]; swaps jsonb[]; removals jsonb[];
  applied int[] := '{}';
  existing json;
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    commit;
    set transaction isolation level read committed;
  end if;
  -- An assignment costs less than PERFORM.
  settings := concat(set_config('search_path', _schema, true), set_config('lock_timeout', _lock_timeout, true),
    set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true), ${COMMIT_DURABLY});
  ${READ_ONLY_WITHOUT_STANDBY}
  can_write := not current_setting('transaction_read_only')::boolean;

  -- The writes come after all the locks, so they see what each lock's last holder wrote. A statement does not see its
  -- own writes, so only the first call for each key may write.
  for i in 0 .. jsonb_array_length(_calls) - 1 loop
    next_call := _calls -> i;
    if next_call ? 'fingerprint' then claims := array_append(claims, next_call); end if;
    key_lock := ${keyLock("(next_call ->> 'namespace')", "(next_call ->> 'key')")};
    continue when not (can_write and key_lock <> all (locks) and pg_try_advisory_xact_lock(key_lock));
    locks := array_append(locks, key_lock);
    if next_call ? 'fingerprint' then locked_claims := array_append(locked_claims, next_call);
    elsif next_call ? 'newToken' then swaps := array_append(swaps, next_call);
    else removals := array_append(removals, next_call);
    end if;
  end loop;
  ${apply('locked_claims', CLAIM)}
  ${apply('swaps', SWAP)}
  ${apply('removals', REMOVE)}
  if cardinality(applied) < jsonb_array_length(_calls) then ${FIND_EXISTING} end if;
  reply := json_build_object('server', ${SERVER_ID}, 'existing', existing, 'applied', applied);
end $$;`;
