import type { CpOptions, CreateExclusiveOptions, FsStat, MkdirOptions, RmOptions } from "just-bash";
import { hasCode, pathError } from "../../errors.ts";
import { baseName, parentPath } from "../../paths.ts";
import { type S3CachedFs, type Stat, workspaceOf } from "../../workspace/index.ts";
import { tooLargeForText } from "./encoding.ts";
import { byName, type Dirent, dirent, virtualStat, type WorkspaceLayer } from "./layer.ts";

function toFsStat({ type, mode, size, mtime, ino }: Stat): FsStat {
  const isFile = type === "file";
  const isDirectory = type === "directory";
  return { isFile, isDirectory, isSymbolicLink: type === "symlink", mode, size, mtime, identity: `inode:${ino}` };
}

/** The workspace, in the manner of just-bash's own filesystems where that differs from `node:fs`. */
export class WorkspaceFiles implements WorkspaceLayer {
  protected readonly fs: S3CachedFs;
  /** Folders that are shown even where they are not stored, so that looking costs no commit. */
  readonly #implied = new Set<string>();

  constructor(fs: S3CachedFs) {
    this.fs = fs;
  }

  imply(path: string): void {
    for (let folder = path; folder !== "/"; folder = parentPath(folder)) this.#implied.add(folder);
  }

  getAllPaths(): string[] {
    return ["/", ...this.#implied, ...workspaceOf(this.fs).allPaths()];
  }

  async exists(path: string): Promise<boolean> {
    return this.#implied.has(path) || this.fs.exists(path);
  }

  async stat(path: string): Promise<FsStat> {
    if (this.#implied.has(path) && !(await this.fs.exists(path))) return virtualStat(path, "directory", 0o755);
    return toFsStat(await this.fs.stat(path));
  }

  async lstat(path: string): Promise<FsStat> {
    if (this.#implied.has(path) && !(await this.fs.exists(path))) return this.stat(path);
    return toFsStat(await this.fs.lstat(path));
  }

  async realpath(path: string): Promise<string> {
    return this.#implied.has(path) && !(await this.fs.exists(path)) ? path : this.fs.realpath(path);
  }

  isSymlink(path: string): Promise<boolean> {
    return workspaceOf(this.fs).isSymlink(path);
  }

  readlink(path: string): Promise<string> {
    return this.fs.readlink(path);
  }

  readFileBuffer(path: string, maxBytes?: number): Promise<Uint8Array> {
    return maxBytes === undefined
      ? this.fs.readFile(path)
      : workspaceOf(this.fs).readUpTo(path, maxBytes, () => tooLargeForText(path));
  }

  readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return workspaceOf(this.fs).readRange(path, start, end);
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    const implied = this.#implied.has(path);
    const stored = implied && !(await this.fs.exists(path)) ? [] : await this.fs.readdir(path, { withFileTypes: true });
    const entries = stored.map(({ name, type }) => dirent(name, type));
    if (!implied && path !== "/") return entries;
    const extra = [...this.#implied]
      .filter((folder) => parentPath(folder) === path)
      .map(baseName)
      .filter((name) => !entries.some((entry) => entry.name === name));
    return extra.length === 0 ? entries : [...entries, ...extra.map((name) => dirent(name, "directory"))].sort(byName);
  }

  writeFile(path: string, data: Uint8Array): Promise<void> {
    return workspaceOf(this.fs).writeWithParents(path, data);
  }

  appendFile(path: string, data: Uint8Array): Promise<void> {
    return this.#creating(path, () => workspaceOf(this.fs).appendPaced(path, data));
  }

  async mkdir(path: string, options?: MkdirOptions): Promise<void> {
    if (!options?.recursive) return this.createExclusive(path, { directory: true, mode: 0o755 });
    if (workspaceOf(this.fs).policy.readonly && (await this.exists(path)) && (await this.stat(path)).isDirectory)
      return;
    await this.fs.mkdir(path, { recursive: true });
  }

  async createExclusive(path: string, { directory, mode }: CreateExclusiveOptions): Promise<void> {
    if (this.#implied.has(path)) throw pathError("EEXIST", directory ? "mkdir" : "open", path);
    await this.#store(parentPath(path));
    await (directory ? this.fs.mkdir(path, { mode }) : this.fs.writeFile(path, "", { flag: "wx", mode }));
  }

  async rm(path: string, options?: RmOptions): Promise<void> {
    try {
      await this.fs.rm(path, { recursive: options?.recursive, force: options?.force });
    } catch (error) {
      if (!hasCode(error, "EISDIR")) throw error;
      await workspaceOf(this.fs).rmdir(path);
    }
  }

  async cp(from: string, to: string, options?: CpOptions): Promise<void> {
    await this.#store(from);
    // As with GNU cp, only a recursive copy takes a symlink for what it is.
    const source = options?.recursive ? from : await this.fs.realpath(from);
    const { type } = await this.fs.lstat(source);
    const target = type !== "symlink" && (await this.fs.exists(to)) ? await this.fs.realpath(to) : to;
    await this.#creating(target, () => this.fs.cp(source, target, { recursive: options?.recursive }));
  }

  async mv(from: string, to: string): Promise<void> {
    await this.#store(from);
    await this.fs.lstat(from);
    await this.#creating(to, () => this.fs.rename(from, to));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.#creating(path, () => this.fs.symlink(target, path));
  }

  async link(existing: string, path: string): Promise<void> {
    await this.fs.lstat(existing);
    await this.#creating(path, () => this.fs.link(existing, path));
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.#store(path);
    await this.fs.chmod(path, mode);
  }

  async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    await this.#store(path);
    await this.fs.utimes(path, atime, mtime);
  }

  async #store(path: string): Promise<void> {
    if (this.#implied.has(path) && !(await this.fs.exists(path))) await this.fs.mkdir(path, { recursive: true });
  }

  /** just-bash counts on missing parents being created. */
  async #creating(path: string, create: () => Promise<void>): Promise<void> {
    try {
      await create();
    } catch (error) {
      if (!hasCode(error, "ENOENT")) throw error;
      await this.fs.mkdir(parentPath(path), { recursive: true });
      await create();
    }
  }
}
