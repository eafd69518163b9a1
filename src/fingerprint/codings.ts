import type { Transform } from 'node:stream';
import zlib from 'node:zlib';

/** Data is undecodable if it is damaged, is followed by other bytes, or outgrows its limit. */
type Decoded = Uint8Array | 'cut short' | 'undecodable';

interface Coding {
  decodeSync(bytes: Uint8Array, options: object): unknown;
  stream(): Transform;
  /** A stream keeps up to 2 to the power of this many bytes of its output. */
  readonly windowBits: number;
  /** A stream may fill that window before it gives any output. */
  readonly decodesAhead?: true;
}

/** What a zlib decoder returns under `info: true`, which Node's types do not describe. */
interface ZlibInfo {
  buffer: Uint8Array;
  engine: { bytesWritten: number };
}

/** This is Brotli's largest window, and twice what RFC 9659 allows zstd in HTTP. */
const LARGE_WINDOW_BITS = 24;

/** A stream that decodes ahead gives its output in pieces of this size, so that the first shows whether it is large. */
const AHEAD_CHUNK_BYTES = 256 * 1024;

const GZIP: Coding = { decodeSync: zlib.gunzipSync, stream: zlib.createGunzip, windowBits: 15 };
const BROTLI: Coding = {
  decodeSync: zlib.brotliDecompressSync,
  stream: () => zlib.createBrotliDecompress({ chunkSize: AHEAD_CHUNK_BYTES }),
  windowBits: LARGE_WINDOW_BITS,
  decodesAhead: true,
};
const ZSTD: Coding = {
  // Without this option, the first bytes of one more frame would be read and ignored.
  decodeSync: (bytes, options) => zlib.zstdDecompressSync(bytes, { ...options, rejectGarbageAfterEnd: true }),
  stream: () => zlib.createZstdDecompress({ params: { [zlib.constants.ZSTD_d_windowLogMax]: LARGE_WINDOW_BITS } }),
  windowBits: LARGE_WINDOW_BITS,
};

const CODINGS = new Map<string, Coding>([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  ['deflate', { decodeSync: zlib.inflateSync, stream: zlib.createInflate, windowBits: 15 }],
  ['br', BROTLI],
  ['zstd', ZSTD],
]);

export const CODING_NAMES: readonly string[] = [...CODINGS.keys()];

/** Each coding may cost a whole `maxBody` of work, so a header must not be able to ask for thousands. */
const MAX_CODINGS = 3;

/** The streams that undo a Content-Encoding, in the order to pipe through, or undefined if it cannot be undone. */
export function decodingStreams(contentEncoding: string): Transform[] | undefined {
  return codingsToUndo(contentEncoding, CODING_NAMES)?.map((coding) => coding.stream());
}

/** Tells how many bytes of history those streams may keep in memory, once they have given so much output. */
export function historyMeter(contentEncoding: string): (outputBytes: number) => number {
  const codings = codingsToUndo(contentEncoding, CODING_NAMES) ?? [];
  const most = codings.reduce((sum, { windowBits }) => sum + 2 ** windowBits, 0);
  const fullAt = codings.some(({ decodesAhead }) => decodesAhead) ? AHEAD_CHUNK_BYTES : most;
  return (outputBytes) => (outputBytes < fullAt ? outputBytes : most);
}

/** The body without its codings, or undefined if one is not `known`, the data is damaged or it outgrows `maxBytes`. */
export function decodeBody(
  body: Uint8Array,
  contentEncoding: string,
  maxBytes: number,
  known = CODING_NAMES,
): Uint8Array | undefined {
  const decoded = undo(body, codingsToUndo(contentEncoding, known), maxBytes);
  return typeof decoded === 'string' ? undefined : decoded;
}

/**
 * Whether a compressed body stops before its end, as an empty one does. False for an unknown coding, for damaged data,
 * and if `maxBytes` are decoded before that is known.
 */
export function isCutShort(body: Uint8Array, contentEncoding: string, maxBytes: number): boolean {
  return undo(body, codingsToUndo(contentEncoding, CODING_NAMES), maxBytes) === 'cut short';
}

function undo(body: Uint8Array, codings: Coding[] | undefined, maxBytes: number): Decoded {
  const step = (bytes: Decoded, coding: Coding): Decoded =>
    typeof bytes === 'string' ? bytes : decode(coding, bytes, maxBytes);
  return codings?.reduce(step, body) ?? 'undecodable';
}

function decode(coding: Coding, bytes: Uint8Array, maxBytes: number): Decoded {
  try {
    const options = { maxOutputLength: Math.min(maxBytes, 2 ** 32), info: true };
    const { buffer, engine } = coding.decodeSync(bytes, options) as ZlibInfo;
    // zlib ignores what follows the end of a stream. An upstream might not.
    return engine.bytesWritten === bytes.length ? buffer : 'undecodable';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'Z_BUF_ERROR' ? 'cut short' : 'undecodable';
  }
}

function codingsToUndo(contentEncoding: string, known: readonly string[]): Coding[] | undefined {
  const names = contentEncoding
    .toLowerCase()
    .split(/[, \t]+/)
    .filter((name) => name !== '' && name !== 'identity');
  if (names.length > MAX_CODINGS || !names.every((name) => known.includes(name))) return undefined;
  return names.map((name) => CODINGS.get(name)!).reverse();
}
