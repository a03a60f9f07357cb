import type { Work } from "../../../pacer.ts";
import { diffLines, type Hunk, linesOf } from "../lines/diff.ts";

const CONTEXT_LINES = 3;

export interface TextPatch {
  /** From the first `@@` on. */
  hunks: string;
  insertions: number;
  deletions: number;
}

export function* patchText(oldText: string, newText: string, context: number = CONTEXT_LINES): Work<TextPatch> {
  const [before, after] = [yield* linesOf(oldText), yield* linesOf(newText)];
  const patch = { hunks: "", insertions: 0, deletions: 0 };
  function* add(sign: string, lines: string[], start: number, end: number): Work<void> {
    for (let at = start; at < end; at++) {
      const line = lines[at] as string;
      patch.hunks += sign + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`);
      if (at % 64 === 0) yield;
    }
  }
  for (const group of closeGroups(yield* diffLines(before, after), context)) {
    const [first, last] = [group[0] as Hunk, group.at(-1) as Hunk];
    const [above, below] = [Math.min(context, first.start), Math.min(context, before.length - last.end)];
    patch.hunks += `@@ -${range(first.start - above, last.end + below)} +${range(first.newStart - above, last.newEnd + below)} @@\n`;
    let done = first.start - above;
    for (const { start, end, newStart, newEnd } of group) {
      yield* add(" ", before, done, start);
      yield* add("-", before, start, end);
      yield* add("+", after, newStart, newEnd);
      patch.deletions += end - start;
      patch.insertions += newEnd - newStart;
      done = end;
    }
    yield* add(" ", before, done, done + below);
  }
  return patch;
}

/** Changes whose lines of context would meet are one hunk. */
function closeGroups(hunks: Hunk[], context: number): Hunk[][] {
  const groups: Hunk[][] = [];
  for (const [index, hunk] of hunks.entries()) {
    if (hunk.start - (hunks[index - 1]?.end ?? -Infinity) > 2 * context) groups.push([]);
    groups.at(-1)?.push(hunk);
  }
  return groups;
}

function range(start: number, end: number): string {
  return `${end > start ? start + 1 : start},${end - start}`;
}
