import * as fc from 'fast-check';
import t from 'tap';
import { parse, stringify } from 'yaml';
import { loadConfig } from '../../dist/config/load.js';
import { warningsOf } from '../../dist/config/warnings.js';
import { Router } from '../../dist/core/policy/router.js';
import { runCli, startSidecar, writeConfig } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';

const header = (name, more) => ({ name, in: 'header', ...more });
const post = (operationId, more) => ({ post: { operationId, ...more } });

async function init(description, ...args) {
  const input = typeof description === 'string' ? description : JSON.stringify({ openapi: '3.1.0', ...description });
  const result = await runCli(['init', '--openapi', '-', ...args], { input });
  const config = loadConfig({ config: writeConfig(result.stdout) });
  const router = new Router(config.routes);
  return { ...result, config, routeOf: (path, method = 'POST') => config.routes[router.match(method, path)[0]] };
}

t.test('with no description it prints a valid configuration in shadow mode', async (t) => {
  const { stdout } = await runCli(['init', '--upstream', 'localhost:8080']);
  t.hasStrict(loadConfig({ config: writeConfig(stdout) }), {
    listen: { port: 8081 },
    upstream: { url: { origin: 'http://localhost:8080' } },
    defaults: { mode: 'shadow', caller: 'auto' },
  });
});

t.test("a description's routes guard its operations", async (t) => {
  const upstream = await startUpstream(t);
  const description = {
    openapi: '3.0.3',
    servers: [{ url: 'https://{region}.api.example/{version}/', variables: { version: { default: 'v2' } } }],
    security: [{ key: [] }],
    paths: {
      '/charges/{id}': { get: {}, delete: {}, ...post('update') },
      '/charges/search': post('search', { security: [] }),
      '/charges/{id}:cancel': { $ref: '#/components/pathItems/cancel' },
      '/orders': { servers: [{ url: '/old' }], ...post('order', { parameters: [header('PayPal-Request-Id')] }) },
      '/trace': post('trace', { parameters: [header('X-Request-Id', { required: true })] }),
    },
    components: {
      pathItems: { cancel: { parameters: [{ $ref: '#/components/parameters/a~1b' }], ...post('cancel') } },
      parameters: {
        'a/b': { $ref: '#/components/parameters/key' },
        key: header('Idempotency-Key', { required: true }),
      },
      securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'X-API-Key' } },
    },
  };
  const { stdout, stderr, config, routeOf } = await init(stringify(description), '--upstream', upstream.url);
  t.same([stderr, warningsOf(config), config.routes.length], ['', [], 6]);
  t.hasStrict(routeOf('/v2/charges/7'), { name: 'update', mode: 'shadow', caller: { headers: ['x-api-key'] } });
  t.hasStrict(routeOf('/v2/charges/search'), { name: 'search', caller: 'auto' });
  t.strictSame(routeOf('/old/orders').key.headers, ['paypal-request-id']);
  t.strictSame(routeOf('/v2/trace').key, config.defaults.key);

  const { defaults, routes } = parse(stdout.replace('mode: shadow', 'mode: enforce'));
  const sidecar = await startSidecar(t, { upstream: upstream.url, defaults, routes });
  const request = { path: '/v2/charges/7:cancel', headers: { 'x-api-key': 'a' } };
  t.equal((await sidecar.send(request)).code, 'idempotency_key_missing');
  await sidecar.send({ ...request, key: 'k' });
  t.ok((await sidecar.send({ ...request, key: 'k' })).replayed);
  t.equal(upstream.ledger.length, 1);
});

t.test('a caller that would be a guess is only a comment', async (t) => {
  const securityDefinitions = {
    basic: { type: 'basic' },
    token: { type: 'apiKey', in: 'header', name: 'Authorization' },
    oauth: { type: 'oauth2' },
    query: { type: 'apiKey', in: 'query', name: 'key' },
  };
  const paths = Object.fromEntries(
    Object.keys(securityDefinitions).map((id) => [`/${id}`, post(id, { security: [{ [id]: [] }] })]),
  );
  paths['/tenant'] = post('tenant', { security: [{ basic: [] }], parameters: [header('Stripe-Account')] });
  const { stdout, config, routeOf } = await init(
    stringify({ swagger: '2.0', basePath: '/api', securityDefinitions, paths }),
  );
  t.hasStrict(routeOf('/api/basic').caller, { headers: ['authorization'] });
  t.same(
    config.routes.filter(({ caller }) => caller === 'auto').map(({ name }) => name),
    ['oauth', 'query', 'tenant', 'token'],
  );
  t.match(stdout, '# caller: {jwt:');
  t.match(stdout, '# caller: {headers: [authorization, stripe-account]}');
});

t.test('no route hides another, in whatever order the paths come', async (t) => {
  const segment = fc.constantFrom('/a', '/b', '/{id}', '/{id}:a', '/{id}.b:a', '/a{id}');
  const samples = await fc.sample(fc.array(segment, { minLength: 1, maxLength: 3 }), { seed: 1, numRuns: 300 });
  const paths = new Set(['/{proxy+}', '/a/{proxy+}', ...samples.map((parts) => parts.join(''))]);
  const { config } = await init({ paths: Object.fromEntries(Array.from(paths, (path) => [path, post(path)])) });
  t.equal(config.routes.length, paths.size);
  t.same(warningsOf(config), []);
});

t.test("the description's text stays text", async (t) => {
  const names = ['a: b # c', '${HOME} $${x}', '${file:/none}', 'off', '1.10', '*x', '"\'', '- [a]', 'é😀', 'null'];
  const paths = Object.fromEntries(names.map((name, index) => [`/${index}`, post(name)]));
  paths['/a b/[x]/${id}/<y>'] = post('one\n    mode: off\u001b[2J');
  paths['/outside'] = { $ref: 'other.yaml\nlisten: 1' };
  paths['/circle'] = { $ref: '#/paths/~1circle' };
  const { config, routeOf, stdout, stderr } = await init({ paths });
  t.strictSame(
    names.map((_name, index) => routeOf(`/${index}`).name),
    names,
  );
  t.hasStrict(routeOf('/a%20b/[x]/$7/<y>'), { name: 'one mode: off [2J', mode: 'shadow' });
  t.equal(config.listen.port, 8080);
  t.notMatch(stdout + stderr, '\u001b');
  t.match(stderr, /other.yaml.* outside the file.*\n.*circle.* leads nowhere/);
});

t.test('what is not a description is refused with the cause', async (t) => {
  const refusals = [
    [['--openapi', writeConfig('upstream: a')], /is not OpenAPI 3 or Swagger 2/],
    [['--openapi', writeConfig('openapi: [3')], /at line 1/],
    [['--openapi', 'none.yaml'], /cannot read none.yaml/],
    [['--upstream', 'http://127.0.0.1/v1'], /has a path/],
  ];
  for (const [args, stderr] of refusals) t.match(await runCli(['init', ...args]), { code: 2, stdout: /^$/, stderr });
});
