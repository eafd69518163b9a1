// Seeded requests as an SDK sends them. SEED gives other bodies and header sets, to check a result that was tuned for.
import { hash } from 'node:crypto';

const VARIANTS = 32;
let state = Number(process.env.SEED ?? 1);

function below(limit) {
  state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
  return Math.floor((state / 2 ** 32) * limit);
}

const pick = (items) => items[below(items.length)];
const hex = (length) => hash('sha256', String(below(2 ** 31))).slice(0, length);
const WORDS = ['blue', 'cotton', 'shirt', 'large', 'café', 'gift', 'wrap', 'steel', 'bottle', 'notebook', 'A5', 'kit'];
const phrase = (count) => Array.from({ length: count }, () => pick(WORDS)).join(' ');

function lineItem() {
  const price = { unit_amount: below(20_000), tax_rate: pick([0, 0.05, 0.2]) };
  return { sku: `sku_${hex(10)}`, name: phrase(2 + below(3)), quantity: 1 + below(5), price, gift: below(4) === 0 };
}

function order(size) {
  const address = { line1: `${below(200)} High Street`, city: pick(['Leeds', 'Zürich']), postal_code: hex(6) };
  const document = {
    currency: pick(['gbp', 'eur', 'usd']),
    amount: below(100_000),
    customer: `cus_${hex(14)}`,
    description: phrase(5),
    shipping: { method: pick(['standard', 'express']), address, instructions: null },
    metadata: { order_id: hex(16), channel: pick(['web', 'ios']), campaign: phrase(2) },
    items: [],
  };
  for (let length = JSON.stringify(document).length; length < size - 60;) {
    document.items.push(lineItem());
    length += JSON.stringify(document.items.at(-1)).length + 1;
  }
  return document;
}

const BODIES = {
  json: (size) => ['application/json', JSON.stringify(order(size))],
  form(size) {
    const fields = new URLSearchParams();
    while (fields.toString().length < size) fields.append(`metadata[${hex(6)}]`, phrase(3));
    return ['application/x-www-form-urlencoded', fields.toString()];
  },
  upload(size) {
    const boundary = hex(24);
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="file"; filename="a.pdf"\r\n\r\n`;
    const file = Buffer.from(Array.from({ length: size }, () => below(256)));
    const parts = [Buffer.from(head), file, Buffer.from(`\r\n--${boundary}--\r\n`)];
    return [`multipart/form-data; boundary=${boundary}`, Buffer.concat(parts)];
  },
};

/**
 * `request(id, isKeyed)` gives the bytes of a request, which are the same each time for one id.
 * Responses are padded by `answerSize`, and by up to `answerSpread` more, evenly.
 */
export function workload({
  kind = 'json',
  size = 1024,
  answerSize = 0,
  answerSpread = 0,
  path = '/v1/charges',
  tokens,
} = {}) {
  const variants = Array.from({ length: size > 2 ** 20 ? 2 : VARIANTS }, (_, index) => {
    const [type, text] = BODIES[kind](size);
    const body = Buffer.from(text);
    const pad = answerSize + (answerSpread * index) / VARIANTS;
    const head = [
      `POST ${path}${pad ? `?pad=${pad}` : ''} HTTP/1.1`,
      'Host: api.shop.example',
      `Authorization: Bearer ${tokens?.[index] ?? `sk_test_${hex(40)}`}`,
      `User-Agent: ${pick(['shop-sdk/4.2 node/22', 'okhttp/4.12.0', 'python-requests/2.32'])}`,
      'Accept: application/json',
      ...(below(2) ? ['Accept-Encoding: gzip, deflate'] : []),
      ...(below(4) ? [] : [`traceparent: 00-${hex(32)}-${hex(16)}-01`]),
      `Content-Type: ${type}`,
      `Content-Length: ${body.length}`,
    ];
    return { head: head.join('\r\n'), body, pad };
  });
  return {
    meanPadding: variants.reduce((sum, { pad }) => sum + pad, 0) / variants.length,
    request(id, isKeyed) {
      const { head, body } = variants[Number.parseInt(id.slice(-4), 16) % variants.length];
      const key = isKeyed ? `Idempotency-Key: ${id}\r\n` : '';
      return [`${head}\r\nX-Request-Id: ${id}\r\n${key}\r\n`, body];
    },
  };
}
