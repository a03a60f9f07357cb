import { type Bytes, textToBytes } from "../workarounds/raw-bytes.ts";
import type { Tool } from "./call.ts";
import { ByteRegex, charactersOf, hasSingleBytes } from "./posix-regex.ts";

/** From the loosest to the tightest. */
const LEVELS = [["|"], ["&"], ["<", "<=", "=", "==", "!=", ">=", ">"], ["+", "-"], ["*", "/", "%"], [":"]];

const isInteger = (value: Bytes): boolean => /^-?\d+$/.test(value);
const isFalse = (value: Bytes): boolean => /^(?:-?0+)?$/.test(value);

function calculate(operator: string, left: Bytes, right: Bytes): bigint {
  if (!isInteger(left) || !isInteger(right)) throw new Error("non-integer argument");
  const [a, b] = [BigInt(left), BigInt(right)];
  if (operator === "+") return a + b;
  if (operator === "-") return a - b;
  if (operator === "*") return a * b;
  if (b === 0n) throw new Error("division by zero");
  return operator === "/" ? a / b : a % b;
}

function holds(operator: string, left: Bytes, right: Bytes): boolean {
  const [a, b] = isInteger(left) && isInteger(right) ? [BigInt(left), BigInt(right)] : [left, right];
  return operator === "!=" ? a !== b : operator.includes(a < b ? "<" : a > b ? ">" : "=");
}

class Expression {
  readonly #words: Bytes[];
  readonly #singleBytes: boolean;
  #at = 0;

  constructor(words: Bytes[], singleBytes: boolean) {
    this.#words = words;
    this.#singleBytes = singleBytes;
  }

  evaluate(): Bytes {
    const value = this.#level(0, true);
    if (this.#at < this.#words.length) throw new Error(`syntax error: unexpected argument '${this.#words[this.#at]}'`);
    return value;
  }

  /** Unless it `counts`, a part is only read, and so cannot fail. */
  #level(level: number, counts: boolean): Bytes {
    const operators = LEVELS[level];
    if (!operators) return this.#operand(counts);
    let left = this.#level(level + 1, counts);
    while (operators.includes(this.#words[this.#at] ?? "")) {
      const operator = this.#next();
      const isDecided = operator === "|" ? !isFalse(left) : operator === "&" && isFalse(left);
      const right = this.#level(level + 1, counts && !isDecided);
      if (counts) left = this.#apply(operator, left, right);
    }
    return left;
  }

  #apply(operator: string, left: Bytes, right: Bytes): Bytes {
    if (operator === "|") return [left, right].find((value) => !isFalse(value)) ?? "0";
    if (operator === "&") return isFalse(left) || isFalse(right) ? "0" : left;
    if (operator === ":") return this.#match(left, right);
    return String("+-*/%".includes(operator) ? calculate(operator, left, right) : +holds(operator, left, right));
  }

  #operand(counts: boolean): Bytes {
    const word = this.#next();
    const operand = (): Bytes => this.#operand(counts);
    const characters = (): Bytes[] => charactersOf(operand(), this.#singleBytes);
    if (word === "+") return this.#next();
    if (word === "length") return String(characters().length);
    if (word === "match") return this.#match(operand(), operand());
    if (word === "index") {
      const [text, wanted] = [characters(), characters()];
      return String(text.findIndex((char) => wanted.includes(char)) + 1);
    }
    if (word === "substr") {
      const text = characters();
      const [from = 0, length = 0] = [operand(), operand()].map((value) => (isInteger(value) ? Number(value) : 0));
      return from > 0 && length > 0 ? text.slice(from - 1, from - 1 + length).join("") : "";
    }
    if (word === ")") throw new Error("syntax error: unexpected ')'");
    if (word !== "(") return word;
    const value = this.#level(0, counts);
    if (this.#words[this.#at++] !== ")") throw new Error("syntax error: expecting ')'");
    return value;
  }

  /** The first group, or else how many characters match at the start. */
  #match(text: Bytes, pattern: Bytes): Bytes {
    const regex = new ByteRegex(pattern, { syntax: "basic", singleBytes: this.#singleBytes });
    const found = regex.exec(text);
    const matched = found?.[0] !== 0 ? "" : regex.groups > 0 ? text.slice(found[2], found[3]) : text.slice(0, found[1]);
    return regex.groups > 0 ? matched : String(charactersOf(matched, this.#singleBytes).length);
  }

  #next(): Bytes {
    const word = this.#words[this.#at++];
    if (word === undefined) throw new Error(`syntax error: missing argument after '${this.#words.at(-1)}'`);
    return word;
  }
}

/** just-bash's `expr` takes its patterns for RE2's, so `\(` is no group. */
export const expr: Tool = {
  name: "expr",
  failure: 2,
  async run(call) {
    const words = call.args.slice(call.args[0] === "--" ? 1 : 0).map(textToBytes);
    if (words.length === 0) throw new Error("missing operand");
    const value = new Expression(words, hasSingleBytes(call)).evaluate();
    call.write(`${value}\n`);
    call.exitCode = isFalse(value) ? 1 : 0;
  },
};
