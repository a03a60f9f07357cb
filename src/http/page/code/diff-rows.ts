import { diffWordsWithSpace } from "diff";
import type { Token } from "./tokens.ts";

export interface DiffLine {
  /** `@` starts a hunk. */
  sign: " " | "+" | "-" | "@";
  text: string;
  oldNumber?: number | undefined;
  newNumber?: number | undefined;
  lacksNewline?: true;
}

export interface ColouredLine extends DiffLine {
  tokens: Token[];
}

/** Lines that differ in more than this many words are told apart by nothing but their colour. */
const WORDS = { edits: 16, lineLength: 400 };

export function linesOf(patch: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let [oldNumber, newNumber] = [0, 0];
  for (const line of patch.split("\n").slice(0, -1)) {
    const [sign, text] = [line[0] as DiffLine["sign"] | "\\", line.slice(1)];
    if (sign === "\\") (lines.at(-1) as DiffLine).lacksNewline = true;
    else if (sign === "@") {
      [oldNumber = 0, newNumber = 0] = Array.from(line.matchAll(/[-+](\d+)/g), ([, digits]) => Number(digits));
      lines.push({ sign, text: line });
    } else {
      lines.push({
        sign,
        text,
        oldNumber: sign === "+" ? undefined : oldNumber++,
        newNumber: sign === "-" ? undefined : newNumber++,
      });
    }
  }
  // A CR is shown only where some lines lack it, since that may be the change.
  const isCrlf = lines.every(({ sign, text, lacksNewline }) => sign === "@" || lacksNewline || text.endsWith("\r"));
  return isCrlf
    ? lines.map((line) => (line.lacksNewline ? line : { ...line, text: line.text.replace(/\r$/, "") }))
    : lines;
}

/** The old and the new side of each hunk, since each is coloured as a text of its own. */
export function sidesOf(lines: DiffLine[]): DiffLine[][] {
  const hunks: DiffLine[][] = [[]];
  for (const line of lines) {
    if (line.sign === "@") hunks.push([]);
    else hunks.at(-1)?.push(line);
  }
  return hunks.flatMap((hunk) => ["+", "-"].map((other) => hunk.filter(({ sign }) => sign !== other)));
}

/** `colours` has the tokens of each line of `sides`. */
export function coloured(lines: DiffLine[], sides: DiffLine[][], colours: Token[][][]): ColouredLine[] {
  const tokens = colours.flat();
  const byLine = new Map(sides.flat().map((line, index) => [line, tokens[index]]));
  const result = lines.map((line): ColouredLine => ({ ...line, tokens: byLine.get(line) ?? [] }));
  for (const [old, next] of paired(result)) if (old && next && old !== next) markWords(old, next);
  return result;
}

/** The rows of a side-by-side diff. A line that has not changed is on both sides. */
export function paired<T extends DiffLine>(lines: T[]): [old: T | undefined, next: T | undefined][] {
  const rows: [T | undefined, T | undefined][] = [];
  let unpaired = 0;
  for (const line of lines) {
    if (line.sign === "-") rows.push([line, undefined]);
    else if (line.sign === "+" && unpaired < rows.length) (rows[unpaired++] as [T, T])[1] = line;
    else unpaired = rows.push([line.sign === "+" ? undefined : line, line]);
  }
  return rows;
}

function markWords(old: ColouredLine, next: ColouredLine): void {
  const longer = Math.max(old.text.length, next.text.length);
  const parts = longer <= WORDS.lineLength && diffWordsWithSpace(old.text, next.text, { maxEditLength: WORDS.edits });
  if (!parts) return;
  const kept = parts.filter(({ added, removed }) => !added && !removed).map(({ value }) => value.trim());
  if (kept.join("").length * 3 < Math.max(old.text.trim().length, next.text.trim().length)) return;
  const marksOf = (own: "added" | "removed", other: "added" | "removed"): boolean[] =>
    parts.filter((part) => !part[other]).flatMap((part) => Array<boolean>(part.value.length).fill(part[own]));
  old.tokens = marked(old.tokens, marksOf("removed", "added"));
  next.tokens = marked(next.tokens, marksOf("added", "removed"));
}

/** `marks` has one entry for each code unit. */
function marked(tokens: Token[], marks: boolean[]): Token[] {
  const pieces: Token[] = [];
  let offset = 0;
  for (const { text, kind } of tokens) {
    for (let start = 0, end = 1; start < text.length; end++) {
      if (end < text.length && marks[offset + end] === marks[offset + start]) continue;
      pieces.push({ text: text.slice(start, end), kind: marks[offset + start] ? `${kind} word` : kind });
      start = end;
    }
    offset += text.length;
  }
  return pieces;
}
