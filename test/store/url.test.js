import * as fc from 'fast-check';
import t from 'tap';
import { describeStore, storeKind } from '../../dist/stores/common/url.js';
import { failureOf, openFor } from './records.js';

await t.test('the scheme names the backend, in any letter case', async (t) => {
  const kinds = {
    embedded: ['file:.oncegate', 'FILE:///data'],
    redis: ['redis://a', 'Rediss://a'],
    sentinel: ['redis+sentinel://a,b/main', 'rediss+Sentinel://a/main'],
    cluster: ['redis+cluster://a', 'rediss+cluster://a'],
    postgres: ['postgres://a', 'PostgreSQL://a'],
  };
  for (const [kind, urls] of Object.entries(kinds)) for (const url of urls) t.equal(storeKind(url), kind);
  for (const url of ['', '/data', 'redis:6379', 'mysql://a', 'constructor://a']) t.equal(storeKind(url), undefined);
});

await t.test('a description keeps the place and drops every secret', async (t) => {
  const descriptions = {
    'file:.oncegate': 'file:.oncegate',
    'redis://:secret@cache:6379/2': 'redis://cache:6379/2',
    'redis://secret@[::1]:6379': 'redis://[::1]:6379',
    'redis+sentinel://u:se/c@ret@a:1,b:2/main?sentinelPassword=secret': 'redis+sentinel://a:1,b:2/main',
    'postgres://db/shop?password=secret': 'postgres://db/shop',
    'postgres:///shop?host=/run&password=secret': 'postgres:///shop',
    'postgres://db/shop?password=se@cret': 'postgres://...',
    'redis://user:secret': 'redis://...',
    'host=db password=secret': '(not a URL)',
  };
  for (const [url, description] of Object.entries(descriptions)) t.equal(describeStore(url), description);
});

await t.test('no password shows, whatever it holds unescaped', async (t) => {
  const piece = fc.string({ unit: fc.constantFrom(...'@:/?#,&=% []\n1a'.split('')), maxLength: 5 });
  const hidden = fc.property(piece, piece, piece, (a, b, c) => {
    const password = `${a}ZZ${b}ZZ${c}`;
    const urls = [`redis+cluster://user:${password}@a:1,b:2`, `postgres://user@db/shop?password=${password}`];
    return urls.every((url) => !describeStore(url).includes('Z'));
  });
  await t.resolves(fc.assert(hidden, { seed: 7, numRuns: 2000 }));
});

await t.test('an unknown scheme is refused with the known ones', async (t) => {
  const { message } = await failureOf(openFor(t, 'mysql://root:secret@db/shop'));
  t.match(message, /mysql:\/\/db\/shop must start with file:/);
});
