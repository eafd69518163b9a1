// Fits V8's heap to a sidecar, whose memory is paid for in every pod.
import { executionAsyncResource } from 'node:async_hooks';
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8';
import { collectGarbage, isMemoryShort } from '../support/memory.js';

const USUAL_PERCENT = 100;
/** Each half of the young generation doubles until it has more room than this. */
const YOUNG_BYTES = 7 * 2 ** 20;
const CHECK_MS = 100;
/** After this much work, V8 has compiled code that is worth keeping. */
const WARM_AFTER_MS = 1000;
const YOUNG_BUFFER_BYTES = 8 * 2 ** 20;
/** After buffers had to be freed, they are checked more often for a while. */
const BUSY_CHECK_MS = 5;
const BUSY_MS = 1000;

const keptAlive: object[] = [];

/** Call it before the proxy's code is loaded. Call the function that it returns once the proxy is ready. */
export function tuneV8(): () => void {
  // If a full collection finds no pending tick, V8 forgets their shape and `nextTick` is six times slower from then on.
  // Node's streams use about ten ticks for each request.
  process.nextTick(() => keptAlive.push(executionAsyncResource()));
  // After a burst, V8 would take some of a request's objects for long-lived, and they would keep the rest in memory.
  // On a Redis Cluster, that costs a first request a tenth more CPU, and a replay a third more.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Loading code would grow the young generation to its full size, which adds 20 MB to an idle sidecar.
  setFlagsFromString('--semi-space-growth-factor=1');
  return () => {
    const atStart = performance.eventLoopUtilization();
    const limit = (): void => limitGarbage(performance.eventLoopUtilization(atStart).active > WARM_AFTER_MS);
    limit();
    setInterval(limit, CHECK_MS).unref();
    freeYoungBuffers();
  };
}

/**
 * Buffers lie outside the heap, so large bodies hardly fill the young generation. V8 would free them by full
 * collections, several a second, which add half to the CPU cost of a 64 KB response.
 */
function freeYoungBuffers(): void {
  let least = Number.POSITIVE_INFINITY;
  let busyUntil = 0;
  const check = (): void => {
    const bytes = getHeapStatistics().external_memory;
    const now = performance.now();
    least = Math.min(least, bytes);
    if (bytes - least > YOUNG_BUFFER_BYTES) {
      collectGarbage('minor');
      least = bytes;
      busyUntil = now + BUSY_MS;
    }
    setTimeout(check, now < busyUntil ? BUSY_CHECK_MS : CHECK_MS).unref();
  };
  check();
}

function limitGarbage(isWarm: boolean): void {
  // V8 lets garbage grow to three times the live heap, which is hundreds of MB under a flood of connections.
  // A low limit doubles the CPU cost of large responses, so it applies only while memory is short.
  const isShort = isMemoryShort();
  setFlagsFromString(`--heap-growing-percent=${isShort ? 15 : USUAL_PERCENT}`);
  // After some quiet seconds V8 shrinks the heap, and so discards the compiled code of a request's whole path.
  // The next few thousand requests would cost half as much again.
  setFlagsFromString(`--memory-reducer-gc-count=${isShort || !isWarm ? 2 : 0}`);
  // The young generation would grow to 128 MiB, which costs CPU as well as memory.
  // After the start, only its growth can be changed.
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space')!;
  const mayGrow = young.space_used_size + young.space_available_size < YOUNG_BYTES;
  setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
}
