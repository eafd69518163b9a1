// Tracks which sidecars are alive. Each one renews its own note, and deletes the note when it has drained.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Note, Notes, Store } from '../core/ports/store.js';
import { Rounds } from '../support/rounds.js';
import { allNotes } from './traces.js';

const BEAT_MS = 1000;
/** A note outlives its sidecar by this long, so that a much later run still learns of a crash. */
const KEPT_MS = 30 * 24 * 3_600_000;
/** A sidecar that has been silent for this long counts as crashed. A mistake costs only a scan. */
const SILENT_MS = 5000;
/** A live sidecar always writes within this time. */
const WATCH_MS = 2.5 * BEAT_MS;
/** After a store outage, every sidecar has been silent. So the others get this many heartbeats in which to write. */
const BEATS_BEFORE_LOOKING = 3;

export interface Peer {
  readonly upstream: string;
  readonly host: string;
  readonly pid: number;
}

const tableOf = (store: Store, namespace: string): Notes => store.notes(namespace, 'sidecars');
const silenceOf = (note: Note): number => KEPT_MS - note.expiresInMs;
const peerOf = (note: Note): Peer => JSON.parse(note.value) as Peer;

/**
 * Finds a live sidecar that matches. It waits to see a write, because a sidecar that was just killed still has a recent
 * note.
 */
export async function findLivePeer(
  store: Store,
  namespace: string,
  matches: (peer: Peer) => boolean,
): Promise<Peer | undefined> {
  const recent = async (): Promise<Note[]> =>
    (await allNotes(tableOf(store, namespace))).filter((note) => silenceOf(note) < SILENT_MS && matches(peerOf(note)));
  const before = new Map((await recent()).map(({ name, value }) => [name, value]));
  for (const until = performance.now() + WATCH_MS; before.size > 0 && performance.now() < until;) {
    await sleep(BEAT_MS / 5);
    const live = (await recent()).find(({ name, value }) => before.get(name) !== value);
    if (live) return peerOf(live);
  }
  return undefined;
}

export class Presence {
  /**
   * Called in one running sidecar for each crash. If that sidecar stops before it has handled the crash, its stop is
   * not clean.
   */
  onCrash: () => void = () => {};
  readonly #id = randomUUID();
  readonly #self: Peer;
  readonly #sidecars: Notes;
  readonly #turns: Notes;
  readonly #rounds = new Rounds(BEAT_MS, () => this.#round());
  #beats = 0;
  #beatsInARow = 0;
  #lastBeat: Promise<void> | undefined;

  constructor(store: Store, namespace: string, upstream: string) {
    this.#self = { upstream: upstream.slice(0, 1000), host: hostname(), pid: process.pid };
    this.#sidecars = tableOf(store, namespace);
    this.#turns = store.notes(namespace, 'crashes');
  }

  beat(): Promise<void> {
    this.#lastBeat = this.#sidecars.put(this.#id, JSON.stringify({ ...this.#self, beat: ++this.#beats }), KEPT_MS);
    return this.#lastBeat;
  }

  /** A stop that is not clean counts as a crash. */
  async leave(isClean: boolean): Promise<void> {
    this.#rounds.stop();
    await this.#lastBeat?.catch(() => {});
    if (isClean) await this.#sidecars.delete(this.#id);
  }

  async #round(): Promise<void> {
    try {
      await this.beat();
      // The sidecars take turns, so that the cost grows with their number and not with its square.
      if (++this.#beatsInARow >= BEATS_BEFORE_LOOKING && (await this.#turns.add('look', '', BEAT_MS)))
        await this.#lookForCrashes();
    } catch {
      this.#beatsInARow = 0;
    }
  }

  async #lookForCrashes(): Promise<void> {
    const crashed = (await allNotes(this.#sidecars)).filter(
      (note) => note.name !== this.#id && silenceOf(note) > SILENT_MS,
    );
    if (crashed.length === 0 || this.#rounds.isStopped) return;
    this.onCrash();
    await Promise.all(crashed.map(({ name }) => this.#sidecars.delete(name)));
  }
}
