// A closed HTTP/2 stream stays in memory until the next full garbage collection: Node keeps streams in a Map, and V8
// links each outgrown table of a Map to the next. Without this, every minor collection would copy the whole request
// that the stream's listeners refer to.
import type { Http2Stream } from 'node:http2';

/** Call it when the stream emits `close`. The other listeners for that event, such as those of a pipe, still run. */
export function releaseListeners(stream: Http2Stream): void {
  process.nextTick(removeListeners, stream);
}

function removeListeners(stream: Http2Stream): void {
  // Otherwise each removal would be announced as an event.
  stream.removeAllListeners('removeListener').removeAllListeners();
  // An error with no listener would end the process.
  stream.on('error', ignore);
}

function ignore(): void {}
