// Starts what is measured. Each contender gets core 0; this process, and all else that it starts, core 1.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram } from '../../test/support/programs.js';
import { startRedis } from '../../test/support/redis.js';
import { freePort, scratchFolder } from '../../test/support/scratch.js';
import { CLI, writeConfig } from '../../test/support/sidecar.js';
import { until } from '../../test/support/wait.js';

const TICK_US = 10_000;
/** Node, as every contender runs it. NODE_FLAGS=--cpu-prof profiles them. */
const node = () => [process.execPath, ...(process.env.NODE_FLAGS?.split(' ') ?? [])];
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

export function cpuMicroseconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * TICK_US;
}

/** `field` is a line of /proc/PID/status, such as VmRSS. */
export function megabytes(pid, field = 'VmRSS') {
  return (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) / 1e6;
}

async function listening(t, core, port, command, env) {
  const child = spawn('taskset', ['-c', core, ...command.map(String)], {
    stdio: ['ignore', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  });
  // Log lines go through a pipe, as they do in a container.
  child.stdout.resume();
  t.teardown(() => child.exitCode === null && child.kill() && once(child, 'exit'));
  await until(`${command.join(' ')} to listen`, async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  });
  return { port, pid: child.pid };
}

/** The upstream and Redis that a suite's contenders share. */
export async function startStage(t) {
  execFileSync('taskset', ['-a', '-p', '-c', '1', String(process.pid)]);
  const redis = await startRedis(t, { args: ['--appendfsync', 'everysec', '--auto-aof-rewrite-percentage', 0] });
  const [port, grpcPort] = [await freePort(), await freePort()];
  const direct = await listening(t, '1', port, [process.execPath, here('upstream.js'), port, grpcPort]);
  const upstream = `http://127.0.0.1:${port}`;

  async function peer(name, file) {
    const port = await freePort();
    return {
      name,
      ...(await listening(t, '0', port, [...node(), here(file), port, upstream, redis.url])),
    };
  }

  return {
    redis,
    direct: { name: 'direct', ...direct },
    grpcUpstream: `http://127.0.0.1:${grpcPort}`,
    executions: async () => Number(await (await fetch(upstream)).text()),
    nodeIdempotency: () => peer('@node-idempotency/core', '../peers/node-idempotency.js'),
    powertools: () => peer('Powertools', '../peers/powertools.js'),
    httpProxy: () => peer('@fastify/http-proxy', '../peers/http-proxy.js'),

    /** With its defaults, unless `config` says otherwise. `cli` runs another build. */
    async oncegate(name = 'Oncegate', { cli = CLI, env, store, ...config } = {}) {
      const listen = await freePort();
      const admin = { listen: await freePort() };
      const file = writeConfig({
        listen,
        admin,
        upstream: { url: upstream },
        // Redis is flushed between rounds. Release 0.1.0 neither notices that nor knows the option.
        store: { url: redis.url, ...(cli === CLI && { allowLoss: true }), ...store },
        ...config,
      });
      return {
        name,
        ...(await listening(t, '0', listen, [...node(), cli, 'serve', '--config', file], env)),
      };
    },

    async nginx({ isGrpc = false } = {}) {
      const [listen, folder] = [await freePort(), scratchFolder()];
      const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
        (use) => `${use}_temp_path ${folder};`,
      );
      const pass = isGrpc
        ? 'grpc_pass grpc://api;'
        : 'proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";';
      writeFileSync(
        join(folder, 'nginx.conf'),
        `daemon off; master_process off; pid ${folder}/pid; events {}
        http {
          access_log off; keepalive_requests 100000000; ${temporary.join(' ')}
          upstream api { server 127.0.0.1:${isGrpc ? grpcPort : port}; keepalive 128; keepalive_requests 100000000; }
          server {
            listen 127.0.0.1:${listen} ${isGrpc ? 'http2' : ''};
            location / { ${pass} }
          }
        }`,
      );
      const command = [findProgram('nginx'), '-e', 'stderr', '-c', join(folder, 'nginx.conf')];
      return { name: 'nginx', ...(await listening(t, '0', listen, command)) };
    },
  };
}
