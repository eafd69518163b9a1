// `keys apply`: settles many unknown records, from one verdict on each line of standard input.
import { createInterface } from 'node:readline';
import { StoreError } from '../../core/ports/store.js';
import { changeFor } from '../../core/repair/change.js';
import { type Found, findRecord, holdsSealedResponses } from '../../core/repair/find.js';
import { addressOf, idOf } from '../../core/repair/id.js';
import type { Author } from '../../core/repair/repairs.js';
import { isObject, parseJson, readVerdict, type Verdict } from '../../core/repair/verdict.js';
import { Refusal } from '../common/fail.js';
import { counted, note, print } from '../common/output.js';
import { CHANGES_AT_ONCE, WOULD_BE_UNENCRYPTED } from './change.js';
import { authorOf, type KeysFlags, type Session, withSession } from './session.js';

const MAX_BATCH_BYTES = 16 * 2 ** 20;

export interface ApplyFlags extends KeysFlags {
  readonly unencrypted?: boolean;
}

interface Outcome {
  readonly id?: string | undefined;
  /** `unchanged`: the verdict has been applied already. */
  readonly result: 'resolved' | 'released' | 'unchanged' | 'refused' | 'invalid' | 'failed';
  readonly reason?: string;
}

interface Job {
  readonly session: Session;
  readonly author: Author;
  /** The ids that have been released before, by anyone. */
  readonly released: Set<string>;
  /** Releases after this time are missing from `released`. */
  readonly startedAt: number;
  readonly mustEncrypt: boolean;
}

export async function apply(flags: ApplyFlags): Promise<void> {
  const author = authorOf(flags);
  if (process.stdin.isTTY) note('Reading verdicts from standard input, one JSON object on each line...');
  await withSession(flags, async (session) => {
    const startedAt = Date.now();
    const released = new Set<string>();
    for await (const { audit, id } of session.repairs.audit()) if (audit === 'release') released.add(id);
    const mustEncrypt =
      !session.sealer.isOn && !flags.unencrypted && (await holdsSealedResponses(session.store, session.namespace));
    const job = { session, author, released, startedAt, mustEncrypt };
    const counts = new Map<Outcome['result'], number>();
    for await (const batch of batchesOfLines()) {
      const outcomes = await Promise.all(
        batch.map(async ({ line, text }) => ({ line, ...(await applyLine(text, job)) })),
      );
      for (const { result } of outcomes) counts.set(result, (counts.get(result) ?? 0) + 1);
      await print(outcomes.map((outcome) => JSON.stringify(outcome)));
    }
    const summary = Array.from(counts, ([result, count]) => `${count} ${result}`).join(', ') || 'No verdicts';
    if (!flags.json) note(`${summary}, in ${session.place}.`);
    const failures = (['refused', 'invalid', 'failed'] as const).reduce(
      (sum, result) => sum + (counts.get(result) ?? 0),
      0,
    );
    if (failures > 0) throw new Refusal(`${counted(failures, 'line')} could not be applied`);
  });
}

async function* batchesOfLines(): AsyncGenerator<{ line: number; text: string }[]> {
  let batch: { line: number; text: string }[] = [];
  let bytes = 0;
  let line = 0;
  for await (const text of createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY })) {
    line++;
    if (text.trim() === '') continue;
    bytes += text.length;
    if (batch.push({ line, text }) < CHANGES_AT_ONCE && bytes < MAX_BATCH_BYTES) continue;
    yield batch;
    batch = [];
    bytes = 0;
  }
  yield batch;
}

async function applyLine(text: string, job: Job): Promise<Outcome> {
  const { session } = job;
  let id: string | undefined;
  try {
    const json = parseJson(Buffer.from(text));
    const address = isObject(json) && typeof json.id === 'string' ? addressOf(json.id, session.namespace) : undefined;
    if (!isObject(json) || !address) throw new Error('it has no "id" as `keys list --json` gives one');
    id = idOf(address);
    const found = await findRecord(session.store, address);
    const policy = found ? session.policyOf(found) : session.config.defaults;
    const verdict = readVerdict(withoutListedStatus(json, found), policy);
    if (verdict.ran && (verdict.response?.body.length ?? 0) > policy.maxResponse)
      throw new Error('its body is larger than maxResponse');
    return { id, ...(await settle(found, verdict, json.created, job.released.has(id), job)) };
  } catch (error) {
    return { id, result: error instanceof StoreError ? 'failed' : 'invalid', reason: (error as Error).message };
  }
}

/** A line from `keys list --json` has the status that made its record unknown, which is no part of a verdict. */
function withoutListedStatus(line: Record<string, unknown>, found: Found | undefined): Record<string, unknown> {
  const status = found?.state === 'unknown' ? found.record.status : undefined;
  const isListed = line.state === 'unknown' && (line.ran === false || String(line.status) === String(status));
  return isListed ? { ...line, status: undefined } : line;
}

async function settle(
  found: Found | undefined,
  verdict: Verdict,
  created: unknown,
  wasReleased: boolean,
  job: Job,
): Promise<Outcome> {
  const { session, author } = job;
  const refused = (reason: string): Outcome => ({ result: 'refused', reason });
  if (!verdict.ran && wasReleased && found?.state !== 'unknown') return { result: 'unchanged' };
  if (!found) return refused('there is no such record; it may have expired');
  if (found.state === 'unreadable') return refused(found.reason);
  if (verdict.ran && found.state === 'completed') return { result: 'unchanged' };
  if (found.state !== 'unknown') return refused(`the record is ${found.state}`);
  // After a release, a retry may have run and also become unknown. An old "did not run" must not release that record.
  const claimedAt = found.record.facts.created;
  const mayBeLater = wasReleased || claimedAt > job.startedAt;
  const isThisAttempt =
    created === undefined
      ? verdict.ran || !mayBeLater
      : typeof created === 'string' && Date.parse(created) === claimedAt;
  if (!isThisAttempt) {
    return refused(
      'the record may be of a later attempt than the verdict. If the verdict is about this one, give its "created"',
    );
  }
  if (verdict.ran && verdict.response && job.mustEncrypt) return refused(WOULD_BE_UNENCRYPTED);

  if (!verdict.ran) job.released.add(idOf(found.address));
  const { maxResponse, unknownTtl } = session.policyOf(found);
  const result = await session.repairs.apply(found, changeFor(verdict, maxResponse), author, unknownTtl);
  return result.kind === 'refused' ? refused(result.reason) : { result: verdict.ran ? 'resolved' : 'released' };
}
