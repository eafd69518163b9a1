/**
 * Puts members in order, usually without moving them. `text` is cut into pieces, one starting at each member, and each
 * piece links to the one that follows it. Sorting an object only changes those links, and `joinPieces` copies every
 * byte once, however deeply unsorted objects nest.
 *
 * A member's text starts with the `{` or `,` before its name, which is corrected when the member moves.
 */

import { copyBytes, ScratchBytes, ScratchTable, SLACK } from '../common/scratch.js';
import { ENTRY_LAYOUT, releaseSort, sortByName } from '../common/sort.js';
import { readKeys } from './names.js';
import { PASS_STATE } from './tape.js';

const { ENTRY_CELLS, ROW, UNREAD } = ENTRY_LAYOUT;
const { text } = PASS_STATE;

/** Each piece has a row of two cells, in the order of `text`. A piece ends where the next one starts. */
const pieces = new ScratchTable();
const START = 0;
const NEXT = 1;
const PIECE_CELLS = 2;

/** Two cells for each member of the objects that are still open: its first piece, and whether it is left out. */
const members = new ScratchTable();
const PIECE = 0;
const OMITTED = 1;
const MEMBER_CELLS = 2;

/** Holds the sort's entries for one object's members, followed by spare room of the same size. */
const order = new ScratchTable();

/**
 * Visiting the members of a very wide object in sorted order would miss the processor's cache at every step. So they
 * are first moved into order in runs that fit the cache, and the visit then goes straight through each run.
 */
const MOST_WITHOUT_RUNS = 65_536;
const RUN_MEMBERS = 16_384;
/** This limit keeps a large member from being moved again for each object that contains it. */
const MOST_RUN_BYTES = 4 * 1024 * 1024;
const moved = new ScratchBytes();
const PART_BYTES = 64 * 1024;

const state = { pieceTop: 0, memberTop: 0, mayMove: false };

/** `mayMove` is false if offsets of `text` must stay valid. */
export function resetMembers(mayMove: boolean): void {
  state.pieceTop = 0;
  state.memberTop = 0;
  state.mayMove = mayMove;
  cut(0);
}

export function releaseMembers(): void {
  pieces.release();
  members.release();
  order.release();
  moved.release();
  releaseSort();
}

/** Returns the mark that `closeObject` needs. */
export function openObject(): number {
  return state.memberTop;
}

/** Notes the member that starts at this offset of `text`. */
export function addMember(start: number, omitted: boolean): void {
  const row = state.memberTop;
  // This reserves one spare row for `closeObject`.
  const cells = members.reserve(row + 2 * MEMBER_CELLS);
  cells[row + PIECE] = cut(start);
  cells[row + OMITTED] = omitted ? 1 : 0;
  state.memberTop = row + MEMBER_CELLS;
}

/**
 * Orders the members added since `mark`. `text` must be up to date as far as their `brace`. False if a name is
 * repeated.
 */
export function closeObject(mark: number, brace: number): boolean {
  const cells = members.cells;
  const count = (state.memberTop - mark) / MEMBER_CELLS;
  if (count > MOST_WITHOUT_RUNS && state.mayMove && !orderRuns(mark)) return false;
  if (!sortRows(mark, state.memberTop)) return false;

  const size = count * ENTRY_CELLS;
  const entries = order.cells;
  let inPlace = 0;
  for (let row = mark; inPlace < size && entries[inPlace + ROW] === row && !cells[row + OMITTED]; row += MEMBER_CELLS) {
    inPlace += ENTRY_CELLS;
  }
  if (inPlace < size) relink(mark, size, brace);
  // If nothing inside the object moved either, its pieces can become one again.
  else if (state.pieceTop === cells[mark + PIECE]! + count * PIECE_CELLS) state.pieceTop = cells[mark + PIECE]!;
  state.memberTop = mark;
  return true;
}

/** Writes the `size` bytes of `text` to `target`, which must have room for them, and returns the offset of their end. */
export function joinPieces(size: number, target: ScratchBytes, offset: number): number {
  return copyPieces(0, cut(size), target, offset);
}

/** Like `joinPieces`, but gives the bytes to `take` in parts, so that they are never held a second time. */
export function streamPieces(size: number, take: (part: Uint8Array) => void): void {
  const last = cut(size);
  const cells = pieces.cells;
  moved.reserve(PART_BYTES + SLACK, 0);
  let length = 0;
  for (let piece = 0; piece !== last; piece = cells[piece + NEXT]!) {
    const start = cells[piece + START]!;
    const end = cells[piece + PIECE_CELLS + START]!;
    if (length + end - start > PART_BYTES) {
      take(moved.bytes.subarray(0, length));
      length = 0;
    }
    if (end - start > PART_BYTES) take(text.bytes.subarray(start, end));
    else {
      copyBytes(text, start, moved, length, end - start);
      length += end - start;
    }
  }
  take(moved.bytes.subarray(0, length));
}

function copyPieces(first: number, last: number, target: ScratchBytes, offset: number): number {
  const cells = pieces.cells;
  let write = offset;
  for (let piece = first; piece !== last; piece = cells[piece + NEXT]!) {
    const start = cells[piece + START]!;
    const length = cells[piece + PIECE_CELLS + START]! - start;
    copyBytes(text, start, target, write, length);
    write += length;
  }
  return write;
}

function cut(start: number): number {
  const piece = state.pieceTop;
  const cells = pieces.reserve(piece + PIECE_CELLS);
  cells[piece + START] = start;
  cells[piece + NEXT] = piece + PIECE_CELLS;
  state.pieceTop = piece + PIECE_CELLS;
  return piece;
}

function startOf(row: number): number {
  return pieces.cells[members.cells[row + PIECE]! + START]!;
}

function relink(mark: number, size: number, brace: number): void {
  const closing = cut(brace);
  const links = pieces.cells;
  const cells = members.cells;
  const entries = order.cells;
  cells[state.memberTop + PIECE] = closing;
  let previous = cells[mark + PIECE]! - PIECE_CELLS;
  let first = -1;
  for (let entry = 0; entry < size; entry += ENTRY_CELLS) {
    const row = entries[entry + ROW]!;
    if (cells[row + OMITTED] !== 0) continue;
    if (first < 0) first = row;
    links[previous + NEXT] = cells[row + PIECE]!;
    // A member's last piece is the one before its neighbour's first.
    previous = cells[row + MEMBER_CELLS + PIECE]! - PIECE_CELLS;
  }
  links[previous + NEXT] = closing;
  text.bytes[startOf(mark)] = 0x2c;
  // With every member omitted, the opening brace takes the place of their last byte.
  text.bytes[first < 0 ? --links[closing + START]! : startOf(first)] = 0x7b;
}

/** Leaves the entries of these members in `order`. False if a name is repeated. */
function sortRows(start: number, end: number): boolean {
  const size = ((end - start) / MEMBER_CELLS) * ENTRY_CELLS;
  const entries = order.reserve(2 * size);
  for (let entry = 0, row = start; row < end; entry += ENTRY_CELLS, row += MEMBER_CELLS) {
    entries[entry + ROW] = row;
    entries[entry + UNREAD] = startOf(row) + 2;
  }
  return sortByName(entries, size, readKeys);
}

/** Sorts each run of an object's members within its own stretch of `text`. False if a name is repeated. */
function orderRuns(mark: number): boolean {
  text.bytes[startOf(mark)] = 0x2c;
  // A run ends where the next member starts, so the last member stays where it is.
  const lastRow = state.memberTop - MEMBER_CELLS;
  for (let start = mark; start < lastRow; start += RUN_MEMBERS * MEMBER_CELLS) {
    const end = Math.min(start + RUN_MEMBERS * MEMBER_CELLS, lastRow);
    if (startOf(end) - startOf(start) > MOST_RUN_BYTES) continue;
    if (!sortRows(start, end)) return false;
    moveRun(start, end);
  }
  text.bytes[startOf(mark)] = 0x7b;
  return true;
}

/** Rewrites the text and the rows of some members in the order of `order`, with one piece for each member. */
function moveRun(start: number, end: number): void {
  const cells = members.cells;
  const links = pieces.cells;
  const entries = order.cells;
  const size = ((end - start) / MEMBER_CELLS) * ENTRY_CELLS;
  const offset = startOf(start);
  moved.reserve(startOf(end) - offset + SLACK, 0);
  // The sort's spare room holds each member's new start and OMITTED until the old rows have been read.
  let length = 0;
  for (let entry = 0; entry < size; entry += ENTRY_CELLS) {
    const row = entries[entry + ROW]!;
    entries[size + entry + START] = offset + length;
    entries[size + entry + OMITTED] = cells[row + OMITTED]!;
    length = copyPieces(cells[row + PIECE]!, cells[row + MEMBER_CELLS + PIECE]!, moved, length);
  }
  text.bytes.set(moved.bytes.subarray(0, length), offset);

  let piece = cells[start + PIECE]!;
  for (let entry = size, row = start; row < end; entry += ENTRY_CELLS, row += MEMBER_CELLS, piece += PIECE_CELLS) {
    cells[row + PIECE] = piece;
    cells[row + OMITTED] = entries[entry + OMITTED]!;
    links[piece + START] = entries[entry + START]!;
    links[piece + NEXT] = piece + PIECE_CELLS;
  }
  // Inner objects that were reordered leave two or more rows unused. The first of them marks the end of the text, which
  // may have shrunk. The last is still the last piece of the run, and is made empty.
  const last = cells[end + PIECE]! - PIECE_CELLS;
  if (piece > last) return;
  links[piece + START] = offset + length;
  links[piece - PIECE_CELLS + NEXT] = last;
  links[last + START] = startOf(end);
}
