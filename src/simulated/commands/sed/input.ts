import { type Bytes, fromBuffer } from "../../workarounds/raw-bytes.ts";

/** So much is turned into a string at once. Short-lived strings of this size are cheap to collect. */
const PIECE_BYTES = 1 << 16;

export type Chunks = AsyncIterator<Buffer>;

/** The lines of some files in a row. Only `fill` waits, so that the editor's loop need not. */
export class Input {
  /** The file that the last line came from. */
  name = "-";
  lineNumber = 0;
  /** Whether the last line had its end. */
  wasEnded = true;
  readonly #names: string[];
  readonly #open: (name: string) => Chunks;
  readonly #end: Bytes;
  #opened = 0;
  #chunks: Chunks | undefined;
  #chunk: Buffer = Buffer.alloc(0);
  /** Whole lines, or a file's last line that has no end. */
  #lines: Bytes = "";
  #at = 0;
  /** The start of the line after those. */
  #partial: Bytes = "";
  #isOver = false;

  constructor(names: string[], open: (name: string) => Chunks, end: Bytes) {
    this.#names = names;
    this.#open = open;
    this.#end = end;
  }

  /** Whether `hasLine` can be trusted without a `fill`. */
  get isReady(): boolean {
    return this.#at < this.#lines.length || this.#isOver;
  }

  get hasLine(): boolean {
    return this.#at < this.#lines.length;
  }

  /** Whether the next `fill` may have to wait for another command. */
  get mayWait(): boolean {
    return this.#chunk.length === 0 && this.#names[this.#opened - 1] === "-";
  }

  /** How many bytes were taken from stdin and not used. */
  get unusedStdin(): number {
    if (this.#names[this.#opened - 1] !== "-") return 0;
    return this.#lines.length - this.#at + this.#partial.length + this.#chunk.length;
  }

  next(): Bytes {
    const start = this.#at;
    if (start === 0) this.name = this.#names[this.#opened - 1] as string;
    const end = this.#lines.indexOf(this.#end, start);
    this.lineNumber++;
    this.wasEnded = end >= 0;
    this.#at = end < 0 ? this.#lines.length : end + 1;
    return this.#lines.slice(start, end < 0 ? this.#at : end);
  }

  /** Reads one more piece, which may not be enough to be ready. */
  async fill(maxLineBytes: number): Promise<void> {
    this.#lines = "";
    this.#at = 0;
    if (this.#chunk.length === 0) await this.#readChunk();
    const piece = this.#chunk.subarray(0, PIECE_BYTES);
    this.#chunk = this.#chunk.subarray(PIECE_BYTES);
    if (piece.length === 0) return;
    const whole = piece.lastIndexOf(this.#end.charCodeAt(0)) + 1;
    if (whole > 0) this.#lines = this.#partial + fromBuffer(piece.subarray(0, whole));
    this.#partial = (whole > 0 ? "" : this.#partial) + fromBuffer(piece.subarray(whole));
    if (this.#partial.length > maxLineBytes) throw new RangeError(`line size limit exceeded (${maxLineBytes} bytes)`);
  }

  async close(): Promise<void> {
    await this.#chunks?.return?.();
  }

  async #readChunk(): Promise<void> {
    if (!this.#chunks) {
      this.#isOver = this.#opened === this.#names.length;
      if (this.#isOver) return;
      this.#chunks = this.#open(this.#names[this.#opened++] as string);
    }
    const { done, value } = await this.#chunks.next();
    if (!done) this.#chunk = value;
    else [this.#chunks, this.#lines, this.#partial] = [undefined, this.#partial, ""];
  }
}
