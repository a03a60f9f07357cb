import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { Hunk } from "./parse.ts";

export interface Placement {
  /** How many lines of the file come before the hunk. */
  at: number;
  /** How many lines of context, at each end, were not compared. */
  fuzz: number;
}

/** A file to which hunks are applied, from its start to its end. */
export class PatchedFile {
  /** How many lines the hunks so far have added. */
  growth = 0;
  readonly #lines: Bytes[];
  readonly #keys: Bytes[];
  readonly #keyOf: (line: Bytes) => Bytes;
  readonly #output: Bytes[] = [];
  #copied = 0;
  #offset = 0;

  constructor(lines: Bytes[], ignoresBlanks: boolean) {
    this.#lines = lines;
    this.#keyOf = ignoresBlanks ? (line) => line.replace(/[ \t]+/g, " ").replace(/ ?\n?$/, "") : (line) => line;
    this.#keys = lines.map(this.#keyOf);
  }

  /** The nearest place that fits. A hunk with less context at one end than at the other belongs at that end of the file. */
  find({ from, lines }: Hunk, fuzz: number): Placement | undefined {
    const wanted = lines.filter(({ mark }) => mark !== "+").map(({ text }) => this.#keyOf(text));
    const guess = from + this.#offset;
    if (wanted.length === 0) return { at: guess, fuzz };
    const lead = Math.max(
      0,
      lines.findIndex(({ mark }) => mark !== " "),
    );
    const trail = lines.length - 1 - lines.findLastIndex(({ mark }) => mark !== " ");
    const context = Math.max(lead, trail);
    if (fuzz > context) return undefined;
    const [leadFuzz, trailFuzz] = [fuzz + lead - context, fuzz + trail - context];
    const fits = (at: number): boolean =>
      at >= 0 &&
      at + lead >= this.#copied &&
      wanted.every(
        (key, index) => index < leadFuzz || index >= wanted.length - trailFuzz || key === this.#keys[at + index],
      );
    const end = this.#lines.length - wanted.length;
    if (trailFuzz < 0) return fits(end) ? { at: end, fuzz } : undefined;
    if (leadFuzz < 0 && from === 0) return fits(0) ? { at: 0, fuzz } : undefined;
    const nearest = Math.min(guess, end + trailFuzz);
    for (let distance = 0; nearest + distance <= end + trailFuzz || nearest - distance >= 0; distance++) {
      const at = [nearest + distance, nearest - distance].find((place) => place <= end + trailFuzz && fits(place));
      if (at !== undefined) return { at, fuzz };
    }
    return undefined;
  }

  apply({ from, lines }: Hunk, { at }: Placement): void {
    this.#offset = at - from;
    let next = at;
    for (const { mark, text } of lines) {
      if (mark !== " ") this.#copyTo(next);
      if (mark === "+") this.#output.push(text);
      else next++;
      if (mark === "-") this.#copied = next;
      this.growth += mark === "+" ? 1 : mark === "-" ? -1 : 0;
    }
  }

  finish(): Bytes {
    this.#copyTo(this.#lines.length);
    return this.#output
      .map((line, at, { length }) => (line.endsWith("\n") || at + 1 === length ? line : `${line}\n`))
      .join("");
  }

  #copyTo(end: number): void {
    while (this.#copied < Math.min(end, this.#lines.length)) this.#output.push(this.#lines[this.#copied++] as Bytes);
  }
}
