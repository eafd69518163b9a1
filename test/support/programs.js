// Finds the programs that tests need, and installs a missing one from Debian or conda-forge.
import { spawnSync } from 'node:child_process';
import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const POSTGRES = { debian: 'postgresql', conda: 'postgresql', brew: 'postgresql@17' };

/** For each program, the packages that hold it. `file` is its name in the conda package, where that differs. */
const PACKAGES = {
  'redis-server': { debian: 'redis-server', conda: 'redis-server', brew: 'redis' },
  'redis-cli': { debian: 'redis-tools', conda: 'redis-server' },
  'valkey-server': { debian: 'valkey-server', conda: 'valkey-server' },
  postgres: POSTGRES,
  initdb: POSTGRES,
  pg_basebackup: POSTGRES,
  pgbouncer: { debian: 'pgbouncer' },
  nginx: { debian: 'nginx-light', conda: 'nginx' },
  haproxy: { debian: 'haproxy', conda: 'haproxy' },
  traefik: { conda: 'traefik' },
  prometheus: { debian: 'prometheus', conda: 'prometheus' },
  promtool: { debian: 'prometheus', conda: 'prometheus' },
  chromium: { debian: 'chromium' },
  wrk: { debian: 'wrk' },
  curl: { debian: 'curl', conda: 'curl', brew: 'curl' },
  git: { debian: 'git', conda: 'git', brew: 'git' },
  python3: { debian: 'python3', conda: 'python' },
  'python-otlp': { conda: 'opentelemetry-proto', file: 'python' },
  openssl: { debian: 'openssl', conda: 'openssl', brew: 'openssl' },
  php: { debian: 'php-cli', conda: 'php' },
  'php-fpm': { debian: 'php-fpm', conda: 'php' },
  gunicorn: { debian: 'gunicorn', conda: 'gunicorn' },
  ruby: { debian: 'ruby-rack' },
  go: { conda: 'go-nocgo' },
  javac: { debian: 'default-jdk-headless', conda: 'openjdk' },
  zstd: { debian: 'zstd', conda: 'zstd' },
  helm: { conda: 'kubernetes-helm' },
  kustomize: { conda: 'kustomize' },
  grpcurl: { conda: 'grpcurl' },
  'kube-apiserver': { conda: 'kubernetes-server' },
  etcd: { conda: 'etcd' },
  'docker-compose': { conda: 'docker-compose' },
  actionlint: { conda: 'actionlint' },
  buildah: { debian: 'buildah' },
  debootstrap: { debian: 'debootstrap' },
  'node-26': { conda: 'nodejs=26', file: 'node' },
};

const INSTALL_COMMANDS = {
  debian: 'sudo apt-get install',
  brew: 'brew install',
  conda: 'micromamba install -c conda-forge',
};

const TOOLS = fileURLToPath(new URL('../../.tools/', import.meta.url));
/** Debian and Homebrew keep Postgres's programs off the PATH. */
const POSTGRES_FOLDERS = [
  ['/usr/lib/postgresql', /^\d+$/],
  ['/opt/homebrew/opt', /^postgresql/],
  ['/usr/local/opt', /^postgresql/],
];

/** The path of a program, installed first if need be. */
export function findProgram(name) {
  requirePrograms([name]);
  return locate(name);
}

/** Installs those that are missing, and says so. Throws, with the command to run, if one cannot be installed. */
export function requirePrograms(names) {
  const missing = () => names.filter((name) => !locate(name));
  const packagesOf = (source) => [...new Set(missing().flatMap((name) => PACKAGES[name]?.[source] ?? []))];
  if (missing().length === 0) return;
  const failures = oneProcessAtATime(() => [
    installFromDebian(packagesOf('debian')),
    ...packagesOf('conda').map(installFromConda),
  ]);
  if (missing().length === 0) return;
  const commands = Object.entries(INSTALL_COMMANDS)
    .filter(([source]) => missing().every((name) => PACKAGES[name]?.[source]))
    .map(([source, command]) => `  ${command} ${packagesOf(source).join(' ')}`);
  const need = `The tests need ${missing().join(', ')} on the PATH. Run the line that fits your system:`;
  throw new Error([...failures.filter(Boolean), need, ...commands].join('\n'));
}

function postgresFolders() {
  return POSTGRES_FOLDERS.filter(([parent]) => existsSync(parent)).flatMap(([parent, pattern]) =>
    readdirSync(parent)
      .filter((name) => pattern.test(name))
      .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }))
      .map((name) => join(parent, name, 'bin')),
  );
}

function locate(name) {
  const { conda, file = name } = PACKAGES[name] ?? {};
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', ...postgresFolders()];
  const condaFolders = conda && existsSync(completionMark(conda)) ? ['bin', 'sbin'] : [];
  return [
    ...folders.map((folder) => join(folder, name)),
    // Debian adds the version to some names, as in php-fpm8.2.
    ...versionsOf('/usr/sbin', name),
    ...condaFolders.map((folder) => join(prefixOf(conda), folder, file)),
  ].find(isExecutable);
}

function versionsOf(folder, name) {
  const isVersion = (file) => file.startsWith(name) && /^\d+\.\d+$/.test(file.slice(name.length));
  return existsSync(folder)
    ? readdirSync(folder)
        .filter(isVersion)
        .map((file) => join(folder, file))
    : [];
}

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** `env` would take a path that holds `=` for a variable. */
const prefixOf = (conda) => join(TOOLS, conda.replace('=', '-'));

/** Keeps other processes from running a program whose libraries are still arriving. */
const completionMark = (conda) => join(prefixOf(conda), '.installed');

/** Each installer returns what went wrong, if anything did. */
function installFromDebian(packages) {
  if (packages.length === 0 || process.getuid?.() !== 0 || !locate('apt-get')) return undefined;
  console.error(`Installing system packages for the tests: apt-get install ${packages.join(' ')}`);
  const install = ['install', '-y', '--no-install-recommends', '-o', 'DPkg::Lock::Timeout=300', ...packages];
  return run('apt-get', install) && (run('apt-get', ['update']) ?? run('apt-get', install));
}

function installFromConda(conda) {
  const installer = ['micromamba', 'mamba', 'conda'].find((name) => locate(name));
  if (!installer) return undefined;
  const prefix = prefixOf(conda);
  console.error(`Installing ${conda} for the tests, from conda-forge, into ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  const failure = run(installer, ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', conda]);
  if (!failure) writeFileSync(completionMark(conda), '');
  return failure;
}

function run(program, args) {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  const { status, stderr } = spawnSync(program, args, { env, encoding: 'utf8', stdio: ['ignore', 'ignore', 'pipe'] });
  return status === 0 ? undefined : `${program} ${args[0]} failed: ${stderr?.trim().slice(-500)}`;
}

export function oneProcessAtATime(work) {
  mkdirSync(TOOLS, { recursive: true });
  const lock = join(TOOLS, 'install.lock');
  while (!tryLock(lock)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  try {
    return work();
  } finally {
    rmSync(lock, { force: true });
  }
}

function tryLock(lock) {
  try {
    writeFileSync(lock, String(process.pid), { flag: 'wx' });
    return true;
  } catch (error) {
    if (error.code !== 'EEXIST') throw error;
  }
  try {
    process.kill(Number(readFileSync(lock, 'utf8')), 0);
  } catch (error) {
    if (error.code === 'ESRCH') rmSync(lock, { force: true });
  }
  return false;
}
