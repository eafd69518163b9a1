import t from 'tap';
import { WorkerThread } from '../../dist/worker/thread.js';
import { until } from '../support/wait.js';

t.test('an idle thread ends while memory is short, and the next job gets a new one', async (t) => {
  const threads = [];
  process.on('worker', (thread) => threads.push(thread));
  const worker = new WorkerThread();
  t.teardown(() => worker.close());
  const request = {
    method: 'POST',
    target: '/',
    headers: { 'content-type': 'application/json' },
    body: Buffer.from('{"id":"a"}'),
  };
  const run = () => worker.run('values', { request, pointers: ['/id'], maxBody: 100 });
  t.same(await run(), ['a']);
  const ballast = Buffer.alloc(240 * 2 ** 20, 1);
  await until('the thread to end', () => threads[0].threadId === -1);
  t.same(await run(), ['a']);
  t.same([threads.length, ballast[0]], [2, 1]);
});
