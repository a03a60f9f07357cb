import { hash, randomUUID } from "node:crypto";
import type { Bytes } from "../workarounds/raw-bytes.ts";

export type Value = Bytes | number;

const MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split(" ");
const NUMBER = /^[ \t]*(-?(?:\d+\.?\d*|\.\d+))([kKMGTPE]?)/;

function asHuman(text: Bytes): number {
  const [, digits = "0", unit = ""] = NUMBER.exec(text) ?? [];
  // The unit decides first, so 2000K is less than 1M.
  return Number(digits) * 1e12 ** (unit ? "KMGTPE".indexOf(unit.toUpperCase()) + 1 : 0);
}

function asGeneral(text: Bytes): number {
  const value = Number.parseFloat(text.replace(/^(\s*[+-]?)inf.*/i, "$1Infinity"));
  return Number.isNaN(value) ? -Infinity : Math.max(value, -Number.MAX_VALUE);
}

/** Text that compares as the number does, however many digits it has. */
function asNumber(text: Bytes): Bytes {
  const [, sign, whole = "", part = ""] = /^[ \t]*(-?)0*(\d*)(?:\.(\d*))?/.exec(text) ?? [];
  const digits = whole + part.replace(/0+$/, "");
  if (!digits) return "1";
  if (!sign) return `2${String.fromCharCode(whole.length)}${digits}`;
  return `0${String.fromCharCode(0xffff - whole.length)}${digits.replace(/\d/g, (digit) => String(9 - Number(digit)))}:`;
}

/** Text that compares as `sort -V` does: `~` first, then the end, letters and the rest, with digits as numbers. */
function asVersion(text: Bytes): Bytes {
  const rank = (char: string): string =>
    char === "~" ? "\x01" : /[A-Za-z]/.test(char) ? char : String.fromCharCode(256 + char.charCodeAt(0));
  const encode = (name: string): string =>
    name.replace(
      /(\D*)0*(\d*)/g,
      (_, words: string, digits: string) =>
        `${Array.from(words, rank).join("")}\x02${String.fromCharCode(digits.length)}${digits}`,
    );
  const stem = text.replace(/(?<=.)(?:\.[A-Za-z~][A-Za-z\d~]*)+$/, "");
  return `${text === "" ? 0 : text.startsWith(".") ? 1 : 2}${encode(stem)}\0${encode(text)}`;
}

/** What is compared in the place of a key, under the ordering letters `flags`. */
export function valueUnder(flags: string): (key: Bytes) => Value {
  const salt = flags.includes("R") && randomUUID();
  if (salt) return (key) => hash("sha1", salt + key);
  if (flags.includes("n")) return asNumber;
  if (flags.includes("g")) return asGeneral;
  if (flags.includes("h")) return asHuman;
  if (flags.includes("M")) return (key) => MONTHS.indexOf(key.trimStart().slice(0, 3).toUpperCase());
  const kept = flags.includes("d") ? (key: Bytes) => key.replace(/[^A-Za-z\d \t]/g, "") : (key: Bytes) => key;
  const folded = flags.includes("f") ? (key: Bytes) => kept(key).replace(/[a-z]+/g, (run) => run.toUpperCase()) : kept;
  return flags.includes("V") ? (key) => asVersion(folded(key)) : folded;
}

export function compare(a: Value, b: Value): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
