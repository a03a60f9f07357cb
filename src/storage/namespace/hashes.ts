import type { PlacedBlock, Placement } from "../blocks/block.ts";
import type { Tables } from "./database.ts";

/** A chunk that has some hash, and the object that holds it. */
export interface HashedChunk {
  chunk: number;
  generation: number;
  name: string;
}

export function hashToBlob(hash: string | undefined): Uint8Array | null {
  return hash === undefined ? null : Buffer.from(hash, "base64url");
}

export function blobToHash(blob: Uint8Array | null | undefined): string | undefined {
  return blob ? Buffer.from(blob.buffer, blob.byteOffset, blob.length).toString("base64url") : undefined;
}

type Place = PlacedBlock["chunks"][number];

function mapPlaces(placement: Placement, change: (place: Place) => Place): Placement {
  return { ...placement, blocks: placement.blocks.map((block) => ({ ...block, chunks: block.chunks.map(change) })) };
}

const IN_OBJECT = "CROSS JOIN blocks ON blocks.id = block CROSS JOIN objects ON objects.id = object";
const HAS_HASH = "substr(hash, 1, 4) = ? AND hash = ?";
const OWN_BLOCKS = "SELECT blocks.id FROM objects CROSS JOIN blocks ON object = objects.id WHERE generation = ?";

/**
 * Finds chunks by their hash: those that files hold, and the retired ones, which only kept history or a fork's
 * snapshot still has.
 */
export class Hashes {
  readonly #tables: Tables;
  readonly #generation: number;

  /** `generation` is that of the workspace's own objects. */
  constructor(tables: Tables, generation: number) {
    this.#tables = tables;
    this.#generation = generation;
  }

  /** Undefined for a chunk of format 1, a reference, and a chunk that has no place. */
  of(chunk: number): string | undefined {
    return blobToHash(
      this.#tables.column<Uint8Array | null>("SELECT hash AS value FROM chunks WHERE id = ?", chunk)[0],
    );
  }

  /** Newest first. Rule 19: none lies in an object that a collection up to `floor` may take. */
  find(hash: string, floor: number): HashedChunk[] {
    const blob = hashToBlob(hash) as Uint8Array;
    const start = blob.subarray(0, 4);
    const found = this.#tables.all<HashedChunk>(
      `SELECT chunks.id AS chunk, generation, name FROM chunks ${IN_OBJECT} WHERE ${HAS_HASH} AND hash IS NOT NULL
       UNION ALL SELECT retired.id, generation, name FROM retired ${IN_OBJECT}
       WHERE ${HAS_HASH} AND (generation < ? OR used > ?)`,
      ...[start, blob, start, blob, this.#generation, floor],
    );
    return found.sort((a, b) => b.chunk - a.chunk);
  }

  /** Hashes are most of a placement, and a record need not repeat those that its reader has. */
  withoutKnown(placement: Placement): Placement {
    const query = "SELECT 1 FROM chunks WHERE id = ? AND hash IS NOT NULL UNION ALL SELECT 1 FROM retired WHERE id = ?";
    return mapPlaces(placement, (place) =>
      place[2] && this.#tables.get(query, place[0], place[0]) ? [place[0], place[1]] : place,
    );
  }

  /** Undoes `withoutKnown`, for the chunks that files hold. */
  withKnown(placement: Placement): Placement {
    return mapPlaces(placement, (place) => {
      const hash = place[2] ?? this.of(place[0]);
      return hash === undefined ? place : [place[0], place[1], hash];
    });
  }

  /** Notes that revision `seq` is the first without the chunks that have been let go of. */
  date(seq: number): void {
    this.#tables.run("UPDATE retired SET died = ? WHERE died = 0", seq);
  }

  /** Forgets those that no revision from `horizon` on has. What a fork began with stays, as its snapshot does. */
  expire(horizon: number): void {
    this.#tables.run(
      `DELETE FROM retired WHERE died BETWEEN 1 AND ? AND block IN (${OWN_BLOCKS})`,
      ...[horizon, this.#generation],
    );
  }

  /** Forgets those whose objects may be gone. */
  prune(floor: number): void {
    this.#tables.run(`DELETE FROM retired WHERE block IN (${OWN_BLOCKS} AND used <= ?)`, this.#generation, floor);
  }

  /** For the new packs of a commit: what it has both stored and let go of is in no revision, so no replay knows it. */
  forgetRetiredIn(packs: string[]): void {
    if (packs.length === 0) return;
    this.#tables.run(
      `DELETE FROM retired WHERE died = 0 AND block IN (${OWN_BLOCKS} AND name IN (SELECT value FROM json_each(?)))`,
      ...[this.#generation, JSON.stringify(packs)],
    );
  }

  /** For a fork, whose marker protects nothing of its parent's history. */
  forgetRetired(): void {
    this.#tables.run("DELETE FROM retired");
  }

  /** For a copy, which brings along only what files hold of a fork's ancestors. */
  forgetInherited(): void {
    this.#tables.run(`DELETE FROM retired WHERE block NOT IN (${OWN_BLOCKS})`, this.#generation);
  }

  markDamaged(key: string): void {
    this.#tables.run("INSERT OR IGNORE INTO damaged VALUES (?)", key);
  }

  isDamaged(key: string): boolean {
    return !!this.#tables.get("SELECT 1 FROM damaged WHERE key = ?", key);
  }
}
