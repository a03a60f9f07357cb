import { FsError } from "../errors.ts";
import { baseName } from "../paths.ts";
import { type GlobMatcher, globMatcher, withPlainBrackets } from "./glob.ts";
import { PatternError } from "./pattern.ts";

/** Whether the entry at this relative path is left out. It does not look at the entry's parents. */
export type Excluded = (path: string, isDirectory: boolean) => boolean;

/** Syntax of other tools' globs. Taken as plain text, it would let through what was meant to be left out. */
const FOREIGN = /(?<!\\)(?:\\[a-z\d]|[?*+@!]\(|\([^()]*\|[^()]*\)|\{[^{},]+\.\.[^{},]+\})/i;

export function compileExclude(patterns: string[]): Excluded {
  const rules = patterns.map(compile);
  return (path, isDirectory) => rules.some((rule) => rule(path, isDirectory));
}

function compile(pattern: string): Excluded {
  const refusal = (reason: string): FsError => new FsError("EINVAL", `cannot exclude '${pattern}': ${reason}`);
  const foldersOnly = pattern.endsWith("/");
  const trimmed = pattern.replace(/\/+$/, "");
  const anchored = trimmed.includes("/");
  const glob = trimmed.replace(/^(?:\.?\/+)+/, "");
  if (glob === "" || glob === "." || glob.startsWith("!"))
    throw refusal("a pattern names what to leave out, and has no '!' form");
  if (FOREIGN.test(glob))
    throw refusal("a pattern has *, **, ?, [abc] and {a,b}, and no (a|b), {1..9} or \\d; folders end in /");
  let matches: GlobMatcher;
  try {
    // `logs/**` takes the folder too.
    matches = globMatcher(
      withPlainBrackets(glob).flatMap((each) => [each, each.replace(/\/\*\*$/, "")]),
      "path",
    );
  } catch (error) {
    throw error instanceof PatternError ? refusal("a [ or { is not closed; write \\[ or \\{ for the character") : error;
  }
  return (path, isDirectory) => (isDirectory || !foldersOnly) && matches(anchored ? path : baseName(path));
}
