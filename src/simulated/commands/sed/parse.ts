import { logCaught } from "../../../debug.ts";
import { PatternError } from "../../../regex/pattern.ts";
import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";
import { ByteRegex, charactersOf } from "../posix-regex.ts";
import { unescapePattern, unescapeText } from "./escapes.ts";
import { type Address, Fatal, Instruction, type Settings, type Substitution } from "./instruction.ts";
import { Replacement, translator } from "./replacement.ts";

const BLANKS = /[ \t]*/y;
const BRACKET = /\[\^?\]?(?:\[([:.=])[^\n]*?\1\]|\[(?![:.=])|[^[\]\n])*\]/y;

/** One `-e`, or the `file` of one `-f`. */
export interface ScriptPart {
  text: Bytes;
  file?: string;
}

/** Turns a script into instructions, by GNU sed's rules and with its messages. */
export class SedParser {
  readonly #parts: ScriptPart[];
  readonly #script: Bytes;
  readonly #partEnds = new Set<number>();
  readonly #settings: Settings;
  readonly #program: Instruction[] = [];
  readonly #blocks: Instruction[] = [];
  readonly #labels = new Map<Bytes, number>();
  #at = 0;

  constructor(parts: ScriptPart[], settings: Settings) {
    this.#parts = parts;
    this.#script = parts.map(({ text }) => text).join("\n");
    this.#settings = settings;
    let start = 0;
    for (const { text } of parts) {
      this.#partEnds.add(start + text.length);
      start += text.length + 1;
    }
  }

  parse(): Instruction[] {
    const program = this.#program;
    for (this.#take(/[\t-\r ;]*/y); this.#at < this.#script.length; this.#take(/[\t-\r ;]*/y)) {
      const instruction = this.#head();
      this.#arguments(instruction);
      if (!"#:}v".includes(instruction.letter)) program.push(instruction);
    }
    if (this.#blocks.length > 0) this.#fail("unmatched `{'", 0);
    for (const jump of program.filter(({ letter }) => "btT".includes(letter))) {
      jump.number = jump.text ? (this.#labels.get(jump.text) ?? -1) : program.length;
      if (jump.number < 0) throw new Fatal(`can't find label for jump to \`${bytesToText(jump.text)}'`);
    }
    return program;
  }

  /** The addresses and the letter. */
  #head(): Instruction {
    const instruction = new Instruction();
    const from = this.#address();
    if (from?.kind === "plus" || from?.kind === "multiple") this.#fail("invalid usage of +N or ~N as first address");
    const to =
      from && this.#take(/[ \t]*,[ \t]*/y)
        ? (this.#address() ?? this.#fail("unexpected `,'", this.#at + 1))
        : undefined;
    instruction.negated = this.#take(/[ \t]*(?:![ \t]*)?/y).includes("!");
    const letter = this.#take(/./sy);
    const isFromZero = from?.kind === "line" && from.line === 0;
    if (isFromZero && (to ? to.kind !== "pattern" : letter !== "r")) this.#fail("invalid usage of line address 0");
    if (letter === "") this.#fail("missing command");
    if (letter === "!") this.#fail("multiple `!'s");
    if (to && "qQ".includes(letter)) this.#fail("command only uses one address");
    if (from && letter === "#") this.#fail("comments don't accept any addresses");
    if (from && letter === ":") this.#fail(": doesn't want any addresses");
    const looksAhead = "nN".includes(letter) || from?.kind === "last" || to?.kind === "last";
    return Object.assign(instruction, { from, to, letter, looksAhead, prepends: isFromZero && !to });
  }

  #address(): Address | undefined {
    const address = (kind: Address["kind"], line = 0, step = 0, regex?: ByteRegex): Address => ({
      kind,
      line,
      step,
      regex,
    });
    if (this.#take(/\$/y)) return address("last");
    const line = this.#take(/\d+/y);
    const sign = this.#take(line ? /[ \t]*~[ \t]*/y : /[+~][ \t]*/y).trim();
    const step = sign ? Number(this.#take(/\d*/y)) : 0;
    if (line) return address(step > 0 ? "every" : "line", Number(line), step);
    if (sign) return address(sign === "+" ? "plus" : "multiple", 0, step);
    const opening = this.#take(/\/|\\.?/sy);
    if (!opening) return undefined;
    const source = this.#until(opening.slice(-1), true, "address regex");
    return address("pattern", 0, 0, this.#regex(source, this.#take(/(?:[ \t]*[IM])*/y)));
  }

  #arguments(instruction: Instruction): void {
    const { letter } = instruction;
    if (letter === "#") this.#take(/[^\n]*/y);
    else if (letter === "{") this.#blocks.push(instruction);
    else if (letter === "}") {
      const block = this.#blocks.pop() ?? this.#fail("unexpected `}'");
      if (instruction.from) this.#fail("`}' doesn't want any addresses");
      block.number = this.#program.length;
      this.#endOfCommand();
    } else if (letter === ":") this.#labels.set(this.#label() || this.#fail('":" lacks a label'), this.#program.length);
    else if ("btT".includes(letter)) instruction.text = this.#label();
    else if ("aice".includes(letter)) instruction.text = this.#text(letter);
    else if ("rRwW".includes(letter)) instruction.file = this.#fileName();
    else if (letter === "s") instruction.substitution = this.#substitution(instruction);
    else if (letter === "y") instruction.translate = this.#translation();
    else if (letter === "v") {
      if (this.#label().localeCompare("4.9", "en", { numeric: true }) > 0) this.#fail("expected newer version of sed");
    } else if ("qQl".includes(letter)) {
      instruction.number = Number(this.#take(/[ \t]*\d+/y) || -1);
      this.#endOfCommand();
    } else if ("=dDFgGhHnNpPxz".includes(letter)) this.#endOfCommand();
    else this.#fail(`unknown command: \`${bytesToText(letter)}'`);
  }

  #endOfCommand(message = "extra characters after command"): void {
    this.#take(BLANKS);
    if (this.#take(/[^;\n}#]/y)) this.#fail(message);
  }

  #label(): Bytes {
    this.#take(BLANKS);
    return this.#take(/[^\t-\r ;}#]*/y);
  }

  #fileName(): string {
    this.#checkSandbox();
    this.#take(BLANKS);
    return bytesToText(this.#take(/[^\n]*/y)) || this.#fail("missing filename in r/R/w/W commands");
  }

  #checkSandbox(): void {
    if (this.#settings.sandbox) this.#fail("e/r/w commands disabled in sandbox mode");
  }

  #text(letter: string): Bytes {
    if (letter === "e") this.#checkSandbox();
    this.#take(BLANKS);
    if (letter === "e" && !this.#take(/[^\n]/y, false)) return "";
    if (this.#partEnds.has(this.#at)) this.#fail("expected \\ after `a', `c' or `i'");
    const opening = this.#take(/\\.?/sy);
    if (opening === "\\") return "";
    const text = opening.slice(1).replace("\n", "") + this.#take(/(?:[^\\\n]+|\\.)*/sy);
    this.#take(/\\/y);
    return unescapeText(`${text}\n`);
  }

  #substitution(instruction: Instruction): Substitution {
    const [source, given] = this.#halves("s");
    let flags = "";
    let occurrence = 0;
    for (let flag = this.#flag(); flag; flag = this.#flag()) {
      if (/\d/.test(flag)) {
        if (occurrence > 0) this.#fail("multiple number options to `s' command");
        occurrence = Number(flag) || this.#fail("number option to `s' command may not be zero");
      } else if ("gp".includes(flag) && flags.includes(flag)) this.#fail(`multiple \`${flag}' options to \`s' command`);
      flags += flag;
    }
    if (this.#take(/w/y)) instruction.file = this.#fileName();
    else if (!this.#take(/;|\r?\n/y)) this.#endOfCommand("unknown option to `s'");
    if (flags.includes("e")) this.#checkSandbox();
    const regex = this.#regex(source, flags);
    const replacement = new Replacement(given, this.#settings.singleBytes);
    if (regex && replacement.highestGroup > regex.groups)
      this.#fail(`invalid reference \\${replacement.highestGroup} on \`s' command's RHS`);
    const printsCommand = /p.*e/.test(flags);
    return {
      regex,
      replacement,
      occurrence: occurrence || 1,
      global: flags.includes("g"),
      prints: flags.includes("p") && !printsCommand,
      evaluates: flags.includes("e"),
      printsCommand,
    };
  }

  #flag(): string {
    this.#take(BLANKS);
    return this.#take(/[gpeiImM]|\d+/y);
  }

  #translation(): (text: Bytes) => Bytes {
    const { singleBytes } = this.#settings;
    const [from = [], to = []] = this.#halves("y").map((half) => charactersOf(unescapeText(half), singleBytes));
    if (from.length !== to.length) this.#fail("strings for `y' command are different lengths");
    this.#endOfCommand();
    return translator(from, to, singleBytes);
  }

  #halves(letter: string): [Bytes, Bytes] {
    const delimiter = this.#take(/./sy);
    if (delimiter >= "\x80" && !this.#settings.singleBytes)
      this.#fail("delimiter character is not a single-byte character");
    const what = `\`${letter}' command`;
    return [this.#until(delimiter, letter === "s", what), this.#until(delimiter, false, what)];
  }

  /** Up to the next delimiter, which a bracket expression may hold. */
  #until(delimiter: string, isPattern: boolean, what: string): Bytes {
    let text = "";
    while (!delimiter || this.#script[this.#at] !== delimiter) {
      const piece = this.#take(isPattern && this.#script[this.#at] === "[" ? BRACKET : /\\.|[^\n]/sy);
      if (!piece) this.#fail(`unterminated ${what}`, this.#at + this.#take(/[^\n]*/y).length);
      const isPlain = piece === "\\\n" || (piece === `\\${delimiter}` && (isPattern || delimiter !== "&"));
      text += isPlain ? piece.slice(1) : piece;
    }
    this.#at++;
    return text;
  }

  #regex(source: Bytes, flags: string): ByteRegex | undefined {
    const { extended, singleBytes, end } = this.#settings;
    const [fold, multiline] = [/i/i.test(flags), /m/i.test(flags)];
    if (source === "") return fold || multiline ? this.#fail("cannot specify modifiers on empty regexp") : undefined;
    try {
      const syntax = extended ? "extended" : "basic";
      return new ByteRegex(unescapePattern(source), { syntax, fold, multiline, singleBytes, lineEnd: end });
    } catch (error) {
      logCaught(error);
      if (!(error instanceof PatternError)) throw error;
      if (error.message.startsWith("character class syntax")) throw new Fatal(error.message);
      return this.#fail(error.message);
    }
  }

  #take(pattern: RegExp, advances = true): string {
    pattern.lastIndex = this.#at;
    const found = pattern.exec(this.#script)?.[0] ?? "";
    if (advances) this.#at += found.length;
    return found;
  }

  #fail(message: string, position: number = this.#at): never {
    let at = position;
    let expressions = 0;
    let place = "";
    for (const { text, file } of this.#parts) {
      if (at < 0) break;
      place = file
        ? `file ${file} line ${text.slice(0, at).split("\n").length}`
        : `-e expression #${++expressions}, char ${Math.min(at, text.length)}`;
      at -= text.length + 1;
    }
    throw new Error(`${place}: ${message}`);
  }
}
