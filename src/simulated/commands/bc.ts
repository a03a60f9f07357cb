import { Refusal } from "../workarounds/notices.ts";
import type { Tool } from "./call.ts";

/** `digits / 10 ** scale` */
interface Decimal {
  digits: bigint;
  scale: number;
}

const STRENGTH: Record<string, number> = {
  "<": 1,
  "<=": 1,
  ">": 1,
  ">=": 1,
  "==": 1,
  "!=": 1,
  "+": 2,
  "-": 2,
  "*": 3,
  "/": 3,
  "%": 3,
  "^": 4,
};
const MOST_DIGITS = 100_000;

function atScale({ digits, scale }: Decimal, wanted: number): Decimal {
  if (wanted > MOST_DIGITS) throw new RangeError("number too long");
  return {
    digits: wanted >= scale ? digits * 10n ** BigInt(wanted - scale) : digits / 10n ** BigInt(scale - wanted),
    scale: wanted,
  };
}

function operate(operator: string, a: Decimal, b: Decimal, scale: number): Decimal {
  const common = Math.max(a.scale, b.scale);
  const [x, y] = [atScale(a, common).digits, atScale(b, common).digits];
  if (operator === "+" || operator === "-") return { digits: operator === "+" ? x + y : x - y, scale: common };
  if (operator === "*")
    return atScale(
      { digits: a.digits * b.digits, scale: a.scale + b.scale },
      Math.min(a.scale + b.scale, Math.max(scale, common)),
    );
  if (/[/%]/.test(operator) && y === 0n) throw new Error("Divide by zero");
  if (operator === "/") return { digits: atScale({ digits: x, scale: 0 }, scale).digits / y, scale };
  if (operator === "%") return operate("-", a, operate("*", operate("/", a, b, scale), b, scale + b.scale), scale);
  if (operator !== "^")
    return {
      digits: BigInt({ "<": x < y, "<=": x <= y, ">": x > y, ">=": x >= y, "==": x === y }[operator] ?? x !== y),
      scale: 0,
    };
  const times = Math.abs(Number(atScale(b, 0).digits));
  if (times * String(a.digits).length > MOST_DIGITS) throw new RangeError("number too long");
  const power = { digits: a.digits ** BigInt(times), scale: a.scale * times };
  return y < 0n
    ? operate("/", { digits: 1n, scale: 0 }, power, scale)
    : atScale(power, Math.min(power.scale, Math.max(scale, a.scale)));
}

function shown({ digits, scale }: Decimal): string {
  const text = String(digits < 0n ? -digits : digits).padStart(scale, "0");
  const number =
    digits === 0n
      ? "0"
      : (digits < 0n ? "-" : "") + (scale > 0 ? `${text.slice(0, -scale)}.${text.slice(-scale)}` : text);
  return number.replace(/.{68}(?=..)/g, "$&\\\n");
}

function evaluate(statement: string, variables: Map<string, Decimal>): Decimal {
  const tokens: string[] = statement.match(/\d+\.?\d*|\.\d+|\w+|[<>=!]=|\S/g) ?? [];
  const refuse = (): never => {
    throw new Refusal(`'${statement.trim()}'`, "it has only arithmetic, comparisons and variables; use awk");
  };
  const operand = (): Decimal => {
    const token = tokens.shift() ?? "";
    if (token === "-") return operate("-", { digits: 0n, scale: 0 }, operand(), 0);
    if (/^\.?\d/.test(token))
      return { digits: BigInt(token.replace(".", "")), scale: token.split(".")[1]?.length ?? 0 };
    if (/^[a-z]\w*$/.test(token) && tokens[0] !== "(") return variables.get(token) ?? { digits: 0n, scale: 0 };
    const inner = token === "(" ? expression(0) : refuse();
    return tokens.shift() === ")" ? inner : refuse();
  };
  const expression = (least: number): Decimal => {
    let value = operand();
    for (let operator = tokens[0] ?? ""; (STRENGTH[operator] ?? -1) >= least; operator = tokens[0] ?? "") {
      tokens.shift();
      const right = expression((STRENGTH[operator] ?? 0) + (operator === "^" ? 0 : 1));
      value = operate(operator, value, right, Number(variables.get("scale")?.digits));
    }
    return value;
  };
  const value = expression(0);
  return tokens.length > 0 ? refuse() : value;
}

/** `bc` as a calculator for one-liners, without its programming language. */
export const bc: Tool = {
  name: "bc",
  options: "l|mathlib q|quiet",
  async run(call) {
    const variables = new Map([["scale", { digits: call.options.has("l") ? 20n : 0n, scale: 0 }]]);
    for (const statement of (await call.readLines()).flatMap((line) => line.split(";")).filter((text) => text.trim())) {
      const [, name, expression = statement] = /^\s*([a-z]\w*)\s*=(?!=)(.*)$/.exec(statement) ?? [];
      if (statement.trim() === "quit") return;
      if (name === "ibase" || name === "obase") throw new Refusal(name, "use printf");
      if (name) variables.set(name, evaluate(expression, variables));
      else call.print(`${shown(evaluate(expression, variables))}\n`);
    }
  },
};
