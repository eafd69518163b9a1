// Installs and builds whatever is missing or stale, so that `npm start` and `npm test` work in a fresh clone.
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(...args) {
  const { status } = spawnSync(process.execPath, [process.env.npm_execpath, ...args], { stdio: 'inherit' });
  if (status !== 0) process.exit(status ?? 1);
}

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.log('Installing the dependencies. This can take a minute.');
  npm('ci', '--include=dev', '--ignore-scripts');
}

const sources = readdirSync('src', { recursive: true }).map((name) => changedAt(join('src', name)));
if (changedAt('dist/cli/main.js') < Math.max(...sources)) npm('run', 'build');

// tap would build its set of plugins by itself, but that first run would still use the loaders that .taprc turns off.
const TAP_MARK = 'node_modules/.tap-built';
if (process.argv.includes('--tests') && changedAt(TAP_MARK) < changedAt('.taprc')) {
  npm('exec', 'tap', 'build');
  writeFileSync(TAP_MARK, '');
}
