import { FsError } from "../errors.ts";
import { Cancellation, type Interruption } from "../provider/cancellation.ts";
import { PatternError } from "../regex/pattern.ts";
import type { MatchedLine } from "../search/matches.ts";
import { Search, SearchError } from "../search/search.ts";
import { OUTPUT_BYTES } from "../shell/output.ts";
import { unlessPathError } from "../vfs/errors.ts";
import { workspaceOf } from "../workspace/index.ts";
import type { AgentFiles } from "./agent-files.ts";

export interface SearchLimits {
  timeoutMs?: number | undefined;
  signal?: AbortSignal | undefined;
  maxOutputBytes?: number;
}

/** Folders that hold other people's code or a tool's own files, and often most of a project's matches. */
const DEPENDENCY = /(?:^|\/)(?:node_modules|\.git|\.?venv|site-packages|__pycache__|vendor)\//;

/**
 * Searches the workspace itself at its latest, with no shell and no checkout. A failure of the store rejects, and so
 * does a timeout or an abort, with `Interrupted`.
 */
export async function searchWorkspace<T>(
  files: AgentFiles,
  cwd: string,
  limits: SearchLimits,
  work: (search: Search) => Promise<T>,
): Promise<T> {
  const { maxOutputBytes = OUTPUT_BYTES } = limits;
  const cancellation = new Cancellation(limits);
  const checkStopped = (): void => {
    if (cancellation.isStopped) throw new Interrupted(cancellation.interruption ?? "abort");
  };
  const run = async (): Promise<[T]> => {
    await workspaceOf(files.filesystem).catchUp();
    const tree = await files.tree();
    if ((await unlessPathError(tree.stat(cwd)))?.type !== "directory")
      throw new FsError("ENOENT", `cannot search in '${cwd}': there is no such folder`, { path: cwd });
    return [await work(new Search({ files: tree, cwd, maxOutputBytes, checkStopped }))];
  };
  try {
    const result = await cancellation.awaitStore(run());
    if (!result) throw new Interrupted(cancellation.interruption ?? "abort");
    return result[0];
  } finally {
    cancellation.dispose();
  }
}

export class Interrupted extends Error {
  readonly interruption: Interruption;

  constructor(interruption: Interruption) {
    super(interruption === "timeout" ? "the search timed out" : "the search was aborted");
    this.interruption = interruption;
  }
}

/** Whether the search itself was at fault: its pattern, or the size of its answer. */
export function isBadSearch(error: unknown): error is Error {
  return error instanceof SearchError || error instanceof PatternError;
}

/**
 * The order for an answer that has to be cut. Dependencies come last, and the top folders take turns, so that one crowded
 * folder hides no other. `nameOf` gives a path from the folder that was searched.
 */
export function mostTellingFirst<T>(found: T[], nameOf: (item: T) => string): T[] {
  const turns = new Map<string, number>();
  const ranked = found.map((item) => {
    const name = nameOf(item);
    const top = name.slice(0, name.indexOf("/") + 1);
    const isDependency = DEPENDENCY.test(name);
    const turn = isDependency ? found.length : (turns.get(top) ?? 0);
    if (!isDependency) turns.set(top, turn + 1);
    return { item, turn };
  });
  return ranked.sort((a, b) => a.turn - b.turn).map(({ item }) => item);
}

/** What comes before a glob's first wildcard may lead out of the folder, as in `/tmp/*.log` and `../*.md`. */
export function splitLead(glob: string): { lead: string; rest: string } | undefined {
  const [, lead, rest] = /^(\.{0,2}\/(?:[^*?[{\\]*\/)?)(.+)$/s.exec(glob) ?? [];
  return lead && rest ? { lead, rest } : undefined;
}

/** As grep prints them. */
export function printedLines(name: string, lines: MatchedLine[]): string[] {
  return lines.map(({ number, text, isBinary }) =>
    isBinary ? `${name}: binary file matches` : `${name}:${number}:${text}`,
  );
}
