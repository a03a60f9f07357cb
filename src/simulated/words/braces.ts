import type { Part } from "./pieces.ts";

type Braces = Extract<Part, { type: "BraceExpansion" }>;
type Range = Extract<Braces["items"][number], { type: "Range" }>;

const literal = (value: string): Part => ({ type: "Literal", value });

function itemsOf({ start, end, step, startStr = "", endStr = "" }: Range, check: (count: number) => void): Part[][] {
  const [from = 0, to = 0] = [start, end].map((bound) => (typeof bound === "string" ? bound.charCodeAt(0) : bound));
  const stride = (Math.abs(step ?? 1) || 1) * (from <= to ? 1 : -1);
  const length = Math.floor((to - from) / stride) + 1;
  check(length);
  const width = [startStr, endStr].some((bound) => /^-?0\d/.test(bound)) ? Math.max(startStr.length, endStr.length) : 0;
  return Array.from({ length }, (_, index) => {
    const value = from + index * stride;
    const sign = value < 0 ? "-" : "";
    const digits = sign + String(Math.abs(value)).padStart(width - sign.length, "0");
    return [literal(typeof start === "string" ? String.fromCharCode(value) : digits)];
  });
}

/** The words that `parts` stand for. `check` is given each count beforehand, and may throw. */
export function expandBraces(parts: Part[], check: (count: number) => void): Part[][] {
  let words: Part[][] = [[]];
  for (const part of parts) {
    if (part.type !== "BraceExpansion") {
      for (const word of words) word.push(part);
      continue;
    }
    const items = part.items.flatMap((item) =>
      item.type === "Range" ? itemsOf(item, check) : expandBraces(item.word.parts, check),
    );
    check(words.length * items.length);
    words = words.flatMap((word) => items.map((item) => [...word, ...item]));
  }
  return words;
}

/** The braces as plain text, for where they do not expand. */
export function unexpandedBraces({ items }: Braces): Part[] {
  const inner = items.flatMap((item) => {
    if (item.type === "Word") return [literal(","), ...item.word.parts];
    return [
      literal(","),
      literal([item.startStr ?? item.start, item.endStr ?? item.end, item.step ?? []].flat().join("..")),
    ];
  });
  return [literal("{"), ...inner.slice(1), literal("}")];
}
