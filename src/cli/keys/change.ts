// `keys release`, `resolve` and `erase`. Standard output gets the audit lines and nothing else.
import pLimit from 'p-limit';
import { redirectPrefixOf } from '../../core/claim/redirects.js';
import { permitOver, StoreError } from '../../core/ports/store.js';
import { storedStateOf } from '../../core/record/format.js';
import type { Change, ChangeResult } from '../../core/repair/change.js';
import { composeResponse } from '../../core/repair/compose-response.js';
import { type Found, findRecord, holdsSealedResponses } from '../../core/repair/find.js';
import { addressOf, idOf } from '../../core/repair/id.js';
import type { AuditEntry, Author } from '../../core/repair/repairs.js';
import { describeStore } from '../../stores/common/url.js';
import { NO_BYTES } from '../../support/bytes.js';
import { Refusal } from '../common/fail.js';
import { counted, note, print } from '../common/output.js';
import { readInput, typedHeaders } from '../common/typed.js';
import { describe } from './describe.js';
import { createFilter, type Filters, hasFilter, scanRedirects, scanWithProgress } from './search.js';
import { authorOf, type KeysFlags, type Session, withSession } from './session.js';

export const CHANGES_AT_ONCE = 128;

export interface ChangeFlags extends KeysFlags {
  readonly force?: boolean;
}

export interface ResolveFlags extends ChangeFlags {
  readonly status: string;
  readonly header?: string[];
  readonly bodyFile?: string;
  readonly unencrypted?: boolean;
}

export const WOULD_BE_UNENCRYPTED =
  'responses in this store are encrypted, and this one would not be. Give the --config that has store.encryptionKeys, or --unencrypted';

const EFFECTS = {
  release: 'Released. The next request with this key will run.',
  resolve: 'Resolved. Retries get this response.',
  erase: 'Erased. The key stays used, and retries get 410.',
} as const;

export function release(id: string, flags: ChangeFlags): Promise<void> {
  return changeOne(id, flags, () => ({ action: 'release', force: flags.force === true }));
}

export async function resolve(id: string, flags: ResolveFlags): Promise<void> {
  if (!/^[2-5]\d\d$/.test(flags.status.trim())) throw new Error('--status must be a status from 200 to 599');
  if (flags.bodyFile === '-' && flags.header?.includes('@-')) {
    throw new Error('standard input can give the headers or the body, not both');
  }
  const headers = await typedHeaders(flags.header);
  await changeOne(id, flags, async (found, session) => {
    const policy = session.policyOf(found);
    const body =
      flags.bodyFile === undefined ? NO_BYTES : await readInput(flags.bodyFile, policy.maxResponse, 'maxResponse');
    const response = composeResponse(Number(flags.status), headers, body, policy);
    const isSealed = found.entry && storedStateOf(found.entry.value)?.response === 'sealed';
    if (
      !session.sealer.isOn &&
      !flags.unencrypted &&
      (isSealed || (await holdsSealedResponses(session.store, session.namespace)))
    ) {
      throw new Refusal(WOULD_BE_UNENCRYPTED);
    }
    return { action: 'resolve', force: flags.force === true, response };
  });
}

export async function erase(id: string | undefined, flags: ChangeFlags & Filters): Promise<void> {
  if ((id === undefined) !== hasFilter(flags))
    throw new Error('give either an id, or some of --route, --credential and --since');
  if (id !== undefined) return changeOne(id, flags, () => ({ action: 'erase' }));
  const author = authorOf(flags);
  await withSession(flags, async (session) => {
    const matches = createFilter(session, flags);
    const limit = pLimit(CHANGES_AT_ONCE);
    const results = { changed: 0, needless: 0, refused: 0 };
    const eraseAll = (batch: Found[]): Promise<unknown> =>
      limit.map(
        batch,
        async (found) => results[(await changeAndPrint(session, found, { action: 'erase' }, author)).kind]++,
      );
    const batch: Found[] = [];
    // A response that no key decrypts can be erased like any other.
    for await (const found of scanWithProgress({ ...session, knowsKeys: false }, {})) {
      const isDue = found.record?.hasResponse && matches(found);
      if (isDue && batch.push(found) === CHANGES_AT_ONCE) await eraseAll(batch.splice(0));
    }
    await eraseAll(batch);
    results.changed += await eraseRedirects(session, matches);
    if (!flags.json) note(`Erased ${counted(results.changed, 'response')} in ${session.place}.`);
    if (results.refused > 0) throw new Refusal(`${counted(results.refused, 'record')} changed meanwhile. Run it again`);
  });
}

/** A stored redirect reserves no key, so it is removed whole. Resolves to how many were removed. */
async function eraseRedirects(session: Session, matches: (found: Found) => boolean): Promise<number> {
  let erased = 0;
  for await (const found of scanRedirects(session)) {
    const entry = matches(found) ? found.entry : undefined;
    if (entry && (await session.store.remove(permitOver(entry)))) erased++;
  }
  return erased;
}

async function changeOne(
  id: string,
  flags: ChangeFlags,
  plan: (found: Found, session: Session) => Change | Promise<Change>,
): Promise<void> {
  const author = authorOf(flags);
  if (!addressOf(id, ''))
    throw new Refusal(`${id} is not a record's id. \`oncegate keys show KEY\` gives the ids of a key`);
  await withSession(flags, async (session) => {
    const found = await findRecord(session.store, addressOf(id, session.namespace)!);
    if (!found) throw new Refusal(`no record ${id} in ${session.place}; it may have expired`);
    const change = await plan(found, session);
    const result = await changeAndPrint(session, found, change, author);
    if (result.kind === 'refused') throw new Refusal(result.reason);
    if (change.action === 'erase') {
      const prefix = redirectPrefixOf(found.address);
      await eraseRedirects(session, ({ address }) => address.key.startsWith(prefix));
    }
    if (!flags.json) note(result.kind === 'changed' ? EFFECTS[change.action] : 'The record has no stored response.');
  });
}

async function changeAndPrint(session: Session, found: Found, change: Change, author: Author): Promise<ChangeResult> {
  const {
    state: _state,
    status: _status,
    has_answer: _hasResponse,
    reason: _reason,
    expires: _expires,
    ...facts
  } = describe(found, session);
  const printEntry = async (entry: AuditEntry): Promise<void> => {
    const where = { store: describeStore(session.config.store.url), namespace: session.namespace };
    const encrypted = change.action === 'resolve' ? session.sealer.isOn : undefined;
    const line = JSON.stringify({ ...entry, ...where, ...facts, encrypted });
    // Every change must be reported, so the line goes to standard error if standard output is closed or full.
    if (!(await print([line]).catch(() => false))) note(line);
  };
  try {
    return await session.repairs.apply(found, change, author, session.policyOf(found).unknownTtl, printEntry);
  } catch (error) {
    if (!(error instanceof StoreError && error.mayHaveApplied)) throw error;
    throw new Error(
      `${error.message}; the change may have been made, so check with \`oncegate keys show ${idOf(found.address)}\``,
    );
  }
}
