import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Bash, InMemoryFs } from "just-bash";
import { afterAll } from "vitest";
import { searchCommands } from "../../src/simulated/search-commands.ts";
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
  const shell = (customCommands) => async (command, execOptions) => {
    const line = Array.isArray(command) ? command.map(quote).join(" ") : command;
    const bash = new Bash({ fs, cwd: "/w", customCommands, ...options });
    const { stdout, stderr, exitCode } = await bash.exec(line, { rawScript: true, ...execOptions });
    return { stdout, stderr, exitCode };
  };
  return { fs, ours: shell(searchCommands(memoryFiles(fs))), plain: shell([]) };
}
