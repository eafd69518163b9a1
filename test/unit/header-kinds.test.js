import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import t from 'tap';
import { createAutoCaller } from '../../dist/core/caller/auto.js';
import { IGNORED_COOKIE_PATTERNS, IGNORED_COOKIES } from '../../dist/core/caller/cookies.js';
import * as kinds from '../../dist/core/caller/header-kinds.js';

const identify = createAutoCaller(['x-order-key']);
const callerOf = (headers) => identify({ headers });

t.test('the docs publish the lists that the code uses', async (t) => {
  const page = readFileSync(new URL('../../docs/callers.md', import.meta.url), 'utf8');
  const published = [...page.matchAll(/^### (.+)\s+```text([^`]+)```/gm)].map(([, title, list]) => [
    title.toUpperCase().replace(/\W/g, '_'),
    list.trim().split(/\s+/),
  ]);
  const { MORE_NEUTRAL_NAMES, ...lists } = kinds;
  lists.NEUTRAL_NAMES = [...kinds.NEUTRAL_NAMES, ...MORE_NEUTRAL_NAMES];
  const used = Object.entries({ ...lists, IGNORED_COOKIES, IGNORED_COOKIE_PATTERNS }).filter(([, list]) =>
    Array.isArray(list),
  );
  t.strictSame(Object.fromEntries(published), Object.fromEntries(used.map(([name, list]) => [name, list.toSorted()])));
});

const EXPECTED = {
  credential: `authorization proxy-authorization cookie x-api-key apikey x_api_key x-authtoken x-userid stripe-account
    stripe-context openai-organization openai-project x-amz-security-token cf-access-jwt-assertion l5d-client-id
    x-ms-client-principal x-amzn-oidc-identity x-forwarded-client-cert x-forwarded-user cloudfront-viewer-cert-sha256`,
  context: `host from x-shop x-acting-for x-envoy-original-path x-forwarded-prefix cf-worker stripe-version dpop
    x-csrf-token x-auth-nonce x-auth-request-id x-client`,
  neutral: `user-agent x-stripe-client-user-agent x-stainless-retry-count sec-fetch-user x-request-id uber-trace-id
    x-correlation-id x-amzn-requestid x-retry-attempt x-envoy-attempt-count true-client-ip x-timestamp`,
};

t.test('real header names get the right kind', async (t) => {
  for (const [kind, names] of Object.entries(EXPECTED)) {
    t.same(
      names.split(/\s+/).filter((name) => kinds.kindOf(name) !== kind),
      [],
      kind,
    );
  }
});

t.test("a key's own header is no credential", async (t) => {
  t.same(callerOf({ 'x-order-key': '"k"' }), callerOf({}));
});

t.test('two requests may share a response exactly when all their telling headers are equal', async (t) => {
  const telling = ['authorization', 'cookie', 'x-account', 'x-shop', 'x-csrf-token'];
  const value = fc.constantFrom('', 'a', 'b', 'a,b', 'x-shop:a');
  const headers = fc.dictionary(fc.constantFrom(...telling, 'x-request-id', 'accept'), value);
  const counted = (set, name) => (name === 'cookie' ? set[name] || undefined : set[name]);
  const holds = (one, changes) => {
    const other = Object.fromEntries(Object.entries({ ...one, ...changes }).reverse());
    const [a, b] = [callerOf(one), callerOf(other)];
    const isEqual = telling.every((name) => counted(one, name) === counted(other, name));
    return (a.id === b.id && a.context === b.context) === isEqual;
  };
  await t.resolves(fc.assert(fc.property(headers, headers, holds), { seed: 1, numRuns: 2000 }));
});

t.test('no pattern swallows a credential', async (t) => {
  const cookies = `_gateway_session _gatsby_session _gate_sid _gat_session _ga_session _ga_SESSION _ga_SESSIONKEY
    _ga_SESSION1 _ga_app1_session AWSALBAPP-session AWSALBAPP-0-sid`.split(/\s+/);
  const headers = `x-auth-user-agent x-api-key-user-agent x-login-attempt x-sid-request-id x-otp-timestamp cf-ipsec
    x-stainless-sid x-datadog-login sec-ch-sid x-b3-shop l5d-ctx-sid cloudfront-viewer-sid x-vercel-ip-sid`.split(
    /\s+/,
  );
  const senders = [
    ...cookies.map((name) => [name, (value) => ({ cookie: `${name}=${value}` })]),
    ...headers.map((name) => [name, (value) => ({ [name]: value })]),
  ];
  for (const [name, sent] of senders) {
    const callers = [sent('alice'), sent('bob'), {}].map(callerOf);
    t.equal(new Set(callers.map(({ id, context }) => id + context)).size, 3, name);
  }
});

t.test("the vendors' own cookies are still ignored", async (t) => {
  const cookie = '_ga_1A2B3C4D5E=GS2.1.s1; _ga_ABCDEFGHIJ=GS1.1.1; _gat=1; _gat_UA-123-1=1; AWSALBAPP-0=x; sid=a';
  t.same(callerOf({ cookie }), callerOf({ cookie: 'sid=a' }));
});
