// Release 0.1.0, built from this repository's history, for tests of upgrades.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { oneProcessAtATime } from './programs.js';

const COMMIT = '683bc6f';
const ROOT = join(import.meta.dirname, '../..');

export const RELEASE_FOLDER = join(ROOT, '.tools', `release-${COMMIT}`);
export const RELEASE_CLI = join(RELEASE_FOLDER, 'dist/cli/main.js');

function archive() {
  try {
    const paths = ['src', 'config', 'package.json', 'package-lock.json', 'tsconfig.json'];
    return execFileSync('git', ['archive', COMMIT, ...paths], { cwd: ROOT, maxBuffer: 2 ** 26, stdio: 'pipe' });
  } catch (cause) {
    throw new Error(`this test builds commit ${COMMIT}, which is not here; run "git fetch --unshallow"`, { cause });
  }
}

/** The release gets the libraries that it was released with. */
function build() {
  const input = archive();
  mkdirSync(join(ROOT, '.tools'), { recursive: true });
  const cwd = mkdtempSync(`${RELEASE_FOLDER}-`);
  try {
    execFileSync('tar', ['-x', '-C', cwd], { input });
    execFileSync('npm', ['ci', '--omit=dev', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd, stdio: 'pipe' });
    execFileSync(join(ROOT, 'node_modules/.bin/tsc'), ['--noCheck'], { cwd });
    renameSync(cwd, RELEASE_FOLDER);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

if (!existsSync(RELEASE_CLI)) oneProcessAtATime(() => existsSync(RELEASE_CLI) || build());
