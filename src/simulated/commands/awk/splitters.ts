import type { Bytes } from "../../workarounds/raw-bytes.ts";
import type { ByteRegex } from "../posix-regex.ts";
import type { Characters } from "./characters.ts";
import { fatal } from "./values.ts";

/** The fields of a text that have been found so far. */
export class Cuts {
  text: Bytes = "";
  count = 0;
  /** Where the search goes on, or -1 once all fields are found. */
  at = 0;
  /** The start and the end of each field. */
  bounds: Int32Array = new Int32Array(64);
  /** The fields are CSV, and may be in quotes. */
  areQuoted = false;
  /** For `byBlanks`: where it last found each kind of blank. */
  space = -1;
  tab = -1;
  newline = -1;

  reset(text: Bytes): void {
    this.text = text;
    this.count = 0;
    this.at = text === "" ? -1 : 0;
    this.areQuoted = false;
  }

  add(start: number, end: number): void {
    const index = 2 * this.count++;
    if (index === this.bounds.length) {
      const larger = new Int32Array(2 * index);
      larger.set(this.bounds);
      this.bounds = larger;
    }
    this.bounds[index] = start;
    this.bounds[index + 1] = end;
  }

  /** Fields are numbered from 1. */
  start(field: number): number {
    return this.bounds[2 * field - 2] as number;
  }

  end(field: number): number {
    return this.bounds[2 * field - 1] as number;
  }

  field(field: number): Bytes {
    const text = this.text.slice(this.start(field), this.end(field));
    if (!this.areQuoted || !text.startsWith('"')) return text;
    return text.slice(1).replace(/"("|$)/g, "$1");
  }

  /** What lies between a field and the next. Field 0 ends where the text begins. */
  gapAfter(field: number): Bytes {
    return this.text.slice(field > 0 ? this.end(field) : 0, field < this.count ? this.start(field + 1) : undefined);
  }
}

/** Finds more fields, until there are at least `wanted` or no more. */
export type Splitter = (cuts: Cuts, wanted: number) => void;

/** For `wanted`. */
export const ALL = 2 ** 30 - 1;

function positionOf(blank: Bytes, text: Bytes, from: number): number {
  const at = text.indexOf(blank, from);
  return at < 0 ? text.length : at;
}

/** `indexOf` is several times as quick as a loop over the bytes, so each kind of blank is sought on its own. */
export const byBlanks: Splitter = (cuts, wanted) => {
  const { text } = cuts;
  const { length } = text;
  let { at, space, tab, newline } = cuts;
  if (at === 0) space = tab = newline = -1;
  while (cuts.count < wanted && at < length) {
    if (space < at) space = positionOf(" ", text, at);
    if (tab < at) tab = positionOf("\t", text, at);
    if (newline < at) newline = positionOf("\n", text, at);
    const end = Math.min(space, tab, newline);
    if (end > at) cuts.add(at, end);
    at = end + 1;
  }
  cuts.at = at < length ? at : -1;
  cuts.space = space;
  cuts.tab = tab;
  cuts.newline = newline;
};

export function byText(separator: Bytes): Splitter {
  return (cuts, wanted) => {
    const { text } = cuts;
    let { at } = cuts;
    while (at >= 0 && cuts.count < wanted) {
      const end = text.indexOf(separator, at);
      cuts.add(at, end < 0 ? text.length : end);
      at = end < 0 ? -1 : end + separator.length;
    }
    cuts.at = at;
  };
}

/** The first match from `from` on that is not empty. */
export function findSeparator(
  regex: ByteRegex,
  text: Bytes,
  from: number,
  characters: Characters,
): Int32Array | undefined {
  for (let at = from; at < text.length; ) {
    const found = regex.find(text, at);
    if (!found || found[0] !== found[1]) return found;
    at = characters.endOf(text, found[0] as number);
  }
  return undefined;
}

/** gawk looks for each separator in the rest of the text alone, so a word may begin where the last separator ended. */
function byWordEdges(regex: ByteRegex, characters: Characters): Splitter {
  return (cuts, wanted) => {
    while (cuts.at >= 0 && cuts.count < wanted) {
      const { at, text } = cuts;
      const [start = text.length - at, end] = findSeparator(regex, text.slice(at), 0, characters) ?? [];
      cuts.add(at, at + start);
      cuts.at = end === undefined ? -1 : at + end;
    }
  };
}

export function byRegex(regex: ByteRegex, characters: Characters): Splitter {
  if (/\\[<>yB]/.test(regex.source) && !/(?<![[\\])\^/.test(regex.source)) return byWordEdges(regex, characters);
  return (cuts, wanted) => {
    while (cuts.at >= 0 && cuts.count < wanted) {
      const found = findSeparator(regex, cuts.text, cuts.at, characters);
      cuts.add(cuts.at, found?.[0] ?? cuts.text.length);
      cuts.at = found?.[1] ?? -1;
    }
  };
}

export function byCharacters(characters: Characters): Splitter {
  return (cuts) => {
    const { text } = cuts;
    for (let at = 0; at < text.length; at = cuts.end(cuts.count)) cuts.add(at, characters.endOf(text, at));
    cuts.at = -1;
  };
}

/** FPAT: the pattern describes the fields. An empty match right after a field is none. */
export function byContent(regex: ByteRegex, characters: Characters): Splitter {
  return (cuts) => {
    const { text } = cuts;
    for (let at = 0; cuts.count === 0 || at < text.length; at = cuts.end(cuts.count)) {
      let found = regex.find(text, at);
      if (cuts.count > 0 && found?.[1] === at) found = regex.find(text, characters.endOf(text, at));
      if (!found) break;
      cuts.add(found[0] as number, found[1] as number);
    }
    cuts.at = -1;
  };
}

/** FIELDWIDTHS, such as `3 2:4 *`, where 2 characters are skipped. */
export function byWidths(widths: Bytes, characters: Characters): Splitter {
  const columns = (widths.match(/[^ \t]+/g) ?? []).map((column, index, all) => {
    const [, skip = 0, width] = /^(?:(\d+):)?\+?(0*[1-9]\d*|\*)$/.exec(column) ?? [];
    if (!width || (width === "*" && index < all.length - 1)) fatal(`invalid FIELDWIDTHS value, for field ${index + 1}`);
    return { skip: Number(skip), width: width === "*" ? Infinity : Number(width) };
  });
  return (cuts) => {
    const { text } = cuts;
    let at = 0;
    const advance = (count: number): number => {
      for (let left = count; left > 0 && at < text.length; left--) at = characters.endOf(text, at);
      return at;
    };
    for (const { skip, width } of columns) if (at < text.length) cuts.add(advance(skip), advance(width));
    cuts.at = -1;
  };
}

/** The quote that ends a CSV field which begins before `from`, or the end of the text. */
function closingQuote(text: Bytes, from: number): number {
  for (let at = text.indexOf('"', from); at >= 0; at = text.indexOf('"', at + (text[at + 1] === '"' ? 2 : 1)))
    if (text[at + 1] === ",") return at;
  return text.length;
}

export const byCommas: Splitter = (cuts, wanted) => {
  const { text } = cuts;
  cuts.areQuoted = true;
  while (cuts.at >= 0 && cuts.count < wanted) {
    const end = text.indexOf(",", text[cuts.at] === '"' ? closingQuote(text, cuts.at + 1) : cuts.at);
    cuts.add(cuts.at, end < 0 ? text.length : end);
    cuts.at = end < 0 ? -1 : end + 1;
  }
};
