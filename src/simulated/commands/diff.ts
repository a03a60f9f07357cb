import { posix } from "node:path";
import { globMatcher } from "../../regex/glob.ts";
import type { Bytes } from "../workarounds/raw-bytes.ts";
import { type Call, inside, type Tool } from "./call.ts";
import { strftime, zoneOf } from "./dates.ts";
import { type Edit, normalFormat, splitLines, unifiedFormat } from "./diff-format.ts";
import { sizeOf } from "./size.ts";

/** The search is quadratic in the edits. Past this many, all between the first and last difference is one edit. */
const MOST_EDITS = 4000;

function comparable({ options }: Call, lines: Bytes[]): Bytes[] {
  let keys = lines;
  if (options.has("strip-trailing-cr")) keys = keys.map((line) => line.replace(/\r\n$/, "\n"));
  if (options.has("w", "b", "Z")) keys = keys.map((line) => line.trimEnd());
  if (options.has("w", "b")) keys = keys.map((line) => line.replace(/[ \t\r\f\v]+/g, options.has("w") ? "" : " "));
  return options.has("i") ? keys.map((line) => line.replace(/[a-z]+/g, (run) => run.toUpperCase())) : keys;
}

async function editsBetween(before: Bytes[], after: Bytes[]): Promise<Edit[]> {
  const { diffArrays } = await import("diff");
  // A line that only one side has is certainly an edit, so the search leaves it out.
  const shared = (lines: Bytes[], others: Set<Bytes>): number[] =>
    Array.from(lines.keys()).filter((at) => others.has(lines[at] as Bytes));
  const [olds, news] = [shared(before, new Set(after)), shared(after, new Set(before))];
  const changes =
    diffArrays(
      olds.map((at) => before[at]),
      news.map((at) => after[at]),
      { maxEditLength: MOST_EDITS },
    ) ?? [];
  const edits: Edit[] = [];
  let [from, to, old, added] = [0, 0, 0, 0];
  const keep = (fromEnd: number, toEnd: number): void => {
    if (fromEnd > from || toEnd > to) edits.push({ from, fromEnd, to, toEnd });
    [from, to] = [fromEnd + 1, toEnd + 1];
  };
  for (const change of changes) {
    if (change.added) added += change.count;
    else if (change.removed) old += change.count;
    else for (let count = 0; count < change.count; count++) keep(olds[old++] as number, news[added++] as number);
  }
  keep(before.length, after.length);
  return edits;
}

async function compareFiles(call: Call, names: [string, string], heading: string): Promise<void> {
  const { options } = call;
  const stats = [await call.stat(names[0]), await call.stat(names[1])];
  const read = async (at: 0 | 1): Promise<Bytes | undefined> =>
    !stats[at] && options.has("N") && names[at] !== "-" ? "" : call.tryRead(names[at]);
  const [a, b] = [await read(0), await read(1)];
  if (a === undefined || b === undefined) return;
  const isBinary = !options.has("a") && (a.includes("\0") || b.includes("\0"));
  const [before, after] = a === b || isBinary ? [[], []] : [splitLines(a), splitLines(b)];
  const isBlank = ({ from, fromEnd, to, toEnd }: Edit): boolean =>
    [...before.slice(from, fromEnd), ...after.slice(to, toEnd)].every((line) => line === "\n");
  const edits = (await editsBetween(comparable(call, before), comparable(call, after))).filter(
    (edit) => !(options.has("B") && isBlank(edit)),
  );
  if (isBinary ? a === b : edits.length === 0)
    return call.print(options.has("s") ? `Files ${names.join(" and ")} are identical\n` : "");
  call.exitCode ||= 1;
  if (options.has("q") || isBinary)
    return call.print(`${options.has("q") ? "Files" : "Binary files"} ${names.join(" and ")} differ\n`);
  call.print(heading);
  if (!options.has("u", "U", "unified")) return call.write(normalFormat(edits, before, after));
  const time = (at: number): Date => stats[at]?.mtime ?? new Date(names[at] === "-" ? Date.now() : 0);
  const label = (at: number): string =>
    options.values("label")[at] ?? `${names[at]}\t${strftime("%F %T.%N %z", time(at), zoneOf(call))}`;
  call.print(`--- ${label(0)}\n+++ ${label(1)}\n`);
  call.write(unifiedFormat(edits, before, after, sizeOf(options.value("U") ?? (options.value("unified") || "3"))));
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
    const kinds = [left, right].map((stat) => (stat?.isDirectory ? "directory" : "regular file"));
    const isOneSided = !(left && right) && !options.has("N");
    if (isOneSided || (left && right && kinds[0] !== kinds[1])) {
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
  loadsLibrary: true,
  options:
    "u U= unified? normal q|brief s|report-identical-files r|recursive N|new-file a|text i|ignore-case w|ignore-all-space b|ignore-space-change Z|ignore-trailing-space B|ignore-blank-lines strip-trailing-cr x|exclude= label= color? d|minimal",
  async run(call) {
    const [a, b, extra] = call.operands;
    if (a === undefined || b === undefined || extra !== undefined) throw new Error("needs two operands");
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
