import { bytesToText, isAscii, textToBytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { ByteRegex, hasSingleBytes } from "./posix-regex.ts";
import { curly, misuse } from "./wording.ts";

/** A value that is worked out only if it is needed, so that `1 | 1 / 0` is no error. */
type Lazy = () => string;

const LEVELS = [["|"], ["&"], ["<", "<=", "=", "==", "!=", ">=", ">"], ["+", "-"], ["*", "/", "%"], [":"]];

const isInteger = (text: string): boolean => /^-?\d+$/.test(text);
const isNull = (text: string): boolean => /^(?:-?0+)?$/.test(text);

function matched(text: string, pattern: string): string {
  const [bytes, regex] = [textToBytes(text), new ByteRegex(textToBytes(pattern), { syntax: "basic" })];
  const [start = -1, end = 0, from = 0, to = 0] = regex.exec(bytes) ?? [];
  if (regex.groups > 0) return start === 0 && from >= 0 ? bytesToText(bytes.slice(from, to)) : "";
  return String(start === 0 ? [...bytesToText(bytes.slice(0, end))].length : 0);
}

function operate(operator: string, a: string, right: Lazy): string {
  if (operator === "|" && !isNull(a)) return a;
  if (operator === "&" && isNull(a)) return "0";
  const b = right();
  if (operator === "|" || operator === "&") return isNull(b) ? "0" : operator === "|" ? b : a;
  if (operator === ":") return matched(a, b);
  const areIntegers = isInteger(a) && isInteger(b);
  if (/[<=>]/.test(operator)) {
    const [x, y] = areIntegers ? [BigInt(a), BigInt(b)] : [textToBytes(a), textToBytes(b)];
    const found = x < y ? "<" : x > y ? ">" : "=";
    return String(Number(operator === "!=" ? found !== "=" : operator.includes(found)));
  }
  if (!areIntegers) throw new Error("non-integer argument");
  const [x, y] = [BigInt(a), BigInt(b)];
  if (operator === "+" || operator === "-") return String(operator === "+" ? x + y : x - y);
  if (operator === "*") return String(x * y);
  if (y === 0n) throw new Error("division by zero");
  return String(operator === "/" ? x / y : x % y);
}

const KEYWORDS = new Map<string, (...args: string[]) => string>([
  ["length", (text) => String([...text].length)],
  ["match", matched],
  ["index", (text, wanted) => String([...text].findIndex((character) => wanted.includes(character)) + 1)],
  [
    "substr",
    (text, start, length) =>
      [start, length].every((count) => /^0*[1-9]\d*$/.test(count))
        ? [...text].splice(Number(start) - 1, Number(length)).join("")
        : "",
  ],
]);

function operand(words: string[]): Lazy {
  const isQuoted = words[0] === "+" && words.shift();
  const word = words.shift();
  if (word === undefined) throw new Error("syntax error: missing argument");
  if (isQuoted) return () => word;
  if (word === ")") throw new Error("syntax error: unexpected ')'");
  const keyword = KEYWORDS.get(word);
  if (keyword) {
    const args = Array.from({ length: keyword.length }, () => operand(words));
    return () => keyword(...args.map((arg) => arg()));
  }
  if (word !== "(") return () => word;
  const inner = expression(words);
  if (words.shift() !== ")") throw new Error("syntax error: expecting ')'");
  return inner;
}

function expression(words: string[], level = 0): Lazy {
  const operators = LEVELS[level];
  if (!operators) return operand(words);
  let value = expression(words, level + 1);
  while (operators.includes(words[0] ?? "")) {
    const [left, operator, right] = [value, words.shift() as string, expression(words, level + 1)];
    value = () => operate(operator, left(), right);
  }
  return value;
}

/** just-bash's `expr` takes its patterns for RE2's, and rounds large integers. */
export const expr: Tool = {
  name: "expr",
  failure: 2,
  async run(call) {
    const words = call.args.slice(call.args[0] === "--" ? 1 : 0);
    if (words.length === 0) throw misuse("expr", "missing operand");
    if (hasSingleBytes(call) && !words.every(isAscii))
      call.parent.noticeLack("expr", "the C locale", "characters were counted, and not bytes");
    const value = expression(words);
    if (words.length > 0) throw new Error(`syntax error: unexpected argument ${curly(words[0] ?? "")}`);
    const result = value();
    call.print(`${result}\n`);
    call.exitCode = Number(isNull(result));
  },
};
