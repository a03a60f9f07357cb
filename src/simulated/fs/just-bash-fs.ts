import type {
  ByteString,
  CpOptions,
  CreateExclusiveOptions,
  FileContent,
  FsStat,
  IFileSystem,
  MkdirOptions,
  RmOptions,
} from "just-bash";
import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { isSystemPath } from "../../vfs/devices.ts";
import { resolvePath } from "../../vfs/resolve-path.ts";
import type { FileStatus, FolderEntry, Vfs } from "../../vfs/vfs.ts";
import { type EncodingOption, toBytes, toText } from "./encoding.ts";
import type { ShellLayout } from "./shell-tree.ts";

type Dirent = Awaited<ReturnType<Required<IFileSystem>["readdirWithFileTypes"]>>[number];

export function toFsStat({ type, mode, size, mtime, identity }: FileStatus): FsStat {
  const [isFile, isDirectory] = [type === "file", type === "directory"];
  return { isFile, isDirectory, isSymbolicLink: type === "symlink", mode, size, mtime, identity };
}

function toDirent({ name, type }: FolderEntry): Dirent {
  return { name, isFile: type === "file", isDirectory: type === "directory", isSymbolicLink: type === "symlink" };
}

const tidy = (path: string): string => resolvePath("/", path);

/** A `Vfs` in the shape that just-bash asks for. */
export class JustBashFs implements Required<IFileSystem> {
  readonly #files: Vfs;
  readonly #layout: ShellLayout;

  constructor(files: Vfs, layout: ShellLayout) {
    this.#files = files;
    this.#layout = layout;
  }

  /** For `new Bash()`, which lays out its folders only on a filesystem with this method. Nothing is stored. */
  mkdirSync(path: string): void {
    if (isSystemPath(path)) this.#layout.system.addFolder(path);
    else this.#layout.imply(tidy(path));
  }

  /** For `new Bash()`, which lists its commands in `/bin` only on a filesystem with this method. Nothing is stored. */
  writeFileSync(path: string, content: FileContent): void {
    if (!isSystemPath(path)) throw new FsError("ENOTSUP", `a workspace has no synchronous writes, open '${path}'`);
    this.#layout.system.addFile(path, content);
  }

  resolvePath(base: string, path: string): string {
    return resolvePath(base, path);
  }

  getAllPaths(): string[] {
    return this.#files.allPaths();
  }

  async readFile(path: string, options?: EncodingOption): Promise<string> {
    return toText(await this.#files.readFile(tidy(path), LIMITS.textBytes), options, path);
  }

  readFileBytes(path: string): Promise<ByteString> {
    return this.readFile(path, "binary") as Promise<unknown> as Promise<ByteString>;
  }

  readFileBuffer(path: string): Promise<Uint8Array> {
    return this.#files.readFile(tidy(path));
  }

  async writeFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    await this.#files.writeFile(tidy(path), toBytes(content, options));
  }

  async appendFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    await this.#files.appendFile(tidy(path), toBytes(content, options));
  }

  exists(path: string): Promise<boolean> {
    return this.#files.exists(tidy(path));
  }

  async stat(path: string): Promise<FsStat> {
    return toFsStat(await this.#files.stat(tidy(path)));
  }

  async lstat(path: string): Promise<FsStat> {
    return toFsStat(await this.#files.lstat(tidy(path)));
  }

  realpath(path: string): Promise<string> {
    return this.#files.realpath(tidy(path));
  }

  readlink(path: string): Promise<string> {
    return this.#files.readlink(tidy(path));
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.#files.readdir(tidy(path))).map(({ name }) => name);
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    return (await this.#files.readdir(tidy(path))).map(toDirent);
  }

  mkdir(path: string, options?: MkdirOptions): Promise<void> {
    return this.#files.mkdir(tidy(path), { recursive: Boolean(options?.recursive) });
  }

  createExclusive(path: string, { directory, mode }: CreateExclusiveOptions): Promise<void> {
    return directory ? this.#files.mkdir(tidy(path), { mode }) : this.#files.createFile(tidy(path), mode);
  }

  rm(path: string, options?: RmOptions): Promise<void> {
    return this.#files.rm(tidy(path), { recursive: Boolean(options?.recursive), force: Boolean(options?.force) });
  }

  cp(from: string, to: string, options?: CpOptions): Promise<void> {
    return this.#files.cp(tidy(from), tidy(to), { recursive: Boolean(options?.recursive) });
  }

  mv(from: string, to: string): Promise<void> {
    return this.#files.rename(tidy(from), tidy(to));
  }

  link(existing: string, path: string): Promise<void> {
    return this.#files.link(tidy(existing), tidy(path));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.#files.symlink(target, tidy(path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.#files.chmod(tidy(path), mode);
  }

  async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    // A date that a command got from `stat` is a proxy, which dies with that command.
    await this.#files.utimes(tidy(path), new Date(atime.getTime()), new Date(mtime.getTime()));
  }
}
