// Frames made by the zstd command, which has more kinds of them than the library that the other tests use.
import { execFileSync } from 'node:child_process';
import * as fc from 'fast-check';
import t from 'tap';
import { decodeBody, isCutShort } from '../../dist/fingerprint/codings.js';
import { ORDINARY } from '../fingerprint/bodies.js';
import { findProgram } from '../support/programs.js';

const MIB = 1024 * 1024;
const BODY = Buffer.from(ORDINARY.indented(600, 1).body);
const zstd = (input, ...flags) => execFileSync(findProgram('zstd'), ['-c', ...flags], { input });

t.test('zstd, in every kind of frame', async (t) => {
  const skippable = Buffer.from('532a4d18020000000102', 'hex');
  const bodies = [BODY.subarray(0, 9), BODY, Buffer.alloc(300_000, 7), Buffer.from(ORDINARY.compact(400_000, 2).body)];
  for (const body of bodies) {
    for (const flags of [['-1'], ['-12', '--no-check'], [`--stream-size=${body.length}`], ['--long=27']]) {
      const frame = zstd(body, ...flags);
      const decoded = decodeBody(Buffer.concat([frame, skippable, frame]), 'zstd', MIB);
      t.ok(Buffer.concat([body, body]).equals(decoded), `${body.length} bytes, ${flags.join(' ')}`);
      t.equal(decodeBody(frame, 'zstd', body.length - 1), undefined);
    }
  }
  t.ok(isCutShort(Buffer.concat([zstd(BODY), skippable.subarray(0, -1)]), 'zstd', MIB));
});

t.test('damaged zstd never decodes to other bytes', async (t) => {
  const frame = zstd(BODY);
  const changes = await fc.sample(fc.tuple(fc.nat(frame.length - 1), fc.integer({ min: 1, max: 255 })), {
    seed: 5,
    numRuns: 500,
  });
  const wrong = changes.filter(([at, bits]) => {
    const decoded = decodeBody(frame.with(at, frame[at] ^ bits), 'zstd', MIB);
    return decoded !== undefined && !BODY.equals(decoded);
  });
  t.same(wrong, []);
});
