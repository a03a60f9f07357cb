import { type BigIntStats, closeSync, fchmodSync, fstatSync, futimesSync, openSync, rmSync, writeSync } from "node:fs";
import { type Name, permissions } from "./folder.ts";
import { diskTime } from "./times.ts";

/** A file that is being made where nothing was. Its calls are synchronous: a trip to the thread pool costs five of them. */
export class NewFile {
  readonly path: Name;
  readonly #mode: number;
  #descriptor: number | undefined;

  /** Throws `EEXIST` for anything at `path`, a symlink too. */
  constructor(path: Name, mode: number) {
    this.path = path;
    this.#mode = mode;
    this.#descriptor = openSync(path, "wx", mode & 0o777);
  }

  write(bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length; ) done += writeSync(this.#descriptor as number, bytes, done);
  }

  /** Closes it, and returns its status as it was then. */
  finish(mtime: number): BigIntStats {
    const descriptor = this.#descriptor as number;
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
