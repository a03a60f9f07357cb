import { Refusal } from "../../workarounds/notices.ts";
import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { Edit } from "./edits.ts";

export interface Comparison {
  before: Bytes[];
  after: Bytes[];
  edits: Edit[];
  /** Such an edit is shown only among the context of another. */
  isIgnored(edit: Edit): boolean;
}

/** Edits that are shown together, and the lines that they span with their context. */
interface Hunk extends Edit {
  edits: Edit[];
}

/** Lines keep their ends, so that a missing final newline is a difference. */
export function splitLines(bytes: Bytes): Bytes[] {
  return bytes.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

export function marked(mark: string, lines: Bytes[]): Bytes {
  return lines.map((line) => mark + (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`)).join("");
}

const range = (start: number, end: number): string => (end - start > 1 ? `${start + 1},${end}` : String(end));
const letterOf = ({ from, fromEnd, to, toEnd }: Edit): string => (from === fromEnd ? "a" : to === toEnd ? "d" : "c");

export function unifiedRange(start: number, end: number): string {
  return end - start === 1 ? String(end) : `${end > start ? start + 1 : start},${end - start}`;
}

export function normalFormat({ edits, before, after, isIgnored }: Comparison): Bytes {
  const print = (edit: Edit): Bytes => {
    const { from, fromEnd, to, toEnd } = edit;
    const sides = [marked("< ", before.slice(from, fromEnd)), marked("> ", after.slice(to, toEnd))];
    return `${range(from, fromEnd)}${letterOf(edit)}${range(to, toEnd)}\n${sides.filter(Boolean).join("---\n")}`;
  };
  return edits.map((edit) => (isIgnored(edit) ? "" : print(edit))).join("");
}

export function edFormat({ edits, before, after, isIgnored }: Comparison): Bytes {
  if ([before, after].some((lines) => lines.at(-1)?.endsWith("\n") === false) || after.includes(".\n"))
    throw new Refusal("-e on a line without an end, or with only a dot", "use -u");
  const print = (edit: Edit): Bytes => {
    const added = after.slice(edit.to, edit.toEnd).join("");
    return `${range(edit.from, edit.fromEnd)}${letterOf(edit)}\n${added && `${added}.\n`}`;
  };
  return edits
    .map((edit) => (isIgnored(edit) ? "" : print(edit)))
    .reverse()
    .join("");
}

function hunksOf({ edits, before, after, isIgnored }: Comparison, context: number): Hunk[] {
  const groups: Edit[][] = [];
  for (const [at, edit] of edits.entries()) {
    const gap = edit.from - (edits[at - 1]?.fromEnd ?? -Infinity);
    if (isIgnored(edit) ? gap >= context : gap > 2 * context) groups.push([]);
    groups.at(-1)?.push(edit);
  }
  return groups
    .filter((group) => !group.every(isIgnored))
    .map((group) => {
      const [{ from, to }, { fromEnd, toEnd }] = [group[0] as Edit, group.at(-1) as Edit];
      const lead = Math.min(context, from, to);
      const trail = Math.min(context, before.length - fromEnd, after.length - toEnd);
      return { edits: group, from: from - lead, to: to - lead, fromEnd: fromEnd + trail, toEnd: toEnd + trail };
    });
}

export function unifiedFormat(comparison: Comparison, context: number): Bytes {
  const { before, after } = comparison;
  const print = (hunk: Hunk): Bytes => {
    let text = `@@ -${unifiedRange(hunk.from, hunk.fromEnd)} +${unifiedRange(hunk.to, hunk.toEnd)} @@\n`;
    let shown = hunk.from;
    for (const { from, fromEnd, to, toEnd } of hunk.edits) {
      text += marked(" ", before.slice(shown, from)) + marked("-", before.slice(from, fromEnd));
      text += marked("+", after.slice(to, toEnd));
      shown = fromEnd;
    }
    return text + marked(" ", before.slice(shown, hunk.fromEnd));
  };
  return hunksOf(comparison, context).map(print).join("");
}

export function contextFormat(comparison: Comparison, context: number): Bytes {
  function side(hunk: Hunk, lines: Bytes[], start: "from" | "to", mark: string): Bytes {
    const end = `${start}End` as const;
    if (hunk.edits.every((edit) => edit[start] === edit[end])) return "";
    let [text, shown] = ["", hunk[start]];
    for (const edit of hunk.edits) {
      text += marked("  ", lines.slice(shown, edit[start]));
      text += marked(letterOf(edit) === "c" ? "! " : mark, lines.slice(edit[start], edit[end]));
      shown = edit[end];
    }
    return text + marked("  ", lines.slice(shown, hunk[end]));
  }
  const print = (hunk: Hunk): Bytes =>
    `***************\n*** ${range(hunk.from, hunk.fromEnd)} ****\n${side(hunk, comparison.before, "from", "- ")}` +
    `--- ${range(hunk.to, hunk.toEnd)} ----\n${side(hunk, comparison.after, "to", "+ ")}`;
  return hunksOf(comparison, context).map(print).join("");
}
