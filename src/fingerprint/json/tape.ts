// The buffers that one pass over a JSON body reads and writes, and the edits that make its text canonical.
import { copyBytes, ScratchBytes, SLACK } from '../common/scratch.js';

/** Why a body has no canonical form. */
export type JsonError = 'malformed' | 'repeated name' | 'lone surrogate' | 'too deep' | 'too large';

/** The body, followed by zeros. A zero is valid nowhere in JSON, so no loop needs to look for the end. */
const source = new ScratchBytes();

/**
 * The body's tokens in canonical spelling, with members still in the order in which they came.
 * It starts as a copy of the body, which is all that most bodies need.
 */
const text = new ScratchBytes();

/** What a step returns, instead of the offset at which it ended, once it has called `fail`. */
const FAILED = -1;

const tape = {
  /** The length of the body. */
  end: 0,
  /** `text` is up to date as far as this offset of `source`. After it, offsets in `text` are `shift` bytes higher. */
  copied: 0,
  shift: 0,
  isEdited: false,
  error: 'malformed' as JsonError,
};

/** Each module copies these to its own constants, for the same reason as with the sort's `ENTRY_LAYOUT`. */
export const PASS_STATE = { source, text, tape, FAILED };

export function load(body: Uint8Array): void {
  source.reserve(body.length + SLACK, 0);
  source.bytes.set(body);
  source.words.setFloat64(body.length, 0);
  text.reserve(body.length + SLACK, 0);
  text.bytes.set(body);
  tape.end = body.length;
  tape.copied = tape.shift = 0;
  tape.isEdited = false;
}

export function fail(error: JsonError): number {
  tape.error = error;
  return FAILED;
}

/** Brings `text` up to date as far as this offset of `source`, and returns the matching offset in `text`. */
export function catchUp(offset: number): number {
  const { copied, shift } = tape;
  if (tape.isEdited) copyBytes(source, copied, text, copied + shift, offset - copied);
  tape.copied = offset;
  return offset + shift;
}

/** Leaves a span of `source` out of `text`. Edits come in the order of the body. */
export function drop(start: number, end: number): void {
  catchUp(start);
  tape.copied = end;
  tape.shift -= end - start;
  tape.isEdited = true;
}

/** Puts other text in the place of a span. */
export function replace(start: number, end: number, spelling: string): void {
  const at = makeRoom(start, end, Buffer.byteLength(spelling));
  tape.shift += text.bytes.write(spelling, at);
}

/** Drops a span, and returns where in `text` up to `length` bytes can take its place. The writer adds them to `shift`. */
export function makeRoom(start: number, end: number, length: number): number {
  drop(start, end);
  const at = end + tape.shift;
  text.reserve(at + length + (tape.end - end) + SLACK, at);
  return at;
}

/**
 * Not zero if one of the four bytes is a quote, a backslash or a control character. The lowest set bit marks the first
 * such byte.
 */
export function specialBytes(word: number): number {
  const quote = word ^ 0x22222222;
  const backslash = word ^ 0x5c5c5c5c;
  return ((word - 0x20202020) | (quote - 0x01010101) | (backslash - 0x01010101)) & ~word & 0x80808080;
}

/** Which of a little-endian word's four bytes is the first that is not zero. */
export function firstByte(word: number): number {
  return (31 - Math.clz32(word & -word)) >> 3;
}
