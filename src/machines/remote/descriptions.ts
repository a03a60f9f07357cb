// What the remote providers have in common.

import { FsError } from "../../errors.ts";
import { isWithin } from "../../paths.ts";
import { HOME } from "../../supervisor/protocol/checkout/path-rules.ts";
import type { ProviderOptions } from "../sandbox/types.ts";

/** Where any Linux image or machine may keep its system. */
export const SYSTEM_FOLDERS: string[] = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"],
  ...["/etc", "/var", "/proc", "/sys", "/dev", "/run"],
];

export const SHARED_MACHINE =
  "Only files under the working directory, $HOME and $TMPDIR belong to the workspace and are saved.";
export const OWN_MACHINE = "Files under /workspace, /tmp and $HOME are saved, and the machine's own are not.";

/** An image may keep programs there, which a volume would hide. */
const IMAGES_OWN = ["/home", "/opt", "/root", "/go"];

/** Where a container with a read-only image needs a volume: for the workspace, the supervisor and attached folders. */
export function volumesOf({ folders, attached }: { folders: string[]; attached: string[] }): string[] {
  // An engine reads a colon as the start of options.
  const own = [
    "/workspace",
    "/tmp",
    HOME,
    "/var/lib/s3cfs",
    ...folders.filter((path) => !IMAGES_OWN.includes(path) && !path.includes(":")),
  ];
  return [...new Set([...own, ...attached.filter((at) => !at.includes(":") && !own.some((top) => isWithin(at, top)))])];
}

/** For a provider whose machine has a network of its own. */
export function refuseNetwork(type: string, { network }: ProviderOptions): void {
  if (network === undefined) return;
  throw new FsError("ENOTSUP", `the provider ${type} keeps its machine's own network, and takes no \`network\``, {
    cure: "leave it out, and restrict the machine itself",
  });
}
