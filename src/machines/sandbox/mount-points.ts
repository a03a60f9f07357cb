import { chmodSync, closeSync, constants, fstatSync, mkdirSync, openSync } from "node:fs";
import { quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isWithin } from "../../paths.ts";

const O_PATH = 0o10000000;

/**
 * Makes the folders on which a sandbox mounts, and proves that no link stands in the way: an engine would follow it,
 * and make them on the host.
 */
export function makeMountPoints(root: string, paths: string[]): void {
  for (const path of paths) {
    if (!paths.some((other) => other !== path && isWithin(path, other))) makeMountPoint(root, path);
  }
}

function makeMountPoint(root: string, path: string): void {
  const linux = process.platform === "linux";
  const flags = (linux ? O_PATH : constants.O_RDONLY) | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  let reached = "";
  let folder = openSync(root, flags);
  try {
    for (const name of path.split("/").filter(Boolean)) {
      const parent = linux ? `/proc/self/fd/${folder}` : root + reached;
      reached += `/${name}`;
      // A guest may have taken its own rights away, which must not stop every later start.
      const { mode } = fstatSync(folder);
      if ((mode & 0o700) !== 0o700) chmodSync(parent, (mode & 0o7777) | 0o700);
      quietly(() => mkdirSync(`${parent}/${name}`));
      const next = openSync(`${parent}/${name}`, flags);
      closeSync(folder);
      folder = next;
    }
  } catch (cause) {
    if (!["ENOTDIR", "ELOOP"].includes((cause as NodeJS.ErrnoException).code ?? "")) throw cause;
    throw new FsError("ENOTDIR", `the sandbox cannot show '${path}', since the workspace's '${reached}' is no folder`, {
      cure: "remove or rename it with the file calls",
      path: reached,
      cause,
    });
  } finally {
    closeSync(folder);
  }
}
