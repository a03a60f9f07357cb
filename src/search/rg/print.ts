import { isUtf8 } from "node:buffer";
import type { Span } from "../../regex/backtracker.ts";
import type { Line } from "../lines.ts";
import { toRaw } from "../search.ts";
import type { RgStyle } from "./style.ts";

/** A line with its matches, whose positions count from `origin` bytes before it. */
export interface MatchedLine extends Line {
  spans: Span[];
  origin: number;
  isSelected: boolean;
}

interface Range {
  start: number;
  end: number;
}

/** The raw text that ripgrep prints for a line. `label` is its file's name, if that is to come first. */
export function* standardLines(style: RgStyle, label: string | undefined, line: MatchedLine): Generator<string> {
  const { text, ranges } = replaced(style, line);
  const separator = line.isSelected ? ":" : "-";
  const name = label === undefined ? "" : label + (style.afterName ?? separator);
  const printed = (body: string, row: number, offset: number, column: number | undefined): string =>
    name +
    (style.selection.numbers ? line.number + row + separator : "") +
    (style.columns && column !== undefined ? column + 1 + separator : "") +
    (style.offsets ? line.offset + offset + separator : "") +
    `${shortened(style, body, line, ranges)}\n`;

  let start = 0;
  let first = 0;
  // More than one only where a match crosses lines.
  for (const [row, body] of text.replace(/\n$/, "").split("\n").entries()) {
    const end = start + body.length;
    if (ranges.length === 0 || !(style.onlyMatching || style.vimgrep))
      yield printed(body, row, start, ranges[0]?.start);
    else {
      while ((ranges[first]?.end ?? Infinity) < start) first++;
      for (let index = first, range = ranges[index]; range && range.start <= end; range = ranges[++index]) {
        const from = Math.max(range.start, start);
        const part = text.slice(from, Math.min(range.end, end));
        if (!style.onlyMatching) {
          if (range.start >= start) yield printed(body, row, from, from - start);
        } else if (part !== "" || range.start === range.end) yield printed(part, row, from, range.start);
      }
    }
    start = end + 1;
  }
}

/** The line's raw text and where its matches lie in it, after `--replace`. */
function replaced({ replace }: RgStyle, { bytes, spans, origin }: MatchedLine): { text: string; ranges: Range[] } {
  const original = bytes.toString("latin1");
  if (!replace)
    return { text: original, ranges: spans.map(({ start, end }) => ({ start: start - origin, end: end - origin })) };
  const between = (start: number, end: number): string => original.slice(start - origin, end - origin);
  let text = "";
  let passed = origin;
  const ranges = spans.map((span) => {
    text += between(passed, span.start);
    const start = text.length;
    text += replace(span, between);
    passed = span.end;
    return { start, end: text.length };
  });
  return { text: text + between(passed, Infinity), ranges };
}

function shortened(style: RgStyle, raw: string, line: MatchedLine, ranges: Range[]): string {
  const body = style.trims ? raw.replace(/^[\t-\r ]+/, "") : raw;
  const { maxColumns, previews, onlyMatching } = style;
  if (body.length + (line.isTerminated && !onlyMatching ? 1 : 0) <= maxColumns) return body;
  const counts = ranges.length > 0 && !onlyMatching;
  if (!previews) {
    return counts
      ? `[Omitted long line with ${ranges.length} matches]`
      : `[Omitted long ${line.isSelected ? "matching" : "context"} line]`;
  }
  const shown = new Intl.Segmenter().segment(Buffer.from(body.slice(0, 8 * maxColumns), "latin1").toString());
  const preview = toRaw(
    Array.from(shown, ({ segment }) => segment)
      .slice(0, maxColumns)
      .join(""),
  );
  const more = ranges.filter(({ start }) => start >= preview.length).length;
  return `${preview} ${counts ? `[... ${more} more match${more === 1 ? "" : "es"}]` : "[... omitted end of long line]"}`;
}

/** One message of `--json`, as raw text. */
export function jsonMessage(type: string, name: string, data: object): string {
  return `${toRaw(JSON.stringify({ type, data: { path: { text: name }, ...data } }))}\n`;
}

export function jsonLine({ selection, replace }: RgStyle, name: string, line: MatchedLine): string {
  const { origin, number, offset } = line;
  const bytes = line.isTerminated ? Buffer.concat([line.bytes, Buffer.of(10)]) : line.bytes;
  const data = (part: Buffer): object =>
    isUtf8(part) ? { text: part.toString() } : { bytes: part.toString("base64") };
  const between = (start: number, end: number): string => bytes.toString("latin1", start - origin, end - origin);
  const submatches = line.spans.map((span) => ({
    match: data(bytes.subarray(span.start - origin, span.end - origin)),
    ...(replace && { replacement: data(Buffer.from(replace(span, between), "latin1")) }),
    start: span.start - origin,
    end: span.end - origin,
  }));
  const fields = {
    lines: data(bytes),
    line_number: selection.numbers ? number : null,
    absolute_offset: offset,
    submatches,
  };
  return jsonMessage(line.isSelected ? "match" : "context", name, fields);
}
