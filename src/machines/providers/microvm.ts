import { SYSTEM_FOLDERS } from "../remote/descriptions.ts";
import type { RemoteProvider } from "../remote/types.ts";
import { checkLimits, describeLimits } from "../sandbox/limits/options.ts";
import { allowlistOf, describeNetwork } from "../sandbox/network/options.ts";

/** A kernel of its own for each workspace, on QEMU, around the host's own programs. */
export const microvm: RemoteProvider = {
  options: ["kernel", "modules", "rootfs", "accel", "expose", "network", "limits", "secrets"],

  check(options) {
    allowlistOf(options);
    checkLimits(options);
  },

  reservedPaths: ({ expose = [] }) => [...SYSTEM_FOLDERS, ...expose],
  folder: () => undefined,

  describe: (options) =>
    "Real bash in a Linux virtual machine, with the programs that are installed on its host. " +
    `There is no root or sudo, and ${["/usr", "/etc", ...(options.expose ?? [])].join(", ")} are read-only. ` +
    describeNetwork(options) +
    describeLimits(options),

  load: async () => (await import("./microvm/driver.ts")).driver,
};
