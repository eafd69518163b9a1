// A record that was removed on purpose must never count as lost, because a loss stops every new key.
// Nor may a second run hide a loss.
import t from 'tap';
import { StoreError } from '../../dist/core/ports/store.js';
import { allNotes, leavingTraces, overriding } from '../../dist/fleet/traces.js';
import { Witness } from '../../dist/fleet/witness.js';
import { openStore } from '../../dist/stores/open.js';
import { contentFor, newRecord, openFor, permitFor, retryOf } from '../store/records.js';
import { startRedis } from '../support/redis.js';
import { embeddedStore } from '../support/sidecar.js';

const namespace = 'default';

/** `beforeNote` runs before each note is written, and may hold it up or fail it. */
async function watch(t, beforeNote) {
  const store = await openStore({ url: embeddedStore(), timeout: 20_000 });
  t.teardown(() => store.close());
  const notes = (...table) => {
    const real = store.notes(...table);
    return overriding(real, { put: (...note) => beforeNote().then(() => real.put(...note)) });
  };
  const hindered = overriding(store, { notes });
  const missing = [];
  const witness = new Witness(hindered, namespace, (each) => missing.push(...each));
  async function claim() {
    const record = newRecord({ namespace });
    await store.claim(record);
    witness.wrote(record, 0, record, performance.now());
    return record;
  }
  return { store, hindered, witness, missing, claim };
}

for (const isOwnRemoval of [true, false]) {
  t.test(`a record that ${isOwnRemoval ? 'is freed' : 'vanishes'} while newer writes overtake its check`, async (t) => {
    let release;
    const held = new Promise((resolve) => {
      release = resolve;
    });
    const { store, witness, missing, claim } = await watch(t, () => held);
    const record = await claim();
    const advancing = witness.advance();
    await Promise.all(Array.from({ length: 50 }, claim));
    if (isOwnRemoval) witness.forget(record);
    t.ok(await store.remove({ ...record, revision: 1 }));
    release();
    await advancing;
    t.equal(missing.length, isOwnRemoval ? 0 : 1);
  });
}

t.test('a removal that cannot be announced is not made', async (t) => {
  for (const kind of ['unavailable', 'full']) {
    const { hindered, witness, missing, claim } = await watch(t, () =>
      Promise.reject(new StoreError(kind, kind, true)),
    );
    const removal = leavingTraces(hindered, namespace, 'visitor').remove({ ...(await claim()), revision: 1 });
    await t.rejects(removal, { kind, mayHaveApplied: false });
    await witness.check();
    t.strictSame(missing, []);
  }
});

t.test('a record that is released on a full Redis is not taken for a lost one', async (t) => {
  const { url, client } = await startRedis(t);
  const store = await openFor(t, url);
  const missing = [];
  const witness = new Witness(store, namespace, (each) => missing.push(...each));
  const record = newRecord({ namespace });
  await store.claim(record);
  witness.wrote(record, 0, record, performance.now());
  await client.config('SET', 'maxmemory', '1');
  t.ok(await leavingTraces(store, namespace, 'visitor').remove(permitFor(record)));
  await witness.advance();
  t.strictSame(missing, []);
});

t.test('a retry that ran again does not pass for the lost record', async (t) => {
  const { store, witness, missing, claim } = await watch(t, async () => {});
  const record = await claim();
  await witness.advance();
  const marks = store.notes(namespace, 'marks');
  for (const { name } of await allNotes(marks)) await marks.delete(name);
  await store.remove(permitFor(record));
  const retry = retryOf(record);
  await store.claim(retry);
  t.ok(await store.swap(permitFor(retry), contentFor(retry)));
  await witness.check();
  t.equal(missing.length, 1);
  t.equal(await witness.isPresent(missing[0]), false, 'and does not end the loss');
});
