import { textToBytes, toBuffer } from "../workarounds/raw-bytes.ts";
import { ByteWriter, viewOf } from "./byte-writer.ts";
import type { Tool } from "./call.ts";
import { eachWholeLines, lineEnd } from "./whole-lines.ts";
import { curly, misuse, quoteIfOdd } from "./wording.ts";

/** Beyond every line, and still a small integer. */
const OPEN_END = 2 ** 30 - 1;

/** Counted from 0, and without `to`. */
interface Range {
  from: number;
  to: number;
}

interface Cutting {
  /** In order, and apart. */
  ranges: Range[];
  delimiter: number;
  joiner: Buffer;
  end: number;
  skipsPlain: boolean;
}

function rangeOf(text: string, unit: string): Range {
  const [, first, dash, last] = /^(\d*)(-?)(\d*)$/.exec(text) ?? [];
  if (first === undefined) throw misuse("cut", `invalid ${unit} value ${curly(text)}`);
  if (text === "-") throw misuse("cut", "invalid range with no endpoint: -");
  const [from, to] = [Number(first || 1) - 1, dash ? Number(last || Infinity) : Number(first)];
  if (from < 0 || text === "") throw misuse("cut", `${unit}s are numbered from 1`);
  if (to <= from) throw misuse("cut", "invalid decreasing range");
  return { from: Math.min(from, OPEN_END), to: Math.min(to, OPEN_END) };
}

function rangesOf(list: string, unit: string, complement: boolean): Range[] {
  const given = list.split(/[, \t]/).map((text) => rangeOf(text, unit));
  const ranges: Range[] = [];
  for (const range of given.sort((a, b) => a.from - b.from)) {
    const last = ranges.at(-1);
    if (last && range.from < last.to) last.to = Math.max(last.to, range.to);
    else ranges.push(range);
  }
  if (!complement) return ranges;
  return [...ranges, { from: OPEN_END }]
    .map(({ from }, index) => ({ from: ranges[index - 1]?.to ?? 0, to: from }))
    .filter(({ from, to }) => from < to);
}

function cutBytes(lines: Buffer, { ranges, joiner, end }: Cutting, output: ByteWriter): void {
  const view = viewOf(lines);
  for (let start = 0, stop = 0; start < lines.length; start = stop + 1) {
    stop = lineEnd(view, start, end);
    for (let index = 0; index < ranges.length; index++) {
      const { from, to } = ranges[index] as Range;
      if (from >= stop - start) break;
      if (index > 0) output.copy(joiner);
      output.copy(lines, start + from, start + Math.min(to, stop - start));
    }
    output.push(end);
  }
}

function cutFields(lines: Buffer, cutting: Cutting, output: ByteWriter): void {
  const { ranges, delimiter, joiner, end, skipsPlain } = cutting;
  // If the line's end is the delimiter too, all is one line.
  const isOneLine = delimiter === end;
  const view = viewOf(lines);
  for (let at = 0; at < lines.length; at++) {
    let index = 0;
    let hasPrinted = false;
    for (let field = 0; ; field++, at++) {
      const start = at;
      for (let byte = lines[at]; byte !== delimiter && byte !== end; ) byte = lines[++at];
      const isLast = isOneLine ? at === lines.length - 1 : lines[at] === end;
      if (isLast && field === 0 && !isOneLine) {
        if (!skipsPlain) output.copy(lines, start, at + 1);
        break;
      }
      const range = ranges[index];
      if (range !== undefined && field >= range.from) {
        if (hasPrinted) output.copy(joiner);
        output.copy(lines, start, at);
        hasPrinted = true;
        if (field + 1 === range.to) index++;
      }
      if (!isLast && (index < ranges.length || isOneLine)) continue;
      at = lineEnd(view, at, end);
      output.push(end);
      break;
    }
  }
}

/** As in GNU's `cut`, `-c` counts bytes. */
export const cut: Tool = {
  name: "cut",
  options:
    "b|bytes= c|characters= f|fields= d|delimiter= s|only-delimited complement output-delimiter= z|zero-terminated n",
  async run(call) {
    const { options } = call;
    const [list, another] = options.all("b", "c", "f");
    if (!list) throw misuse("cut", "you must specify a list of bytes, characters, or fields");
    if (another) throw misuse("cut", "only one list may be specified");
    const hasFields = list.name === "f";
    const delimiter = textToBytes(options.value("d") ?? "\t") || "\0";
    if (delimiter.length > 1) throw misuse("cut", "the delimiter must be a single character");
    if (!hasFields && options.has("d"))
      throw misuse("cut", "an input delimiter may be specified only when operating on fields");
    if (!hasFields && options.has("s"))
      throw misuse("cut", "suppressing non-delimited lines makes sense\n\tonly when operating on fields");
    const joiner = options.value("output-delimiter");
    const cutting: Cutting = {
      ranges: rangesOf(list.value, hasFields ? "field" : "byte/character position", options.has("complement")),
      delimiter: delimiter.charCodeAt(0),
      joiner: toBuffer(joiner === undefined ? (hasFields ? delimiter : "") : textToBytes(joiner) || "\0"),
      end: options.has("z") ? 0 : 10,
      skipsPlain: options.has("s"),
    };
    const output = new ByteWriter();
    const cutLines = (lines: Buffer): void => {
      (hasFields ? cutFields : cutBytes)(lines, cutting, output);
      call.write(output.take());
    };
    for (const name of call.inputs) {
      await call.attempt(quoteIfOdd(name), async () => {
        if (!hasFields || cutting.delimiter !== cutting.end) return eachWholeLines(call, name, cutting.end, cutLines);
        const parts: Buffer[] = [];
        await eachWholeLines(call, name, cutting.end, (lines) => parts.push(lines));
        cutLines(Buffer.concat(parts));
      });
    }
  },
};
