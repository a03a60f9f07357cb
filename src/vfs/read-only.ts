import { pathError } from "../errors.ts";
import { unlessPathError } from "./errors.ts";
import type { FileKind, FileStatus, FolderEntry, StoredPath, Vfs } from "./vfs.ts";

/**
 * A tree that is no workspace, and refuses every change. It follows no symlink. A subclass gives the three reads, and
 * may override the rest.
 */
export abstract class ReadOnlyFiles implements Vfs {
  readonly #refusal: "EROFS" | "EPERM";

  constructor(refusal: "EROFS" | "EPERM") {
    this.#refusal = refusal;
  }

  abstract lstat(path: string): Promise<FileStatus>;
  abstract readdir(path: string): Promise<FolderEntry[]>;
  abstract readFile(path: string, maxBytes?: number): Promise<Uint8Array>;

  stat(path: string): Promise<FileStatus> {
    return this.lstat(path);
  }

  async exists(path: string): Promise<boolean> {
    return (await unlessPathError(this.stat(path))) !== undefined;
  }

  lookup(path: string): Promise<FileKind | undefined> {
    return unlessPathError(this.lstat(path));
  }

  async realpath(path: string): Promise<string> {
    await this.stat(path);
    return path;
  }

  async readlink(path: string): Promise<string> {
    await this.lstat(path);
    throw pathError("EINVAL", "readlink", path);
  }

  async readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return (await this.readFile(path)).subarray(start, end);
  }

  allPaths(): string[] {
    return [];
  }

  async stored(): Promise<StoredPath | undefined> {
    return undefined;
  }

  async writeFile(path: string, _data: Uint8Array): Promise<void> {
    throw pathError(this.#refusal, "open", path);
  }

  async appendFile(path: string, _data: Uint8Array): Promise<void> {
    throw pathError(this.#refusal, "open", path);
  }

  async createFile(path: string, _mode: number): Promise<void> {
    throw pathError(this.#refusal, "open", path);
  }

  async mkdir(path: string, options?: { recursive?: boolean }): Promise<void> {
    const there = await unlessPathError(this.stat(path));
    if (!there) throw pathError(this.#refusal, "mkdir", path);
    if (!options?.recursive || there.type !== "directory") throw pathError("EEXIST", "mkdir", path);
  }

  async rm(path: string, options?: { force?: boolean }): Promise<void> {
    if (await unlessPathError(this.lstat(path))) throw pathError(this.#refusal, "rm", path);
    if (!options?.force) throw pathError("ENOENT", "lstat", path);
  }

  async cp(from: string, to: string): Promise<void> {
    await this.writeFile(to, await this.readFile(from));
  }

  async rename(from: string, to: string): Promise<void> {
    throw pathError(this.#refusal, "rename", from, to);
  }

  async symlink(target: string, path: string): Promise<void> {
    throw pathError(this.#refusal, "symlink", target, path);
  }

  async link(existing: string, path: string): Promise<void> {
    throw pathError(this.#refusal, "link", existing, path);
  }

  async chmod(path: string): Promise<void> {
    throw pathError(this.#refusal, "chmod", path);
  }

  async utimes(path: string): Promise<void> {
    throw pathError(this.#refusal, "utime", path);
  }
}
