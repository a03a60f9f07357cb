import type { Work } from "../../../pacer.ts";
import { diffLines, type Hunk, linesOf } from "./diff.ts";

/** Conflicts that no more lines than this keep apart are shown as one. */
const CLOSE_LINES = 3;

/** Lines of the result. Those that neither side has changed are `common`, and so are those that both have alike. */
type Section = { kind: "common" | "merged"; lines: string[] } | { kind: "conflict"; ours: string[]; theirs: string[] };

/** Three-way by line, as `git merge-file`: changes that overlap or touch conflict, unless they are the same. */
export function* mergeLines(
  texts: [base: Buffer, ours: Buffer, theirs: Buffer],
  onConflict: "ours" | "theirs" | "markers",
): Work<{ bytes: Buffer; conflicted: boolean }> {
  // As Latin-1, which keeps the bytes of any encoding.
  const sides: string[][] = [];
  for (const bytes of texts) sides.push(yield* linesOf(bytes.toString("latin1")));
  const [base, ours, theirs] = sides as [string[], string[], string[]];
  const sections = yield* sectionsOf(base, ours, theirs);
  const lineEnd = [ours[0], theirs[0]].every((line = "\r\n") => line.endsWith("\r\n")) ? "\r\n" : "\n";
  const ended = (lines: string[]): string => lines.join("") + (lines.at(-1)?.endsWith("\n") === false ? lineEnd : "");
  const parts: string[] = [];
  for (const section of onConflict === "markers" ? joinClose(sections) : sections) {
    if (section.kind !== "conflict") parts.push(section.lines.join(""));
    else if (onConflict !== "markers") parts.push(section[onConflict].join(""));
    else
      parts.push(
        ["<<<<<<< ours", `${ended(section.ours)}=======`, `${ended(section.theirs)}>>>>>>> theirs`, ""].join(lineEnd),
      );
    yield;
  }
  return { bytes: Buffer.from(parts.join(""), "latin1"), conflicted: sections.some(({ kind }) => kind === "conflict") };
}

function* sectionsOf(base: string[], ours: string[], theirs: string[]): Work<Section[]> {
  const hunks: (Hunk & { lines: string[] })[] = [];
  for (const lines of [ours, theirs]) for (const hunk of yield* diffLines(base, lines)) hunks.push({ ...hunk, lines });
  hunks.sort((a, b) => a.start - b.start);
  const sections: Section[] = [];
  let done = 0;
  for (let next = 0; next < hunks.length; ) {
    const first = next;
    let { start, end } = hunks[next++] as Hunk;
    for (let hunk = hunks[next]; hunk && hunk.start <= end; hunk = hunks[++next]) end = Math.max(end, hunk.end);
    const [mine, other] = [ours, theirs].map((lines) => {
      const own = hunks.slice(first, next).filter((hunk) => hunk.lines === lines);
      const [top, bottom] = [own[0], own.at(-1)];
      return top && bottom && lines.slice(top.newStart - (top.start - start), bottom.newEnd + (end - bottom.end));
    });
    sections.push({ kind: "common", lines: base.slice(done, start) });
    if (mine && other) yield* addBoth(sections, mine, other);
    else sections.push({ kind: "merged", lines: mine ?? other ?? [] });
    done = end;
    yield;
  }
  sections.push({ kind: "common", lines: base.slice(done) });
  return sections;
}

/** Where both sides have changed the same lines, only what differs between them is a conflict. */
function* addBoth(sections: Section[], ours: string[], theirs: string[]): Work<void> {
  let done = 0;
  for (const { start, end, newStart, newEnd } of yield* diffLines(ours, theirs)) {
    sections.push(
      { kind: "common", lines: ours.slice(done, start) },
      { kind: "conflict", ours: ours.slice(start, end), theirs: theirs.slice(newStart, newEnd) },
    );
    done = end;
  }
  sections.push({ kind: "common", lines: ours.slice(done) });
}

function joinClose(sections: Section[]): Section[] {
  const joined: Section[] = [];
  let between: string[] = [];
  for (const section of sections) {
    if (section.kind === "common") {
      for (const line of section.lines) between.push(line);
      continue;
    }
    const last = joined.at(-1);
    const isClose = between.length <= CLOSE_LINES || !between.some((line) => /[a-z\d]/i.test(line));
    if (section.kind === "conflict" && last?.kind === "conflict" && isClose) {
      for (const side of ["ours", "theirs"] as const)
        for (const line of between.concat(section[side])) last[side].push(line);
    } else {
      joined.push({ kind: "common", lines: between }, section);
    }
    between = [];
  }
  return [...joined, { kind: "common", lines: between }];
}
