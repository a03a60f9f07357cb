import { NAMED_CLASSES } from "./characters.ts";

/** A pattern that is malformed, or past a limit. */
export class PatternError extends Error {}

/** `rust` is ripgrep's: Perl's syntax, with classes and words that reach beyond ASCII. */
export type Dialect = "basic" | "extended" | "fixed" | "perl" | "rust";

export type Assertion =
  | "text-start"
  | "text-end"
  | "line-start"
  | "line-end"
  | "word-start"
  | "word-end"
  | "boundary"
  | "no-boundary"
  | "no-word-before"
  | "no-word-after";

/** With `fold`, letter case is ignored. */
export type Pattern =
  | { type: "character"; value: string; fold: boolean }
  /** One character of a class, written as for `RegExp` with the `v` flag. */
  | { type: "class"; source: string; fold: boolean }
  | { type: "assertion"; value: Assertion }
  | { type: "sequence" | "choice"; items: Pattern[] }
  | { type: "repeat"; item: Pattern; min: number; max: number; lazy?: boolean }
  | { type: "group"; item: Pattern; index: number; name: string | undefined }
  | { type: "back-reference"; index: number; fold: boolean }
  /** What is matched once and never given back. A lookaround then returns to where it began. */
  | { type: "atomic" | "ahead" | "behind"; item: Pattern; negated?: boolean }
  /** Perl's `\K`: the match is reported from here. */
  | { type: "keep" };

/** Where Rust's escapes differ from POSIX's classes. */
const RUST_CLASSES: Record<string, string> = {
  word: "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}",
  digit: "\\p{Nd}",
  space: "\\p{White_Space}",
};

/** The characters of a named class. To Perl they are ASCII. */
export function namedClass(name: string, dialect: Dialect): string {
  const members = (dialect === "rust" && RUST_CLASSES[name]) || NAMED_CLASSES.get(name);
  if (!members) throw new PatternError("Invalid character class name");
  return dialect === "perl" ? `[[${members}]&&\\p{ASCII}]` : `[${members}]`;
}

/** When case is ignored, GNU's library takes `upper` and `lower` for all letters, also those that have no case. */
export function caselessClass(name: string): string {
  return name === "upper" || name === "lower" ? "alpha" : name;
}

export function bounded(pattern: Pattern, before: Assertion, after: Assertion): Pattern {
  return {
    type: "sequence",
    items: [{ type: "assertion", value: before }, pattern, { type: "assertion", value: after }],
  };
}

/** `pattern` and all that it is made of. */
export function partsOf(pattern: Pattern): Pattern[] {
  const parts = [pattern];
  for (const part of parts)
    for (const item of "items" in part ? part.items : "item" in part ? [part.item] : []) parts.push(item);
  return parts;
}

export function hasLineFeed(pattern: Pattern): boolean {
  return partsOf(pattern).some((part) => part.type === "character" && part.value === "\n");
}
