import { type Database, openDatabase, type SqlValue } from "../../sqlite.ts";

/** What an idle home's own `size` file says. */
export interface Idle {
  bytes: number;
  usedAt: number;
}

export interface IdleHome extends Idle {
  name: string;
}

/** `bytes` is null unless a home is known to be idle. `seenAt` is when it was last found in use, or 0 if it is new here. */
const SCHEMA = `
  CREATE TABLE homes (name TEXT PRIMARY KEY, bytes INTEGER, usedAt REAL, seenAt REAL NOT NULL) WITHOUT ROWID;
  CREATE INDEX idle ON homes (usedAt, name) WHERE bytes IS NOT NULL;
  CREATE INDEX busy ON homes (seenAt) WHERE bytes IS NULL;
  CREATE TABLE root (bytes INTEGER, stamp TEXT, listedAt REAL);
  INSERT INTO root VALUES (0, '', 0);
  CREATE TRIGGER changed AFTER UPDATE ON homes BEGIN
    UPDATE root SET bytes = bytes + ifnull(new.bytes, 0) - ifnull(old.bytes, 0);
  END;
  CREATE TRIGGER removed AFTER DELETE ON homes BEGIN
    UPDATE root SET bytes = bytes - ifnull(old.bytes, 0);
  END;
  PRAGMA user_version = 1;`;

const BUSY_MS = 200;
/** A folder's stamp can miss a stranger's change within one tick of the clock. */
const LISTING_LASTS_MS = 600_000;

/** Which homes a root has, and what the idle ones take. The homes themselves are the truth, so it can be made again. */
export class HomeIndex {
  readonly #db: Database;

  constructor(path: string) {
    this.#db = openDatabase(path);
    try {
      this.#db.exec(`PRAGMA busy_timeout = ${BUSY_MS}; PRAGMA synchronous = OFF`);
      const isNew = (): boolean => this.#all<{ user_version: number }>("PRAGMA user_version")[0]?.user_version === 0;
      if (isNew()) this.#atomically(() => isNew() && this.#db.exec(SCHEMA));
    } catch (error) {
      this.close();
      throw error;
    }
  }

  get idleBytes(): number {
    return this.#root().bytes;
  }

  /** Lists the root again if its stamp has moved by another hand than `change`. */
  follow(stampOf: () => string, list: () => string[]): void {
    const { stamp, listedAt } = this.#root();
    if (stamp === stampOf() && Math.abs(Date.now() - listedAt) < LISTING_LASTS_MS) return;
    this.#atomically(() => {
      this.#all("UPDATE root SET stamp = ?, listedAt = ?", stampOf(), Date.now());
      const names = JSON.stringify(list());
      this.#all("DELETE FROM homes WHERE name NOT IN (SELECT value FROM json_each(?))", names);
      this.#all("INSERT OR IGNORE INTO homes SELECT value, NULL, NULL, 0 FROM json_each(?)", names);
    });
  }

  /** Runs `act`, which makes or removes the home `name`, so that the root need not be listed for that. */
  change(name: string, stampOf: () => string, act: () => "made" | "removed"): void {
    this.#atomically(() => {
      const before = stampOf();
      if (act() === "removed") this.#all("DELETE FROM homes WHERE name = ?", name);
      else this.#all("INSERT OR IGNORE INTO homes VALUES (?, NULL, NULL, 0)", name);
      this.#all("UPDATE root SET stamp = ? WHERE stamp = ?", stampOf(), before);
    });
  }

  names(prefix: string): string[] {
    return this.#names("SELECT name FROM homes WHERE name >= ? AND name < ?", prefix, `${prefix}~`);
  }

  /** Without `idle`, it is in use. */
  note(name: string, idle?: Idle): void {
    const values = [idle?.bytes ?? null, idle?.usedAt ?? null, Date.now(), name];
    this.#all("UPDATE homes SET bytes = ?, usedAt = ?, seenAt = ? WHERE name = ?", ...values);
  }

  /** Those that are new, and `most` of those in use, whose servers may have died. */
  doubtful(most: number): string[] {
    return [
      ...this.#names("SELECT name FROM homes WHERE bytes IS NULL AND seenAt = 0"),
      ...this.#names("SELECT name FROM homes WHERE bytes IS NULL AND seenAt > 0 ORDER BY seenAt LIMIT ?", most),
    ];
  }

  /** The idle home that was used longest ago, or next after `last`. */
  oldest(last?: IdleHome): IdleHome | undefined {
    return this.#all<IdleHome>(
      `SELECT name, bytes, usedAt FROM homes WHERE bytes IS NOT NULL AND (usedAt, name) > (?, ?)
       ORDER BY usedAt, name LIMIT 1`,
      last?.usedAt ?? -1,
      last?.name ?? "",
    )[0];
  }

  close(): void {
    this.#db.close();
  }

  #root(): { bytes: number; stamp: string; listedAt: number } {
    return this.#all("SELECT * FROM root")[0] as { bytes: number; stamp: string; listedAt: number };
  }

  #names(sql: string, ...values: SqlValue[]): string[] {
    return this.#all<{ name: string }>(sql, ...values).map(({ name }) => name);
  }

  #all<Row>(sql: string, ...values: SqlValue[]): Row[] {
    const statement = this.#db.prepare<Row>(sql);
    try {
      return statement.all(...values);
    } finally {
      statement.finalize?.();
    }
  }

  /** After a failure the caller closes the index, which rolls back. */
  #atomically(work: () => unknown): void {
    this.#db.exec("BEGIN IMMEDIATE");
    work();
    this.#db.exec("COMMIT");
  }
}
