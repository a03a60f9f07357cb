import { Refusal } from "../workarounds/notices.ts";
import { bytesToText } from "../workarounds/raw-bytes.ts";
import { type Call, joinLines, type Tool } from "./call.ts";
import { displayWidth, nextTabStop, padded } from "./display-width.ts";
import { sizeOf } from "./size.ts";

/** What `displayWidth` counts of the escapes that set colours, which take no room in a table. */
function colourWidth(cell: string): number {
  return cell
    .split("\x1b")
    .slice(1)
    .reduce((sum, rest) => sum + (/^\[[\d;]*m/.exec(rest)?.[0].length ?? 0), 0);
}

function table({ options }: Call, lines: string[]): string[] {
  const [first = "", ...others] = options.value("s") ?? "";
  const cellsOf = (line: string): string[] =>
    first
      ? others.reduce((text, other) => text.replaceAll(other, first), line).split(first)
      : (line.match(/[^ \t]+/g) ?? []);
  const names = options.value("N")?.split(",");
  const rows = [...(names && lines.length > 0 ? [names] : []), ...lines.map(cellsOf)];
  const widths: number[] = [];
  for (const row of rows)
    for (const [at, cell] of row.entries())
      widths[at] = Math.max(widths[at] ?? 0, displayWidth(cell) - colourWidth(cell));
  const right = (options.value("R")?.split(",") ?? []).map((name) => {
    if (!/^[1-9]\d*$/.test(name) && !names?.includes(name))
      throw new Refusal(`the column '${name}'`, "give its number");
    return names?.includes(name) ? names.indexOf(name) : Number(name) - 1;
  });
  const pad = (cell: string, at: number): string =>
    right.includes(at) && (cell !== "" || at < widths.length - 1)
      ? padded(cell, (widths[at] ?? 0) + colourWidth(cell), "right")
      : padded(cell, at < widths.length - 1 ? (widths[at] ?? 0) + colourWidth(cell) : 0);
  return rows.map((row) => widths.map((_, at) => pad(row[at] ?? "", at)).join(options.value("o") ?? "  "));
}

/** As many columns as fit, set apart by tabs. */
function filled({ options, context }: Call, entries: string[]): string[] {
  const width = sizeOf(options.value("c") ?? context.exportedEnv?.COLUMNS ?? "80");
  const cell = nextTabStop(entries.reduce((most, entry) => Math.max(most, displayWidth(entry)), 0));
  const across = Math.max(1, Math.floor(width / cell));
  const height = Math.ceil(entries.length / across);
  const rows = Map.groupBy(entries, (_, at) => (options.has("x") ? Math.floor(at / across) : at % height));
  const tabbed = (entry: string): string => entry + "\t".repeat(Math.ceil((cell - displayWidth(entry)) / 8));
  return Array.from(rows.values(), (row) => row.slice(0, -1).map(tabbed).join("") + row.at(-1));
}

/** just-bash's `column` drops empty cells, which moves the others under the wrong heading. */
export const column: Tool = {
  name: "column",
  options: "t|table s|separator= o|output-separator= N|table-columns= R|table-right= c|output-width= x|fillrows",
  async run(call) {
    // A NUL ends a line's text, as in C.
    const lines = (await call.readLines())
      .map((line) => bytesToText(line.replace(/\0.*/s, "")))
      .filter((line) => line.trim());
    call.print(joinLines((call.options.has("t") ? table : filled)(call, lines)));
  },
};
