// The HTTP/1 patches in this folder rely on private parts of Node or undici, which any new version may remove. So each
// is tried once at start, on sockets that exist only in memory. The HTTP/2 patches wrap only a stream's public methods.
import { createServer, type IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Client } from 'undici';
import { allowHalfClose } from './half-close.js';
import { acceptOldServers, PATCHED_PARSER } from './old-servers.js';
import { noteDeclinedOffer, parsePastOffers } from './upgrade-offers.js';

const REQUEST = 'POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n';
const OFFER = 'POST / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n';

/** Describes what will go wrong, for each patch whose private API is gone. */
export async function brokenPatches(): Promise<string[]> {
  const { isHalfCloseServed, closesByHook } = await tryServer();
  const hasWriteHooks = ['_write', '_writev'].every((name) => Object.hasOwn(Socket.prototype, name));
  const harms: [works: boolean, harm: string][] = [
    [isHalfCloseServed, 'clients that half-close will get no response'],
    [closesByHook, 'a client that is still uploading may lose its response'],
    [await tryOffer(), 'a request that is pipelined behind an upgrade offer will be lost'],
    [await tryParser(), 'responses from old servers, and early responses, may be refused'],
    [hasWriteHooks, 'a response that was cut by a reset may be taken for a whole one'],
  ];
  return harms.flatMap(([works, harm]) => (works ? [] : harm));
}

function memorySocket(): Socket {
  const duplex = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  return Object.assign(duplex, { ref() {}, unref() {} }) as Socket;
}

async function tryServer(): Promise<Record<'isHalfCloseServed' | 'closesByHook', boolean>> {
  const result = { isHalfCloseServed: false, closesByHook: false };
  const socket = memorySocket();
  socket.destroySoon = () => {
    result.closesByHook = true;
  };
  const server = createServer();
  allowHalfClose(server);
  server.on('request', (_req, res) => {
    socket.push(null);
    socket.once('end', () => {
      result.isHalfCloseServed = socket.writable;
      res.end();
    });
  });
  server.emit('connection', socket);
  socket.push(REQUEST);
  await nextTurn();
  await nextTurn();
  socket.destroy();
  return result;
}

async function tryOffer(): Promise<boolean> {
  let requests = 0;
  const socket = memorySocket();
  const shouldUpgradeCallback = (req: IncomingMessage): boolean => {
    noteDeclinedOffer(req);
    return false;
  };
  createServer({ shouldUpgradeCallback }, () => requests++).emit('connection', socket);
  parsePastOffers(socket);
  socket.push(OFFER + REQUEST);
  await nextTurn();
  socket.destroy();
  return requests === 2;
}

function tryParser(): Promise<boolean> {
  return new Promise((resolve) => {
    const client = new Client('http://in-memory.invalid', {
      ...PATCHED_PARSER,
      connect(_options, callback) {
        const socket = memorySocket();
        setImmediate(() => {
          callback(null, socket);
          resolve(acceptOldServers(socket));
          void client.destroy();
        });
      },
    });
    client.request({ method: 'GET', path: '/' }).catch(() => resolve(false));
  });
}
