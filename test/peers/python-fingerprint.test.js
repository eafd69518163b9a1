import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import t from 'tap';
import { fingerprint } from '../../dist/fingerprint/index.js';
import { awkwardForms } from '../fingerprint/forms.js';
import { createMutants } from '../fingerprint/mutants.js';
import { requestOf, VECTORS, vectors } from '../fingerprint/vectors.js';
import { findProgram } from '../support/programs.js';
import { scratchFolder } from '../support/scratch.js';

const PYTHON_VERSION = fileURLToPath(new URL('../fingerprint/fingerprint.py', import.meta.url));

const pythonDigests = (file) =>
  execFileSync(findProgram('python3'), [PYTHON_VERSION, file], { encoding: 'utf8' }).trim().split('\n');

t.test('the Python version gets every published digest', async (t) => {
  const digests = pythonDigests(VECTORS);
  for (const [at, vector] of vectors.entries()) t.equal(digests[at], vector.sha256, vector.name);
});

t.test('the Python version agrees on random and damaged JSON, forms and queries', async (t) => {
  const cases = Array.from({ length: 1500 }, createMutants(7)).map(({ body, ignore }) => ({
    rules: { ignore },
    method: 'POST',
    target: '/',
    headers: { 'content-type': 'application/json' },
    bodyBase64: body.toString('base64'),
  }));
  for (const [at, form] of (await awkwardForms(400)).entries()) {
    cases.push({
      rules: { ignoreFields: at % 3 === 0 ? ['b', 'a[b]', 'é'] : [] },
      method: 'POST',
      target: `/?${form}`,
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      bodyBase64: btoa(form),
    });
  }
  const file = join(scratchFolder(), 'cases.json');
  writeFileSync(file, JSON.stringify(cases));
  const digests = pythonDigests(file);
  t.same(cases.filter((one, at) => fingerprint(requestOf(one), one.rules).digest !== digests[at]).slice(0, 3), []);
});
