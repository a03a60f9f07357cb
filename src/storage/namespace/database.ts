import { type Database, imageOf, openDatabase, openImage, type SqlValue, type Statement } from "../../sqlite.ts";

/** Part of the stored format: docs/design/format.md describes each table. These are format 1's. */
const SCHEMA = `
  CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE inodes (ino INTEGER PRIMARY KEY, type INTEGER, mode INTEGER, mtime INTEGER, size INTEGER,
                       nlink INTEGER, target TEXT);
  CREATE TABLE entries (parent INTEGER, name TEXT, ino INTEGER, PRIMARY KEY (parent, name)) WITHOUT ROWID;
  CREATE TABLE extents (ino INTEGER, position INTEGER, chunk INTEGER, length INTEGER,
                        PRIMARY KEY (ino, position)) WITHOUT ROWID;
  CREATE INDEX extents_by_chunk ON extents (chunk);
  CREATE TABLE chunks (id INTEGER PRIMARY KEY, block INTEGER, skip INTEGER);
  CREATE INDEX chunks_by_block ON chunks (block);
  CREATE TABLE blocks (id INTEGER PRIMARY KEY, object INTEGER, offset INTEGER, stored INTEGER, raw INTEGER,
                       crc INTEGER, UNIQUE (object, offset));
  CREATE TABLE objects (id INTEGER PRIMARY KEY, generation INTEGER, name TEXT, size INTEGER, used INTEGER,
                        UNIQUE (generation, name));
  CREATE TABLE commits (revision INTEGER PRIMARY KEY, time INTEGER);
  CREATE TABLE fences (seq INTEGER PRIMARY KEY);
  CREATE TABLE snapshots (name TEXT PRIMARY KEY, revision INTEGER, time INTEGER, checkpoint TEXT,
                          crc INTEGER) WITHOUT ROWID;
`;

/** What format 2 adds. An image of format 1 gets it in memory, when it is opened. */
const ADDITIONS = `
  ALTER TABLE chunks ADD COLUMN hash BLOB;
  CREATE INDEX chunks_by_hash ON chunks (substr(hash, 1, 4)) WHERE hash IS NOT NULL;
  ALTER TABLE blocks ADD COLUMN codec TEXT;
  UPDATE blocks SET codec = iif(stored < raw, 'zstd', 'raw');
  CREATE TABLE retired (id INTEGER PRIMARY KEY, block INTEGER, skip INTEGER, length INTEGER, hash BLOB, died INTEGER);
  CREATE INDEX retired_by_hash ON retired (substr(hash, 1, 4));
  CREATE INDEX retired_by_death ON retired (died);
  CREATE TABLE damaged (key TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TABLE refs (chunk INTEGER PRIMARY KEY, key TEXT, size INTEGER, etag TEXT, born INTEGER, died INTEGER);
  CREATE INDEX refs_by_death ON refs (died) WHERE died IS NOT NULL;
  CREATE TABLE imports (ino INTEGER PRIMARY KEY, mtime INTEGER, receipt TEXT);
  CREATE TABLE merges (source TEXT PRIMARY KEY, prefix TEXT, marker TEXT, revision INTEGER) WITHOUT ROWID;
  CREATE TABLE bases (source TEXT, path TEXT, type TEXT, mode INTEGER, mtime INTEGER, target TEXT, ino INTEGER,
                      PRIMARY KEY (source, path)) WITHOUT ROWID;
`;

/** An image may lack these. */
const OPTIONAL = `
  CREATE TABLE IF NOT EXISTS filters (revision INTEGER PRIMARY KEY, time INTEGER, bits BLOB);
  CREATE TABLE IF NOT EXISTS tags (revision INTEGER PRIMARY KEY, digests TEXT, plain INTEGER);
  CREATE TABLE IF NOT EXISTS stamps (ino INTEGER PRIMARY KEY, at INTEGER, seen INTEGER, declined INTEGER);
  CREATE TABLE IF NOT EXISTS undo_entries (parent INTEGER, name TEXT, revision INTEGER, ino INTEGER, path TEXT,
    PRIMARY KEY (parent, name, revision)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS undo_entries_by_revision ON undo_entries (revision);
  CREATE TABLE IF NOT EXISTS undo_inodes (ino INTEGER, revision INTEGER, type INTEGER, mode INTEGER, mtime INTEGER,
    size INTEGER, nlink INTEGER, target TEXT, extents TEXT, path TEXT, PRIMARY KEY (ino, revision)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS undo_inodes_by_revision ON undo_inodes (revision);
  CREATE TABLE IF NOT EXISTS undo_bases (source TEXT, path TEXT, revision INTEGER, value TEXT,
    PRIMARY KEY (source, path, revision)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS undo_bases_by_revision ON undo_bases (revision);
  CREATE TABLE IF NOT EXISTS undo_sizes (revision INTEGER PRIMARY KEY, size INTEGER);
`;

// secure_delete keeps deleted names out of the images that go to the store.
// `died` is 0 until the commit that let go of the chunk has its number.
const SESSION = `
  PRAGMA temp_store = MEMORY;
  PRAGMA journal_mode = MEMORY;
  PRAGMA secure_delete = ON;
  PRAGMA trusted_schema = OFF;
  ${OPTIONAL}
  CREATE TEMP TABLE subtree (id INTEGER PRIMARY KEY, parent INTEGER, name TEXT, ino INTEGER);
  CREATE INDEX temp.subtree_by_ino ON subtree (ino);
  CREATE TEMP TRIGGER forget_chunk AFTER DELETE ON main.extents
    WHEN NOT EXISTS (SELECT 1 FROM extents WHERE chunk = old.chunk)
    BEGIN
      INSERT INTO retired SELECT id, block, skip, old.length, hash, 0 FROM chunks WHERE id = old.chunk;
      DELETE FROM chunks WHERE id = old.chunk;
      UPDATE refs SET died = 0 WHERE chunk = old.chunk;
    END;
  CREATE TEMP TRIGGER revive_chunk AFTER INSERT ON main.chunks BEGIN DELETE FROM retired WHERE id = new.id; END;
`;

/** A private database in memory, with its statements prepared on first use. */
export class Tables {
  #db: Database;
  #statements = new Map<string, Statement<unknown> & { finalize?(): void }>();
  #swaps = 0;

  constructor(image?: Uint8Array) {
    this.#db = image ? openImage(image) : openDatabase(":memory:");
    try {
      if (!image) this.#db.exec(SCHEMA);
      if (!this.get("SELECT 1 FROM sqlite_schema WHERE name = 'retired'")) this.#db.exec(ADDITIONS);
      this.#db.exec(SESSION);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Returns how many rows it changed. */
  run(sql: string, ...values: SqlValue[]): number {
    return this.#statement(sql).run(...values).changes;
  }

  get<Row>(sql: string, ...values: SqlValue[]): Row | undefined {
    return (this.#statement(sql).get(...values) ?? undefined) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SqlValue[]): Row[] {
    return this.#statement(sql).all(...values) as Row[];
  }

  /** The values of a query's one column, which is named `value`. */
  column<Value>(sql: string, ...values: SqlValue[]): Value[] {
    return this.all<{ value: Value }>(sql, ...values).map((row) => row.value);
  }

  readMeta<Value>(name: string): Value | undefined {
    const row = this.get<{ value: string }>("SELECT value FROM meta WHERE name = ?", name);
    return row && JSON.parse(row.value);
  }

  writeMeta(name: string, value: unknown): void {
    this.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", name, JSON.stringify(value));
  }

  transaction<T>(work: () => T): T {
    this.run("SAVEPOINT work");
    try {
      return work();
    } catch (error) {
      this.run("ROLLBACK TO work");
      throw error;
    } finally {
      this.run("RELEASE work");
    }
  }

  /** Gives back the room of deleted rows, once that is most of the database. To `erase`, it rewrites every page. */
  shrink(erase = false): void {
    const pages = this.get<{ page_count: number }>("PRAGMA page_count")?.page_count ?? 0;
    const free = this.get<{ freelist_count: number }>("PRAGMA freelist_count")?.freelist_count ?? 0;
    if (erase || free > pages / 2) this.#db.exec("VACUUM");
  }

  /** While this stays the same, so does every row. */
  get version(): string {
    return `${this.#swaps}.${this.column<number>("SELECT total_changes() AS value")}`;
  }

  /** Each takes the other's rows, at no cost. */
  swapWith(other: Tables): void {
    [this.#db, other.#db] = [other.#db, this.#db];
    [this.#statements, other.#statements] = [other.#statements, this.#statements];
    this.#swaps++;
    other.#swaps++;
  }

  image(): Uint8Array {
    return imageOf(this.#db);
  }

  close(): void {
    for (const statement of this.#statements.values()) statement.finalize?.();
    this.#statements.clear();
    this.#db.close();
  }

  #statement(sql: string): Statement<unknown> {
    let statement = this.#statements.get(sql);
    if (!statement) {
      // SQLite compiles a statement anew for each value of a bare parameter that might sway its plan. A plus hides it.
      statement = this.#db.prepare(sql.replaceAll("?", "+?"));
      this.#statements.set(sql, statement);
    }
    return statement;
  }
}
