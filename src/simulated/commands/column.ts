import { Refusal } from "../workarounds/notices.ts";
import { bytesToText } from "../workarounds/raw-bytes.ts";
import { joinLines, type Tool } from "./call.ts";

const WIDE = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Emoji_Presentation}]/gu;

function widthOf(text: string): number {
  return [...text.replace(/\p{M}/gu, "").replace(WIDE, "xx")].length;
}

/** just-bash's `column` drops empty cells, which moves the others under the wrong heading. */
export const column: Tool = {
  name: "column",
  options: "t|table s|separator= o|output-separator=",
  async run(call) {
    const { options } = call;
    if (!options.has("t")) throw new Refusal("filling columns", "use -t");
    const [first = "", ...others] = options.value("s") ?? "";
    const cellsOf = (line: string): string[] =>
      first
        ? others.reduce((text, other) => text.replaceAll(other, first), line).split(first)
        : line.trim().split(/[ \t]+/);
    const rows = (await call.readLines())
      .map(bytesToText)
      .filter((line) => line.trim())
      .map(cellsOf);
    const widths: number[] = [];
    for (const row of rows)
      for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, widthOf(cell));
    const pad = (cell: string, at: number): string =>
      at === widths.length - 1 ? cell : cell + " ".repeat((widths[at] ?? 0) - widthOf(cell));
    call.print(
      joinLines(rows.map((row) => widths.map((_, at) => pad(row[at] ?? "", at)).join(options.value("o") ?? "  "))),
    );
  },
};
