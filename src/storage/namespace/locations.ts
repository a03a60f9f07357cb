import { type Block, blockAt, type KeySpace, type Piece, type PlacedBlock, type Placement } from "../blocks/block.ts";
import type { Tables } from "./database.ts";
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

const BLOCKS = `SELECT blocks.id, generation, name, size, offset, stored, raw, crc
                FROM blocks CROSS JOIN objects ON objects.id = object`;
const ROWS_AHEAD = 256;
const PIECES = "SELECT ino, chunk, length, block, skip FROM extents LEFT JOIN chunks ON id = chunk";
const IS_LIVE = "EXISTS (SELECT 1 FROM chunks WHERE block = blocks.id)";

/** Where each chunk is stored: chunk, block, object. A chunk that is still in memory has no row. */
export class Locations {
  readonly #tables: Tables;
  readonly #lineage: KeySpace[];
  readonly #blocks = boundedCache<number, Block>();
  readonly #pieces = boundedCache<number, Piece[]>((pieces) => pieces.length + 1);

  constructor(tables: Tables, lineage: KeySpace[]) {
    this.#tables = tables;
    this.#lineage = lineage;
  }

  /** That of the objects which this workspace writes itself. */
  get generation(): number {
    return this.#lineage.length - 1;
  }

  /** Callers must not change the result. */
  pieces(file: Pick<Inode, "ino">): readonly Piece[] {
    return this.#pieces.peek(file.ino) ?? this.#loadPieces(file.ino);
  }

  find(chunk: number): { block: Block; skip: number } | undefined {
    const row = this.#tables.get<{ block: number; skip: number }>("SELECT block, skip FROM chunks WHERE id = ?", chunk);
    return row && { block: this.#block(row.block), skip: row.skip };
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
    this.#record({ ...placement, blocks }, used, (chunk, block, skip) =>
      this.#tables.run(
        "INSERT OR IGNORE INTO chunks SELECT ?, ?, ? WHERE EXISTS (SELECT 1 FROM extents WHERE chunk = ?)",
        ...[chunk, block, skip, chunk],
      ),
    );
  }

  /** Points chunks at a new copy of their bytes. */
  move(placement: Placement, used: number): void {
    this.#record(placement, used, (chunk, block, skip) =>
      this.#tables.run("UPDATE chunks SET block = ?, skip = ? WHERE id = ?", block, skip, chunk),
    );
    this.#pieces.clear();
  }

  /** Where `chunks` lie, in the form that `place` takes. */
  describe(chunks: Iterable<number>): Placement[] {
    const placements = new Map<string, Placement>();
    const blocks = new Map<number, PlacedBlock>();
    for (const chunk of [...new Set(chunks)].sort((a, b) => a - b)) {
      const at = this.#tables.get<{ block: number; skip: number }>(
        "SELECT block, skip FROM chunks WHERE id = ?",
        chunk,
      );
      if (!at) throw new Error(`chunk ${chunk} has no place`);
      let block = blocks.get(at.block);
      if (!block) {
        const { generation, name, size, offset, stored, raw, crc } = this.#blockRow(at.block);
        block = { offset, stored, raw, crc, chunks: [] };
        blocks.set(at.block, block);
        const placement = placements.get(`${generation}/${name}`) ?? { generation, name, size, blocks: [] };
        placements.set(`${generation}/${name}`, placement);
        placement.blocks.push(block);
      }
      block.chunks.push([chunk, at.skip]);
    }
    return [...placements.values()];
  }

  /** Those parts of `placements` whose chunks have no place. */
  unplaced(placements: Placement[]): Placement[] {
    return placements.flatMap((placement) => {
      const blocks = placement.blocks
        .map((block) => ({ ...block, chunks: block.chunks.filter(([chunk]) => !this.find(chunk)) }))
        .filter(({ chunks }) => chunks.length > 0);
      return blocks.length > 0 ? { ...placement, blocks } : [];
    });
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
        `SELECT chunks.id AS chunk, (SELECT length FROM extents WHERE chunk = chunks.id LIMIT 1) AS length, block, skip
         FROM objects CROSS JOIN blocks ON object = objects.id CROSS JOIN chunks ON block = blocks.id
         WHERE generation = ? AND name = ? ORDER BY offset, skip`,
        this.generation,
        name,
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
    this.#tables.run(`DELETE FROM blocks WHERE NOT ${IS_LIVE}`);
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

  /** For a copy, which then moves every chunk. */
  forgetObjects(): void {
    this.#tables.run("DELETE FROM blocks");
    this.#tables.run("DELETE FROM objects");
    this.#tables.run("UPDATE chunks SET block = NULL");
    this.forgetAll();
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
      .map((row) => this.#toPiece(row));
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
      const pieces = extents.map((row) => this.#toPiece(row));
      if (pieces.every((piece) => piece.block)) this.#pieces.set(ino, pieces);
    }
  }

  #toPiece({ chunk, length, block, skip }: PieceRow): Piece {
    return { chunk, length, skip: skip ?? 0, block: block === null ? undefined : this.#block(block) };
  }

  /** One query where the chunks' numbers are consecutive, as those of a block of small files are. Otherwise false. */
  #areAllPlaced(chunks: PlacedBlock["chunks"]): boolean {
    const first = chunks[0]?.[0] ?? 0;
    if (chunks.length < 4 || !chunks.every(([chunk], index) => chunk === first + index)) return false;
    const query = "SELECT count(*) AS value FROM chunks WHERE id BETWEEN ? AND ?";
    return this.#tables.column(query, first, first + chunks.length - 1)[0] === chunks.length;
  }

  #record(placement: Placement, used: number, point: (chunk: number, block: number, skip: number) => void): void {
    if (!this.#lineage[placement.generation]) throw new Error(`'${placement.name}' belongs to no known ancestor`);
    const [object] = this.#tables.column<number>(
      `INSERT INTO objects (generation, name, size, used) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET used = max(used, excluded.used) RETURNING id AS value`,
      ...[placement.generation, placement.name, placement.size, used],
    ) as [number];
    for (const { offset, stored, raw, crc, chunks } of placement.blocks) {
      const [block] = this.#tables.column<number>(
        `INSERT INTO blocks (object, offset, stored, raw, crc) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET crc = crc RETURNING id AS value`,
        ...[object, offset, stored, raw, crc],
      ) as [number];
      for (const [chunk, skip] of chunks) point(chunk, block, skip);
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
