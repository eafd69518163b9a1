import canonicalize from 'canonicalize';
import { drop, fail, makeRoom, PASS_STATE, replace } from './tape.js';

const { source, tape, text } = PASS_STATE;

const ZERO = 0x30;
const MINUS = 0x2d;
const POINT = 0x2e;

/** A decimal with this many digits is never changed by conversion to a double and back. */
const SAFE_DIGITS = 15;
/** No double needs more digits than this. */
const MOST_DIGITS = 17;
/** Below 0.000001, RFC 8785 writes an exponent. */
const MOST_LEADING_ZEROS = 5;
/** RFC 8785 also writes an exponent if there are more digits than this before the point. */
const MOST_WHOLE_DIGITS = 21;
/** Within this power of ten, up or down, a double has its full precision. */
const SAFE_EXPONENT = 307;
/** The longest spelling is -0.00000 followed by the safe digits. A number can grow: 1e20 takes 21 bytes. */
const LONGEST_SAFE_SPELLING = 23;

/** Reads a number, and returns the offset after it. It gets RFC 8785's spelling, unless that would change its value. */
export function readNumber(start: number): number {
  const from = source.bytes;
  const first = from[start] === MINUS ? start + 1 : start;
  const belowOne = from[first] === ZERO;
  const point = belowOne ? first + 1 : skipDigits(from, first);
  if (point === first) return fail('malformed');

  let end = point;
  let trimmed = point;
  if (from[point] === POINT) {
    end = skipDigits(from, point + 1);
    if (end === point + 1) return fail('malformed');
    trimmed = end;
    while (from[trimmed - 1] === ZERO) trimmed--;
    if (trimmed === point + 1) trimmed = point;
  }

  if ((from[end]! | 0x20) === 0x65) {
    const digits = from[end + 1] === MINUS || from[end + 1] === 0x2b ? end + 2 : end + 1;
    const last = skipDigits(from, digits);
    return last === digits ? fail('malformed') : respell(start, point, end, last);
  }

  if (trimmed - first > SAFE_DIGITS) return respell(start, point, end, end);
  if (belowOne && trimmed > point && skipZeros(from, point + 1) - point - 1 > MOST_LEADING_ZEROS) {
    return respell(start, point, end, end);
  }
  // Zero has no sign.
  if (belowOne && trimmed === point && first > start) drop(start, first);
  if (trimmed < end) drop(trimmed, end);
  return end;
}

function skipDigits(bytes: Uint8Array, start: number): number {
  let at = start;
  while ((bytes[at]! - ZERO) >>> 0 < 10) at++;
  return at;
}

function skipZeros(bytes: Uint8Array, start: number): number {
  let at = start;
  while (bytes[at] === ZERO) at++;
  return at;
}

function respell(start: number, point: number, mantissaEnd: number, end: number): number {
  const from = source.bytes;
  // Sign, point and zero all sort below '1'.
  let first = start;
  let last = mantissaEnd;
  while (first < last && from[first]! <= ZERO) first++;
  while (first < last && from[last - 1]! <= ZERO) last--;
  const count = last - first - (first < point && point < last ? 1 : 0);
  const exponent = readExponent(mantissaEnd + 1, end) + point - first - (first < point ? 1 : 0);

  if (count === 0) {
    const at = makeRoom(start, end, 1);
    text.bytes[at] = ZERO;
    tape.shift++;
  } else if (count <= SAFE_DIGITS && Math.abs(exponent) <= SAFE_EXPONENT) {
    const at = makeRoom(start, end, LONGEST_SAFE_SPELLING);
    const digitsAt = from[start] === MINUS ? at + 1 : at;
    text.bytes[at] = MINUS;
    tape.shift += writeSafe(first, count, exponent, digitsAt) - at;
  } else if (count <= MOST_DIGITS) {
    const written = from.toString('latin1', start, end);
    const spelling = exactSpelling(written, written.slice(first - start, last - start).replace('.', ''));
    if (spelling !== written) replace(start, end, spelling);
  }
  return end;
}

/** Returns 0 if there is no exponent. One that is too long to read exactly is far outside the safe range anyway. */
function readExponent(start: number, end: number): number {
  const from = source.bytes;
  let value = 0;
  for (let at = start; at < end; at++) if (from[at]! >= ZERO) value = value * 10 + from[at]! - ZERO;
  return start < end && from[start] === MINUS ? 0 - value : value;
}

/**
 * Writes the `count` digits at `first` as RFC 8785 does, without converting to a double, which costs ten times as much.
 * `exponent` is the first digit's power of ten. Returns the offset of the end in `text`.
 */
function writeSafe(first: number, count: number, exponent: number, offset: number): number {
  const from = source.bytes;
  const to = text.bytes;
  const hasExponent = exponent >= MOST_WHOLE_DIGITS || exponent < -MOST_LEADING_ZEROS - 1;
  const top = hasExponent ? 0 : exponent;
  const bottom = top - count + 1;
  let write = offset;
  for (let power = Math.max(top, 0), read = first; power >= Math.min(bottom, 0); power--) {
    if (power === -1) to[write++] = POINT;
    if (from[read] === POINT) read++;
    to[write++] = power > top || power < bottom ? ZERO : from[read++]!;
  }
  if (!hasExponent) return write;
  const size = Math.abs(exponent);
  to[write++] = 0x65;
  to[write++] = exponent < 0 ? MINUS : 0x2b;
  if (size >= 100) to[write++] = ZERO + ((size / 100) | 0);
  if (size >= 10) to[write++] = ZERO + (((size / 10) | 0) % 10);
  to[write++] = ZERO + (size % 10);
  return write;
}

function exactSpelling(written: string, digits: string): string {
  const value = Number(written);
  if (!Number.isFinite(value)) return written;
  const spelling = canonicalize(value)!;
  // Rounding never changes a number by a factor of ten, except to zero, so equal digits mean an equal value.
  return spelling === written || spelling.replace(/^[-0.]+|[0.]*(e.*)?$|\./g, '') === digits ? spelling : written;
}
