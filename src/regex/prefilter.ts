import { characterTest, escapeCharacter, isRawByte, RAW_BYTE } from "./characters.ts";
import { type Finder, finderOf, likelihood, type Run } from "./finders.ts";
import type { Pattern } from "./pattern.ts";

/** More passes than this take longer than one of the DFA. */
const MAX_RUNS = 6;
/** A longer run rules out no more. */
const MAX_RUN_LENGTH = 24;
/** A run that is likelier than this, at any one byte, is in most lines. */
const MAX_LIKELIHOOD = 0.01;

const ASCII = Array.from({ length: 128 }, (_, byte) => byte);
const ASCII_CLASS = /^(?:\\u\{[0-7]?[\da-f]\}|[-[\]\dA-Fa-f]|\[\[[^\]]*\]&&\\p\{ASCII\}\])*$/;
/** The two letters outside ASCII that fold into it: the long s and the Kelvin sign. */
const FOLDED_INTO_ASCII = ["\u017f", "\u212a"];
const GAP: Pattern = { type: "choice", items: [] };

/** For ascending `from`: a position such that no match lies wholly between the two. Infinity if none follows. */
export type Candidates = (from: number) => number;

/** Skips to where a pattern may match, by looking for runs of bytes of which every match holds one. */
export class Prefilter {
  readonly #finders: Finder[];

  private constructor(runs: Run[]) {
    this.#finders = runs.map(finderOf);
  }

  /** Nothing, if no such runs are worth looking for. */
  static of(pattern: Pattern): Prefilter | undefined {
    const folded = new Set<string>();
    const runs = required(pattern, folded);
    if (!runs || total(runs) > MAX_LIKELIHOOD) return undefined;
    return new Prefilter([...runs, ...[...folded].map(runOf)]);
  }

  candidatesIn(bytes: Buffer): Candidates {
    const finders = this.#finders;
    const found = finders.map(() => -1);
    let nearest = -1;
    return (from) => {
      if (nearest >= from) return nearest;
      nearest = Infinity;
      for (let index = 0; index < found.length; index++) {
        if ((found[index] as number) < from) found[index] = (finders[index] as Finder)(bytes, from);
        nearest = Math.min(nearest, found[index] as number);
      }
      return nearest;
    };
  }
}

function total(runs: Run[]): number {
  return runs.reduce((sum, run) => sum + likelihood(run), 0);
}

function runOf(text: string): Run {
  if (isRawByte(text.charCodeAt(0))) return [[text.charCodeAt(0) - RAW_BYTE]];
  return Array.from(Buffer.from(text), (byte) => [byte]);
}

/** Runs of which every match holds one, unless it holds one of the characters that this adds to `folded`. */
function required(pattern: Pattern, folded: Set<string>): Run[] | undefined {
  let best: Run[] | undefined;
  // Each further run costs a pass, which is worth more than being rarer than rare.
  const cost = (runs: Run[]): number => total(runs) + runs.length * 1e-6;
  const consider = (runs: Run[] | undefined): void => {
    if (runs?.length && runs.length <= MAX_RUNS && (!best || cost(runs) < cost(best))) best = runs;
  };
  let run: Run = [];
  for (const item of [...inOrder(pattern), GAP]) {
    const bytes = bytesOf(item, folded);
    if (!bytes || run.length >= MAX_RUN_LENGTH) {
      consider([run]);
      run = [];
    }
    if (bytes) run.push(...bytes);
    else if (item.type === "repeat" && item.min > 0) consider(required(item.item, folded));
    else if (item.type === "choice" && item.items.length <= MAX_RUNS) {
      const each = item.items.map((choice) => required(choice, folded));
      if (each.every((runs) => runs !== undefined)) consider(each.flat());
    }
  }
  return best;
}

/** What a match consumes, one thing after another. */
function inOrder(pattern: Pattern): Pattern[] {
  switch (pattern.type) {
    case "sequence":
      return pattern.items.flatMap(inOrder);
    case "choice":
      return pattern.items.length === 1 ? pattern.items.flatMap(inOrder) : [pattern];
    case "group":
    case "atomic":
      return inOrder(pattern.item);
    case "repeat": {
      if (pattern.item.type !== "character" && pattern.item.type !== "class") return [pattern];
      const least: Pattern[] = new Array(Math.min(pattern.min, MAX_RUN_LENGTH)).fill(pattern.item);
      return least.length === pattern.max ? least : [...least, GAP, ...least];
    }
    case "assertion":
    case "ahead":
    case "behind":
    case "keep":
      return [];
    default:
      return [pattern];
  }
}

function bytesOf(item: Pattern, folded: Set<string>): Run | undefined {
  if (item.type !== "character" && item.type !== "class") return undefined;
  if (item.type === "character" && !item.fold) return runOf(item.value);
  const source = item.type === "class" ? item.source : escapeCharacter(item.value);
  if (!ASCII_CLASS.test(source)) return undefined;
  const accepts = characterTest(source, item.fold);
  for (const letter of FOLDED_INTO_ASCII) if (accepts(letter.charCodeAt(0))) folded.add(letter);
  return [ASCII.filter(accepts)];
}
