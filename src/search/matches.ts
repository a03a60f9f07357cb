import type { Work } from "../pacer.ts";
import { Matcher } from "../regex/matcher.ts";
import { parsePatterns } from "../regex/parser.ts";
import { type Dialect, hasLineFeed, PatternError } from "../regex/pattern.ts";
import type { FileSearch, SearchPlan } from "./grep.ts";
import { type Line, LineSelector } from "./lines.ts";
import { Decoder, startsEncoded } from "./rg/decoder.ts";
import type { Search } from "./search.ts";

export interface MatchQuery {
  /** A line matches if any of them does. */
  patterns: string[];
  dialect: Dialect;
  ignoreCase?: boolean | undefined;
  /** Lines before and after each match. */
  context?: number | undefined;
  maxPerFile?: number | undefined;
  /** Asks for `column`. */
  columns?: boolean;
  /** Searches a file with a NUL like any other. */
  binaryAsText?: boolean;
}

export interface MatchedLine {
  /** From 1. */
  number: number;
  /** Without its line feed. Bytes that are not UTF-8 are U+FFFD. */
  text: string;
  /** False for context. */
  isMatch: boolean;
  /** Where the first match starts in `text`. */
  column?: number;
  /** The file has a NUL, and is searched no further. */
  isBinary?: true;
}

/** What a line costs besides its text, toward the limit of the output. */
const LINE_OVERHEAD = 64;

/** The plan by which `grep` gives lines as data. Throws a `PatternError` for a malformed pattern. */
export function matchedLines(search: Search, query: MatchQuery): SearchPlan<MatchedLine[]> {
  const { patterns, dialect, ignoreCase } = query;
  const pattern = parsePatterns(patterns, dialect, ignoreCase ? "i" : "");
  if (hasLineFeed(pattern))
    throw new PatternError("a pattern cannot hold a line feed, since lines are searched one by one");
  const matcher = new Matcher(pattern, dialect);
  return {
    open: () => new FileMatches(search, matcher, query),
    prefilter: matcher.prefilter,
    isEncoded: startsEncoded,
  };
}

class FileMatches implements FileSearch<MatchedLine[]> {
  readonly output: MatchedLine[] = [];
  readonly #search: Search;
  readonly #matcher: Matcher;
  readonly #query: MatchQuery;
  readonly #lines: LineSelector;
  readonly #decoder = new Decoder();

  constructor(search: Search, matcher: Matcher, query: MatchQuery) {
    const { context = 0, maxPerFile = Infinity } = query;
    this.#search = search;
    this.#matcher = matcher;
    this.#query = query;
    const selection = { matcher, invert: false, maxCount: maxPerFile, before: context, after: context, numbers: true };
    this.#lines = new LineSelector(selection, (line, isMatch) => this.#take(line, isMatch));
  }

  get succeeded(): boolean {
    return this.#lines.count > 0;
  }

  *push(part: Buffer, isLast: boolean): Work<boolean> {
    const bytes = this.#decoder.decode(part, isLast);
    this.#lines.splitsAtNul ||= !this.#query.binaryAsText && bytes.includes(0);
    return yield* this.#lines.push(bytes, isLast);
  }

  *#take({ bytes, number }: Line, isMatch: boolean): Work<boolean> {
    if (this.#lines.splitsAtNul) {
      if (isMatch) this.output.push({ number, text: "", isMatch, isBinary: true });
      return !isMatch;
    }
    const line: MatchedLine = { number, text: this.#search.counted(bytes.toString(), LINE_OVERHEAD), isMatch };
    if (isMatch && this.#query.columns)
      line.column = bytes.toString("utf8", 0, (yield* this.#matcher.nextSpan(bytes))?.start ?? 0).length;
    this.output.push(line);
    return true;
  }
}
