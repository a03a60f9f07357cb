import { characterIn, widthOf } from "../../regex/characters.ts";
import { PatternError } from "../../regex/pattern.ts";
import { type PosixOptions, PosixParser } from "../../regex/posix-parser.ts";
import { Searcher } from "../../regex/searcher.ts";
import { Refusal } from "../workarounds/notices.ts";
import type { Bytes } from "../workarounds/raw-bytes.ts";

/** Whether the command runs in the C locale, where each byte is a character. */
export function hasSingleBytes({ context }: { context: { exportedEnv: Record<string, string> } }): boolean {
  const { exportedEnv } = context;
  return isLocaleC((name) => exportedEnv[name]);
}

export function isLocaleC(variable: (name: string) => string | undefined): boolean {
  return ["C", "POSIX"].includes(variable("LC_ALL") || variable("LC_CTYPE") || variable("LANG") || "");
}

export function charactersOf(text: Bytes, singleBytes: boolean): Bytes[] {
  const characters: Bytes[] = [];
  for (let at = 0; at < text.length; ) {
    const start = at;
    at += singleBytes ? 1 : widthOf(characterIn(text, at));
    characters.push(text.slice(start, at));
  }
  return characters;
}

/** A POSIX pattern with GNU's additions. Of the matches that start leftmost it finds the longest. */
export class ByteRegex {
  /** How many groups it has. */
  readonly groups: number;
  readonly source: Bytes;
  readonly #searcher: Searcher;

  /** Throws a `PatternError` in GNU's words if `source` is malformed. */
  constructor(source: Bytes, options: PosixOptions) {
    const parser = new PosixParser(source, options);
    const pattern = parser.parse();
    this.groups = parser.groups;
    this.source = source;
    this.#searcher = new Searcher(pattern, parser.groups, options);
  }

  test(text: Bytes): boolean {
    return this.#search(text, 0, true);
  }

  /** The start and end of the match, and then of each group, or -1. `^` holds only at 0, whatever `from` is. */
  exec(text: Bytes, from = 0): Int32Array | undefined {
    return this.find(text, from)?.slice();
  }

  /** As `exec` and quicker, but the next search overwrites the answer. */
  find(text: Bytes, from = 0): Int32Array | undefined {
    return this.#search(text, from, false) ? this.#searcher.found : undefined;
  }

  #search(text: Bytes, from: number, anyMatch: boolean): boolean {
    try {
      return this.#searcher.search(text, from, anyMatch);
    } catch (error) {
      throw error instanceof PatternError ? new Refusal(error.message, "simplify the pattern") : error;
    }
  }
}
