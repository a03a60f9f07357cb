import { globMatcher } from "../../../../regex/glob.ts";
import type { PosixOptions } from "../../../../regex/posix-parser.ts";
import type { FileStatus } from "../../../../vfs/vfs.ts";
import { Refusal } from "../../../workarounds/notices.ts";
import { textToBytes } from "../../../workarounds/raw-bytes.ts";
import type { Call } from "../../call.ts";
import { parseDate, zoneOf } from "../../dates.ts";
import { ByteRegex } from "../../posix-regex.ts";
import { modeAfter } from "../mode-notation.ts";
import { isOwner } from "../modes.ts";
import { isSameFile, look, statusOf } from "../paths.ts";
import { inodeOf, OWNER, shownSize, TYPE_LETTERS, warnOfOtherTimes } from "../status.ts";
import type { Test } from "./entry.ts";

const SIZE_UNITS: Record<string, number> = { c: 1, w: 2, "": 512, b: 512, k: 2 ** 10, M: 2 ** 20, G: 2 ** 30 };

/** What the words before a test have set. */
interface Settings {
  syntax: PosixOptions["syntax"];
  links: string;
  now: number;
}

function onStatus(holds: (stat: FileStatus) => boolean): Test {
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
  const bits = modeAfter(arg.replace(/^[-/]/, ""), 0, false, 0);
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
  if (option === "-true") return () => true;
  if (["-false", "-nouser", "-nogroup"].includes(option)) return () => false;
  const access = ({ "-readable": "r", "-writable": "w", "-executable": "x" } as const)[option];
  if (access) return ({ path }) => call.tree.access(path, access);
  if (option !== "-empty") return undefined;
  return async (entry) =>
    entry.type === "d"
      ? (await call.attempt(`'${entry.shown}'`, () => call.tree.readdir(entry.path)))?.length === 0
      : entry.type === "f" && (await entry.stat()).size === 0;
}

/** The tests that take one. */
export async function testOf(
  call: Call,
  option: string,
  next: () => string,
  { syntax, links, now }: Settings,
): Promise<Test> {
  if (/^-i?(?:name|path|wholename|lname)$/.test(option)) {
    const matches = globMatcher([next()], "name", option.startsWith("-i"));
    if (option.endsWith("lname"))
      return async ({ type, path }) => type === "l" && matches(await call.tree.readlink(path));
    return /^-i?name$/.test(option) ? ({ name }) => matches(name) : ({ shown }) => matches(shown);
  }
  if (/^-i?regex$/.test(option)) return matching(next(), { syntax, fold: option === "-iregex" });
  if (option === "-type" || option === "-xtype") {
    const types = next().split(",");
    if (!types.every((type) => /^[fdlbcps]$/.test(type)))
      throw new Error(`Unknown argument to ${option}: ${types.join(",")}`);
    if (option === "-type") return ({ type }) => types.includes(type);
    return async ({ path }) =>
      types.includes(TYPE_LETTERS[(await look(call, path, links !== "-L"))?.type ?? "symlink"]);
  }
  if (option === "-perm") return permissions(next());
  if (option === "-size") {
    const { compare, unit } = amountOf(option, next());
    return onStatus((stat) => compare(Math.ceil(shownSize(stat) / (SIZE_UNITS[unit] ?? 1))));
  }
  const reference = (): Promise<FileStatus> => statusOf(call, call.path(next()), links !== "-P");
  if (/^-(?:[ac](?:time|min|newer)|newer(?:[acB].|m[acB]))$/.test(option)) warnOfOtherTimes(call);
  if (/^-[mac](?:time|min)$/.test(option)) {
    const { count, sign } = amountOf(option, next());
    const isDays = option.endsWith("time");
    return onStatus(({ mtime }) => {
      // A day is counted once it is over, and a minute as soon as it has begun.
      const age = (now - mtime.getTime()) / (isDays ? 86_400_000 : 60_000);
      if (sign) return sign === "-" ? age < count : age > count + Number(isDays);
      return isDays ? age >= count && age < count + 1 : age > count - 1 && age <= count;
    });
  }
  if (/^-(?:[ac]?newer|newer[macB][macBt])$/.test(option)) {
    const since = option.endsWith("t") ? parseDate(next(), zoneOf(call)) : (await reference()).mtime;
    return onStatus(({ mtime }) => mtime > since);
  }
  if (option === "-samefile") {
    const other = await reference();
    return onStatus((stat) => isSameFile(stat, other));
  }
  if (/^-(?:links|inum|uid|gid)$/.test(option)) {
    const { compare } = amountOf(option, next());
    if (option.endsWith("id")) return () => compare(OWNER.id);
    return onStatus((stat) => compare(option === "-links" ? stat.nlink : Number(inodeOf(stat))));
  }
  if (option === "-user" || option === "-group") {
    const name = next();
    if (!isOwner(name) && !/^(?:root|nobody|\d+)$/.test(name))
      throw new Error(`'${name}' is not the name of a known ${option.slice(1)}`);
    return () => isOwner(name);
  }
  throw new Refusal(`the predicate ${option}`);
}
