// The forms and queries that share a digest, as PHP, Rack and Python read them.
import { execFileSync } from 'node:child_process';
import t from 'tap';
import { disagreements, groupsThatMatch } from '../fingerprint/forms.js';
import { findProgram } from '../support/programs.js';

/** Each reads a text in hex from every line, and prints a line of JSON. */
const PARSERS = {
  php: `
    while ($line = fgets(STDIN)) {
      @parse_str(hex2bin(trim($line)), $fields);
      echo json_encode($fields, JSON_FORCE_OBJECT | JSON_INVALID_UTF8_SUBSTITUTE), "\\n";
    }`,
  ruby: `
    require 'json'
    require 'rack'
    require 'rack/utils'
    STDIN.each_line do |line|
      text = [line.chomp].pack('H*')
      puts(['&', '&;'].map { |cut| (Rack::Utils.parse_nested_query(text, cut).to_json rescue '"error"') }.join(',').then { "[#{_1}]" })
    end`,
  python3: `
import json, sys, urllib.parse
for line in sys.stdin:
    print(json.dumps(urllib.parse.parse_qs(bytes.fromhex(line).decode(errors="replace"), keep_blank_values=True)))`,
};
const FLAGS = { php: '-r', ruby: '-e', python3: '-c' };

for (const place of ['form', 'query']) {
  const groups = await groupsThatMatch(place, 6000);
  const texts = groups.flat();
  const input = texts.map((text) => `${Buffer.from(text, 'latin1').toString('hex')}\n`).join('');
  for (const [program, script] of Object.entries(PARSERS)) {
    t.test(`${program} reads alike each ${place} that shares a digest`, async (t) => {
      const output = execFileSync(findProgram(program), [FLAGS[program], script], { input, maxBuffer: 2 ** 26 });
      const lines = String(output).trim().split('\n');
      t.equal(lines.length, texts.length);
      t.ok(new Set(lines).size > 1000, 'it tells other texts apart');
      const readings = new Map(texts.map((text, at) => [text, JSON.parse(lines[at])]));
      t.same(
        disagreements(groups, (text) => readings.get(text)),
        [],
      );
    });
  }
}
