import { Refusal } from "../../workarounds/notices.ts";
import { type Bytes, bytesToText } from "../../workarounds/raw-bytes.ts";
import { splitLines } from "../diff/formats.ts";
import { unescaped } from "../escapes.ts";

export interface HunkLine {
  mark: " " | "-" | "+";
  text: Bytes;
}

export interface Hunk {
  /** How many lines come before it, in the old file and in the new. */
  from: number;
  to: number;
  lines: HunkLine[];
  /** What follows the ranges in its first line, such as the name of a function. */
  title: Bytes;
  /** The line of the patch, from 1, at which it begins. */
  lineNumber: number;
}

export interface Side {
  name: string | undefined;
  /** The patch says that there is no such file. */
  isAbsent: boolean;
  /** What follows the name in its header. */
  stamp: Bytes;
}

export interface FilePatch {
  sides: [Side, Side];
  hunks: Hunk[];
  /** The text before its first hunk. */
  header: Bytes[];
  isUnified: boolean;
  mode?: number;
}

const UNIFIED = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@(.*)/;
const NORMAL = /^(\d+)(?:,\d+)?([acd])(\d+)(?:,\d+)?\r?\n/;

function sideOf(line: Bytes | undefined): Side {
  const [, name, stamp = ""] = /^.{4}\s*("(?:\\.|[^"\\])*"|[^\t\r\n]+(?=\t)|\S+)([^\r\n]*)/.exec(line ?? "") ?? [];
  const plain = name?.startsWith('"') ? unescaped(name.slice(1, -1)) : name;
  const isAbsent = plain === "/dev/null" || /1970-01-01 00:00:00|Jan {2}1 00:00:00 1970/.test(stamp);
  return { name: plain === undefined || plain === "/dev/null" ? undefined : bytesToText(plain), isAbsent, stamp };
}

/** Reads unified, context and normal diffs, and passes over the text between them. */
export class PatchReader {
  readonly #lines: Bytes[];
  #at = 0;

  constructor(text: Bytes) {
    this.#lines = splitLines(text);
  }

  next(): FilePatch | undefined {
    const start = this.#at;
    const isHunk = (): boolean => this.#reader() !== undefined;
    const isNextFile = (): boolean =>
      this.#line.startsWith("diff --git ") &&
      this.#lines.slice(start, this.#at).some((line) => /^\w+ (?:file )?mode /.test(line));
    while (this.#at < this.#lines.length && !isHunk() && !isNextFile()) this.#at++;
    const header = this.#lines.slice(start, this.#at);
    const last = (pattern: RegExp): Bytes | undefined => header.findLast((line) => pattern.test(line));
    if (last(/^(?:rename from|copy from|GIT binary patch|(?:new|deleted) file mode 120000)/))
      throw new Refusal("a patch that renames or copies a file, or is of a link or binary");
    const mode = /\d{3}(?=\s*$)/.exec(last(/^new (?:file )?mode /) ?? "")?.[0];
    if (!isHunk() && !mode && !last(/^deleted file mode /)) return undefined;
    const isUnified = UNIFIED.test(this.#line);
    const hunks: Hunk[] = [];
    for (let read = this.#reader(); read; read = this.#reader()) hunks.push(read());
    let names = isUnified ? [last(/^--- /), last(/^\+\+\+ /)] : [last(/^\*\*\* /), last(/^--- /)];
    if (hunks.length === 0) {
      const [, , from, to] =
        last(/^diff --git /)
          ?.trimEnd()
          .split(" ") ?? [];
      names = [`--- ${last(/^new file/) ? "/dev/null" : from}`, `+++ ${last(/^deleted file/) ? "/dev/null" : to}`];
    }
    const sides: [Side, Side] = [sideOf(names[0]), sideOf(names[1])];
    return { sides, hunks, header, isUnified, mode: mode ? Number.parseInt(mode, 8) : undefined };
  }

  get #line(): Bytes {
    return this.#lines[this.#at] ?? "";
  }

  #reader(): (() => Hunk) | undefined {
    const following = this.#lines[this.#at + 1] ?? "";
    if (UNIFIED.test(this.#line)) return () => this.#unified();
    if (this.#line.startsWith("********") && /^\*\*\* \d/.test(following)) return () => this.#context();
    return NORMAL.test(this.#line) && /^[<>] /.test(following) ? () => this.#normal() : undefined;
  }

  #malformed(): Error {
    return new Error(`**** malformed patch at line ${this.#at + 1}: ${bytesToText(this.#line).trimEnd()}`);
  }

  /** The line without its mark, and without its end if a note says that it has none. */
  #take(markLength: number): Bytes {
    const line = this.#lines[this.#at++] ?? "";
    const text = line.slice(markLength).replace(/\n?$/, "\n");
    if (!this.#line.startsWith("\\")) return text;
    this.#at++;
    return text.slice(0, -1);
  }

  #unified(): Hunk {
    const lineNumber = this.#at + 1;
    const [, from, removed = "1", to, added = "1", title = ""] = UNIFIED.exec(this.#lines[this.#at++] ?? "") ?? [];
    let [olds, news] = [Number(removed), Number(added)];
    const lines: HunkLine[] = [];
    const hunk = { from: Number(from) - Math.sign(olds), to: Number(to) - Math.sign(news), lines, title, lineNumber };
    while (olds > 0 || news > 0) {
      // An editor may have cut the blank off an empty line of context, or such lines off the end.
      const isBare = /^[\t\n]/.test(this.#line) || (this.#line === "" && news <= 3);
      const mark = isBare ? " " : this.#line[0];
      if (mark !== "+") olds--;
      if (mark !== "-") news--;
      if ((mark !== " " && mark !== "-" && mark !== "+") || olds < 0 || news < 0) throw this.#malformed();
      lines.push({ mark, text: this.#take(isBare ? 0 : 1) });
    }
    return hunk;
  }

  #marked(pattern: RegExp): { mark: string; text: Bytes }[] {
    const lines = [];
    while (pattern.test(this.#line)) lines.push({ mark: this.#line.charAt(0), text: this.#take(2) });
    return lines;
  }

  #context(): Hunk {
    const lineNumber = ++this.#at;
    const from = Number.parseInt(this.#take(4), 10);
    const olds = this.#marked(/^[-! ] /);
    if (!/^--- \d/.test(this.#line)) throw this.#malformed();
    const to = Number.parseInt(this.#take(4), 10);
    const news = this.#marked(/^[+! ] /);
    const lines: HunkLine[] = [];
    for (let [x, y] = [0, 0]; x < olds.length || y < news.length; x++, y++) {
      for (let line = olds[x]; line && line.mark !== " "; line = olds[++x]) lines.push({ mark: "-", text: line.text });
      for (let line = news[y]; line && line.mark !== " "; line = news[++y]) lines.push({ mark: "+", text: line.text });
      const kept = olds[x] ?? news[y];
      if (kept) lines.push({ mark: " ", text: kept.text });
    }
    const has = (absent: string): number => Number(lines.some(({ mark }) => mark !== absent));
    return { from: from - has("+"), to: to - has("-"), lines, title: "", lineNumber };
  }

  #normal(): Hunk {
    const lineNumber = this.#at + 1;
    const [, from, letter, to] = NORMAL.exec(this.#take(0)) ?? [];
    const olds = this.#marked(/^< /).map(({ text }): HunkLine => ({ mark: "-", text }));
    if (letter === "c") this.#at++;
    const news = this.#marked(/^> /).map(({ text }): HunkLine => ({ mark: "+", text }));
    const starts = { from: Number(from) - Math.sign(olds.length), to: Number(to) - Math.sign(news.length) };
    return { ...starts, lines: [...olds, ...news], title: "", lineNumber };
  }
}

export function reversed(patch: FilePatch): FilePatch {
  function turned(hunk: Hunk): Hunk {
    const lines: HunkLine[] = [];
    let added: HunkLine[] = [];
    for (const { mark, text } of hunk.lines) {
      if (mark === "-") added.push({ mark: "+", text });
      else if (mark === "+") lines.push({ mark: "-", text });
      else {
        for (const line of [...added, { mark, text }]) lines.push(line);
        added = [];
      }
    }
    return { ...hunk, from: hunk.to, to: hunk.from, lines: lines.concat(added) };
  }
  return { ...patch, sides: [patch.sides[1], patch.sides[0]], hunks: patch.hunks.map(turned), mode: undefined };
}
