import canonicalize from 'canonicalize';
import { drop, fail, firstByte, PASS_STATE, replace, specialBytes } from './tape.js';

const { source, tape } = PASS_STATE;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;

/**
 * Maps the letter after a backslash to its character, for the short escapes that RFC 8785 keeps. Other entries are
 * zero.
 */
export const SHORT_ESCAPES = new Uint8Array(256);
for (const letter of '"\\bfnrt') SHORT_ESCAPES[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0);

/** Reads the string whose opening quote is at `start`, and returns the offset after it. */
export function readString(start: number): number {
  const { words } = source;
  for (let at = start + 1; ;) {
    const word = words.getInt32(at, true);
    const special = specialBytes(word);
    if (special === 0) {
      at += 4;
      continue;
    }
    const plain = firstByte(special);
    const byte = (word >> (plain << 3)) & 0xff;
    at += plain;
    if (byte === QUOTE) return at + 1;
    if (byte !== BACKSLASH) return fail('malformed');
    const letter = words.getUint8(at + 1);
    if (letter === 0x2f) drop(at, at + 1);
    else if (SHORT_ESCAPES[letter] === 0) return respellRest(at);
    at += 2;
  }
}

/** Rewrites a string from an escape that may not be canonical to the string's end. */
function respellRest(start: number): number {
  const { bytes } = source;
  let end = start;
  while (end < tape.end && bytes[end] !== QUOTE) end += bytes[end] === BACKSLASH ? 2 : 1;
  let value: string;
  try {
    value = JSON.parse(`"${bytes.toString('utf8', start, end + 1)}`);
  } catch {
    return fail('malformed');
  }
  if (!value.isWellFormed()) return fail('lone surrogate');
  replace(start, end + 1, canonicalize(value)!.slice(1));
  return end + 1;
}
