import type { Work } from "../../../pacer.ts";
import { baseName, childPath, parentPath } from "../../../paths.ts";
import type { Extent } from "../../../storage/namespace/operations.ts";
import type { Inode, Tree } from "../../../storage/namespace/tree.ts";
import type { Side } from "../sides.ts";
import { type Maybe, versionOf } from "../version.ts";

export interface Replacement {
  path: string;
  before: Maybe;
  after: Maybe;
}

/** The receiving workspace as a merge would leave it. It remembers what it has read, since that may change meanwhile. */
export class Overlay {
  readonly side: Side;
  readonly #read = new Map<string, { version: Maybe; signature: string }>();
  readonly #listed = new Map<string, string[]>();
  readonly #set = new Map<string, Maybe>();
  /** The names in each folder that have been set. */
  readonly #setIn = new Map<string, Set<string>>();

  constructor(side: Side) {
    this.side = side;
  }

  /** Sorted by path. */
  *differences(): Work<Replacement[]> {
    const differences: Replacement[] = [];
    for (const path of [...this.#set.keys()].sort()) {
      const [before, after] = [this.#original(path), this.#set.get(path)];
      if (before !== after) differences.push({ path, before, after });
      yield;
    }
    return differences;
  }

  /** Those that have been set. */
  get paths(): Iterable<string> {
    return this.#set.keys();
  }

  get(path: string): Maybe {
    return this.#set.has(path) ? this.#set.get(path) : this.#original(path);
  }

  set(path: string, version: Maybe): void {
    this.#set.set(path, version);
    if (path === "/") return;
    const names = this.#setIn.get(parentPath(path)) ?? new Set();
    this.#setIn.set(parentPath(path), names.add(baseName(path)));
  }

  names(path: string): string[] {
    const listed = this.#listed.get(path) ?? namesIn(this.#tree, path);
    this.#listed.set(path, listed);
    const set = this.#setIn.get(path);
    if (!set) return listed;
    return [
      ...listed.filter((name) => !set.has(name)),
      ...[...set].filter((name) => this.#set.get(childPath(path, name))),
    ];
  }

  /** Shows `visit` each path under `top`, a folder before its contents. It may return false to pass those over. */
  *walk(top: string, visit: (path: string) => unknown): Work<void> {
    const folders = [top];
    for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
      for (const name of this.names(folder)) {
        const path = childPath(folder, name);
        if (visit(path) !== false && this.get(path)?.type === "directory") folders.push(path);
        yield;
      }
    }
  }

  *removeChildren(top: string, only?: (path: string) => boolean): Work<void> {
    const paths: string[] = [];
    yield* this.walk(top, (path) => (only?.(path) ?? true) && paths.push(path));
    for (const path of paths) yield this.set(path, undefined);
  }

  /** Whether `tree` still has all that was read. */
  *matches(tree: Tree): Work<boolean> {
    for (const [path, { signature }] of this.#read) {
      const inode = tree.lookup(path);
      if (signatureOf(inode, inode ? tree.extents(inode) : []) !== signature) return false;
      yield;
    }
    for (const [path, names] of this.#listed) {
      if (namesIn(tree, path).join("/") !== names.join("/")) return false;
      yield;
    }
    return true;
  }

  #original(path: string): Maybe {
    const known = this.#read.get(path);
    if (known) return known.version;
    const node = this.side.tree.lookup(path);
    const version = versionOf(this.side, path, node);
    this.#read.set(path, { version, signature: signatureOf(node, node?.extents ?? []) });
    return version;
  }

  get #tree(): Tree {
    return this.side.replica.namespace.tree;
  }
}

function signatureOf(inode: Inode | undefined, extents: Extent[]): string {
  if (inode?.type === "directory") return `${inode.ino} ${inode.mode}`;
  return inode ? `${inode.ino} ${inode.mode} ${inode.mtime} ${extents}` : "";
}

function namesIn(tree: Tree, path: string): string[] {
  const inode = tree.lookup(path);
  return inode?.type === "directory" ? tree.list(inode).map(({ name }) => name) : [];
}
