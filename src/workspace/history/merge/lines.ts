import { diffArrays } from "diff";

/** Past this many differing lines, all that lies between the first and the last counts as one change. */
const MOST_EDITS = 2000;

/** What one side has in place of the base's lines from `start` up to `end`. */
interface Hunk {
  side: 0 | 1;
  start: number;
  end: number;
  lines: string[];
}

/** Three-way by line. As in git, changes that overlap or touch conflict, unless they are the same. */
export function mergeLines(
  base: Uint8Array,
  ours: Uint8Array,
  theirs: Uint8Array,
  onConflict: "ours" | "theirs" | "markers",
): { bytes: Uint8Array; conflicted: boolean } {
  const original = linesOf(base);
  const hunks = [...hunksOf(original, linesOf(ours), 0), ...hunksOf(original, linesOf(theirs), 1)];
  hunks.sort((a, b) => a.start - b.start);
  let [text, done, conflicted] = ["", 0, false];
  for (let next = 0; next < hunks.length; ) {
    const first = next;
    let { start, end } = hunks[next++] as Hunk;
    for (let hunk = hunks[next]; hunk && hunk.start <= end; hunk = hunks[++next]) end = Math.max(end, hunk.end);
    const [mine, other] = [0, 1].map((side) =>
      patched(
        original,
        start,
        end,
        hunks.slice(first, next).filter((hunk) => hunk.side === side),
      ),
    );
    const agreed = mine === undefined || other === undefined || mine === other;
    conflicted ||= !agreed;
    text += original.slice(done, start).join("");
    text += agreed
      ? (mine ?? other)
      : onConflict === "markers"
        ? marked(mine, other)
        : onConflict === "ours"
          ? mine
          : other;
    done = end;
  }
  return { bytes: Buffer.from(text + original.slice(done).join(""), "latin1"), conflicted };
}

/** As Latin-1, which keeps the bytes of any encoding. Each line has its own end. */
function linesOf(bytes: Uint8Array): string[] {
  return (
    Buffer.from(bytes)
      .toString("latin1")
      .match(/[^\n]*\n|[^\n]+/g) ?? []
  );
}

function hunksOf(base: string[], changed: string[], side: Hunk["side"]): Hunk[] {
  const parts = diffArrays(base, changed, { maxEditLength: MOST_EDITS });
  if (!parts) {
    const shorter = Math.min(base.length, changed.length);
    let [start, kept] = [0, 0];
    while (start < shorter && base[start] === changed[start]) start++;
    while (start + kept < shorter && base.at(-kept - 1) === changed.at(-kept - 1)) kept++;
    return [{ side, start, end: base.length - kept, lines: changed.slice(start, changed.length - kept) }];
  }
  const hunks: Hunk[] = [];
  let [at, open]: [number, Hunk | undefined] = [0, undefined];
  for (const { added, removed, value } of parts) {
    if (!added && !removed) open = undefined;
    else if (!open) open = hunks[hunks.push({ side, start: at, end: at, lines: [] }) - 1];
    if (!added) at += value.length;
    if (open) Object.assign(open, { end: at, lines: added ? open.lines.concat(value) : open.lines });
  }
  return hunks;
}

/** The base's lines from `start` up to `end`, with one side's `hunks`. Undefined if it has none there. */
function patched(base: string[], start: number, end: number, hunks: Hunk[]): string | undefined {
  if (hunks.length === 0) return undefined;
  const text = hunks.map(
    (hunk, index) => base.slice(hunks[index - 1]?.end ?? start, hunk.start).join("") + hunk.lines.join(""),
  );
  return text.join("") + base.slice(hunks.at(-1)?.end, end).join("");
}

function marked(ours: string, theirs: string): string {
  const lineEnd = (ours || theirs).includes("\r\n") ? "\r\n" : "\n";
  const ended = (text: string): string => (text === "" || text.endsWith("\n") ? text : text + lineEnd);
  return [`<<<<<<< ours`, `${ended(ours)}=======`, `${ended(theirs)}>>>>>>> theirs`, ""].join(lineEnd);
}
