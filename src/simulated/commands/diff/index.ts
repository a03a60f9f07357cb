import { posix } from "node:path";
import { globMatcher } from "../../../regex/glob.ts";
import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, textToBytes } from "../../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { ByteRegex } from "../posix-regex.ts";
import { sizeOf } from "../size.ts";
import { type Edit, editsBetween } from "./edits.ts";
import { type Comparison, contextFormat, edFormat, normalFormat, splitLines, unifiedFormat } from "./formats.ts";
import { sideBySide } from "./side-by-side.ts";

const BINARY_PROBE = 4096;

function comparable({ options }: Call, lines: Bytes[]): Bytes[] {
  let keys = lines;
  if (options.has("w", "b", "Z")) keys = keys.map((line) => line.replace(/[ \t-\r]+$/, ""));
  if (options.has("w", "b")) keys = keys.map((line) => line.replace(/[ \t\r\f\v]+/g, options.has("w") ? "" : " "));
  return options.has("i") ? keys.map((line) => line.replace(/[a-z]+/g, (run) => run.toUpperCase())) : keys;
}

/** Whether `-B` and `-I` make nothing of an edit. */
function ignoring({ options }: Call, before: Bytes[], after: Bytes[]): (edit: Edit) => boolean {
  const patterns = options.values("I").map((source) => new ByteRegex(textToBytes(source), { syntax: "basic" }));
  const blank = options.has("w", "b", "Z") ? /^[ \t-\r]*$/ : /^\n$/;
  const isIgnored = (line: Bytes): boolean =>
    (options.has("B") && blank.test(line)) || patterns.some((pattern) => pattern.test(line.replace(/\n$/, "")));
  return ({ from, fromEnd, to, toEnd }) =>
    before.slice(from, fromEnd).every(isIgnored) && after.slice(to, toEnd).every(isIgnored);
}

const STYLES = {
  u: "unified",
  U: "unified",
  unified: "unified",
  c: "context",
  C: "context",
  context: "context",
  y: "sides",
  e: "ed",
};

function styleOf({ options }: Call): { style: string; context: number } {
  const given = options.all(...Object.keys(STYLES));
  const style = given.map(({ name }) => STYLES[name as keyof typeof STYLES]).at(-1) ?? "normal";
  const count = given.findLast(({ value }) => value)?.value ?? (style === "unified" || style === "context" ? "3" : "0");
  return { style, context: sizeOf(count) };
}

function printComparison(call: Call, comparison: Comparison, names: string[], times: Date[]): void {
  const { options } = call;
  const { style, context } = styleOf(call);
  function label(at: number): string {
    const [name = "", time = new Date()] = [names[at], times[at]];
    const shown = /[ "\\]/.test(name) ? JSON.stringify(name) : name;
    const format = style === "context" ? "%a %b %e %T %Y" : "%F %T.%N %z";
    return options.values("L")[at] ?? `${shown}\t${strftime(format, time, zoneOf(call))}`;
  }
  if (style === "unified")
    call.write(textToBytes(`--- ${label(0)}\n+++ ${label(1)}\n`) + unifiedFormat(comparison, context));
  else if (style === "context")
    call.write(textToBytes(`*** ${label(0)}\n--- ${label(1)}\n`) + contextFormat(comparison, context));
  else if (style === "sides") call.write(sideBySide(comparison, options));
  else call.write((style === "ed" ? edFormat : normalFormat)(comparison));
}

async function compareFiles(call: Call, names: [string, string], heading: string): Promise<void> {
  const { options } = call;
  const stats = [await call.stat(names[0]), await call.stat(names[1])];
  const isAbsent = (at: number): boolean => !stats[at] && names[at] !== "-";
  const read = async (at: 0 | 1): Promise<Bytes | undefined> =>
    isAbsent(at) && !isAbsent(1 - at) && options.has("N") ? "" : call.attempt(names[at], () => call.read(names[at]));
  const a = await read(0);
  const b = names.join() === "-,-" ? a : await read(1);
  if (a === undefined || b === undefined) return;
  const { style, context } = styleOf(call);
  const isBinary = !options.has("a") && [a, b].some((bytes) => bytes.slice(0, BINARY_PROBE).includes("\0"));
  const linesIn = (bytes: Bytes): Bytes[] =>
    isBinary ? [] : splitLines(options.has("strip-trailing-cr") ? bytes.replaceAll("\r\n", "\n") : bytes);
  const [before, after] = [linesIn(a), linesIn(b)];
  const edits = await editsBetween(call, comparable(call, before), comparable(call, after), context);
  const isIgnored = ignoring(call, before, after);
  const differs = isBinary ? a !== b : !edits.every(isIgnored);
  const both = names.map((name, at) => options.values("L")[at] ?? name).join(" and ");
  if (differs) call.exitCode ||= 1;
  if (options.has("q") || isBinary) {
    if (differs) call.print(`${options.has("q") ? "Files" : "Binary files"} ${both} differ\n`);
  } else if (differs || (style === "sides" && !options.has("suppress-common-lines"))) {
    call.print(heading);
    const times = stats.map((status, at) => status?.mtime ?? new Date(isAbsent(at) ? 0 : Date.now()));
    printComparison(call, { before, after, edits, isIgnored }, names, times);
  }
  if (!differs && options.has("s")) call.print(`Files ${both} are identical\n`);
}

async function compareFolders(call: Call, a: string, b: string): Promise<void> {
  const { options } = call;
  const list = async (folder: string): Promise<string[]> =>
    (await call.stat(folder)) ? call.fs.readdir(call.path(folder)) : [];
  const excluded = options.values("x").map((pattern) => globMatcher([pattern], "name"));
  const flags = call.args
    .filter((arg) => !call.operands.includes(arg))
    .map((arg) => `${/[*?=]/.test(arg) ? `'${arg}'` : arg} `);
  for (const name of [...new Set([...(await list(a)), ...(await list(b))])].sort()) {
    if (excluded.some((matches) => matches(name))) continue;
    const pair: [string, string] = [inside(a, name), inside(b, name)];
    const [left, right] = [await call.stat(pair[0]), await call.stat(pair[1])];
    const kinds = [left, right].map((stat) =>
      stat?.isDirectory ? "directory" : stat?.size === 0 ? "regular empty file" : "regular file",
    );
    const isOneSided = !(left && right) && !options.has("N");
    if (isOneSided || (left && right && left.isDirectory !== right.isDirectory)) {
      call.print(
        isOneSided
          ? `Only in ${left ? a : b}: ${name}\n`
          : `File ${pair[0]} is a ${kinds[0]} while file ${pair[1]} is a ${kinds[1]}\n`,
      );
      call.exitCode ||= 1;
    } else if (!kinds.includes("directory"))
      await compareFiles(call, pair, `diff ${flags.join("")}${pair.join(" ")}\n`);
    else if (options.has("r")) await compareFolders(call, ...pair);
    else call.print(`Common subdirectories: ${pair.join(" and ")}\n`);
  }
}

/** just-bash's `diff` compares no folders, takes few options, and can search for minutes. */
export const diff: Tool = {
  name: "diff",
  failure: 2,
  options:
    "u U= unified? normal q|brief s|report-identical-files r|recursive N|new-file a|text i|ignore-case w|ignore-all-space b|ignore-space-change Z|ignore-trailing-space B|ignore-blank-lines strip-trailing-cr x|exclude= L|label= c C= context? e|ed y|side-by-side W|width= suppress-common-lines left-column I|ignore-matching-lines= color? d|minimal",
  async run(call) {
    const [a, b, extra] = call.operands;
    if (a === undefined || b === undefined || extra !== undefined) throw new Error("needs two operands");
    if (call.options.value("color") === "always") throw new Refusal("colour", "leave --color out");
    const [isFolderA, isFolderB] = [(await call.stat(a))?.isDirectory, (await call.stat(b))?.isDirectory];
    if (isFolderA && isFolderB) await compareFolders(call, a, b);
    else
      await compareFiles(
        call,
        [isFolderA ? inside(a, posix.basename(b)) : a, isFolderB ? inside(b, posix.basename(a)) : b],
        "",
      );
  },
};
