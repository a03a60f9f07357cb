import type { Bytes } from "../workarounds/raw-bytes.ts";

/** Lines `[from, fromEnd)` of the old file became `[to, toEnd)` of the new. */
export interface Edit {
  from: number;
  fromEnd: number;
  to: number;
  toEnd: number;
}

/** Lines keep their ends, so that a missing final newline is a difference. */
export function splitLines(bytes: Bytes): Bytes[] {
  return bytes.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

function marked(mark: string, lines: Bytes[]): Bytes {
  return lines.map((line) => mark + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`)).join("");
}

export function normalFormat(edits: Edit[], before: Bytes[], after: Bytes[]): Bytes {
  const range = (start: number, end: number): string => (end - start > 1 ? `${start + 1},${end}` : String(end));
  const print = ({ from, fromEnd, to, toEnd }: Edit): Bytes => {
    const letter = from === fromEnd ? "a" : to === toEnd ? "d" : "c";
    const sides = [marked("< ", before.slice(from, fromEnd)), marked("> ", after.slice(to, toEnd))];
    return `${range(from, fromEnd)}${letter}${range(to, toEnd)}\n${sides.join(letter === "c" ? "---\n" : "")}`;
  };
  return edits.map(print).join("");
}

export function unifiedFormat(edits: Edit[], before: Bytes[], after: Bytes[], context: number): Bytes {
  const hunks: Edit[][] = [];
  for (const [at, edit] of edits.entries()) {
    if (edit.from - (edits[at - 1]?.fromEnd ?? -Infinity) > 2 * context) hunks.push([]);
    hunks.at(-1)?.push(edit);
  }
  const range = (start: number, end: number): string =>
    end - start === 1 ? String(end) : `${end > start ? start + 1 : start},${end - start}`;
  const print = (hunk: Edit[]): Bytes => {
    const [first, last] = [hunk[0] as Edit, hunk.at(-1) as Edit];
    const [lead, trail] = [
      Math.min(context, first.from, first.to),
      Math.min(context, before.length - last.fromEnd, after.length - last.toEnd),
    ];
    const body = hunk.map(({ from, fromEnd, to, toEnd }, at) => {
      const kept = before.slice(hunk[at - 1]?.fromEnd ?? from - lead, from);
      return marked(" ", kept) + marked("-", before.slice(from, fromEnd)) + marked("+", after.slice(to, toEnd));
    });
    const header = `@@ -${range(first.from - lead, last.fromEnd + trail)} +${range(first.to - lead, last.toEnd + trail)} @@\n`;
    return header + body.join("") + marked(" ", before.slice(last.fromEnd, last.fromEnd + trail));
  };
  return hunks.map(print).join("");
}
