import type { OpenMount } from "../../workspace/open-mount.ts";
import type { SpawnJob } from "../processes/types.ts";
import type { Coordinator, Needs } from "./coordinator.ts";
import { workspacePath } from "./host-paths.ts";
import type { ProcessRecord } from "./journal/entry.ts";
import { bootId } from "./journal/journal.ts";
import { startKeeper } from "./journal/start-keeper.ts";
import type { Layout } from "./layout.ts";
import { checkRequest } from "./sandbox/request.ts";
import { SpawnedRun } from "./spawned-run.ts";
import { diskFailure } from "./workstation.ts";

interface Place {
  mount: OpenMount;
  coordinator: Coordinator;
  layout: Layout;
  shell: Needs;
}

/** Brings the checkout up to date and starts a process on it. If that fails, the journal shows no trace. */
export async function spawnProcess(
  job: SpawnJob,
  { mount, coordinator, layout, shell }: Place,
): Promise<{ run: SpawnedRun; record: ProcessRecord }> {
  const { id, text, env, tags, signal } = job;
  checkRequest({ command: text, env });
  const run = new SpawnedRun(id, coordinator);
  try {
    await mount.context.read(() => {}, mount.readonly ? "recent" : "latest");
    const { sandbox } = await coordinator.begin(run, mount, shell, { signal });
    // An engine's arguments may hold a variable's value, and no scan needs them.
    const { engineArgs: _, ...config } = layout.config;
    const record = await startKeeper(
      sandbox,
      run.entry,
      { ...job, cwd: workspacePath(job.cwd) },
      {
        id,
        command: mount.context.policy().keepCommands ? text : undefined,
        tags,
        boot: bootId(),
        layout: { config, cwd: shell.cwd, readonly: layout.readonly, attached: layout.attached },
        revision: mount.revision,
      },
    );
    run.watch(record, mount, signal);
    return { run, record };
  } catch (error) {
    await run.release();
    throw error === signal?.reason ? error : diskFailure(error, mount.companions.checkoutRoot.path);
  }
}
