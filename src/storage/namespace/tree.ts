import { LRUCache } from "lru-cache";
import { baseName, childPath, parentPath } from "../../paths.ts";
import type { Tables } from "./database.ts";
import { type Extent, numberTakenBy, sizeOf } from "./operations.ts";

export const TYPES = ["file", "directory", "symlink"] as const;
export type InodeType = (typeof TYPES)[number];

export interface Inode {
  ino: number;
  type: InodeType;
  mode: number;
  mtime: number;
  size: number;
  nlink: number;
  /** Empty but for a symlink. */
  target: string;
}

export interface Entry {
  mode: number;
  name: string;
  ino: number;
  type: InodeType;
}

export interface Totals {
  files: number;
  bytes: number;
  entries: number;
  nextIno: number;
  nextChunk: number;
}

export type InodeRow = Omit<Inode, "type" | "target"> & { type: 0 | 1 | 2; target: string | null };

export const ROOT_INO = 1;
const CACHED_ITEMS = 300_000;
const ENTRIES_A_PAGE = 8192;

/**
 * `maxSize` and not `max`, which would allocate every slot at once for each small workspace. What is asked for each
 * file of a scan is read with `peek`: keeping the order of use would cost more than the rare row that is read again.
 */
export function boundedCache<Key extends string | number, Value extends {}>(
  size: (value: Value) => number = () => 1,
): LRUCache<Key, Value> {
  return new LRUCache<Key, Value>({ maxSize: CACHED_ITEMS, sizeCalculation: size });
}

/** Inodes, entries and extents, with what was used lately kept as objects. It takes canonical paths only. */
export class Tree {
  totals: Totals;
  /** While it stays the same, each folder keeps its path and its mode. */
  folderChanges = 0;
  readonly #tables: Tables;
  readonly #inos = boundedCache<string, number>();
  readonly #inodes = boundedCache<number, Inode>();
  readonly #listings = boundedCache<number, Entry[]>((entries) => entries.length + 1);
  /** The first pages of listings that are being loaded. */
  readonly #partial = new Map<number, Entry[]>();
  /** The path that was last found missing. Creating a file asks after it several times. */
  #absent: string | undefined;

  constructor(tables: Tables) {
    this.#tables = tables;
    const saved = tables.readMeta<Totals>("totals");
    this.totals = saved ?? { files: 0, bytes: 0, entries: 0, nextIno: ROOT_INO, nextChunk: 1 };
    if (!saved) this.create("directory", 0o755, 0);
  }

  /** About how many entries have ever been made, plus how many have been removed. */
  get turnover(): number {
    return 2 * this.totals.nextIno - this.totals.entries;
  }

  /** The inode at `path` if that is at hand, which also shows that `path` is canonical. */
  known(path: string): Inode | undefined {
    const ino = path === "/" ? ROOT_INO : this.#inos.peek(path);
    return ino === undefined ? undefined : this.#inode(ino);
  }

  lookup(path: string): Inode | undefined {
    const missing: string[] = [];
    let at = path;
    let inode = this.known(at);
    for (; !inode; inode = this.known(at)) {
      missing.push(at);
      at = parentPath(at);
    }
    for (const next of missing.reverse()) {
      inode = inode && this.child(inode, next);
    }
    return inode;
  }

  /** `path` names an entry of `parent`. */
  child(parent: Inode, path: string): Inode | undefined {
    const known = this.known(path);
    if (known || path === this.#absent) return known;
    const row = this.#tables.get<InodeRow>(
      "SELECT inodes.* FROM entries JOIN inodes USING (ino) WHERE parent = ? AND name = ?",
      parent.ino,
      baseName(path),
    );
    if (!row) {
      this.#absent = path;
      return undefined;
    }
    this.#inos.set(path, row.ino);
    return this.#remember(row);
  }

  /** Sorted by name. Callers must not change the result. */
  list(folder: Inode): readonly Entry[] {
    let entries = this.listPage(folder);
    while (!entries) entries = this.listPage(folder);
    return entries;
  }

  /** Loads more of a listing, and gives it once it is whole. A change to the folder makes it start again. */
  listPage({ ino }: Inode): readonly Entry[] | undefined {
    const known = this.#listings.get(ino);
    if (known) return known;
    const entries = this.#partial.get(ino) ?? [];
    const rows = this.#tables.all<{ name: string; ino: number; type: 0 | 1 | 2; mode: number }>(
      "SELECT name, ino, type, mode FROM entries JOIN inodes USING (ino) WHERE parent = ? AND name > ? ORDER BY name LIMIT ?",
      ...[ino, entries.at(-1)?.name ?? "", ENTRIES_A_PAGE],
    );
    for (const row of rows) entries.push({ name: row.name, ino: row.ino, type: TYPES[row.type], mode: row.mode });
    if (rows.length === ENTRIES_A_PAGE) return void this.#partial.set(ino, entries);
    this.#partial.delete(ino);
    // SQLite orders by UTF-8, and JavaScript by UTF-16.
    this.#listings.set(
      ino,
      entries.sort((a, b) => (a.name < b.name ? -1 : 1)),
    );
    return entries;
  }

  /** By name, from one query, and past the caches. */
  listWithExtents(folder: Inode): Map<string, Inode & { extents: Extent[] }> {
    const rows = this.#tables.all<InodeRow & { name: string; chunk: number | null; length: number }>(
      `SELECT name, inodes.*, chunk, length FROM entries CROSS JOIN inodes USING (ino) LEFT JOIN extents USING (ino)
       WHERE parent = ? ORDER BY name, position`,
      folder.ino,
    );
    const entries = new Map<string, Inode & { extents: Extent[] }>();
    for (const row of rows) {
      const entry = entries.get(row.name) ?? Object.assign(toInode(row), { extents: [] as Extent[] });
      if (row.chunk !== null) entry.extents.push([row.chunk, row.length]);
      entries.set(row.name, entry);
    }
    return entries;
  }

  /** Costs no more than `count` entries, however many there are. */
  holdsMore(folder: Inode, count: number): boolean {
    const listed = this.#listings.peek(folder.ino);
    if (listed) return listed.length > count;
    return !!this.#tables.get("SELECT 1 FROM entries WHERE parent = ? LIMIT 1 OFFSET ?", folder.ino, Math.floor(count));
  }

  isEmpty(folder: Inode): boolean {
    return !this.#tables.get("SELECT 1 FROM entries WHERE parent = ? LIMIT 1", folder.ino);
  }

  /** `path` and all under it, in order of names, each folder before its contents. */
  *walk(path: string): Generator<[path: string, inode: Inode]> {
    const top = this.lookup(path);
    const stack: [string, Inode][] = top ? [[path, top]] : [];
    for (let next = stack.pop(); next; next = stack.pop()) {
      yield next;
      const [at, inode] = next;
      if (inode.type !== "directory") continue;
      const rows = this.#tables.all<InodeRow & { name: string }>(
        "SELECT name, inodes.* FROM entries JOIN inodes USING (ino) WHERE parent = ? ORDER BY name DESC",
        inode.ino,
      );
      for (const row of rows) stack.push([childPath(at, row.name), toInode(row)]);
    }
  }

  extents(file: Pick<Inode, "ino">): Extent[] {
    return this.#tables
      .all<{ chunk: number; length: number }>(
        "SELECT chunk, length FROM extents WHERE ino = ? ORDER BY position",
        file.ino,
      )
      .map((row) => [row.chunk, row.length]);
  }

  /** Undefined for a chunk that no file holds. */
  lengthOf(chunk: number): number | undefined {
    return this.#tables.get<{ length: number }>("SELECT length FROM extents WHERE chunk = ? LIMIT 1", chunk)?.length;
  }

  newChunk(): number {
    return this.totals.nextChunk++;
  }

  create(type: InodeType, mode: number, mtime: number, target = "", size: number = Buffer.byteLength(target)): Inode {
    const nlink = type === "directory" ? 2 : 1;
    const inode: Inode = { ino: this.totals.nextIno++, type, mode, mtime, size, nlink, target };
    this.#tables.run(
      "INSERT INTO inodes VALUES (?, ?, ?, ?, ?, ?, ?)",
      ...[inode.ino, TYPES.indexOf(type), mode, mtime, size, nlink, target || null],
    );
    if (type !== "directory") this.totals.files++;
    this.#inodes.set(inode.ino, inode);
    return inode;
  }

  createFile(mode: number, mtime: number, extents: Extent[]): Inode {
    const file = this.create("file", mode, mtime, "", sizeOf(extents));
    this.addExtents(file.ino, 0, extents);
    this.totals.bytes += file.size;
    return file;
  }

  update(ino: number, changes: Partial<Pick<Inode, "mode" | "mtime" | "size" | "nlink">>): void {
    const before = this.#inode(ino);
    const { mode = before.mode, mtime = before.mtime, size = before.size, nlink = before.nlink } = changes;
    if (mode === before.mode && mtime === before.mtime && size === before.size && nlink === before.nlink) return;
    this.#tables.run(
      "UPDATE inodes SET mode = ?, mtime = ?, size = ?, nlink = ? WHERE ino = ?",
      ...[mode, mtime, size, nlink, ino],
    );
    this.totals.bytes += size - before.size;
    this.#inodes.set(ino, { ...before, mode, mtime, size, nlink });
    if (mode === before.mode) return;
    if (before.type === "directory") this.folderChanges++;
    // Listings hold modes, and an inode does not know its folders.
    if (this.#listings.size > 0) this.#listings.clear();
    this.#partial.clear();
  }

  attach(parent: Inode, path: string, inode: Pick<Inode, "ino" | "type">, time: number): void {
    this.#tables.run("INSERT INTO entries VALUES (?, ?, ?)", parent.ino, baseName(path), inode.ino);
    this.#inos.set(path, inode.ino);
    this.#absent = undefined;
    this.#entriesChanged(parent.ino, inode.type, +1, time);
  }

  detach(parent: Inode, path: string, inode: Inode, time: number): void {
    this.#tables.run("DELETE FROM entries WHERE parent = ? AND name = ?", parent.ino, baseName(path));
    if (inode.type === "directory") this.#inos.clear();
    else this.#inos.delete(path);
    if (inode.type === "directory") this.folderChanges++;
    this.#entriesChanged(parent.ino, inode.type, -1, time);
  }

  /** Keeps the file's first `from` bytes, which are all or none of them, and puts `extents` after those. */
  setExtents(file: Inode, from: number, extents: Extent[], mtime: number): void {
    if (from < file.size) this.#tables.run("DELETE FROM extents WHERE ino = ?", file.ino);
    this.addExtents(file.ino, from, extents);
    this.update(file.ino, { size: from + sizeOf(extents), mtime });
  }

  addExtents(ino: number, from: number, extents: Extent[]): void {
    let position = from;
    for (const [chunk, length] of extents) {
      this.#tables.run("INSERT INTO extents VALUES (?, ?, ?, ?)", ino, position, chunk, length);
      position += length;
      this.totals.nextChunk = Math.max(this.totals.nextChunk, numberTakenBy(chunk) + 1);
    }
  }

  /** For a chunk that is all of each file that holds it. */
  replaceChunk(chunk: number, extents: Extent[]): void {
    const inos = this.#tables.column<number>("DELETE FROM extents WHERE chunk = ? RETURNING ino AS value", chunk);
    for (const ino of inos) this.addExtents(ino, 0, extents);
  }

  /** Adds `length` bytes to the file's last chunk, which is still in memory and which nothing else holds. */
  growLast(file: Inode, [chunk, length]: Extent, mtime: number): void {
    this.#tables.run("UPDATE extents SET length = length + ? WHERE chunk = ? AND ino = ?", length, chunk, file.ino);
    this.update(file.ino, { size: file.size + length, mtime });
  }

  /** Takes one link from a file or symlink that has been detached. */
  unlink(inode: Inode): void {
    if (inode.nlink > 1) {
      this.update(inode.ino, { nlink: inode.nlink - 1 });
      return;
    }
    this.#tables.run("DELETE FROM extents WHERE ino = ?", inode.ino);
    this.#tables.run("DELETE FROM inodes WHERE ino = ?", inode.ino);
    this.#inodes.delete(inode.ino);
    this.totals.files--;
    if (inode.type === "file") this.totals.bytes -= inode.size;
  }

  /** For when rows have changed by another way. */
  forget(): void {
    this.folderChanges++;
    this.#absent = undefined;
    this.#inos.clear();
    this.#inodes.clear();
    this.#listings.clear();
    this.#partial.clear();
  }

  #entriesChanged(parent: number, type: InodeType, change: 1 | -1, mtime: number): void {
    this.totals.entries += change;
    this.#listings.delete(parent);
    this.#partial.delete(parent);
    this.update(parent, { mtime, nlink: this.#inode(parent).nlink + (type === "directory" ? change : 0) });
  }

  #inode(ino: number): Inode {
    return (
      this.#inodes.peek(ino) ?? this.#remember(this.#tables.get("SELECT * FROM inodes WHERE ino = ?", ino) as InodeRow)
    );
  }

  #remember(row: InodeRow): Inode {
    const inode = toInode(row);
    this.#inodes.set(inode.ino, inode);
    return inode;
  }
}

export function toInode({ ino, type, mode, mtime, size, nlink, target }: InodeRow): Inode {
  return { ino, type: TYPES[type], mode, mtime, size, nlink, target: target ?? "" };
}
