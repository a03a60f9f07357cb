import { logging } from "../debug.ts";
import { type FsError, PermissionDenied, pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { childPath, exceeds, isWithin, parentPath } from "../paths.ts";
import { unlessPathError } from "./errors.ts";
import { type FileKind, type FileStatus, type FolderEntry, METHODS, type StoredPath, type Vfs } from "./vfs.ts";

export type Access = "r" | "w" | "x";

/** What `lookup` would answer, if that is known without waiting. It spares a path one call for each of its names. */
export type Recall = (path: string) => FileKind | "absent" | undefined;

const [READ, WRITE, SEARCH] = [0o400, 0o200, 0o100];
/** A new folder inherits it. */
const SETGID = 0o2000;
const BITS: Record<Access, number> = { r: READ, w: WRITE, x: SEARCH };
const ROOT: FileKind = { type: "directory", mode: 0o755 };
const ENDS_IN_DOTS = /(?:^|\/)\.\.?\/*$/;

/** What is known of a tree without asking it. */
export interface TreeHints {
  recall?: Recall | undefined;
  /** Told of each folder that had to be looked up. */
  onFolder?(real: string, kind: FileKind): void;
  /** Whether the path, which has no symlinks, is on a read-only mount. */
  isReadOnly?(real: string): boolean;
}

/** Where a path leads. */
interface Location {
  /** Without symlinks or dots. */
  real: string;
  /** Undefined if only the last name is missing. */
  kind: FileKind | undefined;
  /** The folder that holds it. */
  parent: FileKind;
  /** The path, or the symlink at its end, ends in a slash. */
  isSlashed: boolean;
}

function allows({ mode }: FileKind, bits: number): boolean {
  return (mode & bits) === bits;
}

/**
 * A tree as Linux shows it to the owner of its files, who is not root. Paths are absolute or empty, and need not be tidy:
 * `..` is resolved after symlinks, and a name before a slash must be a folder. No missing parent is created, and the
 * owner's mode bits are obeyed. A recursive `rm` or `cp` of a tree that holds something forbidden changes nothing.
 */
export class OwnerFiles implements Vfs {
  readonly #inner: Vfs;
  readonly #hints: TreeHints;

  constructor(inner: Vfs, hints: TreeHints = {}) {
    this.#inner = inner;
    this.#hints = hints;
  }

  /** Whether `path` exists, and the owner may read, write, or run or enter it. */
  async access(path: string, access: Access): Promise<boolean> {
    const { real, kind } = (await unlessPathError(this.#existing("access", path, true))) ?? {};
    if (!real || !kind || !allows(kind, BITS[access])) return false;
    return access !== "w" || !this.#hints.isReadOnly?.(real);
  }

  async exists(path: string): Promise<boolean> {
    const found = await unlessPathError(this.#locate("access", path, true));
    return found?.kind !== undefined && (!found.isSlashed || found.kind.type === "directory");
  }

  async lookup(path: string): Promise<FileKind | undefined> {
    const found = await unlessPathError(this.#locate("lstat", path, path.endsWith("/")));
    return found?.isSlashed && found.kind?.type !== "directory" ? undefined : found?.kind;
  }

  async stat(path: string): Promise<FileStatus> {
    return this.#inner.stat((await this.#existing("stat", path, true)).real);
  }

  async lstat(path: string): Promise<FileStatus> {
    return this.#inner.lstat((await this.#existing("lstat", path, path.endsWith("/"))).real);
  }

  async realpath(path: string): Promise<string> {
    return (await this.#existing("realpath", path, true)).real;
  }

  async readlink(path: string): Promise<string> {
    return this.#inner.readlink((await this.#existing("readlink", path, path.endsWith("/"))).real);
  }

  async readdir(path: string): Promise<FolderEntry[]> {
    const { real, kind } = await this.#existing("scandir", path, true);
    if (kind.type !== "directory") throw pathError("ENOTDIR", "scandir", path);
    if (!allows(kind, READ)) throw new PermissionDenied("scandir", path);
    return this.#inner.readdir(real);
  }

  async readFile(path: string, maxBytes?: number): Promise<Uint8Array> {
    return this.#inner.readFile(await this.readable(path), maxBytes);
  }

  async readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return this.#inner.readRange(await this.readable(path), start, end);
  }

  allPaths(): string[] {
    return this.#inner.allPaths();
  }

  /** Also undefined for what the owner may not read. */
  async stored(path: string): Promise<StoredPath | undefined> {
    const found = await unlessPathError(this.#existing("open", path, true, READ));
    const isOpen = found && (found.kind.type !== "directory" || allows(found.kind, SEARCH));
    return isOpen ? this.#inner.stored(found.real) : undefined;
  }

  async writeFile(path: string, data: Uint8Array): Promise<void> {
    await this.#inner.writeFile(await this.writable(path), data);
  }

  async appendFile(path: string, data: Uint8Array): Promise<void> {
    await this.#inner.appendFile(await this.writable(path), data);
  }

  async createFile(path: string, mode: number): Promise<void> {
    await this.#inner.createFile((await this.#vacant("createFile", path)).real, mode);
  }

  async mkdir(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    if (!options?.recursive) return this.#makeFolder(path, options);
    const found = await unlessPathError(this.#locate("mkdir", path, true));
    // A folder that is only implied is stored by this.
    if (found?.kind?.type === "directory") return this.#inner.mkdir(found.real, options);
    const parent = parentPath(path.replace(/\/+$/, ""));
    if (!found && path !== "" && !(await this.exists(parent))) await this.mkdir(parent, options);
    if (found || !(await this.exists(`${path}/`))) await this.#makeFolder(path, options);
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
    if (options?.force && !(await this.#mayExist(path))) return;
    const { real, kind, parent } = await this.#existing("rm", path, false);
    if (ENDS_IN_DOTS.test(path)) throw pathError(/\.\.\/*$/.test(path) ? "ENOTEMPTY" : "EINVAL", "rm", path);
    if (!allows(parent, WRITE)) throw new PermissionDenied("rm", path);
    if (options?.recursive && kind.type === "directory") await this.#checkTree("rm", real, kind);
    await this.#inner.rm(real, options);
  }

  async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    const { real, kind } = await this.#existing("cp", from, !options?.recursive || from.endsWith("/"), READ);
    if (kind.type === "file") return this.#inner.cp(real, await this.writable(to), options);
    if (!options?.recursive) throw pathError("EISDIR", "cp", from);
    const target = await this.#locate("cp", to, kind.type === "directory");
    if (kind.type === "symlink" || target.kind?.type !== "directory") {
      if (!allows(target.parent, WRITE)) throw new PermissionDenied("cp", to);
      if (kind.type === "directory") await this.#checkTree("cp", real, kind);
      return this.#inner.cp(real, target.real, options);
    }
    if (isWithin(target.real, real)) throw pathError("EINVAL", "cp", from, to);
    for (const { name } of await this.readdir(real))
      await this.cp(childPath(real, name), childPath(target.real, name), options);
  }

  async rename(from: string, to: string): Promise<void> {
    const source = await this.#existing("rename", from, false);
    const target = await this.#locate("rename", to, false);
    const isFolder = source.kind.type === "directory";
    if (ENDS_IN_DOTS.test(from) || ENDS_IN_DOTS.test(to)) throw pathError("EINVAL", "rename", from, to);
    if (target.isSlashed && !isFolder) throw pathError("ENOTDIR", "rename", from, to);
    // A folder that gets another parent has its `..` rewritten.
    const isStuck = isFolder && parentPath(source.real) !== parentPath(target.real) && !allows(source.kind, WRITE);
    if (isStuck || !allows(source.parent, WRITE) || !allows(target.parent, WRITE))
      throw new PermissionDenied("rename", from);
    await this.#inner.rename(source.real, target.real);
  }

  async symlink(target: string, path: string): Promise<void> {
    if (target === "") throw pathError("ENOENT", "symlink", path);
    await this.#inner.symlink(target, (await this.#vacant("symlink", path)).real);
  }

  async link(existing: string, path: string): Promise<void> {
    const { real } = await this.#existing("link", existing, existing.endsWith("/"));
    await this.#inner.link(real, (await this.#vacant("link", path)).real);
  }

  async chmod(path: string, mode: number): Promise<void> {
    await this.#inner.chmod((await this.#existing("chmod", path, true)).real, mode);
  }

  async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    await this.#inner.utimes((await this.#existing("utime", path, true)).real, atime, mtime);
  }

  /** Goes name by name, as the kernel does. */
  async #locate(syscall: string, path: string, followsLast: boolean): Promise<Location> {
    if (path === "") throw pathError("ENOENT", syscall, path);
    if (exceeds(path, LIMITS.pathBytes)) throw pathError("ENAMETOOLONG", syscall, path.slice(0, LIMITS.pathBytes));
    const rest = path.split("/").filter(Boolean).reverse();
    const way = [ROOT];
    let [real, hops, isSlashed] = ["/", 0, path.endsWith("/")];
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      const parent = way.at(-1) as FileKind;
      if (parent.type !== "directory") throw pathError("ENOTDIR", syscall, path);
      if (!allows(parent, SEARCH)) throw new PermissionDenied(syscall, path);
      if (name === ".." && way.pop() && way.length === 0) way.push(ROOT);
      if (name === "..") real = parentPath(real);
      if (name === "." || name === "..") continue;
      if (exceeds(name, LIMITS.nameBytes)) throw pathError("ENAMETOOLONG", syscall, path);
      const next = childPath(real, name);
      const recalled = this.#hints.recall?.(next);
      const kind = recalled === "absent" ? undefined : (recalled ?? (await this.#inner.lookup(next)));
      if (!recalled && kind?.type === "directory") this.#hints.onFolder?.(next, kind);
      if (!kind && rest.length > 0) throw pathError("ENOENT", syscall, path);
      if (!kind) return { real: next, kind, parent, isSlashed };
      if (kind.type !== "symlink" || (rest.length === 0 && !followsLast)) {
        real = next;
        way.push(kind);
        continue;
      }
      if (++hops > LIMITS.symlinkHops) throw pathError("ELOOP", syscall, path);
      const target = await this.#inner.readlink(next);
      if (target.startsWith("/")) [real, way.length] = ["/", 1];
      isSlashed ||= rest.length === 0 && target.endsWith("/");
      rest.push(...target.split("/").filter(Boolean).reverse());
    }
    return { real, kind: way.at(-1), parent: way.at(-2) ?? ROOT, isSlashed };
  }

  async #existing(syscall: string, path: string, follows: boolean, bits = 0): Promise<Location & { kind: FileKind }> {
    const found = await this.#locate(syscall, path, follows);
    const { kind } = found;
    if (!kind) throw pathError("ENOENT", syscall, path);
    if (found.isSlashed && kind.type !== "directory") throw pathError("ENOTDIR", syscall, path);
    if (kind.type !== "symlink" && !allows(kind, bits)) throw new PermissionDenied(syscall, path);
    return found as Location & { kind: FileKind };
  }

  /** False only where the path is known to lead nowhere. */
  #mayExist(path: string): Promise<boolean> {
    return this.#existing("rm", path, false).then(
      () => true,
      logging((error: FsError) => error.code !== "ENOENT" && error.code !== "ENOTDIR"),
    );
  }

  /** The real path of something that may be read. */
  async readable(path: string): Promise<string> {
    return (await this.#existing("open", path, true, READ)).real;
  }

  /** The real path of a file that may be overwritten or created. */
  async writable(path: string): Promise<string> {
    const { real, kind, parent, isSlashed } = await this.#locate("open", path, true);
    if (isSlashed || kind?.type === "directory") throw pathError("EISDIR", "open", path);
    if (!allows(kind ?? parent, WRITE)) throw new PermissionDenied("open", path);
    return real;
  }

  async #makeFolder(path: string, options?: { recursive?: boolean; mode?: number }): Promise<void> {
    const { real, parent } = await this.#vacant("mkdir", path);
    await this.#inner.mkdir(real, options);
    if (parent.mode & SETGID) await this.#inner.chmod(real, (options?.mode ?? 0o755) | SETGID);
  }

  /** Of a name that is free, in a folder that takes new ones. */
  async #vacant(method: "createFile" | "mkdir" | "symlink" | "link", path: string): Promise<Location> {
    const { syscall } = METHODS[method];
    const location = await this.#locate(syscall, path, false);
    const { kind, parent, isSlashed } = location;
    if (kind) throw pathError("EEXIST", syscall, path);
    if (isSlashed && method !== "mkdir") throw pathError("ENOENT", syscall, path);
    if (!allows(parent, WRITE)) throw new PermissionDenied(syscall, path);
    return location;
  }

  /** Throws unless all under a folder may be removed, or read. */
  async #checkTree(syscall: "rm" | "cp", folder: string, kind: FileKind): Promise<void> {
    const entries = await this.#inner.readdir(folder);
    if (entries.length > 0 && !allows(kind, syscall === "rm" ? READ | WRITE | SEARCH : SEARCH))
      throw new PermissionDenied(syscall, folder);
    for (const { name, type } of entries) {
      if (type === "symlink" || (type === "file" && syscall === "rm")) continue;
      const path = childPath(folder, name);
      const child = await this.#inner.lookup(path);
      if (child && syscall === "cp" && !allows(child, READ)) throw new PermissionDenied(syscall, path);
      if (child?.type === "directory") await this.#checkTree(syscall, path, child);
    }
  }
}
