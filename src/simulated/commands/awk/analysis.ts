import type { Program, Tree } from "./parse.ts";

const NUMERIC_KINDS = /^(?:number|unary|before|after|regex|getline|in|[-+*/%^<>~]|[<>=!]=|!~|&&|\|\|)$/;
const NUMERIC_CALLS =
  /^(?:length|index|split|g?sub|match|int|sqrt|exp|log|sin|cos|atan2|s?rand|system|systime|mktime|asorti?|close)$/;
const WHOLE_CALLS = /^(?:length|index|split|g?sub|match|int|system|systime|mktime|asorti?|close)$/;
const TEXT_CALLS = /^(?:substr|sprintf|tolower|toupper|gensub|strftime)$/;
const COUNTERS = /^(?:NR|FNR|NF|RSTART|RLENGTH|ARGC)$/;
/** Which argument of a built-in function is an array. */
const ARRAY_ARGUMENTS: Record<string, number[]> = { split: [1], match: [2], asort: [0, 1], asorti: [0, 1] };

export function treesIn(root: Tree): Tree[] {
  return [root, ...root.parts.flatMap(treesIn)];
}

export function isNumber(node: Tree): boolean {
  const { kind, text, parts } = node;
  if (kind === "group") return parts.every(isNumber);
  if (kind === "assign") return text !== "=" || parts.slice(1).every(isNumber);
  return (
    NUMERIC_KINDS.test(kind) ||
    (kind === "call" && NUMERIC_CALLS.test(text)) ||
    (kind === "name" && COUNTERS.test(text))
  );
}

export function isString({ kind, text, parts }: Tree): boolean {
  if (kind === "group") return parts.every(isString);
  return kind === "string" || kind === "concatenate" || (kind === "call" && TEXT_CALLS.test(text));
}

/** What can be told of a program's variables without running it. Names of different scopes are taken together. */
export class Analysis {
  readonly trees: Tree[];
  readonly #program: Program;
  readonly #fractional = new Set<string>();

  constructor(program: Program) {
    const { rules, functions } = program;
    this.#program = program;
    const roots = [
      ...rules.flatMap(({ patterns, action }) => [...patterns, action]),
      ...Array.from(functions.values(), ({ body }) => body),
    ];
    this.trees = roots.flatMap(treesIn);
    for (let known = -1; known < this.#fractional.size; ) {
      known = this.#fractional.size;
      for (const node of this.trees) this.#learn(node);
    }
  }

  /** Whether `node` may be a number that is not whole, which as text must be rounded. */
  mayBeFraction(node: Tree): boolean {
    const { kind, text, parts } = node;
    if (kind === "number") return !Number.isInteger(Number(text));
    if (kind === "name" || kind === "index") return this.#fractional.has(text);
    if (kind === "call") return !WHOLE_CALLS.test(text) && !TEXT_CALLS.test(text);
    if (kind === "group" || kind === "?") return parts.some((part) => this.mayBeFraction(part));
    if (kind === "assign") return text !== "=" || this.mayBeFraction(parts[1] as Tree);
    const isCounted = (part: Tree): boolean => isNumber(part) && !this.mayBeFraction(part);
    return kind === "/" || kind === "^" || (/^(?:[-+*%]|unary)$/.test(kind) && text !== "!" && !parts.every(isCounted));
  }

  /** The names that `trees` use as arrays, themselves or through the functions that they call. */
  arraysIn(trees: Tree[], visiting: string[] = []): Set<string> {
    const names = trees.flatMap(({ kind, text, parts }) => {
      if (kind === "index") return text;
      if (kind === "in" || kind === "each") return parts[1]?.text ?? [];
      if (kind === "delete") return parts[0]?.text ?? [];
      if (kind !== "call") return [];
      const callee = this.#program.functions.get(text);
      const inner =
        callee && !visiting.includes(text) ? this.arraysIn(treesIn(callee.body), [...visiting, text]) : undefined;
      const isArray = (at: number): boolean =>
        inner?.has(callee?.params[at] ?? "") ?? ARRAY_ARGUMENTS[text]?.includes(at) ?? false;
      return parts.flatMap((part, at) => (isArray(at) ? part.text : []));
    });
    return new Set(names);
  }

  #learn(node: Tree): void {
    const { kind, text, parts } = node;
    if (kind === "assign" && this.mayBeFraction(node)) this.#fractional.add(parts[0]?.text ?? "");
    const params = kind === "call" ? (this.#program.functions.get(text)?.params ?? []) : [];
    for (const [at, param] of params.entries())
      if (parts[at] && this.mayBeFraction(parts[at])) this.#fractional.add(param);
  }
}
