import { MiB } from "../../limits.ts";
import type { Piece, Reference } from "../blocks/block.ts";
import type { Tables } from "./database.ts";

const SLICE_BYTES = MiB;
/** A larger object has larger slices, so that its list of them stays short. */
const MOST_SLICES = 2 ** 16;
const COLUMNS = "SELECT chunk, key, size, etag FROM refs";

/** The chunks that are plain objects of the store. One that no file holds is remembered while history may have it. */
export class References {
  readonly #tables: Tables;
  readonly #isFork: boolean;

  constructor(tables: Tables, isFork: boolean) {
    this.#isFork = isFork;
    this.#tables = tables;
  }

  /** Undefined unless a file holds it. */
  of(chunk: number): Reference | undefined {
    const row = this.#tables.get<Reference>(`${COLUMNS} WHERE chunk = ? AND died IS NULL`, chunk);
    return row && { ...row };
  }

  /** Also one that only history has. */
  remembered(chunk: number): Reference | undefined {
    const row = this.#tables.get<Reference>(`${COLUMNS} WHERE chunk = ?`, chunk);
    return row && { ...row };
  }

  /** The chunk of a file that is a reference. Such a file has no other. */
  ofFile(ino: number): number | undefined {
    const query = "SELECT chunk AS value FROM extents CROSS JOIN refs USING (chunk) WHERE ino = ? AND position = 0";
    return this.#tables.column<number>(query, ino)[0];
  }

  live(): Reference[] {
    return this.#tables.all(`${COLUMNS} WHERE died IS NULL`);
  }

  /** Those of the live ones that a file holds, and not a merge's base alone. */
  inFiles(): Reference[] {
    return this.#tables.all(`${COLUMNS} WHERE chunk IN (SELECT chunk FROM extents CROSS JOIN inodes USING (ino))`);
  }

  /** Of the present, of kept history and of snapshots. */
  keys(): string[] {
    return this.#tables.column("SELECT key AS value FROM refs");
  }

  /** Has no effect on one whose chunk no file holds. */
  place(references: Reference[], seq: number): void {
    const chunks = JSON.stringify(references.map(({ chunk }) => chunk));
    // A writer places a commit's references when it makes the edit, and again when that is confirmed.
    const unplaced = this.#tables.column<number>(
      `SELECT json_each.key AS value FROM json_each(?)
       WHERE NOT EXISTS (SELECT 1 FROM refs WHERE chunk = json_each.value AND died IS NULL)
       AND EXISTS (SELECT 1 FROM extents WHERE chunk = json_each.value)`,
      chunks,
    );
    for (const index of unplaced) {
      const { chunk, key, size, etag } = references[index] as Reference;
      this.#tables.run(
        "INSERT INTO refs VALUES (?, ?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE SET died = NULL",
        ...[chunk, key, size, etag, seq],
      );
    }
  }

  /** Notes that revision `seq` is the first without those that have been let go of. */
  date(seq: number): void {
    this.#tables.run("UPDATE refs SET died = ? WHERE died = 0", seq);
  }

  /** Forgets those that neither a revision from `horizon` on nor a snapshot has. What a fork began with stays. */
  expire(horizon: number): void {
    this.#tables.run(
      `DELETE FROM refs WHERE died BETWEEN 1 AND ? AND born >= ?
       AND NOT EXISTS (SELECT 1 FROM snapshots WHERE revision >= born AND revision < died)`,
      ...[horizon, this.#isFork ? 1 : 0],
    );
  }

  /** For a fork: an ancestor's seqs mean nothing in its log. */
  resetHistory(): void {
    this.forgetUnheld();
    this.#tables.run("UPDATE refs SET born = 0");
  }

  forgetUnheld(): void {
    this.#tables.run("DELETE FROM refs WHERE died IS NOT NULL");
  }
}

/** A referenced object as the slices in which it is fetched, and cached under `scope`. */
export function slicesOf(reference: Reference, scope: string): Piece[] {
  const { chunk, key, size, etag } = reference;
  const sliceBytes = SLICE_BYTES * Math.ceil(size / (SLICE_BYTES * MOST_SLICES));
  return Array.from({ length: Math.ceil(size / sliceBytes) }, (_, index): Piece => {
    const offset = index * sliceBytes;
    const length = Math.min(sliceBytes, size - offset);
    const id = `${scope}/${JSON.stringify([key, etag])}@${offset}+${length}`;
    const block = { key, scope, id, row: chunk, offset, stored: length, raw: length, crc: 0, codec: "raw", reference };
    return { chunk, length, skip: 0, block };
  });
}
