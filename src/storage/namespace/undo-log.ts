import { DEFAULT_TUNING } from "../../limits.ts";
import { baseName, parentPath } from "../../paths.ts";
import type { Tables } from "./database.ts";
import type { MergeBases } from "./merge-bases.ts";
import type { Operation } from "./operations.ts";
import { BELOW } from "./subtree.ts";
import type { Inode, Tree } from "./tree.ts";

/** The log keeps one row more than `leastRows` for so many entries of the tree. */
const ENTRIES_PER_ROW = 32;
/** A list of extents counts as one row more for each so many characters. */
const CHARACTERS_PER_ROW = 64;
/** The path under which `undo_bases` has what is known of a source itself. */
export const SOURCE_ROW = "";

/** Of the row `inodes`, as JSON. */
export const EXTENTS = `(SELECT json_group_array(json_array(chunk, length))
  FROM (SELECT chunk, length FROM extents WHERE ino = inodes.ino ORDER BY position))`;
const SAVE_INODES = "INSERT INTO undo_inodes SELECT ino, ?, type, mode, mtime, size, nlink, target";
const UNLESS_SAVED = "ON CONFLICT DO UPDATE SET extents = excluded.extents WHERE extents IS NULL";

interface State {
  /** The oldest revision that can be shown. */
  from: number;
  /** The last commit, and the first ino that it had not given out. */
  revision: number;
  firstIno: number;
  /** In rows: of the commits so far, and of the edits since. */
  size: number;
  pending: number;
  /** The revisions that cannot be shown, since some of their chunks have no place here. */
  holes: number[];
}

/**
 * The rows that the latest commits have replaced, each under the last revision that had it. So a recent revision can be
 * read, and what has changed since can be listed, with no request and at a cost that does not depend on the tree's size.
 * It is bounded. An older revision is built from a checkpoint, whose own undo log then serves the revisions before it.
 */
export class UndoLog {
  leastRows: number = DEFAULT_TUNING.undoRows;
  /** What is being read, and must stay. An edit that is made on a copy does not heed it. */
  readonly readers = new Set<{ revision: number }>();
  readonly #tables: Tables;
  readonly #tree: Tree;
  readonly #bases: MergeBases;
  #state: State;

  constructor(tables: Tables, tree: Tree, bases: MergeBases) {
    this.#tables = tables;
    this.#tree = tree;
    this.#bases = bases;
    this.#state = tables.readMeta<State>("undo") ?? this.#emptyAt(0);
  }

  get from(): number {
    return this.#state.from;
  }

  get revision(): number {
    return this.#state.revision;
  }

  /** Whether it can show that revision, which is confirmed. */
  covers(revision: number): boolean {
    return revision >= this.from && revision <= this.revision && !this.#state.holes.includes(revision);
  }

  /** The last commit's chunks have been placed, but for those whose files were removed while it was in flight. */
  confirm(): void {
    const { revision, pending, holes } = this.#state;
    if (pending > 0 && !this.#hasAllPlaces(revision)) this.#state.holes = [...holes, revision];
  }

  #hasAllPlaces(revision: number): boolean {
    return !this.#tables.get(
      `SELECT 1 FROM (SELECT extents FROM undo_inodes WHERE revision = ? UNION ALL
         SELECT value -> 'extents' FROM undo_bases WHERE revision = ?) AS saved, json_each(saved.extents) AS extent
       WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE id = extent.value ->> 0)
       AND NOT EXISTS (SELECT 1 FROM retired WHERE id = extent.value ->> 0)
       AND NOT EXISTS (SELECT 1 FROM refs WHERE chunk = extent.value ->> 0)`,
      ...[revision, revision],
    );
  }

  /** Saves what `operation` is about to replace. */
  saveBefore(operation: Operation): void {
    if (!this.#hasRoomFor(0)) return;
    const { path } = operation;
    switch (operation.op) {
      case "write":
        if (this.#tree.lookup(path)) this.#saveInode(path, "with extents");
        else this.#saveEntry(path);
        break;
      case "append":
      case "attributes":
        this.#saveInode(path);
        break;
      case "link":
        this.#saveInode(operation.from);
        this.#saveEntry(path);
        break;
      case "rename":
        this.#saveEntry(operation.from);
        this.#saveEntry(path);
        break;
      case "remove": {
        const inode = this.#tree.lookup(path);
        this.#saveEntry(path);
        if (inode?.type === "directory") this.#saveSubtree(inode);
        else this.#saveInode(path, "with extents");
        break;
      }
      case "merged":
        this.#saveBase(operation.source, SOURCE_ROW, this.#bases.sources().get(operation.source));
        if (operation.from) break;
        for (const each of this.#bases.paths(operation.source))
          this.#saveBase(operation.source, each, this.#bases.entry(operation.source, each));
        break;
      case "base":
        this.#saveBase(operation.source, path, this.#bases.entry(operation.source, path));
        break;
      case "undone":
        break;
      default:
        this.#saveEntry(path);
    }
  }

  /** The edits so far are the commit `revision`. */
  seal(revision: number): void {
    const tables = this.#tables;
    const state = this.#state;
    tables.run("INSERT OR REPLACE INTO undo_sizes VALUES (?, ?)", state.revision, state.pending + 1);
    const size = state.size + state.pending + 1;
    Object.assign(state, { revision, firstIno: this.#tree.totals.nextIno, size, pending: 0 });
    const needed = Math.min(revision, ...Array.from(this.readers, (reader) => reader.revision));
    for (;;) {
      const [oldest = revision] = tables.column<number>(
        "SELECT revision AS value FROM undo_sizes ORDER BY revision LIMIT 1",
      );
      if (oldest >= state.from && (state.size <= this.#mostRows || oldest >= needed)) return;
      this.dropBefore(oldest + 1);
    }
  }

  dropBefore(revision: number): void {
    const tables = this.#tables;
    for (const table of ["undo_entries", "undo_inodes", "undo_bases"])
      tables.run(`DELETE FROM ${table} WHERE revision < ?`, revision);
    const sizes = tables.column<number>("DELETE FROM undo_sizes WHERE revision < ? RETURNING size AS value", revision);
    for (const size of sizes) this.#state.size -= size;
    this.#state.from = Math.max(this.from, revision);
    this.#state.holes = this.#state.holes.filter((hole) => hole >= revision);
  }

  /** For a workspace whose base is dropped for good. */
  forgetSource(source: string): void {
    this.#tables.run("DELETE FROM undo_bases WHERE source = ?", source);
  }

  /** Begins anew, with the tree as it is as `revision`. */
  reset(revision: number): void {
    this.dropBefore(Number.MAX_SAFE_INTEGER);
    this.#state = this.#emptyAt(revision);
  }

  /** Before an image is taken. */
  store(): void {
    this.#tables.writeMeta("undo", this.#state);
  }

  takeOver(copy: UndoLog): void {
    this.#state = { ...copy.#state };
  }

  #emptyAt(revision: number): State {
    return { from: revision, revision, firstIno: this.#tree.totals.nextIno, size: 0, pending: 0, holes: [] };
  }

  get #mostRows(): number {
    return this.leastRows + Math.ceil(this.#tree.totals.entries / ENTRIES_PER_ROW);
  }

  /** If not, it gives up all revisions before the next commit. */
  #hasRoomFor(rows: number): boolean {
    const state = this.#state;
    if (state.pending + rows > this.#mostRows && this.readers.size === 0) state.from = state.revision + 1;
    return state.from <= state.revision;
  }

  /** What has been made since the last commit has no past. */
  #isOld(inode: Inode | undefined): inode is Inode {
    return inode !== undefined && inode.ino < this.#state.firstIno;
  }

  #saveEntry(path: string): void {
    const parent = this.#tree.lookup(parentPath(path));
    if (!this.#isOld(parent)) return;
    this.#saveInode(parentPath(path));
    this.#state.pending += this.#tables.run(
      "INSERT OR IGNORE INTO undo_entries VALUES (?, ?, ?, ?, ?)",
      ...[parent.ino, baseName(path), this.revision, this.#tree.lookup(path)?.ino ?? null, path],
    );
  }

  /** An append needs no extents: the old ones are the start of the new. */
  #saveInode(path: string, extents?: "with extents"): void {
    const inode = this.#tree.lookup(path);
    if (!this.#isOld(inode)) return;
    const [saved, orElse] = extents ? [EXTENTS, UNLESS_SAVED] : ["NULL", "ON CONFLICT DO NOTHING"];
    this.#count(`${SAVE_INODES}, ${saved}, ? FROM inodes WHERE ino = ? ${orElse}`, this.revision, path, inode.ino);
  }

  #saveSubtree(top: Inode): void {
    const { revision, firstIno } = this.#state;
    const [old = 0] = this.#tables.column<number>(
      `SELECT count(*) AS value FROM (${BELOW} SELECT 1 FROM below WHERE ino < ? LIMIT ?)`,
      ...[top.ino, firstIno, this.#mostRows],
    );
    if (!this.#hasRoomFor(2 * old)) return;
    this.#state.pending += this.#tables.run(
      `${BELOW} INSERT OR IGNORE INTO undo_entries SELECT parent, name, ?, ino, NULL FROM below WHERE parent < ?`,
      ...[top.ino, revision, firstIno],
    );
    this.#count(
      `${BELOW} ${SAVE_INODES}, ${EXTENTS}, NULL FROM below CROSS JOIN inodes USING (ino) WHERE ino < ? ${UNLESS_SAVED}`,
      ...[top.ino, revision, firstIno],
    );
  }

  /** Runs a statement that saves inodes. */
  #count(sql: string, ...values: (string | number)[]): void {
    for (const length of this.#tables.column<number | null>(`${sql} RETURNING length(extents) AS value`, ...values))
      this.#state.pending += 1 + Math.floor((length ?? 0) / CHARACTERS_PER_ROW);
  }

  #saveBase(source: string, path: string, value: object | undefined): void {
    const json = JSON.stringify(value ?? null);
    const rows = this.#tables.run(
      "INSERT OR IGNORE INTO undo_bases VALUES (?, ?, ?, ?)",
      source,
      path,
      this.revision,
      json,
    );
    this.#state.pending += rows * Math.ceil(json.length / CHARACTERS_PER_ROW);
  }
}
