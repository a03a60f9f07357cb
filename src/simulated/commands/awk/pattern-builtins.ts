import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Characters } from "./characters.ts";
import type { Builtin, Compiler } from "./compiler.ts";
import { nameOf } from "./operators.ts";
import { isAssignable, NOTHING, type Tree, tree, WHOLE_RECORD } from "./parse-expression.ts";
import { ALL, byBlanks, byContent, Cuts, type Splitter } from "./splitters.ts";
import { fromInput, type Scalar, toNumber } from "./values.ts";
import { cellOf, scalarIn } from "./variables.ts";

/** Text, and the numbers of groups. 0 is the whole match. */
type Replacement = (Bytes | number)[];

const SUB_ESCAPES: Record<string, Replacement> = {
  "\\\\\\&": ["\\&"],
  "\\\\\\\\": ["\\\\"],
  "\\\\&": ["\\", 0],
  "\\&": ["&"],
  "&": [0],
};

function subReplacement(text: Bytes): Replacement {
  return text
    .split(/(\\{4}|\\{0,3}&)/)
    .flatMap((piece, index) => (index % 2 ? (SUB_ESCAPES[piece] ?? []) : piece || []));
}

function gensubReplacement(text: Bytes): Replacement {
  return text.split(/(&|\\.)/s).flatMap((piece, index): Replacement => {
    if (index % 2 === 0) return piece ? [piece] : [];
    return [piece === "&" ? 0 : /\d/.test(piece) ? Number(piece[1]) : piece.slice(1)];
  });
}

/** Keeps the last answer, since an argument is nearly always the same as in the call before. */
function remembering<Input, Output>(input: () => Input, derive: (input: Input) => Output): () => Output {
  let last: Input;
  let output: Output | undefined;
  return () => {
    const present = input();
    if (output === undefined || present !== last) [last, output] = [present, derive(present)];
    return output;
  };
}

class Substitution {
  /** How many matches the last `apply` found. */
  count = 0;
  readonly #characters: Characters;

  constructor(characters: Characters) {
    this.#characters = characters;
  }

  /** Replaces match number `which`, or all if that is 0. An empty match right after a replaced one is none. */
  apply(regex: ByteRegex, text: Bytes, replacement: Replacement, which: number): Bytes {
    let result = "";
    let copied = 0;
    let lastEnd = -1;
    this.count = 0;
    for (let at = 0; at <= text.length && (which === 0 || this.count < which); ) {
      const found = regex.find(text, at);
      if (!found) break;
      const start = found[0] as number;
      const end = found[1] as number;
      at = end > start ? end : this.#characters.endOf(text, end);
      if (end === lastEnd) continue;
      if (++this.count < which) continue;
      lastEnd = end;
      result += text.slice(copied, start);
      for (const piece of replacement)
        result += typeof piece === "string" ? piece : text.slice(found[2 * piece] ?? 0, found[2 * piece + 1] ?? 0);
      copied = end;
    }
    return result + text.slice(copied);
  }
}

/** `sub` if `which` is 1, and `gsub` if it is 0. */
export function substitute(which: number): Builtin<number> {
  return (compile, pattern, replacementText, given) => {
    const { runtime } = compile;
    const target = given === NOTHING ? WHOLE_RECORD : given;
    const [regex, replacement] = [compile.regex(pattern), remembering(compile.text(replacementText), subReplacement)];
    const isConstant = target.kind === "string" || target.kind === "number";
    if (!isConstant && !isAssignable(target)) throw new SyntaxError("the third parameter is not a changeable object");
    const [cell, name] = [isConstant ? () => cellOf(target.text) : compile.cell(target), nameOf(target)];
    const substitution = new Substitution(runtime.characters);
    return () => {
      const [sought, pieces, changed] = [regex(), replacement(), cell()];
      const result = substitution.apply(sought, runtime.formatter.text(scalarIn(changed, name)), pieces, which);
      if (substitution.count > 0) changed.value = runtime.withinLimit(result);
      return substitution.count;
    };
  };
}

/** If nothing matches, input that looks like a number stays such. */
export const gensub: Builtin<Scalar> = (compile, pattern, replacementText, how, target) => {
  const { runtime } = compile;
  const [regex, replacement] = [compile.regex(pattern), remembering(compile.text(replacementText), gensubReplacement)];
  const which = remembering(compile.value(how), (value) => {
    if (typeof value === "string" && /^g/i.test(value)) return 0;
    if (toNumber(value) <= 0) runtime.warn("gensub: third argument treated as 1");
    return Math.max(1, Math.trunc(toNumber(value)));
  });
  const subject = compile.value(target === NOTHING ? WHOLE_RECORD : target);
  const substitution = new Substitution(runtime.characters);
  return () => {
    const [sought, pieces, nth, given] = [regex(), replacement(), which(), subject()];
    const result = substitution.apply(sought, runtime.formatter.text(given), pieces, nth);
    return substitution.count === 0 && typeof given !== "number" ? given : runtime.withinLimit(result);
  };
};

export const match: Builtin<number> = (compile, subject, pattern, groupArray) => {
  const { runtime } = compile;
  const { characters } = runtime;
  const [text, regex] = [compile.text(subject), compile.regex(pattern)];
  const array = groupArray === NOTHING ? undefined : compile.array(groupArray);
  const [startCell, lengthCell] = [runtime.variable("RSTART"), runtime.variable("RLENGTH")];
  return () => {
    const searched = text();
    const found = regex().find(searched);
    const groups = array?.();
    groups?.clear();
    for (let group = 0; found && groups && 2 * group < found.length; group++) {
      const [from, to] = [found[2 * group] as number, found[2 * group + 1] as number];
      if (from < 0) continue;
      const before = characters.before(searched, from);
      groups.at(group).value = fromInput(searched.slice(from, to));
      groups.at(`${group}${runtime.subscriptSeparator}start`).value = before + 1;
      groups.at(`${group}${runtime.subscriptSeparator}length`).value = characters.before(searched, to) - before;
    }
    const start = found ? characters.before(searched, found[0] as number) + 1 : 0;
    startCell.value = start;
    lengthCell.value = found ? characters.before(searched, found[1] as number) + 1 - start : -1;
    return start;
  };
};

function splitting(
  compile: Compiler,
  subject: Tree,
  into: Tree,
  splitter: () => Splitter,
  gapsInto: Tree,
  byFields: boolean,
): () => number {
  const [text, array] = [compile.text(subject), compile.array(into)];
  const gapArray = gapsInto === NOTHING ? undefined : compile.array(gapsInto);
  const cuts = new Cuts();
  return () => {
    const [whole, fields, split, gaps] = [text(), array(), splitter(), gapArray?.()];
    cuts.reset(whole);
    if (whole !== "") split(cuts, ALL);
    const values: Scalar[] = [];
    for (let field = 1; field <= cuts.count; field++) values.push(fromInput(cuts.field(field)));
    fields.fill(values);
    gaps?.clear();
    for (let field = 0; gaps && whole !== "" && field <= cuts.count; field++) {
      const gap = cuts.gapAfter(field);
      const isInner = field > 0 && field < cuts.count;
      if (isInner || byFields || (split === byBlanks && gap !== "")) gaps.at(field).value = fromInput(gap);
    }
    return cuts.count;
  };
}

export const split: Builtin<number> = (compile, subject, into, separator, gapsInto) => {
  const { runtime } = compile;
  const given = compile.value(separator.kind === "regex" ? { ...separator, kind: "typed regex" } : separator);
  const splitter = (): Splitter => runtime.splitterFor(separator === NOTHING ? undefined : given());
  return splitting(compile, subject, into, splitter, gapsInto, false);
};

export const patsplit: Builtin<number> = (compile, subject, into, pattern, gapsInto) => {
  const regex = compile.regex(pattern === NOTHING ? tree("name", [], "FPAT") : pattern);
  return splitting(compile, subject, into, () => byContent(regex(), compile.runtime.characters), gapsInto, true);
};
