// The two simulated shells that are compared with real bash: ours, and just-bash as it comes.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Bash } from "just-bash";
import { S3CachedFsManager } from "../../../src/index.ts";
import { AcceleratedJustBashShell } from "../../../src/shell/just-bash.ts";
import { entry, type Outcome, type Tree } from "../gnu/real-bash.ts";
import { FILES } from "./files.ts";

const TIMEOUT_MS = 10_000;

async function treeOf(fs, read: (path: string) => Promise<Uint8Array>, folder = "", tree: Tree = {}): Promise<Tree> {
  for (const name of await fs.readdir(join("/workspace", folder))) {
    const [key, path] = [join(folder, name), join("/workspace", folder, name)];
    const status = await fs.lstat(path);
    const { mode, type, isDirectory = type === "directory", isSymbolicLink = type === "symlink" } = status;
    if (isSymbolicLink) tree[key] = entry.link(await fs.readlink(path));
    else tree[key] = isDirectory ? entry.folder(mode) : entry.file(mode, await read(path));
    if (isDirectory && !isSymbolicLink) await treeOf(fs, read, key, tree);
  }
  return tree;
}

export interface OurShell {
  run(script: string): Promise<Outcome>;
  close(): Promise<void>;
}

/** The default shell, on a workspace in a temporary folder. It runs one script at a time. */
export async function openOurShell(): Promise<OurShell> {
  const root = mkdtempSync(join(tmpdir(), "s3cfs-generated-"));
  const manager = new S3CachedFsManager({ cacheRoot: join(root, "cache") });
  const fs = await manager.mount({ directory: join(root, "store") });
  const shell = new AcceleratedJustBashShell({ filesystem: fs });
  return {
    async run(script) {
      await fs.batch(async (batch) => {
        for (const folder of ["/workspace", "/tmp"]) await batch.rm(folder, { recursive: true, force: true });
        for (const [name, content] of Object.entries(FILES)) {
          await batch.mkdir(dirname(`/workspace/${name}`), { recursive: true });
          await batch.writeFile(`/workspace/${name}`, content);
        }
      });
      const { stdout, stderr, exitCode } = await shell.exec(script, { timeoutMs: TIMEOUT_MS });
      const tree = await treeOf(fs, (path) => fs.readFile(path));
      return { stdout: Buffer.from(stdout), stderr, exitCode, tree };
    },
    async close() {
      await manager.close();
      rmSync(root, { recursive: true, force: true });
    },
  };
}

/** Undefined if just-bash throws. */
export async function runInPlainJustBash(script: string): Promise<Outcome | undefined> {
  const files = Object.fromEntries(Object.entries(FILES).map(([name, content]) => [`/workspace/${name}`, content]));
  const bash = new Bash({ files, cwd: "/workspace" });
  try {
    const { stdout, stderr, exitCode } = await bash.exec(script, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const tree = await treeOf(bash.fs, (path) => bash.fs.readFileBuffer(path));
    return { stdout: Buffer.from(stdout), stderr, exitCode, tree };
  } catch {
    return undefined;
  }
}
