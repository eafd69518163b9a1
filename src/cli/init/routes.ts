// Turns operations into routes, in an order in which none hides another.
import { policySchema } from '../../config/options/policy.js';
import * as is from '../../config/options/values.js';
import { looksLikeKeyHeader } from '../../core/message/key.js';
import { parsePattern, type Segment } from '../../core/policy/path-pattern.js';
import { compareText } from '../../support/compare.js';
import { type CallerProposal, proposeCaller } from './callers.js';
import type { HeaderParameter, Operation } from './openapi.js';

export interface ProposedRoute {
  readonly path: string;
  readonly method: string;
  readonly name: string;
  readonly key: { readonly headers?: readonly string[]; readonly required?: true };
  readonly caller: CallerProposal;
}

export const DEFAULT_POLICY = policySchema.parse({});

/** Most APIs use such a header for tracing, so only its description can make it a key. */
const MAYBE_KEY_NAME = /request[-_]?(?:id|key|token)$/;

export function routesOf(operations: readonly Operation[], notes: Set<string>): ProposedRoute[] {
  const routes = new Map<string, { route: ProposedRoute; segments: readonly Segment[] }>();
  for (const operation of operations) {
    const { method } = operation;
    const path = routePathOf(operation.path);
    if (path === undefined) {
      notes.add(`${method} ${operation.path} has no route, because a route cannot express its path.`);
      continue;
    }
    const pattern = parsePattern(path);
    const shape = JSON.stringify([method, pattern.takesAllBelow, pattern.segments.map(({ texts }) => texts)]);
    const twin = routes.get(shape)?.route;
    if (twin) {
      notes.add(
        `${method} ${operation.path} shares the route of ${twin.path}, because a route cannot tell them apart.`,
      );
      continue;
    }
    const name = operation.id
      .replace(/[\p{C}\s]+/gu, ' ')
      .trim()
      .slice(0, 255)
      .toWellFormed();
    const route = { path, method, name, key: keyOf(operation.headers), caller: proposeCaller(operation) };
    routes.set(shape, { route, segments: pattern.takesAllBelow ? [...pattern.segments, ALL_BELOW] : pattern.segments });
  }
  return [...routes.values()].sort((a, b) => specificFirst(a.segments, b.segments)).map(({ route }) => route);
}

function routePathOf(template: string): string | undefined {
  const path = template
    .trim()
    // Some descriptions tell two operations on one path apart by a query or a fragment.
    .replace(/[?#].*/s, '')
    // The gateways of AWS and Google: {proxy+} and {name=shelves/*}.
    .replace(/\{[^{}=]*=([^{}]*)\}/g, (_whole, inner: string) => inner.replace(/(?<!\*)\*(?!\*)/g, '{id}'))
    .replace(/\/\{([^{}]*)\+\}$/, '/{$1}/*')
    .replace(/\/\*\*$/, '/*')
    .replace(/\{([^{}]*)\}/g, (_whole, name: string) => `{${name.replace(/[^\p{L}\p{N}_.-]/gu, '') || 'id'}}`);
  if (path.includes('**')) return undefined;
  // Text that looks like a pattern is only text here, and percent-encoding keeps it so.
  const encode = (text: string): string => Buffer.from(text).toString('hex').replace(/../g, '%$&').toUpperCase();
  const parts = path.split('/').map((part) => {
    const isPlain = is.routePath.safeParse(`/${part}`).success && !/[\p{C}\p{Z}]/u.test(part);
    return isPlain
      ? part
      : part.replace(/(\{[^{}]+\}|%[\da-f]{2})|[^\w~-]/giu, (each, kept?: string) => kept ?? encode(each));
  });
  return is.routePath.safeParse(parts.join('/')).data;
}

function keyOf(headers: readonly HeaderParameter[]): ProposedRoute['key'] {
  const keys = headers.filter(
    ({ name, description }) =>
      is.headerName.safeParse(name).success &&
      (looksLikeKeyHeader(name) || (MAYBE_KEY_NAME.test(name) && /idempoten/i.test(description))),
  );
  // Only one header is used, because two with different values would be refused as two keys. A clear name is preferred
  // to a guess.
  const key = keys.find(({ name }) => looksLikeKeyHeader(name)) ?? keys[0];
  if (!key) return {};
  return {
    ...(DEFAULT_POLICY.key.headers.includes(key.name) ? {} : { headers: [key.name] }),
    ...(key.required ? { required: true } : {}),
  };
}

const ALL_BELOW: Segment = { texts: [], names: [] };

/** Text alone comes first, then parameters with the most text beside them, then a trailing star. */
function generality({ texts }: Segment): number {
  if (texts.length === 0) return 1;
  return texts.length === 1 ? Number.MIN_SAFE_INTEGER : -texts.join('').length;
}

function specificFirst(a: readonly Segment[], b: readonly Segment[]): number {
  for (const [depth, segment] of a.slice(0, b.length).entries()) {
    const [one, other] = [segment.texts.join('\0'), b[depth]!.texts.join('\0')];
    const order = generality(segment) - generality(b[depth]!) || compareText(one, other);
    if (order !== 0) return order;
  }
  return a.length - b.length;
}
