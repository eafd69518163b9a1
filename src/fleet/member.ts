// Makes this sidecar a member of those that share a namespace. It wraps the store for the core, and prevents any
// request from being forwarded while the store has lost records.
import {
  type ClaimReply,
  type Content,
  type Health,
  type NewRecord,
  type Permit,
  type Store,
  StoreError,
} from '../core/ports/store.js';
import { shortestKeptMs } from '../core/record/format.js';
import { Rounds } from '../support/rounds.js';
import { LOSS_REASON, Losses } from './losses.js';
import { findLivePeer, Presence } from './presence.js';
import { leavingTraces, overriding } from './traces.js';
import { type Missing, NO_CALLER, Witness } from './witness.js';

/** One round notices a loss and the next tells the other sidecars. Together they take well under two seconds. */
const ROUND_MS = 600;

export interface MemberOptions {
  readonly namespace: string;
  /** False for the default namespace, which another service may be using too. */
  readonly isNamespaceSet: boolean;
  readonly upstream: string;
  /** If true, a loss is only reported. */
  readonly allowLoss: boolean;
  readonly onLoss: () => void;
}

export class Member {
  /** The wrapped store that the core uses. */
  readonly store: Store;
  /** Why this sidecar must not use the namespace. */
  conflict: string | undefined;
  readonly #inner: Store;
  readonly #options: MemberOptions;
  readonly #presence: Presence;
  readonly #witness: Witness;
  readonly #losses: Losses;
  readonly #rounds = new Rounds(ROUND_MS, () => this.#round());
  #hasJoined = false;
  #joining: Promise<void> | undefined;
  #advancing: Promise<void> | undefined;
  /** How many connections the store has opened, and how many of them were opened before the last check. */
  #connections = 0;
  #checkedConnections = 0;
  #checking: Promise<void> | undefined;

  constructor(opened: Store, options: MemberOptions) {
    const { namespace } = options;
    const inner = leavingTraces(opened, namespace, 'owner');
    this.#inner = inner;
    this.#options = options;
    this.#presence = new Presence(inner, namespace, options.upstream);
    this.#witness = new Witness(opened, namespace, (missing) => this.#onMissing(missing));
    this.#losses = new Losses(opened, namespace, this.#witness);
    this.store = overriding(inner, {
      claim: (record, despite) => this.#claim(record, despite),
      swap: (permit, content) => this.#swap(permit, content),
      remove: (permit) => {
        this.#witness.forget(permit);
        return inner.remove(permit);
      },
      takeBack: (record) => {
        this.#witness.forget(record);
        return inner.takeBack(record);
      },
      health: () => this.#health(),
    });
  }

  get isLost(): boolean {
    return this.#losses.areOpen;
  }

  /** Called when the store opens a new connection, which may lead to a different server. */
  connected(): void {
    this.#connections++;
  }

  onCrash(listener: () => void): void {
    this.#presence.onCrash = listener;
  }

  /** Rejects with a StoreError while the store cannot be read, or the namespace is another upstream's. */
  join(): Promise<void> {
    this.#joining ??= this.#join().finally(() => {
      this.#joining = undefined;
    });
    return this.#joining;
  }

  async leave(isClean: boolean): Promise<void> {
    this.#rounds.stop();
    await Promise.allSettled([
      this.#presence.leave(isClean),
      Promise.allSettled([this.#advancing]).then(() => this.#witness.clear()),
    ]);
  }

  async #join(): Promise<void> {
    const { namespace, isNamespaceSet, upstream } = this.#options;
    // The sidecar writes before it reads, so that two that start together see each other. A failed write is ignored,
    // because a full store can still serve replays.
    await this.#presence.beat().catch(() => {});
    const other = isNamespaceSet
      ? undefined
      : await findLivePeer(this.#inner, namespace, (peer) => peer.upstream !== upstream);
    if (other) {
      this.conflict =
        `a sidecar on ${other.host} (process ${other.pid}) uses the namespace "${namespace}" for another upstream, ${other.upstream}, ` +
        "and the two would replay each other's responses. Set store.namespace (--namespace): to another name for another service, or to this one for the same service";
      this.#rounds.stop();
      await this.#presence.leave(true).catch(() => {});
    }
    if (this.conflict) throw new StoreError('unavailable', this.conflict, false);
    await this.#advance();
    this.#hasJoined = true;
  }

  async #round(): Promise<void> {
    // `health()` reports a store that cannot be reached.
    await (this.#hasJoined ? this.#advance() : this.join()).catch(() => {});
  }

  #advance(): Promise<void> {
    this.#advancing = this.#judge(() => this.#witness.advance());
    return this.#advancing;
  }

  #onMissing(missing: readonly Missing[]): void {
    // While a loss is open no request is forwarded, so nothing more can be lost.
    if (this.isLost) return;
    this.#options.onLoss();
    if (!this.#options.allowLoss) for (const each of missing) this.#losses.add(each);
  }

  async #judge(check: () => Promise<void>): Promise<void> {
    const connections = this.#connections;
    await check();
    if (!this.#options.allowLoss) await this.#losses.share();
    this.#checkedConnections = Math.max(this.#checkedConnections, connections);
  }

  get #isTrusted(): boolean {
    return this.#checkedConnections === this.#connections && !this.isLost;
  }

  /** Resolves once every connection so far has been checked, and only if no loss is open. */
  async #requireTrust(): Promise<void> {
    for (const connections = this.#connections; this.#checkedConnections < connections;) {
      this.#checking ??= this.#judge(() => this.#witness.check()).finally(() => {
        this.#checking = undefined;
      });
      await this.#checking;
    }
    if (this.isLost) throw new StoreError('unavailable', `the store is refused: ${LOSS_REASON}`, false);
  }

  #claim(record: NewRecord, despite: string | undefined): Promise<ClaimReply> {
    if (this.#hasJoined && !this.isLost) return this.#claimNow(record, despite);
    return this.#requireUsableFor(record).then(() => this.#claimNow(record, despite));
  }

  async #requireUsableFor(record: NewRecord): Promise<void> {
    if (!this.#hasJoined) await this.join();
    // During a loss, only a key with no record is refused here. A key that has a record still gets its replay.
    if (this.isLost && (await this.#inner.holders({ ...record, caller: NO_CALLER })).length === 0)
      await this.#requireTrust();
  }

  #claimNow(record: NewRecord, despite: string | undefined): Promise<ClaimReply> {
    const sentAt = performance.now();
    return this.#inner.claim(record, despite).then((reply) => {
      if (reply.kind !== 'claimed') return reply;
      if (!this.#isTrusted) return this.#keepIfTrusted(record, sentAt).then(() => reply);
      this.#witness.wrote(record, 0, record, sentAt);
      return reply;
    });
  }

  async #keepIfTrusted(record: NewRecord, sentAt: number): Promise<void> {
    await this.#requireTrust().catch(async ({ message }: Error) => {
      const isRemoved = await this.#inner.remove({ ...record, revision: 1 }).catch(() => false);
      throw new StoreError('unavailable', message, !isRemoved);
    });
    this.#witness.wrote(record, 0, record, sentAt);
  }

  #swap(permit: Permit, content: Content): Promise<boolean> {
    // A swap to a new token takes the record over, and its request may then run again. So it needs a trusted store.
    if (permit.token === content.token || this.#isTrusted) return this.#swapNow(permit, content);
    return this.#requireTrust().then(() => this.#swapNow(permit, content));
  }

  #swapNow(permit: Permit, content: Content): Promise<boolean> {
    const sentAt = performance.now();
    // The new content may expire sooner than the old.
    this.#witness.forget(permit, sentAt + content.leaseMs + shortestKeptMs(content));
    return this.#inner.swap(permit, content).then((isApplied) => {
      // Until a new connection is checked, its writes must not replace the evidence from before it.
      if (isApplied && this.#isTrusted) this.#witness.wrote(permit, permit.revision, content, sentAt);
      return isApplied;
    });
  }

  async #health(): Promise<Health> {
    const health = await this.#inner.health();
    if (this.conflict) return { state: 'misconfigured', reason: this.conflict };
    return health.state === 'up' && this.isLost ? { state: 'down', reason: LOSS_REASON } : health;
  }
}
