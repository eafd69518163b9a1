// Makes a socket report correctly how the upstream ended it. Without this, Node loses a response when a write fails.
// Node and undici also mistake some resets for a clean close, so part of a response would look like a whole one.

import type { Socket } from 'node:net';
import { NO_BYTES } from '../../support/bytes.js';

type Done = (error?: NodeJS.ErrnoException | null) => void;

/** Call it before undici gets the socket. */
export function watchEnd(socket: Socket, isTcp: boolean): void {
  const write = socket._write.bind(socket);
  const writev = socket._writev!.bind(socket);
  const push = socket.push.bind(socket);
  let writeFailure: string | undefined;
  // A stream has one write under way at a time, so one callback serves them all.
  let done: Done;

  // An upstream may respond and close during the upload. The failed write is reported after that response has been
  // read.
  const onWritten: Done = (error) => {
    if (!error || socket.readableEnded || (error.code !== 'EPIPE' && error.code !== 'ECONNRESET')) return done(error);
    writeFailure = error.code;
    socket.once('end', () => done(error));
  };
  socket._write = (chunk, encoding, callback) => {
    done = callback;
    write(chunk, encoding, onWritten);
  };
  socket._writev = (chunks, callback) => {
    done = callback;
    writev(chunks, onWritten);
  };

  // The system reports a reset once, so after a write has met it, a read finds a plain end. A reset socket has no peer
  // any more, and a write to it fails with EPIPE only if a clean close came before the reset.
  socket.push = (chunk) => {
    if (chunk !== null || !isTcp || socket.remoteAddress !== undefined) return push(chunk);
    if (socket.writable) socket.write(NO_BYTES);
    setImmediate(() => {
      if (writeFailure === 'EPIPE') push(null);
      else socket.destroy(Object.assign(new Error('the upstream reset the connection'), { code: 'UPSTREAM_RESET' }));
    });
    return false;
  };

  // With the code ECONNRESET, undici would end a response that has no length as if it were whole.
  socket.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'ECONNRESET') error.code = 'UPSTREAM_RESET';
  });
}
