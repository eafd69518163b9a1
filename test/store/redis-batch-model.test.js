// Random batches, with records of every size, compared with the same calls made one at a time outside a batch.
import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { recordBytes } from '../../dist/stores/redis/envelope.js';
import { startRedis } from '../support/redis.js';
import { HOUR, hex, permitFor } from './records.js';
import { commandCounts, nameOf, openReady } from './redis-support.js';

const redis = await startRedis(t);
const { client } = redis;
const TIMEOUT_MS = 20_000;
const store = await openReady(t, redis.url, { timeout: TIMEOUT_MS });

const [CALLER, PEER] = ['a', 'b'].map((digit) => digit.repeat(32));
const [TOKEN, OTHER_TOKEN] = ['T', 'U'].map((letter) => letter.repeat(16));

/** A claim that names a version, and a swap that names no fingerprint, never join a batch. */
const ALONE = {
  claim: (record) => store.claim(record, 'no such version'),
  swap: (permit, content) => store.swap({ ...permit, fingerprint: undefined }, content),
};

const swapTo = (revision) => (via, record) => via.swap(permitFor(record, revision), record);
const CALLS = {
  claim: (via, record) => via.claim(record),
  retry: (via, record) => via.claim({ ...record, token: OTHER_TOKEN }),
  "another caller's claim": (via, record) => via.claim({ ...record, caller: PEER }),
  'first swap': swapTo(1),
  'second swap': swapTo(2),
  'swap with another token': (via, record) => swapTo(1)(via, { ...record, token: OTHER_TOKEN }),
};

const asPeer = (record) => ({ ...record, caller: PEER, token: OTHER_TOKEN });
const HISTORIES = {
  unused: async () => {},
  claimed: (record) => ALONE.claim(record),
  swapped: (record) => ALONE.claim(record).then(() => swapTo(1)(ALONE, record)),
  'taken back': (record) => store.takeBack(record),
  'first of two callers': (record) => ALONE.claim(record).then(() => claimKey(store, asPeer(record))),
  'second of two callers': (record) => ALONE.claim(asPeer(record)).then(() => claimKey(store, record)),
  async 'left by its first caller'(record) {
    await HISTORIES['second of two callers'](record);
    await store.remove(permitFor(asPeer(record)));
  },
  unreadable: (record) => client.set(nameOf(record), 'not a record'),
};

/** `bytes` is the whole record's size. It lies on each side of the sizes at which a record travels another way. */
const content = fc.record({
  bytes: fc.constantFrom(100, 383, 384, 3000, 8191, 8192, 20_000, 70_000),
  fill: fc.nat(255),
  leaseHours: fc.nat(2),
  ttlHours: fc.integer({ min: 1, max: 5000 }),
});
const keyInBatch = fc.record({
  group: fc.constantFrom(CALLER, 'c'.repeat(8), 'c'.repeat(9), 'c'.repeat(32)),
  history: fc.constantFrom('unused', 'claimed', 'claimed', 'claimed', ...Object.keys(HISTORIES)),
  stored: content,
  calls: fc.array(fc.tuple(fc.constantFrom('first swap', 'first swap', ...Object.keys(CALLS)), content), {
    minLength: 1,
    maxLength: 3,
  }),
});

const hours = (ms) => Math.round(ms / HOUR);
const view = (entry) =>
  entry?.value && {
    ...permitFor({ ...entry, key: '' }, entry.revision),
    value: hash('sha1', entry.value),
    hours: [hours(entry.leaseLeftMs), hours(entry.expiresInMs)],
  };
const outcomeOf = (call) =>
  call.then(
    (reply) => (reply.kind ? [reply.kind, view(reply.entry), reply.holders?.map(view)] : reply),
    ({ kind, mayHaveApplied }) => ({ kind, mayHaveApplied }),
  );

/** Gives a new key its history. `send` makes one of its calls, and `records` shows what the key holds. */
async function prepare({ group, history, stored }) {
  const identity = { namespace: 'test', key: hex(6), caller: CALLER, group, fingerprint: 'd'.repeat(64), token: TOKEN };
  const recordOf = ({ bytes, fill, leaseHours, ttlHours }) => ({
    ...identity,
    value: Buffer.alloc(bytes - recordBytes(identity, { value: '' }), fill),
    leaseMs: leaseHours * HOUR,
    ttlMs: ttlHours * HOUR,
  });
  await HISTORIES[history](recordOf(stored));
  const read = (caller) => store.get({ ...identity, caller }).then(view, ({ kind }) => kind);
  return {
    name: nameOf(identity),
    send: (via, [name, sent]) => outcomeOf(CALLS[name](via, recordOf(sent))),
    records: () => Promise.all([CALLER, PEER].map(read)),
  };
}

const ordersOf = (items) =>
  items.length < 2
    ? [items]
    : items.flatMap((item, at) => ordersOf(items.toSpliced(at, 1)).map((rest) => [item, ...rest]));

/** Calls that are under way together may take effect in any order. */
async function assertSomeOrderGives(found, plan) {
  const allowed = [];
  for (const order of ordersOf([...plan.calls.keys()])) {
    const { send, records } = await prepare(plan);
    const outcomes = [];
    for (const at of order) outcomes[at] = await send(ALONE, plan.calls[at]);
    allowed.push({ outcomes, records: await records() });
    if (isDeepStrictEqual(found, allowed.at(-1))) return;
  }
  assert.deepEqual(found, allowed[0]);
}

await t.test('a batch does what its calls do one at a time, also after Redis has forgotten the script', async (t) => {
  const batch = fc.array(keyInBatch, { minLength: 1, maxLength: 60, size: 'max' });
  let renames = 0;
  const property = fc.property(batch, fc.boolean(), async (plans, forgetsScripts) => {
    await client.flushall();
    const keys = await Promise.all(plans.map(prepare));
    if (forgetsScripts) await client.script('FLUSH');
    await client.config('RESETSTAT');
    const outcomes = await Promise.all(
      plans.map(({ calls }, at) => Promise.all(calls.map((call) => keys[at].send(store, call)))),
    );
    renames += (await commandCounts(redis)).rename ?? 0;
    // Only a script that an unreadable record has stopped leaves its staged record, which then expires with the call.
    const unreadable = keys.filter((_, at) => plans[at].history === 'unreadable').map(({ name }) => name);
    for (const staged of await client.keys('*~*')) {
      assert.ok(unreadable.includes(staged.split('~')[0]), 'a record stays staged');
      const msToLive = await client.pttl(staged);
      assert.ok(msToLive !== -1 && msToLive <= TIMEOUT_MS, 'a staged record outlives its call');
    }
    await Promise.all(
      plans.map(async (plan, at) =>
        assertSomeOrderGives({ outcomes: outcomes[at], records: await keys[at].records() }, plan),
      ),
    );
  });
  await t.resolves(fc.assert(property, { seed: 1001, numRuns: 40 }));
  t.ok(renames > 0, 'records were staged');
});
