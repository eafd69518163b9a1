// One request on one stream of an HTTP/2 connection to the upstream.
import { type ClientHttp2Session, type ClientHttp2Stream, constants, type IncomingHttpStatusHeader } from 'node:http2';
import { addAbortSignal, Readable } from 'node:stream';
import { type HeaderList, headerValue, without } from '../../core/message/headers.js';
import { endOnlyWhenWhole } from '../compat/stream-end.js';
import { releaseListeners } from '../compat/stream-release.js';
import { setStreamTimeout } from '../compat/stream-timeout.js';
import { sendBlock, valuesByName } from '../message/http2-headers.js';
import { Call, Refusal } from './transport.js';

const { NGHTTP2_FLAG_END_STREAM, NGHTTP2_REFUSED_STREAM } = constants;
/** A header line counts as this many bytes besides its text. RFC 9113 section 6.5.2. */
const LINE_OVERHEAD = 32;
const UPLOAD_STALL_MS = 2000;

/** What a call needs of its connection. */
export interface Http2Connection {
  readonly session: ClientHttp2Session;
  readonly goaway: { readonly code: number; readonly lastStreamId: number } | undefined;
  onStreamOpened(stream: ClientHttp2Stream): void;
  onStreamCancelled(): void;
}

type HeadListener = (headers: IncomingHttpStatusHeader, flags: number, rawHeaders?: HeaderList) => void;

export class Http2Call extends Call {
  readonly isHttp2 = true;
  #connection: Http2Connection | undefined;
  #stream: ClientHttp2Stream | undefined;
  #error: Error | undefined;
  #status = 0;
  #hasEndMark = false;

  /** Sends the request. The connection must have room for a stream, so that the request does not wait in a queue. */
  start(connection: Http2Connection): void {
    try {
      const { method, path, headers, body, trailers, headersTimeout } = this.request;
      const pseudo = pseudoHeadersOf(method, path, headers);
      const lines = without(headers, (name) => name === 'host');
      refuseIfTooLarge(pseudo.concat(lines), connection.session);
      if (!this.mayStart()) return;
      const waitForTrailers = body instanceof Readable || trailers !== undefined;
      const options = { waitForTrailers, endStream: !waitForTrailers && !body?.length };
      const stream = sendBlock(pseudo, lines, (block) => connection.session.request(block, options));
      this.#connection = connection;
      this.#stream = stream;
      connection.onStreamOpened(stream);
      this.#listen(stream);
      if (headersTimeout > 0) setStreamTimeout(stream, headersTimeout);
      if (body instanceof Readable) body.pipe(stream);
      else if (!options.endStream) stream.end(body ?? undefined);
    } catch (error) {
      this.abort(this.#stream ? (error as Error) : new Refusal((error as Error).message));
    }
  }

  protected cancel(): void {
    const stream = this.#stream;
    if (!stream || stream.destroyed) return;
    if (!stream.closed) this.#connection!.onStreamCancelled();
    if (this.request.body instanceof Readable) this.request.body.unpipe(stream);
    // An abort resets the stream with CANCEL, where `close` would first end the request as if it were whole.
    // Node 26 crashes if a stream that awaits trailers is destroyed while its connection is being read.
    setImmediate(() => addAbortSignal(AbortSignal.abort(), stream));
  }

  #listen(stream: ClientHttp2Stream): void {
    const onHead: HeadListener = (headers, flags, rawHeaders) => {
      const status = headers[':status'] ?? 0;
      this.#status = status;
      // The status is the only pseudo-header, and comes first.
      this.onHead(status, '', rawHeaders!.slice(2));
      if (status < 200) return;
      this.readBody(stream);
      // The response is completed at once, so that a head that ends the stream also ends the client's stream.
      if (flags & NGHTTP2_FLAG_END_STREAM) this.#onResponseComplete(stream);
      else stream.on('end', () => this.#onResponseComplete(stream));
    };
    const onTrailers: HeadListener = (_trailers, _flags, rawTrailers) => {
      this.rawTrailers = rawTrailers!;
    };
    endOnlyWhenWhole(stream, () => {
      this.#hasEndMark = true;
    });
    stream.on('headers', onHead).on('response', onHead).on('trailers', onTrailers);
    stream.on('wantTrailers', () => this.#sendTrailers(stream));
    stream.on('timeout', () => (this.#isResponseRead(stream) ? this.cancel() : this.onSilence()));
    stream.on('error', (error) => {
      this.#error = error;
    });
    stream.on('close', () => {
      releaseListeners(stream);
      if (this.#isResponseRead(stream)) this.onEnd();
      else this.abort(this.#failure(stream));
    });
  }

  #sendTrailers(stream: ClientHttp2Stream): void {
    try {
      sendBlock([], this.request.trailers?.() ?? [], (block) => stream.sendTrailers(valuesByName(block)));
    } catch (error) {
      this.abort(error as Error);
    }
  }

  #isResponseRead(stream: ClientHttp2Stream): boolean {
    return this.#hasEndMark && this.#status >= 200 && stream.readableLength === 0;
  }

  /**
   * An upstream may respond with a success first and read afterwards, so the upload goes on. A gRPC status ends the
   * whole call.
   */
  #onResponseComplete(stream: ClientHttp2Stream): void {
    if (stream.closed || stream.writableFinished) {
      this.onEnd();
      return;
    }
    const hasGrpcStatus = headerValue(this.rawTrailers ?? this.rawHeaders!, 'grpc-status') !== undefined;
    if (this.#status < 300 && !hasGrpcStatus) setStreamTimeout(stream, UPLOAD_STALL_MS);
    else {
      this.onEnd();
      this.cancel();
    }
  }

  #failure({ id = 0, rstCode }: ClientHttp2Stream): Error {
    const { goaway } = this.#connection!;
    // Node gives a GOAWAY's code to every stream, including those that the upstream did accept.
    const isRefused = rstCode === NGHTTP2_REFUSED_STREAM && goaway?.code !== NGHTTP2_REFUSED_STREAM;
    if (this.#status === 0 && (isRefused || (goaway && id > goaway.lastStreamId))) {
      return new Refusal('the upstream refused the stream');
    }
    return this.#error ?? new Error('the stream closed before the end of the response');
  }
}

/** A target in absolute form names the host itself. RFC 9112 section 3.2.2. */
function pseudoHeadersOf(method: string, target: string, headers: HeaderList): HeaderList {
  const [, named, rest = ''] = target.startsWith('/') ? [] : (/^https?:\/\/([^/?]*)(.*)$/.exec(target) ?? []);
  const path = named === undefined ? target : rest.startsWith('/') ? rest : `/${rest}`;
  const authority = headerValue(headers, 'host') ?? named;
  const pseudo = [':method', method, ':path', path];
  return authority ? [...pseudo, ':authority', authority] : pseudo;
}

/** Some servers close the whole connection over one head that is too large, and other callers' requests share it. */
function refuseIfTooLarge(block: HeaderList, { remoteSettings }: ClientHttp2Session): void {
  const size = block.reduce((sum, text) => sum + text.length + LINE_OVERHEAD / 2, 0);
  const limit = remoteSettings.maxHeaderListSize ?? size;
  if (size > limit) throw new Error(`the headers are larger than the upstream's limit of ${limit} bytes`);
}
