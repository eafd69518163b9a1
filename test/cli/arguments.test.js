import t from 'tap';
import { runCli } from '../support/sidecar.js';

t.test('a mistake in the arguments is reported without the secret that they may hold', async (t) => {
  const store = 'redis://:s3cret@127.0.0.1:1';
  for (const [args, message] of [
    [['serve', store], "too many arguments for 'serve'. Expected 0 arguments but got 1."],
    [['keys', 'list', store], "too many arguments for 'list'. Expected 0 arguments but got 1."],
    [['credential', 'POST', '/', '-H', 'Authorization:', 'Bearer', 's3cret'], 'Expected 2 arguments but got 4.'],
    [[`--stor=${store}`], "unknown option '--stor'"],
  ]) {
    const { code, stderr } = await runCli(args);
    t.same([code, stderr.includes(message), stderr.includes('s3cret')], [2, true, false], stderr);
  }
});
