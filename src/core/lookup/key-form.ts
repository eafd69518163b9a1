// One key can be sent in several forms, and an API may store it as it was sent. Asked about another form, that API would
// wrongly say "did not run".
import { unescape as decodePercent } from 'node:querystring';
import type { RequestHeaders } from '../message/request.js';
import type { Policy } from '../policy/policy.js';

/** `other` is a form that APIs read in different ways, such as a repeated header. Records store these names. */
type KeyForm = 'bare' | 'quoted' | 'other';

const quoted = (key: string): string => `"${key.replace(/["\\]/g, '\\$&')}"`;

export function keyFormOf(key: string, headers: RequestHeaders, source: Policy['key']): KeyForm {
  if (source.pointers.length > 0) return source.pointers.length > 1 && key.includes('%') ? 'other' : 'bare';
  const unlike = source.headers.flatMap((name) => headers[name] ?? []).filter((value) => value !== key);
  if (unlike.length === 0) return 'bare';
  return unlike.every((value) => value === quoted(key)) ? 'quoted' : 'other';
}

/** A form that covers both a record's attempts and its retry. A record with no form may have been sent in quotes. */
export function coveringForm(recorded: string, retried: KeyForm): KeyForm {
  if (recorded === 'other' || retried === 'other') return 'other';
  return recorded === 'bare' ? retried : 'quoted';
}

/** The texts under which the API may know the key. If the form is `other`, there may be more. */
export function spellingsOf(key: string, form: string, source: Policy['key']): string[] {
  // A key from a body is stored escaped.
  if (source.pointers.length === 1) return [decodePercent(key)];
  return form === 'quoted' && source.pointers.length === 0 ? [key, quoted(key)] : [key];
}
