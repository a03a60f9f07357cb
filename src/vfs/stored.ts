import { logCaught } from "../debug.ts";
import { hasCode } from "../errors.ts";
import { parentPath } from "../paths.ts";
import { type S3CachedFs, type Stat, type Workspace, workspaceOf } from "../workspace/index.ts";
import { tooLargeForText } from "./errors.ts";
import type { FileKind, FileStatus, FolderEntry, StoredPath, Vfs } from "./vfs.ts";

function statusOf({ type, mode, nlink, size, mtime, ino }: Stat): FileStatus {
  return { type, mode, nlink, size, mtime, identity: `inode:${ino}` };
}

/** A workspace's own files. */
export class StoredFiles implements Vfs {
  protected readonly fs: S3CachedFs;
  protected readonly workspace: Workspace;

  constructor(fs: S3CachedFs) {
    this.fs = fs;
    this.workspace = workspaceOf(fs);
  }

  exists(path: string): Promise<boolean> {
    return this.fs.exists(path);
  }

  async stat(path: string): Promise<FileStatus> {
    return statusOf(await this.fs.stat(path));
  }

  async lstat(path: string): Promise<FileStatus> {
    return statusOf(await this.fs.lstat(path));
  }

  lookup(path: string): Promise<FileKind | undefined> {
    return this.workspace.lookup(path);
  }

  realpath(path: string): Promise<string> {
    return this.fs.realpath(path);
  }

  readlink(path: string): Promise<string> {
    return this.fs.readlink(path);
  }

  readdir(path: string): Promise<FolderEntry[]> {
    return this.fs.readdir(path, { withFileTypes: true });
  }

  readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    if (maxBytes === undefined) return this.fs.readFile(path);
    return this.workspace.readUpTo(path, maxBytes, () => tooLargeForText(path));
  }

  readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return this.workspace.readRange(path, start, end);
  }

  allPaths(): string[] {
    return ["/", ...this.workspace.allPaths()];
  }

  async stored(path: string): Promise<StoredPath> {
    return { filesystem: this.fs, workspace: this.workspace, path };
  }

  writeFile(path: string, data: Uint8Array): Promise<void> {
    return this.workspace.writeWithParents(path, data);
  }

  appendFile(path: string, data: Uint8Array): Promise<void> {
    return this.#withParents(path, () => this.workspace.appendPaced(path, data));
  }

  createFile(path: string, mode: number): Promise<void> {
    return this.fs.writeFile(path, "", { flag: "wx", mode });
  }

  mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    return this.fs.mkdir(path, { recursive: options?.recursive, mode: options?.mode });
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    try {
      await this.fs.rm(path, { recursive: options?.recursive, force: options?.force });
    } catch (error) {
      if (!hasCode(error, "EISDIR")) throw error;
      logCaught(error);
      await this.workspace.rmdir(path);
    }
  }

  async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    // As with GNU cp, only a recursive copy takes a symlink for what it is.
    const source = options?.recursive ? from : await this.fs.realpath(from);
    const { type } = await this.fs.lstat(source);
    const target = type !== "symlink" && (await this.fs.exists(to)) ? await this.fs.realpath(to) : to;
    await this.#withParents(target, () => this.fs.cp(source, target, { recursive: options?.recursive }));
  }

  async rename(from: string, to: string): Promise<void> {
    await this.fs.lstat(from);
    await this.#withParents(to, () => this.fs.rename(from, to));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.#withParents(path, () => this.fs.symlink(target, path));
  }

  async link(existing: string, path: string): Promise<void> {
    await this.fs.lstat(existing);
    await this.#withParents(path, () => this.fs.link(existing, path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.fs.chmod(path, mode);
  }

  utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    return this.fs.utimes(path, atime, mtime);
  }

  async #withParents(path: string, create: () => Promise<void>): Promise<void> {
    try {
      await create();
    } catch (error) {
      if (!hasCode(error, "ENOENT")) throw error;
      logCaught(error);
      await this.fs.mkdir(parentPath(path), { recursive: true });
      await create();
    }
  }
}
