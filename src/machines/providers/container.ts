import { FsError } from "../../errors.ts";
import { checkLimits, describeLimits } from "../sandbox/limits/options.ts";
import { allowlistOf, describeNetwork } from "../sandbox/network/options.ts";
import type { SandboxProvider } from "../sandbox/types.ts";

/** Where any image may keep its system. Its other folders show too, unless the workspace has one of the same name. */
const SYSTEM_FOLDERS = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"],
  ...["/etc", "/var", "/proc", "/sys", "/dev", "/run"],
];

/** Any image that has `sh`, under Docker or Podman. */
export const container: SandboxProvider = {
  confines: true,
  options: ["image", "engine", "runtime", "engineArgs", "expose", "network", "limits", "secrets"],

  check(options) {
    const { image } = options;
    if (image === undefined || /^-|\s/.test(image)) {
      throw new FsError("EINVAL", "the provider container needs the name of an `image`", {
        cure: 'give one, as in { type: "container", image: "node:24" }',
      });
    }
    allowlistOf(options);
    checkLimits(options);
  },

  reservedPaths: ({ expose = [] }) => [...SYSTEM_FOLDERS, ...expose],

  describe: (options) =>
    `A real shell (bash if the image has it, else sh) in a container of the image ${options.image}. ` +
    "There is no sudo, the image's own files are read-only, and no command can add an entry to / itself. " +
    describeNetwork(options) +
    describeLimits(options),

  plan: async (spec) => (await import("./container/plan.ts")).planContainer(spec, SYSTEM_FOLDERS),
};
