import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const TIGHT_BYTES = 240 * 2 ** 20;

/** True when the process is larger than ordinary load makes it, so that saving memory is worth some CPU. */
export function isMemoryShort(): boolean {
  return process.memoryUsage.rss() > TIGHT_BYTES;
}

let gc: NodeJS.GCFunction | undefined;

/** A minor collection covers only the young generation, and takes about a millisecond. */
export function collectGarbage(type: 'minor' | 'major'): void {
  if (!gc) {
    setFlagsFromString('--expose-gc');
    gc = runInNewContext('gc') as NodeJS.GCFunction;
  }
  gc({ type });
}
