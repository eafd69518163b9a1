// Node ends the readable side of an HTTP/2 stream however the stream closes, so a body that was cut by a reset or a
// lost connection would look whole. Only the peer's END_STREAM flag (the end mark) is pushed while the stream is still
// open. test/http/http2.test.js tests this for both sides.
import type { Http2Stream } from 'node:http2';

/** From now on the stream emits `end` only after the peer's end mark, and calls `onEndMark` as soon as that arrives. */
export function endOnlyWhenWhole(stream: Http2Stream, onEndMark: () => void): void {
  const push = stream.push.bind(stream);
  const pushUnlessCut = (chunk: unknown): boolean => {
    if (chunk !== null) return push(chunk);
    if (stream.closed) {
      // The stream is destroyed later, because Node still uses it after this call.
      process.nextTick(() => stream.destroy());
      return false;
    }
    stream.push = push;
    onEndMark();
    return push(null);
  };
  // V8 would put a function that is written here in its old generation, and the request would stay in memory with it.
  stream.push = pushUnlessCut;
}
