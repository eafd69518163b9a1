// Counts who holds how much of a bound, in a tree. A share is the sum of the shares within it.
import { Chain, type Link } from '../../support/chain.js';

/** Amounts within a factor of two rank as equal, so that finding the heaviest needs no sorting. */
export function rankOf(amount: number): number {
  return Math.floor(Math.log2(amount + 1));
}

export class Share<T> {
  readonly parent: Share<T> | undefined;
  /** Set in a leaf, which stands for one holding. */
  readonly item: T | undefined;
  held = 0;
  /** The part of `held` that can be taken away. */
  #offered = 0;
  readonly #name: string;
  #members: Map<string, Share<T>> | undefined;
  /** The members that offer something, ordered by the rank of their offer and then by the time of their last change. */
  #ranks: (Chain<Share<T>> | undefined)[] | undefined;
  #link: Link<Share<T>> | undefined;

  constructor(parent?: Share<T>, name = '', item?: T) {
    this.parent = parent;
    this.item = item;
    this.#name = name;
  }

  /** Adds a holding, whose amount must not be 0, and returns its leaf. */
  add(path: readonly string[], item: T, amount: number, isOffered: boolean): Share<T> {
    const parent = path.reduce<Share<T>>((share, name) => share.#member(name), this);
    const leaf = new Share(parent, '', item);
    leaf.#change(amount, isOffered ? amount : 0);
    return leaf;
  }

  remove(): void {
    this.#change(-this.held, -this.#offered);
  }

  /** The member that offers the most. */
  get heaviest(): Share<T> | undefined {
    return this.#ranks?.findLast((chain) => chain?.oldest)?.oldest;
  }

  /** The shares from the outermost one that contains this share, down to this share. */
  get lineage(): Share<T>[] {
    return this.parent ? [...this.parent.lineage, this] : [];
  }

  #member(name: string): Share<T> {
    this.#members ??= new Map();
    return this.#members.getOrInsertComputed(name, () => new Share(this, name));
  }

  #change(held: number, offered: number): void {
    const { parent } = this;
    if (this.#link) parent!.#ranks![rankOf(this.#offered)]!.remove(this.#link);
    this.#link = undefined;
    this.held += held;
    this.#offered += offered;
    if (!parent) return;
    if (this.#offered > 0) {
      parent.#ranks ??= [];
      const rank = rankOf(this.#offered);
      parent.#ranks[rank] ??= new Chain();
      this.#link = parent.#ranks[rank].add(this);
    }
    if (this.held === 0 && this.item === undefined) parent.#members!.delete(this.#name);
    parent.#change(held, offered);
  }
}
