import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Replacement } from "./replacement.ts";

/** What the options say of how a script is read and run. */
export interface Settings {
  quiet: boolean;
  extended: boolean;
  sandbox: boolean;
  /** Each byte is a character, as in the C locale. */
  singleBytes: boolean;
  /** What ends a line. */
  end: Bytes;
  /** Of the lines that `l` prints. */
  width: number;
}

export interface Address {
  /** `N`, `N~STEP`, `+STEP`, `~STEP`, `$` and `/PATTERN/`. */
  kind: "line" | "every" | "plus" | "multiple" | "last" | "pattern";
  /** For `plus` and `multiple`, where the open range ends. */
  line: number;
  step: number;
  /** Undefined for `//`, which is the pattern that was used last. */
  regex: ByteRegex | undefined;
}

export interface Substitution {
  /** Undefined for the pattern that was used last. */
  regex: ByteRegex | undefined;
  replacement: Replacement;
  /** The first match to replace, counted from 1. */
  occurrence: number;
  global: boolean;
  prints: boolean;
  evaluates: boolean;
  /** `p` came before `e`, and prints the command. */
  printsCommand: boolean;
}

/** Every instruction has every field, so that the editor's loop sees one shape. */
export class Instruction {
  letter = "";
  from: Address | undefined = undefined;
  to: Address | undefined = undefined;
  negated = false;
  range: "waiting" | "open" | "closed" = "waiting";
  /** It has to know whether another line follows. */
  looksAhead = false;
  /** It is `0r`, which prints a file before the first line. */
  prepends = false;
  /** A text with its newline, a label or a command. */
  text: Bytes = "";
  /** What it reads or writes. */
  file = "";
  /** An exit code, a width, or the index of the instruction to jump to. -1 if there is none. */
  number = -1;
  substitution: Substitution | undefined = undefined;
  translate: ((text: Bytes) => Bytes) | undefined = undefined;

  /** The range `0,/PATTERN/` is open before the first line. */
  reset(): void {
    this.range = this.to && this.from?.kind === "line" && this.from.line === 0 ? "open" : "waiting";
  }
}

/** What ends sed with the exit code 4. */
export class Fatal extends Error {}
