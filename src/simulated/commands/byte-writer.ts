/** From this length on, the platform's copy is quicker than a loop. */
const LONG = 256;
const WORD_BYTES = 4;

export function viewOf(bytes: Buffer): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** A buffer that grows. */
export class ByteWriter {
  bytes: Buffer;
  length = 0;
  #view: DataView;
  /** What was last copied from, since a view is dear to make. */
  #source: Buffer;
  #sourceView: DataView;

  constructor(capacity = 1024) {
    this.bytes = this.#source = Buffer.allocUnsafe(capacity);
    this.#view = this.#sourceView = viewOf(this.bytes);
  }

  /** Makes room for `count` more, which the caller may put into the buffer that it gets. */
  reserve(count: number): Buffer {
    if (this.length + count > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.length + count, 2 * this.bytes.length));
      this.bytes.copy(grown, 0, 0, this.length);
      this.bytes = grown;
      this.#view = viewOf(grown);
    }
    return this.bytes;
  }

  push(byte: number): void {
    this.reserve(1)[this.length++] = byte;
  }

  copy(source: Buffer, start = 0, end: number = source.length): void {
    const bytes = this.reserve(end - start);
    const shift = this.length - start;
    this.length += end - start;
    if (end - start < WORD_BYTES) for (let at = start; at < end; at++) bytes[at + shift] = source[at] as number;
    else if (end - start >= LONG) source.copy(bytes, start + shift, start, end);
    else {
      if (source !== this.#source) [this.#source, this.#sourceView] = [source, viewOf(source)];
      const from = this.#sourceView;
      const to = this.#view;
      const last = end - WORD_BYTES;
      for (let at = start; at < last; at += WORD_BYTES) to.setInt32(at + shift, from.getInt32(at, true), true);
      to.setInt32(last + shift, from.getInt32(last, true), true);
    }
  }

  /** What was written since the last time, for the caller to keep. */
  take(): Buffer {
    const taken = Buffer.from(this.bytes.subarray(0, this.length));
    this.length = 0;
    return taken;
  }
}
