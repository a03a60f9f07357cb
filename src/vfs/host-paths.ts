import { posix } from "node:path";
import { LIMITS } from "../limits.ts";

// A provider without walls cannot move paths, so its commands know the workspace's files by their place in a checkout.

const CHECKOUT_ROOT = /^.*\/[0-9a-f]{32}-[0-9a-f]{32}\.[0-9a-f]{8}\.\d+\/root(?=\/|$)/s;

/** The workspace's name for a path of any checkout. Any other path is returned as it is. */
export function workspacePath(path: string): string {
  const stripped = typeof path === "string" ? path.replace(CHECKOUT_ROOT, "") : path;
  return stripped === "" && path !== "" ? "/" : stripped;
}

/**
 * Where `path` leads if a symlink on its way names a place in a checkout, as `ln -s "$PWD/a" b` stores it. Any other
 * path is returned as it is. `targetOf` is undefined for what is no symlink.
 */
export async function throughHostLinks(
  path: string,
  targetOf: (path: string) => Promise<string | undefined>,
): Promise<string> {
  const rest = path.split("/");
  let at = "/";
  let hasMetOne = false;
  for (let hops = 0; rest.length > 0; ) {
    const next = posix.join(at, rest.shift() as string);
    const stored = await targetOf(next);
    if (stored === undefined) {
      at = next;
      continue;
    }
    if (++hops > LIMITS.symlinkHops) return path;
    const target = workspacePath(stored);
    hasMetOne ||= target !== stored;
    if (target.startsWith("/")) at = "/";
    rest.unshift(...target.split("/"));
  }
  return hasMetOne ? at : path;
}
