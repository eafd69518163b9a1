// Node stops parsing at the end of a request that offers an upgrade, even if the offer is declined, and drops the rest
// of that read. A pipelined request would be lost, and its body could be taken for the next request. Node also hides
// errors in the offer's body. test/http/framing.test.js tests both.
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';

/** The number of bytes that were parsed, or the reason why they could not be. */
type Parsed = number | Error;

interface Parser {
  [slot: number]: (parsed: Parsed) => void;
  readonly constructor: { readonly kOnExecute?: number; readonly prototype: Parser };
  readonly socket: Socket;
  execute(chunk: Buffer): Parsed;
  getCurrentBuffer(): Buffer;
}

/** The declined offer whose end the parser has not passed yet. */
const offers = new WeakMap<Socket, IncomingMessage>();

export function noteDeclinedOffer(req: IncomingMessage): void {
  offers.set(req.socket, req);
}

/** Call it once Node's server has the socket. It changes nothing if Node's parser is not as this expects. */
export function parsePastOffers(socket: Socket): void {
  const { parser } = socket as { parser?: Parser };
  const slot = parser?.constructor.kOnExecute;
  const onExecute = slot === undefined ? undefined : parser![slot];
  if (!onExecute || !parser?.getCurrentBuffer) return;
  // Node parses a read either in `execute`, or natively before it calls this slot.
  parser.execute = execute;
  parser[slot!] = (parsed) =>
    onExecute(offers.has(socket) ? parseRest(parser, parser.getCurrentBuffer(), parsed) : parsed);
}

/** Node reuses parsers, so this refers to no connection. */
function execute(this: Parser, chunk: Buffer): Parsed {
  return parseRest(this, chunk, this.constructor.prototype.execute.call(this, chunk));
}

function parseRest(parser: Parser, chunk: Buffer, first: Parsed): Parsed {
  const { socket } = parser;
  let parsed = first;
  while (typeof parsed === 'number' && offers.has(socket) && !socket.destroyed) {
    const isWhole = offers.get(socket)!.complete;
    if (isWhole) offers.delete(socket);
    if (parsed === chunk.length) break;
    if (!isWhole) return Object.assign(new Error('Parse Error'), { reason: 'Invalid chunked body' });
    const more = parser.constructor.prototype.execute.call(parser, chunk.subarray(parsed));
    parsed = typeof more === 'number' ? parsed + more : more;
  }
  return parsed;
}
