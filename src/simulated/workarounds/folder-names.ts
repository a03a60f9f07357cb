import type { IFileSystem } from "just-bash";
import { pathError } from "../../errors.ts";
import { unlessPathError } from "../../vfs/errors.ts";

/** Nothing is there, and nothing can be made there. */
const NOWHERE = "/dev/(empty name)";

/**
 * just-bash tidies a name before the filesystem sees it, so `f/` is the file `f`, and the empty name is the current
 * folder: `rm -rf "$unset"` would empty the workspace. This remembers how the running command spelt its paths.
 */
export class FolderNames {
  readonly #fs: IFileSystem;
  readonly #slashed = new Set<string>();
  #isEmptySpelt = true;

  constructor(fs: IFileSystem) {
    this.#fs = fs;
  }

  /** A command may resolve the empty name for its own ends, which it did not if it was given one. */
  reset(args: readonly string[] = [""]): void {
    if (this.#slashed.size > 0) this.#slashed.clear();
    this.#isEmptySpelt = args.includes("");
  }

  resolve(base: string, name: string): string {
    if (name === "" && this.#isEmptySpelt) return NOWHERE;
    const path = this.#fs.resolvePath(base, name);
    if (name.endsWith("/") || name.endsWith("/.")) this.#slashed.add(path);
    else if (this.#slashed.size > 0) this.#slashed.delete(path);
    return path;
  }

  mustBeFolder(path: string): boolean {
    return this.#slashed.size > 0 && this.#slashed.has(path);
  }

  /** Runs `call`, unless `path` was spelt as a folder and is something else. */
  using<T>(path: string, call: () => Promise<T>): Promise<T> {
    if (!this.mustBeFolder(path)) return call();
    return unlessPathError(this.#fs.stat(path)).then((stat) => {
      if (stat && !stat.isDirectory) throw pathError("ENOTDIR", "open", `${path}/`);
      return call();
    });
  }

  /** Runs `call`, which makes `path` something other than a folder, unless it was spelt as one. */
  making<T>(path: string, call: () => Promise<T>): Promise<T> {
    return this.mustBeFolder(path) ? Promise.reject(pathError("ENOTDIR", "open", `${path}/`)) : call();
  }
}
