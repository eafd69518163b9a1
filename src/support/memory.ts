const TIGHT_BYTES = 240 * 2 ** 20;

/** True when the process is larger than ordinary load makes it, so that saving memory is worth some CPU. */
export function isMemoryShort(): boolean {
  return process.memoryUsage.rss() > TIGHT_BYTES;
}
