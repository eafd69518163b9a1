import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import * as fc from 'fast-check';
import t from 'tap';
import { claimKey } from '../../dist/core/claim/holders.js';
import { explain, troubleFrom } from '../../dist/stores/redis/failures.js';
import { openRedisStore } from '../../dist/stores/redis/index.js';
import { parseTarget } from '../../dist/stores/redis/url.js';
import { makeCertificates } from '../support/certificates.js';
import { startRedis, tlsArguments } from '../support/redis.js';
import { freePort } from '../support/scratch.js';
import { conformance } from './conformance.js';
import { failureOf, newRecord } from './records.js';
import { DOCUMENTED_RIGHTS, open, refused, untilClaiming } from './redis-support.js';

const PASSWORD = 'p@ss:/?#%+ secret';
const redis = await startRedis(t, { args: ['--requirepass', PASSWORD], clientOptions: { password: PASSWORD } });
const urlWith = (login) => redis.url.replace('//', `//${login}@`);
const url = urlWith(`:${encodeURIComponent(PASSWORD)}`);

await t.test('URLs are read as people write them', async (t) => {
  t.match(parseTarget(' REDISS://Cache.example/2\r\n'), {
    tls: true,
    db: 2,
    endpoints: [{ host: 'Cache.example', port: 6379 }],
  });
  t.match(parseTarget('redis://app:p@ss:w@[::1]:7000/'), {
    username: 'app',
    password: 'p@ss:w',
    endpoints: [{ host: '::1', port: 7000 }],
  });
  t.match(parseTarget('redis+sentinel://a, b:1/my%20main/4?sentinelPassword=a+b=&TLS=true'), {
    endpoints: [{ port: 26379 }, { host: 'b', port: 1 }],
    masterName: 'my main',
    db: 4,
    tls: true,
    sentinelLogin: { password: 'a+b=' },
  });
  t.match(parseTarget('rediss+cluster://a:1,b:2'), { kind: 'cluster', tls: true });
});

await t.test('any percent-encoded password survives the URL', async (t) => {
  const survives = (password) => parseTarget(`redis://u:${encodeURIComponent(password)}@h`).password === password;
  await t.resolves(fc.assert(fc.property(fc.string({ unit: 'grapheme' }), survives), { seed: 1 }));
});

await t.test('a malformed URL is refused with its cause and without its text', async (t) => {
  for (const [url, cause] of [
    ['redis://', /host/],
    ['redis://:secret/x@host', /%2F/],
    ['redis://user:123/secret@host', /%2F/],
    ['redis://user:1?secret@host', /%3F/],
    ['redis://:secret#@host', /%23/],
    ['redis://:secret%@host', /percent-encoding/],
    ['redis://secret@host', /:password@/],
    ['redis://host:70000', /host:port/],
    ['redis://a,b', /several hosts/],
    ['redis://host?password=secret', /unknown parameter/],
    ['rediss://host?tls=false', /tls/],
    ['redis+sentinel://:secret@a,b', /name/],
    ['redis+cluster://a/1', /database 0/],
  ]) {
    const error = await failureOf((async () => openRedisStore({ url, timeout: 1000, replicas: 0 }))());
    t.match(error?.message, cause, url);
    t.notMatch(error?.message, /secret/);
  }
});

await t.test('a password and a database number are used', async (t) => {
  t.equal((await claimKey(open(t, `${url}/5`), newRecord())).kind, 'claimed');
  t.match(await redis.client.info('keyspace'), /db5:keys=1,/);
});

await t.test('a wrong password, user or database is a misconfiguration, and nothing is written', async (t) => {
  for (const [wrong, reason] of [
    [redis.url, /needs a password/],
    [urlWith(':wrong-secret'), /WRONGPASS/],
    [urlWith('nobody:wrong-secret'), /WRONGPASS/],
    [`${url}/99`, /DB index/],
  ]) {
    const store = open(t, wrong);
    await refused(t, claimKey(store, newRecord()), { mayHaveApplied: false, message: reason });
    const health = await store.health();
    t.match(health, { state: 'misconfigured', reason });
    t.notMatch(health.reason, /secret/);
  }
  t.equal(await redis.client.dbsize(), 0);
});

await t.test("an outage is no misconfiguration, whatever the server's name", async (t) => {
  const stateOf = (code, message) =>
    troubleFrom(explain('Redis', Object.assign(new Error(message), { code }), false)).state;
  for (const name of ['certificates', 'certificate-redis', 'redis.certificate.svc', 'NOAUTH', 'CERT']) {
    t.equal(stateOf('ENOTFOUND', `getaddrinfo ENOTFOUND ${name}`), 'down');
  }
  for (const code of ['CERT_HAS_EXPIRED', 'DEPTH_ZERO_SELF_SIGNED_CERT', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE']) {
    t.equal(stateOf(code, 'in any language'), 'misconfigured');
  }
});

await t.test('the documented rights are enough', async (t) => {
  await redis.client.acl('SETUSER', 'oncegate', 'on', '>secret', ...DOCUMENTED_RIGHTS.server);
  await conformance(t, (overrides) => open(t, `${urlWith('oncegate:secret')}/1`, overrides));
});

await t.test('without any right that a write needs, no claim is made until it is granted', async (t) => {
  for (const right of DOCUMENTED_RIGHTS.server.filter((each) => each !== '+scan' && each !== '+rename')) {
    await redis.client.acl(
      'SETUSER',
      'lacking',
      'reset',
      'on',
      '>secret',
      ...DOCUMENTED_RIGHTS.server.filter((each) => each !== right),
    );
    const store = open(t, `${urlWith('lacking:secret')}/2`, { replicas: right === '+wait' ? 1 : 0 });
    t.match(await store.health(), { state: 'misconfigured' }, right);
    await refused(t, claimKey(store, newRecord()), { mayHaveApplied: false });
    await redis.client.acl('SETUSER', 'lacking', right);
    if (right === '+hset') t.ok(await untilClaiming(store));
    await store.close();
  }
});

await t.test('TLS verifies the authority and the name', async (t) => {
  const certificates = makeCertificates({ names: ['DNS:localhost'] });
  const port = await freePort();
  await startRedis(t, { args: tlsArguments(certificates, port) });
  const { ca } = certificates;
  t.equal((await claimKey(open(t, `rediss://localhost:${port}`, { ca }), newRecord())).kind, 'claimed');
  const untrusted = { state: 'misconfigured', reason: /certificate/ };
  t.match(await open(t, `rediss://localhost:${port}`).health(), untrusted);
  t.match(await open(t, `rediss://127.0.0.1:${port}`, { ca }).health(), untrusted);
  t.match(await open(t, `redis://localhost:${port}`, { timeout: 500 }).health(), { state: 'down' });
});

await t.test('whatever goes wrong, nothing is printed, and a closed store lets the process end', async (t) => {
  const passwordless = await startRedis(t);
  await redis.client.acl('SETUSER', 'blind', 'on', '>secret', '+eval');
  const nowhere = `127.0.0.1:${await freePort()}`;
  const urls = [
    url,
    redis.url,
    urlWith(':wrong'),
    urlWith('blind:secret'),
    passwordless.url.replace('//', '//:needless@'),
    `redis://${nowhere}`,
    `redis+sentinel://${nowhere}/main`,
    `redis+cluster://${nowhere}`,
  ];
  const program = `
    import { openRedisStore } from '${new URL('../../dist/stores/redis/index.js', import.meta.url).href}';
    for (const url of ${JSON.stringify(urls)}) {
      const options = { url, timeout: 20000, replicas: 0, allowEviction: false };
      await openRedisStore(options).close();
      const store = openRedisStore(options);
      await store.health();
      await store.close();
    }`;
  const env = { PATH: process.env.PATH };
  const output = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
    env,
    timeout: 15_000,
  });
  t.same(output, { stdout: '', stderr: '' });
});
