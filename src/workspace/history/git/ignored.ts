import { posix } from "node:path";
import { LIMITS } from "../../../limits.ts";
import { childPath, parentPath } from "../../../paths.ts";
import { IgnoreList } from "../../../regex/ignore-list.ts";
import { pacedEach } from "../pacing.ts";
import type { Side } from "../sides.ts";
import { bytesUpTo, versionAt } from "../version.ts";
import { idBytesOf } from "./config.ts";
import { readIndex } from "./index-file.ts";

interface Folder {
  isIgnored: boolean;
  /** The innermost first, each with the folder that its patterns start from. */
  lists: { top: string; list: IgnoreList }[];
  /** The working tree that it lies in, and the folder with that one's index. */
  repository?: { top: string; gitFolder: string } | undefined;
}

/** Tells the files of one state that git would ignore. A file that git tracks is never among them. */
export class GitIgnore {
  readonly #side: Side;
  readonly #folders = new Map<string, Promise<Folder>>();
  readonly #tracked = new Map<string, Promise<Set<string>>>();

  constructor(side: Side) {
    this.#side = side;
  }

  async ignores(path: string): Promise<boolean> {
    const folder = await this.#folder(parentPath(path));
    if (!folder.isIgnored && !isListed(folder, path, false)) return false;
    if (!folder.repository) return true;
    const { top, gitFolder } = folder.repository;
    if (!this.#tracked.has(gitFolder)) this.#tracked.set(gitFolder, this.#readTracked(gitFolder));
    return !(await this.#tracked.get(gitFolder))?.has(nameFrom(top, path).toString("latin1"));
  }

  async ignoresFolder(path: string): Promise<boolean> {
    return (await this.#folder(path)).isIgnored;
  }

  #folder(path: string): Promise<Folder> {
    if (!this.#folders.has(path)) this.#folders.set(path, this.#readFolder(path));
    return this.#folders.get(path) as Promise<Folder>;
  }

  async #readFolder(path: string): Promise<Folder> {
    // So that a deep path is no deep recursion.
    await undefined;
    const above: Folder = path === "/" ? { isIgnored: false, lists: [] } : await this.#folder(parentPath(path));
    if (above.isIgnored || isListed(above, path, true)) return { ...above, isIgnored: true };
    const gitFolder = await this.#gitFolderOf(path);
    const files = [childPath(path, ".gitignore"), ...(gitFolder ? [`${gitFolder}/info/exclude`] : [])];
    const lists: Folder["lists"] = [];
    for (const file of files) {
      const lines = String(await this.#read(file))
        .replace(/^\ufeff/, "")
        .split(/\r?\n/)
        .filter((line) => /^[^#]/.test(line));
      if (lines.length === 0) continue;
      const list = new IgnoreList();
      // Git's patterns have no braces.
      for (const line of lines)
        list.add(line.replace(/\\.|[{}]/g, (token) => (token.length > 1 ? token : `\\${token}`)));
      lists.push({ top: path, list });
    }
    if (gitFolder) return { isIgnored: false, lists, repository: { top: path, gitFolder } };
    return { ...above, lists: [...lists, ...above.lists] };
  }

  /** In a submodule or a worktree, `.git` is a file that names it. */
  async #gitFolderOf(top: string): Promise<string | undefined> {
    const path = childPath(top, ".git");
    if (this.#side.tree.lookup(path)?.type === "directory") return path;
    const named = /^gitdir: (.+)/.exec(String(await this.#read(path)))?.[1];
    return named && posix.resolve(top, named);
  }

  async #readTracked(gitFolder: string): Promise<Set<string>> {
    const names = new Set<string>();
    const idBytes = idBytesOf(String(await this.#read(`${gitFolder}/config`)));
    const entries = await readIndex((name) => this.#read(`${gitFolder}/${name}`), idBytes);
    await pacedEach(entries ?? [], ([name]) => names.add(name));
    return names;
  }

  async #read(path: string): Promise<Buffer> {
    const version = versionAt(this.#side, path);
    return (version && (await bytesUpTo(version, LIMITS.gitFileBytes))) ?? Buffer.alloc(0);
  }
}

function isListed({ lists }: Folder, path: string, isFolder: boolean): boolean {
  for (const { top, list } of lists) {
    const verdict = list.lists(nameFrom(top, path), isFolder);
    if (verdict !== undefined) return verdict;
  }
  return false;
}

function nameFrom(top: string, path: string): Buffer {
  return Buffer.from(path.slice(top === "/" ? 1 : top.length + 1));
}
