import * as fc from 'fast-check';
import t from 'tap';
import { createAutoCaller } from '../../dist/core/caller/auto.js';

function create() {
  const identify = createAutoCaller(['idempotency-key']);
  return (headers) => identify({ headers });
}

t.test('a remembered caller is the one that a new sidecar would name', async (t) => {
  const name = fc.constantFrom('authorization', 'cookie', 'x-api-key', 'x-shop', 'host', 'date', 'idempotency-key');
  const value = fc.constantFrom('', 'a', 'b', 'ax-shop:b', 'acookie:b', 'a:80', 'AWSALB=1', 'AWSALB=2; sid=1');
  const remembering = create();
  const agrees = fc.property(fc.dictionary(name, value, { maxKeys: 3 }), (headers) => {
    return JSON.stringify(remembering(headers)) === JSON.stringify(create()(headers));
  });
  await t.resolves(fc.assert(agrees, { seed: 1, numRuns: 3000 }));
  t.not(remembering({ authorization: 'acookie:b' }).id, remembering({ authorization: 'a', cookie: 'b' }).id);
});

t.test('callers are remembered within a bound, and one that was forgotten keeps its name', async (t) => {
  const identify = create();
  const first = identify({ authorization: 'a', 'idempotency-key': '1' });
  t.equal(identify({ authorization: 'a', 'idempotency-key': '2' }), first);
  for (let index = 0; index < 300; index++) identify({ authorization: `${index}`.padEnd(8192, 'x') });
  const again = identify({ authorization: 'a' });
  t.not(again, first);
  t.strictSame(again, first);
});
