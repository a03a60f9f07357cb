import { pathError } from "../errors.ts";
import { followLinks } from "./follow-links.ts";
import { resolvePath } from "./resolve-path.ts";
import type { Method } from "./vfs.ts";
import { type Call, Wrapper } from "./wrapper.ts";

/** Takes paths that are not tidy, and resolves their `..` after symlinks. Parents are still created, and modes not enforced. */
export class LenientFiles extends Wrapper {
  protected override async around<T>(_method: Method, path: string, call: Call<T>): Promise<T> {
    return call(this.inner, await this.#tidy(path));
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    await super.cp(await this.#tidy(from), to, options);
  }

  override async rename(from: string, to: string): Promise<void> {
    await super.rename(await this.#tidy(from), to);
  }

  override async link(existing: string, path: string): Promise<void> {
    await super.link(await this.#tidy(existing), path);
  }

  async #tidy(path: string): Promise<string> {
    if (path === "") throw pathError("ENOENT", "open", path);
    const [, above, below = ""] = /^(.*\/\.\.)(?:\/|$)(.*)/s.exec(path) ?? [];
    if (above === undefined) return resolvePath("/", path);
    const folder = await followLinks(above, true, async (step) =>
      (await this.inner.lookup(step))?.type === "symlink" ? this.inner.readlink(step) : undefined,
    );
    return resolvePath(folder, `./${below}`);
  }
}
