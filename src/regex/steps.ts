import { type CharacterTest, characterTest, escapeCharacter, RAW_BYTE } from "./characters.ts";
import { type Assertion, type Pattern, PatternError, partsOf } from "./pattern.ts";

const MAX_STEPS = 200_000;
const MAX_KEPT_SETS = 1000;

/** In `CharacterSet.bytes`: the byte is a member, or starts a character that `accepts` has to judge. */
export const MEMBER = 1;
const WIDE = 2;

export interface CharacterSet {
  bytes: Uint8Array;
  accepts: CharacterTest;
}

/** By the next byte, or `END`: whether a step may lead to a match that `TAKES` that byte, or one that `STOPS` before it. */
type Outlook = Uint8Array;
export const END = 256;
const TAKES = 1;
export const STOPS = 2;

const NO_SET: CharacterSet = { bytes: new Uint8Array(END), accepts: () => false };
const AT_GOAL: Outlook = new Uint8Array(END + 1).fill(STOPS);
const sets = new Map<string, CharacterSet>();

/** Every step has every field, so that the searcher's loop sees one shape. */
export class Step {
  kind: "literal" | "one" | "run" | "fork" | "save" | "progress" | "assertion" | "back-reference" | "goal" = "goal";
  id = 0;
  next: Step = this;
  /** A fork's second way. */
  other: Step = this;
  outlook: Outlook = AT_GOAL;
  literal = "";
  set: CharacterSet = NO_SET;
  /** How many characters a run takes. A `max` of -1 is no limit. */
  min = 0;
  max = -1;
  /** Whether a run of ASCII may have to give some back for the rest to match. */
  givesBack = true;
  /** For a fork or a run, its number among those. Otherwise where a position is kept. */
  slot = 0;
  assertion: Assertion = "text-start";
  fold = false;
}

export function setOf(source: string, fold: boolean, singleBytes: boolean): CharacterSet {
  const key = `${+fold}${+singleBytes}${source}`;
  let set = sets.get(key);
  if (set) return set;
  const accepts = characterTest(source, fold);
  const kindOf = (byte: number): number =>
    byte < 0x80 ? +accepts(byte) : singleBytes ? +accepts(RAW_BYTE + byte) : byte >= 0xc2 ? WIDE : 0;
  set = { bytes: NO_SET.bytes.map((_, byte) => kindOf(byte)), accepts };
  if (sets.size >= MAX_KEPT_SETS) sets.clear();
  sets.set(key, set);
  return set;
}

/** The bytes of a character that matches only itself. */
function literalOf(pattern: Pattern): string | undefined {
  if (pattern.type !== "character") return undefined;
  const { value, fold } = pattern;
  if (fold && value.toLowerCase() !== value.toUpperCase()) return undefined;
  if (value < "\x80") return value;
  return value.isWellFormed()
    ? Buffer.from(value).toString("latin1")
    : String.fromCharCode(value.charCodeAt(0) - RAW_BYTE);
}

function holdsLazyRepeat(pattern: Pattern): boolean {
  return partsOf(pattern).some((part) => part.type === "repeat" && part.lazy);
}

function either(first: Outlook, second: Outlook): Outlook {
  const both = first.slice();
  for (let byte = 0; byte <= END; byte++) (both[byte] as number) |= second[byte] as number;
  return both;
}

/** A POSIX pattern as steps over bytes. Unlike the `Nfa`'s states, one step takes a whole word or a run of a class. */
export class Steps {
  readonly all: Step[] = [];
  readonly entry: Step;
  readonly hasBackReferences: boolean;
  /** With a repeat such as gawk's `*?`, the first match that is found counts, and not the longest. */
  readonly hasLazyRepeats: boolean;
  /** Within a choice or another repeat, the first match is not always the one that gawk takes. */
  readonly hasNestedLazyRepeats: boolean;
  /** Two for the match and for each group, and then one for each loop. */
  slots: number;
  /** How many forks and runs there are. */
  choices = 0;
  readonly #singleBytes: boolean;
  readonly #outlooks = new Map<CharacterSet | number, Outlook>();

  constructor(pattern: Pattern, groups: number, singleBytes: boolean) {
    this.slots = 2 * groups + 2;
    this.#singleBytes = singleBytes;
    this.hasBackReferences = partsOf(pattern).some(({ type }) => type === "back-reference");
    this.hasLazyRepeats = holdsLazyRepeat(pattern);
    this.hasNestedLazyRepeats =
      this.hasLazyRepeats &&
      partsOf(pattern).some((part) =>
        part.type === "repeat" ? holdsLazyRepeat(part.item) : part.type === "choice" && holdsLazyRepeat(part),
      );
    this.entry = this.#compile(pattern, this.#step({}));
  }

  /** The step from which `pattern` leads to `next`. */
  #compile(pattern: Pattern, next: Step): Step {
    switch (pattern.type) {
      case "sequence": {
        let rest = next;
        let literal = "";
        for (const item of pattern.items.toReversed()) {
          const bytes = literalOf(item);
          if (bytes === undefined) rest = this.#compile(item, this.#literal(literal, rest));
          literal = bytes === undefined ? "" : bytes + literal;
        }
        return this.#literal(literal, rest);
      }
      case "choice":
        return pattern.items
          .map((item) => this.#compile(item, next))
          .reduceRight((other, first) => this.#fork(first, other));
      case "repeat":
        return this.#repeat(pattern, next);
      case "group":
        return this.#save(2 * pattern.index, this.#compile(pattern.item, this.#save(2 * pattern.index + 1, next)));
      case "assertion": {
        const outlook = this.#outlook(pattern, next.outlook);
        return this.#step({ kind: "assertion", assertion: pattern.value, next, outlook });
      }
      case "back-reference": {
        const outlook = this.#outlook(pattern, next.outlook);
        return this.#step({ kind: "back-reference", slot: 2 * pattern.index, fold: pattern.fold, next, outlook });
      }
      default: {
        const set = this.#setOf(pattern);
        if (!set) return this.#literal(literalOf(pattern) ?? "", next);
        return this.#step({ kind: "one", set, next, outlook: this.#taking(set) });
      }
    }
  }

  #repeat(pattern: Pattern & { type: "repeat" }, next: Step): Step {
    const { item, min, max, lazy } = pattern;
    const set = this.#setOf(item);
    if (set && !lazy) {
      const isLast = (step: Step): boolean => step.kind === "goal" || (step.kind === "save" && isLast(step.next));
      const givesBack = !isLast(next) && set.bytes.some((kind, byte) => kind === MEMBER && next.outlook[byte] !== 0);
      const outlook = this.#outlook(pattern, next.outlook);
      const bounds = { min, max: max === Infinity ? -1 : max };
      return this.#step({ kind: "run", set, ...bounds, givesBack, slot: this.choices++, next, outlook });
    }
    let entry = next;
    if (max === Infinity) {
      const slot = this.slots++;
      const outlook = either(this.#outlook(item, next.outlook), next.outlook);
      entry = this.#step({ kind: "fork", slot: this.choices++, other: next, outlook });
      entry.next = this.#save(slot, this.#compile(item, this.#step({ kind: "progress", slot, next: entry, outlook })));
      if (lazy) [entry.next, entry.other] = [entry.other, entry.next];
      // A round of the loop must take something, but a back-reference needs a group that has matched, if only nothing.
      if (min === 0 && this.hasBackReferences) entry = this.#fork(this.#compile(item, entry), next);
    } else
      for (let count = min; count < max; count++) {
        const more = this.#compile(item, entry);
        entry = lazy ? this.#fork(next, more) : this.#fork(more, next);
      }
    for (let count = 0; count < min; count++) entry = this.#compile(item, entry);
    return entry;
  }

  /** The outlook before `pattern`, given the one after it. */
  #outlook(pattern: Pattern, after: Outlook): Outlook {
    switch (pattern.type) {
      case "sequence":
        return pattern.items.reduceRight((rest, item) => this.#outlook(item, rest), after);
      case "choice":
        return pattern.items.map((item) => this.#outlook(item, after)).reduce(either);
      case "group":
        return this.#outlook(pattern.item, after);
      case "repeat": {
        const once = this.#outlook(pattern.item, after);
        return pattern.min === 0 ? either(once, after) : once;
      }
      case "assertion":
        return pattern.value === "text-end" ? after.map((kinds, byte) => (byte === END ? kinds : 0)) : after;
      case "back-reference":
        return after.map((kinds) => kinds | TAKES);
      default:
        return this.#taking(this.#setOf(pattern) ?? (literalOf(pattern) ?? "").charCodeAt(0));
    }
  }

  #taking(what: CharacterSet | number): Outlook {
    let outlook = this.#outlooks.get(what);
    if (outlook) return outlook;
    outlook = new Uint8Array(END + 1);
    if (typeof what === "number") outlook[what] = TAKES;
    else for (let byte = 0; byte < END; byte++) outlook[byte] = what.bytes[byte] ? TAKES : 0;
    this.#outlooks.set(what, outlook);
    return outlook;
  }

  #setOf(pattern: Pattern): CharacterSet | undefined {
    if (pattern.type === "class") return setOf(pattern.source, pattern.fold, this.#singleBytes);
    if (pattern.type !== "character" || !pattern.value.isWellFormed()) return undefined;
    return setOf(escapeCharacter(pattern.value), pattern.fold, this.#singleBytes);
  }

  #literal(literal: string, next: Step): Step {
    return literal
      ? this.#step({ kind: "literal", literal, next, outlook: this.#taking(literal.charCodeAt(0)) })
      : next;
  }

  #save(slot: number, next: Step): Step {
    return this.#step({ kind: "save", slot, next, outlook: next.outlook });
  }

  #fork(next: Step, other: Step): Step {
    return this.#step({
      kind: "fork",
      slot: this.choices++,
      next,
      other,
      outlook: either(next.outlook, other.outlook),
    });
  }

  #step(fields: Partial<Step>): Step {
    if (this.all.length >= MAX_STEPS) throw new PatternError("Regular expression too big");
    const step = Object.assign(new Step(), fields, { id: this.all.length });
    this.all.push(step);
    return step;
  }
}
