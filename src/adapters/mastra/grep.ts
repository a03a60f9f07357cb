import { posix } from "node:path";
import {
  type FilesystemGrepMatch,
  type FilesystemGrepOptions,
  type FilesystemGrepResult,
  UnsupportedGrepPatternError,
} from "@mastra/core/workspace";
import { MiB } from "../../limits.ts";
import type { FileQuery } from "../../search/glob.ts";
import { grep } from "../../search/grep.ts";
import { type MatchedLine, type MatchQuery, matchedLines } from "../../search/matches.ts";
import { SearchError } from "../../search/search.ts";
import type { AgentFiles } from "../agent-files.ts";
import { isBadSearch, mostTellingFirst, searchWorkspace } from "../agent-search.ts";

/** Escapes and classes that JavaScript reads otherwise than Perl, whose patterns the engine takes. */
const DIFFERS = /(?<!\\)(?:\\\\)*(?:\\[^\WbBdDfnrsStwWx1-9]|\\x(?![\da-fA-F]{2})|\[\^?\]|\[:|\{,)/;

/**
 * The cap that Mastra's grep tool passes. The tool then drops files by a glob and by `.gitignore`, of which it tells us
 * nothing, and applies the cap again, with a word to the model. So here that cap holds only for each file.
 */
const TOOL_CAP = 1000;
/** Past this, Mastra searches by itself, which is slower but filters first. */
const ANSWER_BYTES = 64 * MiB;

export async function mastraGrep(
  files: AgentFiles,
  options: FilesystemGrepOptions,
  isText: (name: string) => boolean,
): Promise<FilesystemGrepResult[]> {
  const { pattern, caseSensitive, includeHidden, maxTotalMatches = Infinity, maxCountPerFile = Infinity } = options;
  if (DIFFERS.test(pattern)) throw new UnsupportedGrepPatternError(pattern, "it has syntax of JavaScript's own");
  const context = Math.floor(options.contextLines ?? 0);
  const maxPerFile = Math.min(Math.max(maxCountPerFile, 1), maxTotalMatches);
  const at = files.resolve(options.path || ".");
  const isFolder = (await files.stat(at)).type === "directory";
  const admits = (name: string, _: string, isFolder: boolean): boolean =>
    name !== ".git" && (includeHidden || !name.startsWith(".")) && (isFolder || isText(name));
  const query: FileQuery = {
    operands: isFolder ? [] : [{ name: posix.basename(at) }],
    rules: () => ({ admits }),
    links: "to-files",
  };
  const lines: MatchQuery = {
    patterns: [withWideSpaces(pattern)],
    dialect: "perl",
    ignoreCase: !caseSensitive,
    context,
    maxPerFile,
    columns: true,
    binaryAsText: true,
  };

  const found = await searchWorkspace(
    files,
    isFolder ? at : posix.dirname(at),
    { maxOutputBytes: ANSWER_BYTES },
    async (search) => {
      const result = await grep(search, query, matchedLines(search, lines));
      if (search.failed) throw new SearchError(search.messages.join("\n"));
      return result.files;
    },
  ).catch((error) => {
    throw isBadSearch(error) ? new UnsupportedGrepPatternError(pattern, error.message) : error;
  });

  const all = found.map(({ name, output }) => ({ path: name, matches: matchesOf(output, context) }));
  if (all.reduce((sum, { matches }) => sum + matches.length, 0) <= maxTotalMatches) return all;
  const ordered = mostTellingFirst(all, ({ path }) => path);
  if (maxTotalMatches === TOOL_CAP) return ordered;
  let room = maxTotalMatches;
  return ordered.flatMap(({ path, matches }) => {
    const kept = matches.slice(0, room);
    room -= kept.length;
    return kept.length > 0 ? { path, matches: kept } : [];
  });
}

/** To JavaScript `\s` takes these too, and to Perl only ASCII. */
function withWideSpaces(pattern: string): string {
  const spaces = "\\s\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff";
  return pattern.replace(/\[(?:\\.|[^\]\\])*\]|\\./gs, (token) => {
    // The engine's own \s goes last, so that a hyphen after it stays a plain one.
    if (token[0] === "[") return token.replace(/\\./gs, (each) => (each === "\\s" ? `${spaces}\\s` : each));
    return token === "\\s" ? `[${spaces}]` : token === "\\S" ? `[^${spaces}]` : token;
  });
}

function matchesOf(lines: MatchedLine[], context: number): FilesystemGrepMatch[] {
  const texts = lines.map(({ text }) => text);
  return lines.flatMap(({ number, text, column = 0, isMatch }, index) => {
    if (!isMatch) return [];
    const match = { line: number, column, text };
    if (context < 1) return match;
    const before = texts.slice(Math.max(0, index - context), index);
    return { ...match, before, after: texts.slice(index + 1, index + 1 + context) };
  });
}
