import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Bash, type IFileSystem, InMemoryFs, ReadWriteFs } from "just-bash";
import type { S3CachedFs } from "../src/index.ts";
import { AcceleratedJustBashShell } from "../src/shell/just-bash.ts";
import { executionLimits } from "../src/simulated/execution-limits.ts";
import { tempDir } from "../test/support/temp.ts";
import { ObjectPerFile } from "./object-per-file.ts";
import { settings } from "./settings.ts";
import type { Tree } from "./trees.ts";
import { ROOT } from "./workspaces.ts";

/** Resolves to a command's output, and rejects if it fails. */
export type Shell = (command: string) => Promise<string>;

type Exec = (command: string) => Promise<{ stdout: string; stderr: string; exitCode: number }>;

function checked(exec: Exec): Shell {
  return async (command) => {
    const { stdout, stderr, exitCode } = await exec(command);
    if (exitCode !== 0) throw new Error(`${command} exited with ${exitCode}: ${stderr.slice(0, 500)}`);
    return stdout;
  };
}

export function ourShell(filesystem: S3CachedFs): Shell {
  const shell = new AcceleratedJustBashShell({ filesystem, cwd: ROOT });
  return checked((command) => shell.exec(command));
}

function plainShell(fs: IFileSystem): Shell {
  const bash = new Bash({ fs, cwd: ROOT, executionLimits: executionLimits({}, Infinity) });
  return checked((command) => bash.exec(command));
}

type Files = [string, Uint8Array][];

const RIVALS = {
  memory: async (files: Files) => new InMemoryFs(Object.fromEntries(files)),

  async disk(files: Files) {
    const root = tempDir();
    for (const [path, bytes] of files) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), bytes);
    }
    return new ReadWriteFs({ root });
  },

  async agentfs(files: Files) {
    const [{ AgentFS }, { agentfs }] = await Promise.all([import("agentfs-sdk"), import("agentfs-sdk/just-bash")]);
    const fs = await agentfs(await AgentFS.open({ path: join(tempDir(), "agent.db") }));
    for (const [path, bytes] of files) await fs.writeFile(path, bytes);
    // Its adapter lacks two methods that just-bash now requires. No tree here has a symlink, and no command sets a time.
    return Object.assign(fs, { realpath: async (path: string) => path, utimes: async () => {} });
  },

  async baseline(files: Files) {
    const baseline = new ObjectPerFile(settings().bucket);
    await baseline.load(files, settings().direct);
    return baseline.fs;
  },
};

/** The slower a contender, the sooner it leaves the field, so that a run takes minutes. */
function rivalsOn({ name }: Tree): (keyof typeof RIVALS)[] {
  // ReadWriteFs misreads under Bun.
  const disk = process.versions.bun ? [] : (["disk"] as const);
  if (name === "200") return ["memory", ...disk, "agentfs", "baseline"];
  return name === "rxjs" ? ["memory", ...disk] : ["memory"];
}

/** just-bash on each of the other filesystems, with the tree loaded. */
export async function rivalShells(tree: Tree): Promise<Record<string, Shell>> {
  const files: Files = Array.from(tree.files(), ([path, bytes]) => [`${ROOT}/${path}`, bytes]);
  const shells: Record<string, Shell> = {};
  for (const name of rivalsOn(tree)) shells[name] = plainShell(await RIVALS[name](files));
  return shells;
}
