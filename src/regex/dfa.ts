import type { Work } from "../pacer.ts";
import { type CharacterTest, widthOf } from "./characters.ts";
import { holdsBetween, type Nfa, type Side, type State } from "./nfa.ts";

/** For the table, and for the sets of states. Past it, all is forgotten and worked out again. */
const MAX_CELLS = 1 << 22;
const STEPS_A_YIELD = 1 << 17;
const UNKNOWN = 0;
const MATCHED = -1;

export const NOT_FOUND = -1;

/** Where the NFA may be, and what came before. */
interface DfaState {
  states: State[];
  before: Side;
  /** Whether the end of the line would complete a match, once that is known. */
  ends?: boolean;
}

/**
 * Finds the lines that match with one look-up a character, in a table that it fills as it goes. A row is a `DfaState`,
 * and a column the characters that the pattern cannot tell apart.
 */
export class Dfa {
  /** If not, it took back-references, lookarounds and atomic groups to allow anything, and its lines are candidates. */
  readonly isExact: boolean;
  readonly #nfa: Nfa;
  readonly #terminator: number | undefined;
  readonly #tests: CharacterTest[];
  readonly #hasAssertions: boolean;
  /** By state, the step in which it was last reached. */
  readonly #reached: Float64Array;
  readonly #columnsByKind = new Map<string, number>();
  /** By code point + 1, so that invalid bytes have one too. Column 0 is for what has not been met, and stays empty. */
  #columns = new Uint32Array(129);
  #width = 16;
  #table = new Int32Array(0);
  #places: DfaState[] = [];
  #rows = new Map<string, number>();
  #held = 0;
  #row = 0;
  #step = 0;
  #work = 0;

  /** Without a `terminator`, all is one line. */
  constructor(nfa: Nfa, terminator?: number) {
    this.#nfa = nfa;
    this.#terminator = terminator;
    this.#tests = [...new Set(nfa.states.map(({ accepts }) => accepts))];
    this.#hasAssertions = nfa.states.some(({ kind }) => kind === "assertion");
    this.#reached = new Float64Array(nfa.states.length);
    this.isExact = !nfa.states.some(({ kind, nested }) => nested || kind === "back-reference");
    this.#forget();
  }

  /** For short texts: it does not pause. */
  test(text: Uint8Array): boolean {
    this.startLine();
    return this.endsWithMatch(text);
  }

  /** Takes the short rest of a line. */
  endsWithMatch(rest: Uint8Array): boolean {
    for (
      let at = this.#followTable(rest, 0, rest.length);
      at < rest.length;
      at = this.#followTable(rest, at, rest.length)
    ) {
      const codePoint = this.#nfa.encoding.at(rest, at);
      if (this.#take(codePoint) === MATCHED) return true;
      at += widthOf(codePoint);
    }
    return this.matchesAtEnd();
  }

  startLine(): void {
    this.#row = this.#width;
  }

  /** Goes on from where it was, and returns a position in the first line that matches. */
  *advance(bytes: Uint8Array, from: number, to: number): Work<number> {
    for (let at = from; at < to; ) {
      const stop = Math.min(to, at + STEPS_A_YIELD);
      const reached = this.#followTable(bytes, at, stop);
      this.#work += reached - at;
      at = reached;
      if (at < stop) {
        const codePoint = this.#nfa.encoding.at(bytes, at);
        if (this.#take(codePoint) === MATCHED) return at;
        at += widthOf(codePoint);
      }
      if (this.#work < STEPS_A_YIELD) continue;
      this.#work = 0;
      yield;
    }
    return NOT_FOUND;
  }

  /** For a last line that has no terminator. */
  matchesAtEnd(): boolean {
    const place = this.#place;
    place.ends ??= this.#successors(place, "edge", undefined) === undefined;
    return place.ends;
  }

  /** Stops before a character that ends a match, or whose cell is empty. */
  #followTable(bytes: Uint8Array, from: number, to: number): number {
    const table = this.#table;
    const columns = this.#columns;
    let row = this.#row;
    let at = from;
    while (at < to) {
      const byte = bytes[at] as number;
      if (byte < 0x80) {
        const next = table[row + (columns[byte + 1] as number)] as number;
        if (next <= UNKNOWN) break;
        row = next;
        at++;
      } else {
        const codePoint = this.#nfa.encoding.at(bytes, at);
        const next =
          codePoint + 1 < columns.length ? (table[row + (columns[codePoint + 1] as number)] as number) : UNKNOWN;
        if (next <= UNKNOWN) break;
        row = next;
        at += widthOf(codePoint);
      }
    }
    this.#row = row;
    return at;
  }

  #take(codePoint: number): number {
    const column = this.#columns[codePoint + 1] || this.#classify(codePoint);
    let next = this.#table[this.#row + column] as number;
    if (next === UNKNOWN) {
      if (this.#held > MAX_CELLS || this.#places.length * this.#width > MAX_CELLS) this.#forget(this.#place);
      const side = this.#sideOf(codePoint);
      const states = this.#successors(this.#place, side, codePoint);
      next = !states
        ? MATCHED
        : side === "edge"
          ? this.#width
          : this.#rowOf({ states, before: this.#hasAssertions ? side : "edge" });
      this.#table[this.#row + column] = next;
    }
    if (next !== MATCHED) this.#row = next;
    return next;
  }

  get #place(): DfaState {
    return this.#places[this.#row / this.#width] as DfaState;
  }

  #sideOf(codePoint: number): Side {
    return codePoint === this.#terminator ? "edge" : this.#nfa.sideOf(codePoint);
  }

  #classify(codePoint: number): number {
    const kind = this.#sideOf(codePoint) + this.#tests.map((test) => +test(codePoint)).join("");
    this.#work += 20 * this.#tests.length;
    const column = this.#columnsByKind.get(kind) ?? this.#columnsByKind.size + 1;
    this.#columnsByKind.set(kind, column);
    if (codePoint + 1 >= this.#columns.length) this.#columns = grown(this.#columns, new Uint32Array(2 * codePoint));
    this.#columns[codePoint + 1] = column;
    if (column >= this.#width) {
      const place = this.#place;
      this.#width *= 2;
      this.#forget(place);
    }
    return column;
  }

  /** The states past `codePoint`, or nothing if a match ends before it. */
  #successors({ states, before }: DfaState, after: Side, codePoint: number | undefined): State[] | undefined {
    const step = ++this.#step;
    const successors = new Set<State>();
    const pending = [this.#nfa.entry, ...states];
    for (let state = pending.pop(); state; state = pending.pop()) {
      if (this.#reached[state.id] === step) continue;
      this.#reached[state.id] = step;
      this.#work += 20;
      const { kind, next } = state;
      if (kind === "goal") return undefined;
      if (kind === "character") {
        if (codePoint !== undefined && state.accepts(codePoint)) successors.add(next);
      } else if (kind !== "assertion" || holdsBetween(state.assertion, before, after)) {
        pending.push(next);
        if (kind === "fork" || kind === "progress") pending.push(state.other);
        if (kind === "back-reference" || kind === "atomic") successors.add(state);
      }
    }
    return [...successors].sort((a, b) => a.id - b.id);
  }

  #rowOf(place: DfaState): number {
    const key = place.before + place.states.map(({ id }) => id).join();
    let row = this.#rows.get(key);
    if (row !== undefined) return row;
    row = (this.#places.push(place) - 1) * this.#width;
    this.#rows.set(key, row);
    this.#held += 32 + 2 * place.states.length;
    if (row + this.#width > this.#table.length) this.#table = grown(this.#table, new Int32Array(2 * row));
    return row;
  }

  /** Row 0 means `UNKNOWN`, and row 1 is the start of a line. */
  #forget(current?: DfaState): void {
    const start: DfaState = { states: [], before: "edge" };
    this.#table = new Int32Array(16 * this.#width);
    this.#places = [start];
    this.#rows.clear();
    this.#held = 0;
    this.#rowOf(start);
    this.#row = this.#rowOf(current ?? start);
  }
}

function grown<Cells extends Int32Array | Uint32Array>(cells: Cells, larger: Cells): Cells {
  larger.set(cells);
  return larger;
}
