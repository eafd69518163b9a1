let waiting: (() => void)[] = [];

/**
 * Runs the work once this turn of the event loop has read all its sockets. Work of one kind costs much less in a row
 * than between reads, each of which leaves the processor's caches cold. The work must not throw.
 */
export function afterReads(work: () => void): void {
  if (waiting.push(work) === 1) setImmediate(runWaiting);
}

function runWaiting(): void {
  const batch = waiting;
  waiting = [];
  for (const work of batch) work();
}
