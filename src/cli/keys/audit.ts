// `keys audit`: the changes that operators and look-ups have made.
import { addressOf } from '../../core/repair/id.js';
import type { AuditEntry } from '../../core/repair/repairs.js';
import { compareText } from '../../support/compare.js';
import { columns, counted, note, print } from '../common/output.js';
import { type KeysFlags, type Session, withSession } from './session.js';

const HEADINGS = ['TIME', 'CHANGE', 'KEY', 'OPERATOR', 'REASON', 'ID'];

export type KeyedEntry = AuditEntry & { readonly key: string };

export async function audit(flags: KeysFlags): Promise<void> {
  await withSession(flags, async (session) => {
    const entries = await auditEntries(session, () => true);
    if (entries.length > 0)
      await print(flags.json ? entries.map((entry) => JSON.stringify(entry)) : auditTable(entries));
    if (!flags.json) note(`${counted(entries.length, 'change')} in ${session.place}.`);
  });
}

/** Oldest first. */
export async function auditEntries(
  { repairs, namespace }: Session,
  isWanted: (entry: KeyedEntry) => boolean,
): Promise<KeyedEntry[]> {
  const entries: KeyedEntry[] = [];
  for await (const stored of repairs.audit()) {
    const entry = { ...stored, key: addressOf(stored.id, namespace)!.key };
    if (isWanted(entry)) entries.push(entry);
  }
  return entries.sort((a, b) => compareText(a.time, b.time));
}

export function auditTable(entries: readonly KeyedEntry[]): string[] {
  const rows = entries.map(({ time, audit: change, result, key, operator, reason = '-', id }) => {
    return [time, result === 'changed' ? change : `${change} (${result})`, key, operator, reason, id];
  });
  return columns([HEADINGS, ...rows]);
}
