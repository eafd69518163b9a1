import { PassThrough, pipeline, Readable } from 'node:stream';
import { decodingStreams, historyBytesOf } from '../../fingerprint/codings.js';

const MIB = 1024 * 1024;
/** A decoder keeps its recent output for as long as its client takes to read. A small stream always has room. */
const MAX_HISTORY_BYTES = 64 * MIB;
const SMALL_HISTORY_BYTES = MIB / 8;

let allHistoryBytes = 0;

/** Yields the decoded bytes piece by piece. Throws if a coding is not known, the data is damaged or there is no room. */
export async function* streamDecoded(bytes: Buffer, codings: string): AsyncGenerator<Buffer> {
  const decoders = decodingStreams(codings);
  if (!decoders) throw new Error('the coding is not known');
  const decoded = new PassThrough();
  // An error destroys the last stream too, and is thrown from there.
  pipeline([Readable.from([bytes]), ...decoders, decoded], () => {});
  const mostHistory = historyBytesOf(codings);
  let history = 0;
  try {
    for await (const chunk of decoded as AsyncIterable<Buffer>) {
      const growth = Math.min(chunk.length, mostHistory - history);
      history += growth;
      allHistoryBytes += growth;
      if (growth > 0 && history > SMALL_HISTORY_BYTES && allHistoryBytes > MAX_HISTORY_BYTES)
        throw new Error('too many large responses are being decoded');
      yield chunk;
    }
  } finally {
    allHistoryBytes -= history;
  }
}
