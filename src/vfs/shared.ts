import { pathError } from "../errors.ts";
import { under } from "../paths.ts";
import type { SharedFolder } from "../workspace/index.ts";
import type { Attachment } from "./attachments.ts";
import { ReadOnlyFiles } from "./read-only.ts";
import type { FileKind, FileStatus, FolderEntry } from "./vfs.ts";

/** One attached folder, by the paths at which it is shown. The caller follows its symlinks. */
export class SharedFiles extends ReadOnlyFiles {
  readonly at: string;
  readonly #folder: SharedFolder;

  constructor({ at, folder }: Attachment) {
    super("EROFS");
    this.at = at;
    this.#folder = folder;
  }

  async lstat(path: string): Promise<FileStatus> {
    const inode = await this.#folder.lookup(this.#inside(path));
    if (!inode) throw pathError("ENOENT", "stat", path);
    const { type, mode, nlink, size, mtime, ino } = inode;
    return { type, mode, nlink, size, mtime: new Date(mtime), identity: `${this.at}:${ino}` };
  }

  override async lookup(path: string): Promise<FileKind | undefined> {
    const inode = await this.#folder.lookup(this.#inside(path));
    return inode && { type: inode.type, mode: inode.mode };
  }

  override async readlink(path: string): Promise<string> {
    const inode = await this.#folder.lookup(this.#inside(path));
    if (inode?.type !== "symlink") throw pathError(inode ? "EINVAL" : "ENOENT", "readlink", path);
    return inode.target;
  }

  async readdir(path: string): Promise<FolderEntry[]> {
    if ((await this.lstat(path)).type !== "directory") throw pathError("ENOTDIR", "scandir", path);
    return (await this.#folder.list(this.#inside(path))).map(({ name, type }) => ({ name, type }));
  }

  readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    return this.#folder.read(this.#inside(path), path, 0, Infinity, maxBytes);
  }

  override readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return this.#folder.read(this.#inside(path), path, start, end);
  }

  override allPaths(): string[] {
    return this.#folder.allPaths().map((path) => under(this.at, path));
  }

  #inside(path: string): string {
    return path.slice(this.at.length) || "/";
  }
}
