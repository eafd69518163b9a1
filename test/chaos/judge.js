// Judges one round's history against its ledger. It shares no code with the product, and asks no sidecar or store.
import { excuseFor, excusesSecondRun, knownBy, tookClaim } from './excuses.js';

const UNKNOWN = 'idempotency_outcome_unknown';
const MISMATCH = 'idempotency_key_payload_mismatch';
const CALLER_CHANGED = 'idempotency_caller_changed';
const IN_PROGRESS = 'idempotency_request_in_progress';
const STORE_UNAVAILABLE = 'idempotency_store_unavailable';
const UNAVAILABLE = [STORE_UNAVAILABLE, 'upstream_unreachable'];
/** The clients stay far below every limit, so only a noisy caller may be told this. */
const NO_ROOM = ['idempotency_overloaded', 'idempotency_quota_exceeded'];

/** For each refusal, the kind of earlier request under the same key that can cause it. */
const CAUSES = {
  [MISMATCH]: (a, b) => a.caller === b.caller && a.payload !== b.payload,
  // A declared caller is the user, and is never refused for another's request.
  [CALLER_CHANGED]: (a, b) => a.caller !== a.user && a.caller !== b.caller && a.payload === b.payload,
  [IN_PROGRESS]: (a, b) => a.payload === b.payload && (a.caller === b.caller || a.caller !== a.user),
};

/** Below these shares of its requests, a round shows too little to pass. */
const LEAST_SHARES = { executions: 0.1, replays: 0.1, retries: 0.01 };

/** Returns `counts`, and `violations`: each a `rule` and a `detail`. */
export function judge(history, ledgerLines) {
  const events = Map.groupBy(history, ({ type }) => type);
  const requests = events.get('request') ?? [];
  const failures = (events.get('failure') ?? []).toSorted((a, b) => a.start - b.start);
  const losses = failures.filter(({ effect }) => effect === 'loss');
  const [round] = events.get('round');
  const { isFenced = false } = round;
  const byId = new Map(requests.map((request) => [request.id, request]));
  const ledger = ledgerLines
    .filter(({ lookup }) => lookup === undefined)
    .map((execution) => ({ ...execution, askedAt: byId.get(execution.request)?.start }));
  const violations = [];
  const report = (rule, detail) => violations.push({ rule, detail });

  const requestsByKey = Map.groupBy(requests, ({ key }) => key);
  const ledgerByKey = Map.groupBy(ledger, ({ key }) => key);
  let [unknown, afterLoss] = [0, 0];
  for (const key of new Set([...requestsByKey.keys(), ...ledgerByKey.keys()])) {
    const story = {
      requests: requestsByKey.get(key) ?? [],
      executions: ledgerByKey.get(key) ?? [],
      failures,
      losses,
      isFenced,
    };
    const reportKey = (rule, detail) => report(rule, `${key}: ${detail}`);
    afterLoss += judgeExecutions(story, reportKey);
    for (const request of story.requests) judgeResponse(request, story, reportKey);
    unknown += judgeEndings(story, reportKey);
  }
  for (const { sidecar, signal, code } of events.get('exit') ?? []) {
    if (signal !== 'SIGKILL' && (signal === undefined || code !== 0)) {
      report('bad exit', `sidecar ${sidecar} exited with ${code} ${signal ? `on ${signal}` : 'by itself'}`);
    }
  }

  for (const loss of losses) judgeLoss(loss, { requests, ledger, ledgerByKey }, report);
  for (const { sidecar, at } of events.get('alarm') ?? []) {
    const hasCause = losses.some(({ start, acceptedAt }) => start <= at && at <= acceptedAt);
    if (!hasCause) report('false alarm', `sidecar ${sidecar} reported a loss at ${at}, when there was none`);
  }
  if (isFenced) unknown += judgeCensus(events.get('census')?.[0], report);

  const counts = {
    ...countsOf(byId, ledger, failures),
    ...lookupCountsOf(byId, ledger, ledgerLines),
    keys: requestsByKey.size,
    unknown,
    afterLoss,
  };
  judgeCoverage(counts, round, failures, report);
  return { counts, violations };
}

/** Returns how many second runs a loss excuses. */
function judgeExecutions({ requests, executions, losses }, report) {
  const ran = executions.filter(({ ran }) => ran);
  let excused = 0;
  for (const [index, a] of ran.entries()) {
    // A refreshed token is another caller to the sidecar, but the same user to the upstream.
    const twins = ran
      .slice(0, index)
      .filter((b) => a.caller === b.caller || (a.user === b.user && a.payload === b.payload));
    // The ledger is in the order of commits, which need not be that of the claims.
    const twin = twins.find(
      (b) => !losses.some((loss) => excusesSecondRun(loss, a, b) || excusesSecondRun(loss, b, a)),
    );
    if (twin) report('ran twice', `requests ${twin.request} and ${a.request} both ran`);
    else if (twins.length > 0) excused++;
  }
  for (const { request: id, execution, caller, payload } of executions) {
    const request = requests.find((each) => each.id === id && each.caller === caller && each.payload === payload);
    const isRefused = request?.code !== undefined && request.code !== UNKNOWN;
    if (!request) report('ran unasked', `no client sent request ${id} as execution ${execution} has it`);
    else if (isRefused || request.replayed) report('ran though refused', `request ${id} reached the upstream`);
  }
  return excused;
}

/** A 500 or a 502 with which a fenced upstream or its gateway says nothing of what happened. */
const isBareError = ({ status, code, execution }) => [500, 502].includes(status) && !code && !execution;

function judgeResponse(request, { requests, executions, isFenced }, report) {
  const { id, status, code } = request;
  if (status === undefined || code === UNKNOWN || UNAVAILABLE.includes(code)) return;
  if (NO_ROOM.includes(code)) return report('crowded out', `request ${id} got ${code}`);
  if (isFenced && isBareError(request)) {
    if (request.replayed) report('false replay', `request ${id} got an old ${status}, and not what the look-up says`);
    return;
  }
  if (code !== undefined) {
    const hasCause = requests.some(
      (other) => other !== request && other.start <= request.end && CAUSES[code]?.(request, other),
    );
    if (!hasCause) report('false refusal', `nothing explains the ${code} of request ${id}`);
    return;
  }
  const source = executions.find(({ execution }) => execution === request.execution);
  // Only a look-up can recover a response that was cut short.
  const isFragment = source?.isBroken && !(isFenced && request.replayed);
  if (!source || source.caller !== request.caller || source.payload !== request.payload) {
    report(
      'wrong response',
      `request ${id} got execution ${request.execution}, which is not of its caller and payload`,
    );
  } else if (source.status !== status || source.digest !== request.digest || isFragment) {
    report('changed response', `request ${id} did not get what execution ${source.execution} sent`);
  } else if (request.replayed ? !source.ran : source.request !== id) {
    report('false replay', `request ${id} got a replay that is unmarked, or of a response that frees the key`);
  }
}

/** Returns how many of the key's records ended unknown. */
function judgeEndings({ requests, executions, failures, losses, isFenced }, report) {
  const senders = Map.groupBy(requests, ({ caller, payload }) => `${caller} with payload ${payload}`);
  const kept = executions.filter((execution) => execution.ran && !losses.some((loss) => tookClaim(loss, execution)));
  let [unknown, holders] = [0, 0];
  for (const [sender, own] of senders) {
    const last = own.reduce((a, b) => (b.end >= a.end ? b : a));
    const ran = kept.find((execution) => own.some(({ id }) => id === execution.request));
    const isUnknown = (last.status === 502 && last.code === UNKNOWN) || (isFenced && isBareError(last));
    const hasResponse = last.execution !== undefined;
    const isAnothers = last.code === MISMATCH || last.code === CALLER_CHANGED;
    unknown += Number(isUnknown);
    holders += Number(!isAnothers);
    if (!last.isAudit) report('not audited', `nobody asked as ${sender} at the end`);
    else if (!isUnknown && !hasResponse && !isAnothers) report('stuck', `${sender} ends in ${last.code ?? last.error}`);
    else if (ran && isAnothers) report('lost', `${sender} ran, and is now refused as another's`);

    if (isFenced) {
      if (isUnknown) report('left unknown', `${sender} kept retrying, and ends unknown`);
      if (!ran && !isAnothers) report('never ran', `${sender} kept retrying, and took no effect`);
      continue;
    }
    const spells = unknownSpells(own, ran);
    for (const [index, owners] of spells.entries()) {
      const excuses = owners.map((owner) =>
        excuseFor(
          owner,
          executions.find(({ request }) => request === owner.id),
          failures,
        ),
      );
      const lasts = isUnknown && index === spells.length - 1;
      if (!excuses.includes('lasting') && (lasts || !excuses.includes('passing'))) {
        report('unknown without a failure', `${sender} ${lasts ? 'ends' : 'was'} unknown`);
      }
    }
  }
  if (senders.size > 0 && holders === 0)
    report('stuck', 'every sender is refused, for a record that none of them holds');
  else if (isFenced && kept.length === 0) report('never ran', 'none of its senders took effect');
  return unknown;
}

/**
 * A key can be unknown twice: before its run, until its owner frees it, and after its run. For each time that it was,
 * this returns the requests that may have owned the record.
 */
function unknownSpells(own, ran) {
  const saidAt = own.filter(({ status, code }) => status === 502 && code === UNKNOWN).map(({ end }) => end);
  const { before = [], after } = Object.groupBy(saidAt, (at) => (ran?.start <= at ? 'after' : 'before'));
  // Whoever came after the first 502 only read the record.
  const firstSaid = Math.min(...before);
  return [
    ...(before.length > 0 ? [own.filter((each) => mayHaveClaimed(each, firstSaid))] : []),
    ...(after ? [own.filter(({ id }) => id === ran.request)] : []),
  ];
}

/** Returns how many records were left unsettled. */
function judgeCensus(census, report) {
  if (!census) report('not audited', "nobody counted the store's unknown records");
  const left = census ? census.pending + census.unknown : 0;
  if (left > 0) report('left unknown', `with no retry, ${census.unknown} stayed unknown and ${census.pending} pending`);
  return left;
}

function judgeLoss(loss, { requests, ledger, ledgerByKey }, report) {
  const { name, isNoticed, acceptedAt } = loss;
  if (!isNoticed) report('loss not noticed', `${name}: some sidecar did not set idempotency_store_lost`);
  for (const { key, request, askedAt, start } of ledger) {
    if (askedAt > knownBy(loss) && start < acceptedAt) report('forwarded after a loss', `${key}: request ${request}`);
  }
  const wasTested = requests.some(
    ({ key, code, start, end }) =>
      code === STORE_UNAVAILABLE &&
      start > knownBy(loss) &&
      end < acceptedAt &&
      ledgerByKey.get(key)?.some((execution) => execution.ran && tookClaim(loss, execution)),
  );
  if (!wasTested) report('too little', `${name}: no retry of a lost key was refused`);
}

function mayHaveClaimed({ start, code, error, replayed }, before) {
  return start <= before && !replayed && !(code in CAUSES) && error !== 'ECONNREFUSED';
}

/** The attempts that a look-up settled. One whose client had its response was only a check of the look-up. */
function lookupCountsOf(byId, ledger, ledgerLines) {
  const asked = (verdict) =>
    new Set(ledgerLines.flatMap(({ lookup, ran }) => (lookup && ran === verdict ? lookup : [])));
  const found = asked(true);
  return {
    foundRun: ledger.filter(({ attempt, request }) => found.has(attempt) && !byId.get(request)?.execution).length,
    foundNotRun: asked(false).size,
  };
}

function countsOf(byId, ledger, failures) {
  const requests = [...byId.values()];
  const underLoad = ledger.filter(({ request }) => byId.has(request) && !byId.get(request).isAudit);
  // As if its client had got nothing, which is when most can be excused.
  const isExcusable = (execution) => {
    return excuseFor({ ...byId.get(execution.request), status: undefined }, execution, failures) === 'lasting';
  };
  const meetsRequest = ({ sidecar, start, end }) =>
    requests.some((each) => (sidecar ?? each.sidecar) === each.sidecar && each.start <= end && each.end >= start);
  return {
    requests: requests.filter(({ status }) => status !== undefined).length,
    withoutResponse: requests.filter(({ status }) => status === undefined).length,
    retries: requests.filter(({ isRetry }) => isRetry).length,
    replays: requests.filter(({ replayed }) => replayed).length,
    executions: ledger.filter(({ ran }) => ran).length,
    attempts: underLoad.length,
    beyondExcuse: underLoad.filter((execution) => !isExcusable(execution)).length,
    failures: failures.length,
    failuresUnderLoad: failures.filter(meetsRequest).length,
  };
}

function judgeCoverage(counts, asked, failures, report) {
  const least = {
    requests: asked.requests,
    failures: asked.failures,
    failuresUnderLoad: counts.failures / 2,
    // With failures everywhere, every unknown outcome would have an excuse. A fenced round accepts no excuse.
    ...(asked.isFenced ? { foundRun: 1, foundNotRun: 1 } : { beyondExcuse: Math.max(1, counts.attempts / 4) }),
    ...Object.fromEntries(Object.entries(LEAST_SHARES).map(([name, share]) => [name, counts.requests * share])),
  };
  for (const [name, minimum] of Object.entries(least)) {
    if (counts[name] < minimum) report('too little', `${name}: ${counts[name]}, and ${Math.ceil(minimum)} are needed`);
  }
  for (const name of asked.needs ?? []) {
    if (!failures.some((failure) => failure.name === name)) report('too little', `${name}: it never happened`);
  }
}
