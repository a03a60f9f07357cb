import { logCaught } from "../debug.ts";
import { hasCode, pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { isWithin, parentPath } from "../paths.ts";
import { copyAcross } from "./copy-across.ts";
import { isSystemPath } from "./devices.ts";
import { unlessPathError } from "./errors.ts";
import { resolvePath } from "./resolve-path.ts";
import { METHODS, type Method, type StoredPath, type Vfs } from "./vfs.ts";
import { type Call, Wrapper } from "./wrapper.ts";

/** `files` stands in for the folder `at`, and is given whole paths. */
export type Mount = readonly [at: string, files: Vfs];

/** A tree with others in the place of some of its folders, as for `/dev` and a private `/tmp`. */
export class Mounts extends Wrapper {
  readonly #mounts: readonly Mount[];

  constructor(inner: Vfs, mounts: readonly Mount[]) {
    super(inner);
    this.#mounts = mounts;
  }

  /** Each tree follows its own symlinks. One that leads to another tree, as to `/dev/null`, looks dangling to it. */
  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    try {
      return await call(this.#holderOf(path), path);
    } catch (error) {
      logCaught(error);
      const target = METHODS[method].follows && hasCode(error, "ENOENT") ? await this.#linkAcross(path) : undefined;
      if (target === undefined) throw error;
      return call(this.#holderOf(target), target);
    }
  }

  override async exists(path: string): Promise<boolean> {
    if (await unlessPathError(this.#holderOf(path).exists(path))) return true;
    const target = await this.#linkAcross(path);
    return target !== undefined && this.#holderOf(target).exists(target);
  }

  override allPaths(): string[] {
    const trees = new Set([this.inner, ...this.#mounts.map(([, files]) => files)]);
    return [
      ...new Set([...trees].flatMap((files) => files.allPaths().filter((path) => this.#holderOf(path) === files))),
    ];
  }

  override async stored(path: string): Promise<StoredPath | undefined> {
    const meetsMount = this.#mounts.some(([at]) => isWithin(path, at) || isWithin(at, path));
    return meetsMount || (await this.#linkAcross(path)) ? undefined : this.inner.stored(path);
  }

  override cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    const [source, target] = [this.#holderOf(from), this.#holderOf(to)];
    if (source === target) return target.cp(from, to, options);
    return copyAcross(source, from, target, to, options?.recursive === true);
  }

  override async rename(from: string, to: string): Promise<void> {
    const files = this.#holderOf(from);
    if (files === this.#holderOf(to)) return files.rename(from, to);
    // A private /tmp exists only beside a read-only workspace.
    throw pathError(isSystemPath(from) || isSystemPath(to) ? "EPERM" : "EROFS", "rename", from, to);
  }

  override async link(existing: string, path: string): Promise<void> {
    const files = this.#holderOf(existing);
    if (files !== this.#holderOf(path)) throw pathError("EPERM", "link", existing, path);
    await files.link(existing, path);
  }

  #holderOf(path: string): Vfs {
    for (const [at, files] of this.#mounts) if (path.startsWith(at) && isWithin(path, at)) return files;
    return this.inner;
  }

  async #linkAcross(path: string): Promise<string | undefined> {
    const files = this.#holderOf(path);
    let at = path;
    for (
      let hops = 0;
      hops < LIMITS.symlinkHops && (await unlessPathError(files.lookup(at)))?.type === "symlink";
      hops++
    ) {
      at = resolvePath(parentPath(at), await files.readlink(at));
      if (this.#holderOf(at) !== files) return at;
    }
    return undefined;
  }
}
