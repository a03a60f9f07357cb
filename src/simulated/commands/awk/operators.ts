import type { Compiler } from "./compiler.ts";
import { partOf, type Tree } from "./parse-expression.ts";
import { fatal, type Scalar, toNumber } from "./values.ts";
import { AwkArray, type Cell, scalarIn } from "./variables.ts";

type Operand = () => number;

function quotient(a: number, b: number): number {
  return b === 0 ? fatal("division by zero attempted") : a / b;
}

function remainder(a: number, b: number): number {
  return b === 0 ? fatal("division by zero attempted in `%'") : a % b;
}

/** gawk multiplies out a whole exponent, which rounds in a way of its own. */
function power(base: number, exponent: number): number {
  if (!Number.isSafeInteger(exponent) || exponent === 0) return base === 1 ? 1 : base ** exponent;
  let product = 1;
  let square = base;
  for (let left = Math.abs(exponent); left > 1; left = Math.floor(left / 2)) {
    if (left % 2 === 1) product *= square;
    square *= square;
  }
  return exponent > 0 ? product * square : 1 / (product * square);
}

/** Each operator has a closure of its own, which the engine can then compile for it. */
export const ARITHMETIC: Record<string, (a: Operand, b: Operand) => Operand> = {
  "+": (a, b) => () => a() + b(),
  "-": (a, b) => () => a() - b(),
  "*": (a, b) => () => a() * b(),
  "/": (a, b) => () => quotient(a(), b()),
  "%": (a, b) => () => remainder(a(), b()),
  "^": (a, b) => () => power(a(), b()),
};

export const COMPARISONS: Record<string, <T extends number | string>(a: () => T, b: () => T) => () => boolean> = {
  "<": (a, b) => () => a() < b(),
  "<=": (a, b) => () => a() <= b(),
  "==": (a, b) => () => a() === b(),
  "!=": (a, b) => () => a() !== b(),
  ">=": (a, b) => () => a() >= b(),
  ">": (a, b) => () => a() > b(),
};

const UPDATES: Record<string, (a: number, b: number) => number> = {
  "+=": (a, b) => a + b,
  "-=": (a, b) => a - b,
  "*=": (a, b) => a * b,
  "/=": quotient,
  "%=": remainder,
  "^=": power,
};

/** What to call a variable or an element in an error. */
export function nameOf(node: Tree): string {
  return node.kind === "index" ? `${nameOf(partOf(node, 0))}[...]` : node.text;
}

export function numberInCell(cell: Cell, name: string): number {
  const { value } = cell;
  return typeof value === "number" ? value : toNumber(scalarIn(cell, name));
}

export function store(cell: Cell, value: Scalar, name: string): void {
  if (cell.value instanceof AwkArray) scalarIn(cell, name);
  cell.value = value;
}

/** `target = value` */
export function assignment(compile: Compiler, node: Tree): () => Scalar {
  const [value, target, name] = [
    compile.value(partOf(node, 0)),
    compile.cell(partOf(node, 1)),
    nameOf(partOf(node, 1)),
  ];
  return () => {
    const result = value();
    store(target(), result, name);
    return result;
  };
}

/** `target += value` and its like. */
export function update(compile: Compiler, node: Tree): Operand {
  const [value, target, name] = [
    compile.number(partOf(node, 0)),
    compile.cell(partOf(node, 1)),
    nameOf(partOf(node, 1)),
  ];
  const combine = UPDATES[node.text] as (a: number, b: number) => number;
  return () => {
    const operand = value();
    const cell = target();
    const result = combine(numberInCell(cell, name), operand);
    cell.value = result;
    return result;
  };
}

/** `++` and `--`, before or after their operand. */
export function increment(compile: Compiler, node: Tree): Operand {
  const [target, name] = [compile.cell(partOf(node, 0)), nameOf(partOf(node, 0))];
  const step = node.text === "++" ? 1 : -1;
  const shown = node.kind === "before" ? step : 0;
  return () => {
    const cell = target();
    const old = numberInCell(cell, name);
    cell.value = old + step;
    return old + shown;
  };
}
