import { logCaught } from "../debug.ts";
import { type GlobMatcher, globMatcher } from "./glob.ts";
import { PatternError } from "./pattern.ts";

interface Rule {
  glob: string;
  fold: boolean;
  isNegated: boolean;
  onlyFolders: boolean;
  matches: GlobMatcher;
}

/** Lines in the syntax of `.gitignore`, which `--glob` has too. */
export class IgnoreList {
  readonly #rules: Rule[] = [];
  /** Most paths match no rule, and one pass tells. */
  #matchesAny: GlobMatcher | undefined;

  /** Returns what is wrong with the line, if anything. */
  add(line: string, fold = false): string | undefined {
    const text = line.endsWith("\\ ") ? line : line.trimEnd();
    if (text === "" || text.startsWith("#")) return undefined;
    const isNegated = text.startsWith("!");
    const path = text.slice(isNegated ? 1 : 0).replace(/\/$/, "");
    const glob = path.includes("/") ? path.replace(/^\//, "").replace(/\/\*\*$/, "/**/*") : `**/${path}`;
    try {
      this.#rules.push({
        glob,
        fold,
        isNegated,
        onlyFolders: text.endsWith("/"),
        matches: globMatcher([glob], "path", fold),
      });
      return undefined;
    } catch (error) {
      if (!(error instanceof PatternError)) throw error;
      logCaught(error);
      return `error parsing glob '${text}': ${error.message}`;
    }
  }

  /** Whether the last rule that matches is a plain one and not negated. Undefined if none matches. */
  lists(path: Uint8Array, isFolder: boolean): boolean | undefined {
    const rules = this.#rules;
    this.#matchesAny ??= globMatcher(
      rules.map(({ glob }) => glob),
      "path",
      rules.some(({ fold }) => fold),
    );
    if (!this.#matchesAny(path)) return undefined;
    const rule = rules.findLast(({ onlyFolders, matches }) => (isFolder || !onlyFolders) && matches(path));
    return rule && !rule.isNegated;
  }
}
