import { logCaught } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import type { Change } from "../../workspace/index.ts";
import { count, paint, visible } from "../output.ts";
import { blobAt, idOf } from "./blob.ts";
import { hunksOf } from "./hunks.ts";
import { type PatchOptions, textOf } from "./patch.ts";

export type FileStat = { insertions: number; deletions: number } | { binary: true; before: number; after: number };

const LONGEST_BAR = 40;

/** For those changes that a patch would hold. */
export async function statOf(changes: Change[], options: PatchOptions): Promise<Map<Change, FileStat>> {
  const stats = new Map<Change, FileStat>();
  for (const change of changes) {
    try {
      const stat = await fileStat(change, options);
      if (stat) stats.set(change, stat);
    } catch (error) {
      if (!(error instanceof StaleReference)) throw error;
      logCaught(error);
      options.onUnreadable(change, error);
    }
  }
  return stats;
}

async function fileStat(change: Change, { before, after }: PatchOptions): Promise<FileStat | undefined> {
  const old = change.kind === "added" ? undefined : await blobAt(before, change.path);
  const next = change.kind === "deleted" ? undefined : await blobAt(after, change.path);
  if (old?.mode === next?.mode && old?.size === next?.size && (await idOf(old)) === (await idOf(next)))
    return undefined;
  const [oldText, nextText] = [await textOf(old), await textOf(next)];
  if (oldText === undefined || nextText === undefined)
    return { binary: true, before: old?.size ?? 0, after: next?.size ?? 0 };
  const lines = hunksOf(oldText, nextText).flatMap((hunk) => hunk.lines);
  const signed = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
  return { insertions: signed("+"), deletions: signed("-") };
}

/** As `git diff --stat` lays it out. */
export function describeStat(stats: Map<Change, FileStat>, nameOf: PatchOptions["nameOf"]): string[] {
  if (stats.size === 0) return [];
  const rows = [...stats].map(([change, stat]) => {
    const { insertions, deletions } = "binary" in stat ? { insertions: 0, deletions: 0 } : stat;
    const amount = "binary" in stat ? "Bin" : String(insertions + deletions);
    return { name: visible(nameOf(change)), stat, insertions, deletions, amount };
  });
  type Row = (typeof rows)[number];
  const most = (measure: (row: Row) => number): number => rows.reduce((max, row) => Math.max(max, measure(row)), 0);
  const [nameWidth, amountWidth] = [most(({ name }) => name.length), most(({ amount }) => amount.length)];
  const scale = Math.min(1, LONGEST_BAR / most(({ insertions, deletions }) => insertions + deletions));
  const bar = (colour: "green" | "red", sign: string, lines: number): string =>
    lines > 0 ? paint(colour, sign.repeat(Math.ceil(lines * scale))) : "";
  const lines = rows.map(({ name, stat, insertions, deletions, amount }) => {
    const picture =
      "binary" in stat
        ? `${stat.before} -> ${stat.after} bytes`
        : bar("green", "+", insertions) + bar("red", "-", deletions);
    return ` ${name.padEnd(nameWidth)} | ${amount.padStart(amountWidth)} ${picture}`.trimEnd();
  });
  const [added, removed] = (["insertions", "deletions"] as const).map((key) =>
    rows.reduce((sum, row) => sum + row[key], 0),
  ) as [number, number];
  const totals = [
    `${count(rows.length, "file")} changed`,
    ...(added > 0 || removed === 0 ? [`${count(added, "insertion")}(+)`] : []),
    ...(removed > 0 || added === 0 ? [`${count(removed, "deletion")}(-)`] : []),
  ];
  return [...lines, ` ${totals.join(", ")}`];
}
