// Generates raw requests and raw responses of the kinds that old clients and servers send.
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { chunked, message } from '../support/raw.js';

const from = (...values) => fc.constantFrom(...values);
const latin1 = (bytes) => Buffer.from(bytes).toString('latin1');
const textOf = (min, max, options) => fc.array(fc.integer({ min, max }), options).map(latin1);

export const METHODS = 'GET HEAD POST PUT PATCH DELETE OPTIONS PROPFIND PROPPATCH MKCOL MOVE LOCK REPORT PURGE'.split(
  ' ',
);

export const TARGETS = [
  ...'/ //orders /a%2Fb /..notes /a/../b /a/./b/ /caf%E9 /a%zz /a% /a%00 /a%5Cb /a\\b /a;v=1 /a?'.split(' '),
  ...'/a?x=1&x=2&x /a?q=%zz+%20 /a?f={"a":[1]}|^ /metrics /livez /readyz http://api.test/orders?a=1'.split(' '),
  `/${'long/'.repeat(6000)}?${'q=1&'.repeat(4000)}`,
];

const STATUSES = [
  ...'200 OK|200 Fine by me|201 Created|204 No Content|206 Partial Content|207 Multi-Status'.split('|'),
  ...'302 Moved Temporarily|304 Not Modified|404 Not Found|500 Internal Server Error|503 Busy|799 Odd'.split('|'),
];

const SOAP = '<?xml version="1.0"?>\r\n<soap:Envelope><soap:Body><Pay/></soap:Body></soap:Envelope>';
const UPLOAD = `--b\r\nContent-Disposition: form-data; name="f"\r\n\r\n${'\x00\xff\r\n'.repeat(60_000)}\r\n--b--\r\n`;

export const CONTENTS = [
  { headers: [], body: '' },
  { headers: ['Content-Type: application/json'], body: '' },
  { headers: ['Content-Type: application/json'], body: '{ "b": 9007199254740993,\n"a": 1.0 }' },
  { headers: ['content-type: application/json'], body: '{"broken":}' },
  { headers: ['Content-Type: text/xml; charset=utf-8', 'SOAPAction: "urn:pay"'], body: SOAP },
  { headers: ['Content-Type: application/x-www-form-urlencoded'], body: 'a=1&a=2&name=Ren%E9+e' },
  { headers: ['CONTENT-TYPE: text/plain; charset=iso-8859-1'], body: 'd\xe9j\xe0 vu' },
  { headers: ['Content-Type: application/json', 'Content-Encoding: gzip'], body: latin1(gzipSync('{"a":1}')) },
  { headers: ['Content-Type: multipart/form-data; boundary=b'], body: UPLOAD },
  { headers: ['Content-Type: ;;nonsense'], body: 'x' },
  { headers: ['Content-Type: text/event-stream'], body: 'data: 1\n\ndata: 2\n\n' },
  { headers: [], body: 'HTTP/1.1 100 Continue\r\n\r\nGET /smuggled HTTP/1.1\r\n\r\n' },
];

const content = fc.oneof(
  { weight: 4, arbitrary: from(...CONTENTS) },
  { weight: 1, arbitrary: textOf(0, 255).map((body) => ({ headers: [], body })) },
);

const headerValue = fc.oneof(
  from('', 'a', 'a, b', 'a  \t b', 'attachment; filename="caf\xe9.txt"', 'attachment; filename="caf\xc3\xa9.txt"'),
  textOf(0x21, 0x7e),
  textOf(0x80, 0xff),
);

const headersNamed = (names) =>
  fc.array(
    fc.tuple(from(...names.split(' ')), headerValue).map(([name, value]) => `${name}: ${value}`),
    { maxLength: 8 },
  );

const framing = from('length', 'chunks');
const version = fc.oneof({ weight: 3, arbitrary: from('1.1') }, { weight: 1, arbitrary: from('1.0') });

export const requests = fc.record({
  method: from(...METHODS),
  target: fc.oneof(
    from(...TARGETS),
    textOf(0x21, 0x7e).map((path) => `/${path}`),
  ),
  version,
  headers: headersNamed(
    'Accept Cookie cookie Authorization User-Agent X-Tag x-tag X_Old Content-Disposition __proto__',
  ),
  hop: from(
    [],
    ['Connection: close'],
    ['Connection: keep-alive', 'Keep-Alive: timeout=5'],
    ['Connection: X-Hop', 'X-Hop: 1'],
    ['TE: trailers'],
    ['Expect: 100-continue'],
    ['Connection: Upgrade, HTTP2-Settings', 'Upgrade: h2c', 'HTTP2-Settings: AAMAAABk'],
  ),
  content,
  framing,
});

export const answers = fc.record({
  status: from(...STATUSES),
  version,
  headers: headersNamed('Set-Cookie set-cookie Date Location ETag X-Tag x-tag Content-Disposition Link __proto__'),
  hop: from([], ['Connection: close'], ['Connection: X-Hop', 'X-Hop: 1'], ['Keep-Alive: timeout=60']),
  interim: from('', '', 'HTTP/1.1 100 Continue\r\n\r\n', 'HTTP/1.1 103 Early Hints\r\nLink: </caf\xe9.css>\r\n\r\n'),
  content,
  framing: from('length', 'length first', 'chunks', 'close'),
});

function framed(startLine, headers, body, framing) {
  const length = `Content-Length: ${body.length}`;
  if (framing === 'length') return message(startLine, [...headers, length], body);
  if (framing === 'length first') return message(startLine, [length, ...headers], body);
  if (framing !== 'chunks') return message(startLine, headers, body);
  return message(startLine, [...headers, 'Transfer-Encoding: chunked'], chunked(body.slice(0, 3), body.slice(3)));
}

export function writeRequest({ method, target, version, headers, hop, content, framing }, extraHeaders) {
  const all = ['Host: api.test:8443', 'Accept-Encoding: gzip', ...headers, ...extraHeaders, ...hop, ...content.headers];
  return framed(`${method} ${target} HTTP/${version}`, all, content.body, version === '1.0' ? 'length' : framing);
}

/** `closes` says that the server closes the connection after `text`. */
export function writeAnswer({ status, version, headers, hop, interim, content, framing: wanted }, method) {
  const possible = version === '1.0' && wanted === 'chunks' ? 'close' : wanted;
  // Empty JSON that ends by a close is taken for a response that was cut short.
  const framing = possible === 'close' && content.body === '' && content.headers.length > 0 ? 'length' : possible;
  const closes = version === '1.0' || framing === 'close' || hop.includes('Connection: close');
  const all = [...headers, ...hop, ...(framing === 'close' ? ['Connection: close'] : []), ...content.headers];
  const whole = framed(`HTTP/${version} ${status}`, all, content.body, framing);
  const hasBody = method !== 'HEAD' && !/^[23]04/.test(status);
  return { closes, text: interim + (hasBody ? whole : whole.slice(0, whole.indexOf('\r\n\r\n') + 4)) };
}
