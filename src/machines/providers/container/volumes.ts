// A container whose engine runs in a VM or on another host. Like a pod, it has its checkout in volumes that go with it.

import { logCaught } from "../../../debug.ts";
import { childShell } from "../../remote/child-shell.ts";
import { volumesOf } from "../../remote/descriptions.ts";
import type { MachineDriver } from "../../remote/types.ts";
import { SCRIPTS } from "../../sandbox/supervisor-program.js";
import { callEngine, findEngine } from "./engine.ts";
import { findEnforcers } from "./limits.ts";
import { execLine, LABEL, removalLine, runArgs } from "./run.ts";

export const driver: MachineDriver = {
  async reach(spec) {
    const { options, id, proof, starts } = spec;
    const engine = await findEngine(options);
    const name = `s3cfs-${id}`;
    const remove = async (): Promise<void> =>
      void (await callEngine({ command: removalLine(engine, proof), env: engine.env }));
    // Not by `inspect`, which fails alike for a container that is missing and an engine that is down.
    const running = await callEngine(engine, "ps", "--quiet", "--filter", `label=${LABEL}=${proof}`);
    if (!running.trim()) {
      if (starts !== "any") return undefined;
      await remove();
      // An engine's new volume belongs to root, who has no capability here.
      const flags = [
        ...runArgs(engine, options, name, proof, "0:0"),
        "--detach",
        ...volumesOf(spec).map((path) => `--volume=${path}`),
      ];
      await callEngine(engine, ...flags, ...engine.runArgs, options.image as string, "-c", SCRIPTS.pod);
      await findEnforcers(engine, name, options).catch(async (error) => {
        await remove().catch(logCaught);
        throw error;
      });
    }
    return {
      shell: () => childShell(execLine(engine, name)),
      isEphemeral: true,
      proxied: options.network !== "host",
      halt: remove,
      release: remove,
      cure: () => "see that the image has `sh` and the tools that busybox has",
    };
  },
  destruction: async ({ options, proof }) => ({ argv: removalLine(await findEngine(options), proof) }),
};
