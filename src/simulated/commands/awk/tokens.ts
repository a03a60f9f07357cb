import { Refusal } from "../../workarounds/notices.ts";
import { CONTROLS } from "../escapes.ts";
import { spelt } from "../posix-regex.ts";

export interface Token {
  kind: string;
  text: string;
}

const KEYWORDS =
  /^(?:BEGIN|END|function|if|else|while|for|do|break|continue|next|nextfile|exit|return|delete|in|getline|print|printf)$/;
const BUILT_IN =
  /^(?:length|substr|index|split|g?sub|gensub|match|sprintf|to(?:lower|upper)|int|sqrt|exp|log|sin|cos|atan2|s?rand|system|close|fflush)$/;
const LACKING = /^(?:BEGINFILE|ENDFILE|switch|IGNORECASE|FPAT|FIELDWIDTHS|PROCINFO|RT|ARGIND|SYMTAB|ERRNO|@)$/;
const TOKEN =
  /(?:[ \t\r]|\\\n|#.*)*(?:("(?:\\[\s\S]|[^"\\\n])*")|(0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)|([a-z_]\w*)|(\+\+|--|&&|\|\||>>|!~|\*\*=?|[-+*/%^<>!=]=|[\s\S])|$)/iy;
const REGEX = /((?:\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\\n])*\]|\\.|[^/\\\n])*)\//y;
const ENDS_OPERAND = ["number", "string", "regex", "name", "call", ")", "]", "$", "++", "--"];
const CONTINUES = [",", "{", "&&", "||", "?", ":", "do", "else", "("];

/** The text that a string constant, or the value of `-v`, stands for. */
export function stringValue(source: string): string {
  return source.replace(/(?:\\(?:x[\da-fA-F]{1,2}|[0-7]{1,3}))+|\\([\s\S])/g, (codes, char?: string) =>
    char === undefined ? spelt(codes) : char === "\n" ? "" : /e/i.test(char) ? char : (CONTROLS[char] ?? char),
  );
}

export function tokensOf(source: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < source.length; ) {
    TOKEN.lastIndex = at;
    const [, string, number, name, symbol] = TOKEN.exec(source) ?? [];
    at = TOKEN.lastIndex;
    const last = tokens.at(-1)?.kind ?? "";
    if (LACKING.test(name ?? symbol ?? "")) throw new Refusal(`gawk's ${name ?? symbol}`);
    if (string) tokens.push({ kind: "string", text: stringValue(string.slice(1, -1)) });
    else if (number) tokens.push({ kind: "number", text: String(Number(number)) });
    else if (name) {
      const kind = KEYWORDS.test(name) ? name : source[at] === "(" || BUILT_IN.test(name) ? "call" : "name";
      tokens.push({ kind, text: name });
    } else if (symbol?.startsWith("/") && !ENDS_OPERAND.includes(last)) {
      REGEX.lastIndex = at - symbol.length + 1;
      const [, text] = REGEX.exec(source) ?? [];
      if (text === undefined) throw new SyntaxError("unterminated regexp");
      tokens.push({ kind: "regex", text });
      at = REGEX.lastIndex;
    } else if (symbol && !(symbol === "\n" && CONTINUES.includes(last)))
      tokens.push({ kind: symbol.replace("**", "^"), text: symbol });
  }
  return tokens;
}
