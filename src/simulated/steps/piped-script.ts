import { NOTHING } from "../streams/channel.ts";
import { type Bytes, fromBuffer, scriptIn } from "../workarounds/raw-bytes.ts";
import { type Line, parseLines } from "./lists.ts";
import type { Shell } from "./shell.ts";

/** With a quote, it may be the end of a word of several lines. */
const BLANK_OR_COMMENT = /^\s*(?:#[^'"`]*)?$/;

/**
 * The lines of a script that `shell` reads from its stdin. While one runs, the later ones are its input, and those that
 * it reads do not run.
 */
export async function* pipedLines(shell: Shell): AsyncGenerator<Line> {
  let firstRow = 0;
  for (let script = await readRest(shell); script.length > 0; ) {
    const bytes = fromBuffer(script);
    const lines = await parseLines(shell, "\n".repeat(firstRow) + scriptIn(bytes), "stdin");
    const ends = endsOf(lines, bytes, firstRow);
    const following = new Map(ends.map((end, index) => [end, index + 1]));
    const usesLineNumbers = bytes.includes("LINENO");
    let rest: Buffer = NOTHING;
    let next: number | undefined = 0;
    while (next !== undefined && next < lines.length) {
      shell.descriptors.find(0)?.unread(script.subarray(ends[next]));
      let hasExited = true;
      try {
        yield lines[next] as Line;
        hasExited = false;
      } finally {
        // bash reads a file ahead, and gives nothing back when it exits.
        if (!hasExited || shell.descriptors.find(0)?.kind === "file") rest = await readRest(shell);
      }
      // What is left must be parsed anew, unless it starts where a line has ended.
      const isTail =
        rest.buffer === script.buffer && rest.byteOffset + rest.length === script.byteOffset + script.length;
      let found: number | undefined = isTail ? following.get(script.length - rest.length) : undefined;
      // Lines that were read as data do not count, so the later ones need new numbers.
      if (usesLineNumbers && found !== next + 1) found = undefined;
      if (found === undefined) firstRow += bytes.slice(0, ends[next]).split("\n").length - 1;
      next = found;
    }
    script = next === undefined ? rest : NOTHING;
  }
}

/** The offset in `bytes` after each line, and before the blank rows and comments that follow it. */
function endsOf(lines: Line[], bytes: Bytes, firstRow: number): number[] {
  const rows = bytes.split("\n");
  let [row, offset] = [0, 0];
  return lines.map((_, index) => {
    let end = (lines[index + 1]?.row ?? firstRow + rows.length) - firstRow;
    while (end > row && BLANK_OR_COMMENT.test(rows[end - 1] ?? "")) end--;
    for (; row < end; row++) offset += (rows[row] ?? "").length + 1;
    return Math.min(offset, bytes.length);
  });
}

async function readRest(shell: Shell): Promise<Buffer> {
  const { run, descriptors, process } = shell;
  const stdin = descriptors.find(0);
  const rest = stdin ? await stdin.readAll(process, run.limits.maxStringLength) : NOTHING;
  if (!rest) throw run.limit("string length", "maxStringLength");
  return rest;
}
