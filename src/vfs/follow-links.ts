import { posix } from "node:path";
import { pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";

/**
 * Where `path` leads, name by name, for a tree whose symlinks cannot be left to the workspace. `targetOf` is asked about
 * each step, and is undefined for what is no symlink. Without `followsLast`, it is not asked about the last.
 */
export async function followLinks(
  path: string,
  followsLast: boolean,
  targetOf: (path: string) => Promise<string | undefined>,
): Promise<string> {
  const rest = path.split("/").reverse();
  let [real, hops] = ["/", 0];
  for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
    const next = posix.join(real, name);
    const target = next !== real && (followsLast || rest.length > 0) ? await targetOf(next) : undefined;
    if (target === undefined) real = next;
    else if (++hops > LIMITS.symlinkHops) throw pathError("ELOOP", "open", path);
    else {
      if (target.startsWith("/")) real = "/";
      rest.push(...target.split("/").reverse());
    }
  }
  return real;
}
