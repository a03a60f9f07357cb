import {
  type BigIntStats,
  closeSync,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  openSync,
  rmSync,
  writeSync,
} from "node:fs";
import { type Name, permissions } from "./folder.ts";
import { diskTime } from "./times.ts";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(BLOCK_BYTES);

/** A file that is being made where nothing was. Its calls are synchronous: a trip to the thread pool costs five of them. */
export class NewFile {
  readonly path: Name;
  readonly #mode: number;
  #descriptor: number | undefined;
  #length = 0;
  /** Where the last byte that was written lies. */
  #written = 0;

  /** Throws `EEXIST` for anything at `path`, a symlink too. */
  constructor(path: Name, mode: number) {
    this.path = path;
    this.#mode = mode;
    this.#descriptor = openSync(path, "wx", mode & 0o777);
  }

  /** A whole block of zeros becomes a hole. */
  write(bytes: Uint8Array): void {
    let start = 0;
    const first = (BLOCK_BYTES - (this.#length % BLOCK_BYTES)) % BLOCK_BYTES;
    for (let at = first; at + BLOCK_BYTES <= bytes.length; at += BLOCK_BYTES) {
      if (bytes[at] !== 0 || ZEROS.compare(bytes, at, at + BLOCK_BYTES) !== 0) continue;
      this.#writeRange(bytes, start, at);
      start = at + BLOCK_BYTES;
    }
    this.#writeRange(bytes, start, bytes.length);
    this.#length += bytes.length;
  }

  /** Leaves a hole. */
  skip(length: number): void {
    this.#length += length;
  }

  #writeRange(bytes: Uint8Array, start: number, end: number): void {
    for (let at = start; at < end; ) {
      at += writeSync(this.#descriptor as number, bytes, at, end - at, this.#length + at);
      this.#written = this.#length + at;
    }
  }

  /** Closes it, and returns its status as it was then. */
  finish(mtime: number): BigIntStats {
    const descriptor = this.#descriptor as number;
    if (this.#written < this.#length) ftruncateSync(descriptor, this.#length);
    futimesSync(descriptor, diskTime(mtime), diskTime(mtime));
    let stats = fstatSync(descriptor, { bigint: true });
    if (permissions(stats) !== this.#mode) {
      fchmodSync(descriptor, this.#mode);
      stats = fstatSync(descriptor, { bigint: true });
    }
    this.#close();
    return stats;
  }

  discard(): void {
    this.#close();
    rmSync(this.path, { force: true });
  }

  #close(): void {
    const descriptor = this.#descriptor;
    this.#descriptor = undefined;
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
