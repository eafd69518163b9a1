// What people type is read as they meant it, or refused with its cause.
import { dirname } from 'node:path';
import * as fc from 'fast-check';
import t from 'tap';
import { z } from 'zod';
import { mistakesOf } from '../../dist/config/issues.js';
import { loadConfig, loadWithoutUpstream } from '../../dist/config/load.js';
import * as is from '../../dist/config/options/values.js';
import { warningsOf } from '../../dist/config/warnings.js';
import { runCli, startSidecar, writeConfig } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';

const UPSTREAM = 'upstream: localhost:3000\n';
const load = (text, flags) => loadConfig({ config: writeConfig(text), ...flags });
const policy = (text) => load(`${UPSTREAM}defaults: { ${text} }`).defaults;
const warnings = (text) => warningsOf(load(UPSTREAM + text)).map(({ message }) => message);

function withVariables(variables, work) {
  Object.assign(process.env, variables);
  try {
    return work();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
}

t.test('a duration has a unit of fixed length for each number', async (t) => {
  const read = (text) => is.duration('0s', '3650d').safeParse(text).data;
  const seconds = { '1h30m': 5400, '1h 30m': 5400, '24 hours': 86_400, '5min': 300, '24H': 86_400, '1.5s': 1.5 };
  for (const [text, value] of Object.entries({ ...seconds, '500MS': 0.5, '2 weeks': 1_209_600, 0: 0 })) {
    t.equal(read(text), value * 1000, text);
  }
  const junk = ['1M', '1H30M', '1 month', '1mo', '1y', 30, '1h30', '1,5h', '1 000s', '-1s', '1:30', 'PT1H', '5us', ''];
  const taken = [...junk, '1h soon', '1h 2x', '1e3s', '1 group', '1 placeholder', true].filter(
    (text) => read(text) !== undefined,
  );
  t.same(taken, []);
  t.throws(() => policy('ttl: 1M'), { message: /ttl: M could mean minutes or months/ });

  const units = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
  const terms = fc.array(fc.tuple(fc.nat(999), fc.constantFrom(...Object.keys(units))), { minLength: 1, maxLength: 3 });
  const isSum = (each) => read(each.flat().join('')) === each.reduce((sum, [n, unit]) => sum + n * units[unit], 0);
  await t.resolves(fc.assert(fc.property(terms, isSum), { seed: 1 }));
});

t.test('a size is decimal or binary as its unit says', async (t) => {
  const read = (text) => is.size('0B', '64GiB').safeParse(text).data;
  const sizes = { '10Mi': 10 * 2 ** 20, '1 mib': 2 ** 20, '1MB': 1e6, '1kb': 1000, '1.5KiB': 1536, '7B': 7, 512: 512 };
  for (const [text, value] of Object.entries({ ...sizes, '1.048576e+07': 10_485_760 }))
    t.equal(read(text), value, text);
  t.same(
    ['10M', '10m', '10ib', '1,5MB', '-1', '1.5', 'MB', '', '1MB2', '65GiB'].filter((text) => read(text) !== undefined),
    [],
  );
});

t.test('short forms mean the long ones', async (t) => {
  const short = `x-shared: &shared { methods: post, release: 4xx, key: { headers: X-Key } }
x-unused: \${NOT_SET}
listen: :8080
upstream: \${API:-localhost:3000}
store: { namespace: "\${EMPTY:-shop}" }
defaults: *shared
---
# the end
`;
  const long = `listen: 0.0.0.0:8080
upstream: { url: "http://localhost:3000" }
store: { namespace: shop }
defaults: { methods: [POST], release: [4xx], key: { headers: [x-key] } }`;
  t.strictSame(
    withVariables({ EMPTY: '' }, () => load(short)),
    load(long),
  );
  t.equal(withVariables({ API: 'unix:/a' }, () => load(short)).upstream.url.path, '/a');
  t.equal(load(short, { upstream: 'api:80' }).upstream.url.origin, 'http://api');
});

t.test('a number is read as it was written', async (t) => {
  const jwt = 'jwksUrl: "https://id.example/keys", issuer: me, audience: 123456789012345678901';
  t.hasStrict(policy(`fingerprint: { version: 1.10 }, caller: { jwt: { ${jwt} } }`), {
    fingerprint: { version: '1.10' },
  });
  t.match(JSON.stringify(policy(`caller: { jwt: { ${jwt} } }`).caller), '"123456789012345678901"');
  t.equal(load(`${UPSTREAM}limits: { requests: 1e4 }`).limits.requests, 10_000);
});

t.test('a slip is refused with its cause', async (t) => {
  const slips = {
    'store: { namespace: 007 }': /reads this as the number 7/,
    '---\nroutes: []': /:2:1: this starts a second YAML document/,
    'defaults:\n\u00a0\u00a0ttl: 1h': /:3:1: this is a no-break space/,
    'listen:\u00a08080\nlog: {}': /:2:8: this is a no-break space[^\n]*$/,
    'log:\n\tlevel: info\nadmin:\n\tlisten: 1': /^[^\n]*:3:1: Tabs[^\n]*$/,
    '```': /:2:1: this line is a Markdown fence/,
    'routes: [{ path: /a/{id} }]': /a path with \{name\} needs quotes/,
    'defaults: { fingerprint: { ignore: "/a, /b" } }': /ignore: expected a list/,
    'defaults: { methods: "${NOT_SET}" }': /^[^\n]*is not set$/,
    'defaults: { ttl: "${A:-${B}}" }': /cannot hold another/,
    'defaults: { timout: 1s }': /timout: is not a known option. Did you mean timeout\?$/,
    'routes: [{ path: /a, required: true }]': /Did you mean key.required\?$/,
    'ttl: 1h': /Did you mean defaults.ttl\?$/,
    'defaults: { caller: { cooky: a } }': /caller.cooky: .* Did you mean cookie\?/,
    'defaults: { caller: atuo }': /caller: expected auto, none or target$/,
  };
  for (const [text, message] of Object.entries(slips)) t.throws(() => load(UPSTREAM + text), { message }, text);
  t.throws(() => load('upstream: https://api.example/v1'), { message: /has a path.* only https:..api.example\./ });
  t.throws(() => load('upstream: api.example:443'), { message: /expected http/ });
});

t.test("an upstream that is Oncegate's own address is refused", async (t) => {
  const loops = [
    ['8080', 'localhost:8080'],
    [':8080', '127.0.0.1:8080'],
    ['[::]:80', 'http://[::1]'],
    ['1', ':9464'],
  ];
  for (const [listen, upstream] of loops) t.throws(() => loadConfig({ listen, upstream }), /own address/, upstream);
  for (const upstream of ['api:8080', '127.0.0.2:8080', 'localhost:8081']) t.ok(loadConfig({ upstream }));
  t.ok(loadWithoutUpstream({ upstream: 'localhost:8080' }));
});

t.test("an unknown variable is refused, but not one that the file uses or a Service's link", async (t) => {
  const loadWith = (variables, text = '') => withVariables(variables, () => load(UPSTREAM + text));
  const meant = { STORE_URL: 'STORE', UPSTRAEM: 'UPSTREAM', PORT: 'LISTEN', ADMIN_PORT: 'ADMIN_LISTEN' };
  for (const [typed, name] of Object.entries(meant)) {
    const message = new RegExp(`^ONCEGATE_${typed}: is not a known variable.* Did you mean ONCEGATE_${name}\\?$`);
    t.throws(() => loadWith({ [`ONCEGATE_${typed}`]: '8080' }), { message });
  }
  t.throws(() => loadWith({ ONCEGATE_TTL: '1h' }), { message: /The variables are ONCEGATE_CONFIG, / });
  t.ok(loadWith({ ONCEGATE_TTL: '' }));
  t.equal(loadWith({ ONCEGATE_TTL: '1s' }, 'defaults:\n  ttl: ${ONCEGATE_TTL}').defaults.ttl, 1000);
  const links = ['SERVICE_HOST', 'SERVICE_PORT', 'SERVICE_PORT_HTTP_ALT', 'PORT', 'PORT_80_TCP', 'PORT_53_UDP_ADDR'];
  for (const service of ['ONCEGATE', 'ONCEGATE_STORE', 'ONCEGATE_2_REDIS']) {
    t.ok(loadWith(Object.fromEntries(links.map((link) => [`${service}_${link}`, 'tcp://10.96.0.7:80']))));
  }
});

t.test("a union's mistakes are those of the branch that the input's shape picks", async (t) => {
  const declared = z.strictObject({ cookie: is.token.optional() });
  const auto = z.strictObject({ auto: z.strictObject({ cookies: is.list(is.token) }) });
  const union = is.either(is.oneOf('auto', 'none'), auto, declared, is.list(declared));
  const mistakes = (input) =>
    mistakesOf(union.safeParse(input, { reportInput: true }).error.issues).map(
      (f) => `${f.path.join('.')}: ${f.message}`,
    );
  t.same(mistakes('nobody'), [': expected auto or none']);
  t.same(mistakes({ auto: { cookies: ['a b'] } }), ['auto.cookies.0: expected a name with no spaces']);
  t.same(mistakes({ cookie: 'a b' }), ['cookie: expected a name with no spaces']);
  t.same(mistakes([{ cookie: 'a' }, { cookie: 'a b' }]), ['1.cookie: expected a name with no spaces']);
});

t.test('what is valid but guards less than it seems to gets a warning, once', async (t) => {
  t.match(warnings('defaults: { release: [5xx] }\nroutes: [{ path: /a }, { path: /b, release: [408, 429] }]'), {
    length: 2,
    0: /^defaults.release lists 500, 502, 503, 504\./,
    1: /^routes\[1\].release lists 408\./,
  });
  t.match(warnings('defaults: { caller: none, release: 503 }'), [/release lists 503/]);
  t.match(warnings('defaults: { key: { headers: [] } }'), [/^defaults.key.headers is empty/]);
  t.match(warnings('routes: [{ path: /a, methods: [] }]'), [/^routes\[0\].methods is empty/]);
  t.match(warnings('defaults: { fingerprint: { ignore: [/a, /items/*/ts] } }'), [/ignore\[1\] has a wildcard/]);
  t.same(warnings('routes: [{ path: /a, mode: off, release: 5xx }]'), []);
  for (const sender of ['github', 'shopify', 'standard-webhooks', 'stripe']) {
    t.same(warningsOf(loadConfig({ config: `config/webhooks/${sender}.yaml` })), [], sender);
  }
});

t.test('validate and a start give the same warning', async (t) => {
  const sidecar = await startSidecar(t, { upstream: (await startUpstream(t)).url, defaults: { release: [503] } });
  const { msg } = await sidecar.logLine((line) => line.msg?.startsWith('defaults.release'));
  t.match(await runCli(['validate', sidecar.file, '--strict']), { code: 1, stdout: `: warning: ${msg}\n` });
});

t.test('a command says so when it does not read the file in its folder', async (t) => {
  const cwd = dirname(writeConfig(UPSTREAM));
  t.match(await runCli(['explain', 'POST', '/a'], { cwd }), {
    code: 0,
    stdout: 'No configuration file was read',
    stderr: /oncegate.yaml .* is not read/,
  });
  t.hasStrict(await runCli(['validate', 'oncegate.yaml'], { cwd }), { code: 0, stderr: '' });
});
