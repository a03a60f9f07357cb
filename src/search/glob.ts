import { pathError } from "../errors.ts";
import { unlessPathError } from "../vfs/errors.ts";
import type { FolderEntry } from "../vfs/vfs.ts";
import type { Contents } from "../workspace/index.ts";
import { reasonOf, type Search } from "./search.ts";

export interface FoundFile {
  /** As it is printed. */
  name: string;
  /** Absolute; absent for standard input. */
  path: string | undefined;
  /** Whether the query names it, rather than a folder above it. */
  isOperand: boolean;
  contents: Contents | undefined;
  /** Its place among the files that were found. */
  order: number;
}

/** What a walk takes of one folder. */
export interface WalkRules {
  /** `name` is the entry's own, and `shown` its path as it is printed. */
  admits(name: string, shown: string, isFolder: boolean): boolean;
  /** The rules for a folder that is about to be walked, if those are others. */
  inside?(folder: string, entries: readonly FolderEntry[]): WalkRules | Promise<WalkRules>;
}

/** A file or folder by its name, or standard input by the name to print for it. */
export type Operand = { name: string; isStdin?: boolean };

/** Which files a search is about. */
export interface FileQuery {
  /** Without any, it is the current folder, whose files are named without a `./`. */
  operands: Operand[];
  /** Default: every one. */
  admitsOperand?(name: string, isFolder: boolean): boolean;
  /** For an operand that is a folder, by its real path. Default: all that it holds. */
  rules?(folder: string): WalkRules | Promise<WalkRules>;
  /** Which symlinks are followed, besides operands. Default: none. */
  links?: "none" | "to-files" | "all";
  /** The real path of a file that is an error to find, since the output goes there. */
  outputPath?: string | undefined;
  maxDepth?: number;
  maxFileBytes?: number;
  /** Whether a link to a folder above it is an error, and not only a warning. */
  loopsFail?: boolean;
}

/** So many files are searched together. More would cost memory; fewer would fetch shared blocks more often. */
const FILES_A_BATCH = 200_000;

/** The names of the files that a query finds, each folder's in order. What could not be looked at is in `search.messages`. */
export async function glob(search: Search, query: FileQuery): Promise<string[]> {
  const names: string[] = [];
  await findFiles(search, query, async (files) => {
    for (const { name } of files) names.push(name);
  });
  return names;
}

/** Hands the same files on in large batches. */
export async function findFiles(
  search: Search,
  query: FileQuery,
  take: (files: FoundFile[]) => Promise<void>,
): Promise<void> {
  const { operands, links = "none", maxDepth = Infinity, maxFileBytes = Infinity, loopsFail } = query;
  let batch: FoundFile[] = [];

  function add(name: string, path: string | undefined, isOperand: boolean, contents?: Contents): void {
    if (path && path === query.outputPath) search.fail(name, "input file is also the output");
    else batch.push({ name, path, isOperand, contents, order: search.found++ });
  }

  /** What a name stands for. Nothing, once the failure to find it has been noted. */
  async function locate(
    name: string,
    path: string,
  ): Promise<{ path: string; isFolder: boolean; size: number } | undefined> {
    try {
      if (name === "") throw pathError("ENOENT", "stat", name);
      const { type, size } = await search.files.stat(path);
      const isFolder = type === "directory";
      if (!isFolder && name.endsWith("/")) throw pathError("ENOTDIR", "stat", name);
      return { path: isFolder || query.outputPath ? await search.files.realpath(path) : path, isFolder, size };
    } catch (error) {
      return void search.fail(name, reasonOf(error));
    }
  }

  async function isFollowed(link: string): Promise<boolean> {
    return links === "to-files" ? (await unlessPathError(search.files.stat(link)))?.type === "file" : links === "all";
  }

  /** `prefix` comes before its entries' names. `folder` and those on the way to it, `above`, are real paths. */
  async function addFolder(
    prefix: string,
    folder: string,
    outer: WalkRules | undefined,
    above: string[],
  ): Promise<void> {
    if (above.includes(folder)) {
      return loopsFail
        ? search.fail(prefix.slice(0, -1), "file system loop found")
        : search.warn(prefix.slice(0, -1), "warning: recursive directory loop");
    }
    if (above.length >= maxDepth) return;
    await search.pause();
    const entries = await search.list(folder).catch((error) => search.fail(prefix || ".", reasonOf(error)));
    if (!entries) return;
    const rules = (await outer?.inside?.(folder, entries)) ?? outer;
    const way = [...above, folder];
    const base = folder === "/" ? folder : `${folder}/`;
    let seen = 0;
    for (const { name, type, contents } of entries) {
      if (++seen % 1024 === 0) await search.pause();
      const shown = prefix + name;
      const path = base + name;
      const target = type === "symlink" && (await isFollowed(path)) ? await locate(shown, path) : undefined;
      if (type === "symlink" && !target) continue;
      const isFolder = target?.isFolder ?? type === "directory";
      if (rules && !rules.admits(name, shown, isFolder)) continue;
      if (isFolder) await addFolder(`${shown}/`, target?.path ?? path, rules, way);
      else if (
        maxFileBytes === Infinity ||
        ((contents ?? (await locate(shown, path)))?.size ?? Infinity) <= maxFileBytes
      )
        add(shown, path, false, contents);
    }
    if (batch.length >= FILES_A_BATCH) await flush();
  }

  function flush(): Promise<void> {
    const files = batch;
    batch = [];
    return take(files);
  }

  for (const { name, isStdin } of operands.length > 0 ? operands : [{ name: "." }]) {
    if (isStdin) {
      add(name, undefined, true);
      continue;
    }
    const found = await locate(name, search.resolve(name));
    if (!found || (operands.length > 0 && query.admitsOperand?.(name, found.isFolder) === false)) continue;
    const prefix = operands.length > 0 ? name.replace(/\/?$/, "/") : "";
    if (found.isFolder) await addFolder(prefix, found.path, await query.rules?.(found.path), []);
    else add(name, found.path, true);
  }
  await flush();
}
