import { spawnSync } from 'node:child_process';
import t from 'tap';
import { CLI } from '../support/sidecar.js';

function runAs(version) {
  const pretend = `data:text/javascript,Object.defineProperty(process.versions, 'node', { value: '${version}' })`;
  return spawnSync(process.execPath, ['--import', pretend, CLI, '--version'], { encoding: 'utf8' });
}

t.test('a Node that is too old is refused by name', async (t) => {
  for (const version of ['20.19.0', '26.9.1']) {
    const stderr = `oncegate: it needs Node 26.10 or later, and this is Node ${version}\n`;
    t.has(runAs(version), { status: 2, stdout: '', stderr });
  }
  for (const version of ['26.10.0', '26.100.0', '28.0.0']) t.has(runAs(version), { status: 0, stderr: '' });
});
