/**
 * One pass over `application/x-www-form-urlencoded` bytes. It gives each field one spelling, whichever characters the
 * client chose to escape, and sorts the fields by name.
 */
import { isUtf8 } from 'node:buffer';
import { copyBytes, ScratchBytes, SLACK } from './common/scratch.js';
import { ENTRY_LAYOUT, sortByName } from './common/sort.js';
import { addName, releaseNames, resetNames } from './form-names.js';

const { ENTRY_CELLS, KEY, ROW, UNREAD } = ENTRY_LAYOUT;

/** PHP, qs and Node's querystring silently drop the fields after this many, so their order decides which are read. */
export const MAX_FIELDS = 1000;

const SPACE = 0x20;
const PERCENT = 0x25;
const AMPERSAND = 0x26;
const PLUS = 0x2b;
const COMMA = 0x2c;
const EQUALS = 0x3d;
const CLOSING_BRACKET = 0x5d;

const HEX_DIGITS = Buffer.from('0123456789ABCDEF');
const HEX_VALUES = Int8Array.from({ length: 256 }, (_, byte) =>
  HEX_DIGITS.indexOf(byte >= 0x61 && byte <= 0x66 ? byte - 0x20 : byte),
);

/** How a byte that came escaped is written. Zero if it stays escaped, because some parser gives it a meaning. */
const IF_ESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => {
  if (byte < SPACE || byte === 0x7f || '%&+,;='.includes(String.fromCharCode(byte))) return 0;
  return byte === SPACE ? PLUS : byte;
});
/** The same for a byte that came bare. A bare comma can separate the items of a list, so it differs from %2C. */
const IF_BARE = IF_ESCAPED.map((written, byte) => (byte === PLUS || byte === COMMA ? byte : written));

/** The fields by which a form says that it is not in UTF-8. In UTF-8, `utf8` holds a check mark. */
const OTHER_CHARSET = /^(?:utf8=(?!\xe2\x9c\x93$)|_charset_=(?!(?:utf|UTF)-8$))/;

/** The respelled fields in the order in which they came, each followed by "&". */
const text = new ScratchBytes();
/** Where each field starts in `text`, and then where the text ends. */
const starts = new Int32Array(MAX_FIELDS + 1);
const nameEnds = new Int32Array(MAX_FIELDS);
/** The sort's entries, whose rows are the fields' indexes, and its spare room. */
const entries = new Int32Array(2 * MAX_FIELDS * ENTRY_CELLS);
let count = 0;

/** False if the form must count as it was sent. The result lasts until `releaseFields`. */
export function readFields(sent: Uint8Array): boolean {
  text.reserve(3 * sent.length + SLACK, 0);
  const { bytes } = text;
  if (!isUtf8(sent) || !respell(sent, bytes) || !isUtf8(bytes.subarray(0, starts[count]))) return false;
  resetNames();
  for (let field = 0; field < count; field++) {
    const start = starts[field]!;
    if (!addName(bytes, start, nameEnds[field]!) || namesOtherCharset(field)) return false;
    entries[field * ENTRY_CELLS + ROW] = field;
    entries[field * ENTRY_CELLS + UNREAD] = start;
  }
  sortByName(entries, count * ENTRY_CELLS, readKeys);
  return true;
}

/** Writes the sorted fields, leaving `spare` bytes of room, and returns the offset of their end. */
export function writeFields(target: ScratchBytes, offset: number, spare: number): number {
  target.reserve(offset + starts[count]! + spare + SLACK, offset);
  let end = offset;
  for (let place = 0; place < count; place++) {
    const field = entries[place * ENTRY_CELLS + ROW]!;
    const length = starts[field + 1]! - starts[field]!;
    copyBytes(text, starts[field]!, target, end, length);
    end += length;
  }
  return end - 1;
}

/** The indexes of the fields, in sorted order. */
export function fieldOrder(): number[] {
  const order: number[] = [];
  for (let place = 0; place < count; place++) order.push(entries[place * ENTRY_CELLS + ROW]!);
  return order;
}

export function releaseFields(): void {
  text.release();
  releaseNames();
}

/** False if the form is malformed or has too many fields, or if parsers disagree on where its fields start and end. */
function respell(sent: Uint8Array, to: Uint8Array): boolean {
  const { length } = sent;
  let end = 0;
  let nameEnd = -1;
  count = 0;
  for (let at = 0; at <= length; at++) {
    let byte = at < length ? sent[at]! : AMPERSAND;
    let written = IF_BARE[byte]!;
    if (written !== 0) {
      to[end++] = written;
      continue;
    }
    if (byte === PERCENT) {
      if (at + 2 >= length) return false;
      byte = (HEX_VALUES[sent[++at]!]! << 4) | HEX_VALUES[sent[++at]!]!;
      if (byte < 0) return false;
      written = IF_ESCAPED[byte]!;
    } else if (byte === AMPERSAND) {
      if (count === MAX_FIELDS) return false;
      nameEnds[count++] = nameEnd < 0 ? end : nameEnd;
      starts[count] = end + 1;
      nameEnd = -1;
      written = byte;
    } else if (byte === EQUALS && nameEnd < 0) {
      nameEnd = end;
      written = byte;
    } else if (byte !== EQUALS || to[end - 1] === CLOSING_BRACKET) {
      // A bare ";" can separate fields. qs ends a name at "]=", even if another "=" comes before it.
      return false;
    }
    if (written !== 0) to[end++] = written;
    else {
      to[end++] = PERCENT;
      to[end++] = HEX_DIGITS[byte >> 4]!;
      to[end++] = HEX_DIGITS[byte & 15]!;
    }
  }
  return true;
}

function namesOtherCharset(field: number): boolean {
  const start = starts[field]!;
  const first = text.bytes[start];
  const length = nameEnds[field]! - start;
  const mayBeOne = (first === 0x75 && length === 'utf8'.length) || (first === 0x5f && length === '_charset_'.length);
  return mayBeOne && OTHER_CHARSET.test(text.bytes.toString('latin1', start, starts[field + 1]! - 1));
}

/** Names sort by their bytes, none of which is zero. */
function readKeys(cells: Int32Array, start: number, end: number): number {
  const { words } = text;
  let differing = 0;
  for (let entry = start; entry < end; entry += ENTRY_CELLS) {
    const at = cells[entry + UNREAD]!;
    const left = nameEnds[cells[entry + ROW]!]! - at;
    cells[entry + KEY] = words.getInt32(at) & (left < 4 ? ~(-1 >>> (8 * left)) : -1);
    cells[entry + UNREAD] = at + 4;
    differing |= cells[entry + KEY]! ^ cells[start + KEY]!;
  }
  return differing;
}
