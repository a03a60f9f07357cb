import { type CharacterTest, characterTest, type Encoding, escapeCharacter, remembering, UTF8 } from "./characters.ts";
import { type Assertion, type Dialect, namedClass, type Pattern, PatternError } from "./pattern.ts";

const MAX_SIZE = 500_000;
const NOTHING: CharacterTest = () => false;

/** What lies on one side of a position. `edge` is the start or end of the text. */
export type Side = "edge" | "newline" | "word" | "other";

/** Every state has every field, so that the matchers' loops see one shape. */
export class State {
  kind: "character" | "fork" | "assertion" | "save" | "progress" | "back-reference" | "atomic" | "look" | "goal" =
    "goal";
  id = 0;
  next: State = this;
  /** A fork's second way, the way out of a loop that made no `progress`, or what `atomic` and `look` match. */
  other: State = this;
  accepts: CharacterTest = NOTHING;
  assertion: Assertion = "line-start";
  /** Where `save` keeps the position: 0 for the match's start, 2n and 2n + 1 for group n, below 0 for a loop. */
  slot = 0;
  /** Inside a lookbehind, which is matched from right to left. */
  backward = false;
  /** Inside what `atomic` or `look` matches. */
  nested = false;
  negated = false;
  fold = false;
}

/** A pattern as a graph of states. No pattern is given to `RegExp`, which can neither be paused nor stopped. */
export class Nfa {
  readonly states: State[] = [];
  readonly entry: State;
  /** Whether the longest match at a place counts, as in POSIX, and not the first that is found, as in Perl. */
  readonly longest: boolean;
  readonly encoding: Encoding;
  loops = 0;
  readonly #tests = new Map<string, CharacterTest>();
  readonly #isWord: CharacterTest;
  #size = 0;
  #context = { backward: false, nested: false };

  constructor(pattern: Pattern, dialect: Dialect, encoding: Encoding = UTF8) {
    this.encoding = encoding;
    this.longest = dialect !== "perl" && dialect !== "rust";
    this.#isWord = characterTest(namedClass("word", dialect), false);
    this.entry = this.#compile(pattern, this.#state({}));
  }

  sideOf(codePoint: number): Side {
    return codePoint === 10 ? "newline" : this.#isWord(codePoint) ? "word" : "other";
  }

  /** Whether a match may start with a character, whatever surrounds it. */
  startTest(): CharacterTest {
    const reached = new Set([this.entry]);
    const tests = new Set<CharacterTest>();
    for (const { kind, accepts, next, other } of reached) {
      if (kind === "goal" || kind === "back-reference") return () => true;
      if (kind === "character") tests.add(accepts);
      else reached.add(next).add(kind === "look" ? next : other);
    }
    return remembering((codePoint) => [...tests].some((test) => test(codePoint)));
  }

  /** The state from which `pattern` leads to `next`. */
  #compile(pattern: Pattern, next: State): State {
    if (++this.#size > MAX_SIZE) throw new PatternError("Regular expression too big");
    const { backward } = this.#context;
    switch (pattern.type) {
      case "character":
        return this.#character(escapeCharacter(pattern.value), pattern.fold, next);
      case "class":
        return this.#character(pattern.source, pattern.fold, next);
      case "assertion":
        return this.#state({ kind: "assertion", assertion: pattern.value, next });
      case "sequence":
        return (backward ? pattern.items : pattern.items.toReversed()).reduce(
          (rest, item) => this.#compile(item, rest),
          next,
        );
      case "choice":
        if (pattern.items.length === 0) return this.#state({ kind: "character", next });
        return pattern.items
          .map((item) => this.#compile(item, next))
          .reduceRight((other, first) => this.#state({ kind: "fork", next: first, other }));
      case "repeat":
        return this.#repeat(pattern, next);
      case "group": {
        const slot = 2 * pattern.index;
        const close = this.#state({ kind: "save", slot: backward ? slot : slot + 1, next });
        return this.#state({
          kind: "save",
          slot: backward ? slot + 1 : slot,
          next: this.#compile(pattern.item, close),
        });
      }
      case "back-reference":
        return this.#state({ kind: "back-reference", slot: 2 * pattern.index, fold: pattern.fold, next });
      case "keep":
        return this.#state({ kind: "save", slot: 0, next });
      default: {
        const outer = this.#context;
        this.#context = { nested: true, backward: pattern.type === "atomic" ? backward : pattern.type === "behind" };
        const other = this.#compile(pattern.item, this.#state({}));
        this.#context = outer;
        return this.#state({
          kind: pattern.type === "atomic" ? "atomic" : "look",
          negated: !!pattern.negated,
          next,
          other,
        });
      }
    }
  }

  #repeat({ item, min, max, lazy }: Pattern & { type: "repeat" }, next: State): State {
    // Where every way is tried anyhow, leaving first keeps the matcher's stack short.
    const ways = (again: State) =>
      lazy || (this.longest && !this.#context.nested) ? { next, other: again } : { next: again, other: next };
    let entry = next;
    if (max === Infinity) {
      entry = this.#state({ kind: "fork" });
      Object.assign(entry, ways(this.#round(item, entry, next)));
    } else {
      for (let count = min; count < max; count++)
        entry = this.#state({ kind: "fork", ...ways(this.#compile(item, entry)) });
    }
    for (let count = 0; count < min; count++) entry = this.#compile(item, entry);
    return entry;
  }

  /** One round of a loop. A round that matched nothing is the last. */
  #round(item: Pattern, loop: State, exit: State): State {
    if (item.type === "character" || item.type === "class") return this.#compile(item, loop);
    const slot = -++this.loops;
    const end = this.#state({ kind: "progress", slot, next: loop, other: exit });
    return this.#state({ kind: "save", slot, next: this.#compile(item, end) });
  }

  #character(source: string, fold: boolean, next: State): State {
    const accepts = this.#tests.get(fold + source) ?? characterTest(source, fold);
    this.#tests.set(fold + source, accepts);
    return this.#state({ kind: "character", accepts, next });
  }

  #state(fields: Partial<State>): State {
    const state = Object.assign(new State(), this.#context, fields, { id: this.states.length });
    this.states.push(state);
    return state;
  }
}

export function holdsBetween(assertion: Assertion, before: Side, after: Side): boolean {
  if (assertion === "text-start") return before === "edge";
  if (assertion === "text-end") return after === "edge";
  if (assertion === "line-start") return before === "edge" || before === "newline";
  if (assertion === "line-end") return after === "edge" || after === "newline";
  const wordBefore = before === "word";
  const wordAfter = after === "word";
  if (assertion === "word-start") return !wordBefore && wordAfter;
  if (assertion === "word-end") return wordBefore && !wordAfter;
  if (assertion === "no-word-before") return !wordBefore;
  if (assertion === "no-word-after") return !wordAfter;
  return (wordBefore !== wordAfter) === (assertion === "boundary");
}
