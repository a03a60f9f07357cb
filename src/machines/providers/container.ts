import { FsError } from "../../errors.ts";
import { SYSTEM_FOLDERS } from "../remote/descriptions.ts";
import type { EitherProvider, RemoteProvider } from "../remote/types.ts";
import { checkLimits, describeLimits, isAsked } from "../sandbox/limits/options.ts";
import { allowlistOf, describeNetwork } from "../sandbox/network/options.ts";
import type { ProviderOptions } from "../sandbox/types.ts";

/** The same where the engine cannot be trusted with this host's folders. */
const inVolumes: Pick<RemoteProvider, "folder" | "load"> = {
  folder: () => undefined,
  load: async () => (await import("./container/volumes.ts")).driver,
};

/** Any image that has `sh`, under Docker or Podman. */
export const container: EitherProvider = {
  confines: true,
  options: ["image", "engine", "runtime", "engineArgs", "volume", "expose", "network", "limits", "secrets"],

  check(options) {
    const { image } = options;
    if (image === undefined || /^-|\s/.test(image)) {
      throw new FsError("EINVAL", "the provider container needs the name of an `image`", {
        cure: 'give one, as in { type: "container", image: "node:24" }',
      });
    }
    allowlistOf(options);
    checkLimits(options);
    const unkept = options.expose?.length
      ? "expose"
      : (["processes", "diskBytes"] as const).find((name) => isAsked(options, name));
    if (unkept && hasVolumes(options)) {
      throw new FsError("ENOTSUP", `the provider container cannot keep \`${unkept}\` with its checkout in a volume`, {
        cure: "leave it out, or on Linux say volume: false",
      });
    }
  },

  remote: (options) => (hasVolumes(options) ? { ...container, ...inVolumes } : undefined),

  reservedPaths: ({ expose = [] }) => [...SYSTEM_FOLDERS, ...expose],

  describe: (options) =>
    `A real shell (bash if the image has it, else sh) in a container of the image ${options.image}. ` +
    "There is no sudo, the image's own files are read-only, and no command can add an entry to / itself. " +
    describeNetwork(options) +
    describeLimits(options),

  plan: async (spec) => (await import("./container/plan.ts")).planContainer(spec, SYSTEM_FOLDERS),
};

/** Elsewhere than on Linux, every engine runs in a VM. */
function hasVolumes({ volume = process.platform !== "linux" }: ProviderOptions): boolean {
  return volume;
}
