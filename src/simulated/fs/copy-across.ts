import { pathError } from "../../errors.ts";
import { childPath } from "../../paths.ts";
import type { Layer } from "./layer.ts";
import { isSystemPath } from "./system-files.ts";

/** `cp` from one layer to another, as in `cp /dev/null log`. */
export async function copyAcross(
  source: Layer,
  from: string,
  target: Layer,
  to: string,
  recursive: boolean,
): Promise<void> {
  const stat = await (recursive ? source.lstat(from) : source.stat(from));
  if (stat.isSymbolicLink) return target.symlink(await source.readlink(from), to);
  if (stat.isFile) {
    await target.writeFile(to, await source.readFileBuffer(from));
  } else {
    if (!recursive) throw pathError("EISDIR", "cp", from);
    await target.mkdir(to, { recursive: true });
    for (const { name } of await source.readdirWithFileTypes(from)) {
      await copyAcross(source, childPath(from, name), target, childPath(to, name), true);
    }
  }
  if (!isSystemPath(from) && !isSystemPath(to)) await target.chmod(to, stat.mode);
}
