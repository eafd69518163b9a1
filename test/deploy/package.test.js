// Installs Oncegate as its users do, from the registry's real dependencies.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { deadLinks } from '../support/links.js';
import { freePort, scratchFolder } from '../support/scratch.js';
import { startUpstream } from '../support/upstream.js';
import { until } from '../support/wait.js';
import { attempt, ROOT, run, start } from './commands.js';
import { checkMainJob } from './main-job.js';
import { get } from './stage.js';

t.setTimeout(900_000);

const CONSUMER = `
import { type Fingerprint, fingerprint } from 'oncegate/fingerprint';

const of = (body: string): Fingerprint =>
  fingerprint({ method: 'POST', target: '/', headers: { 'content-type': 'application/json' }, body });
// @ts-expect-error Without real types, this line would pass.
export const wrong: number = of('{}').digest;
console.log(of('{"a":1,"b":2}').digest === of('{"b":2,"a":1}').digest, of('1').digest === of('2').digest);
`;

// A fresh clone of the working tree, with nothing built.
const source = scratchFolder();
const tracked = await run(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
await run(['xargs', '-0', 'cp', '--parents', '--no-dereference', '-t', source], { input: tracked });
const git = (...args) =>
  run(['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], { cwd: source });
await git('init');
await git('add', '.');
await git('commit', '--no-gpg-sign', '-m', 'Snapshot');

const INSTALL = ['nice', 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund'];

async function checkCommand(t, command, cwd) {
  const upstream = await startUpstream(t);
  const [port, adminPort] = [await freePort(), await freePort()];
  const addresses = ['--listen', `127.0.0.1:${port}`, '--admin-listen', `127.0.0.1:${adminPort}`];
  start(t, [...command, '--upstream', upstream.url, ...addresses], { cwd });
  await until('Oncegate', () => get(adminPort, '/readyz'), { every: 100 });
  await checkMainJob(t, `http://127.0.0.1:${port}`, () => upstream.ledger.length);
}

async function checkInstall(t, specifier) {
  const cwd = join(scratchFolder(), 'app');
  mkdirSync(cwd);
  // `--engine-strict` makes an error of the warning about a dependency that needs a newer Node.
  await run([...INSTALL, '--engine-strict', '--prefix', '.', specifier], { cwd });
  // Offline, npx cannot fetch a stranger's package of the same name.
  await checkCommand(t, ['npx', '--offline', 'oncegate'], cwd);
  t.same(deadLinks(join(cwd, 'node_modules/oncegate')), [], "the pages' links lead to files in the package");

  const modules = await run(['find', 'node_modules/oncegate/dist', '-name', '*.js', '!', '-name', 'main.js'], { cwd });
  const imports = modules.replace(/.+/g, "import './$&';");
  const loading = await attempt([process.execPath, '--input-type=module'], { cwd, input: imports });
  t.same([loading.code, loading.stderr], [0, ''], 'every module finds its dependencies');

  writeFileSync(join(cwd, 'consumer.mts'), CONSUMER);
  const tsc = [join(ROOT, 'node_modules/.bin/tsc'), '--strict', '--module', 'nodenext', 'consumer.mts'];
  t.match(await attempt(tsc, { cwd }), { code: 0, stdout: /^$/ }, 'oncegate/fingerprint has types that need no others');
  t.equal(await run([process.execPath, 'consumer.mjs'], { cwd }), 'true false\n', 'and it runs');
}

t.test('the tarball holds only what it needs, and works', async (t) => {
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  const packed = await run(['npm', 'pack', '--json', '--foreground-scripts=false'], { cwd: source });
  const [{ filename, files }] = Object.values(JSON.parse(packed));
  const NEEDED =
    /^(dist\/.*\.js|dist\/fingerprint\/.*\.d\.ts|(config|monitoring)\/.*\.(yaml|json)|docs\/.*|package\.json|LICENSE|[A-Z]+\.md)$/;
  t.same(
    files.filter(({ path }) => !NEEDED.test(path)),
    [],
  );
  t.ok(files.some(({ path }) => path === 'monitoring/alerts.yaml'));
  await checkInstall(t, join(source, filename));
});

t.test('an install from a git URL builds itself, and works', (t) => checkInstall(t, `git+file://${source}`));

t.test('a global install from a git URL works with the command that it gives', async (t) => {
  const [prefix, cwd, url] = [scratchFolder(), scratchFolder(), `git+file://${source}`];
  const install = [...INSTALL, '--global', '--prefix', prefix];
  const advice = /npm install --global "\.\/\$\(npm pack --silent URL\)"/;
  t.match(await attempt([...install, url]), { code: 1, stderr: advice });
  const packed = await run(['npm', 'pack', '--silent', '--prefer-offline', url], { cwd });
  await run([...install, `./${packed.trim()}`], { cwd });
  await checkCommand(t, [join(prefix, 'bin/oncegate')], scratchFolder());
});

t.test('every file that names the version names the same one', async (t) => {
  const read = (path) => readFileSync(join(ROOT, path), 'utf8');
  const { version } = JSON.parse(read('package.json'));
  const charts = ['library', 'proxy', 'example'].map((chart) => `helm/${chart}/Chart.yaml`);
  for (const path of ['Dockerfile', ...charts]) {
    t.same([...new Set(read(path).match(/(?<=version[=:] ?)\d+\.\S+/gi))], [version], path);
  }
  t.equal(/^## (\S+)/m.exec(read('CHANGELOG.md'))[1], version, 'CHANGELOG.md');
});
