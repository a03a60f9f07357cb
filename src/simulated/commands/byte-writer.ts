/** From this length on, the platform's copy is quicker than a loop. */
const LONG = 96;

/** A buffer that grows. */
export class ByteWriter {
  bytes: Buffer;
  length = 0;

  constructor(capacity = 1024) {
    this.bytes = Buffer.allocUnsafe(capacity);
  }

  /** Makes room for `count` more, which the caller may put into the buffer that it gets. */
  reserve(count: number): Buffer {
    if (this.length + count > this.bytes.length) {
      const grown = Buffer.allocUnsafe(Math.max(this.length + count, 2 * this.bytes.length));
      this.bytes.copy(grown, 0, 0, this.length);
      this.bytes = grown;
    }
    return this.bytes;
  }

  push(byte: number): void {
    this.reserve(1)[this.length++] = byte;
  }

  copy(source: Buffer, start = 0, end: number = source.length): void {
    const bytes = this.reserve(end - start);
    let { length } = this;
    if (end - start >= LONG) length += source.copy(bytes, length, start, end);
    else for (let at = start; at < end; at++) bytes[length++] = source[at] as number;
    this.length = length;
  }

  /** What was written since the last time, for the caller to keep. */
  take(): Buffer {
    const taken = Buffer.from(this.bytes.subarray(0, this.length));
    this.length = 0;
    return taken;
  }
}
