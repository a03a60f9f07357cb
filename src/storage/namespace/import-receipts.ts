import type { Tables } from "./database.ts";

/** Says that a file, for as long as it has this mtime, may still be what an import made of some object. */
export type Receipt = [ino: number, mtime: number, receipt: string];

/** What lets a repeated import skip an object. A receipt is a hash of both sides, so an old one matches nothing. */
export class ImportReceipts {
  readonly #tables: Tables;

  constructor(tables: Tables) {
    this.#tables = tables;
  }

  of(ino: number): string | undefined {
    return this.#tables.column<string>("SELECT receipt AS value FROM imports WHERE ino = ?", ino)[0];
  }

  add(receipts: Receipt[]): void {
    for (const receipt of receipts) this.#tables.run("INSERT OR REPLACE INTO imports VALUES (?, ?, ?)", ...receipt);
  }

  /** Drops those of files that have been written or removed. */
  prune(): void {
    this.#tables.run(
      "DELETE FROM imports WHERE NOT EXISTS (SELECT 1 FROM inodes WHERE ino = imports.ino AND mtime = imports.mtime)",
    );
  }
}
