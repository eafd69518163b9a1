/**
 * One pass over a JSON body (RFC 8259) that validates it and prepares its canonical form (RFC 8785).
 * JSON.parse cannot do this job: it rounds large numbers and drops repeated names, so different bodies would look alike.
 */
import { isUtf8 } from 'node:buffer';
import { type ScratchBytes, SLACK } from '../common/scratch.js';
import {
  addMember,
  closeObject,
  joinPieces,
  openObject,
  releaseMembers,
  resetMembers,
  streamPieces,
} from './members.js';
import { readNumber } from './numbers.js';
import { childAt, childNamed, type PointerNode } from './pointers.js';
import { readString } from './strings.js';
import { catchUp, drop, fail, type JsonError, load, PASS_STATE } from './tape.js';

const { FAILED, source, tape, text } = PASS_STATE;

export const MAX_DEPTH = 256;

/** Keeps every offset within 32 bits, even when all numbers grow. */
const MAX_BYTES = 256 * 1024 * 1024;

/**
 * Reads a body, for `writeCanonical` or for `scalarAt`. The members that `ignored` nodes name are left out of the
 * canonical form, and each node that the pass reaches learns where its value is.
 * The result lasts until the next pass or `releaseJson`.
 */
export function readJson(
  body: Uint8Array,
  pointers: PointerNode | undefined,
  purpose: 'canonical form' | 'values',
): JsonError | undefined {
  if (body.length > MAX_BYTES) return 'too large';
  if (!isUtf8(body)) return 'malformed';
  load(body);
  resetMembers(purpose === 'canonical form');
  const end = readValue(skipSpace(0), 0, pointers);
  if (end === FAILED) return tape.error;
  if (skipSpace(end) !== body.length) return 'malformed';
  catchUp(body.length);
  return undefined;
}

/** Writes the canonical form of the body just read, leaving `spare` bytes of room, and returns the offset of its end. */
export function writeCanonical(target: ScratchBytes, offset: number, spare: number): number {
  const size = tape.end + tape.shift;
  target.reserve(offset + size + spare + SLACK, offset);
  return joinPieces(size, target, offset);
}

/** Gives the canonical form of the body just read to `take`, in parts that are valid only during each call. */
export function streamCanonical(take: (part: Uint8Array) => void): void {
  streamPieces(tape.end + tape.shift, take);
}

/** The string, or the canonical spelling of the number, that the last pass found at a node. */
export function scalarAt({ start, end }: PointerNode): string | undefined {
  const first = text.bytes.toString('latin1', start, start + 1);
  if (first === '"') return JSON.parse(text.bytes.toString('utf8', start, end));
  return /[-\d]/.test(first) ? text.bytes.toString('latin1', start, end) : undefined;
}

/** Gives back the memory that an unusually large body took. */
export function releaseJson(): void {
  source.release();
  text.release();
  releaseMembers();
}

// Each step below starts at an offset of `source`, and returns the one after what it read.

function skipSpace(start: number): number {
  return source.bytes[start]! > 0x20 ? start : dropSpace(start);
}

function dropSpace(start: number): number {
  const { bytes } = source;
  let at = start;
  for (let byte = bytes[at]; byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09;) byte = bytes[++at];
  if (at > start) drop(start, at);
  return at;
}

function readValue(start: number, depth: number, node: PointerNode | undefined): number {
  if (node !== undefined) node.start = start + tape.shift;
  const byte = source.bytes[start]!;
  let end: number;
  if (byte === 0x22) end = readString(start);
  else if (byte <= 0x39) end = readNumber(start);
  else if (byte !== 0x7b && byte !== 0x5b) end = readLiteral(start);
  else if (depth === MAX_DEPTH) end = fail('too deep');
  else end = byte === 0x7b ? readObject(start, depth + 1, node) : readArray(start, depth + 1, node);
  if (node !== undefined) node.end = end + tape.shift;
  return end;
}

function readObject(start: number, depth: number, node: PointerNode | undefined): number {
  const { bytes } = source;
  let at = skipSpace(start + 1);
  if (bytes[at] === 0x7d) return at + 1;
  const mark = openObject();
  for (;;) {
    const name = at + tape.shift;
    at = bytes[at] === 0x22 ? readString(at) : fail('malformed');
    if (at === FAILED) return FAILED;
    const child = node && childNamed(node, text.bytes, name, catchUp(at));
    addMember(name - 1, child?.ignored === true);
    at = skipSpace(at);
    at = bytes[at] === 0x3a ? readValue(skipSpace(at + 1), depth, child) : fail('malformed');
    if (at === FAILED) return FAILED;
    at = skipSpace(at);
    if (bytes[at] !== 0x2c) break;
    at = skipSpace(at + 1);
  }
  if (bytes[at] !== 0x7d) return fail('malformed');
  return closeObject(mark, catchUp(at)) ? at + 1 : fail('repeated name');
}

function readArray(start: number, depth: number, node: PointerNode | undefined): number {
  const { bytes } = source;
  let at = skipSpace(start + 1);
  if (bytes[at] === 0x5d) return at + 1;
  for (let index = 0; ; index++) {
    at = readValue(at, depth, node && childAt(node, index));
    if (at === FAILED) return FAILED;
    at = skipSpace(at);
    if (bytes[at] !== 0x2c) return bytes[at] === 0x5d ? at + 1 : fail('malformed');
    at = skipSpace(at + 1);
  }
}

const TRUE = 0x74727565;
const NULL = 0x6e756c6c;
const FALS = 0x66616c73;

function readLiteral(start: number): number {
  const word = source.words.getInt32(start);
  if (word === TRUE || word === NULL) return start + 4;
  return word === FALS && source.bytes[start + 4] === 0x65 ? start + 5 : fail('malformed');
}
