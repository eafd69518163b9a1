import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as fc from 'fast-check';
import t from 'tap';
import { parse } from 'yaml';
import { configSchema, jsonSchema } from '../../dist/config/schema.js';
import { findProgram } from '../support/programs.js';
import { scratchFolder } from '../support/scratch.js';
import { runCli, writeConfig } from '../support/sidecar.js';
import { startUpstream } from '../support/upstream.js';
import {
  configOf,
  configTextOf,
  EMBEDDED,
  EVERYTHING,
  helm,
  KUBECONFIG,
  ofKind,
  parseManifests,
  podOf,
  proxyValues,
  render,
} from './charts.js';
import { attempt, ROOT, run } from './commands.js';
import { PATH } from './stage.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const proxy = (oncegate, rest) => render('helm/proxy', proxyValues(oncegate, rest));
const example = (config) => render('helm/example', { oncegate: { config } });

t.test('every chart passes helm lint', async (t) => {
  await t.resolves(helm(['lint', '--strict', 'helm/library', 'helm/example', 'helm/proxy']));
  await t.resolves(helm(['lint', '--strict', 'helm/proxy', '--values', '-'], EVERYTHING));
});

t.test('a packaged chart carries the alerts and the dashboard that Compose uses', async (t) => {
  const folder = scratchFolder();
  const [archive] = /\S+\.tgz/.exec(await helm(['package', 'helm/proxy', '--destination', folder]));
  const manifests = await render(archive, EVERYTHING);
  t.same(ofKind(manifests, 'PrometheusRule').spec, parse(read('monitoring/alerts.yaml')));
  const { data } = manifests.find(({ metadata }) => metadata.labels.grafana_dashboard === '1');
  t.same(JSON.parse(data['oncegate.json']), JSON.parse(read('monitoring/dashboard.json')));
});

t.test('the plain YAML is the example chart, rendered', async (t) => {
  const command =
    'template payments helm/example --namespace payments --set oncegate.redis.existingSecret=payments-redis';
  const rendered = parseManifests(await helm(command.split(' ')));
  t.same(parseManifests(read('helm/example.yaml')), rendered, `helm ${command} > helm/example.yaml`);
});

t.test('Oncegate accepts every rendered configuration', async (t) => {
  const env = { STORE_URL: 'redis://redis:6379', STORE_PASSWORD: 'secret' };
  const variants = {
    'the example': example({}),
    'a secret': proxy(),
    'the embedded store': proxy(EMBEDDED, { replicas: 1 }),
    'every option': render('helm/proxy', EVERYTHING),
    'a URL whose password is a variable': proxy({
      existingSecret: '',
      config: { store: { url: 'postgres://oncegate:${STORE_PASSWORD}@db:5432/records' } },
    }),
    '`mode: off`, which Helm reads as false': example({
      defaults: { mode: false },
      routes: [{ path: '/', mode: false }],
    }),
  };
  for (const [name, manifests] of Object.entries(variants)) {
    const { code, stderr } = await runCli(['validate', '--config', writeConfig(configTextOf(await manifests))], {
      env,
    });
    t.same([code, stderr], [0, ''], name);
  }
  const file = writeConfig(configTextOf(await variants['a secret']));
  const empty = await runCli(['validate', '--config', file], { env: { STORE_URL: '' } });
  t.match(empty, { code: 2, stderr: /store\.url/ }, 'but an empty secret does not mean the embedded store');
});

t.test("the manual's values and commands check a configuration before an upgrade", async (t) => {
  const manual = read('docs/deploy/kubernetes.md');
  const [values] = /# values.yaml\n[^`]+/.exec(manual);
  const [commands] = /helm template payments helm\/proxy[^`]+/.exec(manual);
  const cwd = scratchFolder();
  symlinkSync(join(ROOT, 'helm'), join(cwd, 'helm'));
  const check = (text) => {
    writeFileSync(join(cwd, 'values.yaml'), text);
    return attempt(['sh', '-c', commands], {
      cwd,
      env: { PATH: `${dirname(findProgram('helm'))}:${PATH}`, KUBECONFIG },
    });
  };
  t.match(await check(values), { code: 0, stdout: /valid, with 1 route/ });
  t.match(await check(values.replace('required', 'requierd')), { code: 2, stderr: /requierd/ });
});

t.test('a chart in another repository takes the packaged library, with no checkout', async (t) => {
  const shelf = scratchFolder();
  const [archive] = /\S+\.tgz/.exec(await helm(['package', 'helm/library', '--destination', shelf]));
  await helm(['repo', 'index', shelf]);
  const repository = await startUpstream(t, ({ url }, res) => res.end(readFileSync(join(shelf, basename(url)))));
  const values = { oncegate: { prometheusRule: { enabled: true }, redis: { existingSecret: 'redis' } } };

  for (const source of [{ repository: repository.url }, {}]) {
    const chart = scratchFolder();
    for (const name of ['templates', 'values.yaml']) {
      cpSync(join(ROOT, 'helm/example', name), join(chart, name), { recursive: true });
    }
    const dependencies = [{ name: 'oncegate', version: '*', ...source }];
    writeFileSync(
      join(chart, 'Chart.yaml'),
      JSON.stringify({ apiVersion: 'v2', name: 'api', version: '1.0.0', dependencies }),
    );
    mkdirSync(join(chart, 'charts'));
    if (!source.repository) await run(['tar', '-xzf', archive, '-C', join(chart, 'charts')]);
    await helm(['dependency', 'update', chart]);
    t.same(
      await render(chart, values),
      await render('helm/example', values),
      source.repository ? 'fetched' : 'unpacked',
    );
  }
});

t.test("each chart marks its Service's port with appProtocol, when asked", async (t) => {
  const protocolOf = (manifests) =>
    manifests.find(({ kind, spec }) => kind === 'Service' && spec.ports[0].targetPort === 8080).spec.ports[0]
      .appProtocol;
  t.equal(protocolOf(await proxy({ appProtocol: 'grpc' })), 'grpc');
  t.equal(protocolOf(await render('helm/example', { oncegate: { appProtocol: 'grpc' } })), 'grpc');
  t.equal(protocolOf(await proxy()), undefined);
});

t.test('the values schema admits every option of the file, but those that the chart sets', async (t) => {
  const { listen: _listen, admin: _admin, ...options } = jsonSchema().properties;
  const admitted = JSON.parse(read('helm/library/values.schema.json')).properties.config.properties;
  t.same(Object.keys(admitted).sort(), Object.keys(options).sort());
  t.same(Object.keys(admitted.store.properties).sort(), Object.keys(options.store.properties).sort());
});

t.test('values that would break the promise are refused, with the cause', async (t) => {
  const store = (url) => ({ ...EMBEDDED, config: { store: { url } } });
  const one = { replicas: 1 };
  const refusals = [
    [/serves one replica/, EMBEDDED, { replicas: 2 }],
    [/serves one replica/, store(' FILE:/data'), { replicas: 2 }],
    [/serves one replica/, EMBEDDED, { replicas: 1, autoscaling: { enabled: true } }],
    [/needs a volume/, { ...EMBEDDED, persistence: {} }, one],
    [/absolute path/, store('file:.oncegate'), one],
    [/exactly one store/, { existingSecret: '' }],
    [/exactly one store/, { redis: { enabled: true } }],
    [/holds a password/, store('redis://:hunter2@redis:6379')],
    [/holds a password/, store('postgres://db/records?password=hunter2')],
    [/would show.*store.password/, { config: { store: { password: 'hunter2' } } }],
    [/would override/, { env: [{ name: 'ONCEGATE_STORE', value: 'file:/run/oncegate' }] }],
    [/plain duration/, { config: { routes: [{ path: '/', timeout: '${TIMEOUT}' }] } }],
    [/plain duration/, { config: { defaults: { timeout: 30 } } }],
    [/upstream\.url/, { config: { upstream: {} } }],
    [/image\.repository/, { image: {} }],
    [/must differ/, { port: 9464 }],
    [/listen/, { config: { listen: '0.0.0.0:9000' } }],
    [/replicaCount/, {}, { replicaCount: 3 }],
  ];
  for (const [cause, oncegate, rest] of refusals) {
    await t.rejects(proxy(oncegate, rest), cause, JSON.stringify([oncegate, rest ?? {}]));
  }
  const sidecar = { oncegate: { ...EMBEDDED, redis: { enabled: false } } };
  await t.rejects(render('helm/example', sidecar), /serves one replica/, 'as a sidecar too');
});

t.test("the embedded store's pod has its volume, and never overlaps the next", async (t) => {
  const manifests = await proxy(EMBEDDED, { replicas: 1 });
  const { containers, volumes } = podOf(manifests).spec;
  const { name } = containers[0].volumeMounts.find(({ mountPath }) => mountPath === '/var/lib/oncegate');
  const { claimName } = volumes.find((volume) => volume.name === name).persistentVolumeClaim;
  t.equal(claimName, ofKind(manifests, 'PersistentVolumeClaim').metadata.name);
  t.same(ofKind(manifests, 'Deployment').spec.strategy, { type: 'Recreate' });
});

t.test('the app outlives the drain, and the grace period outlasts both, whatever the timeouts', async (t) => {
  const units = fc.constantFrom('ms', 's', ' S', 'm', 'h', ' minutes', ' milliseconds', 'min 30s', 'h1m500ms');
  const duration = fc.tuple(fc.constantFrom('1', '2.5', '15', '23'), units);
  const timeout = fc.option(duration.map((parts) => parts.join('')));
  const policy = (value, name) => (value === null ? {} : { [name]: value });
  const inputs = [timeout, fc.array(timeout, { maxLength: 3 }), fc.constantFrom('timeout', 'Timeout', 'time_out')];
  const property = fc.property(...inputs, async (ofDefaults, ofRoutes, name) => {
    const routes = ofRoutes.map((value) => ({ path: '/', ...policy(value, name) }));
    const { spec } = podOf(await example({ defaults: policy(ofDefaults, name), routes }));
    const asRead = (value) =>
      configSchema.parse({ upstream: { url: 'http://app' }, defaults: policy(value, 'timeout') }).defaults.timeout;
    const longest = Math.max(...[ofDefaults, ...ofRoutes.filter(Boolean)].map(asRead));
    const pause = Number(/sleep (\d+)/.exec(spec.initContainers[0].lifecycle.preStop.exec.command[2])[1]);
    const held = spec.containers[0].lifecycle.preStop.sleep.seconds;
    return held === pause + Math.ceil(longest / 1000) + 5 && spec.terminationGracePeriodSeconds > held;
  });
  await t.resolves(fc.assert(property, { seed: 7, numRuns: 25 }));
});

t.test('pods roll for exactly the changes that a reload cannot take up', async (t) => {
  const pod = podOf(await example({}));
  t.same(podOf(await example({ defaults: { ttl: '48h' }, routes: [{ path: '/v2/*' }] })), pod);
  t.notSame(podOf(await example({ limits: { requests: 500 } })), pod);
});

t.test('no two services get the same namespace in a store', async (t) => {
  const long = 'a'.repeat(50);
  const places = [{}, { release: 'orders' }, { namespace: 'staging' }, { namespace: long, release: `${long}-1` }];
  places.push({ namespace: long, release: `${long}-2` });
  const rendered = await Promise.all(places.map((place) => render('helm/example', {}, place)));

  const umbrella = scratchFolder();
  mkdirSync(join(umbrella, 'charts'));
  cpSync(join(ROOT, 'helm/example'), join(umbrella, 'charts/example'), { recursive: true, dereference: true });
  const dependencies = ['east', 'west'].map((alias) => ({ name: 'oncegate-example', version: '*', alias }));
  writeFileSync(
    join(umbrella, 'Chart.yaml'),
    JSON.stringify({ apiVersion: 'v2', name: 'all', version: '1.0.0', dependencies }),
  );
  const subcharts = (await render(umbrella)).filter(({ kind }) => kind === 'ConfigMap').map((manifest) => [manifest]);

  const names = [...rendered, ...subcharts].map((manifests) => configOf(manifests).store.namespace);
  t.equal(names[0], 'shop.payments');
  t.equal(new Set(names.filter((name) => name.length <= 63)).size, 7);
  t.equal(configOf(await example({ store: { namespace: 'mine' } })).store.namespace, 'mine', 'unless told to');
});

t.test("every selector finds its own pods, and the Service Oncegate's port", async (t) => {
  const manifests = await render('helm/proxy', EVERYTHING);
  const workloads = manifests.filter(({ spec }) => spec?.template);
  for (const { kind, metadata, spec } of manifests.filter(({ spec }) => spec?.selector ?? spec?.podSelector)) {
    const wanted = Object.entries((spec.podSelector ?? spec.selector).matchLabels ?? spec.selector);
    const found = workloads.filter((each) =>
      wanted.every(([name, is]) => each.spec.template.metadata.labels[name] === is),
    );
    t.same(
      found.map((each) => each.metadata.name),
      [metadata.name],
      `${kind} ${metadata.name}`,
    );
  }
  const ports = Object.fromEntries(
    podOf(manifests).spec.containers[0].ports.map((port) => [port.name, port.containerPort]),
  );
  const { listen, admin } = configOf(manifests);
  const service = manifests.find(({ kind, metadata }) => kind === 'Service' && metadata.name === 'payments-oncegate');
  t.equal(listen, `[::]:${service.spec.ports[0].targetPort}`);
  t.equal(admin.listen, `[::]:${ports[ofKind(manifests, 'PodMonitor').spec.podMetricsEndpoints[0].port]}`);
});
