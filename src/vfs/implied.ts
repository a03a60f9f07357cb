import { logCaught } from "../debug.ts";
import { hasCode, pathError } from "../errors.ts";
import { baseName, parentPath } from "../paths.ts";
import { byName, type FileKind, type FileStatus, type FolderEntry, type Vfs, virtualStatus } from "./vfs.ts";
import { Wrapper } from "./wrapper.ts";

/** Shows some folders even where they are not stored, so that looking costs no commit. A change to one stores it. */
export class ImpliedFolders extends Wrapper {
  readonly #folders = new Set<string>();

  constructor(inner: Vfs, folders: readonly string[] = []) {
    super(inner);
    for (const folder of folders) this.imply(folder);
  }

  /** With the folders above it. */
  imply(path: string): void {
    for (let folder = path; folder !== "/"; folder = parentPath(folder)) this.#folders.add(folder);
  }

  override allPaths(): string[] {
    return [...this.#folders, ...this.inner.allPaths()];
  }

  override async exists(path: string): Promise<boolean> {
    return this.#folders.has(path) || this.inner.exists(path);
  }

  override async lookup(path: string): Promise<FileKind | undefined> {
    return (
      (await this.inner.lookup(path)) ?? (this.#folders.has(path) ? { type: "directory", mode: 0o755 } : undefined)
    );
  }

  override stat(path: string): Promise<FileStatus> {
    return this.#folders.has(path) ? this.#status("stat", path) : this.inner.stat(path);
  }

  override lstat(path: string): Promise<FileStatus> {
    return this.#folders.has(path) ? this.#status("lstat", path) : this.inner.lstat(path);
  }

  override async realpath(path: string): Promise<string> {
    return (await this.#isOnlyImplied(path)) ? path : this.inner.realpath(path);
  }

  override async readdir(path: string): Promise<FolderEntry[]> {
    if (!this.#folders.has(path) && path !== "/") return this.inner.readdir(path);
    const entries = (await this.#isOnlyImplied(path)) ? [] : await this.inner.readdir(path);
    const extra = [...this.#folders]
      .filter((folder) => parentPath(folder) === path)
      .map((folder): FolderEntry => ({ name: baseName(folder), type: "directory" }))
      .filter(({ name }) => !entries.some((entry) => entry.name === name));
    return extra.length === 0 ? entries : [...entries, ...extra].sort(byName);
  }

  override async mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    if (!options?.recursive) await this.#beforeCreating("mkdir", path);
    try {
      await this.inner.mkdir(path, options);
    } catch (error) {
      // On a read-only mount it is there already, as far as anyone can see.
      if (!(hasCode(error, "EROFS") && this.#folders.has(path))) throw error;
      logCaught(error);
    }
  }

  override async createFile(path: string, mode: number): Promise<void> {
    await this.#beforeCreating("open", path);
    await this.inner.createFile(path, mode);
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    await this.#store(from);
    await this.inner.cp(from, to, options);
  }

  override async rename(from: string, to: string): Promise<void> {
    await this.#store(from);
    await this.inner.rename(from, to);
  }

  override async chmod(path: string, mode: number): Promise<void> {
    await this.#store(path);
    await this.inner.chmod(path, mode);
  }

  override async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    await this.#store(path);
    await this.inner.utimes(path, atime, mtime);
  }

  async #status(method: "stat" | "lstat", path: string): Promise<FileStatus> {
    return (await this.#isOnlyImplied(path)) ? virtualStatus(path, "directory", 0o755) : this.inner[method](path);
  }

  async #beforeCreating(syscall: string, path: string): Promise<void> {
    if (this.#folders.has(path)) throw pathError("EEXIST", syscall, path);
    await this.#store(parentPath(path));
  }

  async #store(path: string): Promise<void> {
    if (await this.#isOnlyImplied(path)) await this.inner.mkdir(path, { recursive: true });
  }

  async #isOnlyImplied(path: string): Promise<boolean> {
    return this.#folders.has(path) && !(await this.inner.exists(path));
  }
}
