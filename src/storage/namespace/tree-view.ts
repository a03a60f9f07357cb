import { FsError } from "../../errors.ts";
import type { Work } from "../../pacer.ts";
import { baseName, childPath, parentPath } from "../../paths.ts";
import type { Places } from "../blocks/block.ts";
import type { Tables } from "./database.ts";
import type { Namespace } from "./namespace.ts";
import type { BaseEntry, Extent, MergeSource } from "./operations.ts";
import { type Inode, type InodeRow, ROOT_INO, toInode } from "./tree.ts";
import { EXTENTS, SOURCE_ROW } from "./undo-log.ts";

export interface Node extends Inode {
  extents: Extent[];
}

/** For a view of a namespace as it is at each moment. */
export const LIVE: number = Number.MAX_SAFE_INTEGER;
const ENTRIES_A_PAGE = 1024;

/** The undo log has let go of a revision while that was being read. It may still be built from a checkpoint. */
export class ViewLost extends FsError {
  constructor(revision: number) {
    super("ESTALE", `revision ${revision} was collected while it was read`, { cure: "try again" });
  }
}

/** A namespace at a revision that its undo log covers. It stays the same while the namespace changes. */
export class TreeView {
  readonly namespace: Namespace;
  readonly revision: number;
  readonly #folders = new Map<string, Node>();

  /** `close` must follow. */
  constructor(namespace: Namespace, revision: number = LIVE) {
    this.namespace = namespace;
    this.revision = revision;
    if (revision !== LIVE) namespace.undo.readers.add(this);
  }

  close(): void {
    this.namespace.undo.readers.delete(this);
  }

  get tables(): Tables {
    this.#check();
    return this.namespace.tables;
  }

  known(path: string): Node | undefined {
    return this.#folders.get(path);
  }

  /** `path` is canonical. */
  lookup(path: string): Node | undefined {
    if (this.revision === LIVE) {
      const { tree } = this.namespace;
      const inode = tree.lookup(path);
      return inode && { ...inode, extents: inode.type === "file" ? tree.extents(inode) : [] };
    }
    if (!this.#folders.has("/")) this.#folders.set("/", this.inode(ROOT_INO) as Node);
    const missing: string[] = [];
    let at = path;
    for (; !this.#folders.has(at); at = parentPath(at)) missing.push(at);
    return missing.reduceRight((node, next) => node && this.child(node, next), this.#folders.get(at));
  }

  child(parent: Inode, path: string): Node | undefined {
    if (this.revision === LIVE) return this.lookup(path);
    const [ino] = this.tables.column<number | null>(
      `SELECT value FROM (SELECT ino AS value FROM undo_entries WHERE parent = ? AND name = ? AND revision >= ?
       ORDER BY revision LIMIT 1) UNION ALL SELECT ino FROM entries WHERE parent = ? AND name = ?`,
      ...[parent.ino, baseName(path), this.revision, parent.ino, baseName(path)],
    );
    const node = ino ? this.inode(ino) : undefined;
    if (node?.type === "directory") this.#folders.set(path, node);
    return node;
  }

  /** Of an ino that was given out later, it may tell a later state. */
  inode(ino: number): Node | undefined {
    const { tables, revision } = this;
    const row =
      tables.get<InodeRow>(
        "SELECT * FROM undo_inodes WHERE ino = ? AND revision >= ? ORDER BY revision LIMIT 1",
        ino,
        revision,
      ) ?? tables.get<InodeRow>("SELECT * FROM inodes WHERE ino = ?", ino);
    if (!row) return undefined;
    const inode = toInode(row);
    if (inode.type !== "file" || inode.size === 0) return { ...inode, extents: [] };
    const [saved] = tables.column<string>(
      `SELECT extents AS value FROM undo_inodes WHERE ino = ? AND revision >= ? AND extents IS NOT NULL
       ORDER BY revision LIMIT 1`,
      ...[ino, revision],
    );
    const extents: Extent[] = saved ? JSON.parse(saved) : this.namespace.tree.extents(inode);
    // The rest was appended later.
    let count = 0;
    for (let size = 0; size < inode.size; count++) size += (extents[count] as Extent)[1];
    return { ...inode, extents: extents.slice(0, count) };
  }

  /** By name, in no order. Empty for what is no folder. */
  *list(folder: Inode | undefined): Work<Map<string, Node>> {
    const nodes = new Map<string, Node>();
    if (folder?.type !== "directory") return nodes;
    const changed = new Map<string, number | null>();
    for (let after: string | undefined = ""; after !== undefined; ) {
      const rows: (InodeRow & { name: string; extents: string; hasChanged: number })[] = this.tables.all(
        `SELECT name, inodes.*, ${EXTENTS} AS extents,
         EXISTS (SELECT 1 FROM undo_inodes WHERE ino = inodes.ino AND revision >= ?) AS hasChanged
         FROM entries CROSS JOIN inodes USING (ino) WHERE parent = ? AND name > ? ORDER BY name LIMIT ?`,
        ...[this.revision, folder.ino, after, ENTRIES_A_PAGE],
      );
      for (const row of rows) {
        if (row.hasChanged) changed.set(row.name, row.ino);
        else nodes.set(row.name, Object.assign(toInode(row), { extents: JSON.parse(row.extents) }));
        yield;
      }
      after = rows[ENTRIES_A_PAGE - 1]?.name;
    }
    // Last, so that it has all that changed between the pages.
    const replaced = this.tables.all<{ name: string; ino: number | null }>(
      "SELECT name, ino, min(revision) FROM undo_entries WHERE parent = ? AND revision >= ? GROUP BY name",
      ...[folder.ino, this.revision],
    );
    for (const { name, ino } of replaced) changed.set(name, ino);
    for (const [name, ino] of changed) {
      if (ino) nodes.set(name, this.inode(ino) as Node);
      else nodes.delete(name);
      yield;
    }
    return nodes;
  }

  /** Shows `visit` each entry under `top`, a folder before its contents. It may return false to pass those over. */
  *walk(top: string, visit: (path: string, node: Node) => unknown): Work<void> {
    const folders: [string, Node | undefined][] = [[top, this.lookup(top)]];
    for (let next = folders.pop(); next; next = folders.pop()) {
      for (const [name, node] of yield* this.list(next[1])) {
        const path = childPath(next[0], name);
        if (visit(path, node) !== false && node.type === "directory") folders.push([path, node]);
        yield;
      }
    }
  }

  /** All names of those files at `paths` that have several, by ino. It walks the tree only if `paths` lacks some. */
  *namesOf(paths: Iterable<string>): Work<Map<number, Set<string>>> {
    const names = new Map<number, Set<string>>();
    const lacking = new Set<number>();
    for (const path of paths) {
      const node = this.lookup(path);
      yield;
      if (!node || node.type === "directory" || node.nlink === 1) continue;
      const known = (names.get(node.ino) ?? new Set<string>()).add(path);
      names.set(node.ino, known);
      if (known.size < node.nlink) lacking.add(node.ino);
      else lacking.delete(node.ino);
    }
    if (lacking.size > 0) yield* this.walk("/", (path, { ino }) => names.get(ino)?.add(path));
    return names;
  }

  /** Where chunks of this revision are. */
  *placesOf(chunks: number[]): Work<Places> {
    this.#check();
    return yield* this.namespace.locations.describe(chunks);
  }

  /** What is known of a workspace that has been merged into this one. */
  mergeSource(source: string): MergeSource | undefined {
    return this.#ofBase(source, SOURCE_ROW, () => this.namespace.bases.sources().get(source));
  }

  baseEntry(source: string, path: string): BaseEntry | undefined {
    return this.#ofBase(source, path, () => this.namespace.bases.entry(source, path));
  }

  /** The sources, and the paths at which each one's base has an entry. It may name more. */
  basePaths(source?: string): Map<string, string[]> {
    const { bases } = this.namespace;
    const paths = new Map<string, string[]>();
    for (const each of bases.sources().keys()) if (each === (source ?? each)) paths.set(each, bases.paths(each));
    return this.changedBasePaths(LIVE, paths);
  }

  /** The same for the entries that have changed since this view, up to the revision `later`. */
  changedBasePaths(later: number, paths = new Map<string, string[]>()): Map<string, string[]> {
    const rows = this.tables.all<{ source: string; path: string }>(
      "SELECT DISTINCT source, path FROM undo_bases INDEXED BY undo_bases_by_revision WHERE revision >= ? AND revision < ?",
      ...[this.revision, later],
    );
    for (const { source, path } of rows) {
      if (!paths.has(source)) paths.set(source, []);
      if (path !== SOURCE_ROW) paths.get(source)?.push(path);
    }
    return paths;
  }

  #check(): void {
    if (this.revision < this.namespace.undo.from) throw new ViewLost(this.revision);
  }

  #ofBase<T>(source: string, path: string, present: () => T | undefined): T | undefined {
    const [saved] = this.tables.column<string>(
      "SELECT value FROM undo_bases WHERE source = ? AND path = ? AND revision >= ? ORDER BY revision LIMIT 1",
      ...[source, path, this.revision],
    );
    return saved ? (JSON.parse(saved) ?? undefined) : present();
  }
}
