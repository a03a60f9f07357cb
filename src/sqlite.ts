import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export type SqlValue = string | number | Uint8Array | null;

export interface Statement<Row> {
  run(...values: SqlValue[]): { changes: number };
  /** A missing row is `null` on Bun and `undefined` on Node. */
  get(...values: SqlValue[]): Row | null | undefined;
  all(...values: SqlValue[]): Row[];
}

/** What `bun:sqlite` and `node:sqlite` have in common. */
export interface Database {
  exec(sql: string): void;
  prepare<Row>(sql: string): Statement<Row> & { finalize?(): void };
  close(): void;
  serialize?(): Uint8Array;
  deserialize?(image: Uint8Array): void;
}

interface BunSqlite {
  Database: { new (path: string): Database; deserialize(image: Uint8Array): Database };
}

// Looked up at run time: a static import of either driver would crash the other runtime, and trip bundlers.
const bun = process.getBuiltinModule("bun:sqlite") as BunSqlite | undefined;

export function openDatabase(path: string): Database {
  if (bun) return new bun.Database(path);
  return new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path) as Database;
}

const SQLITE_BUSY = 5;
const SQLITE_FULL = 13;

/** Whether another connection holds the lock. Node calls SQLite's result code `errcode`, and Bun `errno`. */
export function isBusy(error: unknown): boolean {
  const { errcode, errno } = error as { errcode?: number; errno?: number };
  return ((errcode ?? errno ?? 0) & 0xff) === SQLITE_BUSY;
}

export function isSqliteError(error: unknown): boolean {
  const { code, name } = Object(error) as { code?: unknown; name?: unknown };
  return code === "ERR_SQLITE_ERROR" || name === "SQLiteError";
}

export function isSqliteFull(error: unknown): boolean {
  const { errcode, errno } = Object(error) as { errcode?: number; errno?: number };
  return isSqliteError(error) && (errcode ?? errno) === SQLITE_FULL;
}

/** A private database in memory that starts as a copy of `image`. */
export function openImage(image: Uint8Array): Database {
  if (bun) return bun.Database.deserialize(image);
  const db = openDatabase(":memory:");
  if (db.deserialize) db.deserialize(image);
  else throughFile((path) => copyIn(db, path, image));
  return db;
}

export function imageOf(db: Database): Uint8Array {
  if (db.serialize) return db.serialize();
  return throughFile((path) => {
    db.prepare("VACUUM INTO ?").run(path);
    return readFileSync(path);
  });
}

/** Node 22 can move a database into and out of memory only by way of a file. */
function throughFile<T>(work: (path: string) => T): T {
  const folder = mkdtempSync(join(tmpdir(), "s3cfs-"));
  try {
    return work(join(folder, "image"));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function copyIn(db: Database, path: string, image: Uint8Array): void {
  writeFileSync(path, image);
  db.prepare("ATTACH ? AS image").run(path);
  const parts = db.prepare<{ type: string; name: string; sql: string }>(
    "SELECT type, name, sql FROM image.sqlite_schema WHERE sql IS NOT NULL ORDER BY type DESC",
  );
  for (const { type, name, sql } of parts.all()) {
    db.prepare(sql).run();
    const table = `"${name.replaceAll('"', '""')}"`;
    if (type === "table") db.exec(`INSERT INTO main.${table} SELECT * FROM image.${table}`);
  }
  db.exec("DETACH image");
}
