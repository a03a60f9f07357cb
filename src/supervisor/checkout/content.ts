import { readSync } from "node:fs";
import { Hasher, hashOf } from "../../chunker.ts";
import { MiB } from "../../limits.ts";
import type { Pacer } from "../../pacer.ts";
import { type Entry, sizeOf } from "../protocol/checkout/manifest.ts";

export type Content = Pick<Entry, "extents" | "hashes">;

export const PIECE_BYTES = MiB;

/** Reads open files piece by piece, through one buffer. */
export class PieceReader {
  #buffer = Buffer.alloc(0);

  /** Good until the next call. Shorter at the end of the file. */
  read(file: number, position: number, length: number): Uint8Array {
    if (length > this.#buffer.length) this.#buffer = Buffer.allocUnsafe(Math.max(length, 2 * this.#buffer.length));
    let filled = 0;
    for (let count = 1; count > 0 && filled < length; filled += count) {
      count = readSync(file, this.#buffer, filled, length - filled, position + filled);
    }
    return this.#buffer.subarray(0, filled);
  }

  async holds(file: number, size: number, { extents, hashes }: Content, pacer: Pacer): Promise<boolean> {
    if (size !== sizeOf(extents)) return false;
    let position = 0;
    for (const [index, [, length]] of extents.entries()) {
      const hash =
        length <= PIECE_BYTES
          ? hashOf(this.read(file, position, length))
          : await this.#hashOfLarge(file, position, length, pacer);
      if (hash !== hashes[index]) return false;
      position += length;
      if (pacer.isDue) await pacer.pause();
    }
    return true;
  }

  /** A reference is one extent, of any size. */
  async #hashOfLarge(file: number, start: number, length: number, pacer: Pacer): Promise<string> {
    const hasher = new Hasher();
    for (let at = 0; at < length; at += PIECE_BYTES) {
      hasher.update(this.read(file, start + at, Math.min(PIECE_BYTES, length - at)));
      if (pacer.isDue) await pacer.pause();
    }
    return hasher.finish();
  }
}
