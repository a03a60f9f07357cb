import { pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { checkPath, childPath, exceeds, parentPath } from "../../paths.ts";
import type { Inode, Tree } from "./tree.ts";

/** What it takes to follow a path. */
export type Lookup = Pick<Tree, "known" | "lookup" | "child">;

/** A place in an existing folder, and what is there. */
export interface Resolved {
  /** Canonical. */
  path: string;
  inode: Inode | undefined;
  /** The path ended in a slash, so it can only mean a folder. */
  slash: boolean;
  /** The path ended in `.` or `..`, or is the root: it names a folder, but no entry. */
  dots: boolean;
}

export type Found = Resolved & { inode: Inode };
export type Fault = "ENOENT" | "ENOTDIR" | "ELOOP" | "ENAMETOOLONG";

/**
 * What to do with a symlink at the end: `follow` it; `keep` it unless a slash comes after it, as `lstat` does;
 * follow it to `create` a file unless a slash comes after it; or take it as the `entry` itself whatever comes after,
 * as calls that add or remove a name do.
 */
export type LastLink = "follow" | "keep" | "create" | "entry";

/** Walks `path` as Linux does. A fault is returned, not thrown, because asking after absent paths is common. */
export function tryResolve(tree: Lookup, path: string, lastLink: LastLink): Resolved | Fault {
  const known = typeof path === "string" ? tree.known(path) : undefined;
  if (known && (known.type !== "symlink" || lastLink === "keep" || lastLink === "entry")) {
    return { path, inode: known, slash: false, dots: path === "/" };
  }
  checkPath(path);
  if (path === "") return "ENOENT";
  if (exceeds(path, LIMITS.pathBytes)) return "ENAMETOOLONG";

  let slash = path.endsWith("/");
  // A new name usually goes into a folder that was just used, and the walk can start there.
  let at = !slash && tree.known(parentPath(path))?.type === "directory" ? parentPath(path) : "/";
  const ahead = namesReversed(path.slice(at.length));
  let dots = true;
  let hops = 0;
  let inode = tree.lookup(at);
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (!inode) return "ENOENT";
    if (inode.type !== "directory") return "ENOTDIR";
    dots = name === "." || name === "..";
    if (dots) {
      if (name === "..") at = parentPath(at);
      inode = tree.lookup(at);
      continue;
    }
    if (exceeds(name, LIMITS.nameBytes)) return "ENAMETOOLONG";
    const next = childPath(at, name);
    const child = tree.child(inode, next);
    const last = ahead.length === 0;
    if (child?.type === "symlink" && (!last || lastLink === "follow" || lastLink === (slash ? "keep" : "create"))) {
      if (++hops > LIMITS.symlinkHops) return "ELOOP";
      if (last && child.target.endsWith("/")) slash = true;
      if (child.target.startsWith("/")) at = "/";
      inode = tree.lookup(at);
      ahead.push(...namesReversed(child.target));
    } else {
      at = next;
      inode = child;
    }
  }
  return { path: at, inode, slash, dots };
}

/** Like `tryResolve`, for what must exist. */
export function tryFind(tree: Lookup, path: string, lastLink: LastLink): Found | Fault {
  const resolved = tryResolve(tree, path, lastLink);
  if (typeof resolved === "string") return resolved;
  if (!resolved.inode) return "ENOENT";
  return resolved.slash && resolved.inode.type !== "directory" ? "ENOTDIR" : (resolved as Found);
}

export function find(tree: Lookup, path: string, lastLink: LastLink, syscall: string): Found {
  const found = tryFind(tree, path, lastLink);
  if (typeof found === "string") throw pathError(found, syscall, path);
  return found;
}

function namesReversed(path: string): string[] {
  return path
    .split("/")
    .filter((name) => name !== "")
    .reverse();
}

/** The canonical path of the folder `path`, if that is one. */
export function realFolderPath(tree: Tree, path: string): string | undefined {
  const found = tryFind(tree, path, "follow");
  return typeof found === "string" || found.inode.type !== "directory" ? undefined : found.path;
}
