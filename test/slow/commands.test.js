import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as fc from 'fast-check';
import t from 'tap';
import { parse } from 'yaml';
import { hiddenRoutes } from '../../dist/config/hidden-routes.js';
import { loadConfig } from '../../dist/config/load.js';
import { Router } from '../../dist/core/policy/router.js';
import { startRedis } from '../support/redis.js';
import { scratchFolder } from '../support/scratch.js';
import { embeddedStore, runCli, spawnCli, startSidecar, writeConfig } from '../support/sidecar.js';
import { answerCreated, startUpstream } from '../support/upstream.js';
import { sleep } from '../support/wait.js';

const upstream = await startUpstream(t, (entry, res) => {
  if (entry.url === '/auth') res.writeHead(entry.headers.authorization ? 200 : 401, { 'x-user': 'u1' }).end();
  else answerCreated(entry, res);
});
const fileOf = (config) => writeConfig({ upstream: { url: upstream.url }, ...config });

t.test('a mistyped command says so, and help has examples', async (t) => {
  t.match(await runCli(['kyes']), { code: 2, stderr: /unknown command 'kyes'.*Did you mean keys/s });
  t.match(await runCli(['keys', 'lsit']), { code: 2, stderr: /unknown command 'lsit'/ });
  for (const args of [['--help'], ['keys', '--help']]) t.match(await runCli(args), { code: 0, stdout: 'Examples:' });
});

t.test('explain prints the matching route, with a policy that loads as the same policy', async (t) => {
  const caller = { forwardAuth: { url: `${upstream.url}/auth`, headers: ['x-user'] } };
  const route = { path: '/v1/charges/:id', name: 'one', key: { required: true }, caller, release: ['4xx', 503] };
  const config = fileOf({ defaults: { wait: '1500ms', maxBody: '1MB' }, routes: [{ path: '/a', mode: 'off' }, route] });
  const explain = async (...args) => (await runCli(['explain', ...args, '-c', config])).stdout;

  const yaml = await explain('post', 'https://api.example/V1//charges/7/?x=1');
  t.match(yaml, /route one \(routes\[1\]\).*needs a key.*wait: 1500ms\nrelease: \[4xx, 503\]/s);
  t.strictSame(loadConfig({ config: fileOf({ routes: [parse(yaml)] }) }).routes[0], loadConfig({ config }).routes[1]);
  t.match(JSON.parse(await explain('GET', '/v1/charges/7', '--json')), { source: 'defaults', effect: 'not guarded' });
  t.match(await explain('POST', '/a'), 'the mode is off');
  t.match(await runCli(['explain', '/a', 'POST']), { code: 2, stderr: 'not an HTTP method' });
});

t.test('validate points at a hidden route', async (t) => {
  const routes = [
    { path: '/v1/*', methods: ['POST'] },
    { path: '/v1/charges' },
    { path: '/a/:x', methods: ['PUT'] },
    { path: '/a/:y' },
    { path: '/A/é' },
  ];
  const config = fileOf({ routes });
  const { code, stdout } = await runCli(['validate', '-c', config]);
  t.equal(code, 0);
  t.match(stdout.split('\n'), [
    /yaml:7:11: warning: routes\[1\] .* never matches POST: .* routes\[0\]/,
    /routes\[4\] .* never matches: .* routes\[3\]/,
    'valid, with 5 routes',
  ]);
  t.equal((await runCli(['validate', '-c', config, '--strict'])).code, 1);
});

t.test('a route is called hidden exactly when no path reaches it', async (t) => {
  const paths = [''];
  for (const path of paths) if (path.length < 8) paths.push(`${path}/a`, `${path}/b`, `${path}/z`, `${path}/x`);
  const spelt = paths.map((path) => path.replaceAll('x', 'z:a'));
  const pattern = fc
    .tuple(fc.array(fc.constantFrom('/a', '/b', '/:id', '/*', '/{id}:a'), { maxLength: 3 }), fc.constantFrom('/', '/*'))
    .map(([parts, end]) => ({ path: parts.join('') + end, methods: ['POST'] }));
  const agrees = fc.property(fc.array(pattern, { maxLength: 6 }), (routes) => {
    const router = new Router(routes);
    const reached = new Set(spelt.flatMap((path) => router.match('POST', path)));
    const unreached = [...routes.keys()].filter((index) => !reached.has(index));
    return String(hiddenRoutes(routes).map(({ index }) => index)) === String(unreached);
  });
  await t.resolves(fc.assert(agrees, { seed: 1, numRuns: 300 }));
});

t.test('validate --check-store tells a good store from an unsafe or absent one, and creates none', async (t) => {
  const check = (url) => runCli(['validate', '--check-store', '--upstream', upstream.url, '--store', url]);
  const redis = await startRedis(t, { args: ['--appendfsync', 'always'] });
  t.match(await check(redis.url), { code: 0, stdout: 'reachable and safe' });
  await redis.client.config('SET', 'maxmemory', '100mb', 'maxmemory-policy', 'allkeys-lru');
  t.match(await check(redis.url), { code: 1, stderr: 'is unsafe' });
  await redis.stop();
  t.match(await check(redis.url), { code: 1, stderr: 'is down' });
  const folder = join(scratchFolder(), 'new');
  t.match(await check(`file:${folder}`), { code: 0, stdout: 'can be created' });
  t.notOk(existsSync(folder));
  t.match(await check(`file:${fileOf()}/store`), { code: 1, stderr: 'is not a folder' });
});

t.test('a start that fails gets one line with the cause, and no secret', async (t) => {
  const redis = await startRedis(t, { args: ['--requirepass', 'right'], clientOptions: { password: 'right' } });
  const mistakes = [
    [['--listen', `127.0.0.1:${redis.port}`], /port is in use.* --listen/],
    [['--admin-listen', `127.0.0.1:${redis.port}`], /port is in use.* --admin-listen/],
    [['--store', `file:${fileOf()}/store`], /cannot open the embedded store/],
    [['--store', `redis://:hunter2@127.0.0.1:${redis.port}`], /password/i],
  ];
  for (const [args, cause] of mistakes) {
    const file = fileOf({ listen: 0, admin: { listen: 0 }, store: { url: embeddedStore(), timeout: '20s' } });
    const { code, stdout, stderr } = await runCli(['serve', '-c', file, ...args]);
    t.equal(code, 2);
    t.match(stderr, /^oncegate: .+\n$/);
    t.match(stderr, cause);
    t.notMatch(stdout + stderr, 'hunter2');
  }
});

t.test('a long list of mistakes reaches a slow reader whole', async (t) => {
  const routes = Array.from({ length: 3000 }, () => ({ path: '/', mode: 'wrong' }));
  const child = spawnCli(['validate', '-c', fileOf({ routes })]);
  const exited = once(child, 'exit');
  await once(child.stderr, 'readable');
  await sleep(300);
  t.equal((await text(child.stderr)).trim().split('\n').length, 3000);
  t.strictSame(await exited, [2, null]);
});

t.test("credential gives the id that the sidecar logs, under each route's caller", async (t) => {
  const routes = [
    { path: '/headers', caller: { headers: ['x-tenant'] } },
    { path: '/cookie', caller: { cookie: 'sid' } },
    { path: '/asked', caller: { forwardAuth: { url: `${upstream.url}/auth`, headers: ['x-user'], timeout: '20s' } } },
  ];
  const sidecar = await startSidecar(t, { upstream: upstream.url, routes });
  t.match(await sidecar.logLine((line) => line.msg === 'ready'), {
    listen: sidecar.url,
    routes: [{ route: '/headers' }],
  });
  const headers = { authorization: 'Bearer s3cret', 'x-tenant': 't1', cookie: 'a=1; sid=2' };
  const input = '\ufeffAuthorization:Bearer s3cret \r\nCOOKIE: a=1; sid=2\r\n\r\n';
  const ask = (path, ...args) => runCli(['credential', 'POST', path, '-c', sidecar.file, ...args], { input });
  for (const path of ['/auto', '/headers', '/cookie', '/asked']) {
    await sidecar.send({ key: path, path, headers });
    const { credential_id } = await sidecar.logLine((line) => line.idempotency_key === path);
    const { stdout, stderr } = await ask(path, '-H', '@-', '-H', 'X-Tenant: t1');
    t.equal(stdout, `${credential_id}\n`, path);
    t.notMatch(stderr, 's3cret');
  }
  t.match(await ask('/headers', '-H', '@-'), { code: 1, stderr: 'no x-tenant header' });
  t.match(await ask('/asked'), { code: 1, stderr: 'responded with 401' });
});
