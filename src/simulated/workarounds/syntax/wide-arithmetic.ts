import type { WordNode } from "just-bash";
import { Refusal } from "../notices.ts";
import { helper, type Node, outputOf, type Part } from "./nodes.ts";
import type { Task } from "./rewrite.ts";

const AT_RISK = /<<|>>|[&|^]|\d{16}|\*\*|\$\{[^}]*\]:?[-+]/;
/** Assignments, conditions and elements without `$` need the interpreter. */
const NEEDS_INTERPRETER = /\+\+|--|(?<![=!<>])=(?!=)|[<>]{2}=|(?<![\w{#])\w+\[|[",`?]|&&|\|\||\$\(\(/;
const LEVELS = ["|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**"].map((level) => level.split(" "));

const OPERATIONS: Record<string, (a: bigint, b: bigint) => bigint | boolean> = {
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "&": (a, b) => a & b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
  "<<": (a, b) => a << (b & 63n),
  ">>": (a, b) => a >> (b & 63n),
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  "%": (a, b) => a % b,
  "**": (a, b) => a ** (b > 4096n ? -1n : b),
};

/**
 * `$(( ))` shifts and masks in 32 bits, caps numbers at 2^53, and misreads `${a[$k]:-0}`. Where that may matter, the
 * expression is expanded as text and worked out here. Nanoseconds from `date` pass the cap.
 */
export function widenArithmetic(nodes: Node[], parseWord: (text: string) => WordNode | undefined): void {
  const hasWideValues = nodes.some((node) => /%s%N|^\d{16,19}$/.test((node as { value?: string }).value ?? ""));
  for (const node of nodes as Part[]) {
    const text = node.type === "ArithmeticExpansion" ? node.expression.originalText : undefined;
    if (!text || !(hasWideValues || AT_RISK.test(text)) || NEEDS_INTERPRETER.test(text)) continue;
    const expanded = parseWord(`"${text}"`);
    const [quoted] = expanded ? outputOf(helper("calculate", expanded)).parts : [];
    if (quoted?.type === "DoubleQuoted") Object.assign(node, quoted.parts[0]);
  }
}

function numberOf(token: string): bigint {
  const [, base, digits] = /^(\d+)#(\w+)$/.exec(token) ?? [];
  if (digits)
    return Array.from(digits).reduce(
      (all, digit) => all * BigInt(base ?? 0) + BigInt(Number.parseInt(digit, Number(base))),
      0n,
    );
  return BigInt(token.replace(/^0(?=\d)/, "0o"));
}

function evaluate(text: string, env: Map<string, string>): bigint {
  const tokens: string[] = text.match(/[\w#]+|\*\*|<<|>>|[<>=!]=|\S/g) ?? ["0"];
  const operand = (): bigint => {
    const token = tokens.shift() ?? "?";
    if (token === "-" || token === "+") return token === "-" ? -operand() : operand();
    if (token === "~" || token === "!") return token === "~" ? ~operand() : BigInt(operand() === 0n);
    if (/^[A-Za-z_]\w*$/.test(token)) return evaluate(env.get(token) ?? "0", env);
    const value = token === "(" ? level(0) : numberOf(token);
    return token !== "(" || tokens.shift() === ")" ? value : numberOf("?");
  };
  const level = (depth: number): bigint => {
    let value = depth < LEVELS.length ? level(depth + 1) : operand();
    while (LEVELS[depth]?.includes(tokens[0] ?? "")) {
      const operator = tokens.shift() ?? "";
      value = BigInt.asIntN(
        64,
        BigInt(OPERATIONS[operator]?.(value, level(operator === "**" ? depth : depth + 1)) ?? 0),
      );
    }
    return value;
  };
  const value = level(0);
  return tokens.length === 0 ? value : numberOf("?");
}

export const calculate: Task = async ([text = ""], { env }) => {
  try {
    return String(evaluate(text, env));
  } catch {
    throw new Refusal(
      `the arithmetic '${text.trim()}'`,
      "look for a syntax error, an exponent out of range or a division by 0",
    );
  }
};
