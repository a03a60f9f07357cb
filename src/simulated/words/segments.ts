/** A run of a pattern between two stars, which matches a fixed number of characters. */
export interface Segment {
  /** For `RegExp` with the `v` flag. */
  source: string;
  length: number;
}

type Span = [start: number, end: number];

const isInPair = (text: string, at: number): boolean => (text.charCodeAt(at) & 0xfc00) === 0xdc00;

class Finder {
  readonly #regex: RegExp;
  readonly #sticky: RegExp;
  readonly #length: number;

  constructor({ source, length }: Segment, fold: boolean) {
    this.#regex = new RegExp(source, fold ? "gsvi" : "gsv");
    this.#sticky = new RegExp(source, fold ? "ysvi" : "ysv");
    this.#length = length;
  }

  at(text: string, start: number): Span | undefined {
    this.#sticky.lastIndex = start;
    return start >= 0 && !isInPair(text, start) && this.#sticky.test(text)
      ? [start, this.#sticky.lastIndex]
      : undefined;
  }

  endingAt(text: string, end: number): Span | undefined {
    let start = end;
    for (let count = 0; count < this.#length; count++) start -= isInPair(text, start - 1) ? 2 : 1;
    return this.at(text, start);
  }

  /** The first that starts at `from` or later. */
  first(text: string, from: number): Span | undefined {
    this.#regex.lastIndex = from;
    const found = this.#regex.exec(text);
    return found ? [found.index, this.#regex.lastIndex] : undefined;
  }

  /** The last that lies between `from` and `to`. */
  last(text: string, from: number, to: number): Span | undefined {
    for (let start = to; start >= from; start--) {
      const span = this.at(text, start);
      if (span && span[1] <= to) return span;
    }
    return undefined;
  }
}

/** A pattern without groups. Each segment is looked for once, so matching takes no longer than reading the text. */
export class SegmentedPattern {
  readonly #first: Finder;
  readonly #middle: Finder[];
  /** Undefined without a star. */
  readonly #last: Finder | undefined;

  constructor(segments: Segment[], fold: boolean) {
    const [first, ...rest] = segments.map((segment) => new Finder(segment, fold));
    this.#first = first as Finder;
    this.#last = rest.pop();
    this.#middle = rest;
  }

  matches(text: string): boolean {
    const [, end] = this.#first.at(text, 0) ?? [];
    if (end === undefined || !this.#last) return end === text.length;
    return (this.#last.endingAt(text, text.length)?.[0] ?? -1) >= (this.#afterMiddle(text, end) ?? Infinity);
  }

  prefix(text: string, longest: boolean): Span | undefined {
    return this.#from(text, this.#first.at(text, 0), longest);
  }

  /** The longest of the matches that start first, from `from` on. */
  next(text: string, from: number): Span | undefined {
    return this.#from(text, this.#first.first(text, from), true);
  }

  suffix(text: string, longest: boolean): Span | undefined {
    let span = (this.#last ?? this.#first).endingAt(text, text.length);
    if (!this.#last) return span;
    for (const finder of this.#middle.toReversed()) span &&= finder.last(text, 0, span[0]);
    const head = span && (longest ? this.#first.first(text, 0) : this.#first.last(text, 0, span[0]));
    return span && head && head[1] <= span[0] ? [head[0], text.length] : undefined;
  }

  #from(text: string, head: Span | undefined, longest: boolean): Span | undefined {
    if (!head || !this.#last) return head;
    const from = this.#afterMiddle(text, head[1]);
    if (from === undefined) return undefined;
    const tail = longest ? this.#last.last(text, from, text.length) : this.#last.first(text, from);
    return tail && [head[0], tail[1]];
  }

  #afterMiddle(text: string, start: number): number | undefined {
    let at: number | undefined = start;
    for (const finder of this.#middle) at = at === undefined ? at : finder.first(text, at)?.[1];
    return at;
  }
}
