import { logCaught } from "../debug.ts";
import { escapeCharacter, RAW_BYTE } from "./characters.ts";
import { anyOf } from "./literals.ts";
import { type Assertion, caselessClass, type Dialect, namedClass, type Pattern, PatternError } from "./pattern.ts";

/** The most that GNU grep allows in `{n,m}`. */
const MAX_REPEAT = 32_767;
const MAX_NESTING = 500;

const CLASS_ESCAPES: Record<string, string> = { w: "word", s: "space", d: "digit", h: "blank" };
const CONTROLS: Record<string, string> = { t: "\t", r: "\r", n: "\n", f: "\f", v: "\v", a: "\x07", e: "\x1b" };
const BOUNDARIES: Record<string, Assertion> = { b: "boundary", B: "no-boundary" };
const GNU_ANCHORS: Record<string, Assertion> = {
  "<": "word-start",
  ">": "word-end",
  "`": "text-start",
  "'": "text-end",
};
const PERL_ANCHORS: Record<string, Assertion> = { A: "text-start", z: "text-end", Z: "text-end" };
const RUST_ANCHORS: Record<string, Assertion> = { ...PERL_ANCHORS, "<": "word-start", ">": "word-end" };
/** Perl's escapes that hold in every dialect. GNU leaves all but `\w` and `\s` unspecified, and people type them. */
const SHARED_ESCAPES = /[wWsSdDtr]|x[\da-fA-F]{2}|[xpP]\{|p[LN]/y;

/** Reads patterns, any one of which may match. `flags` are the letters of Perl's modifiers, `F` for fixed strings, and `B` if `\xff` is a byte. */
export function parsePatterns(texts: string[], dialect: Dialect, flags: string): Pattern {
  const isPlain = (text: string): boolean =>
    dialect === "fixed" || flags.includes("F") || !/[$()*+.?[\\^{|]/.test(text);
  if (texts.every(isPlain)) return anyOf(texts, flags.includes("i"));
  // Rust numbers groups across patterns.
  const groups: Groups = [];
  return {
    type: "choice",
    items: texts.map((text) => new Parser(text, dialect, flags, dialect === "rust" ? groups : []).parse()),
  };
}

/** The name of each group so far, if it has one. */
type Groups = (string | undefined)[];

class Parser {
  readonly #text: string;
  readonly #dialect: Dialect;
  readonly #basic: boolean;
  readonly #perl: boolean;
  readonly #groups: Groups;
  /** The letters of Perl's modifiers that are on. */
  #flags: string;
  #at = 0;
  #depth = 0;

  constructor(text: string, dialect: Dialect, flags: string, groups: Groups) {
    this.#groups = groups;
    this.#dialect = dialect;
    this.#basic = dialect === "basic";
    this.#perl = dialect === "perl" || dialect === "rust";
    this.#flags = flags;
    const quote = (whole: string, quoted?: string): string => quoted?.replace(/\W/gu, "\\$&") ?? whole;
    this.#text = this.#perl ? text.replace(/\\Q(.*?)(?:\\E|$)|\\./gs, quote) : text;
  }

  parse(): Pattern {
    return this.#choice();
  }

  #choice(): Pattern {
    const items = [this.#sequence()];
    while (this.#take(this.#operator("|"))) items.push(this.#sequence());
    return { type: "choice", items };
  }

  #sequence(): Pattern {
    const items: Pattern[] = [];
    while (!this.#atSequenceEnd()) {
      if (this.#flags.includes("x") && this.#match(/\s+|#.*/y)) continue;
      const item = items.at(-1);
      // With nothing before it to repeat, an operator is an ordinary character in the basic syntax.
      const leading = item === undefined || (item.type === "assertion" && item.value === "text-start");
      const bounds = this.#basic && leading ? undefined : this.#bounds();
      if (!bounds) items.push(this.#atom(item === undefined));
      else if (item) {
        const repeat: Pattern = { type: "repeat", item, ...bounds, lazy: this.#perl && this.#take("?") };
        items[items.length - 1] = this.#perl && this.#take("+") ? { type: "atomic", item: repeat } : repeat;
      } else if (this.#perl) throw new PatternError("quantifier does not follow a repeatable item");
    }
    return { type: "sequence", items };
  }

  #atSequenceEnd(): boolean {
    if (this.#at === this.#text.length || this.#sees(this.#operator("|"))) return true;
    return this.#depth > 0 && this.#sees(this.#operator(")"));
  }

  #bounds(): { min: number; max: number } | undefined {
    if (this.#take("*")) return { min: 0, max: Infinity };
    if (this.#take(this.#operator("+"))) return { min: 1, max: Infinity };
    if (this.#take(this.#operator("?"))) return { min: 0, max: 1 };
    const syntax = this.#basic ? /\\\{(\d*)(,?)(\d*)\\\}/y : this.#perl ? /\{(\d+)(,?)(\d*)\}/y : /\{(\d*)(,?)(\d*)\}/y;
    const interval = this.#match(syntax);
    if (!interval) {
      if (this.#basic && this.#sees("\\{")) throw new PatternError("Unmatched \\{");
      return undefined;
    }
    const [, low, comma, high] = interval;
    const min = Number(low);
    const max = comma ? Number(high || Infinity) : min;
    if ((!low && !comma) || min > max) throw new PatternError("Invalid content of \\{\\}");
    if (Math.max(min, Number(high)) > MAX_REPEAT) throw new PatternError("Regular expression too big");
    return { min, max };
  }

  #atom(first: boolean): Pattern {
    if (this.#take(this.#operator("("))) return this.#group();
    const edge = this.#match(/\[\[:([<>]):\]\]/y)?.[1];
    if (edge) return { type: "assertion", value: GNU_ANCHORS[edge] as Assertion };
    const value = this.#next();
    if (value === ".") return this.#class(this.#perl && !this.#flags.includes("s") ? "[^\\n]" : "[^]");
    const whole = this.#flags.includes("m") ? "line" : "text";
    if (value === "[") return this.#bracket();
    if (value === "\\") return this.#escape();
    if (value === ")" && this.#perl) throw new PatternError("unmatched closing parenthesis");
    if (value === "^" && (first || !this.#basic)) return { type: "assertion", value: `${whole}-start` };
    if (value === "$" && (this.#atSequenceEnd() || !this.#basic)) return { type: "assertion", value: `${whole}-end` };
    return this.#character(value);
  }

  /** The extended syntax has Perl's `(?` too. GNU would drop the "?" with a warning, and look for what nobody meant. */
  #group(): Pattern {
    if (this.#basic || !this.#take("?")) return this.#capture(undefined);
    const name = this.#match(/P?[<'](\w+)[>']/y)?.[1];
    if (name) return this.#capture(name);
    const reference = this.#match(/P=(\w+)\)/y)?.[1];
    if (reference) return this.#backReference(reference);
    if (this.#take(">")) return { type: "atomic", item: this.#rest() };
    const look = this.#match(/(<?)([=!])/y);
    if (look) return { type: look[1] ? "behind" : "ahead", negated: look[2] === "!", item: this.#rest() };
    const [, on = "", off = "", end] =
      this.#match(/([imsx]*)(?:-([imsx]*))?([:)])|#[^)]*\)/y) ?? this.#unsupported("(?");
    const flags = [...(this.#flags + on)].filter((flag) => !off.includes(flag)).join("");
    if (end === ":") return this.#rest(flags);
    this.#flags = flags;
    return { type: "sequence", items: [] };
  }

  #capture(name: string | undefined): Pattern {
    return { type: "group", index: this.#groups.push(name), name, item: this.#rest() };
  }

  /** What a group holds, up to its closing parenthesis. */
  #rest(flags = this.#flags): Pattern {
    if (++this.#depth > MAX_NESTING) throw new PatternError("Regular expression too big");
    const outer = this.#flags;
    this.#flags = flags;
    const item = this.#choice();
    if (!this.#take(this.#operator(")"))) throw new PatternError("Unmatched ( or \\(");
    this.#flags = outer;
    this.#depth--;
    return item;
  }

  #escape(): Pattern {
    const reference = this.#match(this.#perl ? /([1-9]\d?)(?!\d)|g(\d+)|[gk][{<'](-?\w+)[}>']/y : /([1-9])/y);
    if (reference) return this.#backReference(reference.slice(1).join(""));
    if (this.#dialect === "rust" && this.#sees("b{"))
      throw new PatternError("\\b{...} is not supported; use \\< or \\>");
    const letter = this.#text[this.#at] ?? "";
    const anchor =
      BOUNDARIES[letter] ?? (this.#dialect === "rust" ? RUST_ANCHORS : this.#perl ? PERL_ANCHORS : GNU_ANCHORS)[letter];
    if (anchor && this.#next()) return { type: "assertion", value: anchor };
    if (this.#perl && this.#take("K")) return { type: "keep" };
    if (this.#basic && letter === ")") throw new PatternError("Unmatched ) or \\)");
    const members = this.#escapedClass();
    return members ? this.#class(members) : this.#character(this.#escapedCharacter());
  }

  #backReference(name: string): Pattern {
    const count = this.#groups.length;
    const number = name.startsWith("-") ? count + 1 + Number(name) : Number(name);
    const index = Number.isNaN(number) ? this.#groups.indexOf(name) + 1 : number;
    if (index < 1 || index > count) throw new PatternError("Invalid back reference");
    return { type: "back-reference", index, fold: this.#flags.includes("i") };
  }

  #escapedClass(): string | undefined {
    const [, letter = "", braced, single] =
      (this.#isPerlEscape() && this.#match(/([wsdh]|p(?=[{A-Z]))(?:(?<=p)(?:\{(.*?)\}|(.)))?/iy)) || [];
    if (!letter) return undefined;
    const name = CLASS_ESCAPES[letter.toLowerCase()];
    const members = name ? namedClass(name, this.#dialect) : unicodeProperty(braced ?? single ?? "");
    return letter < "a" ? `[^${members}]` : members;
  }

  #escapedCharacter(): string {
    if (this.#at === this.#text.length) throw new PatternError("Trailing backslash");
    if (!this.#isPerlEscape()) return this.#next();
    const [, hex, octal] = this.#match(/x(\{(?:10|0*[\da-f]?)[\da-f]{1,4}\}|[\da-f]{1,2})|([0-7]{1,3})/iy) ?? [];
    const code = hex ? Number.parseInt(hex.replace("{", ""), 16) : Number.parseInt(octal ?? "", 8);
    if (code >= 0) return String.fromCodePoint(code + (this.#flags.includes("B") && code >> 7 === 1 ? RAW_BYTE : 0));
    if (/[a-z\d]/i.test(this.#text[this.#at] as string) && !CONTROLS[this.#text[this.#at] as string])
      this.#unsupported("\\");
    const value = this.#next();
    return CONTROLS[value] ?? value;
  }

  #isPerlEscape(): boolean {
    SHARED_ESCAPES.lastIndex = this.#at;
    return this.#perl || SHARED_ESCAPES.test(this.#text);
  }

  #bracket(): Pattern {
    if (this.#match(/:[a-z]+:\]/y)) throw new PatternError("character class syntax is [[:space:]], not [:space:]");
    const negation = this.#take("^") ? "^" : "";
    let members = "";
    do members += this.#member();
    while (!this.#take("]"));
    return this.#class(`[${negation}${members}]`);
  }

  #member(): string {
    const [, negation, given] = this.#match(/\[:(\^?)(.*?):\]/y) ?? [];
    if (given !== undefined) {
      const name = this.#flags.includes("i") && this.#dialect !== "rust" ? caselessClass(given) : given;
      return `[${negation}${namedClass(name, this.#perl ? "perl" : this.#dialect)}]`;
    }
    if (this.#dialect === "rust" && this.#match(/\[|&&|--(?!\])|~~/y)) {
      throw new PatternError("classes within classes are not supported; for the character itself write \\[");
    }
    if (this.#perl && this.#match(/\\(?=[wsdhp])/iy)) return this.#escapedClass() ?? this.#unsupported("\\");
    const low = this.#bracketCharacter();
    if (!this.#match(/-(?!\])/y)) return escapeCharacter(low);
    const high = this.#bracketCharacter();
    if (Number(low.codePointAt(0)) > Number(high.codePointAt(0))) throw new PatternError("Invalid range end");
    return `${escapeCharacter(low)}-${escapeCharacter(high)}`;
  }

  #bracketCharacter(): string {
    if (this.#perl && this.#take("\\")) return this.#take("b") ? "\b" : this.#escapedCharacter();
    const value = this.#match(/\[([.=])(.)\1\]/uy)?.[2] ?? this.#next();
    if (value === "") throw new PatternError("Unmatched [, [^, [:, [., or [=");
    return value;
  }

  #character(value: string): Pattern {
    return { type: "character", value, fold: this.#flags.includes("i") };
  }

  #class(source: string): Pattern {
    return { type: "class", source, fold: this.#flags.includes("i") };
  }

  #unsupported(start: string): never {
    throw new PatternError(`${start}${this.#next()} is not supported`);
  }

  #operator(symbol: string): string {
    return this.#basic ? `\\${symbol}` : symbol;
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
    return this.#match(/./suy)?.[0] ?? "";
  }
}

/** A general category such as `Lu`, or a script such as `Greek`. */
function unicodeProperty(name: string): string {
  for (const source of /^[\w=]+$/.test(name) ? [`\\p{${name}}`, `\\p{Script=${name}}`] : []) {
    try {
      return new RegExp(source, "v").source;
    } catch (error) {
      logCaught(error);
    }
  }
  throw new PatternError(`unknown property after \\P or \\p: ${name}`);
}
