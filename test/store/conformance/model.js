// Random histories, judged step by step against a map that states the rules plainly.

import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { claimKey } from '../../../dist/core/claim/holders.js';
import { StoreError } from '../../../dist/core/ports/store.js';
import { sleep } from '../../support/wait.js';
import { contentFor, hex, listAll, newRecord, newToken, permitFor } from '../records.js';

const step = fc.record({
  action: fc.constantFrom(
    'claim',
    'claim',
    'claim',
    'swap',
    'hand over',
    'expire',
    'remove',
    'take back',
    'late claim',
  ),
  instance: fc.nat(2),
  key: fc.constantFrom('k', 'k', 'k', 'k2'),
  caller: fc.constantFrom(...['0', '7', 'f'].map((digit) => digit.repeat(32))),
  fingerprint: fc.constantFrom(...['0', 'f'].map((digit) => digit.repeat(64))),
  // Two of them equal a caller, which stores keep in a shorter form.
  group: fc.constantFrom('aaaaaaaa', 'aaaaaaaa', '0'.repeat(32), 'f'.repeat(32)),
  rightToken: fc.constantFrom(true, true, true, false),
  revisionStep: fc.constantFrom(1, 1, 3, 0),
  value: fc.uint8Array({ maxLength: 8 }).map((bytes) => Buffer.from(bytes)),
});

const addressOf = ({ key, caller }) => `${key} ${caller}`;
const pairOf = ({ key, fingerprint }) => `${key} ${fingerprint}`;
const view = (entry) => entry && [addressOf(entry), entry.token, entry.revision, entry.fingerprint, entry.value];

class Model {
  records = new Map();
  /** The group of each pair that has had several holders, which a store may go on honouring. */
  lingering = new Map();

  async claim(store, record) {
    const result = await claimKey(store, record);
    const own = this.records.get(addressOf(record));
    const holders = [...this.records.values()].filter((each) => pairOf(each) === pairOf(record));
    const lingering = this.lingering.get(pairOf(record));
    if (own) {
      assert.deepEqual([result.kind, view(result.entry)], ['exists', view(own)]);
    } else if (holders.some(({ group }) => group !== record.group)) {
      assert.equal(result.kind, 'foreign');
      if (result.entry || !lingering) assert.deepEqual([view(result.entry)], holders.map(view));
    } else if (result.kind === 'foreign') {
      assert.ok(lingering && lingering !== record.group && holders.length === 0, 'refused a free pair');
    } else {
      assert.equal(result.kind, 'claimed');
      this.records.set(addressOf(record), { ...record, revision: 0 });
      if (holders.length > 0) this.lingering.set(pairOf(record), record.group);
    }
  }

  async apply(store, namespace, { action, key, caller, fingerprint, group, value, rightToken, revisionStep }) {
    const fresh = newRecord({ namespace, key, caller, fingerprint, group, value });
    const address = addressOf(fresh);
    const held = this.records.get(address);
    const owner = held && rightToken ? held : fresh;
    const permit = permitFor(owner, (held?.revision ?? 0) + revisionStep);
    const applies = owner === held && revisionStep > 0;
    if (action === 'claim') {
      await this.claim(store, fresh);
    } else if (action === 'late claim') {
      await store.takeBack(fresh);
      const result = await claimKey(store, fresh).catch((error) => error);
      assert.ok(result instanceof StoreError || result.kind === 'exists' || result.kind === 'foreign');
    } else if (action === 'take back') {
      await store.takeBack(owner);
      if (owner === held) this.records.delete(address);
    } else if (action === 'remove') {
      assert.equal(await store.remove(permit), applies);
      if (applies) this.records.delete(address);
    } else if (action === 'expire') {
      assert.equal(await store.swap(permit, contentFor(owner, { ttlMs: 1 })), applies);
      if (applies && this.records.delete(address)) await sleep(5);
    } else {
      const content = contentFor({ token: action === 'hand over' ? newToken() : owner.token }, { value });
      assert.equal(await store.swap(permit, content), applies);
      if (applies) this.records.set(address, { ...held, ...content, revision: permit.revision });
    }
    assert.deepEqual(view(await store.get(fresh)), view(this.records.get(address)));
  }
}

export async function model(t, stores) {
  await t.test('any history of calls agrees with the model', async (t) => {
    const inOrder = (entries) => entries.map(view).sort(([a], [b]) => (a < b ? -1 : 1));
    const property = fc.property(fc.array(step, { minLength: 10, maxLength: 50, size: 'max' }), async (steps) => {
      const namespace = hex(6);
      const expected = new Model();
      for (const each of steps) await expected.apply(stores[each.instance], namespace, each);
      assert.deepEqual(inOrder(await listAll(stores[0], { namespace })), inOrder([...expected.records.values()]));
    });
    await t.resolves(fc.assert(property, { seed: 1001, numRuns: 40 }));
  });
}
