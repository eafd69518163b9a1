// Builds the package. npm may run this without the compiler installed.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const COMPILER = 'node_modules/typescript/bin/tsc';
const { env } = process;
const node = (...args) => execFileSync(process.execPath, args, { stdio: ['ignore', process.stderr, 'inherit'] });

if (!existsSync(COMPILER)) {
  // To build a global package from git, npm starts a second npm that installs into the same folder, and they collide.
  if (env.npm_config_global) {
    console.error(
      'npm cannot build a global package. Pack it first: npm install --global "./$(npm pack --silent URL)"',
    );
    process.exit(1);
  }
  node(env.npm_execpath, 'ci', '--prefix', '.', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}
node(COMPILER, '--noCheck');
