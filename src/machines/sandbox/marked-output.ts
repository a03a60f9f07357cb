export interface EndMark {
  /** Of the script that ran the command, which exits just after this mark. */
  pid: number;
  exitCode: number;
  signal?: string;
}

const MARK_BYTES = 100;
const PREAMBLE_BYTES = 4096;

/**
 * One output stream of scripts/command.ts, which puts a mark before the command's output and another after it.
 * The end of the stream would not do: a child may hold it open long after the command has ended.
 */
export class MarkedOutput {
  readonly #opening: Buffer;
  #held: Buffer = Buffer.alloc(0);
  started = false;
  end: EndMark | undefined;
  /** What came before the start: an engine's own words. */
  preamble = "";

  constructor(tag: string) {
    this.#opening = Buffer.from(`\xff${tag} `, "latin1");
  }

  /** The command's output among these bytes. Without bytes: what was held back, as the stream has ended. */
  take(bytes?: Uint8Array): Uint8Array[] {
    const output: Uint8Array[] = [];
    const pass = (part: Buffer): void => {
      if (part.length === 0) return;
      if (this.started) output.push(part);
      else this.preamble = (this.preamble + part.toString()).slice(-PREAMBLE_BYTES);
    };
    let rest = bytes ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length) : Buffer.alloc(0);
    if (this.#held.length > 0) rest = Buffer.concat([this.#held, rest]);
    while (bytes && !this.end) {
      const at = this.#findMark(rest);
      pass(rest.subarray(0, at));
      rest = rest.subarray(at);
      const length = rest.subarray(0, MARK_BYTES).indexOf("\n") + 1;
      if (length === 0 && rest.length < MARK_BYTES) break;
      const isMark = this.#read(rest.toString("latin1", this.#opening.length, length));
      if (!isMark) pass(rest.subarray(0, 1));
      rest = rest.subarray(isMark ? length : 1);
    }
    if (!bytes && !this.end) pass(rest);
    this.#held = bytes && !this.end ? Buffer.from(rest) : Buffer.alloc(0);
    return output;
  }

  /** Where a mark begins, or may begin once more has come; else the end. */
  #findMark(bytes: Buffer): number {
    const whole = bytes.indexOf(this.#opening);
    if (whole >= 0) return whole;
    const tail = Math.max(0, bytes.length - this.#opening.length);
    const last = tail + bytes.subarray(tail).lastIndexOf(0xff);
    const begun = last >= tail && bytes.subarray(last).equals(this.#opening.subarray(0, bytes.length - last));
    return begun ? last : bytes.length;
  }

  #read(text: string): boolean {
    if (text === "start\n") this.started = true;
    const [, pid, code, signal] = /^end (\d{1,9}) (\d{1,3}) ?([A-Z0-9]*).*\n$/.exec(text) ?? [];
    if (code) this.end = { pid: Number(pid), exitCode: Number(code), ...(signal && { signal: `SIG${signal}` }) };
    return text === "start\n" || code !== undefined;
  }
}
