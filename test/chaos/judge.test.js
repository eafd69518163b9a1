// The checker must fail each kind of bad history, or a passing run would mean nothing.
import t from 'tap';
import { judge } from './judge.js';

const ADA = { key: 'k', user: 'ada', caller: 'ada.0', payload: 'a' };
const UNKNOWN = { status: 502, code: 'idempotency_outcome_unknown' };
const MISMATCH = { status: 422, code: 'idempotency_key_payload_mismatch' };
const CHANGED = { status: 409, code: 'idempotency_caller_changed' };
const BUSY = { status: 409, code: 'idempotency_request_in_progress' };
const UNAVAILABLE = { status: 503, code: 'idempotency_store_unavailable' };
const GATEWAY = { status: 502 };
const NOTHING = { error: 'ECONNRESET' };

/** Request `id` goes to sidecar 0 at `id` × 100 s, and takes 50 ms. */
const at = (id, offset = 0) => id * 100_000 + offset;
const request = (id, ...fields) =>
  Object.assign({ type: 'request', id, ...ADA, sidecar: 0, start: at(id), end: at(id, 50) }, ...fields);
const audit = (id, ...fields) => request(id, { isAudit: true }, ...fields);
const responseOf = (id) => ({ status: 201, execution: `e${id}`, digest: `d${id}` });
const replayOf = (id) => ({ ...responseOf(id), replayed: true });
const ran = (id, fields) => ({
  ...ADA,
  ...responseOf(id),
  request: id,
  ran: true,
  start: at(id, 10),
  end: at(id, 40),
  ...fields,
});
const failure = (effect, sidecar, from, to = from) => ({
  type: 'failure',
  effect,
  sidecar,
  start: at(1, from),
  end: at(1, to),
});

function rulesBroken(history, ledger) {
  const { violations } = judge([...history, { type: 'round' }], ledger);
  return [...new Set(violations.map(({ rule }) => rule))].filter((rule) => rule !== 'too little');
}

const FIRST = [request(1, responseOf(1)), audit(9, replayOf(1))];
const BOB = { user: 'bob', caller: 'bob.0' };
const REFRESHED = { caller: 'ada.1' };
const OTHER = { payload: 'b' };
const RELEASED = { status: 429, ran: false };
const [ADA_TENANT, BOB_TENANT] = [{ caller: 'ada' }, { user: 'bob', caller: 'bob' }];

function judges(t, name, rule, history, ledger, otherRules = []) {
  const expected = new Set(rule ? [rule, ...otherRules] : []);
  t.strictSame(new Set(rulesBroken(history, ledger)), expected, `${name}: ${rule ?? 'passes'}`);
}

// biome-ignore format: a table reads best one row to a line
t.test('each kind of bad history breaks its own rule, and good ones break none', async (t) => {
  judges(t, 'a run and its replay', undefined, FIRST, [ran(1)]);
  judges(t, 'a run after a release', undefined, [request(1, responseOf(1), RELEASED), audit(2, responseOf(2))], [ran(1, RELEASED), ran(2)]);
  judges(t, 'two callers with one key', undefined, [...FIRST, audit(2, BOB, OTHER, responseOf(2))], [ran(1), ran(2, { ...BOB, ...OTHER })]);
  judges(t, 'refusals with a cause', undefined, [...FIRST, request(2, BUSY), audit(3, OTHER, MISMATCH), audit(4, REFRESHED, CHANGED)], [ran(1)]);
  judges(t, 'a retry that runs', 'ran twice', [request(1, NOTHING), audit(2, responseOf(2))], [ran(1), ran(2)]);
  judges(t, 'a refreshed token that runs', 'ran twice', [...FIRST, audit(2, REFRESHED, responseOf(2))], [ran(1), ran(2, REFRESHED)]);
  judges(t, 'another payload that runs', 'ran twice', [...FIRST, audit(2, OTHER, responseOf(2))], [ran(1), ran(2, OTHER)]);
  judges(t, 'one request that is sent on twice', 'ran twice', FIRST, [ran(1), ran(1, { execution: 'again' })]);
  judges(t, 'a run that nobody asked for', 'ran unasked', [], [ran(1)]);
  judges(t, 'a 503 for a request that ran', 'ran though refused', [request(1, UNAVAILABLE), audit(2, replayOf(1))], [ran(1)]);
  judges(t, "another caller's response", 'wrong response', [...FIRST, audit(2, BOB, replayOf(1))], [ran(1)]);
  judges(t, "another payload's response", 'wrong response', [...FIRST, audit(2, OTHER, replayOf(1))], [ran(1)]);
  judges(t, "another key's response", 'wrong response', [...FIRST, audit(2, { key: 'j' }, replayOf(1))], [ran(1)]);
  judges(t, 'a replay with other bytes', 'changed response', [...FIRST, request(2, replayOf(1), { digest: 'cut' })], [ran(1)]);
  judges(t, 'a replay with another status', 'changed response', [...FIRST, request(2, replayOf(1), { status: 200 })], [ran(1)]);
  judges(t, 'a response that was never sent whole', 'changed response', FIRST, [ran(1, { isBroken: true })]);
  judges(t, 'a replay with no marker', 'false replay', [...FIRST, request(2, responseOf(1))], [ran(1)]);
  judges(t, 'a replay of a 429', 'false replay', [request(1, NOTHING), audit(2, replayOf(1), RELEASED)], [ran(1, RELEASED)]);
  judges(t, 'a 422 for the same payload', 'false refusal', [...FIRST, request(2, MISMATCH)], [ran(1)]);
  judges(t, "a 422 for another caller's key", 'false refusal', [...FIRST, audit(2, BOB, OTHER, MISMATCH)], [ran(1)]);
  judges(t, 'a 409 before any other request', 'false refusal', [request(0, BUSY), ...FIRST], [ran(1)]);
  judges(t, 'a declared caller refused for another', 'false refusal', [audit(1, ADA_TENANT, responseOf(1)), audit(2, BOB_TENANT, CHANGED)], [ran(1, ADA_TENANT)]);
  judges(t, 'a response that was not kept', 'false refusal', [...FIRST, request(2, { status: 410, code: 'idempotency_response_not_stored' })], [ran(1)]);
  judges(t, 'a key that stays in progress', 'stuck', [request(1, NOTHING), audit(2, BUSY)], [ran(1)]);
  judges(t, 'a store that never comes back', 'stuck', [audit(1, UNAVAILABLE)], []);
  judges(t, 'a key that nobody holds', 'stuck', [request(1, UNAVAILABLE), audit(2, OTHER, MISMATCH), audit(3, MISMATCH)], []);
  judges(t, 'a record that another payload took', 'lost', [request(1, responseOf(1)), audit(2, OTHER, BUSY), audit(3, MISMATCH)], [ran(1)], ['false refusal', 'stuck']);
  judges(t, 'a key that was never asked again', 'not audited', [request(1, responseOf(1))], [ran(1)]);
  judges(t, 'a quiet caller with no room', 'crowded out', [...FIRST, request(2, { status: 503, code: 'idempotency_overloaded' })], [ran(1)]);
  judges(t, 'a 502 that nobody made', 'wrong response', [...FIRST, request(2, GATEWAY)], [ran(1)]);
  judges(t, 'a sidecar that crashed', 'bad exit', [{ type: 'exit', sidecar: 0, code: 1 }], []);
  judges(t, 'a drain that failed', 'bad exit', [{ type: 'exit', sidecar: 0, signal: 'SIGTERM', code: 1 }], []);
});

function excuses(t, isExcused, name, outcome, failures) {
  const history = [request(1, outcome), request(2, UNKNOWN), audit(9, UNKNOWN), ...failures];
  t.strictSame(rulesBroken(history, [ran(1)]), isExcused ? [] : ['unknown without a failure'], `left unknown: ${name}`);
}

// biome-ignore format: a table reads best one row to a line
t.test('only a failure that could reach the attempt excuses an unknown key', async (t) => {
  excuses(t, true, 'its sidecar was killed during the attempt', NOTHING, [failure('kill', 0, 20)]);
  excuses(t, true, "its sidecar's link to the upstream broke", UNKNOWN, [failure('upstream', 0, -100, 20)]);
  excuses(t, true, 'its result was waiting for the store at a kill', responseOf(1), [failure('store', 0, 20, 9000), failure('kill', 0, 8000)]);
  excuses(t, true, 'the store was away for a whole drain', responseOf(1), [failure('store', undefined, 20, 9000), failure('stop', 0, 3000, 8000)]);
  excuses(t, true, 'its HTTP/2 connection had just gone deaf', UNKNOWN, [{ ...failure('upstream', 0, -3000, -2000), deafensShared: true }]);
  excuses(t, false, 'that connection had long been deaf', UNKNOWN, [{ ...failure('upstream', 0, -4000, -3000), deafensShared: true }]);
  excuses(t, false, 'an HTTP/1 link had just been mended', UNKNOWN, [failure('upstream', 0, -3000, -1)]);
  excuses(t, false, 'nothing broke', NOTHING, []);
  excuses(t, false, 'another sidecar was killed', NOTHING, [failure('kill', 1, 20)]);
  excuses(t, false, "another sidecar's link broke", UNKNOWN, [failure('upstream', 1, 0, 50)]);
  excuses(t, false, 'the kill came before the attempt', NOTHING, [failure('kill', 0, -100)]);
  excuses(t, false, 'the kill came long after it', NOTHING, [failure('kill', 0, 5000)]);
  excuses(t, false, 'the kill met only a later retry', NOTHING, [failure('kill', 0, at(1, 20))]);
  excuses(t, false, 'the client had its response, with the store well', responseOf(1), [failure('kill', 0, 45)]);
  excuses(t, false, 'a caller was noisy', UNKNOWN, [failure('noise', 0, -100, 9000)]);
  excuses(t, false, 'its sidecar drained', NOTHING, [failure('stop', 0, 20, 3000)]);
  excuses(t, false, 'the store came back during the drain', responseOf(1), [failure('store', 0, 20, 1000), failure('stop', 0, 500, 1500)]);
  excuses(t, false, 'its sidecar paused, and lived', NOTHING, [failure('pause', 0, 20, 9000)]);
  excuses(t, false, 'the store failed, and its sidecar lived', responseOf(1), [failure('store', undefined, 20, 9000)]);
  excuses(t, false, 'the kill came long after the store was back', responseOf(1), [failure('store', 0, 20, 100), failure('kill', 0, 8000)]);
  excuses(t, false, 'only another sidecar lost the store', responseOf(1), [failure('store', 1, 20, 9000), failure('kill', 0, 8000)]);
});

t.test('a claim that never reached the upstream needs a failure too', async (t) => {
  const history = [request(1, UNAVAILABLE), audit(9, UNKNOWN), failure('store', 0, 0, 3000)];
  t.strictSame(rulesBroken(history, []), ['unknown without a failure']);
  t.strictSame(rulesBroken([...history, failure('kill', 0, 2000)], []), []);
});

t.test('a link that breaks long after an attempt does not excuse it', async (t) => {
  const history = [request(1, UNKNOWN, { status: 504 }), audit(9, UNKNOWN)];
  const after = (event, ledger = []) => rulesBroken([...history, event], ledger);
  t.strictSame(after(failure('upstream', 0, 9000)), ['unknown without a failure']);
  t.strictSame(after(failure('upstream', 0, 11_000)), ['unknown without a failure'], 'its sidecar had given up');
  t.strictSame(after(failure('upstream', 1, 9000)), ['unknown without a failure'], "another sidecar's link");
  t.strictSame(after(failure('upstream', 0, 9000), [ran(1)]), ['unknown without a failure'], 'it was long answered');
  const hungUp = [request(1, NOTHING), audit(9, UNKNOWN), failure('upstream', 0, 9000)];
  t.strictSame(rulesBroken(hungUp, []), ['unknown without a failure'], 'nothing shows that it was sent');
  const beside = [
    request(3, UNKNOWN, { key: 'j', status: 504, start: at(1), end: at(1, 1000) }),
    audit(8, UNKNOWN, { key: 'j' }),
  ];
  t.strictSame(rulesBroken([...hungUp, ...beside], []), ['unknown without a failure'], 'another request had a 504');
});

t.test('a key that was unknown, was freed and is unknown again needs an excuse for each time', async (t) => {
  const history = [request(1, NOTHING), request(2, UNKNOWN), audit(9, UNKNOWN)];
  const [paused, broken] = [[...history, failure('pause', 0, 20, 9000)], [ran(9, { isBroken: true })]];
  t.strictSame(rulesBroken(paused, broken), []);
  t.strictSame(rulesBroken(history, broken), ['unknown without a failure']);
  t.strictSame(rulesBroken(paused, [ran(9)]), ['unknown without a failure']);
  t.strictSame(rulesBroken([...history, failure('kill', 0, 20)], [ran(9)]), ['unknown without a failure']);
});

t.test('a key may read as unknown for a while only if its owner was held up', async (t) => {
  const history = [request(1, NOTHING), request(2, UNKNOWN), audit(9, replayOf(1))];
  t.strictSame(rulesBroken(history, [ran(1)]), ['unknown without a failure']);
  t.strictSame(rulesBroken([...history, failure('pause', 0, 20, 9000)], [ran(1)]), []);
});

const FENCED = { type: 'round', isFenced: true };
const census = (left) => ({ type: 'census', pending: 0, unknown: 0, ...left });
const BARRED = { ran: false };

// biome-ignore format: a table reads best one row to a line
t.test('with a fence, each key takes effect exactly once, and no failure excuses an unknown one', async (t) => {
  const fenced = (name, rule, history, ...rest) => judges(t, name, rule, [FENCED, ...history, census(), failure('kill', 0, 20)], ...rest);
  fenced('a 502 for a request that ran', undefined, [request(1, GATEWAY), request(2, UNKNOWN), audit(3, replayOf(1))], [ran(1)]);
  fenced('a 502 for one that did not', undefined, [request(1, GATEWAY), audit(2, responseOf(2))], [ran(1, BARRED), ran(2)]);
  fenced('a response that was cut short, and looked up', undefined, [request(1, GATEWAY), audit(2, replayOf(1))], [ran(1, { isBroken: true })]);
  fenced('a second run after a 502', 'ran twice', [request(1, GATEWAY), audit(2, responseOf(2))], [ran(1), ran(2)]);
  fenced('a key that ends unknown', 'left unknown', [request(1, NOTHING), audit(2, UNKNOWN)], [ran(1)]);
  fenced("a key that ends in the gateway's 502", 'left unknown', [request(1, NOTHING), audit(2, GATEWAY)], [ran(1)]);
  fenced('a record that no retry came for', 'left unknown', [census({ unknown: 1 }), ...FIRST], [ran(1)]);
  fenced('a record that stays pending', 'left unknown', [census({ pending: 1 }), ...FIRST], [ran(1)]);
  fenced('a key that ends unknown and never ran', 'never ran', [request(1, NOTHING), audit(2, UNKNOWN)], [], ['left unknown']);
  fenced('a success that was rolled back', 'never ran', [audit(1, responseOf(1))], [ran(1, BARRED)]);
  fenced('a key that only ever got 429', 'never ran', [audit(1, responseOf(1), RELEASED)], [ran(1, RELEASED)]);
  fenced('a replay of the 502', 'false replay', [...FIRST, request(2, GATEWAY, { replayed: true })], [ran(1)]);
  judges(t, 'a store that nobody looked at', 'not audited', [FENCED, ...FIRST], [ran(1)]);
});

/** The records go at the start of request 2's time, and the operator accepts that at request 3's. */
const loss = (fields) => ({
  type: 'failure',
  effect: 'loss',
  start: at(2),
  lostAt: at(2),
  end: at(2),
  isNoticed: true,
  acceptedAt: at(3),
  ...fields,
});
const FLUSH = loss({ keepsConnections: true });
const rollback = (copiedAt) => loss({ copy: { start: copiedAt, end: copiedAt } });

// biome-ignore format: a table reads best one row to a line
t.test('a loss excuses a second run only of a lost key, before it could be known or after it was accepted', async (t) => {
  /** The key runs once at each of these times. Each request was sent `earlyMs` before it reached the upstream. */
  function runs(name, rules, event, times, earlyMs = 10) {
    const requests = times.map((time, id) => request(id, responseOf(id), { start: time - earlyMs, end: time + 20 }));
    const ledger = times.map((time, id) => ran(id, { start: time, end: time }));
    t.strictSame(rulesBroken([...requests, audit(9, replayOf(times.length - 1)), event], ledger), rules, name);
  }
  const [TWICE, FORWARDED] = ['ran twice', 'forwarded after a loss'];
  runs('two seconds after a flush', [], FLUSH, [at(1), at(2, 2000)]);
  runs('any later', [TWICE], FLUSH, [at(1), at(2, 2001)]);
  runs('much later', [TWICE, FORWARDED], FLUSH, [at(1), at(2, 9000)]);
  runs('sent in time, but forwarded late', [TWICE], FLUSH, [at(1), at(2, 5000)], 4000);
  runs('before the flush', [TWICE], FLUSH, [at(1), at(2, -1)]);
  runs('a key that was new after the flush', [TWICE], FLUSH, [at(2, 100), at(2, 500)]);
  runs('after the operator accepted it', [], FLUSH, [at(1), at(3, 100)]);
  runs('a third time', [TWICE], FLUSH, [at(1), at(3, 100), at(4)]);
  runs('a new key, once the loss is known', [FORWARDED], FLUSH, [at(2, 9000)]);
  runs('at once, on a new connection', [TWICE, FORWARDED], rollback(at(0)), [at(1), at(2, 20)]);
  runs('a key that the copy lacks, once accepted', [], rollback(at(0)), [at(1), at(4)]);
  runs('a key that the copy has', [TWICE], rollback(at(1, 500)), [at(1), at(4)]);
  judges(t, 'a loss that a sidecar missed', 'loss not noticed', [loss({ isNoticed: false })], []);
  judges(t, 'an alarm for a loss', undefined, [FLUSH, { type: 'alarm', at: at(2, 600) }], []);
  judges(t, 'an alarm with no loss', 'false alarm', [FLUSH, { type: 'alarm', at: at(4) }], []);
  excuses(t, true, 'the copy was taken in mid-attempt', responseOf(1), [rollback(at(1, 20))]);
  excuses(t, false, 'the copy was taken after it', responseOf(1), [rollback(at(1, 500))]);
  excuses(t, false, 'the store was flushed', responseOf(1), [FLUSH]);
});

t.test('a run that shows too little fails', async (t) => {
  const shortOf = (history, asked) =>
    judge([{ type: 'round', requests: 3, failures: 1, ...asked }, ...history], [ran(1)]).violations.map(
      ({ rule, detail }) => `${rule}: ${detail.split(':')[0]}`,
    );
  const pause = failure('pause', 0, 0, 20);
  const good = [...FIRST, request(2, replayOf(1), { isRetry: true })];
  t.strictSame(shortOf([...good, pause]), []);
  t.strictSame(shortOf(good), ['too little: failures']);
  t.strictSame(shortOf([...good, pause], { requests: 4 }), ['too little: requests']);
  t.strictSame(shortOf([...FIRST, request(2, replayOf(1)), pause]), ['too little: retries']);
  t.strictSame(shortOf([...good, failure('pause', 0, 500, 600)]), ['too little: failuresUnderLoad']);
  t.strictSame(shortOf([...good, failure('upstream', 0, 0, at(9))]), ['too little: beyondExcuse']);
  t.strictSame(shortOf([...good, pause], { needs: ['SIGKILL'] }), ['too little: SIGKILL']);
  t.strictSame(shortOf([...good, pause, census()], FENCED), ['too little: foundRun', 'too little: foundNotRun']);
  const flush = { ...FLUSH, name: 'flush' };
  const refused = request(4, UNAVAILABLE, { start: at(2, 3000), end: at(2, 3010) });
  t.strictSame(shortOf([...good, pause, flush]), ['too little: flush']);
  t.strictSame(shortOf([...good, pause, flush, refused]), []);
});
