// Decompresses a stored gRPC response for a client that does not accept its compression.
import { PREFIX_BYTES, plainPrefix } from '../../fingerprint/grpc.js';
import { streamDecoded } from '../message/decoding.js';

/** Yields each message with its prefix. Throws if the body is not a sequence of whole messages. */
function* framesIn(body: Buffer): Generator<Buffer> {
  for (let at = 0; at < body.length;) {
    const end = at + PREFIX_BYTES + body.readUInt32BE(at + 1);
    if (end > body.length || body[at]! > 1) throw new RangeError('the body is not a sequence of gRPC messages');
    yield body.subarray(at, end);
    at = end;
  }
}

/** A message's length must be sent before it, so each message is decoded twice instead of being held in memory. */
export async function* streamDecodedMessages(body: Buffer, encoding: string): AsyncGenerator<Buffer> {
  for (const frame of framesIn(body)) {
    if (frame[0] === 0) {
      yield frame;
      continue;
    }
    const message = frame.subarray(PREFIX_BYTES);
    let length = 0;
    for await (const chunk of streamDecoded(message, encoding)) length += chunk.length;
    yield plainPrefix(length);
    yield* streamDecoded(message, encoding);
  }
}
