import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { logCaught } from "../../debug.ts";
import { destroyRemote } from "../../host/remote-home.ts";
import { stopProcessesIn } from "../../host/stop-processes.ts";
import { layoutOf } from "../layout.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { ProviderConfig } from "../sandbox/types.ts";
import { callerFor } from "./approach.ts";
import { type Driven, drive } from "./backing.ts";
import { enrol } from "./site.ts";

/** Makes a machine for a workspace that does not exist, gives `use` its sandbox, and destroys it. */
export async function withRemoteSandbox(
  folder: string,
  config: ProviderConfig,
  use: (sandbox: Sandbox) => Promise<void>,
): Promise<void> {
  const layout = layoutOf(config, "/", false);
  const key = randomBytes(16).toString("hex");
  const home = join(folder, `${key}.${layout.variant}.0`);
  mkdirSync(home);
  try {
    const hooks = { isIdle: () => true, recorded: async () => {} };
    const { sandbox } = (await drive(
      await enrol(home, layout, config),
      "any",
      () => callerFor("drive"),
      key,
      hooks,
    )) as Driven;
    await sandbox.serve("stop");
    await use(sandbox).finally(() => sandbox.stop());
  } finally {
    await destroyRemote(home).catch(logCaught);
    await stopProcessesIn(home);
  }
}
