import type { Bytes } from "../../workarounds/raw-bytes.ts";
import { strftime, zoneOf } from "../dates.ts";
import type { Builtin } from "./compiler.ts";
import { NOTHING, WHOLE_RECORD } from "./parse-expression.ts";
import { match, patsplit, split, substitute } from "./pattern-builtins.ts";
import type { Runtime } from "./runtime.ts";
import { constantValue, fatal, isNumeric, Strnum, TypedRegex, toNumber } from "./values.ts";
import { AwkArray, type Content, scalarIn } from "./variables.ts";

const LATEST_SECOND = 8.64e12;

function mathematical(compute: (operand: number) => number): Builtin<number> {
  return (compile, first) => {
    const operand = compile.number(first);
    return () => compute(operand());
  };
}

/** A result keeps only as many of its low bits as a double holds, from the lowest one that is set. */
function bitwise(name: string, compute: (...operands: bigint[]) => bigint): Builtin<number> {
  return (compile, _first, _second, _third, _fourth, all) => {
    const operands = all.map((operand) => compile.number(operand));
    const bits = (operand: () => number): bigint => {
      const value = operand();
      return value >= 0 && value < Infinity
        ? BigInt(Math.trunc(value))
        : fatal(`${name}: negative values are not allowed`);
    };
    return () => {
      const result = BigInt.asUintN(64, compute(...operands.map(bits)));
      const lowest = result & -result || 1n;
      return Number(BigInt.asUintN(53, result / lowest) * lowest);
    };
  };
}

function now(): number {
  return Math.floor(Date.now() / 1000);
}

/** The program may have set TZ. */
function zoneIn(runtime: Runtime): string {
  const zone = runtime.textIn(runtime.array("ENVIRON").find("TZ"));
  return zone === runtime.call.context.exportedEnv?.TZ ? zoneOf(runtime.call) : zone || "UTC";
}

/** `mktime`. Fields out of their range carry over. */
function secondsOf(fields: Bytes, zone: string): number {
  const numbers = /^(?:\s*[+-]?\d+(?!\d)){6}/.exec(fields)?.[0].match(/[+-]?\d+/g);
  if (!numbers) return -1;
  const [year = 0, month = 1, day, hour = 0, minute, second] = numbers.map(Number);
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  const local = date.setUTCHours(hour, minute, second) / 1000;
  if (Number.isNaN(local)) return -1;
  const offsetAt = (seconds: number): number => {
    const shift = Number(strftime("%z", new Date(seconds * 1000), zone));
    return Math.trunc(shift / 100) * 3600 + (shift % 100) * 60;
  };
  return zone === "UTC" ? local : local - offsetAt(local - offsetAt(local));
}

function typeName(value: Content): Bytes {
  if (value === undefined || value === null) return value === null ? "unassigned" : "untyped";
  if (value instanceof AwkArray) return "array";
  return value instanceof Strnum ? "strnum" : value instanceof TypedRegex ? "regexp" : typeof value;
}

export const NUMBER_BUILTINS: Record<string, Builtin<number>> = {
  int: mathematical((operand) => Math.trunc(operand)),
  sqrt: mathematical(Math.sqrt),
  exp: mathematical(Math.exp),
  log: mathematical(Math.log),
  sin: mathematical(Math.sin),
  cos: mathematical(Math.cos),
  and: bitwise("and", (...all) => all.reduce((a, b) => a & b)),
  or: bitwise("or", (...all) => all.reduce((a, b) => a | b)),
  xor: bitwise("xor", (...all) => all.reduce((a, b) => a ^ b)),
  compl: bitwise("compl", (bits) => ~bits),
  lshift: bitwise("lshift", (bits, count) => (count < 64n ? bits << count : 0n)),
  rshift: bitwise("rshift", (bits, count) => bits >> count),
  sub: substitute(1),
  gsub: substitute(0),
  match,
  split,
  patsplit,
  systime: () => now,
  atan2(compile, first, second) {
    const [y, x] = [compile.number(first), compile.number(second)];
    return () => Math.atan2(y(), x());
  },
  rand({ runtime }) {
    return () => runtime.random.next();
  },
  srand(compile, first) {
    const seed = first === NOTHING ? now : compile.number(first);
    return () => compile.runtime.random.reseed(Math.trunc(seed()));
  },
  length(compile, first) {
    const { characters, formatter } = compile.runtime;
    if (first.kind !== "name" && first.kind !== "index") {
      const text = compile.text(first === NOTHING ? WHOLE_RECORD : first);
      return () => characters.count(text());
    }
    const cell = compile.cell(first);
    return () => {
      const found = cell();
      if (found.value instanceof AwkArray) return found.value.size;
      // It makes an unused variable a scalar, but not an unused element.
      if (found.value === undefined && first.kind === "index") return 0;
      return characters.count(formatter.text(scalarIn(found, first.text)));
    };
  },
  index(compile, first, second) {
    const { runtime } = compile;
    if (second.kind === "regex") fatal("index: regexp constant as second argument is not allowed");
    const [text, sought] = [compile.text(first), compile.text(second)];
    return () => {
      const searched = runtime.folded(text());
      const at = searched.indexOf(runtime.folded(sought()));
      return at <= 0 ? at + 1 : runtime.characters.before(searched, at) + 1;
    };
  },
  isarray(compile, first) {
    const argument = compile.argument(first);
    return () => (argument().value instanceof AwkArray ? 1 : 0);
  },
  strtonum(compile, first) {
    const value = compile.value(first);
    return () => {
      const given = value();
      return isNumeric(given) ? toNumber(given) : constantValue(compile.runtime.formatter.text(given));
    };
  },
  mktime(compile, first, second) {
    const [fields, isUtc] = [compile.text(first), compile.truth(second)];
    return () => secondsOf(fields(), isUtc() ? "UTC" : zoneIn(compile.runtime));
  },
};

export const TEXT_BUILTINS: Record<string, Builtin<Bytes>> = {
  substr(compile, first, second, third) {
    const { characters } = compile.runtime;
    const [text, start] = [compile.text(first), compile.number(second)];
    const length = third === NOTHING ? () => Infinity : compile.number(third);
    return () => {
      const whole = text();
      const position = start();
      const from = position >= 1 ? Math.trunc(position) - 1 : 0;
      const count = length();
      return count >= 1 ? characters.slice(whole, from, from + Math.trunc(count)) : "";
    };
  },
  tolower(compile, first) {
    const text = compile.text(first);
    return () => compile.runtime.characters.lower(text());
  },
  toupper(compile, first) {
    const text = compile.text(first);
    return () => compile.runtime.characters.upper(text());
  },
  sprintf(compile, _first, _second, _third, _fourth, all) {
    const { runtime } = compile;
    const args = all.map((arg) => compile.value(arg));
    return () => runtime.withinLimit(runtime.formatter.sprintf(args.map((arg) => arg())));
  },
  typeof(compile, first) {
    const argument = compile.argument(first);
    if (first.kind !== "$") return () => typeName(argument().value);
    const field = compile.number(first.parts[0] ?? NOTHING);
    return () => (compile.runtime.record.lacks(field()) ? "unassigned" : typeName(argument().value));
  },
  strftime(compile, first, second, third) {
    const { runtime } = compile;
    const format =
      first === NOTHING ? () => runtime.textIn(runtime.array("PROCINFO").find("strftime")) : compile.text(first);
    const [time, isUtc] = [second === NOTHING ? now : compile.number(second), compile.truth(third)];
    return () => {
      const [template, seconds] = [format(), Math.trunc(time())];
      if (!(Math.abs(seconds) <= LATEST_SECOND)) return "";
      if (!isUtc()) return strftime(template, new Date(seconds * 1000), zoneIn(runtime));
      return strftime(
        template.replace(/%[%Z]/g, (found) => (found === "%Z" ? "GMT" : found)),
        new Date(seconds * 1000),
      );
    };
  },
};
