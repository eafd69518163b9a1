// The canonical form of a form or a query, worked out the slow way by the steps in docs/fingerprint.md.
// A character is a byte.
import { isUtf8 } from 'node:buffer';

const RUN = String.raw`[^[\].+,"' \x00-\x1f\x7f]+`;
const WORD = String.raw`${RUN}(?:(?:\.| +)${RUN})*`;
const PLAIN = new RegExp(String.raw`^(?![?{<]|\xef\xbb\xbf)${WORD}(?:\[${WORD}\]){0,32}$`);

const bytesOf = (text) => Buffer.from(text, 'latin1');
const isControl = (character) => character < ' ' || character === '\x7f';
const decoded = (text) => unescape(text.replaceAll('+', ' '));

function respelled(text) {
  return text.replace(/%..|[^,]/gs, (token) => {
    const character = decoded(token);
    if (!isControl(character) && !'%&+,;='.includes(character)) return character === ' ' ? '+' : character;
    return `%${bytesOf(character).toString('hex').toUpperCase()}`;
  });
}

function parse(sent) {
  const [, name, value] = /^([^=]*)(?:=(.*))?$/s.exec(sent);
  const spelling = respelled(name) + (value === undefined ? '' : `=${respelled(value)}`);
  return { sent, name: respelled(name), value, spelling };
}

function isReadable({ sent, name, value }) {
  if (/%(?![\da-f]{2})|;/i.test(sent) || sent.split('').some(isControl) || /(\]|%5d)=/i.test(value ?? '')) return false;
  if (!isUtf8(bytesOf(sent)) || !isUtf8(bytesOf(decoded(sent)))) return false;
  if (value !== undefined && name === 'utf8' && decoded(value) !== '\xe2\x9c\x93') return false;
  if (value !== undefined && name === '_charset_' && !['utf-8', 'UTF-8'].includes(decoded(value))) return false;
  return name.length <= 256 && PLAIN.test(decoded(name));
}

function haveCollision(names) {
  const flat = (path) => path.replace(/[[.+]/g, '_');
  const paths = [...new Set(names)].map((name) => {
    const folded = bytesOf(name).toString().toLowerCase().toUpperCase();
    return folded.replace(/\[0+(?=\d)/g, '[').replaceAll(']', '');
  });
  const keys = new Set(paths.map(flat));
  const parents = paths.flatMap((path) => Array.from(path.matchAll(/[[.]/g), ({ index }) => path.slice(0, index)));
  return keys.size < paths.length || parents.some((parent) => keys.has(flat(parent)));
}

/** `place` is `form` or `query`. */
export function expectedFields(text, place) {
  const fields = text.split('&').map(parse);
  if (fields.length > 1000 || (place === 'query' && text.includes('#'))) return text;
  if (!fields.every(isReadable) || haveCollision(fields.map(({ name }) => name))) return text;
  fields.sort((a, b) => Buffer.compare(bytesOf(a.name), bytesOf(b.name)));
  return fields.map(({ sent, spelling }) => (place === 'form' ? spelling : sent)).join('&');
}
