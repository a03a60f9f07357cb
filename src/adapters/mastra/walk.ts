import { posix } from "node:path";
import type { WalkEntry, WalkOptions } from "@mastra/core/workspace";
import { pathError } from "../../errors.ts";
import { Pacer } from "../../pacer.ts";
import { unlessPathError } from "../../vfs/errors.ts";
import type { FolderEntry, Vfs } from "../../vfs/vfs.ts";

/** Each folder before what it holds. A symlink has the type of what it leads to, and is not entered. */
export async function walk(files: Vfs, root: string, options: WalkOptions): Promise<WalkEntry[]> {
  const { maxDepth = Infinity, includeHidden, includeGitignoreFiles, skipDirectoryNames = [] } = options;
  if ((await files.stat(root)).type !== "directory") throw pathError("ENOTDIR", "scandir", root);
  const isWanted = ({ name, type }: FolderEntry): boolean =>
    (includeHidden || !name.startsWith(".") || (includeGitignoreFiles === true && name === ".gitignore")) &&
    !(type === "directory" && skipDirectoryNames.includes(name));
  const found: WalkEntry[] = [];
  const pacer = new Pacer();

  async function visit(folder: string, depth: number): Promise<void> {
    if (depth > maxDepth) return;
    for (const entry of (await files.readdir(posix.join(root, folder))).filter(isWanted)) {
      if (pacer.isDue) await pacer.pause();
      const path = posix.join(folder, entry.name);
      found.push({ name: entry.name, path, ...(await describe(files, posix.join(root, path), entry)) });
      if (entry.type === "directory") await visit(path, depth + 1);
    }
  }

  await visit("", 1);
  return found;
}

async function describe(files: Vfs, at: string, entry: FolderEntry): Promise<Omit<WalkEntry, "name" | "path">> {
  if (entry.type === "directory") return { type: "directory" };
  const status = await unlessPathError(files.stat(at));
  const link = entry.type === "symlink" && { isSymlink: true, symlinkTarget: await files.readlink(at) };
  return status?.type === "directory" ? { type: "directory", ...link } : { type: "file", size: status?.size, ...link };
}
