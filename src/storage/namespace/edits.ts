import { posix } from "node:path";
import type { Chunk } from "../../chunker.ts";
import { FsError, pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { checkPath, checkText, childPath, exceeds, isWithin } from "../../paths.ts";
import type { Extent, Operation } from "./operations.ts";
import type { References } from "./references.ts";
import { type Fault, type Found, find, type LastLink, type Resolved, tryFind, tryResolve } from "./resolve.ts";
import type { Inode, Tree } from "./tree.ts";

// Each function turns one call into operations, or throws what node:fs would on Linux.

/** Bytes, of which a copy is taken, or the chunks that have been cut from them. */
export type Data = Uint8Array | Chunk[];

export interface Editor {
  readonly tree: Tree;
  readonly references: Pick<References, "ofFile">;
  readonly time: number;
  apply(operation: Operation): void;
  /** Stores what the workspace lacks of `data`. `appendTo` is the canonical path of a file that it will be added to. */
  store(data: Data, appendTo?: string): Extent[];
  /** Lets later operations name these chunks, which files hold now, even if those files are removed first. */
  reuse(chunks: number[]): void;
}

export const FILE_MODE = 0o644;
export const FOLDER_MODE = 0o755;

type Fail = (code: Parameters<typeof pathError>[0]) => FsError;

function failing(syscall: string, path: string, destination?: string): Fail {
  return (code) => pathError(code, syscall, path, destination);
}

function orFail<T extends Resolved>(result: T | Fault, fail: Fail): T {
  if (typeof result === "string") throw fail(result);
  return result;
}

/** A place where something may be made. Through symlinks, a short path can lead to one that is too long. */
function place(tree: Tree, path: string, lastLink: LastLink, fail: Fail): Resolved {
  const resolved = orFail(tryResolve(tree, path, lastLink), fail);
  if (!resolved.inode && exceeds(resolved.path, LIMITS.pathBytes)) throw fail("ENAMETOOLONG");
  return resolved;
}

function freeName(tree: Tree, path: string, fail: Fail): string {
  const resolved = place(tree, path, "entry", fail);
  if (resolved.inode) throw fail("EEXIST");
  if (resolved.slash) throw fail("ENOENT");
  return resolved.path;
}

export function openForWriting(tree: Tree, path: string, exclusive = false): Resolved {
  const fail = failing("open", path);
  const entry = place(tree, path, "entry", fail);
  if (entry.slash && !entry.dots) throw fail("EISDIR");
  if (exclusive && entry.inode) throw fail("EEXIST");
  const resolved = entry.inode?.type === "symlink" ? place(tree, path, "create", fail) : entry;
  if (resolved.slash || resolved.inode?.type === "directory") throw fail("EISDIR");
  return resolved;
}

export function writeFile(
  editor: Editor,
  path: string,
  extents: () => Extent[],
  mode: number,
  exclusive: boolean,
): void {
  const resolved = openForWriting(editor.tree, path, exclusive);
  editor.apply({ op: "write", path: resolved.path, time: editor.time, mode, extents: extents() });
}

export function appendFile(editor: Editor, path: string, length: number, store: (appendTo?: string) => Extent[]): void {
  const { time } = editor;
  const { path: real, inode } = openForWriting(editor.tree, path);
  if (!inode) editor.apply({ op: "write", path: real, time, mode: FILE_MODE, extents: store() });
  else if (length > 0) editor.apply({ op: "append", path: real, time, extents: store(real) });
}

export function mkdir(editor: Editor, path: string, mode: number): void {
  const fail = failing("mkdir", path);
  const resolved = place(editor.tree, path, "entry", fail);
  if (resolved.inode) throw fail("EEXIST");
  editor.apply({ op: "mkdir", path: resolved.path, time: editor.time, mode });
}

/** Returns the folder's canonical path. */
export function mkdirRecursive(editor: Editor, path: string, mode: number): string {
  const fail = failing("mkdir", path);
  const missing = [path];
  for (let next = missing.at(-1); next !== undefined; next = missing.at(-1)) {
    const resolved = tryResolve(editor.tree, next, "entry");
    if (resolved === "ENOENT" && next !== "") {
      missing.push(posix.dirname(next));
      continue;
    }
    if (orFail(resolved, fail).inode) {
      const found = tryFind(editor.tree, next, "follow");
      const fault = typeof found === "string" ? found : found.inode.type === "directory" ? undefined : "EEXIST";
      if (fault) throw fail(missing.length > 1 ? "ENOTDIR" : fault);
    } else {
      mkdir(editor, next, mode);
    }
    missing.pop();
  }
  return find(editor.tree, path, "follow", "mkdir").path;
}

export function makeParents(editor: Editor, path: string): void {
  if (path === "" || tryResolve(editor.tree, path, "entry") !== "ENOENT") return;
  mkdirRecursive(editor, posix.dirname(path), FOLDER_MODE);
}

export function rm(editor: Editor, path: string, options: { recursive?: boolean; force?: boolean }): void {
  const found = tryFind(editor.tree, path, "entry");
  if (found === "ENOENT" && options.force) return;
  const { inode, dots, path: real } = orFail(found, failing("lstat", path));
  if (inode.type === "directory" && !options.recursive) throw pathError("EISDIR", "rm", path);
  if (dots) throw pathError(real === "/" ? "EPERM" : "EINVAL", "rmdir", path);
  editor.apply({ op: "remove", path: real, time: editor.time });
}

export function rmdir(editor: Editor, path: string): void {
  const { inode, dots } = find(editor.tree, path, "entry", "rmdir");
  if (inode.type !== "directory") throw pathError("ENOTDIR", "rmdir", path);
  if (!dots && !editor.tree.isEmpty(inode)) throw pathError("ENOTEMPTY", "rmdir", path);
  rm(editor, path, { recursive: true });
}

export function rename(editor: Editor, from: string, to: string): void {
  const { tree, time } = editor;
  const fail = failing("rename", from, to);
  checkPath(to);
  const source = orFail(tryResolve(tree, from, "entry"), fail);
  const target = place(tree, to, "entry", fail);
  if (source.dots || target.dots) throw fail("EINVAL");
  if (!source.inode) throw fail("ENOENT");
  const isFolder = source.inode.type === "directory";
  if (source.path !== target.path) {
    if (isWithin(target.path, source.path)) throw fail("EINVAL");
    if (isWithin(source.path, target.path)) throw fail("ENOTEMPTY");
  }
  if (!isFolder && (source.slash || target.slash)) throw fail("ENOTDIR");
  if (source.inode.ino === target.inode?.ino) return;
  if (target.inode) {
    if (isFolder !== (target.inode.type === "directory")) throw fail(isFolder ? "ENOTDIR" : "EISDIR");
    if (isFolder && !tree.isEmpty(target.inode)) throw fail("ENOTEMPTY");
    editor.apply({ op: "remove", path: target.path, time });
  }
  editor.apply({ op: "rename", path: target.path, time, from: source.path });
}

/** Merges folders, replaces files, makes missing parents, and copies symlinks as they are. */
export function cp(editor: Editor, from: string, to: string, recursive: boolean): void {
  const { tree, time } = editor;
  const fail = failing("cp", from, to);
  const source: Found = find(tree, from, "keep", "lstat");
  if (source.inode.type === "directory" && !recursive) throw fail("EISDIR");
  makeParents(editor, to);
  const target = place(tree, to, "keep", fail);
  if (isWithin(target.path, source.path)) throw fail("EINVAL");
  if (target.slash && source.inode.type !== "directory" && target.inode?.type !== "directory") throw fail("ENOTDIR");

  const pairs: [string, string][] = [[source.path, target.path]];
  for (let pair = pairs.pop(); pair; pair = pairs.pop()) {
    const [original, path] = pair;
    const inode = tree.lookup(original) as Inode;
    const existing = tree.lookup(path);
    if (existing) {
      if (existing.ino === inode.ino || path === source.path) throw fail("EINVAL");
      const isFolder = inode.type === "directory";
      if (isFolder !== (existing.type === "directory")) throw fail(isFolder ? "ENOTDIR" : "EISDIR");
      if (isFolder) {
        for (const { name } of tree.list(inode)) pairs.push([childPath(original, name), childPath(path, name)]);
        continue;
      }
      editor.apply({ op: "remove", path, time });
    }
    editor.apply({ op: "copy", path, time, from: original });
  }
}

export function checkTarget(target: string, path: string): void {
  checkText(target, "the symlink's target");
  if (target === "") throw pathError("ENOENT", "symlink", target, path);
  if (exceeds(target, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", "symlink", target, path);
}

export function symlink(editor: Editor, target: string, path: string): void {
  checkTarget(target, path);
  const real = freeName(editor.tree, path, failing("symlink", target, path));
  editor.apply({ op: "symlink", path: real, time: editor.time, target });
}

export function link(editor: Editor, existing: string, path: string): void {
  const fail = failing("link", existing, path);
  checkPath(path);
  const source = orFail(tryFind(editor.tree, existing, "keep"), fail);
  const real = freeName(editor.tree, path, fail);
  if (source.inode.type === "directory") throw fail("EPERM");
  editor.apply({ op: "link", path: real, time: editor.time, from: source.path });
}

export function chmod(editor: Editor, path: string, mode: number): void {
  const found = find(editor.tree, path, "follow", "chmod");
  if (found.inode.mode !== mode) editor.apply({ op: "attributes", path: found.path, mode });
}

export function utimes(editor: Editor, path: string, mtime: number): void {
  const found = find(editor.tree, path, "follow", "utime");
  if (found.inode.mtime !== mtime) editor.apply({ op: "attributes", path: found.path, mtime });
}

export function permissionBits(mode: unknown): number {
  if (typeof mode === "number" && Number.isInteger(mode) && mode >= 0 && mode <= 0xffff_ffff) return mode & 0o7777;
  if (typeof mode === "string" && /^[0-7]{1,6}$/.test(mode)) return Number.parseInt(mode, 8) & 0o7777;
  throw new FsError("EINVAL", `the mode ${String(mode)} is not a set of permission bits such as 0o644`);
}

export function milliseconds(time: unknown): number {
  if (time instanceof Date && !Number.isNaN(time.getTime())) return time.getTime();
  throw new FsError("EINVAL", `the time ${String(time)} is not a valid Date`);
}
