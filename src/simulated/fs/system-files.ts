import type { FsStat, MkdirOptions } from "just-bash";
import { pathError } from "../../errors.ts";
import { baseName, parentPath } from "../../paths.ts";
import { byName, type Dirent, dirent, type Layer, virtualStat } from "./layer.ts";

export const SYSTEM_ROOTS: readonly string[] = ["/bin", "/dev", "/proc", "/usr/bin"];

const SYSTEM_PATH = new RegExp(`^(?:${SYSTEM_ROOTS.join("|")})(?:/|$)`);
const DESCRIPTOR = /^\/dev\/fd\/\d+$/;
const SINKS = ["/dev/null", "/dev/zero", "/dev/stdout", "/dev/stderr"];
/** just-bash would read these as empty files, which is a wrong answer where an error is a true one. */
const UNREADABLE = ["/dev/zero", "/dev/stdin"];

export function isSystemPath(path: string): boolean {
  return SYSTEM_PATH.test(path);
}

/** `/bin`, `/dev`, `/proc` and `/usr/bin`. just-bash fills them in; of a script's writes they keep only `/dev/fd/N`. */
export class SystemFiles implements Layer {
  readonly #folders = new Set([...SYSTEM_ROOTS, "/dev/fd"]);
  readonly #files = new Map<string, string | Uint8Array>(SINKS.map((path) => [path, ""]));
  readonly #descriptors = new Map<string, Uint8Array[]>();

  addFolder(path: string): void {
    for (let folder = path; isSystemPath(folder); folder = parentPath(folder)) this.#folders.add(folder);
  }

  addFile(path: string, content: string | Uint8Array): void {
    this.#files.set(path, content);
  }

  getAllPaths(): string[] {
    return [...this.#folders, ...this.#files.keys(), ...this.#descriptors.keys()];
  }

  async exists(path: string): Promise<boolean> {
    return this.#files.has(path) || this.#folders.has(path) || this.#descriptors.has(path);
  }

  async stat(path: string): Promise<FsStat> {
    if (this.#folders.has(path)) return virtualStat(path, "directory", 0o755);
    const mode = path.startsWith("/dev/") ? 0o666 : path.startsWith("/proc/") ? 0o444 : 0o755;
    return virtualStat(path, "file", mode, Buffer.byteLength(this.#content(path, "stat")));
  }

  lstat(path: string): Promise<FsStat> {
    return this.stat(path);
  }

  async realpath(path: string): Promise<string> {
    await this.stat(path);
    return path;
  }

  async readlink(path: string): Promise<string> {
    await this.stat(path);
    throw pathError("EINVAL", "readlink", path);
  }

  async readFileBuffer(path: string): Promise<Uint8Array> {
    if (this.#folders.has(path)) throw pathError("EISDIR", "read", path);
    if (UNREADABLE.includes(path)) throw pathError("EPERM", "read", path);
    return Buffer.from(this.#content(path, "open"));
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    if ((await this.stat(path)).isFile) throw pathError("ENOTDIR", "scandir", path);
    return this.getAllPaths()
      .filter((child) => parentPath(child) === path)
      .map((child) => dirent(baseName(child), this.#folders.has(child) ? "directory" : "file"))
      .sort(byName);
  }

  async writeFile(path: string, data: Uint8Array): Promise<void> {
    // Every process substitution starts at /dev/fd/63. Refused here, just-bash gives the second one a private folder.
    if (this.#descriptors.get(path)?.length) throw pathError("EEXIST", "open", path);
    await this.appendFile(path, data);
  }

  async appendFile(path: string, data: Uint8Array): Promise<void> {
    if (SINKS.includes(path)) return;
    if (!DESCRIPTOR.test(path)) throw pathError("EPERM", "open", path);
    const parts = this.#descriptors.get(path) ?? [];
    if (data.length > 0) parts.push(data);
    this.#descriptors.set(path, parts);
  }

  async rm(path: string): Promise<void> {
    if (!this.#descriptors.delete(path)) throw pathError("EPERM", "rm", path);
  }

  async mkdir(path: string, options?: MkdirOptions): Promise<void> {
    if (!this.#folders.has(path)) throw pathError("EPERM", "mkdir", path);
    if (!options?.recursive) throw pathError("EEXIST", "mkdir", path);
  }

  async utimes(path: string): Promise<void> {
    if (!SINKS.includes(path)) throw pathError("EPERM", "utime", path);
  }

  async cp(from: string, to: string): Promise<void> {
    await this.writeFile(to, await this.readFileBuffer(from));
  }

  async createExclusive(path: string): Promise<void> {
    throw pathError("EPERM", "open", path);
  }

  async mv(from: string, to: string): Promise<void> {
    throw pathError("EPERM", "rename", from, to);
  }

  async chmod(path: string): Promise<void> {
    throw pathError("EPERM", "chmod", path);
  }

  async symlink(target: string, path: string): Promise<void> {
    throw pathError("EPERM", "symlink", target, path);
  }

  async link(existing: string, path: string): Promise<void> {
    throw pathError("EPERM", "link", existing, path);
  }

  #content(path: string, syscall: string): string | Uint8Array {
    const parts = this.#descriptors.get(path);
    const content = parts ? Buffer.concat(parts) : this.#files.get(path);
    if (content === undefined) throw pathError("ENOENT", syscall, path);
    return content;
  }
}
