import { MiB } from "../limits.ts";
import type { Work } from "../pacer.ts";
import type { Span } from "../regex/backtracker.ts";
import type { Matcher } from "../regex/matcher.ts";
import { LineCounter } from "./line-counter.ts";
import { LongLine } from "./long-line.ts";
import { FileError } from "./search.ts";

/** The most that is held of one line. A longer one can be counted, but not printed. */
export const MAX_LINE_BYTES: number = 128 * MiB;

export interface Selection {
  matcher: Matcher;
  invert: boolean;
  maxCount: number;
  before: number;
  after: number;
  numbers: boolean;
  /** Makes context of every line that is not selected. */
  passthru?: boolean;
}

export interface Line {
  /** Without its terminator. Several lines, where a match crosses them. */
  bytes: Buffer;
  offset: number;
  /** 0 unless numbers were asked for. */
  number: number;
  isTerminated: boolean;
  /** The matches, if they are known. They count from the start of the file. */
  spans: Span[] | undefined;
}

/** `afterGap`: lines were left out since the last one. Returns whether to go on. */
export type LineSink = (line: Line, isSelected: boolean, afterGap: boolean) => Work<boolean>;

/** Picks the selected lines of one file and their context, from bytes that come in parts. */
export class LineSelector {
  count = 0;
  /** Set once the file has proved binary: a NUL then ends a line too, which keeps lines short. */
  splitsAtNul = false;
  readonly #selection: Selection;
  readonly #sink: LineSink | undefined;
  readonly #counter: LineCounter | undefined;
  /** The start of a line whose end has not come. */
  #partial: Buffer[] = [];
  #partialBytes = 0;
  #longLine: LongLine | undefined;
  /** Of the text that is being searched, in the file. */
  #offset = 0;
  /** The last lines of earlier texts that were not given to the sink. */
  #leading: Line[] = [];
  /** The offset past the last line that was. */
  #givenUpTo = -1;
  #trailing = 0;
  #stopped = false;

  /** Without a `sink` it only counts. */
  constructor(selection: Selection, sink?: LineSink) {
    this.#selection = selection;
    this.#sink = sink;
    if (sink && selection.passthru) this.#trailing = Infinity;
    this.#counter = sink && selection.numbers ? new LineCounter(selection.matcher.terminator) : undefined;
  }

  /** Returns whether it wants more. */
  *push(bytes: Buffer, isLast: boolean): Work<boolean> {
    const { terminator, crossesLines } = this.#selection.matcher;
    let from = 0;
    if (this.#partialBytes > 0) {
      const ends = crossesLines
        ? []
        : [bytes.indexOf(terminator), this.splitsAtNul ? bytes.indexOf(0) : -1].filter((at) => at >= 0);
      from = Math.min(bytes.length, ...ends.map((at) => at + 1));
      yield* this.#hold(bytes.subarray(0, from), ends.length > 0);
      if (ends.length > 0 || isLast) yield* this.#searchHeld();
    }
    const last =
      crossesLines || isLast
        ? -1
        : Math.max(bytes.lastIndexOf(terminator), this.splitsAtNul ? bytes.lastIndexOf(0) : -1);
    const to = isLast ? bytes.length : Math.max(from, last + 1);
    if (from < to) yield* this.#search(to - from < bytes.length ? bytes.subarray(from, to) : bytes);
    if (to < bytes.length) yield* this.#hold(bytes.subarray(to), false);
    return this.#wantsMore;
  }

  get #wantsMore(): boolean {
    return !this.#stopped && (this.count < this.#selection.maxCount || this.#trailing > 0);
  }

  *#hold(bytes: Buffer, isTerminated: boolean): Work<void> {
    // A small view would keep its whole block alive.
    this.#partial.push(bytes.length < bytes.buffer.byteLength / 2 ? Buffer.from(bytes) : bytes);
    this.#partialBytes += bytes.length;
    if (this.#partialBytes <= MAX_LINE_BYTES) return;
    const { matcher } = this.#selection;
    if (matcher.crossesLines) throw new FileError(`a search across lines takes files of up to ${MAX_LINE_BYTES} bytes`);
    this.#longLine ??= new LongLine(matcher.newDfa());
    if (isTerminated) this.#partial.push((this.#partial.pop() as Buffer).subarray(0, -1));
    for (const part of this.#partial.splice(0)) yield* this.#longLine.push(part);
  }

  *#searchHeld(): Work<void> {
    if (this.#longLine) {
      const { invert, before } = this.#selection;
      const matches = this.#longLine.matches();
      const isShown = this.#sink && (matches !== invert || before > 0 || this.#trailing > 0);
      if (matches === undefined || isShown)
        throw new FileError(`a line is longer than the ${MAX_LINE_BYTES} bytes that can be held`);
      if (matches !== invert) this.count++;
      this.#counter?.skipLine();
      this.#offset += this.#partialBytes;
    } else yield* this.#search(Buffer.concat(this.#partial));
    this.#partial = [];
    this.#partialBytes = 0;
    this.#longLine = undefined;
  }

  /** `lines` are whole. */
  *#search(lines: Buffer): Work<void> {
    const { matcher, invert, maxCount } = this.#selection;
    const candidates = matcher.prefilter?.candidatesIn(lines);
    const text = this.splitsAtNul && (invert || candidates?.(0) !== Infinity) ? nulsAsTerminators(lines) : lines;
    this.#counter?.begin(text);
    for (let at = 0, steps = 1; at < text.length && this.#wantsMore; steps++) {
      const found = this.count < maxCount ? yield* matcher.nextLines(text, at, candidates) : undefined;
      // The lines before it are selected or trailing context; any others can be passed over.
      for (
        const stop = found?.start ?? text.length;
        at < stop && this.#wantsMore && (invert || this.#trailing > 0);
        steps++
      ) {
        const end = matcher.lineEnd(text, at);
        if (!invert || this.count >= maxCount) yield* this.#trail(text, at, end);
        else if (this.#sink) yield* this.#select(text, at, end);
        else this.count++;
        at = end + 1;
        if (steps % 256 === 0) yield;
      }
      if (!found || !this.#wantsMore) break;
      if (invert) yield* this.#trail(text, found.start, found.end);
      else if (this.#sink) yield* this.#select(text, found.start, found.end, found.spans);
      else this.count++;
      at = found.end + 1;
      if (steps % 256 === 0) yield;
    }
    if (this.#sink && this.#selection.before > 0) this.#leading = this.#linesBefore(text, text.length);
    this.#offset += text.length;
  }

  *#select(text: Buffer, start: number, end: number, spans?: Span[]): Work<void> {
    this.count++;
    if (this.#selection.before > 0) for (const line of this.#linesBefore(text, start)) yield* this.#give(line, false);
    yield* this.#give(this.#line(text, start, end, this.#counter?.numberAt(start) ?? 0, spans), true);
    this.#trailing = Math.max(this.#trailing, this.#selection.after);
  }

  *#trail(text: Buffer, start: number, end: number): Work<void> {
    if (this.#trailing === 0) return;
    this.#trailing--;
    yield* this.#give(this.#line(text, start, end, this.#counter?.numberAt(start) ?? 0), false);
  }

  *#give(line: Line, isSelected: boolean): Work<void> {
    const afterGap = this.#givenUpTo >= 0 && line.offset > this.#givenUpTo;
    this.#givenUpTo = line.offset + line.bytes.length + 1;
    this.#stopped ||= !(yield* (this.#sink as LineSink)(line, isSelected, afterGap));
  }

  /** The leading context of the line at `start`, as far as it has not been given. */
  #linesBefore(text: Buffer, start: number): Line[] {
    const { matcher, before } = this.#selection;
    const lines: Line[] = [];
    let number = this.#counter?.numberAt(start) ?? 0;
    for (let at = start; at > 0 && lines.length < before && this.#offset + at > this.#givenUpTo; ) {
      const end = at - 1;
      at = matcher.lineStart(text, end);
      lines.push(this.#line(text, at, end, number && --number));
    }
    const earlier = this.#leading.filter(({ offset }) => offset >= this.#givenUpTo);
    this.#leading = [];
    return earlier.concat(lines.reverse()).slice(-before);
  }

  #line(text: Buffer, start: number, end: number, number: number, spans?: Span[]): Line {
    return {
      bytes: text.subarray(start, end),
      offset: this.#offset + start,
      number,
      isTerminated: end < text.length,
      spans,
    };
  }
}

function nulsAsTerminators(bytes: Buffer): Buffer {
  const copy = Buffer.from(bytes);
  for (let at = 0; at < copy.length; at++) if (copy[at] === 0) copy[at] = 10;
  return copy;
}
