import { type CommandLine, UsageError } from "../command-line.ts";
import { logCaught } from "../debug.ts";
import { PatternError } from "../regex/pattern.ts";
import { OwnerFiles } from "../vfs/owner.ts";
import type { FileKind, Vfs } from "../vfs/vfs.ts";
import type { Printed } from "./command.ts";
import { type GrepSetting, grepCommand } from "./grep/grep.ts";
import { GrepOptions } from "./grep/options.ts";
import { RgOptions } from "./rg/options.ts";
import { rgCommand } from "./rg/rg.ts";
import { Search, SearchError } from "./search.ts";

/** One command line. */
export interface SearchRequest extends GrepSetting {
  program: "grep" | "egrep" | "fgrep" | "rg";
  cwd: string;
  /** It is a pipe or a file, even if an empty one. */
  hasStdin: boolean;
  stdin: Uint8Array;
  maxOutputBytes: number;
}

export interface SearchResult extends Printed {
  stderr: string;
}

const DIALECTS = { grep: "basic", egrep: "extended", fgrep: "fixed" } as const;

export interface StdinUse {
  reads: boolean;
  isOnlyInput: boolean;
  /**
   * How input that is still arriving may be taken in runs of lines: each `apart` from the others, so `until-match`, or
   * gathered until a number of lines have matched. Undefined if all of it is needed.
   */
  batches?: "apart" | "until-match" | number | undefined;
}

/** The options with which what is printed for a line depends on that line alone. */
const LINE_BY_LINE =
  /^(?:(?:basic-|extended-|perl-|word-|line-)?regexp|fixed-strings|ignore-case|smart-case|invert-match|only-matching|no-messages|no-filename|text|colou?r|line-buffered|no-line-number|replace)$/;

/** What a command line does with its standard input. A faulty one reads nothing. */
export function stdinUse({ program, args, hasStdin }: SearchRequest): StdinUse {
  try {
    const options: CommandLine = program === "rg" ? new RgOptions(args) : new GrepOptions(args, "basic");
    const { operands } = options;
    const isStdin = (name: string): boolean => name === "-" || name === "/dev/stdin";
    if (options.has("help", "version", "type-list")) return { reads: false, isOnlyInput: true };
    const byDefault =
      options instanceof RgOptions ? options.takesStdin(hasStdin) : (options as GrepOptions).folders !== "recurse";
    const isOnlyInput = operands.length > 0 ? operands.every(isStdin) : byDefault;
    const reads = isOnlyInput || [...operands, ...options.values("file")].some(isStdin);
    if (!isOnlyInput || operands.length > 1) return { reads, isOnlyInput };
    const others = new Set(options.given.map(({ name }) => name).filter((name) => !LINE_BY_LINE.test(name)));
    if (others.size === 0) return { reads, isOnlyInput, batches: "apart" };
    if (others.size === 1 && options.has("quiet", "silent")) return { reads, isOnlyInput, batches: "until-match" };
    const isCapped = others.delete("max-count") && /^[1-9]\d*$/.test(options.value("max-count") ?? "");
    others.delete("line-number");
    return { reads, isOnlyInput, batches: isCapped && others.size === 0 ? options.number("max-count") : undefined };
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof SearchError)) throw error;
    logCaught(error);
    return { reads: false, isOnlyInput: true };
  }
}

/** A failure of the store rejects. Every few milliseconds it lets the event loop turn and calls `checkStopped`, which may throw. */
export async function runSearch(request: SearchRequest, files: Vfs, checkStopped: () => void): Promise<SearchResult> {
  const { program, args, hasStdin } = request;
  // A walk would look up each folder again for all that lie below it.
  const folders = new Map<string, FileKind>();
  const owned = new OwnerFiles(files, {
    recall: (path) => folders.get(path),
    onFolder: (path, kind) => folders.set(path, kind),
  });
  const search = new Search({ ...request, files: owned, checkStopped });
  const said = (message: string): string => `${program === "rg" ? "rg" : "grep"}: ${message}\n`;
  try {
    const printed = await (program === "rg"
      ? rgCommand(search, args, hasStdin)
      : grepCommand(search, request, DIALECTS[program]));
    return { ...printed, stderr: search.messages.map(said).join("") };
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof SearchError || error instanceof PatternError)) throw error;
    logCaught(error);
    return { stdout: "", stderr: said(error.message), exitCode: 2 };
  }
}
