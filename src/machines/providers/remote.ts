import { FsError } from "../../errors.ts";
import { OWN_MACHINE, refuseNetwork, SHARED_MACHINE, SYSTEM_FOLDERS } from "../remote/descriptions.ts";
import type { RemoteProvider } from "../remote/types.ts";
import { describeSecrets } from "../sandbox/network/secret-options.ts";

/** Any `Machine`. */
export const remote: RemoteProvider = {
  options: ["connect", "folder", "secrets", "network"],

  check(options) {
    if (!options.connect) {
      throw new FsError("EINVAL", "the provider remote needs `connect`, a function that gives a machine", {
        cure: "give one in code; docs/reference/providers.md has recipes",
      });
    }
    if (options.folder?.startsWith("/") === false)
      throw new FsError("EINVAL", "folder must be an absolute path on the machine");
    refuseNetwork("remote", options);
  },

  keepsCheckouts: true,
  reservedPaths: ({ folder }) => (folder === undefined ? SYSTEM_FOLDERS : []),
  folder: ({ folder }) => folder,
  describe: (options) =>
    `A real shell on another machine, with its programs and network. ${options.folder === undefined ? OWN_MACHINE : SHARED_MACHINE}` +
    describeSecrets(options),
  load: async () => (await import("./remote/driver.ts")).driver,
};
