// What the JSON pass should say about a body, worked out the slow way: JSON.parse decides what is valid, BigInt which
// numbers are exact, and canonicalize how each scalar is spelled.
import { isUtf8 } from 'node:buffer';
import canonicalize from 'canonicalize';
import { ScratchBytes } from '../../dist/fingerprint/common/scratch.js';
import { readJson, releaseJson, writeCanonical } from '../../dist/fingerprint/json/pass.js';
import { compileIgnored } from '../../dist/fingerprint/json/pointers.js';

const output = new ScratchBytes();

/** The canonical text according to the pass, or undefined if it refuses the body. */
export function actualJson(body, ignore = []) {
  const fault = readJson(Buffer.from(body), compileIgnored(ignore), 'canonical form');
  const end = fault ? 0 : writeCanonical(output, 0, 0);
  releaseJson();
  return fault ? undefined : output.bytes.toString('utf8', 0, end);
}

/** The canonical text that is right, or undefined if the body has none. */
export function expectedJson(body, ignore = []) {
  const bytes = Buffer.from(body);
  if (!isUtf8(bytes)) return undefined;
  try {
    JSON.parse(bytes.toString());
  } catch {
    return undefined;
  }
  const tokens = bytes.toString().match(/"(?:[^"\\]|\\.)*"|[[\]{}]|[^\s"[\]{},:]+/gs);
  let at = 0;
  let faithful = true;

  function value(pointer, depth) {
    const token = tokens[at++];
    if (token === '{' || token === '[') {
      if (depth >= 256) faithful = false;
      return token === '{' ? object(pointer, depth + 1) : array(pointer, depth + 1);
    }
    const scalar = JSON.parse(token);
    if (typeof scalar === 'number') return exactNumber(token);
    if (typeof scalar !== 'string' || scalar.isWellFormed()) return canonicalize(scalar);
    faithful = false;
    return token;
  }

  function array(pointer, depth) {
    const elements = [];
    while (tokens[at] !== ']') elements.push(value(`${pointer}/${elements.length}`, depth));
    at++;
    return `[${elements.join()}]`;
  }

  function object(pointer, depth) {
    const members = new Map();
    while (tokens[at] !== '}') {
      const spelled = value(pointer, depth);
      const name = JSON.parse(spelled);
      if (members.has(name)) faithful = false;
      const path = `${pointer}/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`;
      const member = `${spelled}:${value(path, depth)}`;
      members.set(name, ignore.includes(path) ? '' : member);
    }
    at++;
    const names = [...members.keys()].sort((a, b) => (a < b ? -1 : 1));
    return `{${names.flatMap((name) => members.get(name) || []).join()}}`;
  }

  const text = value('', 0);
  return faithful ? text : undefined;
}

function exactNumber(written) {
  if (!Number.isFinite(Number(written))) return written;
  const spelling = canonicalize(Number(written));
  return decimal(spelling) === decimal(written) ? spelling : written;
}

function decimal(number) {
  const [, whole, fraction = '', exponent = '0'] = /^(-?\d+)(?:\.(\d+))?(?:e\+?(-?\d+))?$/i.exec(number);
  let digits = BigInt(whole + fraction);
  let power = BigInt(exponent) - BigInt(fraction.length);
  if (digits === 0n) return '0';
  for (; digits % 10n === 0n; digits /= 10n) power++;
  return `${digits}e${power}`;
}
