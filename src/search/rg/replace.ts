import type { Span } from "../../regex/backtracker.ts";
import { type Pattern, partsOf } from "../../regex/pattern.ts";
import { toRaw } from "../search.ts";

/** Raw text for a match. `between` gives the raw text between two of its positions. */
export type Replace = (span: Span, between: (start: number, end: number) => string) => string;

/** `$1`, `$name` and `${name}` stand for groups, and for nothing if there is no such group. */
export function replacer(template: string, pattern: Pattern): Replace {
  const indexes = new Map(
    partsOf(pattern).flatMap((part) => (part.type === "group" ? [[part.name, part.index] as const] : [])),
  );
  const raw = toRaw(template);
  return (span, between) =>
    raw.replace(/\$(?:\$|(\w+)|\{(\w+)\})/g, (_, bare, braced) => {
      const name: string | undefined = bare ?? braced;
      if (name === undefined) return "$";
      const index = indexes.get(name) ?? Number(name);
      const start = index === 0 ? span.start : (span.groups[2 * index] ?? -1);
      return start < 0 ? "" : between(start, index === 0 ? span.end : (span.groups[2 * index + 1] as number));
    });
}
