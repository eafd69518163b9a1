import * as fc from 'fast-check';
import t from 'tap';
import { StoreError } from '../../dist/core/ports/store.js';
import { until } from '../support/wait.js';
import { responded, startCore } from './stage.js';

const UNKNOWN = 'idempotency_outcome_unknown';

t.test('a request runs once, is replayed, and cannot be changed', async (t) => {
  const core = await startCore(t);
  t.equal(await core.resultOf({ forward: () => responded(201, 'first') }), 'responded');
  t.equal(String((await core.send())[0].response.body), 'first');
  t.equal(await core.resultOf({ body: '[]' }), 'idempotency_key_payload_mismatch');
  t.equal(core.forwarded, 1);
});

t.test('an error at any point after the claim settles it', async (t) => {
  const fail = () => {
    throw new Error('a bug');
  };
  const faults = {
    'in forwarding': [{ forward: fail }, UNKNOWN],
    'in reading the ending': [{ forward: () => undefined }, UNKNOWN],
    'in encoding the response': [{ forward: () => ({ ...responded(201), response: { headers: [] } }) }, UNKNOWN],
    'in replying': [{ reply: fail }, 'replay'],
    'in closing': [{ close: fail }, 'replay'],
  };
  for (const [key, [overrides, retry]] of Object.entries(faults)) {
    const core = await startCore(t);
    await core.send({ key, ...overrides });
    await until('the claim to be settled', () => core.guard.isIdle);
    t.ok(core.events.some(([name]) => name === 'failed'));
    t.same([await core.resultOf({ key }), core.forwarded], [retry, 1], key);
  }
});

t.test('a claim that reached the store before an error is taken back', async (t) => {
  let isBroken = true;
  const core = await startCore(t, {}, (store) => ({
    async claim(...args) {
      const result = await store.claim(...args);
      if (isBroken) throw new TypeError('a bug');
      return result;
    },
  }));
  t.equal(await core.resultOf(), 'internal_error');
  isBroken = false;
  await until('the take-back', () => core.guard.isIdle);
  t.same([await core.resultOf(), core.forwarded], ['responded', 1]);
});

t.test('after a timeout the client gets one reply, and its retry the late response', async (t) => {
  const core = await startCore(t);
  const replies = await core.send({
    forward(onTimeout) {
      onTimeout();
      return responded(201);
    },
  });
  t.match(replies, [{ status: 504 }]);
  t.equal(replies.length, 1);
  t.equal(await core.resultOf(), 'replay');
});

t.test('a duplicate that has seen its key in use is never forwarded unprotected', async (t) => {
  let claims = 0;
  const core = await startCore(t, { onStoreError: 'forward', wait: '10s' }, (store) => ({
    claim: (...args) =>
      ++claims > 2 ? Promise.reject(new StoreError('unavailable', 'down', false)) : store.claim(...args),
  }));
  let duplicate;
  await core.send({
    async forward() {
      duplicate = await core.resultOf();
      return responded(201);
    },
  });
  t.same([duplicate, core.forwarded], ['idempotency_store_unavailable', 1]);
});

t.test('however attempts end, a key is forwarded again only after one that provably did nothing', async (t) => {
  const core = await startCore(t);
  const didNothing = [{ kind: 'not_sent', cause: 'refused' }, responded(429)];
  const mayHaveRun = [
    { kind: 'uncertain', cause: 'reset' },
    responded(201),
    responded(500),
    { kind: 'responded', status: 200 },
  ];
  let keys = 0;
  const holds = async (endings) => {
    const key = `key-${keys++}`;
    const before = core.forwarded;
    for (const ending of endings) await core.send({ key, forward: () => ending });
    const first = endings.findIndex((ending) => mayHaveRun.includes(ending));
    return core.forwarded - before === (first === -1 ? endings.length : first + 1);
  };
  const endings = fc.array(fc.constantFrom(...didNothing, ...mayHaveRun), { maxLength: 5 });
  await t.resolves(fc.assert(fc.property(endings, holds), { seed: 1, numRuns: 60 }));
});
