// Bytes per key, and whether a full store is slower than an empty one. STORES=Postgres,Embedded picks some,
// STEPS=10000 sets the numbers of keys, and PADDING=4096 makes each response that much larger.
import { randomUUID } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { send } from '../../test/support/client.js';
import { startPostgres } from '../../test/support/postgres.js';
import { embeddedStore } from '../../test/support/sidecar.js';
import { measure, printTable } from '../harness/measure.js';
import { workload } from '../harness/workloads.js';
import { chosen } from './stores.js';

const STEPS = (process.env.STEPS ?? '10000,100000,1000000').split(',').map(Number);
const PADDING = Number(process.env.PADDING ?? 0);
/** Every store rounds a record up, so a single response size may be lucky or unlucky. SPREAD=0 gives that one size. */
const SPREAD = Number(process.env.SPREAD ?? 512);

/** The response's status, headers and body, as the upstream sends them. */
async function answerBytes({ port }) {
  const { rawHeaders, body } = await send(`http://127.0.0.1:${port}`, { headers: { 'x-request-id': randomUUID() } });
  const endToEnd = rawHeaders.filter((_, index) => !/^(connection|keep-alive)$/i.test(rawHeaders[index - (index % 2)]));
  return endToEnd.join('\n').length + body.length;
}

/** Each gives a store's URL, and a function that measures its bytes. */
const STORES = {
  Redis: ({ redis }) => [redis.url, async () => Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))[1])],
  Embedded() {
    const url = embeddedStore();
    const folder = url.slice('file:'.length);
    return [url, () => readdirSync(folder).reduce((sum, file) => sum + statSync(join(folder, file)).blocks * 512, 0)];
  },
  async Postgres(_stage, t) {
    const { url, sql } = await startPostgres(t);
    return [url, async () => Number((await sql(`select pg_database_size('postgres') as bytes`))[0].bytes)];
  },
};

export default async function growth(stage, t) {
  const requests = workload({ answerSize: PADDING, answerSpread: SPREAD });
  const answer = (await answerBytes(stage.direct)) + requests.meanPadding;
  const table = [];
  for (const [name, start] of chosen('STORES', STORES)) {
    const [url, size] = await start(stage, t);
    const load = { contender: await stage.oncegate(name, { store: { url } }), workload: requests };
    const empty = await size();
    let keys = 0;
    const add = (count) => {
      const goal = keys + count;
      const nextId = () => (keys < goal && ++keys ? randomUUID() : undefined);
      return measure(stage, { ...load, traffic: 'first', seconds: 3600, nextId });
    };
    for (const step of STEPS) {
      await add(step - keys);
      const { perSecond, cpu } = await add(40_000);
      table.push([name, step, perSecond, cpu, ((await size()) - empty) / keys - answer]);
    }
  }
  printTable(
    'Growth',
    ['Store', 'From keys', 'Requests/s', 'CPU µs', `Bytes a key beyond its response of ${answer}`],
    table,
  );
}
