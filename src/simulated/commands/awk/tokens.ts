import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";
import { characterOf } from "./characters.ts";
import { constantValue } from "./values.ts";

export interface Token {
  kind: string;
  text: Bytes;
}

/** The least and the most arguments of each built-in function. */
export const ARITIES: ReadonlyMap<string, [least: number, most: number]> = new Map(
  Object.entries<[number, number]>({
    "rand systime": [0, 0],
    "length srand fflush": [0, 1],
    strftime: [0, 3],
    "tolower toupper int sqrt exp log sin cos system compl strtonum isarray": [1, 1],
    "close mktime typeof": [1, 2],
    "asort asorti": [1, 3],
    sprintf: [1, Infinity],
    "index atan2 lshift rshift": [2, 2],
    "substr sub gsub match": [2, 3],
    "split patsplit": [2, 4],
    "and or xor": [2, Infinity],
    gensub: [3, 4],
  }).flatMap(([names, arity]) => names.split(" ").map((name) => [name, arity] as const)),
);

const KEYWORDS =
  /^(?:BEGIN(?:FILE)?|END(?:FILE)?|func(?:tion)?|if|else|while|for|do|switch|case|default|break|continue|next(?:file)?|exit|return|delete|in|getline|printf?)$/;
const LACKING = /^(?:SYMTAB|FUNCTAB|mkbool|dcn?gettext|bindtextdomain|@(?:include|load|namespace))$/;
const TOKEN =
  /(?:[ \t\r]|\\\r?\n|#[^\n]*)*(?:("(?:\\[\s\S]|[^"\\\n])*")|(0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)|(@?[a-z_]\w*)|(\+\+|--|&&|\|[|&]|>>|!~|@\/|\*\*=?|[-+*/%^<>!=]=|[\s\S])|$)/iy;
const REGEX = /((?:\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\\n])*\]|\\[\s\S]|[^/\\\n[])*)\//y;
const ENDS_OPERAND = ["number", "string", "regex", "name", "builtin", "getline", ")", "]", "++", "--"];
const CONTINUES = [",", "{", "&&", "||", "?", ":", "do", "else"];
const ESCAPE = /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|u([\da-fA-F]{1,8})|([\s\S]))/g;
const CONTROLS: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v", "\n": "" };

export function isReserved(name: string): boolean {
  return KEYWORDS.test(name) || ARITIES.has(name);
}

/** The text that a string constant, or the value of `-v`, stands for. */
export function stringValue(source: Bytes, warn: (message: string) => void): Bytes {
  return source.replace(ESCAPE, (_, octal?: string, hex?: string, wide?: string, char = "") => {
    if (octal) return String.fromCharCode(Number.parseInt(octal, 8) & 255);
    if (hex) return String.fromCharCode(Number.parseInt(hex, 16));
    if (wide) return characterOf(Number.parseInt(wide, 16)) ?? "?";
    if (!(char in CONTROLS) && !'\\"'.includes(char))
      warn(`escape sequence \`\\${bytesToText(char)}' treated as plain \`${bytesToText(char)}'`);
    return CONTROLS[char] ?? char;
  });
}

function kindOfWord(word: string, following: string | undefined): string {
  if (LACKING.test(word)) throw new Refusal(`gawk's ${word}`);
  if (KEYWORDS.test(word)) return word === "func" ? "function" : word;
  if (ARITIES.has(word)) return "builtin";
  if (word.startsWith("@")) return "indirect";
  return following === "(" ? "call" : "name";
}

export function tokensOf(source: Bytes, warn: (message: string) => void): Token[] {
  const tokens: Token[] = [];
  /** For each open parenthesis, whether it holds a statement's condition, after which a slash begins a pattern. */
  const conditions: boolean[] = [];
  let afterCondition = false;
  for (let at = 0; at < source.length; ) {
    TOKEN.lastIndex = at;
    const [, string, number, word, symbol] = TOKEN.exec(source) ?? [];
    at = TOKEN.lastIndex;
    const last = tokens.at(-1)?.kind ?? "";
    if (string) tokens.push({ kind: "string", text: stringValue(string.slice(1, -1), warn) });
    else if (number) tokens.push({ kind: "number", text: String(constantValue(number)) });
    else if (word && source.startsWith("::", at)) throw new Refusal("a namespace");
    else if (word) tokens.push({ kind: kindOfWord(word, source[at]), text: word });
    else if (symbol === "@/" || (symbol?.startsWith("/") && (afterCondition || !ENDS_OPERAND.includes(last)))) {
      REGEX.lastIndex = symbol === "/=" ? at - 1 : at;
      const [, text] = REGEX.exec(source) ?? [];
      if (text === undefined) throw new SyntaxError("unterminated regexp");
      tokens.push({ kind: symbol === "@/" ? "typed regex" : "regex", text: text.replaceAll("\\\n", "") });
      at = REGEX.lastIndex;
    } else if (symbol && !(symbol === "\n" && CONTINUES.includes(last)))
      tokens.push({ kind: symbol.replace("**", "^"), text: symbol });
    if (symbol === "(") conditions.push(["if", "while", "for"].includes(last));
    afterCondition = symbol === ")" && conditions.pop() === true;
  }
  return tokens;
}
