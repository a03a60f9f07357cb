import { delimiter, join } from "node:path";
import { FsError } from "../../errors.ts";
import { findProgram, SYSTEM_PATH } from "../../host/find-program.ts";
import { gitVariables, systemGitConfig, writeGitIdentity } from "../../host/git-identity.ts";
import type { SandboxProvider } from "../sandbox/types.ts";

/** No wall at all: commands run in the checkout as the server's user. */
export const local: SandboxProvider = {
  confines: false,
  options: ["expose", "network", "secrets"],

  check({ network = "host", secrets = {} }) {
    if (Object.keys(secrets).length > 0) {
      throw new FsError(
        "ENOTSUP",
        "the provider local cannot keep `secrets`: its commands can read all that the server can",
        {
          cure: "use bubblewrap, or hand over the value itself in `env`",
        },
      );
    }
    if (network === "host") return;
    throw new FsError("ENOTSUP", "the provider local cannot restrict the network", {
      cure: "leave `network` out, or use bubblewrap",
    });
  },

  reservedPaths: () => [],

  describe: () =>
    "Real bash, with this machine's programs and network. It is not confined: " +
    "only files under the working directory, $HOME and $TMPDIR belong to the workspace and are saved.",

  plan({ options, root, readonly, binds, shared }) {
    if (readonly || binds.length > 0) {
      throw new FsError("ENOTSUP", "the provider local cannot make a folder read-only, or show it at another path", {
        cure: "use bubblewrap",
      });
    }
    const hostPath = process.env.PATH ?? SYSTEM_PATH;
    const bash = findProgram("bash", hostPath + delimiter + SYSTEM_PATH);
    if (!bash) throw new FsError("ENOTSUP", "the provider local found no bash on PATH", { cure: "install bash" });
    const PATH = [...(options.expose ?? []).map((folder) => join(folder, "bin")), hostPath].join(delimiter);
    return {
      start: [bash],
      shared,
      hostEnv: { PATH: SYSTEM_PATH + delimiter + hostPath },
      env: { PATH, SHELL: bash, TMPDIR: join(root, "tmp"), ...gitVariables(shared) },
      prepare: () => writeGitIdentity(shared, [systemGitConfig(PATH)]),
    };
  },
};
