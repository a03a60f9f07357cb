import type { Work } from "../../pacer.ts";
import type { Span } from "../../regex/backtracker.ts";
import type { FoundFile } from "../glob.ts";
import type { FileSearch } from "../grep.ts";
import { type Line, LineSelector } from "../lines.ts";
import { FileError, type Search, toRaw } from "../search.ts";
import { Decoder } from "./decoder.ts";
import { jsonLine, jsonMessage, standardLines } from "./print.ts";
import { addStats, elapsed, newStats } from "./stats.ts";
import type { RgStyle } from "./style.ts";

/** ripgrep reads this much at a time, and calls a file binary from the first such piece with a NUL in it. */
const RG_BUFFER_BYTES = 64 * 1024;
/** They are held together. */
const MAX_SPANS = 1_000_000;

/** Prints one file's lines, count or name as ripgrep does. */
export class RgFile implements FileSearch<string> {
  output = "";
  succeeded = false;
  readonly #search: Search;
  readonly #style: RgStyle;
  readonly #name: string;
  readonly #label: string | undefined;
  readonly #binary: RgStyle["binary"];
  readonly #lines: LineSelector;
  readonly #decoder = new Decoder();
  readonly #stats = newStats();
  readonly #started = Date.now();
  /** The offset of the first NUL. */
  #nul: number | undefined;
  #binaryFrom = Infinity;

  constructor(search: Search, style: RgStyle, file: FoundFile, isNamed: boolean) {
    this.#search = search;
    this.#style = style;
    this.#name = file.name;
    this.#label = isNamed ? toRaw(file.name) : undefined;
    this.#binary = style.binary === "skip" && file.isOperand ? "report" : style.binary;
    const { report, quiet, totals, selection } = style;
    const needsLines =
      totals ||
      (!quiet &&
        (report === "lines" || report === "count-matches" || (report === "count" && selection.matcher.crossesLines)));
    this.#lines = new LineSelector(selection, needsLines ? (...line) => this.#take(...line) : undefined);
  }

  *push(part: Buffer, isLast: boolean): Work<boolean> {
    let bytes = this.#decoder.decode(part, isLast);
    const offset = this.#stats.bytes_searched;
    const nul = this.#binary === "text" || this.#nul !== undefined ? -1 : bytes.indexOf(0);
    if (nul >= 0) {
      this.#nul = offset + nul;
      this.#binaryFrom = this.#nul - (this.#nul % RG_BUFFER_BYTES);
      this.#lines.splitsAtNul = !this.#style.selection.matcher.crossesLines;
      if (this.#binaryFrom === 0) this.output = "";
      if (this.#binary === "skip") bytes = bytes.subarray(0, Math.max(0, this.#binaryFrom - offset));
    }
    this.#stats.bytes_searched += bytes.length;
    const isSkipped = nul >= 0 && this.#binary === "skip";
    if ((yield* this.#lines.push(bytes, isLast && !isSkipped)) && !isLast && !isSkipped) return true;
    this.#end(isSkipped);
    return false;
  }

  #end(isSkipped: boolean): void {
    const { report, quiet, totals, includesZero, afterName, selection } = this.#style;
    const stats = this.#stats;
    // What was printed before the NUL stands, but a count that stopped at it would mislead.
    const count = isSkipped && (report.startsWith("count") || this.#binaryFrom === 0) ? 0 : this.#lines.count;
    this.succeeded = report === "files-without-match" ? count === 0 && !isSkipped : count > 0;
    stats.searches = 1;
    stats.searches_with_match = Math.min(count, 1);
    stats.bytes_printed = this.output.length;
    if (totals) addStats(totals, stats);
    if (quiet) return;
    if (report === "json") {
      const end = {
        binary_offset: this.#nul ?? null,
        stats: { elapsed: elapsed(Date.now() - this.#started), ...stats },
      };
      if (this.output !== "") this.#write(jsonMessage("end", this.#name, end));
    } else if (report === "lines") {
      if (this.#nul === undefined || count === 0) return;
      const what = isSkipped ? "WARNING: stopped searching binary file after match" : "binary file matches";
      this.#write(
        `${this.#label === undefined ? "" : `${this.#label}: `}${what} (found "\\0" byte around offset ${this.#nul})\n`,
      );
    } else if (report.startsWith("files")) {
      if (this.succeeded) this.#write(toRaw(this.#name) + (afterName ?? "\n"));
    } else if (count > 0 || (includesZero && !isSkipped)) {
      const countsMatches = report === "count-matches" || (selection.matcher.crossesLines && !selection.invert);
      this.#write(
        `${this.#label === undefined ? "" : this.#label + (afterName ?? ":")}${countsMatches ? stats.matches : count}\n`,
      );
    }
  }

  *#take(line: Line, counts: boolean, afterGap: boolean): Work<boolean> {
    const style = this.#style;
    const { report, selection } = style;
    // A match in the context after the last one that counts is still shown as a match.
    const isPastLimit = !counts && this.#lines.count >= selection.maxCount;
    const isSelected =
      counts || (isPastLimit && ((yield* selection.matcher.nextSpan(line.bytes)) === undefined) === selection.invert);
    if (report === "lines" && line.offset + line.bytes.length >= this.#binaryFrom) return !isSelected;
    const needsSpans =
      report !== "lines" || style.totals || style.onlyMatching || style.columns || style.vimgrep || style.replace;
    const spans = line.spans ?? (needsSpans && isSelected !== selection.invert ? yield* this.#spansOf(line.bytes) : []);
    if (isSelected) {
      this.#stats.matched_lines += line.spans ? line.bytes.toString("latin1").split("\n").length : 1;
      this.#stats.matches += spans.length;
    }
    if (style.quiet || (report !== "lines" && report !== "json")) return true;
    const matched = { ...line, spans, origin: line.spans ? line.offset : 0, isSelected };
    if (report === "json") {
      if (this.output === "") this.#write(jsonMessage("begin", this.#name, {}));
      this.#write(jsonLine(style, this.#name, matched));
      return true;
    }
    if (style.heading && this.output === "" && this.#label !== undefined)
      this.#write(this.#label + (style.afterName ?? "\n"));
    if (afterGap) this.#write(style.betweenGroups);
    for (const raw of standardLines(style, style.heading ? undefined : this.#label, matched)) {
      this.#write(raw);
      if (spans.length > 1) yield;
    }
    return true;
  }

  *#spansOf(bytes: Buffer): Work<Span[]> {
    const { matcher } = this.#style.selection;
    const spans: Span[] = [];
    for (let span = yield* matcher.nextSpan(bytes); span; span = yield* matcher.nextSpan(bytes, span)) {
      if (spans.push(span) > MAX_SPANS) throw new FileError(`a line has more than ${MAX_SPANS} matches`);
    }
    return spans;
  }

  #write(raw: string): void {
    this.output += this.#search.counted(raw);
  }
}
