import type { Work } from "../../pacer.ts";
import {
  type Block,
  blockAt,
  type KeySpace,
  type Piece,
  type PlacedBlock,
  type Placement,
  type Places,
  type Reference,
} from "../blocks/block.ts";
import { joinPlacements } from "../blocks/placements.ts";
import type { Tables } from "./database.ts";
import { blobToHash, hashToBlob } from "./hashes.ts";
import type { Extent } from "./operations.ts";
import { type References, slicesOf } from "./references.ts";
import { boundedCache, type Inode } from "./tree.ts";

interface BlockRow {
  id: number;
  generation: number;
  name: string;
  size: number;
  offset: number;
  stored: number;
  raw: number;
  crc: number;
  codec: string;
}

interface PieceRow {
  ino: number;
  chunk: number;
  length: number;
  block: number | null;
  skip: number | null;
}

/** An object that holds live data. `live` estimates how many of its bytes are still needed. */
export interface ObjectUse {
  name: string;
  size: number;
  /** How much of `size` live chunks take, about. */
  live: number;
  /** Whether it holds any other byte. */
  hasDead: boolean;
}

const BLOCKS = `SELECT blocks.id, generation, name, size, offset, stored, raw, crc, codec
                FROM blocks CROSS JOIN objects ON objects.id = object`;
const ROWS_AHEAD = 256;
const PIECES = "SELECT ino, chunk, length, block, skip FROM extents LEFT JOIN chunks ON id = chunk";
const LIVE_PIECES = `SELECT chunks.id AS chunk, (SELECT length FROM extents WHERE chunk = chunks.id LIMIT 1) AS length, block, skip
                     FROM objects CROSS JOIN blocks ON object = objects.id CROSS JOIN chunks ON block = blocks.id`;
const IS_LIVE = "EXISTS (SELECT 1 FROM chunks WHERE block = blocks.id)";

/** Where each chunk is stored: chunk, block, object. A chunk that is still in memory has no row. */
export class Locations {
  readonly #tables: Tables;
  readonly #lineage: KeySpace[];
  readonly #references: References;
  readonly #blocks = boundedCache<number, Block>();
  readonly #pieces = boundedCache<number, Piece[]>((pieces) => pieces.length + 1);

  constructor(tables: Tables, lineage: KeySpace[], references: References) {
    this.#references = references;
    this.#tables = tables;
    this.#lineage = lineage;
  }

  /** That of the objects which this workspace writes itself. */
  get generation(): number {
    return this.#lineage.length - 1;
  }

  /** Where the objects of that generation lie. */
  keySpaceOf(generation: number): KeySpace {
    return this.#lineage[generation] as KeySpace;
  }

  /** One for each extent, but for a reference, which has one for each slice. Callers must not change the result. */
  pieces(file: Pick<Inode, "ino">): readonly Piece[] {
    return this.#pieces.peek(file.ino) ?? this.#loadPieces(file.ino);
  }

  find(chunk: number): { block: Block; skip: number } | undefined {
    const row = this.#tables.get<{ block: number; skip: number }>("SELECT block, skip FROM chunks WHERE id = ?", chunk);
    return row && { block: this.#block(row.block), skip: row.skip };
  }

  /** The pieces of one extent, if its chunk has a place. */
  piecesOf(chunk: number, length: number): Piece[] | undefined {
    const place = this.find(chunk);
    return place ? [{ chunk, length, ...place }] : this.#slices(chunk);
  }

  /** The pieces of extents that files hold, or only history. */
  hashedPieces(extents: Extent[]): (Piece & { hash?: string | undefined })[] {
    if (extents.length === 0) return [];
    const rows = this.#tables.all<{ block: number | null; skip: number; hash: Uint8Array | null }>(
      `SELECT coalesce(chunks.block, retired.block) AS block, coalesce(chunks.skip, retired.skip) AS skip,
       coalesce(chunks.hash, retired.hash) AS hash FROM json_each(?) AS wanted
       LEFT JOIN chunks ON chunks.id = wanted.value LEFT JOIN retired ON retired.id = wanted.value ORDER BY wanted.key`,
      JSON.stringify(extents.map(([chunk]) => chunk)),
    );
    return rows.flatMap(({ block, skip, hash }, index) => {
      const [chunk, length] = extents[index] as Extent;
      if (block !== null) return { chunk, length, skip, block: this.#block(block), hash: blobToHash(hash) };
      const reference = this.#references.remembered(chunk);
      if (reference) return slicesOf(reference, this.keySpaceOf(this.generation).scope);
      return { chunk, length, skip: 0, block: undefined };
    });
  }

  /** Up to `count` live blocks that were written after `block`, then as many from before it, nearest first. */
  around(block: Block, count: number): { after: Block[]; before: Block[] } {
    const query = (condition: string): Block[] =>
      this.#tables
        .all<BlockRow>(`${BLOCKS} WHERE ${IS_LIVE} AND ${condition} LIMIT ?`, block.row, count)
        .map((row) => this.#toBlock(row));
    return {
      after: query("blocks.id > ? ORDER BY blocks.id"),
      before: query("blocks.id < ? ORDER BY blocks.id DESC"),
    };
  }

  liveBlocks(): Block[] {
    return this.#tables
      .all<BlockRow>(`${BLOCKS} WHERE ${IS_LIVE} ORDER BY object, offset`)
      .map((row) => this.#toBlock(row));
  }

  /** Says where chunks lie that had no place. The object counts as needed until `floor` reaches `used`. */
  place(placement: Placement, used: number): void {
    // A writer places a commit's chunks when it makes the edit, and again when that is confirmed.
    const blocks = placement.blocks.map((block) =>
      this.#areAllPlaced(block.chunks) ? { ...block, chunks: [] } : block,
    );
    this.#record({ ...placement, blocks }, used, (chunk, block, skip, hash) =>
      this.#tables.run(
        `INSERT OR IGNORE INTO chunks SELECT ?, ?, ?, coalesce(?, (SELECT hash FROM retired WHERE id = ?))
         WHERE EXISTS (SELECT 1 FROM extents WHERE chunk = ?)`,
        ...[chunk, block, skip, hashToBlob(hash), chunk, chunk],
      ),
    );
  }

  /** Points chunks at a new copy of their bytes. */
  move(placement: Placement, used: number): void {
    this.#record(placement, used, (chunk, block, skip) => {
      this.#tables.run("UPDATE chunks SET block = ?, skip = ? WHERE id = ?", block, skip, chunk);
      this.#tables.run("UPDATE retired SET block = ?, skip = ? WHERE id = ?", block, skip, chunk);
    });
    this.#pieces.clear();
  }

  /** Where a live or retired chunk lies, as a placement of its own. */
  placementOf(chunk: number): Placement | undefined {
    const at = this.#tables.get<{ block: number; skip: number; hash: Uint8Array | null }>(
      "SELECT block, skip, hash FROM chunks WHERE id = ? UNION ALL SELECT block, skip, hash FROM retired WHERE id = ?",
      ...[chunk, chunk],
    );
    if (!at) return undefined;
    const { generation, name, size, offset, stored, raw, crc, codec } = this.#blockRow(at.block);
    const hash = blobToHash(at.hash);
    const chunks: PlacedBlock["chunks"] = [hash ? [chunk, at.skip, hash] : [chunk, at.skip]];
    return { generation, name, size, blocks: [{ offset, stored, raw, crc, codec, chunks }] };
  }

  /** Where `chunks` are, which files hold, or only history. */
  *describe(chunks: Iterable<number>): Work<Places> {
    const placements: Placement[] = [];
    const references: Reference[] = [];
    for (const chunk of new Set(chunks)) {
      const placement = this.placementOf(chunk);
      const reference = placement ? undefined : this.#references.remembered(chunk);
      if (placement) placements.push(placement);
      else if (reference) references.push(reference);
      else throw new Error(`chunk ${chunk} has no place`);
      yield;
    }
    return { placements: joinPlacements(placements), references };
  }

  /** This workspace's own objects that hold live data. */
  liveObjects(): string[] {
    return this.#tables.column(
      `SELECT name AS value FROM objects WHERE generation = ?
       AND EXISTS (SELECT 1 FROM blocks WHERE object = objects.id AND ${IS_LIVE})`,
      this.generation,
    );
  }

  /** Of this workspace's own object `name`, which holds live data. Reads the row of each of its chunks. */
  useOf(name: string): ObjectUse {
    const blocks = this.#tables.all<{ size: number; stored: number; share: number }>(
      `SELECT size, stored, total((SELECT length FROM extents WHERE chunk = chunks.id LIMIT 1)) / raw AS share
       FROM objects CROSS JOIN blocks ON object = objects.id CROSS JOIN chunks ON block = blocks.id
       WHERE generation = ? AND name = ? GROUP BY offset`,
      this.generation,
      name,
    );
    const size = blocks[0]?.size ?? 0;
    const live = blocks.reduce((bytes, { stored, share }) => bytes + stored * share, 0);
    return { name, size, live, hasDead: live < size || blocks.some(({ share }) => share < 1) };
  }

  /** The live chunks in this workspace's own object `name`. */
  piecesIn(name: string): Piece[] {
    return this.#tables
      .all<{ chunk: number; length: number; block: number; skip: number }>(
        `${LIVE_PIECES} WHERE generation = ? AND name = ? ORDER BY offset, skip`,
        this.generation,
        name,
      )
      .map((row) => ({ ...row, block: this.#block(row.block) }));
  }

  /** The live chunks in the objects of a fork's ancestors, in the order in which they were written. */
  inherited(): Piece[] {
    return this.#tables
      .all<{ chunk: number; length: number; block: number; skip: number }>(
        `${LIVE_PIECES} WHERE generation < ? ORDER BY block, skip`,
        this.generation,
      )
      .map((row) => ({ ...row, block: this.#block(row.block) }));
  }

  markUsed(names: string[], used: number): void {
    this.#tables.run(
      "UPDATE objects SET used = max(used, ?) WHERE generation = ? AND name IN (SELECT value FROM json_each(?))",
      ...[used, this.generation, JSON.stringify(names)],
    );
  }

  /** This workspace's own objects that a revision at or above `floor` may need. */
  neededAbove(floor: number): string[] {
    return this.#tables.column(
      "SELECT name AS value FROM objects WHERE generation = ? AND used > ?",
      this.generation,
      floor,
    );
  }

  /** Drops the rows of dead blocks, and of objects that no revision at or above `floor` needs. */
  prune(floor: number): void {
    this.#tables.run(`DELETE FROM blocks WHERE NOT ${IS_LIVE} AND id NOT IN (SELECT block FROM retired)`);
    this.#tables.run(
      "DELETE FROM objects WHERE used <= ? AND NOT EXISTS (SELECT 1 FROM blocks WHERE object = objects.id)",
      floor,
    );
    this.#blocks.clear();
  }

  /** For a fork: an ancestor's seqs mean nothing in its log. */
  resetUse(): void {
    this.#tables.run("UPDATE objects SET used = 0");
  }

  /**
   * For a copy's image, once no chunk lies in an ancestor's object: its own become generation 0. Nothing else may be asked
   * afterwards. `growthOf` says how far an object's blocks have moved in it.
   */
  standAlone(growthOf: (name: string) => number): void {
    const tables = this.#tables;
    tables.run("DELETE FROM blocks WHERE object IN (SELECT id FROM objects WHERE generation < ?)", this.generation);
    tables.run("DELETE FROM objects WHERE generation < ?", this.generation);
    tables.run("UPDATE objects SET generation = 0");
    for (const { id, name } of tables.all<{ id: number; name: string }>("SELECT id, name FROM objects")) {
      const growth = growthOf(name);
      if (growth === 0) continue;
      tables.run("UPDATE objects SET size = size + ? WHERE id = ?", growth, id);
      // In two steps, since no two blocks may have one offset at any moment.
      tables.run("UPDATE blocks SET offset = -(offset + ?) WHERE object = ?", growth, id);
      tables.run("UPDATE blocks SET offset = -offset WHERE object = ?", id);
    }
  }

  forgetFile(ino: number): void {
    this.#pieces.delete(ino);
  }

  forgetAll(): void {
    this.#pieces.clear();
    this.#blocks.clear();
  }

  #loadPieces(ino: number): Piece[] {
    const pieces = this.#tables
      .all<PieceRow>(`${PIECES} WHERE ino = ? ORDER BY position`, ino)
      .flatMap((row) => this.#toPieces(row));
    if (!pieces.every((piece) => piece.block)) return pieces;
    this.#pieces.set(ino, pieces);
    if (this.#pieces.has(ino - 1) && !this.#pieces.has(ino + 1)) this.#loadAhead(ino);
    return pieces;
  }

  /** Files that are read in the order in which they were made are likely to go on so. */
  #loadAhead(after: number): void {
    const rows = this.#tables.all<PieceRow>(
      `${PIECES} WHERE ino > ? ORDER BY ino, position LIMIT ?`,
      after,
      ROWS_AHEAD,
    );
    const files = Map.groupBy(rows, (row) => row.ino);
    // The limit may have cut the last one short.
    files.delete(rows.at(-1)?.ino ?? 0);
    for (const [ino, extents] of files) {
      const pieces = extents.flatMap((row) => this.#toPieces(row));
      if (pieces.every((piece) => piece.block)) this.#pieces.set(ino, pieces);
    }
  }

  #toPieces({ chunk, length, block, skip }: PieceRow): Piece | Piece[] {
    if (block !== null) return { chunk, length, skip: skip ?? 0, block: this.#block(block) };
    return this.#slices(chunk) ?? { chunk, length, skip: 0, block: undefined };
  }

  #slices(chunk: number): Piece[] | undefined {
    const reference = this.#references.of(chunk);
    return reference && slicesOf(reference, this.keySpaceOf(this.generation).scope);
  }

  /** In one query. False for a few, which are as quickly placed again. */
  #areAllPlaced(chunks: PlacedBlock["chunks"]): boolean {
    if (chunks.length < 4) return false;
    const query = "SELECT 1 FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE chunks.id = value) LIMIT 1";
    return !this.#tables.get(query, JSON.stringify(chunks.map(([chunk]) => chunk)));
  }

  #record(
    placement: Placement,
    used: number,
    point: (chunk: number, block: number, skip: number, hash?: string) => void,
  ): void {
    if (!this.#lineage[placement.generation]) throw new Error(`'${placement.name}' belongs to no known ancestor`);
    const [object] = this.#tables.column<number>(
      `INSERT INTO objects (generation, name, size, used) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET used = max(used, excluded.used) RETURNING id AS value`,
      ...[placement.generation, placement.name, placement.size, used],
    ) as [number];
    for (const { offset, stored, raw, crc, codec, chunks } of placement.blocks) {
      const [block] = this.#tables.column<number>(
        `INSERT INTO blocks (object, offset, stored, raw, crc, codec) VALUES (?, ?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET crc = crc RETURNING id AS value`,
        ...[object, offset, stored, raw, crc, codec],
      ) as [number];
      for (const [chunk, skip, hash] of chunks) point(chunk, block, skip, hash);
    }
  }

  #block(id: number): Block {
    let block = this.#blocks.get(id);
    if (!block) {
      block = this.#toBlock(this.#blockRow(id));
      this.#blocks.set(id, block);
    }
    return block;
  }

  #blockRow(id: number): BlockRow {
    return this.#tables.get(`${BLOCKS} WHERE blocks.id = ?`, id) as BlockRow;
  }

  #toBlock(row: BlockRow): Block {
    return blockAt(this.#lineage[row.generation] as KeySpace, row.name, row, row.id);
  }
}
