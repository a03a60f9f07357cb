import { pathError } from "../errors.ts";
import { childPath } from "../paths.ts";
import { isSystemPath } from "./devices.ts";
import type { Vfs } from "./vfs.ts";

/** `cp` from one tree to another, as in `cp /dev/null log`. */
export async function copyAcross(
  source: Vfs,
  from: string,
  target: Vfs,
  to: string,
  recursive: boolean,
): Promise<void> {
  const stat = await (recursive ? source.lstat(from) : source.stat(from));
  if (stat.type === "symlink") return target.symlink(await source.readlink(from), to);
  if (stat.type === "file") {
    await target.writeFile(to, await source.readFile(from));
  } else {
    if (!recursive) throw pathError("EISDIR", "cp", from);
    await target.mkdir(to, { recursive: true });
    for (const { name } of await source.readdir(from)) {
      await copyAcross(source, childPath(from, name), target, childPath(to, name), true);
    }
  }
  if (!isSystemPath(from) && !isSystemPath(to)) await target.chmod(to, stat.mode);
}
