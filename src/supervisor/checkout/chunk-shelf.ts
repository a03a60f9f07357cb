import { randomUUID } from "node:crypto";
import { closeSync, openSync, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import type { Chunk } from "../../chunker.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS } from "../../host/folder.ts";
import { MiB } from "../../limits.ts";
import { baseName, parentPath } from "../../paths.ts";
import { PieceReader } from "./content.ts";

const MEMORY_BYTES = 16 * MiB;

/** Without a path, it lies in the spool. */
type Place = Uint8Array | { path?: string; offset: number; length: number };

/** The chunks of one scan, by hash, until the server has taken those that the workspace lacks. */
export class ChunkShelf {
  readonly #drafts: string;
  readonly #cursor: Cursor;
  readonly #places = new Map<string, Place>();
  readonly #reader = new PieceReader();
  #memoryBytes = 0;
  /** It has no name, so it goes with this process. */
  #spool: { file: number; length: number } | undefined;
  #open: { path: string; file: number } | undefined;

  constructor(root: string, drafts: string) {
    this.#drafts = drafts;
    this.#cursor = new Cursor(root, ACCESS.read);
  }

  /** With `source`, a file that nobody can change, it need not be copied aside. */
  put({ bytes, hash }: Chunk, source?: { path: string; offset: number }): void {
    if (this.#places.has(hash)) return;
    const { length } = bytes;
    if (this.#memoryBytes + length <= MEMORY_BYTES) {
      this.#memoryBytes += length;
      this.#places.set(hash, bytes);
    } else {
      this.#places.set(hash, source ? { ...source, length } : { offset: this.#spill(bytes), length });
    }
  }

  /** Good until the next call. */
  get(hash: string): Uint8Array | undefined {
    const place = this.#places.get(hash);
    if (!place || place instanceof Uint8Array) return place;
    const file = place.path === undefined ? (this.#spool?.file as number) : this.#file(place.path);
    return this.#reader.read(file, place.offset, place.length);
  }

  /** All its chunks in base64, unless they have more than `bytes`. */
  ifFew(bytes: number): Record<string, string> | undefined {
    if (this.#memoryBytes > bytes) return undefined;
    const held = [...this.#places].flatMap(([hash, place]) => (place instanceof Uint8Array ? [{ hash, place }] : []));
    return Object.fromEntries(held.map(({ hash, place }) => [hash, Buffer.from(place).toString("base64")]));
  }

  close(): void {
    this.#places.clear();
    this.#cursor.close();
    this.#closeFile();
    if (this.#spool) closeSync(this.#spool.file);
    this.#spool = undefined;
  }

  #spill(bytes: Uint8Array): number {
    if (!this.#spool) {
      const path = join(this.#drafts, randomUUID());
      this.#spool = { file: openSync(path, "wx+", 0o600), length: 0 };
      unlinkSync(path);
    }
    const { file, length: offset } = this.#spool;
    for (let done = 0; done < bytes.length; ) done += writeSync(file, bytes, done, bytes.length - done, offset + done);
    this.#spool.length += bytes.length;
    return offset;
  }

  #file(path: string): number {
    if (this.#open?.path === path) return this.#open.file;
    this.#closeFile();
    try {
      this.#open = { path, file: this.#cursor.folder(parentPath(path)).openFile(baseName(path)) };
    } finally {
      // A folder whose mode it has widened must not be seen so by the scan that may still be going on.
      this.#cursor.restoreModes();
    }
    return this.#open.file;
  }

  #closeFile(): void {
    if (this.#open) closeSync(this.#open.file);
    this.#open = undefined;
  }
}
