import { posix } from "node:path";
import { countLines, joinLines } from "../../shell/cut-output.ts";
import { searchProgram, searchWorkspace } from "../agent-search.ts";
import { head } from "./head.ts";
import { type Answer, defineTool, type Tool, type ToolContext } from "./tool.ts";

const WHERE = "Default: the folder in which commands start.";
const GLOB = "One without a slash matches names at any depth: *.ts, *.{js,json}, src/**/*.test.ts.";
const LINE_CHARS = 500;

export const grep: Tool = defineTool({
  name: "grep",
  description: "Search the contents of files, hidden and ignored ones too, but not .git. Answers with path:line:text.",
  changes: "nothing",
  required: { pattern: ["text", "A regular expression, as ripgrep reads it."] },
  optional: {
    path: ["text", `A file or a folder. ${WHERE}`],
    include: ["text", `Only files that match this glob. ${GLOB}`],
    literal: ["flag", "Take the pattern as plain text."],
    ignoreCase: ["flag", "Match upper and lower case alike."],
  },
  run({ pattern, path, include, literal, ignoreCase }, context) {
    const flags = [...(literal ? ["-F"] : []), ...(ignoreCase ? ["-i"] : [])];
    const args = ["-nH", `--max-columns=${LINE_CHARS}`, "--max-columns-preview", ...flags, "-e", pattern];
    return ripgrep(args, { path, glob: include, nothing: "No matches." }, context);
  },
});

export const glob: Tool = defineTool({
  name: "glob",
  description: "List the files whose path matches a glob, hidden and ignored ones too, but not .git.",
  changes: "nothing",
  required: { pattern: ["text", `A glob. ${GLOB}`] },
  optional: { path: ["text", `The folder to look in. ${WHERE}`] },
  run: ({ pattern, path }, context) =>
    ripgrep(["--files"], { path, glob: pattern, nothing: "No files match." }, context),
});

/** Runs in the folder that is searched, since ripgrep reads a glob from there, and prints paths as commands know them. */
async function ripgrep(
  args: string[],
  request: { path: string | undefined; glob: string | undefined; nothing: string },
  { files, shell, signal }: ToolContext,
): Promise<Answer> {
  // What comes before a glob's first wildcard may lead out of the folder: /tmp/*.log, ../*.md.
  const [, lead = "", rest] = /^((?:\.{0,2}\/)(?:[^*?[{\\]*\/)?)(.+)$/s.exec(request.glob ?? "") ?? [];
  const start = files.resolve(request.path || ".");
  const at = lead ? files.resolve(posix.resolve(start, lead)) : start;
  const [cwd, operand] = (await files.stat(at)).isDirectory
    ? [at, "."]
    : [posix.dirname(at), `./${posix.basename(at)}`];
  const wanted = rest ? `/${rest}` : request.glob;
  const filters = ["--hidden", "--no-ignore", ...(wanted ? ["-g", wanted] : []), "-g", "!.git"];
  const searcher = searchProgram("rg", [...args, ...filters, "--", operand]);
  const { stdout, stderr, exitCode } = await searchWorkspace(files, searcher, { cwd, signal });
  if (exitCode === 1) return { text: request.nothing };
  const prefix = posix.join(await shell.commandPath(cwd), "/");
  const all = joinLines(
    stderr,
    stdout.replace(/(?<=^|\n)\.\//g, () => prefix),
  );
  const { shown, lines } = head(all);
  const note = shown === all ? "" : `[Output truncated: ${lines} of ${countLines(all)} lines. Narrow the search.]`;
  return { text: joinLines(shown, note), isError: exitCode !== 0 };
}
