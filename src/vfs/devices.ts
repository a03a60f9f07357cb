import { pathError } from "../errors.ts";
import { baseName, parentPath } from "../paths.ts";
import { ReadOnlyFiles } from "./read-only.ts";
import { byName, type FileKind, type FileStatus, type FolderEntry, virtualStatus } from "./vfs.ts";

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
export class SystemFiles extends ReadOnlyFiles {
  readonly #folders = new Set([...SYSTEM_ROOTS, "/dev/fd"]);
  readonly #files = new Map<string, string | Uint8Array>(SINKS.map((path) => [path, ""]));
  readonly #descriptors = new Map<string, Uint8Array[]>();

  constructor() {
    super("EPERM");
  }

  addFolder(path: string): void {
    for (let folder = path; isSystemPath(folder); folder = parentPath(folder)) this.#folders.add(folder);
  }

  addFile(path: string, content: string | Uint8Array): void {
    this.#files.set(path, content);
  }

  override allPaths(): string[] {
    return [...this.#folders, ...this.#files.keys(), ...this.#descriptors.keys()];
  }

  override async exists(path: string): Promise<boolean> {
    return this.#files.has(path) || this.#folders.has(path) || this.#descriptors.has(path);
  }

  override async lookup(path: string): Promise<FileKind | undefined> {
    return (await this.exists(path)) ? this.lstat(path) : undefined;
  }

  async lstat(path: string): Promise<FileStatus> {
    if (this.#folders.has(path)) return virtualStatus(path, "directory", 0o755);
    const mode = path.startsWith("/dev/") ? 0o666 : path.startsWith("/proc/") ? 0o444 : 0o755;
    return virtualStatus(path, "file", mode, Buffer.byteLength(this.#content(path, "stat")));
  }

  async readFile(path: string): Promise<Uint8Array> {
    if (this.#folders.has(path)) throw pathError("EISDIR", "read", path);
    if (UNREADABLE.includes(path)) throw pathError("EPERM", "read", path);
    return Buffer.from(this.#content(path, "open"));
  }

  async readdir(path: string): Promise<FolderEntry[]> {
    if ((await this.lstat(path)).type === "file") throw pathError("ENOTDIR", "scandir", path);
    return this.allPaths()
      .filter((child) => parentPath(child) === path)
      .map((child): FolderEntry => ({ name: baseName(child), type: this.#folders.has(child) ? "directory" : "file" }))
      .sort(byName);
  }

  override async writeFile(path: string, data: Uint8Array): Promise<void> {
    // Every process substitution starts at /dev/fd/63. Refused here, just-bash gives the second one a private folder.
    if (this.#descriptors.get(path)?.length) throw pathError("EEXIST", "open", path);
    await this.appendFile(path, data);
  }

  override async appendFile(path: string, data: Uint8Array): Promise<void> {
    if (SINKS.includes(path)) return;
    if (!DESCRIPTOR.test(path)) throw pathError("EPERM", "open", path);
    const parts = this.#descriptors.get(path) ?? [];
    if (data.length > 0) parts.push(data);
    this.#descriptors.set(path, parts);
  }

  override async rm(path: string): Promise<void> {
    if (!this.#descriptors.delete(path)) throw pathError("EPERM", "rm", path);
  }

  override async utimes(path: string): Promise<void> {
    if (!SINKS.includes(path)) throw pathError("EPERM", "utime", path);
  }

  #content(path: string, syscall: string): string | Uint8Array {
    const parts = this.#descriptors.get(path);
    const content = parts ? Buffer.concat(parts) : this.#files.get(path);
    if (content === undefined) throw pathError("ENOENT", syscall, path);
    return content;
  }
}
