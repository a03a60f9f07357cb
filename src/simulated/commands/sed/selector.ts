import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Input } from "./input.ts";
import type { Address, Instruction } from "./instruction.ts";

/** Matches addresses, and remembers the pattern that was used last. */
export class Selector {
  #lastRegex: ByteRegex | undefined;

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

  #matches(address: Address, input: Input, space: Bytes): boolean {
    const line = input.lineNumber;
    switch (address.kind) {
      case "pattern":
        return this.use(address.regex).test(space);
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

  /** `regex`, or the last one in the place of an empty pattern. */
  use(regex: ByteRegex | undefined): ByteRegex {
    this.#lastRegex = regex ?? this.#lastRegex;
    if (this.#lastRegex === undefined) throw new Error("-e expression #1, char 0: no previous regular expression");
    return this.#lastRegex;
  }
}
