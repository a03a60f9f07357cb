import { characterIn, widthOf } from "../../regex/characters.ts";
import { PatternError } from "../../regex/pattern.ts";
import { type PosixOptions, PosixParser } from "../../regex/posix-parser.ts";
import { Searcher } from "../../regex/searcher.ts";
import { Refusal } from "../workarounds/notices.ts";
import { type Bytes, byteAsText, bytesToText, textToBytes } from "../workarounds/raw-bytes.ts";
import type { Call } from "./call.ts";

/** Whether the command runs in the C locale, where each byte is a character. */
export function hasSingleBytes({ context }: Call): boolean {
  const { LC_ALL, LC_CTYPE, LANG } = context.exportedEnv ?? {};
  return ["C", "POSIX"].includes(LC_ALL || LC_CTYPE || LANG || "");
}

export function charactersOf(text: Bytes, singleBytes: boolean): Bytes[] {
  const characters: Bytes[] = [];
  for (let at = 0; at < text.length; ) {
    const start = at;
    at += singleBytes ? 1 : widthOf(characterIn(text, at));
    characters.push(text.slice(start, at));
  }
  return characters;
}

/** A POSIX pattern with GNU's additions. Of the matches that start leftmost it finds the longest. */
export class ByteRegex {
  /** How many groups it has. */
  readonly groups: number;
  readonly #searcher: Searcher;

  /** Throws a `PatternError` in GNU's words if `source` is malformed. */
  constructor(source: Bytes, options: PosixOptions) {
    const parser = new PosixParser(source, options);
    const pattern = parser.parse();
    this.groups = parser.groups;
    this.#searcher = new Searcher(pattern, parser.groups, options);
  }

  test(text: Bytes): boolean {
    return this.#search(text, 0, true);
  }

  /** The start and end of the match, and then of each group, or -1. `^` holds only at 0, whatever `from` is. */
  exec(text: Bytes, from = 0): Int32Array | undefined {
    return this.find(text, from)?.slice();
  }

  /** As `exec` and quicker, but the next search overwrites the answer. */
  find(text: Bytes, from = 0): Int32Array | undefined {
    return this.#search(text, from, false) ? this.#searcher.found : undefined;
  }

  #search(text: Bytes, from: number, anyMatch: boolean): boolean {
    try {
      return this.#searcher.search(text, from, anyMatch);
    } catch (error) {
      throw error instanceof PatternError ? new Refusal(error.message, "simplify the pattern") : error;
    }
  }
}

export const CLASSES: Record<string, string> = {
  alnum: "a-zA-Z0-9",
  alpha: "a-zA-Z",
  blank: " \\t",
  cntrl: "\\x00-\\x1f\\x7f",
  digit: "0-9",
  graph: "\\x21-\\x7e",
  lower: "a-z",
  print: "\\x20-\\x7e",
  punct: "\\x21-\\x2f\\x3a-\\x40\\x5b-\\x60\\x7b-\\x7e",
  space: "\\x09-\\x0d ",
  upper: "A-Z",
  xdigit: "0-9A-Fa-f",
};

/** What a class holds beyond ASCII in a UTF-8 locale. */
const WIDE = "\\x{a0}-\\x{d7ff}\\x{e000}-\\x{fffd}\\x{10000}-\\x{effff}";
const BEYOND_ASCII: Record<string, string> = {
  alnum: "\\pL",
  alpha: "\\pL",
  lower: "\\p{Ll}",
  upper: "\\p{Lu}",
  print: WIDE,
  graph: WIDE,
};
const SHORTHANDS: Record<string, string> = {
  w: "[\\pL0-9_]",
  W: "[^\\pL0-9_]",
  s: "[\\x09-\\x0d ]",
  S: "[^\\x09-\\x0d ]",
  B: "\\B",
  "<": "\\b",
  ">": "\\b",
  "`": "\\A",
  "'": "\\z",
};
const CONTROLS: Record<string, string> = { a: "\x07", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

const BRACKET = /\[(\^?)(\]?(?:\[:\w+:\]|[^\]])*)\]/uy;
const AWK_BRACKET = /\[(\^?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]/suy;
const CODES = /(?:\\(?:x[\da-fA-F]{1,2}|o[0-7]{1,3}|d\d{1,3}))+/y;
const AWK_CODES = /(?:\\(?:x[\da-fA-F]{1,2}|[0-7]{1,3}))+/y;

export interface Dialect {
  /** emacs is `find`'s: as basic, but with a bare `+` and `?`. */
  syntax: "basic" | "extended" | "emacs" | "awk";
  /** Applied to each character that stands for itself. */
  map?: (char: string) => string;
}

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** The text that a run of escapes such as `\xc3\xa9` spells. */
export function spelt(codes: string): string {
  const value = (code: string): number =>
    Number.parseInt(code.replace(/^[xod]/, ""), { x: 16, d: 10 }[code[0] ?? ""] ?? 8) & 255;
  return bytesToText(
    textToBytes(
      codes
        .split("\\")
        .slice(1)
        .map((code) => byteAsText(value(code)))
        .join(""),
    ),
  );
}

/** `char` escaped so that it is literal anywhere in a pattern, and is no delimiter to sed's or awk's parser. */
export function literally(char: string): string {
  return /\w/.test(char) ? char : `\\x{${char.codePointAt(0)?.toString(16)}}`;
}

function bracket(negation: string, body: string, { syntax, map = (char) => char }: Dialect): string {
  const escapes =
    syntax === "awk" ? String.raw`\\x[\da-fA-F]{1,2}|\\[0-7]{1,3}|\\.` : String.raw`\\x[\da-fA-F]{2}|\\[afnrtv]`;
  const items = body.match(new RegExp(String.raw`\[:\w+:\]|${escapes}|.`, "gsu")) ?? [];
  const translated = items.map((item, at) => {
    const name = /^\[:(\w+):\]$/.exec(item)?.[1];
    if (name && !Object.hasOwn(CLASSES, name)) throw new Error("invalid character class name");
    if (name) return CLASSES[name] + (BEYOND_ASCII[name] ?? "");
    if (item === "-" && at > 0 && at < items.length - 1 && !items[at - 1]?.startsWith("[:")) return item;
    if (/^\\[x0-7]./.test(item)) return literally(spelt(item));
    return literally(map(/^\\./s.test(item) ? (CONTROLS[item.slice(1)] ?? item.slice(1)) : item));
  });
  const bounds = items.flatMap((item, at) =>
    translated[at] === "-" && item === "-" ? [[items[at - 1], items[at + 1]]] : [],
  );
  if (bounds.some(([from = "", to = ""]) => from.length === 1 && to.length === 1 && from > to))
    throw new Error("Invalid range end");
  return `[${negation}${translated.join("")}]`;
}

/** POSIX takes the longest alternative that matches, and RE2 the first. For plain words, sorting makes them agree. */
function longestFirst(pieces: string[]): string {
  const source = pieces.join("");
  if (!pieces.includes("|") || !pieces.every((piece) => /^(?:[\w|]|\\x\{\w+\})$/.test(piece))) return source;
  const size = (word: string): number => word.replace(/\\x\{\w+\}/g, "x").length;
  return source
    .split("|")
    .sort((a, b) => size(b) - size(a))
    .join("|");
}

/**
 * A POSIX pattern in the syntax of RE2, which just-bash's commands use. They pass patterns on half translated, and take
 * one that RE2 rejects for one that matches nothing.
 */
export function toRe2(pattern: string, dialect: Dialect): string {
  const { syntax, map = (char) => char } = dialect;
  const bare = syntax === "basic" ? "*" : syntax === "emacs" ? "*+?" : "*+?{()|";
  const groups: string[][] = [[]];
  for (let at = 0; at < pattern.length; ) {
    const pieces = groups.at(-1) as string[];
    const isFirst = pieces.length === 0 || pieces.at(-1) === "|";
    const codes = matchAt(syntax === "awk" ? AWK_CODES : CODES, pattern, at);
    const set = pattern[at] === "[" ? matchAt(syntax === "awk" ? AWK_BRACKET : BRACKET, pattern, at) : undefined;
    if (set === null) throw new Error("unterminated bracket expression");
    const token = (codes ?? set ?? matchAt(/\\?./suy, pattern, at))?.[0] ?? "";
    at += token.length;
    const isEscaped = token.startsWith("\\") && token.length > 1;
    const char = isEscaped ? token.slice(1) : token;
    const isOperator = char.length === 1 && "*+?{()|".includes(char) && bare.includes(char) !== isEscaped;
    const interval = isOperator && char === "{" ? matchAt(/(\d*)(,\d*)?\\?\}/y, pattern, at) : undefined;
    if (interval) at += interval[0].length;

    if (codes) pieces.push(...Array.from(spelt(token), (one) => literally(map(one))));
    else if (set) pieces.push(bracket(set[1] ?? "", set[2] ?? "", dialect));
    else if (isOperator && char === "(") groups.push([]);
    else if (isOperator && char === ")") {
      if (groups.length === 1) throw new Error("Unmatched ) or \\)");
      groups.pop();
      groups.at(-1)?.push(`(${longestFirst(pieces)})`);
    } else if (isOperator && char === "|") pieces.push("|");
    else if (isOperator && !isFirst && pieces.at(-1) !== "\\A" && (interval || char !== "{")) {
      const repeat = interval ? `{${interval[1] || 0}${interval[2] ?? ""}}` : char;
      if (/\d{4}/.test(repeat)) throw new Refusal("a repeat count over 999");
      const last = pieces.pop() ?? "";
      pieces.push(
        /(?:[*+?]|\{\d+,?\d*\})$/.test(last.replace(/\\x\{\w+\}$/, "x")) ? `(?:${last})${repeat}` : last + repeat,
      );
    } else if (isOperator && syntax !== "awk" && bare.length > 3 && char !== "*")
      throw new Error("Invalid preceding regular expression");
    else if (token === "^" && (isFirst || bare.length > 3)) pieces.push("\\A");
    else if (token === "$" && (bare.length > 3 || /^(?:$|\\[)|])/.test(pattern.slice(at)))) pieces.push("\\z");
    else if (token === ".") pieces.push("(?s:.)");
    else if (!isEscaped) pieces.push(literally(map(char)));
    else if (/[1-9]/.test(char)) throw new Refusal("a back-reference in a pattern");
    else if (char === (syntax === "awk" ? "y" : "b")) pieces.push("\\b");
    else pieces.push(SHORTHANDS[char] ?? literally(map(CONTROLS[char] ?? char)));
  }
  if (groups.length > 1) throw new Error("Unmatched ( or \\(");
  return longestFirst(groups[0] as string[]);
}
