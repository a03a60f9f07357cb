import { isUtf8 } from "node:buffer";
import {
  type BigIntStats,
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
} from "node:fs";
import { readdir } from "node:fs/promises";
import { logCaught } from "../debug.ts";

// A guest may swap any folder for a symlink at any moment, so a check before a call proves nothing. On Linux each
// folder is held open, and calls name one entry of it through /proc. Elsewhere they take its plain path.

/** A name that is not UTF-8 stays bytes. */
export type Name = string | Buffer;

/** The owner's permissions that a folder is given for as long as it is open. */
export const ACCESS = { asItIs: 0, read: 0o500, write: 0o700 } as const;

const HAS_PROC = process.platform === "linux";
/** Opens an entry without the right to read it. Neither runtime names it. */
const O_PATH = 0o10000000;
const { O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;
/** A folder that takes more than this on disk is listed on the thread pool. */
const LARGE_FOLDER_BYTES = 128 * 1024;

export function systemCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Whether the call failed because what it named is gone, or has become something else. */
export function isGone(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR", "ELOOP", "ENXIO"].includes(systemCode(error) ?? "");
}

export function lstatIfAny(path: Name): BigIntStats | undefined {
  return lstatSync(path, { bigint: true, throwIfNoEntry: false });
}

/** One entry, held so that calls on `path` reach it and nothing else. */
class Held {
  readonly path: Name;
  readonly #descriptor: number | undefined;

  constructor(path: Name, flags = 0) {
    this.#descriptor = HAS_PROC ? openSync(path, O_PATH | O_NOFOLLOW | flags) : undefined;
    this.path = HAS_PROC ? `/proc/self/fd/${this.#descriptor}` : path;
  }

  stat(): BigIntStats {
    const descriptor = this.#descriptor;
    return descriptor === undefined ? lstatSync(this.path, { bigint: true }) : fstatSync(descriptor, { bigint: true });
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }
}

/** An open folder whose entries somebody else may be changing. No method follows a symlink. */
export class Folder {
  readonly #held: Held;
  readonly #access: number;
  readonly #size: number;
  /** The mode to give back, if it had to be widened. */
  readonly #narrowMode: number | undefined;

  /** Only the last part of `path` is guarded. Throws `ENOTDIR` for anything but a folder. */
  constructor(path: Name, access: number) {
    this.#held = new Held(path, O_DIRECTORY);
    this.#access = access;
    try {
      const stats = this.#held.stat();
      if (!stats.isDirectory()) throw Object.assign(new Error(`'${path}' is no folder`), { code: "ENOTDIR" });
      this.#size = Number(stats.size);
      const mode = permissions(stats);
      // A machine's own root may be closed even to its owner, and is not ours to open.
      if ((mode & access) === access || path === "/") return;
      chmodSync(this.#held.path, mode | access);
      this.#narrowMode = mode;
    } catch (error) {
      this.#held.close();
      throw error;
    }
  }

  /** Its mode is not its own until it is closed. */
  get isWidened(): boolean {
    return this.#narrowMode !== undefined;
  }

  /** It has been removed since it was opened, so nothing can be made in it. */
  get isRemoved(): boolean {
    return HAS_PROC ? this.#held.stat().nlink === 0n : !lstatIfAny(this.#held.path);
  }

  /** The path of an entry, for a call that does not follow its last part. */
  at(name: Name): Name {
    const { path } = this.#held;
    if (typeof path === "string" && typeof name === "string") return `${path}/${name}`;
    return Buffer.concat([Buffer.from(path), Buffer.from("/"), Buffer.from(name)]);
  }

  open(name: Name): Folder {
    return new Folder(this.at(name), this.#access);
  }

  lstat(name: Name): BigIntStats | undefined {
    return lstatIfAny(this.at(name));
  }

  async names(): Promise<Name[]> {
    const { path } = this.#held;
    const names = this.#size > LARGE_FOLDER_BYTES ? await readdir(path) : readdirSync(path);
    if (!names.some((name) => name.includes("\ufffd"))) return names;
    return (await readdir(path, "buffer")).map((raw) => (isUtf8(raw) ? Buffer.from(raw).toString() : Buffer.from(raw)));
  }

  /** Opens an entry for reading, and never waits for a FIFO. The caller checks what it has got, and closes it. */
  openFile(name: string): number {
    try {
      return openSync(this.at(name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    } catch (error) {
      if (systemCode(error) !== "EACCES" || this.#access === ACCESS.asItIs) throw error;
      logCaught(error);
      return this.hold(name, (path, stats) => {
        if (!stats.isFile()) throw error;
        chmodSync(path, permissions(stats) | 0o400);
        try {
          return openSync(path, O_RDONLY | O_NONBLOCK);
        } finally {
          chmodSync(path, permissions(stats));
        }
      });
    }
  }

  /** Gives `use` a path that calls such as `chmod` may follow. Throws `ELOOP` for a symlink. */
  hold<T>(name: string, use: (path: Name, stats: BigIntStats) => T): T {
    const held = new Held(this.at(name));
    try {
      const stats = held.stat();
      if (stats.isSymbolicLink()) throw Object.assign(new Error(`'${name}' is a symlink`), { code: "ELOOP" });
      return use(held.path, stats);
    } finally {
      held.close();
    }
  }

  close(): void {
    try {
      const mode = this.#narrowMode;
      // A mode that its owner has chosen meanwhile stays.
      if (mode !== undefined && permissions(this.#held.stat()) === (mode | this.#access)) {
        chmodSync(this.#held.path, mode);
      }
    } catch (error) {
      if (!isGone(error)) throw error;
      logCaught(error);
    } finally {
      this.#held.close();
    }
  }
}

export function permissions(stats: BigIntStats): number {
  return Number(stats.mode) & 0o7777;
}
