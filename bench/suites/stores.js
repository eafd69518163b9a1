// The same traffic on each store, beside release 0.1.0. STORES=Postgres,Embedded and TRAFFIC=first,single pick some.
import { startPostgres } from '../../test/support/postgres.js';
import { startCluster } from '../../test/support/redis-cluster.js';
import { RELEASE_CLI } from '../../test/support/release.js';
import { embeddedStore } from '../../test/support/sidecar.js';
import { compare, printTable } from '../harness/measure.js';
import { workload } from '../harness/workloads.js';

const BUILDS = { '0.1.0': { cli: RELEASE_CLI }, current: {} };

const TRAFFIC = {
  first: { traffic: 'first', connections: 64 },
  replay: { traffic: 'replay', connections: 64 },
  single: { traffic: 'first', connections: 1 },
};

/** Each gives a function that makes a store's URL. The builds share a server, but no table or folder. */
const STORES = {
  Redis: (stage) => () => stage.redis.url,
  Embedded: () => embeddedStore,
  async Cluster(_stage, t) {
    const { url } = await startCluster(t);
    return () => url;
  },
  async Postgres(_stage, t) {
    const { url, sql } = await startPostgres(t);
    return async (build) => {
      await sql(`create database "${build}"`);
      return url.replace(/postgres$/, build);
    };
  },
};

export function chosen(variable, choices) {
  const names = process.env[variable]?.split(',') ?? Object.keys(choices);
  if (names.some((name) => !Object.hasOwn(choices, name))) {
    throw new Error(`${variable} takes ${Object.keys(choices).join(', ')}`);
  }
  return names.map((name) => [name, choices[name]]);
}

export default async function stores(stage, t) {
  const cases = [];
  for (const [name, start] of chosen('STORES', STORES)) {
    const urlFor = await start(stage, t);
    const builds = [];
    for (const [build, options] of Object.entries(BUILDS)) {
      builds.push({
        build,
        contender: await stage.oncegate(name, { ...options, store: { url: await urlFor(build) } }),
      });
    }
    for (const [, traffic] of chosen('TRAFFIC', TRAFFIC)) {
      const shared = { ...traffic, workload: workload() };
      cases.push(...builds.map((build) => ({ ...build, ...shared })));
    }
  }
  const rows = await compare(stage, cases, { rounds: Number(process.env.ROUNDS ?? 3) });
  printTable(
    'Stores',
    ['Store', 'Build', 'Request', 'Connections', 'Requests/s', 'CPU µs', 'p99 ms'],
    rows.map((row) => [row.name, row.build, row.traffic, row.connections, row.perSecond, row.cpu, row.p99]),
  );
}
