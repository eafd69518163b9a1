/** Leaves the ignored fields out of a form or a query, and orders a query. A character stands for a byte. */
import { fieldOrder, MAX_FIELDS, readFields, releaseFields } from './form-fields.js';

/** The names of the fields that do not count, in UTF-8 with one character for each byte. */
export type IgnoredFields = ReadonlySet<string>;

export function compileIgnoredFields(names: readonly string[]): IgnoredFields {
  return new Set(names.map((name) => Buffer.from(name).toString('latin1')));
}

/** Parameters keep their spelling: in a query, only some parsers read "+" as a space. */
export function canonicalTarget(target: string, ignored: IgnoredFields): string {
  const start = target.indexOf('?') + 1;
  if (start === 0 || (ignored.size === 0 && !target.includes('&', start)) || /[#\u0100-\uffff]/.test(target))
    return target;
  const fields = countedFields(target.slice(start), ignored);
  if (fields === undefined) return target;
  if (fields.length === 0) return target.slice(0, start - 1);
  const query = fields.join('&');
  const order = readFields(Buffer.from(query, 'latin1')) ? fieldOrder() : undefined;
  releaseFields();
  return target.slice(0, start) + (order?.map((at) => fields[at]).join('&') ?? query);
}

/** The form without its ignored fields. Undefined if it has too many fields to leave any out. */
export function countedForm(body: Uint8Array, ignored: IgnoredFields): Uint8Array | undefined {
  if (ignored.size === 0) return body;
  const fields = countedFields(Buffer.from(body.buffer, body.byteOffset, body.length).toString('latin1'), ignored);
  return fields && Buffer.from(fields.join('&'), 'latin1');
}

/** Returns undefined if there are too many fields. */
function countedFields(form: string, ignored: IgnoredFields): string[] | undefined {
  const fields = form.split('&', MAX_FIELDS + 1);
  if (fields.length > MAX_FIELDS) return undefined;
  return ignored.size === 0 ? fields : fields.filter((field) => !isIgnored(field, ignored));
}

function isIgnored(field: string, ignored: IgnoredFields): boolean {
  const name = field.split('=', 1)[0]!;
  const decoded = name.length > 1024 ? '' : name.replace(/\+|%[\da-f]{2}/gi, decodeByte);
  // To some parsers, another field starts after ";", or the name goes on until "]=".
  return ignored.has(decoded) && !field.includes(';') && !/(?:\]|%5d)=/i.test(field.slice(name.length));
}

function decodeByte(spelling: string): string {
  return spelling === '+' ? ' ' : String.fromCharCode(Number.parseInt(spelling.slice(1), 16));
}
