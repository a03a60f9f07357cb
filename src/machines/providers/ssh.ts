import { FsError } from "../../errors.ts";
import { refuseNetwork, SHARED_MACHINE } from "../remote/descriptions.ts";
import type { RemoteProvider } from "../remote/types.ts";
import { describeSecrets } from "../sandbox/network/secret-options.ts";

/** A shared machine, through the user's own `ssh` and its configuration. */
export const ssh: RemoteProvider = {
  options: ["host", "sshArgs", "folder", "secrets", "network"],

  check(options) {
    if (options.host === undefined || /^-|[\s\p{C}]/u.test(options.host.trim())) {
      throw new FsError("EINVAL", "the provider ssh needs a `host`", {
        cure: 'give one as ssh takes it, as in { type: "ssh", host: "me@example.com" }',
      });
    }
    refuseNetwork("ssh", options);
  },

  keepsCheckouts: true,
  reservedPaths: () => [],
  folder: ({ folder = "" }) => folder,
  describe: (options) =>
    `A real shell on another machine, with its programs and network. ${SHARED_MACHINE}${describeSecrets(options)}`,
  load: async () => (await import("./ssh/driver.ts")).driver,
};
