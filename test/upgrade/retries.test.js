// Release 0.1.0 and this one, as real programs on one store.
import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import t from 'tap';
import { parse } from 'yaml';
import { RELEASE_CLI, RELEASE_FOLDER } from '../support/release.js';
import { runCli, startSidecar } from '../support/sidecar.js';
import { STORES } from '../support/stores.js';
import { answerCreated, startUpstream } from '../support/upstream.js';
import { until } from '../support/wait.js';

const { publicKey, privateKey } = await generateKeyPair('ES256');
const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
const token = await new SignJWT({ iss: 'issuer', aud: 'api', sub: 'one' })
  .setProtectedHeader({ alg: 'ES256' })
  .setExpirationTime('1h')
  .sign(privateKey);
// A repeated header and one that is not ASCII are where two readers of a response are likely to differ.
const IDENTITY = ['X-User', Buffer.from('Zoë').toString('latin1'), 'X-Team', 'a', 'X-Team', 'b'];
const auth = await startUpstream(t, (_entry, res) => res.writeHead(200, IDENTITY).end(keys));

const ROUTES = [
  { path: '/headers', caller: { headers: ['x-tenant', 'authorization'] } },
  { path: '/cookie', caller: { cookie: 'sid' } },
  { path: '/jwt', caller: { jwt: { jwksUrl: auth.url, issuer: 'issuer', audience: 'api' } } },
  { path: '/forward-auth', caller: { forwardAuth: { url: auth.url, headers: ['x-user', 'x-team'] } } },
  { path: '/none', caller: 'none' },
  { path: '/rules', fingerprint: { version: 'fp2', headers: ['api-version'], ignore: ['/sent_at'] } },
  { path: '/raw', fingerprint: { body: 'raw' } },
  { path: '/rerun', onUnknown: 'retry' },
];
const webhookRoutesIn = (root) =>
  ['stripe', 'github', 'shopify', 'standard-webhooks'].flatMap(
    (name) => parse(readFileSync(join(root, `config/webhooks/${name}.yaml`), 'utf8')).routes,
  );
const FORMER_ROUTES = [...ROUTES, ...webhookRoutesIn(RELEASE_FOLDER)];
const CURRENT_ROUTES = [...ROUTES, ...webhookRoutesIn(fileURLToPath(new URL('../..', import.meta.url)))];

const TOKEN = { authorization: `Bearer ${token}` };
const COOKIES = { cookie: 'sid=1; lang=en' };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const keyed = (headers, rest) => (key) => ({ key, headers, ...rest });

/** Each makes a request from a key. */
const REQUESTS = {
  'a token': keyed(TOKEN),
  'cookies out of order': keyed(COOKIES),
  'cookies in order': keyed({ cookie: 'lang=en; sid=1' }),
  'cookies that are now ignored': keyed({ cookie: '_ga=1; sid=1; AWSALB=2; _ga_1A2B3C=GS1.1; _fbp=3' }),
  'headers that are now ignored': keyed({ ...TOKEN, 'x-slack-retry-num': '1', connection: 'x-hop', 'x-hop': '1' }),
  "a browser's headers": keyed({
    ...COOKIES,
    origin: 'https://a.example',
    host: 'a.example',
    'sec-fetch-mode': 'cors',
  }),
  'a form': keyed({ ...TOKEN, ...FORM }, { body: 'qty=2&a%5Bx%5D=%41' }),
  'a form with cookies': keyed({ ...COOKIES, ...FORM }, { body: 'qty=2&a=1' }),
  'an unsorted query': keyed(COOKIES, { path: '/v1/charges?b=1&a=2' }),
  Prefer: keyed({ ...TOKEN, prefer: 'return=minimal', soapaction: 'Buy', 'x-amz-target': 'Db.Put' }),
  'a repeated key': (key) => ({ key: `${key}, ${key}`, headers: COOKIES }),
  ...Object.fromEntries(
    ROUTES.map(({ path }) => [path, keyed({ ...TOKEN, ...COOKIES, 'x-tenant': 'a' }, { path: `${path}?b=1&a=2` })]),
  ),
  Stripe: (id) => ({ path: '/webhooks/stripe?version=1', body: JSON.stringify({ id }) }),
  GitHub: (id) => ({ path: '/webhooks/github', headers: { 'x-github-delivery': id, 'x-github-hook-id': '1' } }),
  Shopify: (id) => ({ path: '/webhooks/shopify/orders', headers: { 'x-shopify-webhook-id': id } }),
  'Standard Webhooks': (id) => ({ path: '/webhooks/standard', headers: { 'webhook-id': id } }),
};

let count = 0;
const chosenKey = () => `order-${++count}`;

/** Each request twice, with a new random key and with a new chosen one. Its request id shows its runs. */
function newRequests() {
  return Object.entries(REQUESTS).flatMap(([name, make]) =>
    [randomUUID(), chosenKey()]
      .map((key) => make(key))
      .map((request) => ({ name, request: { ...request, headers: { ...request.headers, 'x-request-id': ++count } } })),
  );
}

/** The same, after each has been sent to `sidecar`. */
const recordedBy = (sidecar) =>
  Promise.all(newRequests().map(async (each) => ({ ...each, first: await sidecar.send(each.request) })));

/** Sends each request again. Gives the names of those that get no replay, with what they get. */
async function refusalsBy(sidecar, recorded) {
  const refusals = recorded.map(async ({ name, request, first }) => {
    const { status, code, replayed, text } = await sidecar.send(request);
    return status === 201 && replayed && text === first.text ? [] : [[name, code ?? status]];
  });
  return (await Promise.all(refusals)).flat();
}

const CHANGED = { status: 409, code: 'idempotency_caller_changed' };
const replayOf = ({ text }) => ({ status: 201, replayed: true, text });

for (const [storeName, startStore] of Object.entries(STORES)) {
  await t.test(storeName, async (t) => {
    const upstream = await startUpstream(t);
    function eachRanOnce(t, sent) {
      const ids = upstream.ledger.map(({ headers }) => Number(headers['x-request-id']));
      const others = sent.filter(
        ({ request }) => ids.filter((id) => id === request.headers['x-request-id']).length !== 1,
      );
      t.strictSame(others, [], 'each ran once');
    }
    const { url } = await startStore(t);
    const start = (routes, store, options) =>
      startSidecar(t, { upstream: upstream.url, store: { url, ...store }, routes }, options);
    const encryption = { encryptionKeys: [randomBytes(32).toString('hex')] };
    const old = await start(FORMER_ROUTES, {}, { cli: RELEASE_CLI });
    const oldEncrypting = await start(FORMER_ROUTES, encryption, { cli: RELEASE_CLI });
    const beforeUpgrade = [...(await recordedBy(old)), ...(await recordedBy(oldEncrypting))];
    await oldEncrypting.stop();
    const [current, withNewFiles] = await Promise.all(
      [FORMER_ROUTES, CURRENT_ROUTES].map((each) => start(each, encryption)),
    );

    await t.test('what 0.1.0 recorded before the upgrade is replayed, encrypted or not', async (t) => {
      t.strictSame(await refusalsBy(current, beforeUpgrade), []);
      // The new file tells a repository's hooks apart, and the record does not say which one the delivery was for.
      t.strictSame(await refusalsBy(withNewFiles, beforeUpgrade), Array(4).fill(['GitHub', CHANGED.code]));
      eachRanOnce(t, beforeUpgrade);
    });

    await t.test('what 0.1.0 records beside this release is replayed, but not to other credentials', async (t) => {
      const recorded = await recordedBy(old);
      t.strictSame(await refusalsBy(current, recorded), []);
      const refreshed = recorded
        .filter(({ name, request }) => request.key && !ROUTES.some(({ path, caller }) => caller && path === name))
        .map(({ request, ...rest }) => ({
          ...rest,
          request: { ...request, headers: { ...request.headers, authorization: 'Bearer new' } },
        }));
      t.strictSame(
        await refusalsBy(current, refreshed),
        refreshed.map(({ name }) => [name, CHANGED.code]),
      );
      eachRanOnce(t, recorded);
    });

    await t.test('0.1.0 refuses what this release recorded, and never advises a new key', async (t) => {
      const recorded = await recordedBy(withNewFiles);
      const codes = (await refusalsBy(old, recorded)).map(([, code]) => code);
      t.strictSame(codes, Array(recorded.length).fill('idempotency_store_unavailable'));
      t.strictSame(await refusalsBy(withNewFiles, recorded), []);
      eachRanOnce(t, recorded);
    });

    await t.test('a request that reaches both at once runs once', async (t) => {
      for (const sidecars of [
        [old, current],
        [withNewFiles, old, current],
      ]) {
        const sent = newRequests();
        await Promise.all(sent.flatMap(({ request }) => sidecars.map((sidecar) => sidecar.send(request))));
        eachRanOnce(t, sent);
      }
    });

    await t.test('an attempt that is under way on one release holds off the other', async (t) => {
      for (const [owner, other] of [
        [old, current],
        [current, old],
      ]) {
        const request = { key: chosenKey(), path: '/v1/charges?b=1&a=2', headers: COOKIES };
        const arrival = new Promise((resolve) => {
          upstream.handle = (entry, res) => resolve(() => answerCreated(entry, res));
        });
        const first = owner.send(request);
        const finish = await arrival;
        upstream.handle = answerCreated;
        t.equal((await other.send(request)).headers['x-should-retry'], 'true');
        finish();
        const expected = replayOf(await first);
        t.has(await current.send(request), expected);
        t.equal(upstream.executions(request.key), 1);
      }
    });

    await t.test('an unknown outcome stays unknown, or runs once more where the route says so', async (t) => {
      const [kept, rerun] = ['/v1/charges', '/rerun'].map((path) => ({ key: chosenKey(), path, headers: COOKIES }));
      upstream.handle = (_entry, res) => res.destroy();
      for (const request of [kept, rerun]) await old.send(request);
      upstream.handle = answerCreated;
      t.equal((await current.send(kept)).code, 'idempotency_outcome_unknown');
      const second = await current.send(rerun);
      t.has(await current.send(rerun), replayOf(second));
      await old.send(rerun);
      t.same([upstream.executions(kept.key), upstream.executions(rerun.key)], [1, 2]);
    });

    await t.test('a request with no credentials and a chosen key gets its replay', async (t) => {
      const key = chosenKey();
      const first = await old.send({ key });
      t.has(await current.send({ key }), replayOf(first));
    });

    await t.test('an operator can erase responses that may belong to a cookie that 0.1.0 overlooked', async (t) => {
      const request = { key: chosenKey(), path: '/rules' };
      await old.send({ ...request, headers: { cookie: '_gateway_session=alice' } });
      t.has(await runCli(['keys', 'erase', '--route', '/rules', '--config', current.file]), { code: 0 });
      t.has(await current.send(request), { status: 410 });
      t.equal(upstream.executions(request.key), 1);
    });

    await t.test('once a cookie that 0.1.0 overlooked is seen, nobody gets a response that may be its', async (t) => {
      const [key, withLanguage] = [chosenKey(), chosenKey()];
      await old.send({ key, headers: { cookie: '_gateway_session=alice' } });
      await old.send({ key: withLanguage, headers: { cookie: '_gateway_session=alice; lang=en' } });
      for (const headers of [{ cookie: '_gateway_session=bob' }, {}, { cookie: '_gateway_session=alice' }])
        t.has(await current.send({ key, headers }), CHANGED);
      t.has(await current.send({ key: withLanguage, headers: { cookie: 'lang=en' } }), CHANGED, 'a shared cookie');
      await until('another sidecar to refuse', async () => (await withNewFiles.send({ key })).code === CHANGED.code);
      await current.stop();
      await current.start();
      t.has(await current.send({ key }), CHANGED, 'after a restart');
      t.same([key, withLanguage].map(upstream.executions), [1, 1]);
    });

    await t.test("a Stripe event's response is not replayed at another URL", async (t) => {
      const request = REQUESTS.Stripe(chosenKey());
      await old.send(request);
      t.has(await withNewFiles.send({ ...request, path: '/webhooks/stripe?version=2' }), { status: 422 });
    });

    await t.test('a client with no credentials is known by its random key', async (t) => {
      const key = randomUUID();
      const first = await old.send({ key });
      t.has(await current.send({ key }), replayOf(first));
    });
  });
}
