import { UsageError } from "../command-line.ts";
import { logCaught } from "../debug.ts";
import { PatternError } from "../regex/pattern.ts";
import { OwnerFiles } from "../vfs/owner.ts";
import type { Vfs } from "../vfs/vfs.ts";
import type { Printed } from "./command.ts";
import { grepCommand } from "./grep/grep.ts";
import { GrepOptions } from "./grep/options.ts";
import { RgOptions } from "./rg/options.ts";
import { rgCommand } from "./rg/rg.ts";
import { Search, SearchError } from "./search.ts";

/** One command line. */
export interface SearchRequest {
  program: "grep" | "egrep" | "fgrep" | "rg";
  args: string[];
  cwd: string;
  stdin: Uint8Array;
  maxOutputBytes: number;
}

export interface SearchResult extends Printed {
  stderr: string;
}

const DIALECTS = { grep: "basic", egrep: "extended", fgrep: "fixed" } as const;

/** Whether a command line searches its standard input and no file. A faulty one searches nothing. */
export function readsOnlyStdin({ program, args, stdin }: SearchRequest): boolean {
  try {
    const options = program === "rg" ? new RgOptions(args) : new GrepOptions(args, "basic");
    if (options.operands.length > 0) return options.operands.every((operand) => operand === "-");
    return options instanceof RgOptions ? options.takesStdin(stdin) : options.folders !== "recurse";
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof SearchError)) throw error;
    logCaught(error);
    return true;
  }
}

/** A failure of the store rejects. Every few milliseconds it lets the event loop turn and calls `checkStopped`, which may throw. */
export async function runSearch(request: SearchRequest, files: Vfs, checkStopped: () => void): Promise<SearchResult> {
  const { program, args, stdin } = request;
  const search = new Search({ ...request, files: new OwnerFiles(files), checkStopped });
  const said = (message: string): string => `${program === "rg" ? "rg" : "grep"}: ${message}\n`;
  try {
    const printed = await (program === "rg"
      ? rgCommand(search, args, stdin)
      : grepCommand(search, args, DIALECTS[program]));
    return { ...printed, stderr: search.messages.map(said).join("") };
  } catch (error) {
    if (!(error instanceof UsageError || error instanceof SearchError || error instanceof PatternError)) throw error;
    logCaught(error);
    return { stdout: "", stderr: said(error.message), exitCode: 2 };
  }
}
