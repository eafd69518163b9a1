// Look-ups that run when a retry comes.
import * as fc from 'fast-check';
import t from 'tap';
import { fillUrl } from '../../dist/core/policy/lookup-url.js';
import { runCli, startSidecar, writeConfig } from '../support/sidecar.js';
import { sleep, until } from '../support/wait.js';
import { IN_PROGRESS, json, startApi, UNKNOWN } from './lookup-support.js';

const BY_KEY = { url: '/lookup/{key}', after: '0s' };
const SEARCH = { url: '/lookup?reference={body:/reference}&of={param:thing}', list: '/data', status: 201, after: '0s' };
t.jobs = 3;

t.test('with no look-up, a 502 is passed on and replayed, and its record is unknown', async (t) => {
  const api = await startApi(t, undefined, { route: { onUnknown: 'retry' } });
  const { sidecar } = api;
  api.crash = json('{"error":"bad gateway"}', 502);
  t.has(await sidecar.send({ key: 'k' }), { status: 502, replayed: false });
  t.has(await sidecar.send({ key: 'k' }), { status: 502, replayed: true, text: '{"error":"bad gateway"}' });
  t.equal(api.upstream.executions('k'), 1);
  await until('the count', async () => (await sidecar.metric('idempotency_unknown_records')) === 1);
  t.ok((await sidecar.metric('idempotency_unknown_oldest_seconds')) > 0);

  const keys = (...args) => runCli(['keys', ...args, '--json', '--config', sidecar.file]);
  const listed = JSON.parse((await keys('list', '--state', 'unknown')).stdout);
  t.has(listed, { key: 'k', status: 502 });
  t.equal(Math.round((Date.parse(listed.expires) - Date.now()) / 86_400_000), 7);
  await keys('resolve', listed.id, '--status', '201');
  t.has(await sidecar.send({ key: 'k' }), { status: 201, replayed: true });
  await until('the count to fall', async () => (await sidecar.metric('idempotency_unknown_records')) === 0);
});

t.test("a search finds the charge with the retry's credentials, and the retry gets it as a replay", async (t) => {
  const api = await startApi(t, SEARCH);
  const headers = { authorization: 'Bearer a', 'if-match': '"1"', 'accept-encoding': 'gzip' };
  const request = { key: 'k', headers, body: '{"reference":"a&b=c é"}' };
  api.crash = json('{}', 502);
  t.has(await api.sidecar.send(request), { status: 502, headers: { 'x-should-retry': 'true', 'retry-after': '1' } });
  t.equal((await api.sidecar.send({ ...request, headers: { ...headers, 'x-shop': 'b' } })).status, 409);
  t.equal((await api.sidecar.send({ ...request, body: '{"reference":"other"}' })).status, 422);
  t.equal(api.questions().length, 0, 'only a retry that would get the replay asks');

  api.reply = (res) => setTimeout(json('{"data":[{"id":12345678901234567890,"amount":1.10}]}'), 100, res);
  for (const replay of await Promise.all(Array.from({ length: 10 }, () => api.sidecar.send(request)))) {
    t.has(replay, { status: 201, replayed: true, text: '{"id":12345678901234567890,"amount":1.10}' });
  }
  const [question, ...others] = api.questions();
  t.has(question, {
    method: 'GET',
    url: '/lookup?reference=a%26b%3Dc%20%C3%A9&of=charges',
    headers: { authorization: 'Bearer a' },
  });
  t.same(
    ['if-match', 'accept-encoding', 'idempotency-key', 'content-length'].filter((name) => name in question.headers),
    [],
  );
  t.same([others.length, api.upstream.executions('k')], [0, 1]);
  t.equal(await api.sidecar.metric('idempotency_lookups_total', { route: '/v1/:thing', result: 'ran' }), 1);
});

t.test('"did not run" counts only after `after`, and then exactly one retry is forwarded', async (t) => {
  const api = await startApi(t, { ...SEARCH, after: '3s' });
  const request = { key: 'k', body: 'reference=r1', headers: { 'content-type': 'application/x-www-form-urlencoded' } };
  let crashedAt;
  api.crash = (res) => {
    crashedAt = Date.now();
    res.destroy();
  };
  api.reply = json('{"data":[]}');
  t.has(await api.sidecar.send(request), { ...UNKNOWN, headers: { 'x-should-retry': 'true' } });
  t.has(await api.sidecar.send(request), IN_PROGRESS);
  const retry = () => until('a charge', async () => (await api.sidecar.send(request)).json.id, { every: 100 });
  t.equal(new Set(await Promise.all(Array.from({ length: 8 }, retry))).size, 1);
  t.ok(Date.now() - crashedAt >= 3000);
  t.equal(api.upstream.executions('k'), 2);
  t.equal(api.questions()[0].url, '/lookup?reference=r1&of=charges');
  const { stdout } = await runCli(['keys', 'show', 'k', '--json', '--config', api.sidecar.file]);
  t.match(JSON.parse(stdout), {
    state: 'completed',
    audit: [{ audit: 'release', operator: 'lookup', result: 'changed' }],
  });
});

t.test('a verdict becomes the response', async (t) => {
  const api = await startApi(t, BY_KEY);
  const verdicts = {
    '{"ran":true,"status":202,"body":{"n":9007199254740993}}': {
      status: 202,
      text: '{"n":9007199254740993}',
      headers: { 'content-type': 'application/json' },
    },
    '{"ran":true,"status":200,"headers":{"Content-Type":"text/plain","X-A":["1",2],"Content-Length":"9"},"body":"é"}': {
      text: 'é',
      headers: { 'content-type': 'text/plain', 'x-a': '1, 2', 'content-length': '2' },
    },
    '\ufeff{"ran":true,"status":204,"headers":[],"body":null}': { status: 204, replayed: true },
    '{"ran":true}': { status: 410, code: 'idempotency_response_not_stored' },
  };
  for (const [index, [verdict, expected]] of Object.entries(verdicts).entries()) {
    await api.sidecar.send({ key: `k${index}` });
    api.reply = json(verdict);
    t.has(await api.sidecar.send({ key: `k${index}` }), expected, verdict);
    t.equal(api.upstream.executions(`k${index}`), 1);
  }
});

t.test('any other reply cannot tell, and nothing runs again', async (t) => {
  const replies = [
    [
      BY_KEY,
      [
        '',
        'null',
        '[]',
        '{}',
        '{"ran":"false"}',
        '{"ran":0}',
        '{"ran":false',
        '{"ran":true,"ran":false}',
        '{"__proto__":{"ran":false}}',
        '{"ran":false,"status":201}',
        '{"ran":true,"body":{}}',
        '{"ran":true,"status":99}',
        '{"ran":true,"status":200,"headers":{"a":"1\\r\\nb: 2"}}',
        '['.repeat(100_000),
        `{"ran":false,"pad":"${'x'.repeat(2 ** 20)}"}`,
      ],
    ],
    [
      SEARCH,
      ['[]', '{"data":null}', '{"data":{}}', '{"data":""}', '{"data":[1,2]}', '{"data":[null]}', '{"ran":false}'],
    ],
  ];
  for (const [lookup, texts] of replies) {
    const api = await startApi(t, lookup);
    const denial = lookup.list ? '{"data":[]}' : '{"ran":false}';
    const others = [
      json(denial, 404),
      json(denial, 201),
      (res) => res.writeHead(302, { Location: '/lookup' }).end(),
      (res) => res.destroy(),
    ];
    for (const [index, reply] of [...texts.map((text) => json(text)), ...others].entries()) {
      const request = { key: `k${index}`, body: '{"reference":1}' };
      api.reply = reply;
      await api.sidecar.send(request);
      t.has(
        await api.sidecar.send(request),
        { ...UNKNOWN, headers: { 'x-should-retry': 'true' } },
        texts[index]?.slice(0, 60),
      );
      t.same([api.upstream.executions(request.key), api.questions().length], [1, index + 1]);
    }
  }
});

t.test('no value can change the host or climb the path', async (t) => {
  const piece = fc.constantFrom('.', '..', '/', '\\', '%2e', '%2F', ';', '?', '#', '@', 'a', '', '\ud800');
  const value = fc.array(piece, { maxLength: 5 }).map((pieces) => pieces.join(''));
  const staysInPlace = (text) => {
    const url = fillUrl('/in/{key}/end?q={key}', () => text);
    if (url === undefined) return true;
    const decoded = new URL(decodeURIComponent(url.split('?')[0]).replace(/[?#]/g, '_'), 'http://api');
    const { host, pathname, searchParams } = new URL(url, 'http://api');
    return (
      host === 'api' &&
      /^\/in\/[^/]+\/end$/.test(pathname) &&
      searchParams.get('q') === text &&
      decoded.pathname.startsWith('/in/')
    );
  };
  await t.resolves(fc.assert(fc.property(value, staysInPlace), { seed: 1, numRuns: 3000 }));
  t.equal(
    fillUrl('/in/{key}?q={key}', () => 'a/b.c'),
    '/in/a%2Fb.c?q=a%2Fb.c',
  );
  t.equal(
    fillUrl('/in?q={key}', () => '..'),
    '/in?q=..',
  );
});

t.test('a look-up that denies a request that ran is not believed until a reload', async (t) => {
  const api = await startApi(t, BY_KEY);
  const { sidecar } = api;
  const isUntrusted = () => sidecar.metric('idempotency_lookup_untrusted', { route: '/v1/:thing' });
  api.reply = json('{"ran":false}');
  for (const key of ['fine-1', 'fine-2']) await sidecar.send({ key });
  await sidecar.logLine(({ level, route }) => level === 'error' && route === '/v1/:thing');
  t.same([await isUntrusted(), api.questions().map(({ url }) => url)], [1, ['/lookup/fine-1']]);
  await sidecar.send({ key: 'k' });
  t.has(await sidecar.send({ key: 'k' }), UNKNOWN);

  sidecar.process.kill('SIGHUP');
  await until('trust', async () => (await isUntrusted()) === 0);
  await until('the retry to run', async () => (await sidecar.send({ key: 'k' })).status === 201);
  t.equal(api.upstream.executions('k'), 2);
});

t.test('a look-up that one sidecar has caught is believed by no other', async (t) => {
  const api = await startApi(t, BY_KEY);
  const other = await startSidecar(t, { ...api.settings, store: api.sidecar.config.store });
  api.reply = json('{"ran":false}');
  await api.sidecar.send({ key: 'fine' });
  await api.sidecar.logLine(({ level }) => level === 'error');
  await other.send({ key: 'k' });
  t.has(await other.send({ key: 'k' }), UNKNOWN);
  t.equal(api.upstream.executions('k'), 1);

  api.sidecar.process.kill('SIGHUP');
  await until('the retry to run', async () => (await other.send({ key: 'k' })).status === 201);
});

t.test('an API that stores the key header as it was sent does not run a request twice', async (t) => {
  const api = await startApi(t, BY_KEY);
  const { sidecar, upstream } = api;
  const keyIn = ({ url }) => decodeURIComponent(url.slice('/lookup/'.length));
  api.reply = (res, question) =>
    json(upstream.executions(keyIn(question)) > 0 ? '{"ran":true,"status":201}' : '{"ran":false}')(res);
  await sidecar.send({ key: 'fine' });
  await until('a check that passes', () => api.questions().length === 1);

  const REPLAY = { status: 201, replayed: true };
  for (const [first, retry, expected] of [
    ['"a"', '"a"', REPLAY],
    ['"b"', 'b', REPLAY],
    ['c', '"c"', REPLAY],
    [String.raw`"d,\"\\"`, String.raw`"d,\"\\"`, REPLAY],
    ['e, e', 'e, e', UNKNOWN],
    ['f, f', 'f', UNKNOWN],
  ]) {
    const attempts = () => upstream.ledger.length - api.questions().length;
    const before = attempts();
    await sidecar.send({ key: first });
    t.has(await sidecar.send({ key: retry }), expected, JSON.stringify([first, retry]));
    t.equal(attempts() - before, 1);
  }
});

t.test('"did not run" counts for a quoted key if the API knows it in neither form', async (t) => {
  const api = await startApi(t, BY_KEY);
  api.reply = json('{"ran":false}');
  await api.sidecar.send({ key: '"k"' });
  t.has(await api.sidecar.send({ key: '"k"' }), { status: 201, replayed: false });
  t.same(
    api
      .questions()
      .map(({ url }) => url)
      .slice(0, 2),
    ['/lookup/k', '/lookup/%22k%22'],
  );
});

t.test('a record from before the route had a look-up is asked about in both forms', async (t) => {
  const api = await startApi(t, undefined);
  const routes = [{ path: '/v1/:thing', lookup: BY_KEY }];
  const later = await startSidecar(t, { ...api.settings, routes, store: api.sidecar.config.store });
  api.reply = (res, { url }) => json(url.includes('%22') ? '{"ran":true,"status":201}' : '{"ran":false}')(res);
  for (const [first, retry] of [
    ['"a"', '"a"'],
    ['"b"', 'b'],
  ]) {
    await api.sidecar.send({ key: first });
    t.has(await later.send({ key: retry }), { status: 201, replayed: true }, `${first}, then ${retry}`);
  }
  t.equal(api.upstream.ledger.length - api.questions().length, 2);
});

t.test('after a rerun, a look-up asks about the form of each attempt', async (t) => {
  for (const ran of ['k', '"k"']) {
    const api = await startApi(t, BY_KEY, { route: { onUnknown: 'retry' } });
    // The look-up fails at first, so the retry runs. Both attempts end without a response.
    for (const key of ran === 'k' ? ['"k"', 'k'] : ['k', '"k"']) t.has(await api.sidecar.send({ key }), UNKNOWN);
    const known = `/lookup/${encodeURIComponent(ran)}`;
    api.reply = (res, { url }) => json(url === known ? '{"ran":true,"status":201}' : '{"ran":false}')(res);
    t.has(await api.sidecar.send({ key: ran }), { status: 201, replayed: true }, ran);
    t.equal(api.upstream.executions(ran), 1);
  }
});

t.test('a key from several fields that had to be escaped is never said not to have run', async (t) => {
  const api = await startApi(t, BY_KEY, { route: { key: { pointers: ['/shop', '/id'] } } });
  const request = { key: 'ledger', body: '{"shop":"café","id":1}' };
  api.reply = json('{"ran":false}');
  await api.sidecar.send(request);
  t.has(await api.sidecar.send(request), UNKNOWN);
  t.equal(api.upstream.executions('ledger'), 1);
});

t.test('a key from a body is asked about as it was sent', async (t) => {
  const api = await startApi(t, BY_KEY, { route: { key: { pointers: ['/id'] } } });
  const request = { key: 'ledger', body: '{"id":"50%,é"}' };
  await api.sidecar.send(request);
  await api.sidecar.send(request);
  t.equal(api.questions()[0].url, `/lookup/${encodeURIComponent('50%,é')}`);
});

t.test('a value is read from a large body, and a request without a usable one is not asked about', async (t) => {
  const api = await startApi(t, SEARCH);
  api.reply = json('{"data":[{"id":1}]}');
  const retried = async (key, body) => {
    const request = { key, body: JSON.stringify(body) };
    await api.sidecar.send(request);
    return api.sidecar.send(request);
  };
  t.has(await retried('large', { pad: 'x'.repeat(200_000), reference: 'r' }), { status: 201, replayed: true });
  for (const [key, reference] of Object.entries({ absent: undefined, empty: '', long: 'x'.repeat(3000) })) {
    t.has(await retried(key, { reference }), UNKNOWN, key);
    t.match(await api.sidecar.logLine((line) => line.idempotency_key === key && line.result), { cause: 'no usable' });
  }
  t.equal(api.questions().length, 1);
});

t.test("a look-up's response is kept only within maxResponse", async (t) => {
  const api = await startApi(t, BY_KEY, { route: { maxResponse: '4B' } });
  api.reply = json('{"ran":true,"status":201,"body":"12345"}');
  await api.sidecar.send({ key: 'k' });
  t.has(await api.sidecar.send({ key: 'k' }), { status: 410 });
  t.equal(api.upstream.executions('k'), 1);
});

t.test("one caller's look-ups do not keep another's waiting", async (t) => {
  const api = await startApi(t, BY_KEY);
  const held = [];
  api.reply = (res) => held.push(res);
  const send = (caller, key) => api.sidecar.send({ key, headers: { authorization: caller } });
  const sendMany = () => Promise.all(Array.from({ length: 60 }, (_, index) => send('noisy', `k${index}`)));
  const untilInFlight = (count) =>
    until('the retries', async () => (await api.sidecar.metric('idempotency_in_flight')) === count);
  await Promise.all([sendMany(), send('quiet', 'mine')]);
  const noisy = sendMany();
  await untilInFlight(60);
  const quiet = send('quiet', 'mine');
  await untilInFlight(61);
  api.reply = json('{"ran":true,"status":201}');
  for (const res of held) api.reply(res);
  await Promise.all([noisy, quiet]);
  t.ok(api.questions().findIndex(({ url }) => url === '/lookup/mine') < 40);
});

t.test('at most 16 look-ups are under way at once', async (t) => {
  const api = await startApi(t, BY_KEY);
  const sendAll = () => Promise.all(Array.from({ length: 40 }, (_, index) => api.sidecar.send({ key: `k${index}` })));
  const held = [];
  api.reply = (res) => held.push(res);
  await sendAll();
  const retries = sendAll();
  await until('the look-ups', () => held.length >= 16);
  await sleep(200);
  t.equal(held.length, 16);
  api.reply = json('{"ran":true,"status":201}');
  for (const res of held) api.reply(res);
  t.same(new Set((await retries).map(({ status }) => status)), new Set([201]));
});

t.test('shadow mode asks nothing and adds no header', async (t) => {
  const api = await startApi(t, { url: '/lookup/{attempt}', after: '0s' }, { route: { mode: 'shadow' } });
  for (const key of ['fine', 'k', 'k']) await api.sidecar.send({ key });
  await until('all three lines', () => api.sidecar.logs.filter(({ mode }) => mode === 'shadow').length === 3);
  t.same(
    api.upstream.ledger.map(({ headers }) => headers['idempotency-attempt']),
    Array(3).fill(undefined),
  );
});

t.test('a look-up that could not work is refused, and explain shows one without its secrets', async (t) => {
  const run = (route, ...args) =>
    runCli([...args, '--config', writeConfig({ upstream: 'http://api', routes: [{ path: '/a/:id', ...route }] })]);
  const mistakes = [
    [{ lookup: { url: '/x/{key}' } }, 'lookup.after: is required'],
    [{ lookup: { ...BY_KEY, url: '/x' } }, 'must name the request'],
    [{ lookup: { ...BY_KEY, url: '/x/{id}' } }, '{id} is not one of'],
    [{ lookup: { ...BY_KEY, url: 'http://{key}.example/x' } }, 'only after the host'],
    [{ lookup: { ...BY_KEY, url: '/x/{param:other}' } }, 'exactly one parameter'],
    [{ lookup: { ...BY_KEY, url: '/x/{body:/a/b}' }, fingerprint: { ignore: ['/a'] } }, 'left out of the fingerprint'],
  ];
  for (const [route, stderr] of mistakes) t.match(await run(route, 'validate'), { code: 2, stderr }, stderr);
  const withToken = (url) =>
    run({ lookup: { url, after: '0s', headers: { Authorization: 'own' } } }, 'validate', '--strict');
  t.match(await withToken('/x/{key}'), { code: 1, stdout: "another caller's result" });
  t.match(await withToken('/x/{attempt}'), { code: 0 });
  const { stdout } = await run(
    { lookup: { ...BY_KEY, after: '1m', headers: { Authorization: 's3cret' } } },
    'explain',
    'POST',
    '/a/1',
  );
  t.match(stdout, /looked up on a retry.*GET \/lookup\/\{key\}.*unknownTtl: 7d.*authorization: \(hidden\).*after: 1m/s);
});
