import { scriptText } from "../../provider/script-text.ts";
import { NOTHING } from "../streams/channel.ts";
import { fromBuffer, unmarkedText } from "../workarounds/raw-bytes.ts";
import { type Line, parseLines } from "./lists.ts";
import type { Shell } from "./shell.ts";

/** With a quote, it may be the end of a word of several lines. */
const BLANK_OR_COMMENT = /^\s*(?:#[^'"`]*)?$/;

/**
 * The lines of a script that `shell` reads from its stdin. While one runs, the later ones are its input, and those that
 * it reads do not run.
 */
export async function* pipedLines(shell: Shell): AsyncGenerator<Line> {
  let linesRun = 0;
  for (let rest = await readRest(shell); rest.length > 0; ) {
    const script = rest;
    const rows = fromBuffer(script).split("\n");
    const text = "\n".repeat(linesRun) + scriptText(unmarkedText(fromBuffer(script)));
    const lines = await parseLines(shell, text, "stdin");
    let [row, offset] = [0, 0];
    rest = NOTHING;
    for (const [index, line] of lines.entries()) {
      let end = (lines[index + 1]?.row ?? rows.length + linesRun) - linesRun;
      while (end > row && BLANK_OR_COMMENT.test(rows[end - 1] ?? "")) end--;
      for (; row < end; row++) offset += (rows[row] ?? "").length + 1;
      const later = script.subarray(offset);
      shell.descriptors.find(0)?.unread(later);
      let hasExited = true;
      try {
        yield line;
        hasExited = false;
      } finally {
        // bash reads a file ahead, and gives nothing back when it exits.
        if (!hasExited || shell.descriptors.find(0)?.kind === "file") rest = await readRest(shell);
      }
      if (rest.length !== later.length || rest.buffer !== later.buffer) break;
      rest = NOTHING;
    }
    linesRun += row;
  }
}

async function readRest(shell: Shell): Promise<Buffer> {
  const { run, descriptors, process } = shell;
  const stdin = descriptors.find(0);
  const rest = stdin ? await stdin.readAll(process, run.limits.maxStringLength) : NOTHING;
  if (!rest) throw run.limit("string length", "maxStringLength");
  return rest;
}
