import { KiB, MiB } from "../limits.ts";

const MAX_UNCOUNTED_BYTES = 16 * MiB;
/** A smaller text is counted at once: it shares its block, which would stay in memory for its sake. */
const MIN_UNCOUNTED_BYTES = 128 * KiB;

/** Numbers the lines of one file. Counting costs more than searching, so it is put off until a number is needed. */
export class LineCounter {
  readonly #terminator: number;
  #uncounted: Buffer[] = [];
  #uncountedBytes = 0;
  #text: Buffer | undefined;
  #at = 0;
  #number = 1;

  constructor(terminator: number) {
    this.#terminator = terminator;
  }

  /** Moves on to the next part of the file. */
  begin(text: Buffer): void {
    const rest = this.#text?.subarray(this.#at);
    if (rest && rest.length < MIN_UNCOUNTED_BYTES) this.#count(rest, 0, rest.length);
    else if (rest) {
      this.#uncounted.push(rest);
      this.#uncountedBytes += rest.length;
      if (this.#uncountedBytes > MAX_UNCOUNTED_BYTES) this.#catchUp();
    }
    this.#text = text;
    this.#at = 0;
  }

  skipLine(): void {
    this.#number++;
  }

  /** For ascending positions in the present part. */
  numberAt(at: number): number {
    if (this.#uncountedBytes > 0) this.#catchUp();
    this.#count(this.#text as Buffer, this.#at, at);
    this.#at = at;
    return this.#number;
  }

  #catchUp(): void {
    for (const text of this.#uncounted) this.#count(text, 0, text.length);
    this.#uncounted = [];
    this.#uncountedBytes = 0;
  }

  #count(text: Buffer, from: number, to: number): void {
    const terminator = this.#terminator;
    let count = 0;
    for (let at = from; at < to; at++) if (text[at] === terminator) count++;
    this.#number += count;
  }
}
