import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Bash, InMemoryFs } from "just-bash";
import { afterAll } from "vitest";
import { Cancellation } from "../../src/provider/cancellation.ts";
import { runSearch } from "../../src/search/run-command.ts";
import { interpret } from "../../src/simulated/interpreter.ts";
import { loadBash } from "../../src/simulated/load.ts";
import { memoryFiles } from "../../src/simulated/workarounds/memory-files.ts";

export const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** A folder with the same files, for a real program, until the suite ends. */
export function onDisk(files, links) {
  const root = mkdtempSync(join(tmpdir(), "s3cfs-search-"));
  for (const [name, data] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), data);
  }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name));
  afterAll(() => rmSync(root, { recursive: true }));
  return root;
}

/** Two shells on the same files under /w: one with our commands, one as just-bash comes. */
export async function shells(files, { links = {}, ...options } = {}) {
  const fs = new InMemoryFs(Object.fromEntries(Object.entries(files).map(([name, data]) => [`/w/${name}`, data])));
  for (const [name, target] of Object.entries(links)) await fs.symlink(target, `/w/${name}`);
  const workspace = memoryFiles(fs);
  const textOf = (command) => (Array.isArray(command) ? command.map(quote).join(" ") : command);
  async function ours(command, { cwd = "/w", stdin, signal } = {}) {
    const cancellation = new Cancellation({ signal });
    const checkStopped = () => cancellation.signal.throwIfAborted();
    const search = (request) => runSearch(request, workspace, checkStopped);
    let failure: Error | undefined;
    const surroundings = {
      workspace,
      cancellation,
      search,
      readOnly: [],
      imply() {},
      fail: (error) => (failure ??= error),
    };
    const script = { text: textOf(command), cwd, env: {}, stdin };
    const { stdout, stderr, exitCode } = await interpret(await loadBash({}), options, script, surroundings);
    cancellation.dispose();
    if (failure) return { stdout, stderr: failure.message, exitCode: 74 };
    return { stdout, stderr, exitCode: signal?.aborted ? 124 : exitCode };
  }
  return { fs, ours, plain: (command) => new Bash({ fs, cwd: "/w" }).exec(textOf(command)) };
}
