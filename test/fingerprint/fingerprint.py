"""The fingerprint as docs/fingerprint.md specifies it, sharing no code with Oncegate.

Usage: python3 fingerprint.py VECTORS.json    Prints each vector's digest, one a line.

It reads requests only, never the expected results. Python's standard library has no Brotli, so it has no `br`.
"""
import base64
import hashlib
import json
import math
import re
import sys
import zlib
from decimal import Decimal
from urllib.parse import unquote_to_bytes

DEFAULTS = {"version": "fp1", "body": "canonical", "headers": [], "ignore": [], "ignoreFields": [], "maxBody": 10 * 1024 * 1024}
STANDARD_HEADERS = ["content-type", "content-range", "if-match", "if-none-match"]
STANDARD_HEADERS += ["prefer", "soapaction", "x-amz-target", "x-http-method-override"]
WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}


class Number(str):
    """A number as it was written."""


class Members(list):
    """An object's (name, value) pairs, repeats included."""


def number(written):
    value = float(written)
    if value == 0:
        return "0" if re.fullmatch(r"-?[0.]+([eE].*)?", written) else written
    if math.isinf(value) or Decimal(repr(value)) != Decimal(written):
        return written
    negative, digits, exponent = Decimal(repr(value)).normalize().as_tuple()
    digits = "".join(map(str, digits))
    point = len(digits) + exponent
    if 0 < point <= 21:
        text = digits[:point].ljust(point, "0") + "." + digits[point:]
    elif -6 < point <= 0:
        text = "0." + "0" * -point + digits
    else:
        text = f"{digits[0]}.{digits[1:]}".rstrip(".") + f"e{point - 1:+}"
    return "-" * negative + text.rstrip(".")


def canonical(value, ignore, path="", depth=0):
    if isinstance(value, Number):
        return number(value).encode()
    if not isinstance(value, list):
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    if depth == 256:
        raise ValueError("too deep")
    if not isinstance(value, Members):
        return b"[" + b",".join([canonical(v, ignore, f"{path}/{i}", depth + 1) for i, v in enumerate(value)]) + b"]"
    if len(dict(value)) != len(value):
        raise ValueError("repeated name")
    members = []
    for name, inner in sorted(value, key=lambda pair: pair[0].encode("utf-16-be")):
        pointer = path + "/" + name.replace("~", "~0").replace("/", "~1")
        member = canonical(name, ignore) + b":" + canonical(inner, ignore, pointer, depth + 1)
        if pointer not in ignore:
            members.append(member)
    return b"{" + b",".join(members) + b"}"


def decode(received, header, max_body):
    codings = [name for name in re.split(r"[, \t]+", header.lower()) if name not in ("", "identity")]
    if len(codings) > 3 or any(name not in WINDOW_BITS for name in codings):
        return received
    body = received
    for name in reversed(codings):
        rest, body = body, b""
        while True:
            stream = zlib.decompressobj(WINDOW_BITS[name])
            try:
                body += stream.decompress(rest, max_body + 1)
            except zlib.error:
                return received
            rest = stream.unused_data
            if not stream.eof or len(body) > max_body or (rest and name == "deflate"):
                return received
            if not rest:
                break
    return body


def content_type(value):
    """Returns the fields that are hashed, and the boundary."""
    written = re.findall(rb'(?:"(?:\\.|[^"\\])*"?|[^;"])+', value)
    fields = [field.translate(None, b" \t").lower() for field in written]
    boundaries, charsets = ([i for i, f in enumerate(fields) if i and f.startswith(n)] for n in (b"boundary", b"charset"))
    match = len(boundaries) == 1 and re.fullmatch(
        rb'(?i)boundary=(?:"([^"\\]{1,200})"|([^"\\, \t]{1,200}))', written[boundaries[0]].strip(b" \t")
    )
    if match:
        fields[boundaries[0]] = b""
    if len(charsets) == 1 and fields[charsets[0]] in (b"charset=utf-8", b'charset="utf-8"'):
        fields[charsets[0]] = b""
    return [field for field in fields if field] or [b""], match and (match[1] or match[2])


def unescape(text):
    return unquote_to_bytes(text.replace(b"+", b" "))


def escape(text):
    pieces = [re.sub(rb"[\0-\x1f\x7f%&+,;=]", lambda byte: b"%%%02X" % byte[0][0], unescape(p)) for p in text.split(b",")]
    return b",".join(pieces).replace(b" ", b"+")


def is_plain(name):
    word = r"""[^][.+,"' \0-\x1f\x7f]+"""
    words = rf"{word}((\.| +){word})*"
    return re.fullmatch(rf"{words}(\[{words}\]){{0,32}}", name) and name[0] not in "?{<\ufeff"


def collide(names):
    paths = [re.sub(r"(?<=\[)0+(?=[0-9])|\]", "", name.lower().upper()) for name in names]
    keys = [re.sub(r"[.[ ]", "_", path) for path in paths]
    parents = {key[:at] for key, path in zip(keys, paths) for at, letter in enumerate(path) if letter in ".["}
    return len(set(keys)) < len(keys) or parents & set(keys)


def in_order(fields):
    """The (canonical spelling, field) pairs in order, or None if the fields count as sent."""
    named = []
    for field in fields:
        name, equals, value = field.partition(b"=")
        if re.search(rb"[\0-\x1f\x7f;]|%(?![0-9A-Fa-f]{2})", field) or re.search(rb"(?i)(\]|%5d)=", value):
            return None
        try:
            field.decode(), unescape(field).decode()
        except UnicodeError:
            return None
        spelling = escape(name) + equals + escape(value)
        if re.match(rb"utf8=(?!\xe2\x9c\x93\Z)|_charset_=(?!(utf|UTF)-8\Z)", spelling):
            return None
        if len(escape(name)) > 256 or not is_plain(unescape(name).decode()):
            return None
        named.append((escape(name), spelling, field))
    if collide([name.decode().replace("+", " ") for name in {name for name, _, _ in named}]):
        return None
    return [pair for _, *pair in sorted(named, key=lambda triple: triple[0])]


def counted(form, ignored):
    def is_ignored(field):
        name, _, value = field.partition(b"=")
        return unescape(name) in ignored and b";" not in field and not re.search(rb"(?i)(\]|%5d)=", value)

    return [field for field in form.split(b"&") if not is_ignored(field)]


def canonical_target(target, ignored):
    path, mark, query = target.partition(b"?")
    if not mark or b"#" in target or query.count(b"&") >= 1000:
        return target
    fields = counted(query, ignored)
    ordered = in_order(fields)
    return path + mark + b"&".join([field for _, field in ordered] if ordered else fields) if fields else path


def is_ignored_part(piece, boundary, ignored):
    others = rb"(?:content-(?:type|length|transfer-encoding): [\w /;=.+-]*\r\n)*"
    disposition = rb'content-disposition: form-data; name=(?:"([^"\\%;\r\n]+)"|([\w.-]+))\r\n'
    head = re.match(rb"(?i)\r\n" + others + disposition + others + rb"\r\n", piece[:1024])
    return head and (head[1] or head[2]) in ignored and piece[head.end() :].endswith(b"\r\n") and b"--" + boundary not in piece


def canonical_body(body, fields, boundary, ignore, ignored):
    other_charset = any(field.startswith(b"charset=") and field != b"charset=utf8" for field in fields)
    if fields[0] == b"application/x-www-form-urlencoded" and body.count(b"&") < 1000:
        kept = counted(body, ignored)
        ordered = not other_charset and in_order(kept)
        return b"&".join([spelling for spelling, _ in ordered] if ordered else kept)
    if fields[0].startswith(b"multipart/"):
        pieces = re.split(rb"(?m)^--" + re.escape(boundary) + rb"(?=--|[\r\n \t]|\Z)", body) if boundary else [body]
        pieces = pieces if len(pieces) <= 65537 else [body]
        if fields[0] == b"multipart/form-data":
            pieces[1:-1] = [piece for piece in pieces[1:-1] if not is_ignored_part(piece, boundary, ignored)]
        return b"".join(hashlib.sha256(piece).digest() for piece in pieces)
    if not re.fullmatch(rb"application/json|[^/,]+/[^/,]+\+json", fields[0]):
        return body
    try:
        text = canonical(json.loads(body.decode(), object_pairs_hook=Members, parse_int=Number, parse_float=Number), ignore)
    except (ValueError, RecursionError):
        return body
    return body if other_charset and not text.isascii() else text


def fingerprint(method, target, headers, body, rules):
    headers = {name.lower(): value for name, value in headers.items()}
    names = STANDARD_HEADERS + [name.lower() for name in rules["headers"]]
    hashed = {name: headers[name] for name in names if name in headers}
    fields, boundary = content_type(headers.get("content-type", "").encode("latin1"))
    if "content-type" in hashed:
        hashed["content-type"] = b";".join(fields).decode("latin1")
    ignored = [name.encode() for name in rules["ignoreFields"]]
    target = target.encode("latin1")
    if rules["body"] != "raw":
        target = canonical_target(target, ignored)
    if rules["body"] == "none":
        body = b""
    elif rules["body"] == "canonical":
        body = decode(body, headers.get("content-encoding", ""), rules["maxBody"])
        body = canonical_body(body, fields, boundary, rules["ignore"], ignored)
    members = json.dumps(hashed, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    parts = [rules["version"].encode(), method.encode("latin1"), target, body, members.encode("latin1")]
    return hashlib.sha256(b"".join(part + b"\x1f" for part in parts)).hexdigest()


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        for vector in json.load(file):
            body = base64.b64decode(vector["bodyBase64"]) if "bodyBase64" in vector else vector["body"].encode()
            print(fingerprint(vector["method"], vector["target"], vector["headers"], body, DEFAULTS | vector["rules"]))
