import type { Found } from '../../core/repair/find.js';
import { compareText } from '../../support/compare.js';
import { columns, counted, note, print } from '../common/output.js';
import { type Description, describe } from './describe.js';
import { createFilter, type Filters, scanWithProgress } from './search.js';
import { type KeysFlags, withSession } from './session.js';

/** Records are sorted and aligned this many at a time, so memory stays flat. */
const PAGE = 1000;
const HEADINGS = ['CREATED', 'STATE', 'KEY', 'METHOD', 'PATH', 'REQUEST ID', 'ID'];

export interface ListFlags extends KeysFlags, Filters {
  readonly state?: Found['state'];
}

export async function list(flags: ListFlags): Promise<void> {
  const tally = { scanned: 0, unreadable: 0 };
  let listed = 0;
  const page: Description[] = [];
  const printPage = (): Promise<boolean> => print(linesOf(page.splice(0), flags));

  const place = await withSession(flags, async (session) => {
    const matches = createFilter(session, flags);
    for await (const found of scanWithProgress(session, { states: flags.state && [flags.state] }, tally)) {
      if (!matches(found)) continue;
      listed++;
      if (page.push(describe(found, session)) === PAGE && !(await printPage())) return undefined;
    }
    return page.length === 0 || (await printPage()) ? session.place : undefined;
  });
  if (place === undefined) return;
  if (!flags.json) note(`Listed ${listed} of ${counted(tally.scanned, 'record')} in ${place}.`);
  if (tally.unreadable > 0 && flags.state !== undefined && flags.state !== 'unreadable') {
    note(`${counted(tally.unreadable, 'record')} could not be read: see --state unreadable.`);
  }
}

function linesOf(page: Description[], { json }: ListFlags): string[] {
  page.sort((a, b) => compareText(a.created ?? '', b.created ?? ''));
  if (json) return page.map((each) => JSON.stringify(each));
  const rows = page.map(({ created, state, key, method, path, request_id, id }) =>
    [created?.replace(/\.\d+/, ''), state, key, method, path, request_id, id].map((cell) => cell ?? '-'),
  );
  return columns([HEADINGS, ...rows]);
}
