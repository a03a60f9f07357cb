import { posix } from "node:path";
import type { AgentFiles } from "../src/adapters/agent-files.ts";
import { listFolder, type Searcher, searchProgram, searchWorkspace } from "../src/adapters/agent-search.ts";
import { Pacer } from "../src/pacer.ts";
import { globMatcher } from "../src/search/glob.ts";
import type { SearchFs } from "../src/search/index.ts";
import type { ExecOptions, ExecResult } from "../src/shell/options.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { unlessPathError } from "../src/simulated/fs/layer.ts";
import type { SearchCommand } from "./search-command.ts";

/** Answers the command of Flue's grep or glob tool from the workspace itself, with no shell. A failure rejects. */
export async function answerSearch(
  command: SearchCommand,
  files: AgentFiles,
  options: ExecOptions & { cwd: string },
): Promise<ExecResult> {
  // Flue then takes grep, which searches dot-files too.
  if (command.tool === "probe") return { stdout: "", stderr: "rg: command not found\n", exitCode: 127 };
  const searcher: Searcher =
    command.tool === "grep"
      ? searchProgram("grep", command.args)
      : async (fs, cwd, signal) => ({ stdout: await findFiles(fs, cwd, command, signal), stderr: "", exitCode: 0 });
  return searchWorkspace(files, searcher, options);
}

/** As `find PATH -type f -name PATTERN 2>/dev/null | head -LIMIT`. */
async function findFiles(
  fs: SearchFs,
  cwd: string,
  { path, pattern, limit }: SearchCommand & { tool: "glob" },
  signal: AbortSignal,
): Promise<string> {
  const matches = globMatcher([pattern], "name");
  const pacer = new Pacer(signal);
  const found: string[] = [];

  async function walk(folder: string, prefix: string): Promise<void> {
    for (const { name, type } of (await unlessPathError(listFolder(fs, folder))) ?? []) {
      if (found.length === limit) return;
      if (pacer.isDue) await pacer.pause();
      if (type === "directory") await walk(posix.join(folder, name), `${prefix}${name}/`);
      else if (type === "file" && matches(Buffer.from(name))) found.push(`${prefix}${name}\n`);
    }
  }

  const start = posix.resolve(cwd, path);
  const status = await unlessPathError(fs.stat(start));
  if (status?.isDirectory) await walk(await fs.realpath(start), path.endsWith("/") ? path : `${path}/`);
  else if (status && matches(Buffer.from(posix.basename(path)))) found.push(`${path}\n`);
  return found.join("");
}
