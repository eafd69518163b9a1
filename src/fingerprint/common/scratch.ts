/** What each scratch area may keep between calls: room for a 256 KiB body, so that ordinary traffic never allocates. */
const KEPT_BYTES = 512 * 1024;
const FIRST_BYTES = 16 * 1024;
const NATIVE_COPY_BYTES = 256;

/** A buffer that is copied needs this many spare bytes after its data, because a copy by words may go past the end. */
export const SLACK = 16;

/** Bytes reused from call to call. Sharing them is safe because nothing that uses them ever yields. */
export class ScratchBytes {
  bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
  /** The same memory, for moving four bytes at a time. */
  words = new DataView(this.bytes.buffer);

  /** Makes room for `size` bytes, of which the first `used` survive. */
  reserve(size: number, used: number): void {
    const { length } = this.bytes;
    // A large buffer grows fivefold. Pages that are never written take no memory, but each outgrown buffer does until
    // it is collected.
    if (size > length) this.replace(Math.max(size, length * (length > KEPT_BYTES ? 5 : 2)), used);
  }

  release(): void {
    if (this.bytes.length > KEPT_BYTES) this.replace(FIRST_BYTES, 0);
  }

  private replace(size: number, used: number): void {
    const bytes = Buffer.allocUnsafeSlow(size);
    this.bytes.copy(bytes, 0, 0, used);
    this.bytes = bytes;
    this.words = new DataView(bytes.buffer);
  }
}

/** The copy may go past the end, by less than SLACK bytes. */
export function copyBytes(from: ScratchBytes, start: number, to: ScratchBytes, offset: number, length: number): void {
  const { words } = from;
  if (length >= NATIVE_COPY_BYTES) {
    to.bytes.set(new Uint8Array(words.buffer, start, length), offset);
    return;
  }
  const target = to.words;
  for (let at = 0; at < length; at += 8) {
    target.setInt32(offset + at, words.getInt32(start + at, true), true);
    target.setInt32(offset + at + 4, words.getInt32(start + at + 4, true), true);
  }
}

/** Integers reused from call to call. */
export class ScratchTable {
  cells = new Int32Array(FIRST_BYTES / 4);

  reserve(size: number): Int32Array {
    if (size > this.cells.length) {
      const cells = new Int32Array(Math.max(size, 2 * this.cells.length));
      cells.set(this.cells);
      this.cells = cells;
    }
    return this.cells;
  }

  release(): void {
    if (this.cells.byteLength > KEPT_BYTES) this.cells = new Int32Array(FIRST_BYTES / 4);
  }
}
