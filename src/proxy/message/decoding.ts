import { PassThrough, pipeline, Readable } from 'node:stream';
import { decodingStreams, historyMeter } from '../../fingerprint/codings.js';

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
  const historyAfter = historyMeter(codings);
  let output = 0;
  let history = 0;
  let refused: Buffer | undefined;
  try {
    for await (const chunk of decoded as AsyncIterable<Buffer>) {
      output += chunk.length;
      const growth = historyAfter(output) - history;
      history += growth;
      allHistoryBytes += growth;
      if (growth > 0 && history > SMALL_HISTORY_BYTES && allHistoryBytes > MAX_HISTORY_BYTES) {
        refused = chunk;
        break;
      }
      yield chunk;
    }
  } finally {
    allHistoryBytes -= history;
  }
  if (!refused) return;
  // The decoders are gone by now. A replay that has begun is cut off and can be retried, and is not sent undecoded.
  yield refused.subarray(0, 1);
  throw new Error('too many large responses are being decoded');
}
