// Ranks the member names in `text` for the sort, in the order of UTF-16 code units (RFC 8785, 3.2.3).
import { ENTRY_LAYOUT } from '../common/sort.js';
import { SHORT_ESCAPES } from './strings.js';
import { PASS_STATE, specialBytes } from './tape.js';

const { ENTRY_CELLS, KEY, UNREAD } = ENTRY_LAYOUT;
const { text } = PASS_STATE;

export function readKeys(entries: Int32Array, start: number, end: number): number {
  const { words } = text;
  let differing = 0;
  for (let entry = start; entry < end; entry += ENTRY_CELLS) {
    const at = entries[entry + UNREAD]!;
    const word = words.getInt32(at);
    if ((specialBytes(word) | (word & 0x80808080)) === 0) {
      entries[entry + KEY] = word + 0x01010101;
      entries[entry + UNREAD] = at + 4;
    } else readKeyByBytes(entries, entry);
    differing |= entries[entry + KEY]! ^ entries[start + KEY]!;
  }
  return differing;
}

function readKeyByBytes(entries: Int32Array, entry: number): void {
  const { bytes } = text;
  let at = entries[entry + UNREAD]!;
  let key = 0;
  for (let shift = 24; shift >= 0 && bytes[at] !== 0x22; shift -= 8) {
    let byte = bytes[at++]!;
    if (byte === 0x5c) {
      byte = escapedAt(bytes, at);
      at += bytes[at] === 0x75 ? 5 : 1;
    }
    // UTF-8 sorts as UTF-16 does, except that U+E000 to U+FFFF (led by EE and EF) follow the surrogate pairs.
    key |= ((byte | 1) === 0xef ? byte + 0x10 : byte + 1) << shift;
  }
  entries[entry + KEY] = key;
  entries[entry + UNREAD] = at;
}

/** `at` follows the backslash. The only long escapes in canonical text are \u0000 to \u001f, in lower case. */
function escapedAt(bytes: Uint8Array, at: number): number {
  const short = SHORT_ESCAPES[bytes[at]!]!;
  if (short !== 0) return short;
  const low = bytes[at + 4]!;
  return (bytes[at + 3]! - 0x30) * 16 + (low < 0x61 ? low - 0x30 : low - 0x57);
}
