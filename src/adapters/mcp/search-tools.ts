import { posix } from "node:path";
import * as v from "valibot";
import { logCaught } from "../../debug.ts";
import { withPlainBrackets } from "../../regex/glob.ts";
import { IgnoreList } from "../../regex/ignore-list.ts";
import { type FileQuery, glob, type WalkRules } from "../../search/glob.ts";
import { grep } from "../../search/grep.ts";
import { type MatchedLine, type MatchQuery, matchedLines } from "../../search/matches.ts";
import { type Search, SearchError } from "../../search/search.ts";
import { countLines, joinLines } from "../../shell/cut-output.ts";
import { isBadSearch, mostTellingFirst, printedLines, searchWorkspace, splitLead } from "../agent-search.ts";
import { head } from "./head.ts";
import { type Answer, aFlag, aText, defineTool, type Tool, type ToolContext } from "./tool.ts";

const WHERE = "Default: the folder in which commands start.";
const GLOB = "One without a slash matches names at any depth: *.ts, *.{js,json}, src/**/*.test.ts.";
const LINE_CHARS = 500;

export const grepTool: Tool = defineTool({
  name: "grep",
  description: "Search the contents of files, hidden and ignored ones too, but not .git. Answers with path:line:text.",
  changes: "nothing",
  parameters: {
    pattern: aText("A regular expression, as ripgrep reads it."),
    path: v.optional(aText(`A file or a folder. ${WHERE}`)),
    include: v.optional(aText(`Only files that match this glob. ${GLOB}`)),
    literal: v.optional(aFlag("Take the pattern as plain text.")),
    ignoreCase: v.optional(aFlag("Match upper and lower case alike.")),
  },
  run({ pattern, path, include, literal, ignoreCase }, context) {
    const lines: MatchQuery = { patterns: [pattern], dialect: literal ? "fixed" : "rust", ignoreCase };
    return answer({ path, glob: include, nothing: "No matches." }, context, async (search, query) => {
      const { files } = await grep(search, query, matchedLines(search, lines));
      return files.map(({ name, output }) => ({ name, print: (shown) => printedLines(shown, output.map(shortened)) }));
    });
  },
});

export const globTool: Tool = defineTool({
  name: "glob",
  description: "List the files whose path matches a glob, hidden and ignored ones too, but not .git.",
  changes: "nothing",
  parameters: {
    pattern: aText(`A glob. ${GLOB}`),
    path: v.optional(aText(`The folder to look in. ${WHERE}`)),
  },
  run: ({ pattern, path }, context) =>
    answer({ path, glob: pattern, nothing: "No files match." }, context, async (search, query) =>
      (await glob(search, query)).map((name) => ({ name, print: (shown) => [shown] })),
    ),
});

function shortened(line: MatchedLine): MatchedLine {
  if (line.text.length <= LINE_CHARS) return line;
  return { ...line, text: `${line.text.slice(0, LINE_CHARS).toWellFormed()} [... omitted end of long line]` };
}

interface Found {
  /** From the folder that was searched. */
  name: string;
  print(shown: string): string[];
}

/** Prints paths as commands know them, and says what it has left out. */
async function answer(
  request: { path: string | undefined; glob: string | undefined; nothing: string },
  { files, shell, signal }: ToolContext,
  find: (search: Search, query: FileQuery) => Promise<Found[]>,
): Promise<Answer> {
  const { lead, rest } = splitLead(request.glob ?? "") ?? {};
  const start = files.resolve(request.path || ".");
  const at = lead ? files.resolve(posix.resolve(start, lead)) : start;
  const isFolder = (await files.stat(at)).type === "directory";
  const cwd = isFolder ? at : posix.dirname(at);
  const prefix = posix.join(await shell.commandPath(cwd), "/");
  return searchWorkspace(files, cwd, { signal }, async (search) => {
    const rules = rulesFor(rest ? `/${rest}` : request.glob);
    const found = await find(search, { operands: isFolder ? [] : [{ name: posix.basename(at) }], rules: () => rules });
    if (found.length === 0 && !search.failed) return { text: request.nothing };
    const textOf = (list: Found[]): string =>
      [...search.messages, ...list.flatMap(({ name, print }) => print(prefix + name))]
        .map((line) => `${line}\n`)
        .join("");
    const all = textOf(found);
    if (head(all).shown === all) return { text: all, isError: search.failed };
    const { shown, lines } = head(textOf(mostTellingFirst(found, ({ name }) => name)));
    const note = `[Output truncated: ${lines} of ${countLines(all)} lines. Narrow the search.]`;
    return { text: joinLines(shown, note), isError: search.failed };
  }).catch((error) => {
    if (!isBadSearch(error)) throw error;
    logCaught(error);
    return { text: `rg: ${error.message}`, isError: true };
  });
}

/** A glob as ripgrep reads one, so that a leading `!` leaves files out. */
function rulesFor(wanted: string | undefined): WalkRules {
  const globs = new IgnoreList();
  for (const each of wanted ? withPlainBrackets(wanted) : []) {
    const fault = globs.add(each);
    if (fault) throw new SearchError(fault);
  }
  const needsMatch = Boolean(wanted) && !wanted?.startsWith("!");
  return {
    admits: (name, shown, isFolder) =>
      name !== ".git" && (globs.lists(Buffer.from(shown), isFolder) ?? (isFolder || !needsMatch)),
  };
}
