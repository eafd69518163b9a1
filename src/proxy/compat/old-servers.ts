// Lets undici read responses that real servers send and that it would mishandle. It has no options for them, so this
// file patches its parser (lib/dispatcher/client-h1.js). test/http/old-servers.test.js and early-responses.test.js test
// each case.
import type { Socket } from 'node:net';

interface Parser {
  readonly llhttp: Record<string, ((parser: number, isOn: 1) => void) | undefined>;
  readonly ptr: number;
  readonly headers: Buffer[];
  readonly timeout: { refresh(): void } | null;
  statusCode: number;
  contentLength: number;
  onHeadersComplete(status: number, isUpgrade: boolean, mayKeepAlive: boolean): number;
  onMessageBegin(): number;
  onMessageComplete(): number;
}

const MEMBERS =
  'llhttp ptr headers timeout statusCode contentLength onHeadersComplete onMessageBegin onMessageComplete'.split(' ');
/**
 * These allow lines that end in a bare LF, padded chunk sizes, and a response after `HTTP/1.0 100`. None of them makes
 * a response's end ambiguous.
 */
const LENIENCIES = ['optional_cr_before_lf', 'spaces_after_chunk_size', 'keep_alive'];
/** What llhttp's callbacks return. */
const GO_ON = 0;
const NO_BODY = 1;
const STOP = -1;
const NO_LENGTH = -1;
const UPLOAD_STALL_MS = 2000;

/** Options for undici that choose the parser that this file patches, whatever UNDICI_USE_MILO says. */
export const PATCHED_PARSER = { useMilo: false } as const;

/** Call it once undici has the socket. False, with nothing changed, if undici's parser is not as this expects. */
export function acceptOldServers(socket: Socket): boolean {
  const slots = Object.getOwnPropertySymbols(socket);
  const [parserSlot, writingSlot] = ['parser', 'writing'].map((name) =>
    slots.find((slot) => slot.description === name),
  );
  const parser: Parser | undefined = parserSlot && Reflect.get(socket, parserSlot);
  if (!parser || !writingSlot || !MEMBERS.every((member) => member in parser)) return false;
  const leniencies = LENIENCIES.map((name) => parser.llhttp[`llhttp_set_lenient_${name}`]);
  if (leniencies.includes(undefined)) return false;
  const onHeadersComplete = parser.onHeadersComplete.bind(parser);
  const isUploading = (): boolean => socket.writableLength > 0 || Reflect.get(socket, writingSlot);
  for (const setLenient of leniencies) setLenient!(parser.ptr, 1);

  parser.onHeadersComplete = (status, isUpgrade, mayKeepAlive) => {
    // undici's wait for the head would run on, but an upstream that sends 102 Processing is not silent.
    if (status < 200) parser.timeout?.refresh();
    // RFC 9110 section 15.2: a client must accept a 1xx that it did not expect. Old IIS sends a 100 on every POST.
    if (status === 100) {
      parser.statusCode = status;
      return NO_BODY;
    }
    if (status < 200) return onHeadersComplete(status, isUpgrade, mayKeepAlive);
    if (parser.contentLength !== NO_LENGTH) parser.contentLength = lengthIn(parser.headers);
    const isEarly = isUploading();
    if (isEarly && status < 300) completeAfterUpload(parser, socket, isUploading);
    // The rest of an upload would be taken for part of the next request.
    return onHeadersComplete(status, isUpgrade, mayKeepAlive && !isEarly);
  };
  return true;
}

/** undici takes spaces after a length for more digits, and then refuses the body. llhttp has checked the value. */
function lengthIn(headers: Buffer[]): number {
  const isLength = (text: Buffer, index: number): boolean =>
    index % 2 === 0 && text.length === 14 && text.toString('latin1').toLowerCase() === 'content-length';
  return Number(headers[headers.findIndex(isLength) + 1]!.toString('latin1'));
}

/**
 * undici drops an upload when its response ends. An upstream that responds first and reads afterwards needs the whole
 * upload.
 */
function completeAfterUpload(parser: Parser, socket: Socket, isUploading: () => boolean): void {
  const onMessageComplete = parser.onMessageComplete.bind(parser);
  parser.onMessageComplete = () => {
    if (!isUploading() || socket.readableEnded || socket.destroyed) return onMessageComplete();
    const complete = (): void => {
      clearInterval(poll);
      socket.off('timeout', complete).off('end', complete).off('error', complete);
      try {
        onMessageComplete();
      } catch {
        // The request was aborted in the meantime, and its handler has been told.
        socket.destroy();
      }
    };
    const poll = setInterval(() => isUploading() || complete(), 5);
    socket.setTimeout(UPLOAD_STALL_MS, complete).prependListener('end', complete).prependListener('error', complete);
    parser.onMessageBegin = () => {
      complete();
      return STOP;
    };
    return GO_ON;
  };
}
