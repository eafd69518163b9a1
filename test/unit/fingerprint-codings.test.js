import { execFileSync } from 'node:child_process';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { brotliCompressSync, constants, deflateSync, gzipSync, zstdCompressSync as zstd } from 'node:zlib';
import { fingerprint } from 'oncegate/fingerprint';
import t from 'tap';
import { decodeBody, decodingStreams, isCutShort } from '../../dist/fingerprint/codings.js';
import { streamDecoded } from '../../dist/proxy/message/decoding.js';
import { ORDINARY } from '../fingerprint/bodies.js';

const MIB = 1024 * 1024;
const CODINGS = {
  gzip: gzipSync,
  deflate: deflateSync,
  br: (input) => brotliCompressSync(input, { params: { 1: 1 } }),
  zstd,
};
const BODY = Buffer.from(ORDINARY.indented(600, 1).body);
const digest = (body, headers) =>
  fingerprint({ method: 'POST', target: '/', headers: { 'content-type': 'application/json', ...headers }, body })
    .digest;
const decoding = (bytes, header) => decodingStreams(header).reduce((from, to) => from.pipe(to), Readable.from([bytes]));

for (const [coding, encode] of Object.entries(CODINGS)) {
  t.test(coding, async (t) => {
    const headers = { 'content-encoding': coding };
    const encoded = encode(BODY);
    t.equal(digest(encoded, headers), digest(BODY), 'is undone for a fingerprint');
    t.same(await buffer(decoding(encoded, coding)), BODY, 'and for a replay');
    t.equal(decodeBody(encode(''), coding, 9).length, 0);
    t.equal(decodeBody(encoded, coding, BODY.length).length, BODY.length);
    t.equal(decodeBody(encoded, coding, BODY.length - 1), undefined);

    const whole = {
      'trailing data': Buffer.concat([encoded, Buffer.from('xy')]),
      'trailing zeros': Buffer.concat([encoded, Buffer.alloc(4)]),
      'past maxBody': encode(Buffer.alloc(10 * MIB + 1)),
    };
    for (const [name, bytes] of Object.entries({ ...whole, 'cut short': encoded.subarray(0, -1) })) {
      t.equal(digest(bytes, headers), digest(bytes), `${name}: the bytes received`);
    }
    for (const bytes of [encoded, ...Object.values(whole)]) t.notOk(isCutShort(bytes, coding, MIB));
    const lengths = Array.from(encoded, (_, length) => length);
    t.same(
      lengths.filter((length) => !isCutShort(encoded.subarray(0, length), coding, MIB)),
      [],
      'any start is cut short',
    );
    t.ok(isCutShort(gzipSync(encoded.subarray(0, -1)), `${coding}, gzip`, MIB), 'also inside another coding');
  });
}

t.test('codings stack, and unknown ones are left alone', async (t) => {
  t.equal(await text(decoding(CODINGS.br(zstd(gzipSync(BODY))), 'GZIP, identity, zstd, br')), String(BODY));
  t.same(decodingStreams('identity'), []);
  for (const header of ['gzip, compress', 'constructor', 'br, br, br, br']) {
    t.equal(decodingStreams(header), undefined);
    t.notOk(isCutShort(Buffer.alloc(0), header, MIB));
  }
  for (const coding of ['gzip', 'deflate', 'zstd']) t.notOk(isCutShort(BODY, coding, MIB), `text labelled ${coding}`);
});

t.test('a zstd frame is followed by a whole frame or by nothing', async (t) => {
  const frame = zstd(BODY);
  t.same(decodeBody(Buffer.concat([frame, frame]), 'zstd', MIB), Buffer.concat([BODY, BODY]));
  for (let length = 1; length < frame.length; length++) {
    if (decodeBody(Buffer.concat([frame, frame.subarray(0, length)]), 'zstd', MIB)) t.fail(`${length} more bytes`);
  }
});

for (const coding of ['br', 'zstd']) {
  t.test(`${coding} streams hold a bounded amount between them`, async (t) => {
    const large = CODINGS[coding](Buffer.alloc(17 * MIB));
    const stalled = Array.from({ length: 4 }, () => streamDecoded(large, coding));
    for (const stream of stalled) for (let read = 0; read < 16 * MIB;) read += (await stream.next()).value.length;
    await t.rejects(buffer(streamDecoded(large, coding)), /too many/);
    t.same(await buffer(streamDecoded(CODINGS[coding](BODY), coding)), BODY, 'a small one still has room');
    t.equal((await buffer(streamDecoded(gzipSync(Buffer.alloc(MIB)), 'gzip'))).length, MIB, 'and so has gzip');
    await stalled[0].return();
    for (let round = 0; round < 2; round++) t.equal((await buffer(streamDecoded(large, coding))).length, 17 * MIB);
    for (const stream of stalled) await stream.return();
  });
}

t.test('a zstd stream with a window over 16 MiB fails before its first byte', async (t) => {
  const frame = zstd(Buffer.alloc(17 * MIB), { params: { [constants.ZSTD_c_windowLog]: 25 } });
  await t.rejects(streamDecoded(frame, 'zstd').next(), { code: 'ZSTD_error_frameParameter_windowTooLarge' });
});

t.test('the library can be required, and lets its process end after decoding zstd', async (t) => {
  const script = `
    const { fingerprint } = require('oncegate/fingerprint');
    const headers = { 'content-type': 'application/json', 'content-encoding': 'zstd' };
    console.log(fingerprint({ method: 'POST', target: '/', headers, body: fs.readFileSync(0) }).digest);`;
  const options = { cwd: new URL('../..', import.meta.url), input: zstd(BODY), env: {} };
  t.equal(String(execFileSync(process.execPath, ['-e', script], options)).trim(), digest(BODY));
});
