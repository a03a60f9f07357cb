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

/** A `Vfs` in the shape that just-bash asks for. */
export class JustBashFs implements Required<IFileSystem> {
  readonly #files: Vfs;
  readonly #layout: ShellLayout;
  readonly #resolve: typeof resolvePath;

  /** `resolve` makes of a name the kind of path that `files` takes. */
  constructor(files: Vfs, layout: ShellLayout, resolve: typeof resolvePath = resolvePath) {
    this.#resolve = resolve;
    this.#files = files;
    this.#layout = layout;
  }

  /** For `new Bash()`, which lays out its folders only on a filesystem with this method. Nothing is stored. */
  mkdirSync(path: string): void {
    if (isSystemPath(path)) this.#layout.system.addFolder(path);
    else this.#layout.imply(resolvePath("/", path));
  }

  /** For `new Bash()`, which lists its commands in `/bin` only on a filesystem with this method. Nothing is stored. */
  writeFileSync(path: string, content: FileContent): void {
    if (!isSystemPath(path)) throw new FsError("ENOTSUP", `a workspace has no synchronous writes, open '${path}'`);
    this.#layout.system.addFile(path, content);
  }

  resolvePath(base: string, path: string): string {
    return this.#resolve(base, path);
  }

  getAllPaths(): string[] {
    return this.#files.allPaths();
  }

  async readFile(path: string, options?: EncodingOption): Promise<string> {
    return toText(await this.#files.readFile(this.#absolute(path), LIMITS.textBytes), options, path);
  }

  readFileBytes(path: string): Promise<ByteString> {
    return this.readFile(path, "binary") as Promise<unknown> as Promise<ByteString>;
  }

  readFileBuffer(path: string): Promise<Uint8Array> {
    return this.#files.readFile(this.#absolute(path));
  }

  async writeFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    await this.#files.writeFile(this.#absolute(path), toBytes(content, options));
  }

  async appendFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    await this.#files.appendFile(this.#absolute(path), toBytes(content, options));
  }

  exists(path: string): Promise<boolean> {
    return this.#files.exists(this.#absolute(path));
  }

  async stat(path: string): Promise<FsStat> {
    return toFsStat(await this.#files.stat(this.#absolute(path)));
  }

  async lstat(path: string): Promise<FsStat> {
    return toFsStat(await this.#files.lstat(this.#absolute(path)));
  }

  realpath(path: string): Promise<string> {
    return this.#files.realpath(this.#absolute(path));
  }

  readlink(path: string): Promise<string> {
    return this.#files.readlink(this.#absolute(path));
  }

  async readdir(path: string): Promise<string[]> {
    return (await this.#files.readdir(this.#absolute(path))).map(({ name }) => name);
  }

  async readdirWithFileTypes(path: string): Promise<Dirent[]> {
    return (await this.#files.readdir(this.#absolute(path))).map(toDirent);
  }

  mkdir(path: string, options?: MkdirOptions): Promise<void> {
    return this.#files.mkdir(this.#absolute(path), { recursive: Boolean(options?.recursive) });
  }

  createExclusive(path: string, { directory, mode }: CreateExclusiveOptions): Promise<void> {
    return directory
      ? this.#files.mkdir(this.#absolute(path), { mode })
      : this.#files.createFile(this.#absolute(path), mode);
  }

  rm(path: string, options?: RmOptions): Promise<void> {
    return this.#files.rm(this.#absolute(path), {
      recursive: Boolean(options?.recursive),
      force: Boolean(options?.force),
    });
  }

  cp(from: string, to: string, options?: CpOptions): Promise<void> {
    return this.#files.cp(this.#absolute(from), this.#absolute(to), { recursive: Boolean(options?.recursive) });
  }

  mv(from: string, to: string): Promise<void> {
    return this.#files.rename(this.#absolute(from), this.#absolute(to));
  }

  link(existing: string, path: string): Promise<void> {
    return this.#files.link(this.#absolute(existing), this.#absolute(path));
  }

  symlink(target: string, path: string): Promise<void> {
    return this.#files.symlink(target, this.#absolute(path));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.#files.chmod(this.#absolute(path), mode);
  }

  async utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    // A date that a command got from `stat` is a proxy, which dies with that command.
    await this.#files.utimes(this.#absolute(path), new Date(atime.getTime()), new Date(mtime.getTime()));
  }

  #absolute(path: string): string {
    return this.#resolve("/", path);
  }
}
