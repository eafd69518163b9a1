import querystring from 'node:querystring';
import * as fc from 'fast-check';
import { fingerprint, hashedBytes } from 'oncegate/fingerprint';
import qs from 'qs';
import t from 'tap';
import { expectedFields } from '../fingerprint/form-oracle.js';
import { assembledForms, awkwardForms, disagreements, groupsThatMatch } from '../fingerprint/forms.js';

const FORM = 'application/x-www-form-urlencoded';
const digest = (request, rules) => fingerprint({ method: 'POST', target: '/', ...request }, rules).digest;
const asForm = (body, rules, type = FORM) => digest({ headers: { 'content-type': type }, body }, rules);
const asQuery = (query, rules) => digest({ target: `/?${Buffer.from(query).toString('latin1')}` }, rules);
const reversed = (form) => form.split('&').reverse().join('&');
const numbered = (count) => Array.from({ length: count }, (_, at) => `f${at}=1`).join('&');

t.test('fields match in any order', async (t) => {
  const forms = ['qty=2&tag[x]=1&tag[y]=2', 'user=1&user_id=2', 'a[0][n]=1&a[1][n]=2', 'a.b=1&a.c', '名=1&é=2'];
  for (const form of [...forms, numbered(1000)]) {
    for (const of of [asForm, asQuery]) t.equal(of(form), of(reversed(form)), form.slice(0, 30));
  }
});

t.test('fields keep their order where a parser goes by it', async (t) => {
  const forms = `a=1&a=2 a=1&%61=2 a[]=1&b=2 a%5B%5D=1&b=2 a=1&a[b]=2 a=1&a.b=2 a.b=1&a_b=2 a+b=1&a_b=2 a=1&A=2 é=1&É=2
    a[b].c=1&a[b].d=2 a[1]=1&a[01]=2 a=1;c=3&b=2 a=%zz&b=2 a=%E9&b=2 a=1&&b=2 =1&b=2 ?a=1&b=2 a=1&_charset_=sjis
    {"a":"x&b=1&c=2&d"} a,b=1&a%2Cb=2`.split(/\s+/);
  for (const form of [...forms, numbered(1001)]) {
    for (const of of [asForm, asQuery]) t.not(of(form), of(reversed(form)), form.slice(0, 30));
  }
  t.not(asQuery('a=1#&b=2'), asQuery('b=2&a=1#'));
  t.not(asForm('a=1&b=2', {}, `${FORM}; charset=utf-16`), asForm('b=2&a=1', {}, `${FORM}; charset=utf-16`));
  t.equal(asForm('a=1&b=2', {}, `${FORM}; charset=UTF-8`), asForm('b=2&a=1'));
});

t.test('any text matches under any percent-encoding, and no other text does', async (t) => {
  const escapeAll = (text) => Buffer.from(text).toString('hex').replace(/../g, '%$&');
  const text = fc.oneof(fc.string(), fc.string({ unit: 'binary' }));
  for (const [a, b] of await fc.sample(fc.tuple(text, text), { seed: 3, numRuns: 150 })) {
    const usual = asForm(String(new URLSearchParams({ 'to[x]': a, note: b })));
    t.equal(asForm(`note=${escapeAll(b)}&${escapeAll('to[x]')}=${encodeURIComponent(a)}`), usual);
    t.equal(asForm(String(new URLSearchParams({ 'to[x]': b, note: a }))) === usual, a === b);
  }
  for (const pair of ['a=+ a=%2B', 'a=x,y a=x%2Cy', 'a=x;y a=x%3By', 'a a=', 'a=1 a%3D1', 'a=%2541 a=%41']) {
    t.not(...pair.split(' ').map((form) => asForm(form)), pair);
  }
  t.not(asQuery('a=+&b'), asQuery('a=%20&b'), 'a query keeps its spelling');
});

t.test('the canonical form is the one that the manual specifies', async (t) => {
  const part = (request, at) =>
    Buffer.from(hashedBytes({ method: 'POST', target: '/', ...request }))
      .toString('latin1')
      .split('\x1f')[at];
  const actual = {
    form: (text) => part({ headers: { 'content-type': FORM }, body: Buffer.from(text, 'latin1') }, 3),
    query: (text) => part({ target: `/?${text}` }, 2).slice(2),
  };
  const texts = [...(await awkwardForms(100)), ...(await assembledForms(4000))];
  for (const place of ['form', 'query']) {
    const cases = texts.map((text) => ({ text, found: actual[place](text), wanted: expectedFields(text, place) }));
    t.same(cases.filter(({ found, wanted }) => found !== wanted).slice(0, 5), [], place);
    const changed = cases.filter(({ text, wanted }) => wanted !== text).length;
    t.ok(changed > 1000 && changed < cases.length - 1000, `${changed} of ${cases.length} change`);
  }
});

t.test('forms and queries that share a digest are read alike', async (t) => {
  const lists = (pairs) => new Map([...pairs.keys()].map((name) => [name, pairs.getAll(name)]));
  const parsers = {
    qs: (text) => qs.parse(text),
    'qs, as Express sets it': (text) => qs.parse(text, { allowPrototypes: true, arrayLimit: 100, depth: 32 }),
    'qs with dots, commas and semicolons': (text) =>
      qs.parse(text, { allowDots: true, comma: true, delimiter: /[&;]/ }),
    'qs with a charset field': (text) => ({ ...qs.parse(text, { charsetSentinel: true }), utf8: 'its own marker' }),
    querystring: (text) => querystring.parse(text),
    URLSearchParams: (text) => lists(new URLSearchParams(text)),
  };
  for (const place of ['form', 'query']) {
    const groups = await groupsThatMatch(place, 1000);
    t.ok(groups.length > 300, `${groups.length} groups of ${place} texts`);
    for (const [name, parse] of Object.entries(parsers)) {
      t.same(
        disagreements(groups, (text) => parse(Buffer.from(text, 'latin1').toString())),
        [],
        name,
      );
    }
  }
});

t.test('ignoreFields leaves out those fields and no others', async (t) => {
  const rules = { ignoreFields: ['csrf', 'meta[sent at]', 'é'] };
  for (const of of [asForm, asQuery]) {
    const plain = of('a=1&b=2', rules);
    for (const form of ['csrf=x&b=2&a=1', 'a=1&%63srf=%zz&csrf&b=2', 'meta%5Bsent+at%5D=9&é=1&a=1&b=2']) {
      t.equal(of(form, rules), plain, form);
    }
    for (const field of ['csrf=x;a=9', 'csrf=x]=9', 'CSRF=x', 'csrf[a]=x', 'csrf2=x']) {
      t.not(of(`a=1&b=2&${field}`, rules), plain, field);
    }
    t.equal(of('a[]=1&csrf=x&a[]=2', rules), of('csrf=y&a[]=1&a[]=2', rules), 'in a form that keeps its order');
    t.not(of(`${'csrf&'.repeat(1000)}a=1&b=2`, rules), plain, 'when they push the others out of reach');
  }
  t.equal(asQuery('csrf=x', rules), digest({}, rules));
  t.equal(asQuery('b&csrf=x&a', { ...rules, body: 'none' }), asQuery('a&b', { ...rules, body: 'none' }));
});

t.test('ignoreFields leaves out the fields of a multipart form', async (t) => {
  const rules = { ignoreFields: ['csrf'] };
  const part = (name, value, more = '') => `Content-Disposition: form-data; name=${name}\r\n${more}\r\n${value}`;
  const upload = (parts, type = 'form-data') => {
    const body = `${parts.map((one) => `--cut\r\n${one}\r\n`).join('')}--cut--\r\n`;
    return asForm(body, rules, `multipart/${type}; boundary=cut`);
  };
  const amount = part('"amount"', '5');
  const ignored = [
    part('"csrf"', 'x'),
    part('"csrf"', '', 'Content-Length: 0\r\n'),
    `Content-Type: text/plain; charset=utf-8\r\n${part('csrf', 'x')}`,
  ];
  for (const one of ignored) t.equal(upload([one, amount]), upload([amount]), one);
  const counted = [
    part('"CSRF"', 'x'),
    part('"csrf"; filename="a"', 'x'),
    part('"csrf"; name="amount"', '9'),
    part('"csrf"', '9', 'Content-Disposition: form-data; name="amount"\r\n'),
    part('"csrf"', `x--cut\r\n${part('"amount"', '9')}`),
  ];
  for (const one of counted) t.not(upload([one, amount]), upload([amount]), one);
  t.not(upload([ignored[0], amount], 'mixed'), upload([amount], 'mixed'));
});

t.test('raw takes the body and the target as sent', async (t) => {
  const rules = { body: 'raw', ignoreFields: ['csrf'] };
  for (const of of [asForm, asQuery]) {
    t.not(of('a=1&b=2', rules), of('b=2&a=1', rules));
    t.not(of('csrf=1', rules), of('csrf=2', rules));
  }
});
