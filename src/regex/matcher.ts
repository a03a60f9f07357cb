import type { Work } from "../pacer.ts";
import { Backtracker, type Span } from "./backtracker.ts";
import { SINGLE_BYTES, UTF8 } from "./characters.ts";
import { Dfa, NOT_FOUND } from "./dfa.ts";
import { Nfa } from "./nfa.ts";
import type { Dialect, Pattern } from "./pattern.ts";
import { type Candidates, Prefilter } from "./prefilter.ts";

/** After a false candidate this near, the DFA takes a longer stretch, since it is faster than stopping at every line. */
const NEAR_BYTES = 256;
const STRETCH_BYTES = 4096;

/** Whole lines, without the last one's terminator. */
export interface MatchedLines {
  start: number;
  end: number;
  /** The matches, if they had to be found to know the lines. They count from the start of the text. */
  spans?: Span[];
}

/** A compiled pattern. The prefilter skips, the DFA picks the lines, and the backtracker finds the matches in them. */
export class Matcher {
  readonly prefilter: Prefilter | undefined;
  readonly terminator: number;
  /** Whether a match may cross lines, so that a text has to be given whole. */
  readonly crossesLines: boolean;
  readonly #nfa: Nfa;
  readonly #dfa: Dfa;
  #backtracker: Backtracker | undefined;

  constructor(pattern: Pattern, dialect: Dialect, { terminator = 10, multiline = false, singleBytes = false } = {}) {
    this.#nfa = new Nfa(pattern, dialect, singleBytes ? SINGLE_BYTES : UTF8);
    this.#dfa = new Dfa(this.#nfa, terminator);
    this.prefilter = Prefilter.of(pattern);
    this.terminator = terminator;
    this.crossesLines =
      multiline &&
      this.#nfa.states.some(
        ({ accepts, kind, assertion }) => accepts(terminator) || (kind === "assertion" && assertion.startsWith("text")),
      );
  }

  /** For a line that comes in parts. */
  newDfa(): Dfa {
    return new Dfa(this.#nfa);
  }

  /** The first line that matches. `from` is the start of one, and `candidates` are the prefilter's for `text`. */
  *nextLines(text: Buffer, from: number, candidates: Candidates | undefined): Work<MatchedLines | undefined> {
    if (this.crossesLines) return candidates?.(from) === Infinity ? undefined : yield* this.#acrossLines(text, from);
    const dfa = this.#dfa;
    for (let at = from; at < text.length; ) {
      let to = text.length;
      if (candidates) {
        const candidate = candidates(at);
        if (candidate >= text.length) break;
        to = Math.min(
          to,
          this.lineEnd(text, candidate + (at > from && candidate < at + NEAR_BYTES ? STRETCH_BYTES : 0)) + 1,
        );
        at = this.lineStart(text, candidate);
      }
      dfa.startLine();
      let found = yield* dfa.advance(text, at, to);
      if (found === NOT_FOUND && text[to - 1] !== this.terminator && dfa.matchesAtEnd()) found = to;
      at = to;
      if (found === NOT_FOUND) continue;
      const start = this.lineStart(text, found);
      const end = this.lineEnd(text, found);
      if (dfa.isExact || (yield* this.#spans.find(text.subarray(start, end), 0, true))) return { start, end };
      at = end + 1;
    }
    return undefined;
  }

  /** The first match in `line`, or the one after `previous`. An empty one that touches the last does not count. */
  *nextSpan(line: Buffer, previous?: Span): Work<Span | undefined> {
    const span = yield* this.#spans.find(line, previous?.next ?? 0);
    return span && span.end === previous?.end ? yield* this.#spans.find(line, span.next) : span;
  }

  lineStart(text: Buffer, at: number): number {
    return at === 0 ? 0 : text.lastIndexOf(this.terminator, at - 1) + 1;
  }

  lineEnd(text: Buffer, at: number): number {
    const end = text.indexOf(this.terminator, at);
    return end < 0 ? text.length : end;
  }

  get #spans(): Backtracker {
    this.#backtracker ??= new Backtracker(this.#nfa);
    return this.#backtracker;
  }

  /** Matches that share a line are taken together. */
  *#acrossLines(text: Buffer, from: number): Work<MatchedLines | undefined> {
    let span = yield* this.#spans.find(text, from);
    const start = span ? this.lineStart(text, span.start) : text.length;
    if (start === text.length) return undefined;
    const spans: Span[] = [];
    let end = start;
    for (; span && (spans.length === 0 || span.start <= end); span = yield* this.nextSpan(text, span)) {
      spans.push(span);
      if (span.end > end || end === start) end = this.lineEnd(text, Math.max(span.start, span.end - 1));
    }
    return { start, end, spans };
  }
}
