import { type Flags, loadWithoutUpstream } from '../../config/load.js';
import { defaultReplicas } from '../../config/options/store.js';
import type { Store } from '../../core/ports/store.js';
import { copyNamespace, type Tally } from '../../fleet/copy.js';
import { hasOpenLoss, keepLossOpen } from '../../fleet/losses.js';
import { findLivePeer } from '../../fleet/presence.js';
import { describeStore } from '../../stores/common/url.js';
import { checkStoreUrl, openStore } from '../../stores/open.js';
import { Refusal } from '../common/fail.js';
import { counted, note, print } from '../common/output.js';
import { type NamespaceOptions, withStore } from '../common/store-access.js';

/** Thousands of writes are queued, so each needs a longer timeout than a request's write. */
const LEAST_TIMEOUT_MS = 30_000;
const PROGRESS_MS = 2000;

export interface CopyFlags extends Flags {
  readonly from: string;
  readonly to: string;
  readonly force?: boolean;
}

export async function copy(flags: CopyFlags): Promise<void> {
  const configured = loadWithoutUpstream(flags).store;
  const { namespace, allowLoss, allowEviction } = configured;
  // The configured password and `ca` are used only for the configured store.
  const optionsFor = (url: string): NamespaceOptions => ({
    ...(url === configured.url
      ? configured
      : { url, namespace, allowLoss, allowEviction, replicas: defaultReplicas(url) }),
    timeout: Math.max(configured.timeout, LEAST_TIMEOUT_MS),
  });
  const [source, destination] = [optionsFor(flags.from), optionsFor(flags.to)];
  if (flags.from === flags.to) throw new Error('--from and --to name the same store');
  for (const options of [source, destination]) await checkStoreUrl(options);

  const tally: Tally = { copied: 0, kept: 0, unreadable: 0, notes: 0 };
  const lostBy = await withStore(source, async (from) => {
    const user = flags.force ? undefined : await findLivePeer(from, namespace, () => true);
    if (user) {
      throw new Refusal(
        `a sidecar on ${user.host} (process ${user.pid}) is using the source, so the copy would miss its newest records. Stop it first, or use --force and copy again once it has stopped`,
      );
    }
    const to = await openStore(destination);
    const progress = setInterval(() => note(`${counted(tally.copied + tally.kept, 'record')} so far`), PROGRESS_MS);
    try {
      await requireUp(to, destination.url);
      const [inSource, inDestination] = await Promise.all([from, to].map((store) => hasOpenLoss(store, namespace)));
      if (inSource || inDestination) await keepLossOpen(to, namespace);
      await copyNamespace(from, to, namespace, tally);
      return inSource ? 'The source has' : inDestination ? 'The destination had' : undefined;
    } finally {
      clearInterval(progress);
      await to.close();
    }
  });
  await print([
    `Copied ${counted(tally.copied, 'record')} and ${counted(tally.notes, 'note')} of namespace "${namespace}". The destination already had ${counted(tally.kept, 'record')}.`,
    ...(lostBy
      ? [`${lostBy} lost records. Run "oncegate store accept-loss" on the destination to take new keys again.`]
      : []),
  ]);
  if (tally.unreadable > 0)
    throw new Refusal(`${counted(tally.unreadable, 'record')} in a format that this release cannot read stayed behind`);
}

async function requireUp(store: Store, url: string): Promise<void> {
  const health = await store.health();
  if (health.state !== 'up') throw new Error(`the store at ${describeStore(url)} is ${health.state}: ${health.reason}`);
}
