import { posix } from "node:path";
import type { AgentFiles } from "../src/adapters/agent-files.ts";
import {
  Interrupted,
  isBadSearch,
  mostTellingFirst,
  printedLines,
  type SearchLimits,
  searchWorkspace,
  splitLead,
} from "../src/adapters/agent-search.ts";
import { logCaught } from "../src/debug.ts";
import { globMatcher, withPlainBrackets } from "../src/regex/glob.ts";
import { type FileQuery, glob } from "../src/search/glob.ts";
import { grep } from "../src/search/grep.ts";
import { matchedLines } from "../src/search/matches.ts";
import { type Search, SearchError } from "../src/search/search.ts";
import type { ExecResult } from "../src/shell/options.ts";
import type { SearchCommand } from "./search-command.ts";

/** How many lines Flue's grep tool shows. It says so itself if there are more. */
const GREP_LINES = 100;

/** Answers the command of Flue's grep or glob tool from the workspace itself, with no shell. A failure of the store rejects. */
export async function answerSearch(
  command: SearchCommand,
  files: AgentFiles,
  { cwd, ...limits }: SearchLimits & { cwd: string },
): Promise<ExecResult> {
  // Flue then takes grep, which searches dot-files too.
  if (command.tool === "probe") return { stdout: "", stderr: "rg: command not found\n", exitCode: 127 };
  try {
    return await searchWorkspace(files, cwd, limits, (search) =>
      command.tool === "grep" ? answerGrep(search, command) : answerGlob(search, command),
    );
  } catch (error) {
    logCaught(error);
    if (error instanceof Interrupted)
      return { stdout: "", stderr: `${error.message}\n`, exitCode: error.interruption === "timeout" ? 124 : 130 };
    if (!isBadSearch(error)) throw error;
    return { stdout: "", stderr: `${command.tool}: ${error.message}\n`, exitCode: 2 };
  }
}

async function answerGrep(
  search: Search,
  { path, include, pattern, literal }: SearchCommand & { tool: "grep" },
): Promise<ExecResult> {
  const plan = matchedLines(search, { patterns: pattern.split("\n"), dialect: literal ? "fixed" : "extended" });
  const { files } = await grep(search, fileQuery(path, include), plan);
  const isCut = files.reduce((sum, { output }) => sum + output.length, 0) > GREP_LINES;
  const ordered = isCut ? mostTellingFirst(files, ({ name }) => below(path, name)) : files;
  return {
    stdout: asText(ordered.flatMap(({ name, output }) => printedLines(name, output))),
    stderr: asText(search.messages.map((message) => `grep: ${message}`)),
    exitCode: search.failed ? 2 : files.length > 0 ? 0 : 1,
  };
}

/** Flue shows every line of the answer, so the last one can say what was cut. */
async function answerGlob(
  search: Search,
  { path, pattern, limit }: SearchCommand & { tool: "glob" },
): Promise<ExecResult> {
  const names = await glob(search, fileQuery(path, pattern));
  if (search.failed) throw new SearchError(search.messages.join("\n"));
  if (names.length <= limit) return { stdout: asText(names), stderr: "", exitCode: 0 };
  const shown = mostTellingFirst(names, (name) => below(path, name)).slice(0, limit);
  const note = `[Showing ${limit} of ${names.length} files. The list is truncated: narrow the pattern or the path.]`;
  return { stdout: asText([...shown, note]), stderr: "", exitCode: 0 };
}

/** Flue's commands match a file's name alone, and would find nothing for `src/**` or `*.{ts,js}`. Models mean those as paths. */
function fileQuery(given: string, pattern: string | undefined): FileQuery {
  if (pattern === undefined) return { operands: [{ name: given }] };
  const { lead = "./", rest = pattern } = splitLead(pattern) ?? {};
  const leadsOut = !lead.startsWith("./");
  const path = !leadsOut ? given : lead.startsWith("/") ? lead : posix.join(given, lead);
  const byName = globMatcher([pattern], "name");
  const anchored = leadsOut ? rest : pattern.replace(/^(?:\.\/)+/, "");
  const byPath = /[/{]/.test(pattern) ? globMatcher(withPlainBrackets(anchored), "path") : undefined;
  const matches = (shown: string): boolean => {
    const name = posix.basename(shown);
    if (!byPath || !pattern.includes("/")) return byName(name) || byPath?.(name) === true;
    return [below(path, shown), posix.normalize(shown)].some(byPath);
  };
  return {
    operands: [{ name: path }],
    admitsOperand: (name, isFolder) => isFolder || matches(name),
    rules: () => ({ admits: (_, shown, isFolder) => isFolder || matches(shown) }),
  };
}

/** A printed name, from the folder that was searched. */
function below(path: string, name: string): string {
  return name.slice(path.replace(/\/?$/, "/").length);
}

function asText(lines: string[]): string {
  return lines.map((line) => `${line}\n`).join("");
}
