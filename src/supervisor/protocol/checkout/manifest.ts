import { baseName, childPath, parentPath } from "../../../paths.ts";
import type { InodeType, Stamp } from "./stamp.ts";

/** A run of a file's bytes, by the workspace's number for it. */
export type Extent = [chunk: number, length: number];

/** No chunk has this number, so a file that has it differs from every file of the workspace. */
export const NO_CHUNK = 0;

/** What one path held, in the workspace and on disk, when the two last agreed. */
export interface Entry {
  type: InodeType;
  mode: number;
  mtime: number;
  /** Empty but for a symlink. */
  target: string;
  extents: readonly Extent[];
  /** Of each extent's bytes, also where the workspace has none: for a reference, and a chunk of format 1. */
  hashes: readonly string[];
  stamp: Stamp;
  /** It has other names. */
  linked: boolean;
  /** It may change and keep its stamp (checkout rule 3), so it is compared by content. */
  unsettled: boolean;
  /**
   * A `local` entry is written when the workspace changes it, and never scanned. An `implied` folder is one that
   * commands need, and that the workspace gets only when something is put in it.
   */
  role: "tracked" | "local" | "implied";
  /** A folder's. */
  children: Map<string, Entry> | undefined;
}

/** An entry that has been set or, without one, removed. */
export type ManifestEdit = [path: string, entry: Entry | undefined];

export const NONE: readonly never[] = [];

/** Keeps every entry in one shape, which a scan's speed depends on. */
export function newEntry(type: InodeType, stamp: Stamp, fields: Partial<Entry>): Entry {
  return {
    type,
    mode: fields.mode ?? stamp.mode & 0o7777,
    mtime: fields.mtime ?? 0,
    target: fields.target ?? "",
    extents: fields.extents ?? NONE,
    hashes: fields.hashes ?? NONE,
    stamp,
    linked: fields.linked ?? false,
    unsettled: fields.unsettled ?? false,
    role: fields.role ?? "tracked",
    children: undefined,
  };
}

/** The base of every three-way comparison: a tree of entries. The server keeps it, and the supervisor a copy. */
export class Manifest {
  #root: Entry | undefined;
  #size = 0;
  #edits: ManifestEdit[] = [];
  /** The folder that was last looked up, since edits come folder by folder. */
  #last: { path: string; children: Map<string, Entry> } | undefined;

  get size(): number {
    return this.#size;
  }

  /** What has changed since `takeEdits`, oldest first. */
  get edits(): readonly ManifestEdit[] {
    return this.#edits;
  }

  takeEdits(): ManifestEdit[] {
    return this.#edits.splice(0);
  }

  get(path: string): Entry | undefined {
    return path === "/" ? this.#root : this.#childrenOf(parentPath(path))?.get(baseName(path));
  }

  /** A folder keeps the children of the folder that it replaces. Without a parent, nothing is set. */
  set(path: string, entry: Entry): void {
    const before = this.get(path);
    if (entry.type === "directory") entry.children = before?.children ?? new Map();
    else if (before?.children) this.delete(path);
    if (path === "/") {
      this.#root = entry;
    } else {
      const siblings = this.#childrenOf(parentPath(path));
      if (!siblings) return;
      this.#size -= siblings.size;
      this.#size += siblings.set(baseName(path), entry).size;
    }
    this.#edits.push([path, entry]);
  }

  /** With all that is under it. */
  delete(path: string): void {
    const entry = this.get(path);
    if (!entry) return;
    this.#size -= count(entry);
    this.#childrenOf(parentPath(path))?.delete(baseName(path));
    if (entry.children) this.#last = undefined;
    this.#edits.push([path, undefined]);
  }

  #childrenOf(path: string): Map<string, Entry> | undefined {
    if (this.#last?.path === path) return this.#last.children;
    let children = this.#root?.children;
    if (path !== "/") for (const name of path.slice(1).split("/")) children = children?.get(name)?.children;
    if (children) this.#last = { path, children };
    return children;
  }
}

/** `top` and all under it, each folder before its contents. */
export function* walk(path: string, top: Entry | undefined): Generator<[path: string, entry: Entry]> {
  const stack: [string, Entry][] = top ? [[path, top]] : [];
  for (let next = stack.pop(); next; next = stack.pop()) {
    yield next;
    for (const [name, child] of next[1].children ?? NONE) stack.push([childPath(next[0], name), child]);
  }
}

/** Of the entry and all under it. */
export function count({ children }: Entry): number {
  let total = 1;
  for (const child of children?.values() ?? NONE) total += count(child);
  return total;
}

export function sizeOf(extents: readonly Extent[]): number {
  return extents.reduce((size, [, length]) => size + length, 0);
}

/** The same cuts, of which none passes for a chunk of the workspace. */
export function unnamed(extents: readonly Extent[]): Extent[] {
  return extents.map(([, length]) => [NO_CHUNK, length]);
}

export function sameExtents(a: readonly Extent[], b: readonly Extent[]): boolean {
  return (
    a.length === b.length && a.every(([chunk, length], index) => chunk === b[index]?.[0] && length === b[index][1])
  );
}
