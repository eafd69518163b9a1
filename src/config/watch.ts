// Reports when the configuration file has changed and then stayed the same for a while. It polls the file by name.
// Unlike fs.watch, that works with an editor's rename, Kubernetes' symlink swap and a network mount.
import { readFile, stat } from 'node:fs/promises';

const POLL_MS = 250;
const STILL_MS = 400;
/**
 * A half-written file can be valid but lack its `required` or `caller`. So a change that removes settings waits longer.
 */
const STILL_AFTER_LOSS_MS = 3000;
const NAMES_AND_ITEMS = /\b\w{1,64}(?=["']? ?:)|- /g;

/** The file's text, or why there is none. */
export type Reading = { readonly text: string } | { readonly text?: undefined; readonly error: string };

export async function readSnapshot(file: string): Promise<Reading> {
  try {
    // A pipe gives its text only once, and opening it again could wait for ever.
    if (!(await stat(file)).isFile()) return { error: 'it is not a regular file, so it can be read only once' };
    return { text: await readFile(file, 'utf8') };
  } catch (error) {
    return { error: (error as Error).message };
  }
}

export function isBlank(text: string): boolean {
  return text.split('\n').every((line) => /^(#|---$|$)/.test(line.trim()));
}

/** Whether some option or list item occurs less often than before, as in a file that is cut short. */
function losesSettings(before: string, after: string): boolean {
  const left = new Map<string, number>();
  for (const name of before.match(NAMES_AND_ITEMS) ?? []) left.set(name, (left.get(name) ?? 0) + 1);
  for (const name of after.match(NAMES_AND_ITEMS) ?? []) left.set(name, (left.get(name) ?? 0) - 1);
  return left.values().some((count) => count > 0);
}

export interface Watcher {
  /** The last reading that was tried, whether or not it was valid. */
  readonly tried: Reading;
  /** The reading that is in force. */
  readonly accepted: Reading;
  onChange(reading: Reading): Promise<void>;
}

export function watchFile(file: string, watcher: Watcher): void {
  let last = watcher.tried;
  let changedAt = 0;
  const look = async (): Promise<void> => {
    const reading = await readSnapshot(file);
    if (reading.text !== last.text) changedAt = performance.now();
    last = reading;
    if (reading.text !== watcher.tried.text) {
      const isLoss = losesSettings(watcher.accepted.text ?? '', reading.text ?? '');
      if (performance.now() - changedAt >= (isLoss ? STILL_AFTER_LOSS_MS : STILL_MS)) await watcher.onChange(reading);
    }
    timer.refresh();
  };
  const timer = setTimeout(() => void look(), POLL_MS).unref();
}
