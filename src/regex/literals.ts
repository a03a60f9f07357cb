import type { Pattern } from "./pattern.ts";

/** So few are left as they are, for the prefilter to look for. */
const FEW = 8;
const MAX_DEPTH = 64;

/** Any one of `texts`. Many are laid out as a trie, so that the cost of a character does not grow with their number. */
export function anyOf(texts: string[], fold: boolean, depth = 0): Pattern {
  const character = (value: string): Pattern => ({ type: "character", value, fold });
  if (texts.length <= FEW || depth > MAX_DEPTH) {
    return { type: "choice", items: texts.map((text) => ({ type: "sequence", items: [...text].map(character) })) };
  }
  const branches = (some: string[]): Pattern[] => {
    const first = (text: string): string => String.fromCodePoint(text.codePointAt(0) as number);
    const groups = Map.groupBy(some.filter(Boolean), (text) => (fold ? first(text).toLowerCase() : first(text)));
    return Array.from(groups.values(), (group) => {
      const rests = group.map((text) => text.slice(first(text).length));
      return { type: "sequence", items: [character(first(group[0] as string)), anyOf(rests, fold, depth + 1)] };
    });
  };
  // Perl prefers the earlier of two that match, so the empty text keeps its place.
  const empty = texts.indexOf("");
  if (empty < 0) return { type: "choice", items: branches(texts) };
  return {
    type: "choice",
    items: [...branches(texts.slice(0, empty)), { type: "sequence", items: [] }, ...branches(texts.slice(empty))],
  };
}
