import { isUtf8 } from "node:buffer";
import type { Work } from "../../pacer.ts";
import type { Matcher } from "../../regex/matcher.ts";
import type { FoundFile } from "../glob.ts";
import type { FileSearch } from "../grep.ts";
import { type Line, LineSelector, type Selection } from "../lines.ts";
import { type Search, toRaw } from "../search.ts";
import type { GrepOptions } from "./options.ts";

/** GNU grep reads this much at a time, and calls a file binary from the first such piece with a NUL in it. */
const GNU_BUFFER_BYTES = 96 * 1024;

/** What the options say about each file. */
interface GrepStyle {
  selection: Selection;
  report: GrepOptions["report"];
  binaryFiles: GrepOptions["binaryFiles"];
  /** A line that is not UTF-8 is printed like any other. */
  printsAnyBytes: boolean;
  onlyMatching: boolean;
  offsets: boolean;
  afterName: string | undefined;
  terminator: string;
  groupSeparator: string;
}

export function grepStyle(options: GrepOptions, matcher: Matcher, singleBytes: boolean): GrepStyle {
  const { report, maxCount, binaryFiles, groupSeparator } = options;
  const context = (side: "before-context" | "after-context"): number =>
    options.number(side) ?? options.number("context") ?? 0;
  return {
    selection: {
      matcher,
      invert: options.has("invert-match"),
      maxCount: report === "lines" || report === "count" ? maxCount : Math.min(maxCount, 1),
      before: context("before-context"),
      after: context("after-context"),
      numbers: options.has("line-number"),
    },
    report,
    binaryFiles,
    printsAnyBytes: singleBytes || binaryFiles === "text",
    onlyMatching: options.has("only-matching"),
    offsets: options.has("byte-offset"),
    afterName: options.has("null") ? "\0" : undefined,
    terminator: String.fromCharCode(matcher.terminator),
    groupSeparator: groupSeparator === undefined ? "" : `${toRaw(groupSeparator)}\n`,
  };
}

/** Prints one file's lines, count or name as GNU grep does. */
export class GrepFile implements FileSearch<string> {
  output = "";
  succeeded = false;
  readonly #search: Search;
  readonly #style: GrepStyle;
  readonly #file: FoundFile;
  /** The name before each line, if it is to be shown. */
  readonly #label: string | undefined;
  readonly #lines: LineSelector;
  #bytes = 0;
  #binaryFrom = Infinity;
  /** Whether a selected line was held back for not being text. */
  #withheld = false;

  constructor(search: Search, style: GrepStyle, file: FoundFile, isNamed: boolean) {
    this.#search = search;
    this.#style = style;
    this.#file = file;
    this.#label = isNamed ? toRaw(file.name) : undefined;
    this.#lines = new LineSelector(
      style.selection,
      style.report === "lines" ? (...line) => this.#print(...line) : undefined,
    );
  }

  *push(bytes: Buffer, isLast: boolean): Work<boolean> {
    const { binaryFiles, terminator } = this.#style;
    const nul = binaryFiles === "text" || terminator === "\0" || this.#lines.splitsAtNul ? -1 : bytes.indexOf(0);
    if (nul >= 0) {
      this.#lines.splitsAtNul = true;
      this.#binaryFrom = this.#bytes + nul - ((this.#bytes + nul) % GNU_BUFFER_BYTES);
      // The parts before this one were smaller than what GNU looks at first.
      if (this.#binaryFrom === 0 && this.output !== "") [this.output, this.#withheld] = ["", true];
    }
    this.#bytes += bytes.length;
    const isSkipped = nul >= 0 && binaryFiles === "without-match";
    if (!isSkipped && (yield* this.#lines.push(bytes, isLast)) && !isLast) return true;
    this.#end(isSkipped ? 0 : this.#lines.count);
    return false;
  }

  #end(count: number): void {
    const { report, binaryFiles, afterName } = this.#style;
    const { name, order } = this.#file;
    this.succeeded = count > 0;
    if (this.#withheld && binaryFiles === "binary") this.#search.say(`${name}: binary file matches`, order);
    if (report === "count") this.#write(`${this.#labelWith(":")}${count}\n`);
    if (report === (count > 0 ? "files-with-matches" : "files-without-match"))
      this.#write(toRaw(name) + (afterName ?? "\n"));
  }

  *#print({ bytes, offset, number }: Line, isSelected: boolean, afterGap: boolean): Work<boolean> {
    const { selection, onlyMatching, printsAnyBytes, offsets, terminator, groupSeparator } = this.#style;
    if (offset + bytes.length >= this.#binaryFrom) {
      this.#withheld ||= isSelected;
      return !isSelected;
    }
    if (afterGap) this.#write(groupSeparator);
    const separator = isSelected ? ":" : "-";
    const head = this.#labelWith(separator) + (selection.numbers ? number + separator : "");
    const write = (start: number, end: number): void =>
      this.#write(
        `${head}${offsets ? offset + start + separator : ""}${bytes.toString("latin1", start, end)}${terminator}`,
      );
    if (!onlyMatching) {
      if (printsAnyBytes || isUtf8(bytes)) write(0, bytes.length);
      else this.#withheld = true;
    } else if (isSelected !== selection.invert) {
      for (
        let span = yield* selection.matcher.nextSpan(bytes);
        span;
        span = yield* selection.matcher.nextSpan(bytes, span)
      ) {
        if (span.end > span.start) write(span.start, span.end);
      }
    }
    return true;
  }

  #labelWith(separator: string): string {
    return this.#label === undefined ? "" : this.#label + (this.#style.afterName ?? separator);
  }

  #write(raw: string): void {
    this.output += this.#search.counted(raw);
  }
}
