import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { posix } from "node:path";
import { FsError, pathError } from "../errors.ts";
import { Cursor } from "../host/cursor.ts";
import { ACCESS, type Folder, systemCode } from "../host/folder.ts";
import { removeTree } from "../host/remove-tree.ts";
import { LIMITS } from "../limits.ts";
import { Pacer } from "../pacer.ts";
import { baseName, parentPath } from "../paths.ts";
import { foldersDownTo } from "../supervisor/protocol/checkout/path-rules.ts";
import { ReadOnlyFiles } from "../vfs/read-only.ts";
import type { FileStatus, FileType, FolderEntry } from "../vfs/vfs.ts";

const { O_APPEND, O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_TRUNC, O_WRONLY } = constants;
const PATH_CODES = ["ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "ELOOP", "ENAMETOOLONG"] as const;

/** A read-only mount's private `/tmp`, for the file tools and for spill. A guest writes there, so no symlink is followed. */
export class FolderFiles extends ReadOnlyFiles {
  readonly #root: string;

  constructor(root: string) {
    super("EPERM");
    this.#root = root;
  }

  readFile(path: string): Promise<Uint8Array> {
    return this.#withFile(path, O_RDONLY, 0, (file, size) => {
      if (size > LIMITS.readFileBytes) throw new FsError("EFBIG", `'${path}' is too large to be read whole`);
      return readFileSync(file);
    });
  }

  override async writeFile(path: string, content: Uint8Array): Promise<void> {
    await this.mkdir(parentPath(path), { recursive: true });
    await this.#withFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0o644, (file) => writeFileSync(file, content));
  }

  override appendFile(path: string, content: Uint8Array): Promise<void> {
    return this.#withFile(path, O_WRONLY | O_CREAT | O_APPEND, 0o644, (file) => writeFileSync(file, content));
  }

  override createFile(path: string, mode: number): Promise<void> {
    return this.#withFile(path, O_WRONLY | O_CREAT | O_EXCL, mode, () => {});
  }

  lstat(path: string): Promise<FileStatus> {
    return this.#at("lstat", path, (parent, name) => {
      const stats = parent.lstat(name);
      if (!stats) throw pathError("ENOENT", "lstat", path);
      return statusOf(stats);
    });
  }

  readdir(path: string): Promise<FolderEntry[]> {
    return this.#at("scandir", path, async (parent, name) => {
      const folder = parent.open(name);
      try {
        const names = (await folder.names()).map(String).sort();
        return names.flatMap((name) => {
          const stats = folder.lstat(name);
          return stats ? { name, type: typeOf(stats) } : [];
        });
      } finally {
        folder.close();
      }
    });
  }

  override async mkdir(path: string, { recursive = false } = {}): Promise<void> {
    for (const folder of recursive ? foldersDownTo(path) : [path]) {
      await this.#at("mkdir", folder, (parent, name) => {
        if (!recursive || !parent.lstat(name)?.isDirectory()) mkdirSync(parent.at(name));
      });
    }
  }

  override rm(path: string, { recursive = false, force = false } = {}): Promise<void> {
    return this.#at("rm", path, (parent, name) => {
      const stats = parent.lstat(name);
      if (!stats && !force) throw pathError("ENOENT", "rm", path);
      if (name === ".") throw pathError("EPERM", "rm", "/tmp");
      if (stats?.isDirectory() && !recursive) throw pathError("EISDIR", "rm", path);
      return removeTree(parent, name, new Pacer());
    });
  }

  #withFile<T>(path: string, flags: number, mode: number, use: (file: number, size: number) => T): Promise<T> {
    return this.#at("open", path, (parent, name) => {
      const file = openSync(parent.at(name), flags | O_NOFOLLOW | O_NONBLOCK, mode);
      try {
        const stats = fstatSync(file);
        if (!stats.isFile()) throw pathError(stats.isDirectory() ? "EISDIR" : "EINVAL", "open", path);
        return use(file, stats.size);
      } finally {
        closeSync(file);
      }
    });
  }

  /** Errors name the guest's path, and never the host's. */
  async #at<T>(call: string, given: string, use: (parent: Folder, name: string) => T | Promise<T>): Promise<T> {
    const path = posix.resolve("/", given.slice("/tmp".length) || "/");
    const cursor = new Cursor(this.#root, ACCESS.write);
    try {
      return await use(cursor.folder(parentPath(path)), baseName(path) || ".");
    } catch (error) {
      if (error instanceof FsError) throw error;
      const code = PATH_CODES.find((each) => each === systemCode(error));
      if (code) throw pathError(code, call, given);
      throw new FsError("EIO", `${call} '${given}' failed with ${systemCode(error)}`, { cause: error });
    } finally {
      cursor.close();
    }
  }
}

function typeOf(stats: BigIntStats): FileType {
  return stats.isDirectory() ? "directory" : stats.isSymbolicLink() ? "symlink" : "file";
}

function statusOf(stats: BigIntStats): FileStatus {
  const { mode, nlink, size, mtime, ino } = stats;
  return {
    type: typeOf(stats),
    mode: Number(mode) & 0o7777,
    nlink: Number(nlink),
    size: Number(size),
    mtime,
    identity: `tmp:${ino}`,
  };
}
