// Fits V8's heap to a sidecar, whose memory is paid for in every pod.
import { executionAsyncResource } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';

const TIGHT_BYTES = 240 * 2 ** 20;
const USUAL_PERCENT = 100;
const CHECK_MS = 250;

const keptAlive: object[] = [];

/** Call it before the proxy's code is loaded. Call the function that it returns once the proxy is ready. */
export function tuneV8(): () => void {
  // If a full collection finds no pending tick, V8 forgets their shape and `nextTick` is six times slower from then on.
  // Node's streams use about ten ticks for each request.
  process.nextTick(() => keptAlive.push(executionAsyncResource()));
  // Loading code would grow the young generation to its full size, which adds 20 MB to an idle sidecar.
  setFlagsFromString('--semi-space-growth-factor=1');
  return () => {
    setFlagsFromString('--semi-space-growth-factor=4');
    limitGarbage();
    setInterval(limitGarbage, CHECK_MS).unref();
  };
}

/**
 * V8 lets garbage grow to three times the live heap, which is hundreds of MB under a flood of connections.
 * A low limit doubles the CPU cost of large responses, so it applies only while memory is short.
 */
function limitGarbage(): void {
  setFlagsFromString(`--heap-growing-percent=${process.memoryUsage.rss() > TIGHT_BYTES ? 15 : USUAL_PERCENT}`);
}
