import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import t from 'tap';
import { freePort } from '../support/scratch.js';
import { CLI, embeddedStore, writeConfig } from '../support/sidecar.js';

for (const [name, nodeFlags] of Object.entries({
  'with no flags': [],
  "under Node's permission model": [
    '--permission',
    '--allow-fs-read=*',
    '--allow-fs-write=*',
    '--allow-addons',
    '--allow-net',
  ],
})) {
  t.test(`${name}, the process that was started is the one that serves and drains`, async (t) => {
    const file = writeConfig({
      listen: `127.0.0.1:${await freePort()}`,
      admin: { listen: `127.0.0.1:${await freePort()}` },
      upstream: { url: `http://127.0.0.1:${await freePort()}` },
      store: { url: embeddedStore() },
    });
    const child = spawn('env', ['-u', 'NODE_OPTIONS', process.execPath, ...nodeFlags, CLI, '--config', file]);
    t.teardown(() => child.kill('SIGKILL'));
    const closed = once(child, 'close');
    const messages = [];
    for await (const line of createInterface(child.stdout)) {
      messages.push(JSON.parse(line).msg);
      if (messages.length === 1) child.kill('SIGTERM');
    }
    t.same(messages, ['ready', 'draining', 'stopped']);
    t.same(await closed, [0, null]);
  });
}
