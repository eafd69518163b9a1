import * as fc from 'fast-check';
import t from 'tap';
import { changed, reordered } from '../../dist/cli/check/bodies.js';
import { freePort } from '../support/scratch.js';
import { runCli, startSidecar } from '../support/sidecar.js';
import { answerCreated, startUpstream } from '../support/upstream.js';

const BODY = '{"amount":12345678901234567890,"currency":"gbp"}';
const CALLERS = ['-H', 'Authorization: Bearer s3cret', '--other-header', 'authorization: Bearer other'];
/** Slow enough for the check to hang up while the request runs. */
const slowly = (entry, res) => setTimeout(answerCreated, 300, entry, res);

async function check(url, ...args) {
  const result = await runCli(['check', `${url}/v1/charges?token=s3cret`, '-d', BODY, ...args]);
  const [expected, most] = Array.from(result.stdout.matchAll(/up to (\d+) times/g), ([, count]) => Number(count));
  return { ...result, expected, most, results: result.stdout.match(/^(pass|fail|warn|skip)(?= {2})/gm)?.join(' ') };
}

t.test('Oncegate keeps every rule, and the request runs as often as was said', async (t) => {
  const upstream = await startUpstream(t, slowly);
  const sidecar = await startSidecar(t, {
    upstream: upstream.url,
    defaults: { caller: { headers: ['authorization'] } },
  });
  const { code, results, expected, stdout } = await check(sidecar.url, ...CALLERS);
  t.same([code, results], [0, 'pass pass pass pass pass pass pass']);
  t.same([expected, upstream.ledger.length], [4, 4]);
  t.notMatch(stdout, 's3cret');
});

t.test('an API that ignores keys fails, and runs no more often than was said', async (t) => {
  const upstream = await startUpstream(t);
  const { code, results, most } = await check(upstream.url, '-X', 'put', '-H', 'X-Idempotency-Key: "a"', ...CALLERS);
  t.same([code, results], [1, 'pass fail fail fail fail fail pass']);
  t.ok(upstream.ledger.length <= most && upstream.ledger.length >= most - 1, 'the attempt that hangs up may be lost');
  t.match(upstream.ledger[0], { method: 'PUT', headers: { 'x-idempotency-key': /^"[\w-]{36}"$/ } });
});

t.test('a cache by key alone is caught racing, ignoring the body, and sharing a response', async (t) => {
  const cache = new Map();
  const upstream = await startUpstream(t, ({ key, number }, res) => {
    if (cache.has(key)) res.end(cache.get(key));
    else setTimeout(() => res.end(cache.set(key, String(number)).get(key)), 300);
  });
  const { code, results } = await check(upstream.url, ...CALLERS);
  t.equal(code, 1);
  t.match(results, /^pass pass fail pass fail (fail|skip) fail$/);
});

t.test('responses that are all alike prove nothing', async (t) => {
  const upstream = await startUpstream(t, (_entry, res) => res.writeHead(204).end());
  t.match(await runCli(['check', upstream.url]), { code: 2, stderr: 'no rule could be checked' });
});

t.test('it names the header that a gateway changes', async (t) => {
  const sidecar = await startSidecar(t, { upstream: (await startUpstream(t)).url });
  const gateway = await startUpstream(t, async ({ key, number, body }, res) => {
    const { status, headers, text } = await sidecar.send({ key, body, headers: { 'x-gateway-mark': `n${number}` } });
    res.writeHead(status, { 'content-type': headers['content-type'] }).end(text);
  });
  t.match(await check(gateway.url), { code: 1, stdout: /^fail {2}A retry gets .*x-gateway-mark/m });
});

t.test('a request that does not succeed is sent once', async (t) => {
  const upstream = await startUpstream(t, (_entry, res) => res.writeHead(401).end());
  t.match(await check(upstream.url), { code: 2, stderr: 'the first request got 401' });
  t.equal(upstream.ledger.length, 1);
  t.match(await check(`http://127.0.0.1:${await freePort()}`), { code: 2, stderr: /ECONNREFUSED/ });
  t.match(await check(''), { code: 2, stderr: 'must be http or https' });
});

t.test("a body's variations keep each of its values", async (t) => {
  t.equal(String(reordered(Buffer.from(BODY))), '{"currency":"gbp","amount":12345678901234567890}');
  for (const object of await fc.sample(fc.dictionary(fc.string(), fc.jsonValue(), { minKeys: 2 }), {
    seed: 1,
    numRuns: 50,
  })) {
    const body = Buffer.from(JSON.stringify(object, null, 1));
    t.strictSame(
      [JSON.parse(reordered(body)), JSON.parse(changed(body, ''))],
      [JSON.parse(body), { ...JSON.parse(body), oncegate_check: '1' }],
    );
  }
});
