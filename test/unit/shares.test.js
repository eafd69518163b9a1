import * as fc from 'fast-check';
import t from 'tap';
import { Bound, Holding } from '../../dist/core/limits/bound.js';
import { FairQueue } from '../../dist/core/limits/fair-queue.js';
import { networkOf, Sender } from '../../dist/core/limits/sender.js';

const SETTINGS = { seed: 7, numRuns: 300 };
const ownerOf = (...path) => ({ sharePath: () => path });
const hold = (bound, ...path) => new Holding(bound, ownerOf(...path));
/** Takes one unit at a time until it is refused, and returns how many it got. */
function fill(bound, pathOf) {
  let count = 0;
  while (count < 1000 && hold(bound, ...pathOf(count)).take(1)) count++;
  return count;
}

t.test(
  'whatever happens, the total is right, the reserve is never passed, and nobody displaces a lighter owner',
  async (t) => {
    const step = fc.record({
      index: fc.nat(11),
      action: fc.constantFrom('take', 'take', 'offer', 'release'),
      amount: fc.nat(40),
    });
    const property = fc.property(
      fc.array(step, { maxLength: 200, size: 'max' }),
      fc.boolean(),
      (steps, favoursNewcomers) => {
        const bound = new Bound(100, { reserve: 20, favoursNewcomers });
        const holdings = Array.from({ length: 12 }, (_, index) => hold(bound, `owner${index % 3}`));
        const heldBy = (owner) =>
          holdings.reduce((sum, { amount }, index) => sum + (index % 3 === owner ? amount : 0), 0);
        let taker;
        let isFair = true;
        return steps.every(({ index, action, amount }) => {
          const holding = holdings[index];
          const before = [0, 1, 2].map(heldBy);
          taker = { owner: index % 3, before };
          if (action === 'release') holding.release();
          else if (action === 'offer') {
            holding.offer(() => {
              isFair &&= index % 3 === taker.owner || 2 * taker.before[index % 3] + 1 >= heldBy(taker.owner);
            });
          } else if (!holding.take(amount) && before[0] + before[1] + before[2] + amount <= 100) return false;
          return isFair && bound.held <= 120 && bound.held === heldBy(0) + heldBy(1) + heldBy(2);
        });
      },
    );
    await t.resolves(fc.assert(property, SETTINGS));
  },
);

t.test('what cannot be taken back leaves the reserve to the others', async (t) => {
  const bound = new Bound(100, { reserve: 30 });
  t.equal(
    fill(bound, () => ['noisy']),
    100,
    'one owner gets the whole limit, and no more',
  );
  t.equal(
    fill(bound, () => ['second']),
    15,
  );
  t.equal(
    fill(bound, () => ['third']),
    8,
  );
});

t.test('names that are invented within one share do not use up the reserve', async (t) => {
  const bound = new Bound(100, { reserve: 30 });
  t.equal(
    fill(bound, (count) => ['', 'address', `name${count}`]),
    110,
  );
  t.ok(hold(bound, '', 'another address', 'name').take(1));
  t.ok(hold(bound, 'known').take(5));
});

t.test('the heaviest share loses its largest and oldest holding', async (t) => {
  const bound = new Bound(100);
  const displaced = [];
  for (const [name, owner, amount] of [
    ['a', 'quiet', 20],
    ['b', 'noisy', 16],
    ['c', 'noisy', 32],
    ['d', 'noisy', 32],
  ]) {
    const holding = hold(bound, owner);
    holding.take(amount);
    holding.offer(() => displaced.push(name));
  }
  t.notOk(hold(bound, 'noisy').take(32), 'an equal does not displace work that is under way');
  t.ok(hold(bound, 'new').take(5));
  t.strictSame(displaced, ['c']);
});

t.test('shares take turns in a queue, and a full queue drops from the longest line', async (t) => {
  const queue = new FairQueue();
  const order = [];
  const add = (name, ...path) => queue.run(ownerOf(...path), async () => order.push(name), 'refused');
  const noisy = Array.from({ length: 3000 }, (_, index) => add('noisy', '', 'address', `name${index}`));
  const others = [add('known', 'known'), add('elsewhere', '', 'another address', 'name')];
  t.notOk((await Promise.all(others)).includes('refused'));
  t.equal((await Promise.all(noisy)).filter((result) => result !== 'refused').length, 1 + 2048 - 2);
  t.ok(order.indexOf('known') <= 2 && order.indexOf('elsewhere') <= 4, order.slice(0, 6).join());
  t.equal(queue.bound.held, 0);
});

t.test("a stranger's network is what a trusted proxy saw, and a whole /64", async (t) => {
  const head = { headers: { 'x-forwarded-for': 'invented, 203.0.113.9' }, rawHeaders: [] };
  t.equal(new Sender(head, { address: '10.0.0.1', isTrusted: true }).network, '203.0.113.9');
  t.equal(new Sender(head, { address: '198.51.100.1', isTrusted: false }).network, '198.51.100.1');
  t.equal(networkOf('203.0.113.9:4711'), '203.0.113.9');
  t.equal(networkOf('2001:db8::5'), networkOf('2001:db8:0:0:1:2:3:4'));
  t.not(networkOf('2001:db8::5'), networkOf('2001:db8:0:1::5'));
});
