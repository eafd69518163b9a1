// Whether a failure explains an unknown outcome or a second run. It must be able to reach the attempt.

/** An attempt whose client has no final response may still be claiming or settling this long afterwards. */
const LINGER_MS = 2000;
/** A connection that a failure left deaf is found out only when a call on it times out. */
const AFTERMATH_MS = 1500;
/** Then come a new connection, and the pause before a failed write is repeated. */
const RECOVERY_MS = AFTERMATH_MS + 1500;
/** Requests share an HTTP/2 connection, so they go on to a deaf one until its last responses are in, and one second more. */
const SHARED_AFTERMATH_MS = 2500;
/** A drain that ended sooner than this had time to finish everything. */
const DRAIN_MS = 3000;
/** On a connection that stays open, a sidecar has this long to notice a loss. On a new one it has no time at all. */
const NOTICE_MS = 2000;

/** Whether the failure can keep this sidecar's writes from the store. Its own pause can: its calls time out. */
function delaysWrites({ effect, sidecar, reachesAll }, owner) {
  return ['store', 'pause', 'loss'].includes(effect) && (sidecar === undefined || sidecar === owner || reachesAll);
}

/**
 * `request` may have owned a claim, and `execution` is its entry in the ledger, if it got that far.
 * `failures` are in the order that they began.
 *
 * - 'lasting': the key may stay unknown.
 * - 'passing': the lease may have run out, but its owner lived, and must have settled the record in the end.
 */
export function excuseFor(request, execution, failures) {
  if (execution?.isBroken) return 'lasting';
  const mayGoOn = request.status === undefined || request.status === 504;
  const end = mayGoOn ? Math.max(request.end, execution?.end ?? 0) + LINGER_MS : request.end;
  const delays = [];
  let writtenBy = end;
  for (const failure of failures) {
    if (!delaysWrites(failure, request.sidecar) || failure.start > writtenBy) continue;
    if (failure.end + AFTERMATH_MS < request.start) continue;
    delays.push(failure);
    writtenBy = Math.max(writtenBy, failure.end + RECOVERY_MS);
  }
  // A copy that was taken in mid-attempt has the claim, and not its result.
  if (failures.some(({ copy }) => copy?.end >= request.start && copy.start <= writtenBy)) return 'lasting';
  const reachOf = ({ end, deafensShared }) => end + (deafensShared ? SHARED_AFTERMATH_MS : 0);
  const own = failures.filter((failure) => failure.sidecar === request.sidecar && reachOf(failure) >= request.start);
  const struck = (effect, until) => own.some((failure) => failure.effect === effect && failure.start <= until);
  const drainRanOut = own.some(
    ({ effect, start, end }) => effect === 'stop' && start <= writtenBy && end - start >= DRAIN_MS,
  );

  // A write that waits for the store lives only in its sidecar's memory.
  if (delays.length > 0 && (struck('kill', writtenBy) || drainRanOut)) return 'lasting';
  // The upstream's response, or a 503, shows that the attempt had ended in a known way and its write had been tried.
  const wasKnown = !mayGoOn && request.code !== 'idempotency_outcome_unknown';
  if (!wasKnown && (struck('kill', end) || struck('upstream', mayGoOn ? writtenBy : end))) return 'lasting';
  return delays.length > 0 ? 'passing' : undefined;
}

/** From this time until the operator accepts the loss, every sidecar must refuse new keys. */
export const knownBy = ({ lostAt, keepsConnections }) => lostAt + (keepsConnections ? NOTICE_MS : 0);

/** Whether the loss can have taken this execution's claim, which was made between `askedAt` and its start. */
export const tookClaim = (loss, { askedAt, start }) => askedAt <= loss.lostAt && !(start < loss.copy?.start);

/** Whether `again` may run though `first` did: before the loss could be known, or once the operator has accepted it. */
export function excusesSecondRun(loss, first, again) {
  const wasTooSoon = loss.keepsConnections && again.start >= loss.start && again.start <= knownBy(loss);
  return tookClaim(loss, first) && (wasTooSoon || again.start >= loss.acceptedAt);
}
