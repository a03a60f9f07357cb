import { posix } from "node:path";
import {
  type FilesystemGrepMatch,
  type FilesystemGrepOptions,
  type FilesystemGrepResult,
  UnsupportedGrepPatternError,
} from "@mastra/core/workspace";
import type { AgentFiles } from "../agent-files.ts";
import { searchProgram, searchWorkspace } from "../agent-search.ts";

/** Escapes and classes that JavaScript reads otherwise than Perl, whose patterns the engine takes. */
const DIFFERS = /(?<!\\)(?:\\\\)*(?:\\[^\WbBdDfnrsStwWx1-9]|\\x(?![\da-fA-F]{2})|\[\^?\]|\[:|\{,)/;

type Data = { text: string } | { bytes: string };

/** Of `rg --json`. */
interface Message {
  type: "begin" | "match" | "context" | "end" | "summary";
  data: { path: { text: string }; lines: Data; line_number: number; submatches: { start: number }[] };
}

export async function grep(
  files: AgentFiles,
  options: FilesystemGrepOptions,
  isText: (name: string) => boolean,
): Promise<FilesystemGrepResult[]> {
  const { pattern, caseSensitive, includeHidden, maxTotalMatches = Infinity, contextLines = 0 } = options;
  if (DIFFERS.test(pattern)) throw new UnsupportedGrepPatternError(pattern, "it has syntax of JavaScript's own");
  const at = files.resolve(options.path || ".");
  const [cwd, root] = (await files.stat(at)).isDirectory ? [at, "."] : [posix.dirname(at), `./${posix.basename(at)}`];
  const perFile = Math.min(options.maxCountPerFile ?? Infinity, maxTotalMatches);
  const common = [caseSensitive ? "-s" : "-i", "-H", ...(perFile < Infinity ? [`-m${perFile}`] : []), "-e", pattern];

  async function rg(...args: string[]): Promise<string> {
    const searcher = searchProgram("rg", [...common, ...args], { dialect: "perl" });
    const { stdout, stderr, exitCode } = await searchWorkspace(files, searcher, { cwd });
    if (exitCode > 1) throw new UnsupportedGrepPatternError(pattern, stderr.trim());
    return stdout;
  }

  async function count(...flags: string[]): Promise<Map<string, number>> {
    const counts = await rg("-c0", ...(includeHidden ? ["--hidden"] : []), "-g", "!.git", ...flags, "--", root);
    return new Map(Array.from(counts.matchAll(/([^\0]+)\0(\d+)\n/g), ([, name, n]) => [name as string, Number(n)]));
  }

  const counts = await count("--no-ignore");
  let names = [...counts.keys()];
  if ([...counts.values()].reduce((sum, n) => sum + n, 0) > maxTotalMatches) {
    // Mastra drops ignored and unknown files only after the cap, which node_modules alone would fill.
    const unignored = await count("--no-require-git");
    const rank = (name: string): number => Number(!(unignored.has(name) && isText(name)));
    names.sort((a, b) => rank(a) - rank(b));
    let sum = 0;
    names = names.filter((name) => {
      const isNeeded = sum < maxTotalMatches;
      sum += counts.get(name) as number;
      return isNeeded;
    });
  }
  if (names.length === 0) return [];
  const report = await rg("--json", "-n", `-C${Math.floor(contextLines)}`, "--", ...names);
  const byFile = Map.groupBy(messagesOf(report), ({ data }) => data.path.text);
  let room = maxTotalMatches;
  return names.flatMap((name) => {
    const matches = matchesOf(byFile.get(name) ?? [], contextLines).slice(0, Math.min(room, perFile));
    room -= matches.length;
    return matches.length > 0 ? { path: name.slice("./".length), matches } : [];
  });
}

function messagesOf(report: string): Message[] {
  const all = report.split("\n").flatMap((line): Message[] => (line ? [JSON.parse(line)] : []));
  return all.filter(({ type }) => type === "match" || type === "context");
}

function matchesOf(messages: Message[], contextLines: number): FilesystemGrepMatch[] {
  const bytesOf = (data: Data): Buffer => ("text" in data ? Buffer.from(data.text) : Buffer.from(data.bytes, "base64"));
  const texts = messages.map(({ data }) => bytesOf(data.lines).toString().replace(/\n$/, ""));
  return messages.flatMap(({ type, data }, index) => {
    if (type !== "match") return [];
    const column = bytesOf(data.lines).toString("utf8", 0, data.submatches[0]?.start ?? 0).length;
    const match = { line: data.line_number, column, text: texts[index] as string };
    if (contextLines < 1) return match;
    const before = texts.slice(Math.max(0, index - contextLines), index);
    return { ...match, before, after: texts.slice(index + 1, index + 1 + contextLines) };
  });
}
