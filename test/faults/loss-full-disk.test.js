// A sidecar that cannot write a mark keeps its newest records as evidence. Their repair must not look like a loss.
import t from 'tap';
import { startPostgres } from '../support/postgres.js';
import { runCli } from '../support/sidecar.js';
import { answerCreated } from '../support/upstream.js';
import { until } from '../support/wait.js';
import { EXECUTED, startScene, UNKNOWN } from './scene.js';

const { url, sql } = await startPostgres(t);
await sql('create function no_room() returns trigger language plpgsql as $$ begin raise disk_full; end $$');

/** Makes an unknown record on a full disk, where the table of records has free pages and the table of notes has none. */
async function startFull(t, namespace, defaults) {
  const handle = (entry, res) => (entry.number === 1 ? res.destroy() : answerCreated(entry, res));
  const { sidecar, upstream } = await startScene(t, { store: { url, namespace }, defaults }, handle);
  const keys = (...args) => runCli(['keys', ...args, '--json', '--config', sidecar.file]);
  const marks = () =>
    sql(`select name from idempotency_notes where namespace = $1 and note_table = 'marks'`, [namespace]);
  await sql('create trigger no_room before insert on idempotency_notes for each row execute function no_room()');
  t.has(await sidecar.send({ key: 'k' }), UNKNOWN);
  const [{ name: oldMark }] = await marks();

  async function makeRoom() {
    await sql('drop trigger no_room on idempotency_notes');
    await until('a check of the evidence', async () => (await marks()).every(({ name }) => name !== oldMark));
    t.equal(await sidecar.metric('idempotency_store_losses_total'), 0);
    t.has(await sidecar.send({ key: 'new' }), EXECUTED);
  }
  return { sidecar, upstream, keys, makeRoom, id: JSON.parse((await keys('show', 'k')).stdout).id };
}

await t.test('a key is released only once there is room to say so', async (t) => {
  const { sidecar, upstream, keys, makeRoom, id } = await startFull(t, 'released', {});
  t.match(await keys('release', id), { code: 2, stderr: 'disk_full' });
  await makeRoom();
  t.has(await sidecar.send({ key: 'k' }), UNKNOWN);
  t.equal(upstream.executions('k'), 1);
  t.has(await keys('release', id), { code: 0 });
  t.has(await sidecar.send({ key: 'k' }), EXECUTED);
});

await t.test('a record that is resolved, and so expires sooner, is not lost', async (t) => {
  const { upstream, keys, makeRoom, id } = await startFull(t, 'resolved', { ttl: '1s' });
  t.has(await keys('resolve', id, '--status', '201'), { code: 0 });
  const live = `select from idempotency_keys where namespace = 'resolved' and expires_at > now()`;
  await until('the record to expire', async () => (await sql(live)).length === 0);
  await makeRoom();
  t.equal(upstream.executions('k'), 1);
});
