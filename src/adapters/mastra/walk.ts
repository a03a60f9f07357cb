import { posix } from "node:path";
import type { WalkEntry, WalkOptions } from "@mastra/core/workspace";
import { pathError } from "../../errors.ts";
import type { SearchFs } from "../../search/index.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { unlessPathError } from "../../simulated/fs/layer.ts";
import type { SearchEntry } from "../../workspace/index.ts";
import { listFolder } from "../agent-search.ts";

export interface Walked {
  fs: SearchFs;
  readlink(path: string): Promise<string>;
}

/** Each folder before what it holds. A symlink has the type of what it leads to, and is not entered. */
export async function walk(tree: Walked, root: string, options: WalkOptions): Promise<WalkEntry[]> {
  const { maxDepth = Infinity, includeHidden, includeGitignoreFiles, skipDirectoryNames = [] } = options;
  if (!(await tree.fs.stat(root)).isDirectory) throw pathError("ENOTDIR", "scandir", root);
  const isWanted = ({ name, type }: SearchEntry): boolean =>
    (includeHidden || !name.startsWith(".") || (includeGitignoreFiles === true && name === ".gitignore")) &&
    !(type === "directory" && skipDirectoryNames.includes(name));
  const found: WalkEntry[] = [];

  async function visit(folder: string, depth: number): Promise<void> {
    if (depth > maxDepth) return;
    for (const entry of (await listFolder(tree.fs, posix.join(root, folder))).filter(isWanted)) {
      const path = posix.join(folder, entry.name);
      found.push({ name: entry.name, path, ...(await describe(tree, posix.join(root, path), entry)) });
      if (entry.type === "directory") await visit(path, depth + 1);
    }
  }

  await visit("", 1);
  return found;
}

async function describe(tree: Walked, at: string, entry: SearchEntry): Promise<Omit<WalkEntry, "name" | "path">> {
  if (entry.type === "directory") return { type: "directory" };
  if (entry.contents) return { type: "file", size: entry.contents.size };
  const status = await unlessPathError(tree.fs.stat(at));
  const link = entry.type === "symlink" && { isSymlink: true, symlinkTarget: await tree.readlink(at) };
  return status?.isDirectory ? { type: "directory", ...link } : { type: "file", size: status?.size, ...link };
}
