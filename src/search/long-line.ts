import type { Work } from "../pacer.ts";
import { type Dfa, NOT_FOUND } from "../regex/dfa.ts";

/** Tells whether a line matches without holding it. */
export class LongLine {
  readonly #dfa: Dfa;
  /** A character that the end of a part may have cut. */
  #cut: Buffer = Buffer.of();
  #matched = false;

  constructor(dfa: Dfa) {
    this.#dfa = dfa;
  }

  *push(part: Buffer): Work<void> {
    if (this.#matched) return;
    const bytes = this.#cut.length > 0 ? Buffer.concat([this.#cut, part]) : part;
    const lead = bytes.subarray(-3).findLastIndex((byte) => byte >= 0xc0);
    const end = lead < 0 ? bytes.length : Math.max(0, bytes.length - 3) + lead;
    this.#matched = (yield* this.#dfa.advance(bytes, 0, end)) !== NOT_FOUND;
    this.#cut = bytes.subarray(end);
  }

  /** Undefined if only the whole line could tell. */
  matches(): boolean | undefined {
    if (!this.#matched && !this.#dfa.endsWithMatch(this.#cut)) return false;
    return this.#dfa.isExact || undefined;
  }
}
