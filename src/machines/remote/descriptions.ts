// What the remote providers say of themselves, without loading any of them.

import { FsError } from "../../errors.ts";
import type { ProviderOptions } from "../sandbox/types.ts";

/** Of any Linux machine that is a workspace's alone. It may turn out to have more. */
export const SYSTEM_FOLDERS: string[] = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"],
  ...["/etc", "/var", "/proc", "/sys", "/dev", "/run"],
];

export const SHARED_MACHINE =
  "Only files under the working directory, $HOME and $TMPDIR belong to the workspace and are saved.";
export const OWN_MACHINE = "Files under /workspace, /tmp and $HOME are saved, and the machine's own are not.";

/** For a provider whose machine has a network of its own. */
export function refuseNetwork(type: string, { network }: ProviderOptions): void {
  if (network === undefined) return;
  throw new FsError("ENOTSUP", `the provider ${type} keeps its machine's own network, and takes no \`network\``, {
    cure: "leave it out, and restrict the machine itself",
  });
}
