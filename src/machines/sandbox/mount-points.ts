import { chmodSync, closeSync, constants, fstatSync, lstatSync, mkdirSync, openSync } from "node:fs";
import { quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { isWithin } from "../../paths.ts";
import type { SandboxSpec } from "./types.ts";

const O_PATH = 0o10000000;

/**
 * Makes the folders on which a sandbox mounts, and proves that no link stands in the way: an engine would follow it,
 * and make them on the host. Guests can put one in the checkout and in any writable bind, and a read-only one may bring its own.
 */
export function makeMountPoints(
  { root, binds, options }: Pick<SandboxSpec, "root" | "binds" | "options">,
  reserved: string[],
): void {
  const paths = [...reserved, ...binds.map(({ path }) => path)].sort((a, b) => b.length - a.length);
  for (const path of paths) {
    const above = paths.find((other) => other !== path && isWithin(path, other));
    const bind = binds.find((each) => each.path === above);
    if (above === undefined) makeMountPoint(root, "", path);
    else if (bind && !bind.readonly) makeMountPoint(bind.source, above, path);
    else if (bind) refuseLinks(bind.source, above, path);
    else if (options.expose?.includes(above) && !reserved.includes(path)) refuseLinks(above, above, path);
  }
}

/** For a `root` that is not ours to write to. Guests see it at `top`. */
function refuseLinks(root: string, top: string, path: string): void {
  let reached = "";
  for (const name of path.slice(top.length).split("/").filter(Boolean)) {
    reached += `/${name}`;
    if (!lstatSync(root + reached, { throwIfNoEntry: false })?.isSymbolicLink()) continue;
    throw new FsError("ENOTDIR", `the sandbox cannot show '${path}', since '${top + reached}' is a symlink`, {
      cure: "show it at another path",
      path: top + reached,
    });
  }
}

/** Guests see `root` at `top`. */
function makeMountPoint(root: string, top: string, path: string): void {
  const linux = process.platform === "linux";
  const flags = (linux ? O_PATH : constants.O_RDONLY) | constants.O_DIRECTORY | constants.O_NOFOLLOW;
  let reached = top;
  let folder = openSync(root, flags);
  try {
    for (const name of path.slice(top.length).split("/").filter(Boolean)) {
      const parent = linux ? `/proc/self/fd/${folder}` : root + reached.slice(top.length);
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
