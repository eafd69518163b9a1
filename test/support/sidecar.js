// Runs the built CLI as a real process.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { send } from './client.js';
import { freePort, scratchFolder } from './scratch.js';
import { until } from './wait.js';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** tap puts its own loader into every child's NODE_OPTIONS; `env` takes it out again and keeps the process id. */
export function spawnCli(args, { env, preload, cli = CLI, ...options } = {}) {
  const command = ['-u', 'NODE_OPTIONS', process.execPath, ...(preload ? ['--require', preload] : []), cli, ...args];
  return spawn('env', command, { env: { ...process.env, ...env }, ...options });
}

/** Runs a command to its end. */
export async function runCli(args, { input, ...options } = {}) {
  const child = spawnCli(args, options);
  child.stdin.end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, stdout, stderr };
}

/** `config` is an object, or the file's text. */
export function writeConfig(config, file = join(scratchFolder(), 'oncegate.yaml')) {
  writeFileSync(file, typeof config === 'string' || Buffer.isBuffer(config) ? config : stringify(config));
  return file;
}

/** For stores that sync each commit, on a disk that another test file may be saturating. */
const SLOW_DISK_TIMEOUT = '10s';

export const embeddedStore = () => `file:${join(scratchFolder(), 'store')}`;

/**
 * `config` is the YAML file as an object; `upstream` and `store` may be bare URLs. The store defaults to a new
 * embedded one. After `kill` or `stop`, `start` brings it back on the same ports.
 */
export async function startSidecar(t, { upstream, store = {}, ...rest }, spawnOptions) {
  const [port, adminPort] = [await freePort(), await freePort()];
  const { url = embeddedStore(), ...settings } = typeof store === 'string' ? { url: store } : store;
  const config = {
    listen: `127.0.0.1:${port}`,
    admin: { listen: `127.0.0.1:${adminPort}` },
    upstream: typeof upstream === 'string' ? { url: upstream } : upstream,
    store: { url, ...(url.startsWith('redis') ? {} : { timeout: SLOW_DISK_TIMEOUT }), ...settings },
    ...rest,
  };
  const sidecar = {
    config,
    port,
    file: writeConfig(config),
    url: `http://127.0.0.1:${port}`,
    adminUrl: `http://127.0.0.1:${adminPort}`,
    /** Standard output, parsed. */
    logs: [],
    stderr: '',
    send: (options) => send(sidecar.url, options),
    logLine: (matches) => until('a log line', () => sidecar.logs.find(matches)),
    metrics: async () => (await send(sidecar.adminUrl, { method: 'GET', path: '/metrics' })).text,
    metric: async (name, labels) => sumOf(await sidecar.metrics(), name, labels),
    /** Resolves to the exit code. */
    stop(signal = 'SIGTERM') {
      sidecar.process.kill(signal);
      return sidecar.exited;
    },
    kill: () => sidecar.stop('SIGKILL'),

    async start() {
      const child = spawnCli(['serve', '--config', sidecar.file], spawnOptions);
      sidecar.process = child;
      sidecar.exited = once(child, 'close').then(([code]) => code);
      // A kill can cut the last line short, so only lines that have ended are read.
      let unfinished = '';
      child.stdout.setEncoding('utf8').on('data', (text) => {
        const lines = (unfinished + text).split('\n');
        unfinished = lines.pop();
        for (const line of lines) sidecar.logs.push(JSON.parse(line));
      });
      child.stderr.on('data', (chunk) => {
        sidecar.stderr += chunk;
      });
      const isReady = async () => (await send(sidecar.adminUrl, { method: 'GET', path: '/readyz' })).status === 200;
      await until('the sidecar', async () => child.exitCode !== null || (await isReady()));
      if (child.exitCode !== null) throw new Error(`the sidecar exited ${await sidecar.exited}: ${sidecar.stderr}`);
    },
  };
  t.teardown(sidecar.kill);
  await sidecar.start();
  return sidecar;
}

/** The sum of the metric's series that have these labels. */
export function sumOf(exposition, name, labels = {}) {
  return exposition
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => Object.entries(labels).every(([label, value]) => line.includes(`${label}="${value}"`)))
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
}
