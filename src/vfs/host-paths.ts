import { unlessPathError } from "./errors.ts";
import { followLinks } from "./follow-links.ts";
import { METHODS, type Method } from "./vfs.ts";
import { type Call, Wrapper } from "./wrapper.ts";

// A provider without walls cannot move paths, so its commands know the workspace's files by their place in a checkout.

const CHECKOUT_ROOT = /^.*\/[0-9a-f]{32}-[0-9a-f]{32}\.[0-9a-f]{8}\.\d+\/root(?=\/|$)/s;

/** The workspace's name for a path of any checkout. Any other path is returned as it is. */
export function workspacePath(path: string): string {
  const stripped = typeof path === "string" ? path.replace(CHECKOUT_ROOT, "") : path;
  return stripped === "" && path !== "" ? "/" : stripped;
}

/** Takes places in a checkout for the workspace's paths, also in a symlink, as `ln -s "$PWD/a" b` stores one. */
export class HostPaths extends Wrapper {
  protected override async around<T>(method: Method, path: string, call: Call<T>): Promise<T> {
    return call(this.inner, await this.#translate(path, METHODS[method].follows || method === "mkdir"));
  }

  override async cp(from: string, to: string, options?: { recursive?: boolean }): Promise<void> {
    await super.cp(await this.#translate(from, !options?.recursive), to, options);
  }

  override async rename(from: string, to: string): Promise<void> {
    await super.rename(await this.#translate(from, false), to);
  }

  override async link(existing: string, path: string): Promise<void> {
    await super.link(await this.#translate(existing, false), path);
  }

  /** A path that meets no such symlink is left to the tree. */
  async #translate(given: string, followsLast: boolean): Promise<string> {
    const path = workspacePath(given);
    let hasMetOne = false;
    const following = followLinks(path, followsLast, async (step) => {
      if ((await unlessPathError(this.inner.lookup(step)))?.type !== "symlink") return undefined;
      const stored = await this.inner.readlink(step);
      hasMetOne ||= workspacePath(stored) !== stored;
      return workspacePath(stored);
    });
    const real = await unlessPathError(following);
    return hasMetOne && real ? real : path;
  }
}
