import { baseName, childPath, parentPath } from "../../../paths.ts";
import type { Tree } from "../../../storage/namespace/tree.ts";
import { type Side, type Version, versionAt } from "../version.ts";

/** The receiving workspace as a merge would leave it. It remembers what it has read, since that may change meanwhile. */
export class Overlay {
  readonly #side: Side;
  readonly #read = new Map<string, { version: Version | undefined; signature: string }>();
  readonly #listed = new Map<string, string[]>();
  readonly #set = new Map<string, Version | undefined>();
  /** The names in each folder that have been set. */
  readonly #setIn = new Map<string, Set<string>>();

  constructor(side: Side) {
    this.#side = side;
  }

  /** Sorted by path. */
  get differences(): { path: string; before: Version | undefined; after: Version | undefined }[] {
    return [...this.#set.keys()]
      .sort()
      .map((path) => ({ path, before: this.original(path), after: this.#set.get(path) }))
      .filter(({ before, after }) => before !== after);
  }

  original(path: string): Version | undefined {
    const known = this.#read.get(path) ?? {
      version: versionAt(this.#side, path),
      signature: signature(this.#tree, path),
    };
    this.#read.set(path, known);
    return known.version;
  }

  get(path: string): Version | undefined {
    return this.#set.has(path) ? this.#set.get(path) : this.original(path);
  }

  set(path: string, version: Version | undefined): void {
    this.#set.set(path, version);
    if (path === "/") return;
    const names = this.#setIn.get(parentPath(path)) ?? new Set();
    this.#setIn.set(parentPath(path), names.add(baseName(path)));
  }

  children(path: string): string[] {
    const listed = this.#listed.get(path) ?? namesIn(this.#tree, path);
    this.#listed.set(path, listed);
    return Array.from(new Set([...listed, ...(this.#setIn.get(path) ?? [])]), (name) => childPath(path, name)).filter(
      (child) => this.get(child),
    );
  }

  removeChildren(path: string): void {
    const left = this.children(path);
    for (let child = left.pop(); child !== undefined; child = left.pop()) {
      for (const below of this.children(child)) left.push(below);
      this.set(child, undefined);
    }
  }

  /** Whether `tree` still has all that was read. */
  matches(tree: Tree): boolean {
    return (
      [...this.#read].every(([path, known]) => signature(tree, path) === known.signature) &&
      [...this.#listed].every(([path, names]) => namesIn(tree, path).join("/") === names.join("/"))
    );
  }

  get #tree(): Tree {
    return this.#side.replica.namespace.tree;
  }
}

function signature(tree: Tree, path: string): string {
  const inode = tree.lookup(path);
  if (inode?.type === "directory") return `${inode.ino} ${inode.mode}`;
  return inode ? `${inode.ino} ${inode.mode} ${inode.mtime} ${tree.extents(inode)}` : "";
}

function namesIn(tree: Tree, path: string): string[] {
  const inode = tree.lookup(path);
  return inode?.type === "directory" ? tree.list(inode).map(({ name }) => name) : [];
}
