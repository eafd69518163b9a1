// The quota must hold however fast the store fills, and however slowly it reports its usage.
import t from 'tap';
import { Quota } from '../../dist/core/limits/quota.js';

const CAPACITY = 7_000_000;
const head = { method: 'POST', target: '/orders' };
const ending = { kind: 'responded', response: { headers: [], body: Buffer.alloc(100_000) } };

/** A store whose first report comes at once. Each later one comes when `lag` more records have been written. */
async function start(lag) {
  const store = { usedBytes: 0, waiting: [] };
  const quota = new Quota({
    async health() {
      if (store.isDown) return { state: 'down', reason: 'one primary is away' };
      const usage = store.usedBytes / CAPACITY;
      if (usage > 0 && lag > 0) await new Promise((resolve) => store.waiting.push({ resolve, left: lag }));
      return { state: 'up', warnings: [], usage, capacityBytes: CAPACITY };
    },
  });
  quota.keepAsking().stop();
  await new Promise(setImmediate);
  const senderOf = (caller) => ({ caller, head, network: 'office', isKnown: quota.isKnown(caller) });
  async function send(caller, bytesWritten) {
    const sender = senderOf(caller);
    if (quota.refusalOf(sender)) return false;
    store.usedBytes += bytesWritten;
    quota.noteStored(sender, ending, 86_400_000);
    quota.noteResult(sender, true);
    for (const report of store.waiting) if (--report.left === 0) report.resolve();
    await new Promise(setImmediate);
    return true;
  }
  return { store, send };
}

for (const [name, lag, bytesWritten] of [
  ['reports at once', 0, 100_000],
  ['reports late', 5, 100_000],
  ['never reports again', Number.POSITIVE_INFINITY, 100_000],
  ['needs twice the room for each record', 0, 200_000],
]) {
  t.test(`a heavy caller is refused at 80% of a store that ${name}`, async (t) => {
    const { store, send } = await start(lag);
    while (store.usedBytes < CAPACITY && (await send('heavy', bytesWritten)));
    const usage = store.usedBytes / CAPACITY;
    t.ok(usage > 0.75 && usage < 0.86, `refused at ${usage}`);
    t.ok(await send('quiet', bytesWritten), 'a newcomer from the same network is served');
  });
}

t.test('nobody is refused on an estimate that a store which is partly down cannot correct', async (t) => {
  const { store, send } = await start(0);
  store.isDown = true;
  let served = 0;
  while (served < 200 && (await send('heavy', 0))) served++;
  t.equal(served, 200);
});
