import { basename, join } from "node:path";
import { FsError } from "../../errors.ts";
import { lstatIfAny } from "../../host/folder.ts";
import { holdsWork } from "../../host/holds-work.ts";
import { type Home, isHomeFree, lockHome } from "../../host/home-lock.ts";
import { upgradeFreeHomes } from "../../host/released-home.ts";
import type { CheckoutRoot, OpenMount } from "../../workspace/index.ts";
import { forgetSize } from "./home-size.ts";

export { type Home, isHomeFree };

/** As many processes and managers may use one workspace in the same way at once. */
const SLOTS = 1000;

/** Takes the first of `preferred` that is free, or else the first free slot of `name`. */
export function claimHome(root: CheckoutRoot, name: string, preferred: string[] = []): Home {
  for (let slot = -preferred.length; slot < SLOTS; slot++) {
    const home = claimHomeAt(root, preferred[slot + preferred.length] ?? root.makeHome(`${name}.${slot}`));
    if (home) return home;
  }
  throw new FsError("EBUSY", `${SLOTS} checkouts of this workspace are in use in '${root.path}'`);
}

export function claimHomeAt(root: CheckoutRoot, path: string): Home | undefined {
  const home = lockHome(path);
  if (home) forgetSize(root, path);
  return home;
}

/** Whether `path` is one of the slots of `name`. */
export function isHomeOf(name: string, path: string): boolean {
  return basename(path).startsWith(`${name}.`);
}

/** For a shell's commands. One in which an earlier server has left work comes first. */
export async function claimHomeFor(mount: OpenMount, variant: string): Promise<Home> {
  const { checkoutRoot } = mount.closeHooks;
  const name = `${mount.key}.${variant}`;
  const homes = checkoutRoot.homes(`${mount.key}.`);
  const upgraded = await upgradeFreeHomes(homes);
  const home = claimHome(
    checkoutRoot,
    name,
    homes.filter((path) => isHomeOf(name, path) && holdsWork(path)),
  );
  for (const path of upgraded.filter((path) => path !== home.path && holdsWork(path))) {
    const reason = `the sandbox that an earlier version left in '${path}' has been stopped, and may have unsaved work there`;
    const cure = "wait for its processes, or run a command with the options that it had";
    mount.background.failed("process", new FsError("EIO", reason, { cure }));
  }
  return home;
}

/** The home that `claimHome` would take now. It makes none. */
export function nextHome(root: CheckoutRoot, name: string): string {
  for (let slot = 0; ; slot++) {
    const path = join(root.path, `${name}.${slot}`);
    if (!lstatIfAny(path) || isHomeFree(path)) return path;
  }
}
