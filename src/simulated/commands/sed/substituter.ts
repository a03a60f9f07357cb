import { characterIn, widthOf } from "../../../regex/characters.ts";
import { type Bytes, fromBuffer, toBuffer } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Substitution } from "./instruction.ts";

/** At its middle only a pattern that can match nothing, anywhere, does so. */
const BETWEEN_BYTES = "\x01\x01";

/** Joined strings keep all their pieces alive, so a result of this length is copied into one. */
const SETTLED_BYTES = 1 << 15;

/** Carries out one `s` command on one text, in as many steps as the caller likes. */
export class Substituter {
  /** GNU's sed would have found an empty match between the bytes of a character. */
  keptCharacterWhole = false;
  readonly #substitution: Substitution;
  readonly #regex: ByteRegex;
  readonly #text: Bytes;
  readonly #singleBytes: boolean;
  /** What the text before `copied` has become: the older part, and the newer. */
  #settled: Bytes = "";
  #fresh: Bytes = "";
  #copied = 0;
  #from = 0;
  #count = 0;
  #lastEnd = -1;

  constructor(substitution: Substitution, regex: ByteRegex, text: Bytes, singleBytes: boolean) {
    this.#substitution = substitution;
    this.#regex = regex;
    this.#text = text;
    this.#singleBytes = singleBytes;
  }

  get hasReplaced(): boolean {
    return this.#count >= this.#substitution.occurrence;
  }

  /** The whole text, with the replacements so far. */
  get result(): Bytes {
    return this.#settled + this.#fresh + this.#text.slice(this.#copied);
  }

  /** Deals with the next match, and tells whether to look for another. */
  advance(): boolean {
    const text = this.#text;
    const found = this.#regex.find(text, this.#from);
    if (found === undefined) return false;
    const { replacement, occurrence, global } = this.#substitution;
    const start = found[0] as number;
    const end = found[1] as number;
    // An empty match that touches the last one does not count.
    if (end !== this.#lastEnd && ++this.#count >= occurrence) {
      this.#fresh += text.slice(this.#copied, start) + replacement.expand(text, found);
      this.#copied = end;
      if (!global) return false;
      if (this.#fresh.length >= SETTLED_BYTES) {
        this.#settled += fromBuffer(toBuffer(this.#fresh));
        this.#fresh = "";
      }
    }
    if (end === text.length) return false;
    this.#lastEnd = end;
    this.#from = end > start ? end : end + (this.#singleBytes ? 1 : widthOf(characterIn(text, end)));
    if (this.#from > end + 1) this.keptCharacterWhole ||= this.#regex.find(BETWEEN_BYTES, 1)?.[1] === 1;
    return true;
  }
}
