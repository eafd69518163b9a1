/**
 * Lays out the bytes that are hashed: version, method, target, body and headers, each followed by 0x1F. Only the body
 * can hold that byte, so two different requests never produce the same frame.
 */
import { isAscii } from 'node:buffer';
import { createHash, hash } from 'node:crypto';
import canonicalize from 'canonicalize';
import { CODING_NAMES, decodeBody } from './codings.js';
import { ScratchBytes } from './common/scratch.js';
import { checkValue, formatChecks } from './compare.js';
import { type ContentType, parseContentType } from './content-type.js';
import { canonicalTarget, compileIgnoredFields, countedForm } from './form.js';
import { readFields, releaseFields, writeFields } from './form-fields.js';
import { decodeCall, isGrpcType } from './grpc.js';
import { readJson, releaseJson, streamCanonical, writeCanonical } from './json/pass.js';
import { compileIgnored } from './json/pointers.js';
import { digestPieces } from './multipart.js';
import { createHeaderPicker, type FingerprintRequest } from './request.js';
import { completeRules, type Rules } from './rules.js';

export interface Fingerprint {
  /** SHA-256, as 64 hex digits. */
  digest: string;
  /** Twelve characters from which `differs` tells the part in which two requests differ. */
  checks: string;
}

export type Fingerprinter = (request: FingerprintRequest) => Fingerprint;

/** What differs between releases. A stored record is compared by the algorithm that it was made with. */
export interface Algorithm {
  /** The headers that always count. */
  readonly headers: readonly string[];
  /** The content codings that are undone. */
  readonly codings: readonly string[];
  /** Whether queries and forms are read as fields, not as bytes. */
  readonly readsFields: boolean;
}

/** Not Node's own type, so that the published types need no others. */
interface Hasher {
  update(part: Uint8Array): unknown;
}

interface Frame {
  /** Valid only until the next frame is made. */
  bytes: Uint8Array;
  checks: string;
}

const SEPARATOR = 0x1f;
const LARGE_BODY = 512 * 1024;

/** A change to this, or to any canonical form, needs a new mark in src/core/record/rule-set.ts. */
const CURRENT: Algorithm = {
  headers: [
    'content-type',
    'content-range',
    'if-match',
    'if-none-match',
    'prefer',
    'soapaction',
    'x-amz-target',
    'x-http-method-override',
  ],
  codings: CODING_NAMES,
  readsFields: true,
};

const frame = new ScratchBytes();

export function compileFingerprinter(rules: Partial<Rules>, algorithm = CURRENT): Fingerprinter {
  const frameOf = createFramer(rules, algorithm);
  return (request) => {
    const hasher = request.body?.length > LARGE_BODY ? createHash('sha256') : undefined;
    const { bytes, checks } = frameOf(request, hasher);
    return { digest: hasher?.update(bytes).digest('hex') ?? hash('sha256', bytes, 'hex'), checks };
  };
}

/** With a `hasher`, canonical JSON and what precedes it go straight there, and the frame holds only the rest. */
export function createFramer(
  given: Partial<Rules>,
  algorithm = CURRENT,
): (request: FingerprintRequest, hasher?: Hasher) => Frame {
  const rules = completeRules(given);
  const readsFields = algorithm.readsFields && rules.body !== 'raw';
  const ignoredFields = compileIgnoredFields(rules.ignoreFields);
  const version = Buffer.from(rules.version).toString('latin1');
  const ignored = compileIgnored(rules.ignore);
  const hashed = [...new Set([...algorithm.headers, ...rules.headers.map((name) => name.toLowerCase())])].sort();
  const picked = [...new Set([...hashed, 'content-encoding', 'grpc-encoding'])];
  const pickHeaders = createHeaderPicker(picked);
  const typeAt = picked.indexOf('content-type');
  const encodingAt = picked.indexOf('content-encoding');
  const grpcEncodingAt = picked.indexOf('grpc-encoding');

  // A route's clients nearly all send the same content type, so the last one is remembered.
  let lastTypeValue: string | undefined;
  let type: ContentType = parseContentType('');
  let typeMember = '';

  function headersObject(values: (string | undefined)[]): string {
    let members = '';
    for (let at = 0; at < hashed.length; at++) {
      if (values[at] === undefined) continue;
      const member = at === typeAt ? typeMember : `"${hashed[at]}":${canonicalize(values[at])}`;
      members = members === '' ? member : `${members},${member}`;
    }
    return members;
  }

  function decoded(body: Uint8Array, encoding?: string, grpcEncoding?: string): Uint8Array | undefined {
    if (encoding !== undefined) return decodeBody(body, encoding, rules.maxBody, algorithm.codings);
    const isCall = grpcEncoding !== undefined && isGrpcType(type.normal);
    return isCall ? decodeCall(body, grpcEncoding, rules.maxBody, algorithm.codings) : body;
  }

  function writeBody(
    received: Uint8Array,
    values: (string | undefined)[],
    start: number,
    spare: number,
    hasher: Hasher | undefined,
  ): number | 'hashed' {
    if (rules.body === 'none') return writeBytes(received.subarray(0, 0), start, spare);
    if (rules.body === 'raw') return writeBytes(received, start, spare);
    const body = decoded(received, values[encodingAt], values[grpcEncodingAt]) ?? received;
    if (type.kind === 'multipart') return writeBytes(digestPieces(body, type.boundary), start, spare);
    if (type.kind === 'form-data') return writeBytes(digestPieces(body, type.boundary, ignoredFields), start, spare);
    if (type.kind === 'form' && readsFields) {
      const form = countedForm(body, ignoredFields);
      const isReadable = form !== undefined && !type.otherCharset && readFields(form);
      const end = isReadable ? writeFields(frame, start, spare) : writeBytes(form ?? body, start, spare);
      releaseFields();
      return end;
    }
    if (type.kind === 'json') {
      const isValid = readJson(body, ignored, 'canonical form') === undefined;
      if (isValid && hasher && !type.otherCharset) {
        hasher.update(frame.bytes.subarray(0, start));
        streamCanonical((part) => hasher.update(part));
        releaseJson();
        frame.reserve(start + spare, start);
        return 'hashed';
      }
      const end = isValid ? writeCanonical(frame, start, spare) : -1;
      releaseJson();
      // Under another charset, the escape \u00e9 and the bytes C3 A9 are different text.
      if (end >= 0 && (!type.otherCharset || isAscii(frame.bytes.subarray(start, end)))) return end;
    }
    return writeBytes(body, start, spare);
  }

  return ({ method, target, headers, body }, hasher) => {
    if (!(body instanceof Uint8Array))
      throw new TypeError('The body must be the bytes that are sent, not a parsed value');
    const values = pickHeaders(headers);
    if (values[typeAt] !== lastTypeValue) {
      const parsed = parseContentType(values[typeAt] ?? '');
      // This can throw, so it runs before the remembered values change.
      typeMember = `"content-type":${canonicalize(parsed.normal)}`;
      type = parsed;
      lastTypeValue = values[typeAt];
    }
    const members = headersObject(values);

    frame.reserve(version.length + method.length + target.length + 3, 0);
    const methodStart = writeText(version, 0, SEPARATOR, 'version');
    const targetStart = writeText(method, methodStart, SEPARATOR, 'method');
    const bodyStart = writeText(
      readsFields ? canonicalTarget(target, ignoredFields) : target,
      targetStart,
      SEPARATOR,
      'target',
    );
    const written = writeBody(body, values, bodyStart, members.length + 4, hasher);
    const first = written === 'hashed' ? bodyStart : 0;
    const bodyEnd = written === 'hashed' ? bodyStart : written;
    const bytes = frame.bytes;
    bytes[bodyEnd] = SEPARATOR;
    bytes[bodyEnd + 1] = 0x7b;
    const headersEnd = writeText(members, bodyEnd + 2, 0x7d, 'headers');
    bytes[headersEnd] = SEPARATOR;

    const made = {
      bytes: new Uint8Array(frame.words.buffer, first, headersEnd + 1 - first),
      checks: formatChecks(
        checkValue(bytes, methodStart, targetStart - 1),
        checkValue(bytes, targetStart, bodyStart - 1),
        checkValue(bytes, bodyEnd + 1, headersEnd),
      ),
    };
    frame.release();
    return made;
  };
}

/** Writes one byte for each character, then `last`. */
function writeText(text: string, start: number, last: number, part: string): number {
  const bytes = frame.bytes;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 0xff || code === SEPARATOR) {
      throw new TypeError(`HTTP cannot carry a character in the ${part}: give the bytes sent, one character each`);
    }
    bytes[start + at] = code;
  }
  bytes[start + text.length] = last;
  return start + text.length + 1;
}

function writeBytes(bytes: Uint8Array, start: number, spare: number): number {
  frame.reserve(start + bytes.length + spare, start);
  frame.bytes.set(bytes, start);
  return start + bytes.length;
}
