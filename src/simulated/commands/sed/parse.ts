import { Refusal } from "../../workarounds/notices.ts";

export type Address =
  | { kind: "line" | "plus" | "multiple"; line: number }
  | { kind: "fixed"; text: string }
  | { kind: "pattern"; source: string; flags: string };

export interface Instruction {
  from?: Address;
  to?: Address;
  negated: boolean;
  letter: string;
  /** A label, a file, an exit code, a text, or the two halves of `s` and `y`. */
  args: string[];
  flags: string;
}

const TEXT_ESCAPES: Record<string, string> = { t: "\t", n: "\n", r: "\r", a: "\x07", f: "\f", v: "\v" };

/** Splits a script into instructions, by GNU sed's rules. */
export class SedParser {
  readonly #script: string;
  #at = 0;

  constructor(script: string) {
    this.#script = script;
  }

  instructions(): Instruction[] {
    const found: Instruction[] = [];
    for (this.#take(/(?:[\s;]|#.*)*/y); this.#at < this.#script.length; this.#take(/(?:[\s;]|#.*)*/y)) {
      const from = this.#address();
      const to = from && this.#take(/\s*,\s*/y) ? (this.#address() ?? this.#fail("unexpected `,'")) : undefined;
      const negated = this.#take(/[ \t]*(?:![ \t]*)*/y).includes("!");
      const letter = this.#take(/./y) || this.#fail("missing command");
      const args = this.#arguments(letter);
      const flags = letter === "s" ? this.#take(/[gpiImMe\d]*(?:w.*)?/y) : "";
      if (!"{aic:".includes(letter) && !this.#peek(/[ \t]*(?:[;\n}#]|$)/y)) {
        this.#fail(letter === "s" ? "unknown option to `s'" : "extra characters after command");
      }
      found.push({ from, to, negated, letter, args, flags });
    }
    return found;
  }

  #address(): Address | undefined {
    const fixed = this.#take(/\d+~\d+|\$/y);
    if (fixed) return { kind: "fixed", text: fixed };
    const number = this.#take(/[+~]?\d+/y);
    if (number)
      return {
        kind: number[0] === "+" ? "plus" : number[0] === "~" ? "multiple" : "line",
        line: Number(number.replace("~", "")),
      };
    const delimiter = this.#take(/\/|\\./uy).replace(/^\\/, "");
    if (!delimiter) return undefined;
    return { kind: "pattern", source: this.#until(delimiter, true, "address regex"), flags: this.#take(/[IM]*/y) };
  }

  #arguments(letter: string): string[] {
    if ("{}=dDgGhHlnNpPxzF".includes(letter)) return [];
    if (":btT".includes(letter)) return [this.#take(letter === ":" ? /[ \t]*[^\s;]*/y : /[ \t]*[^\s;}]*/y).trim()];
    if ("qQ".includes(letter)) return [this.#take(/[ \t]*\d*/y).trim()];
    if ("rRwW".includes(letter)) return [this.#take(/.*/y).trimStart()];
    if ("aic".includes(letter)) return [this.#text()];
    if ("ev".includes(letter)) throw new Refusal(`the command ${letter}`);
    if (letter !== "s" && letter !== "y") this.#fail(`unknown command: \`${letter}'`);
    const delimiter = this.#take(/./uy);
    const what = `\`${letter}' command`;
    return [this.#until(delimiter, letter === "s", what), this.#until(delimiter, false, what)];
  }

  #text(): string {
    const lead = this.#take(/[ \t]*(?:\\[ \t]*\n|\\)?/y);
    const text = this.#take(/(?:\\[\s\S]?|[^\\\n])*/y);
    if (!text && !lead.includes("\\")) this.#fail("expected \\ after `a', `c' or `i'");
    if (!text && !lead.endsWith("\n") && this.#at === this.#script.length)
      throw new Refusal("an empty text after a, c or i");
    // A backslash that opens the text is dropped, unless it escapes another.
    return text.replace(/\\([\s\S]?)/g, (_, char: string) => TEXT_ESCAPES[char] ?? char);
  }

  /** Up to the next delimiter, which a bracket expression may hold. */
  #until(delimiter: string, isPattern: boolean, what: string): string {
    let text = "";
    for (;;) {
      const set = isPattern && delimiter !== "[" ? this.#take(/\[\^?\]?(?:\[:\w+:\]|[^\]\n])*\]/y) : "";
      const piece = set || this.#take(/\\[\s\S]|[^\n]/uy) || this.#fail(`unterminated ${what}`);
      if (piece === delimiter) return text;
      text += piece === `\\${delimiter}` && (isPattern || delimiter !== "&") ? delimiter : piece;
    }
  }

  #peek(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    return pattern.exec(this.#script);
  }

  #take(pattern: RegExp): string {
    const [found = ""] = this.#peek(pattern) ?? [];
    this.#at += found.length;
    return found;
  }

  #fail(message: string): never {
    throw new Error(`-e expression #1, char ${this.#at}: ${message}`);
  }
}
