// Real clients, set up as the client guide says, against a sidecar with default settings.
import { startLink } from '../support/link.js';
import { startSidecar } from '../support/sidecar.js';
import { answerCreated, startUpstream } from '../support/upstream.js';
import { sleep, until } from '../support/wait.js';
import { loadClient } from './guide.js';

process.env.no_proxy = '127.0.0.1';

const printedCode = (error) => JSON.parse(/\{.*\}/.exec(error.stderr)[0]).code;

/** How each client's error gives the problem's code. */
export const CODE_OF = {
  stripe: (error) => error.code,
  openai: (error) => error.code,
  got: (error) => JSON.parse(error.response.body).code,
  ky: (error) => error.data.code,
  axios: (error) => error.response.data.code,
  fetch: (error) => JSON.parse(error.message.slice(4)).code,
  curl: (error) => error.response.code,
  Python: printedCode,
  Go: printedCode,
  Java: printedCode,
};

const MISUSES = {
  'a reused key': [{ amount: 1 }, 'idempotency_key_payload_mismatch', 'mismatch'],
  'changed credentials': [{ apiKey: 'sk_test_2' }, 'idempotency_caller_changed', 'caller_changed'],
};

/** These need another language's tools. */
export const PEERS = ['Python', 'Go', 'Java'];

/** Runs the quick scenarios for the `quick` clients, and one that takes over a minute for the `slow` ones. */
export async function testSnippets(t, { quick, slow = [] }) {
  // tap ends the run if anything is awaited after the first assertion.
  const clients = {};
  for (const client of new Set([...quick, ...slow])) clients[client] = await loadClient(client);

  const held = new Map();
  const upstream = await startUpstream(t, (entry, res) => {
    held.set(entry.key, { id: `ch_${entry.number}`, finish: () => answerCreated(entry, res) });
  });
  const sidecar = await startSidecar(t, { upstream: upstream.url });
  const logged = (key, outcome) => sidecar.logLine((line) => line.idempotency_key === key && line.outcome === outcome);

  /** Starts a charge through a link of its own, and returns once the upstream holds it. */
  async function begin(t, client) {
    const link = await startLink(t, sidecar.port);
    const charge = { apiUrl: `http://127.0.0.1:${link.port}`, apiKey: 'sk_test_1', key: t.name, amount: 4500 };
    const result = clients[client](charge);
    return { link, charge, result, ...(await until('the first attempt', () => held.get(t.name))) };
  }

  // The clients spend their time backing off, so they run side by side.
  t.jobs = 32;
  for (const client of slow) {
    t.test(
      `${client} keeps trying while its first attempt runs for nearly a minute`,
      { timeout: 120_000 },
      async (t) => {
        const { link, result, id, finish } = await begin(t, client);
        link.cut();
        const [charge] = await Promise.all([result, sleep(58_000).then(finish)]);
        t.equal(charge.id, id);
        t.equal(upstream.executions(t.name), 1);
      },
    );
  }

  for (const client of quick) {
    t.test(`${client} gets the real result when its first response is lost`, async (t) => {
      const { link, result, id, finish } = await begin(t, client);
      link.drop('toClient', { onlyOpen: true });
      finish();
      await until('the response to be lost', () => link.bytes.toClient > 0);
      link.cut();
      t.equal((await result).id, id);
      await logged(t.name, 'replayed');
      t.equal(upstream.executions(t.name), 1);
    });

    t.test(`${client} outlasts a 409 while its first attempt runs`, async (t) => {
      const { link, result, id, finish } = await begin(t, client);
      link.cut();
      await until('a 409', () => link.bytes.toClient > 0);
      finish();
      t.equal((await result).id, id);
      await logged(t.name, 'in_progress');
      t.equal(upstream.executions(t.name), 1);
    });

    for (const [misuse, [change, code, outcome]] of Object.entries(MISUSES)) {
      t.test(`${client} reports ${misuse} as an error`, async (t) => {
        const { charge, result, finish } = await begin(t, client);
        finish();
        await result;
        t.equal(await clients[client]({ ...charge, ...change }).then(() => 'success', CODE_OF[client]), code);
        await logged(t.name, outcome);
        const refusals = sidecar.logs.filter((line) => line.idempotency_key === t.name && line.outcome === outcome);
        t.equal(refusals.length, 1, 'it does not retry');
        t.equal(upstream.executions(t.name), 1);
      });
    }
  }
}
