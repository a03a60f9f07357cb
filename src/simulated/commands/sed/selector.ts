import { characterIn, widthOf } from "../../../regex/characters.ts";
import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Input } from "./input.ts";
import type { Address, Instruction, Substitution } from "./instruction.ts";

/** Matches addresses and substitutions, which share the pattern that was used last. */
export class Selector {
  readonly #singleBytes: boolean;
  #lastRegex: ByteRegex | undefined;

  constructor(singleBytes: boolean) {
    this.#singleBytes = singleBytes;
  }

  /** Whether the line is among the instruction's addresses. This opens and closes its range. */
  selects(instruction: Instruction, input: Input, space: Bytes): boolean {
    const { from, to } = instruction;
    const line = input.lineNumber;
    if (from === undefined) return true;
    if (to === undefined) return this.#matches(from, input, space);
    if (instruction.range !== "open") {
      // A range from a number opens also if its first line was skipped.
      const opens =
        from.kind === "line" ? instruction.range === "waiting" && line >= from.line : this.#matches(from, input, space);
      if (!opens) return false;
      instruction.range = "open";
      if (to.kind === "pattern") return true;
      if (to.kind === "plus") to.line = line + to.step;
      if (to.kind === "multiple") to.line = to.step > 0 ? line + to.step - (line % to.step) : line;
      if (to.kind === "line" && line > to.line) {
        instruction.range = "closed";
        return from.kind !== "line" || line === from.line;
      }
    }
    if (to.kind === "line" ? line >= to.line : this.#matches(to, input, space)) instruction.range = "closed";
    return to.kind !== "line" || line <= to.line;
  }

  /** Undefined if nothing was replaced. */
  substitute({ regex: given, replacement, occurrence, global }: Substitution, text: Bytes): Bytes | undefined {
    const regex = this.#use(given);
    let result: Bytes | undefined;
    let copied = 0;
    let count = 0;
    let lastEnd = -1;
    for (let from = 0; from <= text.length; ) {
      const found = regex.find(text, from);
      if (found === undefined) break;
      const start = found[0] as number;
      const end = found[1] as number;
      // An empty match that touches the last one does not count.
      if (end !== lastEnd && ++count >= occurrence) {
        result = (result ?? "") + text.slice(copied, start) + replacement.expand(text, found);
        copied = end;
        if (!global) break;
      }
      lastEnd = end;
      if (end === text.length) break;
      from = end > start ? end : end + (this.#singleBytes ? 1 : widthOf(characterIn(text, end)));
    }
    return result === undefined ? undefined : result + text.slice(copied);
  }

  #matches(address: Address, input: Input, space: Bytes): boolean {
    const line = input.lineNumber;
    switch (address.kind) {
      case "pattern":
        return this.#use(address.regex).test(space);
      case "line":
        return line === address.line;
      case "last":
        return !input.hasLine;
      case "every":
        return line >= address.line && (line - address.line) % address.step === 0;
      default:
        return line >= address.line;
    }
  }

  #use(regex: ByteRegex | undefined): ByteRegex {
    this.#lastRegex = regex ?? this.#lastRegex;
    if (this.#lastRegex === undefined) throw new Error("-e expression #1, char 0: no previous regular expression");
    return this.#lastRegex;
  }
}
