import { characterIn, escapeCharacter, INVALID, RAW_BYTE, widthOf } from "./characters.ts";
import { type Assertion, caselessClass, namedClass, type Pattern, PatternError } from "./pattern.ts";

const MAX_REPEAT = 32_767;
const MAX_NESTING = 500;

const ANCHORS: Record<string, Assertion> = {
  "<": "word-start",
  ">": "word-end",
  "`": "text-start",
  "'": "text-end",
  B: "no-boundary",
};
const AWK_CONTROLS: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

const SPACE = namedClass("space", "extended");
const GRAPH = `[${namedClass("print", "extended")}--${SPACE}]`;
/** Where GNU's library goes its own way beyond ASCII. To it, a no-break space is punctuation. */
const GLIBC_CLASSES = new Map([
  ["alpha", `[${namedClass("alnum", "extended")}--[0-9]]`],
  ["blank", `[${namedClass("blank", "extended")}&&${SPACE}]`],
  ["graph", GRAPH],
  ["punct", `[${GRAPH}--${namedClass("alnum", "extended")}]`],
]);

export interface PosixOptions {
  /** `awk` is gawk's. `emacs` is find's: as `basic`, but with a bare `+` and `?`, and no counts. */
  syntax: "basic" | "extended" | "awk" | "emacs";
  fold?: boolean;
  /** `^` and `$` hold at each line, and `.` takes no newline. */
  multiline?: boolean;
  /** What ends a line for `multiline`, if not a newline. */
  lineEnd?: string;
  /** Each byte is a character, as in the C locale. */
  singleBytes?: boolean;
}

/** gawk turns these escapes into bytes before it reads the pattern. */
function withAwkBytes(source: string): string {
  return source.replace(
    /\\(?:x([\da-fA-F]{1,2})|([0-7]{1,3})|u([\da-fA-F]{1,8})|(.))/gs,
    (whole, hex, octal, code, letter) => {
      if (letter) return AWK_CONTROLS[letter] ?? whole;
      const value = Number.parseInt(hex ?? octal ?? code, octal ? 8 : 16);
      if (!code) return String.fromCharCode(value & 255);
      return value > 0x10ffff ? "?" : Buffer.from(String.fromCodePoint(value)).toString("latin1");
    },
  );
}

/** Reads a pattern of bytes exactly as GNU's library does. The parser for searches forgives more, and knows Perl's. */
export class PosixParser {
  groups = 0;
  readonly #text: string;
  readonly #options: PosixOptions;
  readonly #extended: boolean;
  readonly #awk: boolean;
  /** The groups that a back-reference may name here. */
  #closed = new Set<number>();
  #at = 0;
  #depth = 0;

  constructor(source: string, options: PosixOptions) {
    this.#awk = options.syntax === "awk";
    this.#extended = this.#awk || options.syntax === "extended";
    this.#text = this.#awk ? withAwkBytes(source) : source;
    this.#options = options;
  }

  parse(): Pattern {
    const before = this.#closed;
    const items: Pattern[] = [];
    let after = before;
    do {
      this.#closed = new Set(before);
      items.push(this.#sequence());
      after = after.union(this.#closed);
    } while (this.#take(this.#operator("|")));
    this.#closed = after;
    return items.length === 1 ? (items[0] as Pattern) : { type: "choice", items };
  }

  #sequence(): Pattern {
    const items: Pattern[] = [];
    while (!this.#atSequenceEnd()) {
      const atom = this.#atom(items.length === 0);
      items.push(atom.type === "assertion" && !this.#awk ? atom : this.#repeated(atom));
    }
    return { type: "sequence", items };
  }

  #atSequenceEnd(): boolean {
    if (this.#at === this.#text.length || this.#sees(this.#operator("|"))) return true;
    return this.#depth > 0 && this.#sees(this.#operator(")"));
  }

  #repeated(atom: Pattern): Pattern {
    let item = atom;
    for (let bounds = this.#bounds(), count = 0; bounds; bounds = this.#bounds()) {
      if (++count > MAX_NESTING) throw new PatternError("Regular expression too big");
      item = { type: "repeat", item, ...bounds, lazy: this.#awk && this.#take("?") };
      if (this.#options.syntax === "basic" && (this.#sees("*") || this.#sees("\\{")))
        throw new PatternError("Invalid preceding regular expression");
    }
    return item;
  }

  #bounds(): { min: number; max: number } | undefined {
    if (this.#take("*")) return { min: 0, max: Infinity };
    if (this.#take(this.#operator("+"))) return { min: 1, max: Infinity };
    if (this.#take(this.#operator("?"))) return { min: 0, max: 1 };
    if (this.#awk && this.#sees("{}")) return undefined;
    if (this.#options.syntax === "emacs" || !this.#sees(this.#operator("{"))) return undefined;
    if (this.#awk && !/\d/.test(this.#text[this.#at + 1] ?? "")) return undefined;
    const interval = this.#match(this.#extended ? /\{(\d*)(,?)(\d*)\}/y : /\\\{(\d*)(,?)(\d*)\\\}/y);
    if (!interval && !this.#text.includes(this.#operator("}"), this.#at)) throw new PatternError("Unmatched \\{");
    const [, low, comma, high] = interval ?? [];
    const min = Number(low);
    const max = comma ? Number(high || Infinity) : min;
    if ((!low && !comma) || min > max) throw new PatternError("Invalid content of \\{\\}");
    if (Math.max(min, Number(high)) > MAX_REPEAT) throw new PatternError("Regular expression too big");
    return { min, max };
  }

  #atom(first: boolean): Pattern {
    const { syntax, multiline } = this.#options;
    if (this.#take(this.#operator("("))) return this.#group();
    if (!this.#awk && this.#sees(this.#operator(")"))) throw new PatternError("Unmatched ) or \\)");
    if (syntax === "extended" ? this.#match(/[*+?{]/y) : syntax === "basic" && this.#sees("\\{"))
      throw new PatternError("Invalid preceding regular expression");
    if (this.#awk && this.#match(/[*+?]|\{\d/y)) throw new PatternError("Invalid preceding regular expression");
    const value = this.#next();
    const whole = multiline ? "line" : "text";
    if (value === ".") return this.#class(multiline ? "[^\\n]" : "[^]");
    if (value === "[") return this.#bracket();
    if (value === "\\") return this.#escape();
    if (value === "^" && (first || this.#extended)) return { type: "assertion", value: `${whole}-start` };
    if (value === "$" && (this.#extended || this.#atSequenceEnd())) return { type: "assertion", value: `${whole}-end` };
    return { type: "character", value, fold: !!this.#options.fold };
  }

  #group(): Pattern {
    if (++this.#depth > MAX_NESTING) throw new PatternError("Regular expression too big");
    const index = ++this.groups;
    const item = this.parse();
    if (!this.#take(this.#operator(")"))) throw new PatternError("Unmatched ( or \\(");
    this.#depth--;
    this.#closed.add(index);
    return { type: "group", index, name: undefined, item };
  }

  #escape(): Pattern {
    const value = this.#next();
    const fold = !!this.#options.fold;
    if (value === "") throw new PatternError("Trailing backslash");
    if (!this.#awk && /[1-9]/.test(value)) {
      if (!this.#closed.has(Number(value))) throw new PatternError("Invalid back reference");
      return { type: "back-reference", index: Number(value), fold };
    }
    const anchor = value === (this.#awk ? "y" : "b") ? "boundary" : ANCHORS[value];
    if (anchor) return { type: "assertion", value: anchor };
    if (!"wWsS".includes(value)) return { type: "character", value, fold };
    const members = this.#named("wW".includes(value) ? "word" : "space");
    return this.#class(value < "a" ? `[^${members}]` : members);
  }

  #bracket(): Pattern {
    if (!this.#awk && this.#match(/:[a-z]+:\]/y))
      throw new PatternError("character class syntax is [[:space:]], not [:space:]");
    const negation = this.#take("^") ? (this.#options.multiline ? "^\\n" : "^") : "";
    if (this.#at === this.#text.length) throw new PatternError("Invalid regular expression");
    let members = "";
    do members += this.#member();
    while (!this.#take("]"));
    return this.#class(`[${negation}${members}]`);
  }

  #member(): string {
    const name = this.#match(/\[:(.*?):\]/sy)?.[1];
    if (name === "word" || name === "ascii") throw new PatternError("Invalid character class name");
    let members = name === undefined ? "" : this.#named(name);
    if (name === undefined) {
      const low = this.#bracketCharacter();
      if (!this.#match(/-(?!\])/y)) return escapeCharacter(low);
      if (this.#sees("[:")) throw new PatternError("Invalid range end");
      const [from, to] = [this.#rangeEnd(low), this.#rangeEnd(this.#bracketCharacter())];
      if (from > to) throw new PatternError("Invalid range end");
      members = `\\u{${from.toString(16)}}-\\u{${to.toString(16)}}`;
    }
    if (!(this.#awk && name) && this.#match(/-(?!\])/y)) throw new PatternError("Invalid range end");
    return members;
  }

  /** Among characters, GNU takes a lone byte for the one with its number, but gawk rejects it. */
  #rangeEnd(value: string): number {
    const codePoint = value.codePointAt(0) as number;
    if (value.isWellFormed() || this.#options.singleBytes) return codePoint;
    if (this.#awk) throw new PatternError("Invalid range end");
    return codePoint - RAW_BYTE;
  }

  #bracketCharacter(): string {
    const kind = this.#match(/\[([.=:])/y)?.[1];
    const value = (this.#awk && !kind && this.#take("\\") && this.#next()) || this.#next();
    if (value === "" || (kind && !this.#text.includes(`${kind}]`, this.#at)))
      throw new PatternError("Unmatched [, [^, [:, [., or [=");
    if (kind && !this.#take(`${kind}]`)) throw new PatternError("Invalid collation character");
    return value;
  }

  #named(given: string): string {
    const name = this.#options.fold && this.#options.syntax !== "awk" ? caselessClass(given) : given;
    if (this.#options.singleBytes) return namedClass(name, "perl");
    return GLIBC_CLASSES.get(name) ?? namedClass(name, "extended");
  }

  #class(source: string): Pattern {
    return { type: "class", source, fold: !!this.#options.fold };
  }

  #operator(symbol: string): string {
    return this.#extended || (this.#options.syntax === "emacs" && "+?".includes(symbol)) ? symbol : `\\${symbol}`;
  }

  #sees(text: string): boolean {
    return this.#text.startsWith(text, this.#at);
  }

  #take(text: string): boolean {
    const seen = this.#sees(text);
    if (seen) this.#at += text.length;
    return seen;
  }

  #match(sticky: RegExp): RegExpExecArray | null {
    sticky.lastIndex = this.#at;
    const found = sticky.exec(this.#text);
    if (found) this.#at = sticky.lastIndex;
    return found;
  }

  #next(): string {
    if (this.#at === this.#text.length) return "";
    const byte = this.#text.charCodeAt(this.#at);
    const codePoint = this.#options.singleBytes && byte >= 0x80 ? INVALID : characterIn(this.#text, this.#at);
    this.#at += widthOf(codePoint);
    return String.fromCodePoint(codePoint === INVALID ? RAW_BYTE + byte : codePoint);
  }
}
