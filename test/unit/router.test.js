import * as fc from 'fast-check';
import t from 'tap';
import { routePath } from '../../dist/config/options/values.js';
import { configSchema } from '../../dist/config/schema.js';
import { parameterNames, parametersOf, Router } from '../../dist/core/policy/router.js';
import { prepareRoutes } from '../../dist/core/routes.js';

async function namer(routes) {
  const findRoute = await prepareRoutes(configSchema.parse({ upstream: { url: 'http://api' }, routes }));
  return (target, method = 'POST') => findRoute(method, target).name;
}

t.test('the first route whose methods and path both match wins', async (t) => {
  const nameOf = await namer([
    { path: '/a/:id', methods: ['PUT'], name: 'put' },
    { path: '/a/*' },
    { path: '/a/b', name: 'hidden' },
    { path: '/' },
    { path: '/café' },
  ]);
  t.equal(nameOf('/a/b', 'PUT'), 'put');
  t.same(
    ['/a/b', '/a', '/a/b/c', '/ab', '/?a', '/caf%C3%89'].map((path) => nameOf(path)),
    ['/a/*', '/a/*', '/a/*', 'default', '/', '/café'],
  );
  t.equal(nameOf('/a/b', 'GET'), 'default');
});

t.test('no spelling of a path slips past its route, or into a laxer one', async (t) => {
  const nameOf = await namer([
    { path: '/public/*', mode: 'off' },
    { path: '/v1/charges/:id/refunds', name: 'refunds', key: { required: true } },
  ]);
  const spell = (word) => {
    const letters = Array.from(word, (c) => fc.constantFrom(c, c.toUpperCase(), `%${c.charCodeAt(0).toString(16)}`));
    return fc.tuple(...letters).map((parts) => parts.join(''));
  };
  const slash = fc.constantFrom('/', '//', '/./', '/x/../', '/%2e/', '/x/%2E%2e/', '%2F', '\\', ';a=1/');
  const targets = fc.tuple(
    fc.constantFrom('/', '//', 'http://other.example/', '/public/../', '/public/..%2F', '/public/..;/'),
    ...['v1', 'charges', 'ch1'].flatMap((word) => [spell(word), slash]),
    spell('refunds'),
    fc.constantFrom('', '/', '?a=/b', '/?', '#x'),
  );
  const missed = (await fc.sample(targets, { seed: 1, numRuns: 2000 }))
    .map((parts) => parts.join(''))
    .filter((target) => nameOf(target) !== 'refunds');
  t.same(missed, []);
  t.equal(nameOf('/v1/charges/a%2Fb/refunds'), 'refunds');
  t.equal(nameOf('/v1/charges/%zz%E9/refunds'), 'refunds');
});

t.test('parameters, a star and the text beside a parameter match what they say', async (t) => {
  const cases = {
    '/v1/charges/{id}/refunds': [['/v1/charges/7/refunds'], ['/v1/charges/refunds', '/v1/charges/7/8/refunds']],
    '/v1/*/refunds': [['/v1/a/refunds'], ['/v1/refunds', '/v1/a/b/refunds']],
    '/v1/*': [['/v1', '/v1/a', '/v1/a/b'], ['/v2']],
    '/jobs/:id:preview': [
      ['/jobs/7:preview', '/jobs/7%3APreview'],
      ['/jobs/7:run', '/jobs/7', '/jobs/:preview'],
    ],
    '/jobs/:id.json': [
      ['/jobs/7.json', '/jobs/a.b.json'],
      ['/jobs/7', '/jobs/7xjson'],
    ],
    '/jobs/:job-id': [['/jobs/7'], ['/jobs']],
    '/jobs:search': [['/jobs:search'], ['/jobs7']],
    '/v{n}/{name}.{type}': [['/v2/a.b'], ['/v/a.b', '/v2/.b', '/v2/a.', '/v2/ab']],
    '/%7Bid%7D/%2A': [['/{id}/*'], ['/7/*', '/{id}/7']],
  };
  for (const [path, [hits, misses]] of Object.entries(cases)) {
    const router = new Router([{ path: routePath.parse(path), methods: ['POST'] }]);
    t.same(
      [...hits, ...misses].filter((target) => router.match('POST', target)[0] === 0),
      hits,
      path,
    );
  }
});

t.test("a path in another router's syntax is refused", async (t) => {
  const isValid = (part) => routePath.safeParse(`/a/${part}`).success;
  const foreign = String.raw`<id> <int:id> [0-9]+ [id] \d+ :id(\d+) :id? :id+ :id* ** ch* *.json .* .+ (a|b) b$ {id:int}
    {path+} {*rest} {name=jobs/*} {{id}} {} {id {a}{b} : :a.:b :a-:b b(/:id) b(.:format) %s`;
  t.same([...foreign.split(/\s+/), '${id}', 'b, /c'].filter(isValid), []);
  const plain = ['$batch', "Items('{id}')", 'a+b', '@me', '~me', 'a,b', 'é', '{a-b.c}', '{a}:{b}', '*/*'];
  t.same(plain.filter(isValid), plain);
});

t.test('parametersOf gives back the values that a path was built from', async (t) => {
  const pattern = '/V1/{shop}/*/jobs/:id:cancel/*';
  t.same(parameterNames(pattern), ['shop', 'id']);
  const value = fc
    .string({ unit: fc.constantFrom(...Array.from('aZİé😀/;:%. ')), minLength: 1 })
    .filter((v) => !/^\.\.?$/.test(v));
  const roundTrips = fc.property(value, value, (shop, id) => {
    const found = parametersOf(pattern, `/v1/${encodeURIComponent(shop)}/x/JOBS/${encodeURIComponent(id)}:Cancel`);
    return found.shop === shop && found.id === id && Object.keys(found).length === 2;
  });
  await t.resolves(fc.assert(roundTrips, { seed: 1, numRuns: 500 }));
  t.equal(parametersOf(pattern, '/v1/a/x/jobs/7:run'), undefined);
  t.equal(parametersOf('/a/:id', '/a/caf%E9'), undefined);
  t.same(parametersOf('/a/b/:id', '/a%2Fb/Id'), { id: 'Id' });
});
