// Asks the upstream whether a request ran.

import type { Owner } from '../limits/bound.js';
import { isAboutTheOperation } from '../message/header-roles.js';
import { type HeaderList, without } from '../message/headers.js';
import { Problem } from '../message/problems.js';
import type { RequestHead } from '../message/request.js';
import { bodyPointersOf, fillUrl, namesAttempt } from '../policy/lookup-url.js';
import type { Policy } from '../policy/policy.js';
import { parametersOf } from '../policy/router.js';
import type { HttpClient, OwnRequest } from '../ports/http-client.js';
import type { Verdict } from '../repair/verdict.js';
import { coveringForm, keyFormOf, spellingsOf } from './key-form.js';

export const LOOKUP_TIMEOUT_MS = 5000;
const MAX_REPLY_BYTES = 2 ** 20;

/** The request that is asked about. In the background there is no client, and so no `sent`. */
export interface Subject {
  readonly key: string;
  readonly attempt: string;
  readonly path: string;
  /** The look-up is queued in this owner's share. */
  readonly owner: Owner;
  readonly sent?: {
    readonly head: RequestHead;
    valuesAt(pointers: readonly string[]): Promise<readonly string[] | undefined | Problem>;
  };
}

export interface Question {
  /** One for each text under which the API may know the key. */
  readonly requests: readonly OwnRequest[];
  /** False if the API may also know the key under a text that no request names. */
  readonly isComplete: boolean;
}

/**
 * `keyForm` is the record's. Without it, the subject is the only attempt. Returns undefined if the subject lacks
 * something that the URL needs, and a Problem if there is no capacity to read its body now.
 */
export async function questionAbout(
  subject: Subject,
  policy: Policy,
  keyForm?: string,
): Promise<Question | undefined | Problem> {
  const lookup = policy.lookup!;
  const pointers = bodyPointersOf(lookup.url);
  const values = pointers.length > 0 ? await subject.sent?.valuesAt(pointers) : undefined;
  if (values instanceof Problem) return values;
  const sentForm = keyFormOf(subject.key, subject.sent?.head.headers ?? {}, policy.key);
  const attemptsForm = keyForm === '' ? coveringForm(keyForm, sentForm) : (keyForm ?? sentForm);
  const form = lookup.url.includes('{key}') ? attemptsForm : 'bare';
  const urls = spellingsOf(subject.key, form, policy.key).map((key) =>
    fillUrl(lookup.url, (placeholder) => {
      const argument = placeholder.slice(placeholder.indexOf(':') + 1);
      if (placeholder.startsWith('body:')) return values?.[pointers.indexOf(argument)];
      if (placeholder.startsWith('param:')) return parametersOf(policy.path!, subject.path)?.[argument];
      return placeholder === 'attempt' ? subject.attempt : key;
    }),
  );
  if (!urls.every((url) => url !== undefined)) return undefined;
  const given: HeaderList = Object.entries({
    accept: 'application/json',
    'cache-control': 'no-cache',
    ...lookup.headers,
  }).flat();
  const isReplaced = (name: string): boolean =>
    isAboutTheOperation(name) ||
    policy.key.headers.includes(name) ||
    ['accept', 'accept-encoding', 'cache-control', 'prefer'].includes(name) ||
    Object.hasOwn(lookup.headers, name);
  // A search must see what the client may see, so it carries the client's credentials.
  const carried =
    subject.sent && !namesAttempt(lookup) ? without(subject.sent.head.forwardedHeaders(), isReplaced) : [];
  const request = {
    method: lookup.method,
    headers: [...carried, ...given],
    timeoutMs: LOOKUP_TIMEOUT_MS,
    maxBytes: MAX_REPLY_BYTES,
  };
  return { requests: urls.map((url) => ({ ...request, url })), isComplete: form !== 'other' };
}

/** Rejects, with the cause, if the responses do not say whether the request ran. */
export async function ask(http: HttpClient, { requests, isComplete }: Question, policy: Policy): Promise<Verdict> {
  const { list, status } = policy.lookup!;
  const { parseJson, readSearch, readVerdict } = await import('../repair/verdict.js');
  for (const request of requests) {
    const reply = await http(request);
    if (reply.status !== 200) throw new Error(`its status is ${reply.status}`);
    const json = parseJson(reply.body);
    const verdict = list === undefined ? readVerdict(json, policy) : readSearch(json, list, status, policy);
    if (verdict.ran) return verdict;
  }
  if (!isComplete)
    throw new Error('the key was repeated or escaped, so the API may know it in another form than {key}');
  return { ran: false };
}
