import { FsError } from "../errors.ts";
import { Cancellation } from "../provider/cancellation.ts";
import { runSearch, type SearchFs, type SearchRequest } from "../search/index.ts";
import type { ExecOptions, ExecResult } from "../shell/options.ts";
import { OUTPUT_BYTES } from "../shell/output.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { unlessPathError } from "../simulated/fs/layer.ts";
import { type SearchEntry, workspaceOf } from "../workspace/index.ts";
import type { AgentFiles } from "./agent-files.ts";

/** Answers as a command would. */
export type Searcher = (fs: SearchFs, cwd: string, signal: AbortSignal) => Promise<ExecResult>;

/** Searches the workspace itself at its latest, with no shell and no checkout. */
export async function searchWorkspace(
  files: AgentFiles,
  searcher: Searcher,
  options: ExecOptions & { cwd: string },
): Promise<ExecResult> {
  const { cwd } = options;
  const cancellation = new Cancellation(options);
  const { signal } = cancellation;
  const search = async (): Promise<ExecResult> => {
    await workspaceOf(files.filesystem).catchUp();
    const fs = await files.searchFs();
    if (!(await unlessPathError(fs.stat(cwd)))?.isDirectory) {
      throw new FsError("ENOENT", `cannot search in '${cwd}': there is no such folder`, { path: cwd });
    }
    return searcher(fs, cwd, signal);
  };
  try {
    const result = await cancellation.awaitStore(search()).catch((error) => {
      if (error !== signal.reason) throw error;
    });
    return result ?? stopped(cancellation);
  } finally {
    cancellation.dispose();
  }
}

export function searchProgram(
  program: SearchRequest["program"],
  args: string[],
  { dialect }: Pick<SearchRequest, "dialect"> = {},
): Searcher {
  return async (fs, cwd, signal) => {
    const request = { program, args, cwd, stdin: Uint8Array.of(), maxOutputBytes: OUTPUT_BYTES, dialect };
    const result = await runSearch(request, fs, () => signal.throwIfAborted());
    return { ...result, stdout: Buffer.from(result.stdout, "latin1").toString() };
  };
}

/** Sorted. A file's `contents`, where they come with it, tell its size. */
export async function listFolder(fs: SearchFs, folder: string): Promise<SearchEntry[]> {
  const stored = await fs.stored?.list(folder);
  if (stored) return stored;
  return (await fs.readdirWithFileTypes(folder)).map(({ name, isSymbolicLink, isDirectory }) => ({
    name,
    type: isSymbolicLink ? "symlink" : isDirectory ? "directory" : "file",
    contents: undefined,
  }));
}

function stopped({ interruption }: Cancellation): ExecResult {
  if (interruption === "timeout") return { stdout: "", stderr: "the search timed out\n", exitCode: 124 };
  return { stdout: "", stderr: "the search was aborted\n", exitCode: 130 };
}
