import { headerLines } from '../../core/message/headers.js';
import type { HttpResponse } from '../../core/message/response.js';
import { decodeResponse } from '../../core/record/format.js';
import { checkEncryption, type Found, findRecord, storedFormsOf } from '../../core/repair/find.js';
import { addressOf, idOf } from '../../core/repair/id.js';
import { Refusal } from '../common/fail.js';
import { columns, note, print } from '../common/output.js';
import { auditEntries, auditTable, type KeyedEntry } from './audit.js';
import { describe } from './describe.js';
import { scanWithProgress } from './search.js';
import { type KeysFlags, type Session, withSession } from './session.js';

export interface ShowFlags extends KeysFlags {
  readonly answer?: boolean;
}

export async function show(typed: string, flags: ShowFlags): Promise<void> {
  await withSession(flags, async (session) => {
    const address = addressOf(typed, session.namespace);
    const keys = storedFormsOf(typed);
    const changes = await auditEntries(
      session,
      ({ id, key }) => keys.includes(key) || (!!address && id === idOf(address)),
    );
    const shown = new Set<string>();
    let hasUnknown = false;
    const printOne = (id: string, description: object, response?: HttpResponse): Promise<boolean> => {
      const trail = changes.filter((change) => change.id === id);
      const gap = shown.size > 0 ? [''] : [];
      shown.add(id);
      return print(
        flags.json ? [asJson(description, trail, response)] : [...gap, ...asText(description, trail, response)],
      );
    };

    for await (const found of recordsOf(session, typed)) {
      const response =
        flags.answer && found.record?.hasResponse ? decodeResponse(found.entry, session.sealer) : undefined;
      hasUnknown ||= found.state === 'unknown';
      if (!(await printOne(idOf(found.address), describe(found, session), response))) return;
    }
    // A record that is gone is still shown for as long as its audit entries are kept.
    for (const { id, key, audit } of changes.toReversed()) {
      if (!shown.has(id) && !(await printOne(id, { id, key, state: audit === 'release' ? 'released' : 'expired' })))
        return;
    }
    if (shown.size === 0) throw new Refusal(`no record of ${typed} in ${session.place}; it may have expired`);
    if (hasUnknown && !flags.json && !flags.shadow) {
      note(
        "Look it up in the upstream's own data. If it ran, use `keys resolve ID`; if it did not, `keys release ID`.",
      );
    }
  });
}

/** Yields the record with this id, or else each caller's record of this key. The values are whole. */
async function* recordsOf(session: Session, typed: string): AsyncGenerator<Found> {
  const { store, sealer, namespace, knowsKeys } = session;
  const address = addressOf(typed, namespace);
  const named = address && (await findRecord(store, address));
  if (named) return yield knowsKeys ? await checkEncryption(store, sealer, named) : named;
  for (const key of storedFormsOf(typed)) {
    for await (const listed of scanWithProgress(session, { key })) {
      const found = listed.state === 'unreadable' ? listed : await findRecord(store, listed.address);
      if (found) yield found;
    }
  }
}

function asJson(description: object, trail: readonly KeyedEntry[], response: HttpResponse | undefined): string {
  const stored = response && { headers: headerLines(response.headers), body_base64: response.body.toString('base64') };
  return JSON.stringify({ ...description, ...stored, audit: trail.length > 0 ? trail : undefined });
}

function asText(description: object, trail: readonly KeyedEntry[], response: HttpResponse | undefined): string[] {
  const lines = columns(Object.entries(description).map(([name, value]) => [name, String(value ?? '-')]));
  if (trail.length > 0) lines.push('', ...auditTable(trail));
  return response
    ? [...lines, '', ...headerLines(response.headers), '', ...response.body.toString().split(/\r?\n/)]
    : lines;
}
