import { FsError } from "../../errors.ts";
import { OWN_MACHINE, SYSTEM_FOLDERS } from "../remote/descriptions.ts";
import type { RemoteProvider } from "../remote/types.ts";
import { cannotKeep, checkLimits, describeLimits, isAsked } from "../sandbox/limits/options.ts";
import { allowlistOf, describeNetwork } from "../sandbox/network/options.ts";

/** One pod for each workspace, through `kubectl`. */
export const kubernetes: RemoteProvider = {
  options: ["image", "namespace", "context", "pod", "network", "limits", "secrets"],

  check(options) {
    if (options.image === undefined || /\s/.test(options.image.trim())) {
      throw new FsError("EINVAL", "the provider kubernetes needs the name of an `image`", {
        cure: 'give one, as in { type: "kubernetes", image: "node:24" }',
      });
    }
    if (options.namespace !== undefined && !/^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/.test(options.namespace.trim())) {
      throw new FsError("EINVAL", "namespace must be up to 63 lower-case letters, digits and dashes");
    }
    allowlistOf(options);
    checkLimits(options);
    if (isAsked(options, "processes"))
      throw cannotKeep("processes", "a pod has no limit of its own on processes", "set the kubelet's podPidsLimit");
  },

  reservedPaths: () => SYSTEM_FOLDERS,
  folder: () => undefined,

  describe: (options) =>
    `A real shell (bash if the image has it, else sh) in a container of the image ${options.image}. ` +
    `There is no sudo, and the image's own files are read-only. ${OWN_MACHINE} ` +
    describeNetwork(options) +
    describeLimits(options),

  load: async () => (await import("./kubernetes/driver.ts")).driver,
};
