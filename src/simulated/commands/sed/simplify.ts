import { Refusal } from "../../workarounds/notices.ts";
import { literally, toRe2 } from "../posix-regex.ts";
import type { Address, Instruction } from "./parse.ts";
import { changesCase, DELIMITER, literalReplacement, replacementOf } from "./replacement.ts";

export interface Settings {
  extended: boolean;
  quiet: boolean;
  /** Applied to each character of the script that stands for itself. */
  map: (char: string) => string;
}

const [OPEN, CLOSE] = ["\u{10e710}", "\u{10e711}"];

/** RE2's syntax in the basic one, which is all that just-bash's addresses take. */
function asBasic(re2: string): string {
  return re2.replace(/[()|+?]/g, "\\$&");
}

function substitute(re2: string, replacement: string, flags = ""): string {
  return ["s", asBasic(re2), replacement, flags].join(DELIMITER);
}

/**
 * Restates a script with only those features that just-bash's sed gets right. Its groups mistake `b`, its ranges end on
 * the line that opens them and share their state, `i`, `n` and `p` print out of order, and `H`, `D` and `c` are off.
 */
export class Simplifier {
  readonly lines: string[] = [];
  /** The result must run under `-n`. */
  readonly quiet: boolean;
  readonly #settings: Settings;
  readonly #testsFlag: boolean;
  readonly #printsItself: boolean;
  readonly #groupEnds: string[] = [];
  #labels = 0;
  #lastPattern: string | undefined;

  constructor(instructions: Instruction[], settings: Settings) {
    const has = (letters: string): boolean => instructions.some(({ letter }) => letters.includes(letter));
    this.#settings = settings;
    this.#testsFlag = has("tT");
    this.#printsItself = has("n") && !settings.quiet;
    this.quiet = settings.quiet || this.#printsItself;
    if (has("D")) this.#add(":top");
    for (const instruction of instructions) this.#instruction(instruction);
    if (this.#groupEnds.length > 0) throw new Error("-e expression #1, char 0: unmatched `{'");
    if (has("btTN")) this.#add(":end");
    if (this.#printsItself) this.#add("p");
  }

  #add(...lines: string[]): void {
    this.lines.push(...lines);
  }

  #label(): string {
    return `own${this.#labels++}`;
  }

  #pattern(source: string, flags: string): string {
    const { extended, map } = this.#settings;
    if (/m/i.test(flags)) throw new Refusal("the flag M");
    if (source)
      this.#lastPattern =
        (/i/i.test(flags) ? "(?i)" : "") + toRe2(source, { syntax: extended ? "extended" : "basic", map });
    if (this.#lastPattern === undefined) throw new Error("no previous regular expression");
    return this.#lastPattern;
  }

  #address(address: Address): string {
    if (address.kind === "pattern") return `/${asBasic(this.#pattern(address.source, address.flags))}/`;
    if (address.kind === "fixed") return address.text;
    if (address.kind === "multiple") throw new Refusal("the address ~N");
    if (address.kind === "plus" || address.line === 0) throw new Error("invalid usage of line address 0");
    return String(address.line);
  }

  /** Adds `lines`, whose substitutions `t` and `T` must not notice. */
  #unnoticed(...lines: string[]): void {
    const [wasSet, done] = [this.#label(), this.#label()];
    if (!this.#testsFlag) this.#add(...lines);
    else this.#add(`t ${wasSet}`, ...lines, `t ${done}`, `b ${done}`, `:${wasSet}`, ...lines, `:${done}`);
  }

  /** Goes to `outside` unless the line is in the range. Returns an address that holds while the range stays open. */
  #range(from: Address, to: Address, outside: string): string {
    const [inside, closed] = [this.#label(), this.#label()];
    const own = `(?:${inside}){0}`;
    // A range that only these marks open and close is a variable that can be set, cleared and tested.
    const state = `/${asBasic(`\\A${literally(OPEN)}${own}`)}/,/${asBasic(`\\A${literally(CLOSE)}`)}/`;
    const set = (mark: string): void =>
      this.#unnoticed(substitute("\\A", mark), `${state}{`, "}", substitute(`\\A${literally(mark)}`, ""));
    if (from.kind === "line" && from.line === 0 && to.kind === "pattern") {
      const later = this.#label();
      this.#add(`1!b ${later}`);
      set(OPEN);
      this.#add(`:${later}`);
    }
    const start = from.kind === "line" && from.line === 0 && to.kind === "pattern" ? "0" : this.#address(from);
    const end = to.kind === "line" ? `${to.line},$` : this.#address(to);
    this.#add(`${state}!b ${closed}`, `${end}!b ${inside}`);
    set(CLOSE);
    this.#add(`b ${inside}`, `:${closed}`, start === "0" ? `b ${outside}` : `${start}!b ${outside}`);
    if (to.kind !== "pattern") this.#add(`${end}b ${inside}`);
    set(OPEN);
    this.#add(`:${inside}`);
    return state;
  }

  /** Goes to `skip` unless the instruction applies. Returns an address that holds before the last line of a range. */
  #guard({ from, to, negated }: Instruction, skip: string): string | undefined {
    const unless = negated ? "" : "!";
    if (!from) return void (negated && this.#add(`b ${skip}`));
    if (!to) return void this.#add(`${this.#address(from)}${unless}b ${skip}`);
    const isToLast = to.kind === "fixed" && to.text === "$";
    if (from.kind === "line" && (to.kind === "line" || to.kind === "plus" || isToLast)) {
      const last = to.kind === "line" ? Math.max(to.line, from.line) : to.kind === "plus" ? from.line + to.line : "$";
      this.#add(`${this.#address(from)},${last}${unless}b ${skip}`);
      return negated ? undefined : `${last}!`;
    }
    if (to.kind === "plus" && from.kind === "pattern") {
      this.#add(`${this.#address(from).slice(0, -1)}${asBasic(`(?:${skip}){0}`)}/,+${to.line}${unless}b ${skip}`);
      return "";
    }
    const outside = negated ? this.#label() : skip;
    const isOpen = this.#range(from, to, outside);
    if (negated) this.#add(`b ${skip}`, `:${outside}`);
    return negated ? undefined : isOpen;
  }

  #instruction(instruction: Instruction): void {
    const { from, to, negated, letter } = instruction;
    if (letter === "}") {
      if (this.#groupEnds.length === 0) throw new Error("-e expression #1, char 0: unexpected `}'");
      this.#add(`:${this.#groupEnds.pop()}`);
      return;
    }
    const skip = this.#label();
    const isNumbered = from?.kind === "line" && to?.kind === "line" && from.line <= to.line;
    const isPlain = (!to || isNumbered) && !negated && "spdP=".includes(letter);
    if (isPlain) {
      const address = [from, to].flatMap((end) => (end ? this.#address(end) : [])).join(",");
      this.#add(address + (letter === "s" ? this.#substitute(instruction) : letter));
      return;
    }
    const isOpen = this.#guard(instruction, skip);
    if (letter === "{") {
      this.#groupEnds.push(skip);
      return;
    }
    if (letter === "c" && isOpen === "") throw new Refusal("c over a range that ends in +N");
    if (letter === "c" && isOpen) this.#add(`${isOpen}d`);
    this.#action(instruction);
    this.#add(`:${skip}`);
  }

  #substitute({ args: [source = "", given = ""], flags }: Instruction): string {
    if (/^[^w]*e|w/.test(flags)) throw new Refusal("the flag e or w of s");
    if (/g/.test(flags) && /[2-9]|\d\d/.test(flags)) throw new Refusal("a number together with the flag g");
    const pattern = this.#pattern(source, flags);
    const replacement = replacementOf(given, pattern.match(/\((?!\?)/g)?.length ?? 0, this.#settings.map);
    return substitute(pattern, replacement, flags.replace(/i/gi, ""));
  }

  #action(instruction: Instruction): void {
    const { letter, args } = instruction;
    const [arg = ""] = args;
    const mapped = (text: string): string => Array.from(text, this.#settings.map).join("");
    const dropLine = substitute("\\A[^\\x{a}]*\\x{a}", "");
    if (letter === "s") this.#add(this.#substitute(instruction));
    else if (letter === "y")
      this.#add(
        ["y", ...args.map((set) => mapped(set.replaceAll("\\n", "\n")).replaceAll("\n", "\\n")), ""].join(DELIMITER),
      );
    else if (letter === ":") this.#add(`:user${arg}`);
    else if ("btT".includes(letter)) this.#add(`${letter} ${arg ? `user${arg}` : "end"}`);
    else if (letter === "a")
      this.#add(
        `a\\\n${mapped(arg)
          .replaceAll("\\", BACKSLASH)
          .replace(/[\n\t\r ]/g, (char) => (char === " " ? "\\ " : JSON.stringify(char).slice(1, -1)))}`,
      );
    else if (letter === "i" || letter === "c") {
      for (const line of mapped(arg).split("\n"))
        this.#unnoticed(substitute("\\A", literalReplacement(`${line}\n`)), "P", dropLine);
      if (letter === "c") this.#add("d");
    } else if (letter === "H") this.#add("x", "G", "x");
    else if (letter === "D") {
      this.#add("/\\x{a}/!d", dropLine, "t top");
    } else if (letter === "n") this.#add(...(this.#printsItself ? ["p"] : []), "n");
    else if (letter === "N") this.#add("$b end", "N");
    else if (letter === "q" || letter === "Q") {
      if (Number(arg) > 0) this.#add(`w ${EXIT_FILE}${arg}`);
      this.#add(...(letter === "q" && this.#printsItself ? ["p"] : []), letter);
    } else if (letter === "w" && arg === "/dev/stdout") this.#add("p");
    else this.#add(`${letter} ${arg}`);
  }
}

/** just-bash drops the exit code of `q`, so a write to this name reports it. */
export const EXIT_FILE = "/dev/exit/";
/** Stands for a backslash in the text of `a`, which just-bash would unescape once more. */
export const BACKSLASH = "\u{10e712}";

/** Whether a later instruction would see text whose case has not been changed yet. */
export function looksAtChangedCase(instructions: Instruction[]): boolean {
  const first = instructions.findIndex(({ letter, args }) => letter === "s" && changesCase(args[1] ?? ""));
  const looks = ({ letter, from, to }: Instruction): boolean =>
    "sytTbDwWl".includes(letter) || from?.kind === "pattern" || to?.kind === "pattern";
  return first >= 0 && instructions.slice(first + 1).some(looks);
}
