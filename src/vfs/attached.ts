import { pathError } from "../errors.ts";
import { childPath, isWithin } from "../paths.ts";
import type { Attachment } from "./attachments.ts";
import { copyAcross } from "./copy-across.ts";
import { unlessPathError } from "./errors.ts";
import { followLinks } from "./follow-links.ts";
import { SharedFiles } from "./shared.ts";
import { type FileKind, type FolderEntry, METHODS, type Method, type StoredPath, type Vfs } from "./vfs.ts";
import { type Call, Wrapper } from "./wrapper.ts";

/** Where a path leads. `path` is what to give `files`, and `real` has no symlink in it. */
interface Location {
  files: Vfs;
  path: string;
  real: string;
}

/** `files` must show the places of the attached folders as folders. */
export function withAttachments(files: Vfs, attachments: Attachment[]): Vfs {
  return attachments.length > 0 ? new AttachedFiles(files, attachments) : files;
}

/** A tree with other workspaces' folders laid over it, as read-only bind mounts are: a symlink in one leads on from where it is shown. */
class AttachedFiles extends Wrapper {
  readonly #shared: SharedFiles[];

  constructor(inner: Vfs, attachments: Attachment[]) {
    super(inner);
    this.#shared = attachments.map((attachment) => new SharedFiles(attachment));
  }

  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    const found = await this.#locate(path, METHODS[method].follows);
    return call(found.files, found.path);
  }

  override async exists(path: string): Promise<boolean> {
    return (await unlessPathError(super.exists(path))) ?? false;
  }

  override async lookup(path: string): Promise<FileKind | undefined> {
    const found = await this.#locate(path, false);
    const kind = await found.files.lookup(found.path);
    return kind?.type !== "directory" && this.#isAbove(found) ? { type: "directory", mode: 0o755 } : kind;
  }

  override async realpath(path: string): Promise<string> {
    await this.stat(path);
    return (await this.#locate(path, true)).real;
  }

  override async readdir(path: string): Promise<FolderEntry[]> {
    const found = await this.#locate(path, true);
    if (!this.#isAbove(found)) return found.files.readdir(found.path);
    return (await this.inner.readdir(found.real)).map(({ name, type }) => ({
      name,
      type: this.#sharedAt(childPath(found.real, name)) ? "directory" : type,
    }));
  }

  override allPaths(): string[] {
    const own = this.inner.allPaths().filter((path) => !this.#sharedAt(path));
    return own.concat(this.#shared.flatMap((files) => files.allPaths()));
  }

  override async stored(path: string): Promise<StoredPath | undefined> {
    const found = await unlessPathError(this.#locate(path, true));
    return found?.path === path && !this.#isAbove(found) ? found.files.stored(path) : undefined;
  }

  override async mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    const followed = await this.#locate(path, true);
    const found = followed.files === this.inner ? await this.#locate(path, false) : followed;
    await found.files.mkdir(found.path, options);
  }

  override async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    const found = await this.#locate(path, false);
    if (!this.#isAbove(found)) return found.files.rm(found.path, options);
    if (!options?.recursive) throw pathError("ENOTEMPTY", "rmdir", path);
    // As with a mount under it: the rest goes, and the folder stays.
    await this.inner.rm(found.real, { recursive: true, force: true });
    throw pathError("EROFS", "rm", this.#shared.find(({ at }) => isWithin(at, found.real))?.at ?? path);
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    const recursive = options?.recursive === true;
    const [source, target] = [await this.#locate(from, !recursive), await this.#locate(to, true)];
    if ([source, target].every((found) => found.files === this.inner && !this.#isAbove(found)))
      return this.inner.cp(source.path, target.path, options);
    if (isWithin(target.real, source.real)) throw pathError("EINVAL", "cp", from, to);
    await copyAcross(this, from, this, to, recursive);
  }

  override async rename(from: string, to: string): Promise<void> {
    const [source, target] = [await this.#locate(from, false), await this.#locate(to, false)];
    if (this.#isAbove(source) || source.files !== target.files) throw pathError("EROFS", "rename", from, to);
    await target.files.rename(source.path, target.path);
  }

  override async link(existing: string, path: string): Promise<void> {
    const source = await this.#locate(existing, false);
    if (source.files !== this.inner) throw pathError("EPERM", "link", existing, path);
    await super.link(source.path, path);
  }

  /** A path that meets no attached folder is left as it was given. */
  async #locate(path: string, followsLast: boolean): Promise<Location> {
    let hasMetOne = false;
    const real = await followLinks(path, followsLast, async (step) => {
      const shared = this.#sharedAt(step);
      hasMetOne ||= shared !== undefined;
      // The folders above an attached one are folders, whatever is stored there.
      if (this.#shared.some(({ at }) => at !== step && isWithin(at, step))) return undefined;
      const files = shared ?? this.inner;
      return (await unlessPathError(files.lookup(step)))?.type === "symlink" ? files.readlink(step) : undefined;
    });
    const shared = this.#sharedAt(real);
    return { files: shared ?? this.inner, path: shared || hasMetOne ? real : path, real };
  }

  #sharedAt(path: string): SharedFiles | undefined {
    return this.#shared.find(({ at }) => isWithin(path, at));
  }

  /** Whether an attached folder lies under it. */
  #isAbove({ files, real }: Location): boolean {
    return files === this.inner && this.#shared.some(({ at }) => isWithin(at, real));
  }
}
