import { escapeCharacter, NAMED_CLASSES } from "../../regex/characters.ts";
import { Refusal } from "../workarounds/notices.ts";
import { asSingleBytes, rejoined, STAND_INS } from "../workarounds/raw-bytes.ts";
import { type Segment, SegmentedPattern } from "./segments.ts";

type Node =
  | { type: "text"; value: string }
  | { type: "star" }
  /** One character, or any. */
  | { type: "one"; test: RegExp | undefined }
  | { type: "group"; operator: string; choices: Node[][] };

type Span = [start: number, end: number];

/** Of one search with groups, which cannot pause. */
const MOST_STEPS = 20_000_000;
const BRACKET = /\[([!^]?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]/suy;
const MEMBER = /\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?/gsu;

export function escapePattern(text: string): string {
  return text.replace(/[\\*?[\]()|!^@+-]/g, "\\$&");
}

function classOf(isNegated: boolean, members: string, fold: boolean): RegExp {
  const code = (char: string): number => char.codePointAt(/^\\./s.test(char) ? 1 : 0) ?? 0;
  const spelt = (char: string): string => `\\u{${code(char).toString(16)}}`;
  const source = members.replace(MEMBER, (_, name?: string, low = "", high?: string) => {
    if (name) return `[[${NAMED_CLASSES.get(name) ?? ""}]--${STAND_INS}]`;
    return high === undefined ? spelt(low) : code(low) <= code(high) ? `${spelt(low)}-${spelt(high)}` : "";
  });
  return new RegExp(`[${isNegated ? "^" : ""}${source}]`, fold ? "vyi" : "vy");
}

function segmentsOf(nodes: Node[]): Segment[] | undefined {
  const segments: Segment[] = [{ source: "", length: 0 }];
  for (const node of nodes) {
    if (node.type === "group") return undefined;
    if (node.type === "star") segments.push({ source: "", length: 0 });
    const last = segments.at(-1) as Segment;
    const sources =
      node.type === "text"
        ? Array.from(node.value, escapeCharacter)
        : node.type === "one"
          ? [node.test?.source ?? "."]
          : [];
    last.source += sources.join("");
    last.length += sources.length;
  }
  return segments;
}

/** A shell pattern, in which a backslash quotes. With groups, it follows all ways of matching at once. */
export class Pattern {
  /** The one text that it matches, if it has no wildcard. */
  readonly plain: string | undefined;
  readonly #source: string;
  readonly #nodes: Node[];
  readonly #isExtended: boolean;
  readonly #fold: boolean;
  readonly #singleBytes: boolean;
  #at = 0;
  #steps = 0;
  #segmented: SegmentedPattern | null | undefined;

  /** With `singleBytes`, the methods that give a span take a text that went through `asSingleBytes`. */
  constructor(source: string, { extended = false, fold = false, singleBytes = false } = {}) {
    this.#source = singleBytes ? asSingleBytes(source) : source;
    this.#singleBytes = singleBytes;
    this.#isExtended = extended;
    this.#fold = fold;
    this.#nodes = this.#parse(false);
    const [only = { type: "text", value: "" }, second] = this.#nodes;
    this.plain = only.type === "text" && !second ? rejoined(only.value) : undefined;
  }

  matches(given: string): boolean {
    if (this.plain !== undefined && !this.#fold) return given === this.plain;
    const text = this.#singleBytes ? asSingleBytes(given) : given;
    return this.#quick?.matches(text) ?? this.prefix(text, true)?.[1] === text.length;
  }

  prefix(text: string, longest: boolean): Span | undefined {
    if (this.#quick) return this.#quick.prefix(text, longest);
    this.#steps = 0;
    const end = this.#ends(text, 0).at(longest ? -1 : 0);
    return end === undefined ? undefined : [0, end];
  }

  suffix(text: string, longest: boolean): Span | undefined {
    if (this.#quick) return this.#quick.suffix(text, longest);
    this.#steps = 0;
    for (let count = 0; count <= text.length; count++) {
      const start = longest ? count : text.length - count;
      if (this.#ends(text, start).at(-1) === text.length) return [start, text.length];
    }
    return undefined;
  }

  /** Each longest match, from left to right. */
  *all(text: string): Generator<Span> {
    this.#steps = 0;
    for (let start = 0; this.plain !== "" && start < Math.max(text.length, 1); ) {
      const end = this.#quick ? undefined : this.#ends(text, start).at(-1);
      const span: Span | undefined = this.#quick?.next(text, start) ?? (end === undefined ? undefined : [start, end]);
      if (span) yield span;
      else if (this.#quick) return;
      start = Math.max(span?.[1] ?? 0, start + 1);
    }
  }

  /** Null for a pattern with groups. */
  get #quick(): SegmentedPattern | null {
    if (this.#segmented !== undefined) return this.#segmented;
    const segments = segmentsOf(this.#nodes);
    this.#segmented = segments ? new SegmentedPattern(segments, this.#fold) : null;
    return this.#segmented;
  }

  /** Where a match that begins at `start` can end, in ascending order. */
  #ends(text: string, start: number): number[] {
    return (text.charCodeAt(start) & 0xfc00) === 0xdc00 ? [] : this.#follow(this.#nodes, text, [start]);
  }

  #follow(nodes: Node[], text: string, starts: number[]): number[] {
    let places = starts;
    for (const node of nodes) {
      if (places.length === 0) break;
      places = this.#step(node, text, places);
      this.#steps += places.length + 1;
      if (this.#steps > MOST_STEPS) throw new Refusal("a pattern with groups on so long a text", "use sed or grep");
    }
    return places;
  }

  #step(node: Node, text: string, places: number[]): number[] {
    const after = (at: number): number => at + ((text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
    const allFrom = (start: number): number[] => {
      const all: number[] = [];
      for (let at = start; at <= text.length; at = after(at)) all.push(at);
      return all;
    };
    if (node.type === "star") return allFrom(places[0] as number);
    if (node.type === "text") {
      const { value } = node;
      const fits = (at: number): boolean =>
        this.#fold
          ? text.slice(at, at + value.length).toLowerCase() === value.toLowerCase()
          : text.startsWith(value, at);
      return places.filter(fits).map((at) => at + value.length);
    }
    if (node.type === "one") {
      const { test } = node;
      return places
        .filter((at) => at < text.length && (!test || Object.assign(test, { lastIndex: at }).test(text)))
        .map(after);
    }
    const once = (from: number[]): number[] => node.choices.flatMap((choice) => this.#follow(choice, text, from));
    const outside = (at: number): number[] => {
      const inside = new Set(once([at]));
      return allFrom(at).filter((end) => !inside.has(end));
    };
    const found = new Set(node.operator === "!" ? places.flatMap(outside) : once(places));
    if ("*+".includes(node.operator)) for (const at of found) for (const end of once([at])) found.add(end);
    if ("*?".includes(node.operator)) for (const at of places) found.add(at);
    return [...found].sort((a, b) => a - b);
  }

  #parse(inGroup: boolean): Node[] {
    const source = this.#source;
    const nodes: Node[] = [];
    while (this.#at < source.length && !(inGroup && "|)".includes(source[this.#at] as string))) {
      const special = this.#group() ?? this.#wildcard();
      if (special) {
        nodes.push(special);
        continue;
      }
      if (source[this.#at] === "\\" && this.#at + 1 < source.length) this.#at++;
      const last = nodes.at(-1);
      const value = source[this.#at++] as string;
      if (last?.type === "text") last.value += value;
      else nodes.push({ type: "text", value });
    }
    return nodes;
  }

  #group(): Node | undefined {
    const source = this.#source;
    const operator = source[this.#at] as string;
    const opens = this.#isExtended && "@*+?!".includes(operator) && source[this.#at + 1] === "(";
    if (!opens || !source.includes(")", this.#at)) return undefined;
    const choices: Node[][] = [];
    this.#at++;
    do {
      this.#at++;
      choices.push(this.#parse(true));
    } while (source[this.#at] === "|");
    this.#at++;
    return { type: "group", operator, choices };
  }

  #wildcard(): Node | undefined {
    const char = this.#source[this.#at];
    if (char === "*" || char === "?") {
      this.#at++;
      return char === "*" ? { type: "star" } : { type: "one", test: undefined };
    }
    BRACKET.lastIndex = this.#at;
    const [, negation, members] = (char === "[" && BRACKET.exec(this.#source)) || [];
    if (!members) return undefined;
    this.#at = BRACKET.lastIndex;
    return { type: "one", test: classOf(negation !== "", members, this.#fold) };
  }
}
