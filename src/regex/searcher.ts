import { characterIn, characterStart, INVALID, widthOf } from "./characters.ts";
import { holdsBetween, type Side } from "./nfa.ts";
import { namedClass, type Pattern, PatternError } from "./pattern.ts";
import type { PosixOptions } from "./posix-parser.ts";
import { type CharacterSet, END, MEMBER, STOPS, type Step, Steps, setOf } from "./steps.ts";

const NONE = -1;
/** After this much work, and so much more for each byte, the search starts to note where it has been. */
const FREE_WORK = 2000;
const FREE_WORK_A_BYTE = 16;
const MAX_WORK_WITH_BACK_REFERENCES = 50_000_000;
const MAX_STACK = 1 << 25;
const MAX_VISITED_BITS = 2 ** 30;

/**
 * Finds the leftmost and longest match in a string of bytes, without a pause, for commands that edit line by line. Of
 * the ways to that match it takes the greediest, as GNU's library does. Once a search proves costly it makes no choice
 * twice at one position, so its time is linear in the text. That does not hold with back-references, and there it
 * gives up loudly.
 */
export class Searcher {
  /** The start and end of the last match, and of each group in it. */
  readonly found: Int32Array;
  readonly #steps: Steps;
  readonly #singleBytes: boolean;
  readonly #lineEnd: number;
  readonly #slots: Int32Array;
  /** The first step that does more than open a group. */
  readonly #lead: Step;
  /** Bytes that every match holds. */
  readonly #required: string = "";
  #words: CharacterSet | undefined;
  /** Triples: a step, a position to go on from and the lowest one; or the complement of a slot and its earlier value. */
  #stack = new Int32Array(48);
  #visited: Uint8Array | undefined;
  #from = 0;
  #workLeft = 0;

  constructor(pattern: Pattern, groups: number, { singleBytes = false, lineEnd = "\n" }: PosixOptions) {
    this.#lineEnd = lineEnd.charCodeAt(0);
    this.#steps = new Steps(pattern, groups, singleBytes);
    this.#singleBytes = singleBytes;
    this.#slots = new Int32Array(this.#steps.slots);
    this.found = new Int32Array(2 * groups + 2);
    let step = this.#steps.entry;
    while (step.kind === "save") step = step.next;
    this.#lead = step;
    for (; step.kind !== "goal" && step.kind !== "fork"; step = step.next)
      if (step.literal.length > this.#required.length) this.#required = step.literal;
    if (this.#required === this.#lead.literal) this.#required = "";
  }

  /** With `anyMatch` it only tells whether there is one. */
  search(text: string, from: number, anyMatch: boolean): boolean {
    const lead = this.#lead;
    const { length } = text;
    const { entry, hasBackReferences } = this.#steps;
    this.#visited = undefined;
    // With back-references, the searches that go on along one text share their allowance.
    if (!hasBackReferences || from <= this.#from) {
      const base = hasBackReferences ? MAX_WORK_WITH_BACK_REFERENCES : FREE_WORK;
      this.#workLeft = base + FREE_WORK_A_BYTE * (length - from);
    }
    this.#from = from;
    const { outlook } = entry;
    if (lead.kind === "assertion" && lead.assertion === "text-start")
      return from === 0 && outlook[length > 0 ? text.charCodeAt(0) : END] !== 0 && this.#matchAt(text, 0, anyMatch);
    if (this.#required !== "" && !text.includes(this.#required, from)) return false;
    if (lead.kind === "literal") {
      const { literal } = lead;
      for (let at = text.indexOf(literal, from); at >= 0; at = text.indexOf(literal, at + 1)) {
        if (entry.next.kind !== "goal") {
          if (this.#matchAt(text, at, anyMatch)) return true;
          continue;
        }
        this.found[0] = at;
        this.found[1] = at + literal.length;
        return true;
      }
      return false;
    }
    const skipsRun = lead.kind === "run" && lead.max === NONE && !hasBackReferences;
    for (let at = from; at <= length; at++) {
      while (at < length && outlook[text.charCodeAt(at)] === 0) at++;
      if (at === length) return outlook[END] !== 0 && this.#matchAt(text, at, anyMatch);
      const byte = text.charCodeAt(at);
      if (byte >> 6 === 2 && !this.#singleBytes && characterStart(text, at) < at) continue;
      if (this.#matchAt(text, at, anyMatch)) return true;
      // A later start within the same run has no way that this one had not.
      if (skipsRun) while (at < length && lead.set.bytes[text.charCodeAt(at)] === MEMBER) at++;
    }
    return false;
  }

  #matchAt(text: string, start: number, anyMatch: boolean): boolean {
    const { length } = text;
    const { all } = this.#steps;
    const slots = this.#slots;
    for (let slot = 2; slot < slots.length; slot++) slots[slot] = NONE;
    let stack = this.#stack;
    let top = 0;
    let best = NONE;
    let step = this.#steps.entry;
    for (let at = start; ; ) {
      if (top + 3 > stack.length) stack = this.#growStack();
      let next = step.next;
      switch (step.kind) {
        case "literal": {
          const { literal } = step;
          let same = 0;
          if (at + literal.length <= length)
            while (same < literal.length && text.charCodeAt(at + same) === literal.charCodeAt(same)) same++;
          at = same === literal.length ? at + same : NONE;
          break;
        }
        case "run": {
          const { set, min, max } = step;
          const first = at;
          for (let count = 0; count < min && at !== NONE; count++) at = pastMember(set, text, at);
          if (at === NONE) break;
          const lowest = at;
          let isAscii = max === NONE && this.#visited === undefined;
          if (isAscii) {
            const { bytes } = set;
            while (at < length && bytes[text.charCodeAt(at)] === MEMBER) at++;
            isAscii = at === length || bytes[text.charCodeAt(at)] === 0;
          }
          if (!isAscii) at = this.#pastRun(step, text, at);
          this.#workLeft -= at > first ? at - first : 1;
          if (at > lowest && (step.givesBack || !isAscii)) {
            stack[top++] = next.id;
            stack[top++] = at - 1;
            stack[top++] = lowest;
          }
          break;
        }
        case "save":
          if (top > 0) {
            stack[top] = ~step.slot;
            stack[top + 1] = slots[step.slot] as number;
            top += 3;
          }
          slots[step.slot] = at;
          break;
        case "one":
          at = pastMember(step.set, text, at);
          break;
        case "fork": {
          const byte = at < length ? text.charCodeAt(at) : END;
          this.#workLeft--;
          if (this.#visited !== undefined && !this.#isNew(step, at)) at = NONE;
          else if (next.outlook[byte] === 0) next = step.other;
          else if (step.other.outlook[byte] !== 0) {
            stack[top++] = step.other.id;
            stack[top++] = at;
            stack[top++] = at;
          }
          break;
        }
        case "goal":
          if (anyMatch) return true;
          if (this.#steps.hasNestedLazyRepeats) throw new PatternError("a lazy repeat within a choice or a repeat");
          if (at > best) {
            const { found } = this;
            found[0] = start;
            found[1] = best = at;
            for (let slot = 2; slot < found.length; slot++) found[slot] = slots[slot] as number;
          }
          if (at === length || this.#steps.hasLazyRepeats) return true;
          at = NONE;
          break;
        case "assertion":
          if (!this.#holds(step, text, at)) at = NONE;
          break;
        case "progress":
          if (slots[step.slot] === at) at = NONE;
          break;
        default:
          at = this.#pastGroup(step, text, at);
      }
      step = next;
      if (at !== NONE) continue;
      if (--this.#workLeft < 0 && this.#visited === undefined) this.#startNoting(length);
      while (at === NONE) {
        if (top === 0) return best !== NONE;
        top -= 3;
        const id = stack[top] as number;
        if (id < 0) {
          slots[~id] = stack[top + 1] as number;
          continue;
        }
        step = all[id] as Step;
        const lowest = stack[top + 2] as number;
        at = this.#lastWay(step, text, stack[top + 1] as number, lowest, best);
        if (at <= lowest) continue;
        stack[top + 1] = at - 1;
        top += 3;
      }
    }
  }

  /** The last position from `highest` down to `lowest` at which `step` may lead to a match that ends after `best`. */
  #lastWay({ outlook }: Step, text: string, highest: number, lowest: number, best: number): number {
    for (let at = highest; at >= lowest; at--) {
      const byte = at < text.length ? text.charCodeAt(at) : END;
      const kinds = outlook[byte] as number;
      if (kinds === 0 || (kinds === STOPS && at <= best)) continue;
      if (byte >> 6 !== 2 || at === lowest || this.#singleBytes) return at;
    }
    return NONE;
  }

  /** The end of what a run may take beyond its least, or of the part of that which has not been tried. */
  #pastRun(run: Step, text: string, from: number): number {
    const notes = this.#visited !== undefined;
    if (notes && !this.#isNew(run, from)) return NONE;
    let at = from;
    for (let count = run.min; count !== run.max; count++) {
      const next = pastMember(run.set, text, at);
      if (next === NONE || (notes && run.max === NONE && !this.#isNew(run, next))) break;
      at = next;
    }
    return at;
  }

  #startNoting(length: number): void {
    const bits = (length - this.#from + 1) * this.#steps.choices;
    if (this.#steps.hasBackReferences || bits > MAX_VISITED_BITS) throw tooCostly();
    this.#visited = new Uint8Array((bits >> 3) + 1);
  }

  #isNew({ slot }: Step, at: number): boolean {
    const visited = this.#visited as Uint8Array;
    const index = (at - this.#from) * this.#steps.choices + slot;
    const before = visited[index >> 3] as number;
    visited[index >> 3] = before | (1 << (index & 7));
    return visited[index >> 3] !== before;
  }

  #growStack(): Int32Array<ArrayBuffer> {
    if (this.#stack.length > MAX_STACK) throw tooCostly();
    const grown = new Int32Array(2 * this.#stack.length);
    grown.set(this.#stack);
    this.#stack = grown;
    return grown;
  }

  #holds({ assertion }: Step, text: string, at: number): boolean {
    if (assertion === "text-start") return at === 0;
    if (assertion === "text-end") return at === text.length;
    const before = at === 0 ? "edge" : this.#sideAt(text, this.#singleBytes ? at - 1 : characterStart(text, at - 1));
    return holdsBetween(assertion, before, at === text.length ? "edge" : this.#sideAt(text, at));
  }

  #sideAt(text: string, at: number): Side {
    this.#words ??= setOf(namedClass("word", "extended"), false, this.#singleBytes);
    return text.charCodeAt(at) === this.#lineEnd
      ? "newline"
      : pastMember(this.#words, text, at) === NONE
        ? "other"
        : "word";
  }

  #pastGroup({ slot, fold }: Step, text: string, at: number): number {
    const start = this.#slots[slot] as number;
    const length = (this.#slots[slot + 1] as number) - start;
    if (start === NONE || length < 0 || at + length > text.length) return NONE;
    for (let index = 0; index < length; index++) {
      this.#workLeft--;
      if (text.charCodeAt(start + index) === text.charCodeAt(at + index)) continue;
      if (!fold) return NONE;
      const one = characterIn(text, characterStart(text, start + index));
      const other = characterIn(text, characterStart(text, at + index));
      if (one === INVALID || other === INVALID) return NONE;
      if (String.fromCodePoint(one).toLowerCase() !== String.fromCodePoint(other).toLowerCase()) return NONE;
    }
    return at + length;
  }
}

function pastMember(set: CharacterSet, text: string, at: number): number {
  const kind = at < text.length ? set.bytes[text.charCodeAt(at)] : 0;
  if (kind === MEMBER) return at + 1;
  if (kind === 0) return NONE;
  const codePoint = characterIn(text, at);
  return set.accepts(codePoint) ? at + widthOf(codePoint) : NONE;
}

function tooCostly(): PatternError {
  return new PatternError("a pattern that needs so much backtracking");
}
