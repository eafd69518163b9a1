// A look-up's URL, with its placeholders: {key}, {attempt}, {param:NAME} and {body:POINTER}.
import { unescape as decodePercent } from 'node:querystring';
import type { LookupSetting } from './policy.js';

const PLACEHOLDER = /\{([^{}]*)\}/g;
/** Servers commonly take a request line of 8 KiB, and a body's value could be megabytes long. */
const MAX_VALUE_LENGTH = 2048;

/** Returns the placeholders without their braces. */
export function placeholdersOf(url: string): string[] {
  return Array.from(url.matchAll(PLACEHOLDER), ([, name]) => name!);
}

export function bodyPointersOf(url: string): string[] {
  return placeholdersOf(url).flatMap((name) => (name.startsWith('body:') ? name.slice('body:'.length) : []));
}

/** Whether the look-up needs nothing from the client, and so can run in the background. */
export function needsNoClient(lookup: LookupSetting | undefined): boolean {
  return namesAttempt(lookup) && !lookup!.url.includes('{body:');
}

export function namesAttempt(lookup: LookupSetting | undefined): boolean {
  return lookup?.url.includes('{attempt}') === true;
}

/** Returns undefined if a value is missing or too long, or if a server could read one as a `.` or `..` segment. */
export function fillUrl(url: string, valueFor: (placeholder: string) => string | undefined): string | undefined {
  const values = new Map(placeholdersOf(url).map((placeholder) => [placeholder, valueFor(placeholder)]));
  const isUsable = (value = ''): boolean => value !== '' && value.length <= MAX_VALUE_LENGTH && value.isWellFormed();
  if (!values.values().every(isUsable)) return undefined;
  const filled = url.replace(PLACEHOLDER, (_whole, placeholder: string) =>
    encodeURIComponent(values.get(placeholder)!),
  );
  // Servers differ on whether %2F, %5C and %3B separate segments, and some decode twice.
  const path = decodePercent(decodePercent(filled.split('?', 1)[0]!));
  return /[/\\]\.\.?(?:[/\\;?#]|$)/.test(path) ? undefined : filled;
}
