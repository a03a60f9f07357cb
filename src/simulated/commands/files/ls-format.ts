// How ls prints a list of entries.
import type { FileStatus, FileType } from "../../../vfs/vfs.ts";
import { Refusal } from "../../workarounds/notices.ts";
import type { Call } from "../call.ts";
import { strftime, zoneOf } from "../dates.ts";
import { escapeControls, quote } from "../wording.ts";
import { look } from "./paths.ts";
import { deviceMinor, diskBytes, inodeOf, inUnits, modeText, OWNER, shownSize } from "./status.ts";

export interface Listed {
  name: string;
  path: string;
  type: FileType;
  /** Absent where it is not needed, or cannot be had. */
  stat?: FileStatus | undefined;
}

const HALF_YEAR_MS = 15_778_476_000;
/** For old files, and for recent ones. */
const TIME_STYLES: Record<string, string> = {
  locale: "%b %e  %Y\n%b %e %R",
  iso: "%F \n%m-%d %R",
  "long-iso": "%F %R",
  "full-iso": "%F %T.%N %z",
};
const LAYOUTS: Record<string, string> = {
  ...{ long: "l", verbose: "l", g: "l", o: "l", n: "l", "full-time": "l" },
  ...{ commas: "m", across: "x", horizontal: "x", vertical: "C", "single-column": "1" },
};
const MARKS: Record<string, string> = { classify: "F", slash: "p" };
const QUOTING: Record<string, (name: string) => string> = {
  N: (name) => name,
  Q: (name) => `"${escapeControls(name.replace(/["\\]/g, "\\$&"))}"`,
  b: (name) => escapeControls(name.replace(/[ \\]/g, "\\$&")),
  q: (name) => name.replace(/\p{Cc}/gu, "?"),
  "shell-always": quote,
  "shell-escape": (name) => (/^[#~]|[\p{Cc} !"$&'()*;<=>?[\\^`|]/u.test(name) ? quote(name) : name),
};
const QUOTING_STYLES: Record<string, string> = { literal: "N", c: "Q", escape: "b", shell: "shell-escape" };

export function dateIn(style: string, time: Date, zone: string): string {
  const formats = (style.startsWith("+") ? style.slice(1) : TIME_STYLES[style.replace(/^posix-.*/, "locale")])?.split(
    "\n",
  );
  if (!formats) throw new Error(`invalid argument '${style}' for 'time style'`);
  const age = Date.now() - time.getTime();
  return strftime(formats.at(age > -1000 && age < HALF_YEAR_MS ? -1 : 0) ?? "", time, zone);
}

/** Pads each column to its widest cell. The columns in `left` are aligned that way. */
function aligned(rows: string[][], left: number[] = []): string[] {
  const widths = rows[0]?.map((_, column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const pad = (cell: string, at: number): string => cell[left.includes(at) ? "padEnd" : "padStart"](widths?.[at] ?? 0);
  return rows.map((row) => row.map((cell, at) => `${pad(cell, at)} `).join(""));
}

/** As many columns as fit, filled downwards or across. */
function inColumns(cells: string[], width: number, across: boolean): string[] {
  for (let count = Math.max(1, Math.min(cells.length, Math.ceil(width / 3))); ; count--) {
    const height = Math.ceil(cells.length / count);
    const rows: string[][] = Array.from({ length: height }, () => []);
    const widths = new Array<number>(count).fill(3);
    for (const [at, cell] of cells.entries()) {
      const column = across ? at % count : Math.floor(at / height);
      rows[across ? Math.floor(at / count) : at % height]?.push(cell);
      widths[column] = Math.max(widths[column] ?? 0, [...cell].length + (column === count - 1 ? 0 : 2));
    }
    const needed = widths.reduce((sum, each) => sum + each);
    if (count > 1 && needed >= width && needed > 3 * count) continue;
    return rows.map((row) => {
      let [line, start] = ["", 0];
      for (const [column, cell] of row.entries()) {
        line += cell;
        let at = start + [...cell].length;
        start += widths[column] ?? 0;
        while (at < start && column < row.length - 1) {
          const isTab = start >> 3 > (at + 1) >> 3;
          line += isTab ? "\t" : " ";
          at += isTab ? 8 - (at % 8) : 1;
        }
      }
      return line;
    });
  }
}

function withCommas(cells: string[], width: number): string {
  let position = 0;
  const joined = cells.map((cell, at) => {
    const fits = position + cell.length + 2 < width;
    position = (at > 0 && fits ? position + 2 : 0) + cell.length;
    return at === 0 ? cell : `,${fits ? " " : "\n"}${cell}`;
  });
  return joined.join("");
}

export class ListFormat {
  /** The letter of the option that asks for it. */
  readonly layout: string;
  readonly marks: string;
  readonly quoted: (name: string) => string;
  readonly #call: Call;
  readonly #size: (bytes: number) => string;
  readonly #blocks: (bytes: number) => string;

  constructor(call: Call) {
    const { options } = call;
    const chosen = (...names: string[]): string[] => options.all(...names).map(({ name, value }) => value || name);
    const layouts = chosen("l", "g", "o", "n", "full-time", "m", "x", "C", "1", "format").map(
      (one) => LAYOUTS[one] ?? one,
    );
    // `-1` does not undo `-l`.
    this.layout = layouts.reduce((last, next) => (last === "l" && next === "1" ? last : next), "1");
    if (!"lmxC1".includes(this.layout)) throw new Error(`invalid argument '${this.layout}' for '--format'`);
    const marks = chosen("F", "p", "file-type", "indicator-style").at(-1) ?? "none";
    this.marks = MARKS[marks] ?? marks;
    const style = chosen("N", "Q", "b", "q", "quoting-style").at(-1) ?? "N";
    const quoted = QUOTING[QUOTING_STYLES[style] ?? style];
    if (!quoted) throw new Refusal(`--quoting-style=${style}`);
    this.quoted = quoted;
    const unit = chosen("h", "si", "block-size").at(-1)?.replace(/^h$/, "human-readable");
    [this.#call, this.#size, this.#blocks] = [call, inUnits(unit ?? "1"), inUnits(unit ?? "1024")];
  }

  get needsStatus(): boolean {
    return this.layout === "l" || this.marks === "F" || this.#call.options.has("i", "s");
  }

  printTotal(entries: Listed[]): void {
    if (this.layout !== "l" && !this.#call.options.has("s")) return;
    const total = entries.reduce((sum, { stat }) => sum + (stat ? diskBytes(stat) : 0), 0);
    this.#call.print(`total ${this.#blocks(total)}\n`);
  }

  /** The columns are wide enough for `others` too. */
  async print(entries: Listed[], others: Listed[] = []): Promise<void> {
    const call = this.#call;
    const { options } = call;
    if (entries.length === 0) return;
    const starts = this.layout === "l" || options.has("i", "s") ? this.#details([...entries, ...others]) : [];
    const cells = entries.map((entry, at) => (starts[at] ?? "") + this.quoted(entry.name) + this.#mark(entry));
    for (const [at, { name, path, stat }] of this.layout === "l" ? entries.entries() : []) {
      if (stat?.type !== "symlink") continue;
      const target = this.marks === "F" || this.marks === "file-type" ? await look(call, path) : undefined;
      const mark = target ? this.#mark({ type: target.type, stat: target }) : "";
      cells[at] = `${starts[at]}${this.quoted(name)} -> ${this.quoted(await call.tree.readlink(path))}${mark}`;
    }
    const width = (options.number("w") ?? Number(call.context.exportedEnv?.COLUMNS ?? 80)) || Infinity;
    const end = options.has("zero") ? "\0" : "\n";
    let lines = cells;
    if (this.layout === "m") lines = [withCommas(cells, width)];
    else if (/[Cx]/.test(this.layout))
      lines = width < Infinity ? inColumns(cells, width, this.layout === "x") : [cells.join("  ")];
    call.print(lines.join(end) + end);
  }

  #mark({ type, stat }: Pick<Listed, "type" | "stat">): string {
    if (this.marks === "none") return "";
    if (type === "directory") return "/";
    if (type === "symlink") return this.marks === "p" || this.layout === "l" ? "" : "@";
    return this.marks === "F" && stat && stat.mode & 0o111 ? "*" : "";
  }

  /** What comes before each name. */
  #details(entries: Listed[]): string[] {
    const { options } = this.#call;
    const [hasInode, hasBlocks, isLong] = [options.has("i"), options.has("s"), this.layout === "l"];
    const owner = options.has("n") ? String(OWNER.id) : OWNER.name;
    const owners = [!options.has("g"), !options.has("o", "G")].filter(Boolean).map(() => owner);
    const { name, value = "locale" } = options.all("full-time", "time-style").at(-1) ?? {};
    const [style, zone] = [name === "full-time" ? "full-iso" : value, zoneOf(this.#call)];
    const rows = entries.map(({ type, stat }) => {
      const row: string[] = [];
      if (hasInode) row.push(stat ? inodeOf(stat) : "?");
      if (hasBlocks) row.push(stat ? this.#blocks(diskBytes(stat)) : "?");
      if (!isLong) return row;
      const minor = deviceMinor(stat?.identity);
      if (stat)
        return [
          ...row,
          modeText(stat),
          String(stat.nlink),
          ...owners,
          minor ? `1, ${minor}` : this.#size(shownSize(stat)),
        ];
      return [...row, modeText({ type, mode: 0 }).charAt(0).padEnd(10, "?"), "?", ...owners.map(() => "?"), "?"];
    });
    if (this.layout === "m") return rows.map((row) => `${row.join(" ")} `);
    const firstOwner = Number(hasInode) + Number(hasBlocks) + 2;
    const left = owners.map((_, at) => firstOwner + at);
    return aligned(rows, left).map((start, at) => {
      const time = entries[at]?.stat?.mtime;
      return isLong ? `${start}${time ? dateIn(style, time, zone) : "?".padStart(12)} ` : start;
    });
  }
}
