import { type Bytes, bytesToText, isAscii } from "../workarounds/raw-bytes.ts";
import { linesOf, type Tool } from "./call.ts";
import { type RangedInput, rangedInputs } from "./ranged-input.ts";

function countLines(bytes: Bytes): number {
  let count = 0;
  for (let at = bytes.indexOf("\n"); at >= 0; at = bytes.indexOf("\n", at + 1)) count++;
  return count;
}

function countWords(bytes: Bytes): number {
  let count = 0;
  let inWord = false;
  for (let at = 0; at < bytes.length; at++) {
    const code = bytes.charCodeAt(at);
    const isSpace = code === 32 || (code >= 9 && code <= 13);
    if (!isSpace && !inWord) count++;
    inWord = !isSpace;
  }
  return count;
}

function countCharacters(bytes: Bytes): number {
  return isAscii(bytes) ? bytes.length : bytes.replace(/[\x80-\xbf]/g, "").length;
}

function widestLine(bytes: Bytes): number {
  const width = (line: string): number =>
    Array.from(line).reduce((at, char) => (char === "\t" ? at + 8 - (at % 8) : char < " " ? at : at + 1), 0);
  return linesOf(bytesToText(bytes)).reduce((most, line) => Math.max(most, width(line)), 0);
}

const COLUMNS = ["l", "w", "m", "c", "L"] as const;
type Column = (typeof COLUMNS)[number];

/** The size alone needs none of the bytes. */
async function count(input: RangedInput, columns: Column[]): Promise<number[]> {
  const counts = { l: 0, w: 0, m: 0, c: input.size, L: 0 };
  let last = "";
  let openLine = "";
  for await (const [at, bytes] of columns.some((name) => name !== "c") ? input.forwards() : []) {
    if (columns.includes("l")) counts.l += countLines(bytes);
    // A word that two parts share is counted in the first.
    if (columns.includes("w"))
      counts.w +=
        countWords(bytes) - (countWords(last + bytes.slice(0, 1)) < countWords(`${last} ${bytes.slice(0, 1)}`) ? 1 : 0);
    if (columns.includes("m")) counts.m += countCharacters(bytes);
    last = bytes.slice(-1);
    if (!columns.includes("L")) continue;
    const end = at + bytes.length < input.size ? bytes.lastIndexOf("\n") + 1 : bytes.length;
    if (end > 0) counts.L = Math.max(counts.L, widestLine(openLine + bytes.slice(0, end)));
    openLine = (end > 0 ? "" : openLine) + bytes.slice(end);
  }
  return columns.map((name) => counts[name]);
}

/** just-bash's `wc` pads its columns otherwise, and lacks `-L`. */
export const wc: Tool = {
  name: "wc",
  options: "l|lines w|words m|chars c|bytes L|max-line-length",
  async run(call) {
    const isAsked = (name: string): boolean =>
      call.options.given.length > 0 ? call.options.has(name) : "lwc".includes(name);
    const columns = COLUMNS.filter(isAsked);
    const rows: { counts: number[]; name: string }[] = [];
    let size = 0;
    for await (const [name, input] of rangedInputs(call)) {
      rows.push({ counts: await count(input, columns), name });
      size += input.size;
    }
    if (call.inputs.length > 1) {
      const totals = columns.map((name, at) =>
        rows.reduce((all, { counts }) => (name === "L" ? Math.max(all, counts[at] ?? 0) : all + (counts[at] ?? 0)), 0),
      );
      rows.push({ counts: totals, name: "total" });
    }
    const isPiped = call.inputs.includes("-") && !call.streams?.isFile;
    const width = columns.length === 1 && call.inputs.length === 1 ? 1 : Math.max(String(size).length, isPiped ? 7 : 1);
    for (const { counts, name } of rows) {
      const cells = counts.map((count) => String(count).padStart(width));
      call.print(`${(call.operands.length > 0 ? [...cells, name] : cells).join(" ")}\n`);
    }
  },
};
