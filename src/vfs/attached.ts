import { posix } from "node:path";
import type { CpOptions, CreateExclusiveOptions, FsStat, MkdirOptions, RmOptions } from "just-bash";
import { pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { childPath, isWithin, under } from "../paths.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { copyAcross } from "../simulated/fs/copy-across.ts";
// biome-ignore lint/style/noRestrictedImports: until it stands on src/vfs
import { type Dirent, dirent, unlessPathError, type WorkspaceLayer } from "../simulated/fs/layer.ts";
import type { Attachment } from "./attachments.ts";

/** Where a path leads: to `path` of the workspace, or to `inside` of an attached folder. */
type Location = { path: string; real: string } & (
  | { attachment: Attachment; inside: string }
  | { attachment?: undefined }
);

export function withAttachments(workspace: WorkspaceLayer, attachments: Attachment[]): WorkspaceLayer {
  return attachments.length > 0 ? new AttachedFiles(workspace, attachments) : workspace;
}

/** The workspace with other workspaces' folders laid over it, as read-only bind mounts are: a symlink in one leads on from where it is shown. */
class AttachedFiles implements WorkspaceLayer {
  readonly #workspace: WorkspaceLayer;
  readonly #attachments: Attachment[];

  constructor(workspace: WorkspaceLayer, attachments: Attachment[]) {
    this.#workspace = workspace;
    this.#attachments = attachments;
    for (const { at } of attachments) workspace.imply(at);
  }

  imply(path: string): void {
    this.#workspace.imply(path);
  }

  async isStoredAlone(path: string): Promise<boolean> {
    const place = await unlessPathError(this.#locate(path, true));
    return place?.path === path && !place.attachment && !this.#holdsAttachment(place.real);
  }

  getAllPaths(): string[] {
    const own = this.#workspace.getAllPaths().filter((path) => !this.#attachmentOf(path));
    return own.concat(this.#attachments.flatMap(({ at, folder }) => folder.allPaths().map((path) => under(at, path))));
  }

  async exists(path: string): Promise<boolean> {
    const place = await unlessPathError(this.#locate(path, true));
    if (!place?.attachment) return place !== undefined && this.#workspace.exists(place.path);
    return (await place.attachment.folder.lookup(place.inside)) !== undefined;
  }

  stat(path: string): Promise<FsStat> {
    return this.#stat("stat", path);
  }

  lstat(path: string): Promise<FsStat> {
    return this.#stat("lstat", path);
  }

  async isSymlink(path: string): Promise<boolean> {
    return (await unlessPathError(this.lstat(path)))?.isSymbolicLink ?? false;
  }

  async realpath(path: string): Promise<string> {
    await this.stat(path);
    return (await this.#locate(path, true)).real;
  }

  async readlink(path: string): Promise<string> {
    const place = await this.#locate(path, false);
    if (!place.attachment) return this.#workspace.readlink(place.path);
    const inode = await place.attachment.folder.lookup(place.inside);
    if (inode?.type !== "symlink") throw pathError(inode ? "EINVAL" : "ENOENT", "readlink", path);
    return inode.target;
  }

  async readFileBuffer(path: string, maxBytes?: number): Promise<Uint8Array> {
    const place = await this.#locate(path, true);
    if (!place.attachment) return this.#workspace.readFileBuffer(place.path, maxBytes);
    return place.attachment.folder.read(place.inside, path, 0, Infinity, maxBytes);
  }

  async readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    const place = await this.#locate(path, true);
    return place.attachment
      ? place.attachment.folder.read(place.inside, path, start, end)
      : this.#workspace.readRange(place.path, start, end);
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    const place = await this.#locate(path, true);
    if (!place.attachment) {
      const entries = await this.#workspace.readdirWithFileTypes(
        this.#holdsAttachment(place.real) ? place.real : place.path,
      );
      return entries.map((entry) =>
        this.#attachmentOf(childPath(place.real, entry.name)) ? dirent(entry.name, "directory") : entry,
      );
    }
    if (!(await this.stat(path)).isDirectory) throw pathError("ENOTDIR", "scandir", path);
    return (await place.attachment.folder.list(place.inside)).map(({ name, type }) => dirent(name, type));
  }

  async writeFile(path: string, data: Uint8Array): Promise<void> {
    await this.#workspace.writeFile(await this.#writable("open", path, true), data);
  }

  async appendFile(path: string, data: Uint8Array): Promise<void> {
    await this.#workspace.appendFile(await this.#writable("open", path, true), data);
  }

  async mkdir(path: string, options?: MkdirOptions): Promise<void> {
    const { attachment } = await this.#locate(path, true);
    const there = attachment && (await unlessPathError(this.stat(path)));
    if (there && !(options?.recursive && there.isDirectory)) throw pathError("EEXIST", "mkdir", path);
    if (!there) await this.#workspace.mkdir(await this.#writable("mkdir", path, false), options);
  }

  async createExclusive(path: string, options: CreateExclusiveOptions): Promise<void> {
    await this.#workspace.createExclusive(await this.#writable("open", path, false), options);
  }

  async rm(path: string, options?: RmOptions): Promise<void> {
    const { attachment, real } = await this.#locate(path, false);
    if (attachment && !(await unlessPathError(this.lstat(path)))) {
      if (options?.force) return;
      throw pathError("ENOENT", "lstat", path);
    }
    if (!this.#holdsAttachment(real) || attachment)
      return this.#workspace.rm(await this.#writable("rm", path, false), options);
    if (!options?.recursive) throw pathError("ENOTEMPTY", "rmdir", path);
    // As with a mount under it: the rest goes, and the folder stays.
    await this.#workspace.rm(real, { recursive: true, force: true });
    throw pathError("EROFS", "rm", this.#attachments.find(({ at }) => isWithin(at, real))?.at ?? path);
  }

  async cp(from: string, to: string, options?: CpOptions): Promise<void> {
    const recursive = options?.recursive === true;
    const [source, target] = [await this.#locate(from, !recursive), await this.#locate(to, true)];
    if (![source, target].some(({ attachment, real }) => attachment || this.#holdsAttachment(real))) {
      return this.#workspace.cp(source.path, target.path, options);
    }
    if (isWithin(target.real, source.real)) throw pathError("EINVAL", "cp", from, to);
    await copyAcross(this, from, this, to, recursive);
  }

  async mv(from: string, to: string): Promise<void> {
    if (this.#holdsAttachment((await this.#locate(from, false)).real)) throw pathError("EROFS", "rename", from, to);
    await this.#workspace.mv(await this.#writable("rename", from, false), await this.#writable("rename", to, false));
  }

  async symlink(target: string, path: string): Promise<void> {
    await this.#workspace.symlink(target, await this.#writable("symlink", path, false));
  }

  async link(existing: string, path: string): Promise<void> {
    const source = await this.#locate(existing, false);
    if (source.attachment) throw pathError("EPERM", "link", existing, path);
    await this.#workspace.link(source.path, await this.#writable("link", path, false));
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.#workspace.chmod(await this.#writable("chmod", path, true), mode);
  }

  async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    await this.#workspace.utimes(await this.#writable("utime", path, true), atime, mtime);
  }

  async #stat(call: "stat" | "lstat", path: string): Promise<FsStat> {
    const place = await this.#locate(path, call === "stat");
    if (!place.attachment) return this.#workspace[call](place.path);
    const inode = await place.attachment.folder.lookup(place.inside);
    if (!inode) throw pathError("ENOENT", call, path);
    const { name: _, ...kind } = dirent("", inode.type);
    return {
      ...kind,
      mode: inode.mode,
      size: inode.size,
      mtime: new Date(inode.mtime),
      identity: `${place.attachment.at}:${inode.ino}`,
    };
  }

  /** The path to give the workspace. */
  async #writable(call: string, path: string, followsLast: boolean): Promise<string> {
    const place = await this.#locate(path, followsLast);
    if (place.attachment) throw pathError("EROFS", call, path);
    return place.path;
  }

  /** Follows symlinks through the tree as it is shown. A path that meets no attached folder is left as it was given. */
  async #locate(path: string, followsLast: boolean): Promise<Location> {
    const rest = path.split("/").reverse();
    let [real, hops, hasMetOne] = ["/", 0, false];
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      const next = posix.join(real, name);
      const attachment = this.#attachmentOf(next);
      hasMetOne ||= attachment !== undefined;
      const target =
        next !== real && (followsLast || rest.length > 0) ? await this.#targetOf(next, attachment) : undefined;
      if (target === undefined) real = next;
      else if (++hops > LIMITS.symlinkHops) throw pathError("ELOOP", "open", path);
      else {
        if (target.startsWith("/")) real = "/";
        rest.push(...target.split("/").reverse());
      }
    }
    const attachment = this.#attachmentOf(real);
    if (!attachment) return { path: hasMetOne ? real : path, real };
    return { path: real, real, attachment, inside: real.slice(attachment.at.length) || "/" };
  }

  async #targetOf(path: string, attachment: Attachment | undefined): Promise<string | undefined> {
    if (attachment)
      return (await attachment.folder.lookup(path.slice(attachment.at.length) || "/"))?.target || undefined;
    // The folders above an attached one are folders, whatever is stored there.
    const isLink = !this.#holdsAttachment(path) && (await unlessPathError(this.#workspace.isSymlink(path)));
    return isLink ? this.#workspace.readlink(path) : undefined;
  }

  #attachmentOf(path: string): Attachment | undefined {
    return this.#attachments.find(({ at }) => isWithin(path, at));
  }

  #holdsAttachment(path: string): boolean {
    return this.#attachments.some(({ at }) => isWithin(at, path));
  }
}
