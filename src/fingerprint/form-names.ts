/**
 * Decides whether the order of a form's fields can matter to a parser. It cannot if every name is plain, such as `a`,
 * `a.b` or `a[b][0]`, and no two different names can set the same value, or a value and a part of it.
 *
 * Each name is reduced to a key, which is equal for two names that some parser treats as the same. The keys are kept in
 * a trie, with one node for each byte.
 */
import { ScratchTable } from './common/scratch.js';

const MAX_NAME_BYTES = 256;
/** PHP drops a whole array that nests too deeply. */
const MAX_BRACKETS = 32;

const QUOTE = 0x22;
const PERCENT = 0x25;
const APOSTROPHE = 0x27;
const PLUS = 0x2b;
const COMMA = 0x2c;
const DOT = 0x2e;
const ZERO = 0x30;
const OPEN = 0x5b;
const CLOSE = 0x5d;
const UNDERSCORE = 0x5f;
/** Stands for any character of a word. */
const LETTER = 0;

/** How a character of a word is written in a key, or zero for another byte. ASP.NET ignores letter case. */
const IN_KEY = Uint8Array.from({ length: 256 }, (_, byte) => {
  if ([QUOTE, APOSTROPHE, PLUS, COMMA, DOT, OPEN, CLOSE].includes(byte)) return 0;
  return byte >= 0x61 && byte <= 0x7a ? byte - 0x20 : byte;
});

const nodes = new ScratchTable();
const BYTE = 0;
const FIRST_CHILD = 1;
const SIBLING = 2;
/** UNUSED, PARENT, or the offset of the name whose key ends here. */
const USE = 3;
const NODE_CELLS = 4;

const UNUSED = -1;
/** The key of an object that holds some name, such as that of `a` or `a[b]` for `a[b][c]`. */
const PARENT = -2;
const ROOT = 0;
const FAILED = -1;
let top = NODE_CELLS;

/** Takes a respelled name, which "=" or "&" follows. False if it makes the order of the fields matter. */
export function addName(text: Buffer, start: number, end: number): boolean {
  if (end - start > MAX_NAME_BYTES || startsOddly(text, start)) return false;
  const node = addKey(text, start, end, false);
  if (node === FAILED) return false;
  const { cells } = nodes;
  const use = cells[node + USE]!;
  cells[node + USE] = start;
  return use === UNUSED || (use !== PARENT && isSameName(text, use, start, end));
}

export function releaseNames(): void {
  nodes.release();
}

export function resetNames(): void {
  nodes.cells[ROOT + FIRST_CHILD] = 0;
  top = NODE_CELLS;
}

/** Parsers skip a first "?" or byte order mark. A first "{" or "<" is JSON or XML under the wrong content type. */
function startsOddly(text: Buffer, start: number): boolean {
  const first = text[start];
  if (first === 0xef) return text[start + 1] === 0xbb && text[start + 2] === 0xbf;
  return first === 0x3f || first === 0x7b || first === 0x3c;
}

/** Returns the key's last node. Fails if the name is not plain, or another field sets an object that holds it. */
function addKey(name: Buffer, start: number, end: number, isFolded: boolean): number {
  const cells = nodes.reserve(top + (end - start) * NODE_CELLS);
  let node = ROOT;
  let brackets = 0;
  let isInBrackets = false;
  let previous = OPEN;
  for (let at = start; at < end; at++) {
    const byte = name[at]!;
    const letter = IN_KEY[byte]!;
    if (letter !== 0) {
      if (byte >= 0x80 && !isFolded) return addFoldedKey(name.toString('utf8', start, end));
      if (previous === CLOSE || (byte === PERCENT && isOddEscape(name, at))) return FAILED;
      // Spring reads [01] as [1].
      if (byte === ZERO && previous === OPEN && isInBrackets && isDigit(name[at + 1]!)) continue;
      node = childOf(cells, node, letter);
      previous = LETTER;
      continue;
    }
    // A dot or spaces join the words, and brackets do not nest. Parsers trim quotes, and spaces at a word's ends.
    const mayFollow = previous === LETTER || (byte === PLUS ? previous === PLUS : byte === OPEN && previous === CLOSE);
    if (!mayFollow || byte === QUOTE || byte === APOSTROPHE || byte === COMMA) return FAILED;
    previous = byte;
    if (byte === OPEN || byte === CLOSE) {
      if (isInBrackets !== (byte === CLOSE) || ++brackets > 2 * MAX_BRACKETS) return FAILED;
      isInBrackets = !isInBrackets;
    }
    // PHP reads "a.b" and "a b" as "a_b", while others read "a.b" as "a[b]".
    if (byte === OPEN || byte === DOT) {
      if (cells[node + USE]! >= 0) return FAILED;
      cells[node + USE] = PARENT;
    }
    if (byte !== CLOSE) node = childOf(cells, node, UNDERSCORE);
  }
  return !isInBrackets && (previous === LETTER || previous === CLOSE) ? node : FAILED;
}

/** Outside ASCII, a change of case can change a name's length, and can even give ASCII letters. */
function addFoldedKey(name: string): number {
  const folded = Buffer.from(name.toLowerCase().toUpperCase());
  return addKey(folded, 0, folded.length, true);
}

/**
 * Finds %00 to %1F, %2B, %2C and %7F. Parsers cut a name at a control character, some read a query's "+" as %2B, and
 * most read a bare comma as %2C.
 */
function isOddEscape(name: Buffer, at: number): boolean {
  const high = name[at + 1]!;
  const low = name[at + 2];
  return high <= 0x31 || (high === 0x32 && (low === 0x42 || low === 0x43)) || high === 0x37;
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= 0x39;
}

/** Finds the node that follows `parent` by this byte, or adds it. */
function childOf(cells: Int32Array, parent: number, byte: number): number {
  const first = cells[parent + FIRST_CHILD]!;
  for (let child = first; child !== 0; child = cells[child + SIBLING]!) {
    if (cells[child + BYTE] === byte) return child;
  }
  const child = top;
  top += NODE_CELLS;
  cells[child + BYTE] = byte;
  cells[child + FIRST_CHILD] = 0;
  cells[child + SIBLING] = first;
  cells[child + USE] = UNUSED;
  cells[parent + FIRST_CHILD] = child;
  return child;
}

function isSameName(text: Buffer, other: number, start: number, end: number): boolean {
  const otherEnd = other + end - start;
  return (text[otherEnd] === 0x3d || text[otherEnd] === 0x26) && text.compare(text, start, end, other, otherEnd) === 0;
}
