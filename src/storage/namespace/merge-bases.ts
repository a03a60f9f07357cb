import type { Tables } from "./database.ts";
import type { BaseEntry, BaseOperation, MergeSource } from "./operations.ts";
import type { Tree } from "./tree.ts";

interface Row extends Required<Omit<BaseEntry, "extents" | "declined">> {
  declined: number | null;
  ino: number;
}

/**
 * For each workspace that has been merged into this one, what it held then, at the paths that the merges brought. A
 * file's extents stand under an ino that has no inode, so they keep their chunks as any file's do, and count against no
 * quota.
 */
export class MergeBases {
  readonly #tables: Tables;
  readonly #tree: Tree;

  constructor(tables: Tables, tree: Tree) {
    this.#tables = tables;
    this.#tree = tree;
  }

  get isEmpty(): boolean {
    return !this.#tables.get("SELECT 1 FROM bases LIMIT 1");
  }

  /** By workspace id. */
  sources(): Map<string, MergeSource> {
    const rows = this.#tables.all<MergeSource & { source: string }>("SELECT * FROM merges");
    return new Map(rows.map(({ source, ...rest }) => [source, rest]));
  }

  paths(source: string): string[] {
    return this.#tables.column("SELECT path AS value FROM bases WHERE source = ?", source);
  }

  entry(source: string, path: string): BaseEntry | undefined {
    const row = this.#tables.get<Row>(
      `SELECT type, mode, mtime, target, ino, coalesce(at, 1) AS at, coalesce(seen, 0) AS seen, declined
       FROM bases LEFT JOIN stamps USING (ino) WHERE source = ? AND path = ?`,
      ...[source, path],
    );
    if (!row) return undefined;
    const { ino, declined, ...entry } = row;
    return {
      ...entry,
      ...(declined && { declined: true }),
      extents: entry.type === "file" ? this.#tree.extents({ ino }) : [],
    };
  }

  apply(operation: Exclude<BaseOperation, { op: "undone" }>): void {
    const tables = this.#tables;
    const { source, path } = operation;
    if (operation.op === "merged") {
      const { from } = operation;
      if (!from) this.remove(source);
      else
        tables.run(
          "INSERT OR REPLACE INTO merges VALUES (?, ?, ?, ?)",
          source,
          from.prefix,
          from.marker,
          from.revision,
        );
      return;
    }
    this.#drop(tables.column("DELETE FROM bases WHERE source = ? AND path = ? RETURNING ino AS value", source, path));
    const { type, mode = 0, mtime = 0, target = "", extents = [], at, seen = 0 } = operation;
    if (!type) return;
    const ino = this.#tree.totals.nextIno++;
    tables.run("INSERT INTO bases VALUES (?, ?, ?, ?, ?, ?, ?)", source, path, type, mode, mtime, target, ino);
    if (at !== undefined)
      tables.run("INSERT INTO stamps VALUES (?, ?, ?, ?)", ino, at, seen, Number(operation.declined === true));
    this.#tree.addExtents(ino, 0, extents);
  }

  remove(source: string): void {
    this.#drop(this.#tables.column("DELETE FROM bases WHERE source = ? RETURNING ino AS value", source));
    this.#tables.run("DELETE FROM merges WHERE source = ?", source);
  }

  clear(): void {
    for (const source of this.sources().keys()) this.remove(source);
  }

  #drop(inos: number[]): void {
    for (const ino of inos) {
      this.#tables.run("DELETE FROM extents WHERE ino = ?", ino);
      this.#tables.run("DELETE FROM stamps WHERE ino = ?", ino);
    }
  }
}
