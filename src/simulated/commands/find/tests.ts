import type { FsStat } from "just-bash";
import { globMatcher } from "../../../regex/glob.ts";
import type { PosixOptions } from "../../../regex/posix-parser.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { textToBytes } from "../../workarounds/raw-bytes.ts";
import type { Call } from "../call.ts";
import { parseDate, zoneOf } from "../dates.ts";
import { modeAfter, shownSize } from "../file-status.ts";
import { ByteRegex } from "../posix-regex.ts";
import type { Test } from "./entry.ts";

const SIZE_UNITS: Record<string, number> = { c: 1, w: 2, "": 512, b: 512, k: 2 ** 10, M: 2 ** 20, G: 2 ** 30 };

function onStatus(holds: (stat: FsStat) => boolean): Test {
  return async (entry) => holds(await entry.stat());
}

function amountOf(
  option: string,
  arg: string,
): { compare: (value: number) => boolean; count: number; sign: string; unit: string } {
  const [, sign = "", digits, unit = ""] = /^([+-]?)(\d+(?:\.\d+)?)([cwbkMG]?)$/.exec(arg) ?? [];
  if (!digits || (unit && option !== "-size")) throw new Error(`invalid argument \`${arg}' to \`${option}'`);
  const count = Number(digits);
  return {
    compare: (value) => (sign === "+" ? value > count : sign === "-" ? value < count : value === count),
    count,
    sign,
    unit,
  };
}

function permissions(arg: string): Test {
  const bits = modeAfter(arg.replace(/^[-/]/, ""), 0);
  return onStatus(({ mode }) =>
    arg[0] === "-"
      ? (mode & bits) === bits
      : arg[0] === "/"
        ? bits === 0 || (mode & bits) !== 0
        : (mode & 0o7777) === bits,
  );
}

function matching(pattern: string, options: PosixOptions): Test {
  const regex = new ByteRegex(textToBytes(pattern), options);
  return ({ shown }) => {
    const path = textToBytes(shown);
    const found = regex.find(path);
    return found?.[0] === 0 && found[1] === path.length;
  };
}

/** The tests that take no argument. */
export function plainTest(call: Call, option: string): Test | undefined {
  if (["-true", "-readable", "-writable"].includes(option)) return () => true;
  if (option === "-false") return () => false;
  if (option === "-executable") return onStatus(({ mode }) => (mode & 0o111) !== 0);
  if (option !== "-empty") return undefined;
  return async (entry) =>
    entry.type === "d"
      ? (await call.fs.readdir(entry.path)).length === 0
      : entry.type === "f" && (await entry.stat()).size === 0;
}

/** The tests that take one. */
export async function testOf(
  call: Call,
  option: string,
  next: () => string,
  syntax: PosixOptions["syntax"],
): Promise<Test> {
  if (/^-i?(?:name|path|wholename|lname)$/.test(option)) {
    const matches = globMatcher([next()], "name", option.startsWith("-i"));
    if (option.endsWith("lname"))
      return async ({ type, path }) => type === "l" && matches(await call.fs.readlink(path));
    return /^-i?name$/.test(option) ? ({ name }) => matches(name) : ({ shown }) => matches(shown);
  }
  if (/^-i?regex$/.test(option)) return matching(next(), { syntax, fold: option === "-iregex" });
  if (option === "-type" || option === "-xtype") {
    const types = next().split(",");
    if (!types.every((type) => /^[fdlbcps]$/.test(type)))
      throw new Error(`Unknown argument to ${option}: ${types.join(",")}`);
    if (option === "-type") return ({ type }) => types.includes(type);
    return async ({ path }) =>
      call.stat(path).then((stat) => types.includes(!stat ? "l" : stat.isDirectory ? "d" : "f"));
  }
  if (option === "-perm") return permissions(next());
  if (option === "-size") {
    const { compare, unit } = amountOf(option, next());
    return onStatus((stat) => compare(Math.ceil(shownSize(stat) / (SIZE_UNITS[unit] ?? 1))));
  }
  if (option === "-mtime" || option === "-mmin") {
    const { compare, sign } = amountOf(option, next());
    const age = ({ mtime }: FsStat): number =>
      (Date.now() - mtime.getTime()) / (option === "-mmin" ? 60_000 : 86_400_000);
    return onStatus((stat) =>
      compare(option === "-mtime" ? Math.floor(age(stat)) : sign ? age(stat) : Math.ceil(age(stat))),
    );
  }
  if (option === "-newer" || option === "-newermt") {
    const since = option === "-newer" ? (await call.fs.stat(call.path(next()))).mtime : parseDate(next(), zoneOf(call));
    return onStatus(({ mtime }) => mtime > since);
  }
  if (!option.startsWith("-")) throw new Error(`paths must precede expression: \`${option}'`);
  throw new Refusal(`the predicate ${option}`);
}
