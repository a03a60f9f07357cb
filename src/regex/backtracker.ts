import type { Work } from "../pacer.ts";
import { type CharacterTest, widthOf } from "./characters.ts";
import { holdsBetween, type Nfa, type State } from "./nfa.ts";
import { PatternError } from "./pattern.ts";

const STEPS_A_YIELD = 1 << 16;
/** For one line. Only back-references and what is nested can come near it. */
const MAX_RETRIES = 10_000_000;
const MAX_STACK = 1 << 24;
const MAX_VISITED_BYTES = 1 << 27;
const NONE = -1;

export interface Span {
  start: number;
  end: number;
  /** Where to look for the next match. */
  next: number;
  /** Group n lies between the positions at 2n and 2n + 1, which are negative if it took no part. */
  groups: number[];
}

/**
 * Finds the leftmost match by trying one way after another. It takes no fork twice at one position, so its time is
 * linear in the line. That does not hold with back-references or inside lookarounds, and there it gives up loudly.
 */
export class Backtracker {
  readonly #nfa: Nfa;
  readonly #mayStart: CharacterTest;
  /** By state: its bit among those of one position, for the forks that are taken only once. */
  readonly #bits: number[];
  readonly #bitCount: number = 0;
  /** The loops' slots come first. */
  readonly #slots: number[];
  /** Pairs: a state and a position to go on from, or the complement of a slot and its earlier value. */
  readonly #stack: number[] = [];
  #visited = new Uint8Array(256);
  #visitedFrom = 0;
  #visitedBytes = 0;
  #steps = 0;
  #retries = 0;

  constructor(nfa: Nfa) {
    const remembers = !nfa.states.some(({ kind }) => kind === "back-reference");
    let count = 0;
    this.#bits = nfa.states.map(({ kind, nested }) => (remembers && kind === "fork" && !nested ? count++ : NONE));
    this.#bitCount = count;
    this.#nfa = nfa;
    this.#mayStart = nfa.startTest();
    this.#slots = new Array(nfa.loops + nfa.states.reduce((most, { slot }) => Math.max(most, slot + 2), 0));
  }

  *find(line: Uint8Array, from: number, anyMatch = false): Work<Span | undefined> {
    this.#forgetBefore(from);
    this.#retries = this.#stack.length = 0;
    this.#slots.fill(NONE);
    return from > line.length
      ? undefined
      : yield* this.#run(this.#nfa.entry, line, from, this.#nfa.longest && !anyMatch, true);
  }

  /** With `scans` the match may start anywhere from `from` on. */
  *#run(entry: State, line: Uint8Array, from: number, longest: boolean, scans: boolean): Work<Span | undefined> {
    const { states, loops } = this.#nfa;
    const stack = this.#stack;
    const slots = this.#slots;
    const bottom = stack.length;
    let best: Span | undefined;
    let start = from;
    let state = entry;
    for (let at = from; ; ) {
      if (++this.#steps % STEPS_A_YIELD === 0) yield;
      let next = state.next;
      switch (state.kind) {
        case "character": {
          if (at === (state.backward ? 0 : line.length)) at = NONE;
          else {
            const codePoint = state.backward ? this.#nfa.encoding.before(line, at) : this.#nfa.encoding.at(line, at);
            at = state.accepts(codePoint) ? at + (state.backward ? -1 : 1) * widthOf(codePoint) : NONE;
          }
          break;
        }
        case "fork":
          if (this.#isNew(state, at - this.#visitedFrom, line.length)) stack.push(state.other.id, at);
          else at = NONE;
          break;
        case "assertion":
          if (!this.#holds(state, line, at)) at = NONE;
          break;
        case "save":
          stack.push(~(loops + state.slot), slots[loops + state.slot] as number);
          slots[loops + state.slot] = at;
          break;
        case "progress":
          if (slots[loops + state.slot] === at) next = state.other;
          break;
        case "back-reference":
          at = this.#pastGroup(state, line, at);
          break;
        case "atomic":
        case "look": {
          const inner = yield* this.#run(state.other, line, at, false, false);
          if ((inner === undefined) !== state.negated) at = NONE;
          else if (inner && state.kind === "atomic") at = inner.end;
          break;
        }
        case "goal":
          if (!best || at > best.end) {
            const kept = slots[loops] as number;
            best = {
              start: kept === NONE ? start : kept,
              end: at,
              next: at > start ? at : this.#pastCharacter(line, at),
              groups: slots.slice(loops),
            };
          }
          if (!longest || at === line.length) return this.#commit(bottom, best);
          at = NONE;
      }
      state = next;
      while (at === NONE && stack.length > bottom) {
        const value = stack.pop() as number;
        const key = stack.pop() as number;
        if (key < 0) slots[~key] = value;
        else {
          state = states[key] as State;
          at = value;
        }
      }
      if (at !== NONE) continue;
      if (best || !scans || start >= line.length) return best;
      const skipped = start + STEPS_A_YIELD;
      do start = this.#pastCharacter(line, start);
      while (start < line.length && start < skipped && !this.#mayStart(this.#nfa.encoding.at(line, start)));
      if (start >= skipped) yield;
      if ((start - this.#visitedFrom) * this.#bitCount >= 8 * this.#visitedBytes) this.#forgetBefore(start);
      state = entry;
      at = start;
    }
  }

  #forgetBefore(position: number): void {
    if (this.#visitedBytes > 0) this.#visited.fill(0, 0, this.#visitedBytes);
    this.#visitedBytes = 0;
    this.#visitedFrom = position;
  }

  /** Drops the ways that are left untried, and keeps what is needed to restore the slots. */
  #commit(bottom: number, match: Span): Span {
    const stack = this.#stack;
    let top = bottom;
    for (let index = bottom; index < stack.length; index += 2) {
      if ((stack[index] as number) >= 0) continue;
      stack[top++] = stack[index] as number;
      stack[top++] = stack[index + 1] as number;
    }
    stack.length = top;
    return match;
  }

  #isNew(fork: State, offset: number, lineLength: number): boolean {
    const bit = this.#bits[fork.id] as number;
    const index = offset * this.#bitCount + bit;
    const exceeded = bit === NONE ? ++this.#retries > MAX_RETRIES + 100 * lineLength : index >= 8 * MAX_VISITED_BYTES;
    if (exceeded || this.#stack.length > MAX_STACK) throw new PatternError("exceeded the backtracking limit");
    if (bit === NONE) return true;
    const byte = index >> 3;
    if (byte >= this.#visited.length) {
      const grown = new Uint8Array(Math.min(2 * byte, MAX_VISITED_BYTES));
      grown.set(this.#visited);
      this.#visited = grown;
    }
    this.#visitedBytes = Math.max(this.#visitedBytes, byte + 1);
    const before = this.#visited[byte] as number;
    this.#visited[byte] = before | (1 << (index & 7));
    return this.#visited[byte] !== before;
  }

  #holds({ assertion }: State, line: Uint8Array, at: number): boolean {
    const before = at === 0 ? "edge" : this.#nfa.sideOf(this.#nfa.encoding.before(line, at));
    return holdsBetween(
      assertion,
      before,
      at === line.length ? "edge" : this.#nfa.sideOf(this.#nfa.encoding.at(line, at)),
    );
  }

  #pastGroup({ slot, fold, backward }: State, line: Uint8Array, at: number): number {
    const start = this.#slots[this.#nfa.loops + slot] as number;
    const length = (this.#slots[this.#nfa.loops + slot + 1] as number) - start;
    const from = backward ? at - length : at;
    if (start === NONE || length < 0 || from < 0 || from + length > line.length) return NONE;
    for (let index = 0; index < length; index = this.#pastCharacter(line, start + index) - start) {
      const first = this.#nfa.encoding.at(line, start + index);
      const second = this.#nfa.encoding.at(line, from + index);
      this.#retries++;
      if (first !== second && !(fold && second >= 0 && lowerCase(first) === lowerCase(second))) return NONE;
    }
    return backward ? from : from + length;
  }

  #pastCharacter(line: Uint8Array, at: number): number {
    return at + (at < line.length ? widthOf(this.#nfa.encoding.at(line, at)) : 1);
  }
}

function lowerCase(codePoint: number): string {
  return String.fromCodePoint(codePoint).toLowerCase();
}
