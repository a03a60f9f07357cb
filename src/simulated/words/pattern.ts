import { NAMED_CLASSES } from "../../regex/characters.ts";

type Node =
  | { type: "text"; value: string }
  | { type: "star" }
  /** One character, or any. */
  | { type: "one"; test: RegExp | undefined }
  | { type: "group"; operator: string; choices: Node[][] };

const BRACKET = /\[([!^]?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*)\]/suy;
const MEMBER = /\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?/gsu;

export function escapePattern(text: string): string {
  return text.replace(/[\\*?[\]()|!^@+-]/g, "\\$&");
}

function classOf(isNegated: boolean, members: string, fold: boolean): RegExp {
  const code = (char: string): number => char.codePointAt(/^\\./s.test(char) ? 1 : 0) ?? 0;
  const spelt = (char: string): string => `\\u{${code(char).toString(16)}}`;
  const source = members.replace(MEMBER, (_, name?: string, low = "", high?: string) => {
    if (name) return `[${NAMED_CLASSES.get(name) ?? ""}]`;
    return high === undefined ? spelt(low) : code(low) <= code(high) ? `${spelt(low)}-${spelt(high)}` : "";
  });
  return new RegExp(`[${isNegated ? "^" : ""}${source}]`, fold ? "vyi" : "vy");
}

/** A shell pattern, in which a backslash quotes. It follows all ways of matching at once, so no pattern takes long. */
export class Pattern {
  /** The one text that it matches, if it has no wildcard. */
  readonly plain: string | undefined;
  readonly #source: string;
  readonly #nodes: Node[];
  readonly #isExtended: boolean;
  readonly #fold: boolean;
  #at = 0;

  constructor(source: string, { extended = false, fold = false } = {}) {
    this.#source = source;
    this.#isExtended = extended;
    this.#fold = fold;
    this.#nodes = this.#parse(false);
    const [only = { type: "text", value: "" }, second] = this.#nodes;
    this.plain = only.type === "text" && !second ? only.value : undefined;
  }

  get startsWithStar(): boolean {
    return this.#nodes[0]?.type === "star";
  }

  matches(text: string): boolean {
    return this.ends(text, 0).at(-1) === text.length;
  }

  /** Where a match that begins at `start` can end, in ascending order. */
  ends(text: string, start: number): number[] {
    return this.#follow(this.#nodes, text, [start]);
  }

  #follow(nodes: Node[], text: string, starts: number[]): number[] {
    let places = starts;
    for (const node of nodes) {
      if (places.length === 0) break;
      places = this.#step(node, text, places);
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
