/**
 * Orders JSON members or form fields by name, without making strings of the names. Equal names keep their order.
 * It sorts by their first four bytes, then each group of ties by the next four, so the time is linear in their length.
 * The built-in sort allocates, and is several times slower with a comparison.
 */
import { ScratchTable } from './scratch.js';

/**
 * An entry has three cells: the calling code's own ROW, the offset of the UNREAD part of the name, and the
 * KEY made from the bytes before that. They move together, because looking one up elsewhere would miss the processor's
 * cache.
 */
const ROW = 0;
const UNREAD = 1;
const KEY = 2;
const ENTRY_CELLS = 3;
/** V8 reads an exported name anew at each use, which slows a hot loop. So a module copies these to its own constants. */
export const ENTRY_LAYOUT = { ROW, UNREAD, KEY, ENTRY_CELLS };

/**
 * Gives each of these entries a KEY that sorts, unsigned, as its next four bytes do, and moves UNREAD past them. Each
 * byte of a name ranks from 1 to 255, and zeros follow its end. Returns the bits in which the keys differ.
 */
export type KeyReader = (entries: Int32Array, start: number, end: number) => number;

const MOST_CELLS_FOR_INSERTION = 40 * ENTRY_CELLS;

/** The start and end of each group of ties that is still to be sorted. */
const groups = new ScratchTable();
const buckets = new Int32Array(256);

/** Sorts the first `size` cells, using as many again as spare room. Returns false if two names are equal. */
export function sortByName(entries: Int32Array, size: number, readKeys: KeyReader): boolean {
  let areDistinct = true;
  let waiting = 0;
  for (let start = 0, end = size; ; end = groups.cells[--waiting]!, start = groups.cells[--waiting]!) {
    const differing = readKeys(entries, start, end);
    if (end - start > MOST_CELLS_FOR_INSERTION) radixSort(entries, start, end, size, differing);
    else if (differing !== 0) insertionSort(entries, start, end);

    for (let first = start, next = start; first < end; first = next) {
      const key = entries[first + KEY]!;
      do next += ENTRY_CELLS;
      while (next < end && entries[next + KEY] === key);
      if (next - first === ENTRY_CELLS) continue;
      const hasEnded = (key & 0xff) === 0;
      if (hasEnded) areDistinct = false;
      else {
        const cells = groups.reserve(waiting + 2);
        cells[waiting++] = first;
        cells[waiting++] = next;
      }
    }
    if (waiting === 0) return areDistinct;
  }
}

export function releaseSort(): void {
  groups.release();
}

function insertionSort(entries: Int32Array, start: number, end: number): void {
  for (let next = start + ENTRY_CELLS; next < end; next += ENTRY_CELLS) {
    const row = entries[next + ROW]!;
    const unread = entries[next + UNREAD]!;
    const key = entries[next + KEY]!;
    let at = next;
    for (; at > start && entries[at - ENTRY_CELLS + KEY]! >>> 0 > key >>> 0; at -= ENTRY_CELLS) {
      move(entries, at - ENTRY_CELLS, at);
    }
    entries[at + ROW] = row;
    entries[at + UNREAD] = unread;
    entries[at + KEY] = key;
  }
}

/** Sorts by one byte of the keys at a time, back and forth between the entries' place and `spare`. */
function radixSort(entries: Int32Array, start: number, end: number, spare: number, differing: number): void {
  const size = end - start;
  let from = start;
  for (let shift = 0; shift < 32; shift += 8) {
    if (((differing >> shift) & 0xff) === 0) continue;
    const to = from === start ? spare : start;
    sortByByte(entries, from, from + size, to, shift);
    from = to;
  }
  if (from !== start) entries.copyWithin(start, from, from + size);
}

function sortByByte(entries: Int32Array, start: number, end: number, to: number, shift: number): void {
  buckets.fill(0);
  for (let at = start; at < end; at += ENTRY_CELLS) buckets[(entries[at + KEY]! >> shift) & 0xff]! += ENTRY_CELLS;
  for (let byte = 0, next = to; byte < 256; byte++) {
    const size = buckets[byte]!;
    buckets[byte] = next;
    next += size;
  }
  for (let at = start; at < end; at += ENTRY_CELLS) {
    const byte = (entries[at + KEY]! >> shift) & 0xff;
    move(entries, at, buckets[byte]!);
    buckets[byte]! += ENTRY_CELLS;
  }
}

function move(entries: Int32Array, from: number, to: number): void {
  entries[to + ROW] = entries[from + ROW]!;
  entries[to + UNREAD] = entries[from + UNREAD]!;
  entries[to + KEY] = entries[from + KEY]!;
}
