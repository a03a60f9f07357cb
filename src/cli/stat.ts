import type { FilePatch, FileStat } from "../workspace/index.ts";
import { count, paint, visible } from "./output.ts";

const LONGEST_BAR = 40;

/** As `git diff --stat` lays it out. */
export function describeStat(stats: Map<FilePatch, FileStat>): string[] {
  if (stats.size === 0) return [];
  const rows = [...stats].map(([{ name }, stat]) => {
    const { insertions, deletions } = "binary" in stat ? { insertions: 0, deletions: 0 } : stat;
    const amount = "binary" in stat ? "Bin" : String(insertions + deletions);
    return { name: visible(name), stat, insertions, deletions, amount };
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
