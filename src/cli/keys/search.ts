// A scan of the records, with its filters and its progress.
import { duration } from '../../config/options/values.js';
import { redirectsNamespace } from '../../core/claim/redirects.js';
import { type Found, type Search, scanRecords, type Tally } from '../../core/repair/find.js';
import { counted, note } from '../common/output.js';
import type { Session } from './session.js';

const PROGRESS_EVERY_MS = 2000;

export interface Filters {
  readonly route?: string;
  readonly credential?: string;
  readonly since?: string;
}

export function hasFilter({ route, credential, since }: Filters): boolean {
  return (route ?? credential ?? since) !== undefined;
}

export function createFilter(session: Session, { route, credential, since }: Filters): (found: Found) => boolean {
  const credentialId = credential?.trim().toLowerCase();
  if (credentialId !== undefined && !/^[\da-f]{12}$/.test(credentialId)) {
    throw new Error('--credential must be a credential_id: 12 hex digits, as in the log');
  }
  const earliest = since === undefined ? undefined : timeOf(since);
  return (found) => {
    const facts = found.record?.facts;
    if (route !== undefined && facts?.route !== route) return false;
    if (earliest !== undefined && !(facts && facts.created >= earliest)) return false;
    return credentialId === undefined || session.credentialIdOf(found.address.caller) === credentialId;
  };
}

/** A time with no zone is refused: the log's is UTC, and the shell's may not be. */
function timeOf(since: string): number {
  const age = duration('0s', '3650d').safeParse(since).data;
  if (age !== undefined) return Date.now() - age;
  const time = /^\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-]\d\d:?\d\d))?$/i.test(since.trim())
    ? Date.parse(since.trim())
    : Number.NaN;
  if (Number.isNaN(time))
    throw new Error('--since must be a duration such as 2h, a date, or a time such as 2027-01-02T03:00:00Z');
  return time;
}

export async function* scanWithProgress(
  { store, namespace, sealer, knowsKeys }: Session,
  search: Omit<Search, 'namespace'>,
  tally: Tally = { scanned: 0, unreadable: 0 },
): AsyncGenerator<Found> {
  const report = (): void =>
    note(search.key === undefined ? `Scanned ${counted(tally.scanned, 'record')} so far...` : 'Still searching...');
  const timer = setInterval(report, PROGRESS_EVERY_MS);
  try {
    yield* scanRecords(store, { ...search, namespace, sealer: knowsKeys ? sealer : undefined }, tally);
  } finally {
    clearInterval(timer);
  }
}

/** The 307 and 308 responses that are kept beside the records. */
export function scanRedirects(session: Session): AsyncGenerator<Found> {
  return scanWithProgress({ ...session, namespace: redirectsNamespace(session.namespace), knowsKeys: false }, {});
}
