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
import { pathError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import { isWithin, parentPath } from "../../paths.ts";
import { resolvePath } from "../../vfs/resolve-path.ts";
import { copyAcross } from "./copy-across.ts";
import { type EncodingOption, toBytes, toText } from "./encoding.ts";
import type { HostBridge } from "./host-bridge.ts";
import { type Dirent, isMissing, type Layer, unlessPathError, type WorkspaceLayer } from "./layer.ts";
import { isSystemPath, SYSTEM_ROOTS, SystemFiles } from "./system-files.ts";

type Call<T> = (layer: Layer, path: string) => Promise<T>;

/** just-bash's `IFileSystem`: sends each call through the bridge, to the layer that holds its path. */
export class ShellFs implements IFileSystem {
  readonly #workspace: WorkspaceLayer;
  readonly #system = new SystemFiles();
  readonly #scratch: Layer | undefined;
  readonly #bridge: HostBridge;

  /** `scratch` stands in for `/tmp`. */
  constructor(workspace: WorkspaceLayer, bridge: HostBridge, scratch?: Layer) {
    this.#workspace = workspace;
    this.#bridge = bridge;
    this.#scratch = scratch;
    for (const folder of [...SYSTEM_ROOTS, "/tmp"]) workspace.imply(folder);
  }

  /** For `new Bash()`, which lays out its folders only on a filesystem with this method. Nothing is stored. */
  mkdirSync(path: string): void {
    if (isSystemPath(path)) this.#system.addFolder(path);
    else this.#workspace.imply(resolvePath("/", path));
  }

  /** For `new Bash()`, which lists its commands in `/bin` only on a filesystem with this method. Nothing is stored. */
  writeFileSync(path: string, content: FileContent): void {
    if (!isSystemPath(path)) throw new Error(`ENOSYS: a workspace has no synchronous writes, open '${path}'`);
    this.#system.addFile(path, content);
  }

  resolvePath(base: string, path: string): string {
    return resolvePath(base, path);
  }

  getAllPaths(): string[] {
    const layers = [this.#workspace, this.#system, ...(this.#scratch ? [this.#scratch] : [])];
    const held = (layer: Layer): string[] => layer.getAllPaths().filter((path) => this.#layerOf(path) === layer);
    return this.#bridge.outside(() => [...new Set(layers.flatMap(held))]);
  }

  readFile(path: string, options?: EncodingOption): Promise<string> {
    return this.#following(path, async (layer, at) =>
      toText(await layer.readFileBuffer(at, LIMITS.textBytes), options, at),
    );
  }

  readFileBytes(path: string): Promise<ByteString> {
    return this.readFile(path, "binary") as Promise<unknown> as Promise<ByteString>;
  }

  readFileBuffer(path: string): Promise<Uint8Array> {
    return this.#following(path, (layer, at) => layer.readFileBuffer(at));
  }

  /** `end` is exclusive. */
  readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return this.#following(
      path,
      async (layer, at) => layer.readRange?.(at, start, end) ?? (await layer.readFileBuffer(at)).subarray(start, end),
    );
  }

  writeFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    return this.#following(path, (layer, at) => layer.writeFile(at, toBytes(content, options)));
  }

  appendFile(path: string, content: FileContent, options?: EncodingOption): Promise<void> {
    return this.#following(path, (layer, at) => layer.appendFile(at, toBytes(content, options)));
  }

  exists(path: string): Promise<boolean> {
    return this.#at(path, async (layer, at) => {
      if (await unlessPathError(layer.exists(at))) return true;
      const target = await this.#linkAcross(at);
      return target !== undefined && this.#layerOf(target).exists(target);
    });
  }

  stat(path: string): Promise<FsStat> {
    return this.#following(path, (layer, at) => layer.stat(at));
  }

  lstat(path: string): Promise<FsStat> {
    return this.#at(path, (layer, at) => layer.lstat(at));
  }

  realpath(path: string): Promise<string> {
    return this.#following(path, (layer, at) => layer.realpath(at));
  }

  readlink(path: string): Promise<string> {
    return this.#at(path, (layer, at) => layer.readlink(at));
  }

  readdir(path: string): Promise<string[]> {
    return this.#following(path, async (layer, at) => (await layer.readdirWithFileTypes(at)).map(({ name }) => name));
  }

  readdirWithFileTypes(path: string): Promise<Dirent[]> {
    return this.#following(path, (layer, at) => layer.readdirWithFileTypes(at));
  }

  mkdir(path: string, options?: MkdirOptions): Promise<void> {
    return this.#at(path, (layer, at) => layer.mkdir(at, options));
  }

  createExclusive(path: string, options: CreateExclusiveOptions): Promise<void> {
    return this.#at(path, (layer, at) => layer.createExclusive(at, options));
  }

  rm(path: string, options?: RmOptions): Promise<void> {
    return this.#at(path, (layer, at) => layer.rm(at, options));
  }

  cp(source: string, destination: string, options?: CpOptions): Promise<void> {
    const from = resolvePath("/", source);
    const origin = this.#layerOf(from);
    return this.#at(destination, (layer, to) =>
      layer === origin ? layer.cp(from, to, options) : copyAcross(origin, from, layer, to, options?.recursive === true),
    );
  }

  mv(source: string, destination: string): Promise<void> {
    const from = resolvePath("/", source);
    return this.#at(destination, async (layer, to) => {
      if (layer === this.#layerOf(from)) return layer.mv(from, to);
      // Scratch space exists only beside a read-only workspace.
      throw pathError(isSystemPath(from) || isSystemPath(to) ? "EPERM" : "EROFS", "rename", from, to);
    });
  }

  link(existing: string, path: string): Promise<void> {
    const from = resolvePath("/", existing);
    return this.#at(path, async (layer, to) => {
      if (layer !== this.#layerOf(from)) throw pathError("EPERM", "link", from, to);
      await layer.link(from, to);
    });
  }

  symlink(target: string, path: string): Promise<void> {
    return this.#at(path, (layer, at) => layer.symlink(target, at));
  }

  chmod(path: string, mode: number): Promise<void> {
    return this.#at(path, (layer, at) => layer.chmod(at, mode));
  }

  utimes(path: string, atime: Date, mtime: Date): Promise<void> {
    // A date that a command got from `stat` is a proxy, which dies with that command.
    return this.#at(path, async (layer, at) => layer.utimes(at, new Date(atime.getTime()), new Date(mtime.getTime())));
  }

  /** Whether the workspace alone says what `path` is and, if it is a folder, what is in it. */
  showsAsStored(path: string): boolean {
    return (
      this.#layerOf(path) === this.#workspace && !SYSTEM_ROOTS.some((root) => path === "/" || isWithin(root, path))
    );
  }

  /** As `showsAsStored`, and no attachment has a part in it either. */
  async isStoredAlone(path: string): Promise<boolean> {
    return this.showsAsStored(path) && (await this.#workspace.isStoredAlone?.(path)) !== false;
  }

  #layerOf(path: string): Layer {
    if (isSystemPath(path)) return this.#system;
    return this.#scratch && isWithin(path, "/tmp") ? this.#scratch : this.#workspace;
  }

  #at<T>(path: string, call: Call<T>): Promise<T> {
    const at = resolvePath("/", path);
    return this.#bridge.pass(at, () => call(this.#layerOf(at), at));
  }

  /** A layer follows its own symlinks. One that leads to another layer, as to `/dev/null`, looks dangling to it. */
  #following<T>(path: string, call: Call<T>): Promise<T> {
    return this.#at(path, async (layer, at) => {
      try {
        return await call(layer, at);
      } catch (error) {
        const target = isMissing(error) ? await this.#linkAcross(at) : undefined;
        if (target === undefined) throw error;
        return call(this.#layerOf(target), target);
      }
    });
  }

  async #linkAcross(path: string): Promise<string | undefined> {
    const layer = this.#layerOf(path);
    if (layer === this.#workspace && !(await unlessPathError(this.#workspace.isSymlink(path)))) return undefined;
    let at = path;
    for (let hops = 0; hops < LIMITS.symlinkHops; hops++) {
      const target = await unlessPathError(layer.readlink(at));
      if (target === undefined) break;
      at = resolvePath(parentPath(at), target);
      if (this.#layerOf(at) !== layer) return at;
    }
    return undefined;
  }
}
