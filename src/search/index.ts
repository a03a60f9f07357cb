import { grep } from "./grep/grep.ts";
import { GrepOptions } from "./grep/options.ts";
import { RgOptions } from "./rg/options.ts";
import { rg } from "./rg/rg.ts";
import { Search, SearchError, type SearchFs, type SearchRequest } from "./search.ts";

export type { SearchFs, SearchRequest };

export interface SearchResult {
  /** Bytes, one character each. */
  stdout: string;
  stderr: string;
  exitCode: number;
}

const DIALECTS = { grep: "basic", egrep: "extended", fgrep: "fixed" } as const;

/** Whether a command line searches its standard input and no file. A faulty one searches nothing. */
export function readsOnlyStdin({ program, args, stdin }: SearchRequest): boolean {
  try {
    const options = program === "rg" ? new RgOptions(args) : new GrepOptions(args, "basic");
    if (options.operands.length > 0) return options.operands.every((operand) => operand === "-");
    return options instanceof RgOptions ? options.takesStdin(stdin) : options.folders !== "recurse";
  } catch (error) {
    if (error instanceof SearchError) return true;
    throw error;
  }
}

/** Runs one command line. Every few milliseconds it lets the event loop turn and calls `checkStopped`, which may throw. */
export async function runSearch(request: SearchRequest, fs: SearchFs, checkStopped: () => void): Promise<SearchResult> {
  const search = new Search(request, fs, checkStopped);
  try {
    const exitCode = await (request.program === "rg" ? rg(search) : grep(search, DIALECTS[request.program]));
    return { stdout: search.stdout, stderr: search.stderr, exitCode };
  } catch (error) {
    if (!(error instanceof SearchError)) throw error;
    return { stdout: "", stderr: `${search.program}: ${error.message}\n`, exitCode: 2 };
  }
}
