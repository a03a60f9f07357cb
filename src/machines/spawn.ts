import type { SpawnJob } from "../provider/processes.ts";
import { workspacePath } from "../vfs/host-paths.ts";
import type { OpenMount } from "../workspace/index.ts";
import { diskFailure } from "./checkout-session.ts";
import type { Coordinator, Needs } from "./coordinator.ts";
import type { ProcessRecord } from "./journal/entry.ts";
import { bootId } from "./journal/journal.ts";
import { startKeeper } from "./journal/start-keeper.ts";
import type { Layout } from "./layout.ts";
import { checkRequest } from "./sandbox/request.ts";
import { SpawnedRun } from "./spawned-run.ts";

interface SpawnContext {
  mount: OpenMount;
  coordinator: Coordinator;
  layout: Layout;
  shell: Needs;
}

/** Brings the checkout up to date and starts a process on it. If that fails, the journal shows no trace. */
export async function spawnProcess(
  job: SpawnJob,
  { mount, coordinator, layout, shell }: SpawnContext,
): Promise<{ run: SpawnedRun; record: ProcessRecord }> {
  const { id, text, env, tags, signal } = job;
  checkRequest({ command: text, env });
  const run = new SpawnedRun(id, coordinator);
  try {
    await mount.context.read(() => {}, mount.readonly ? "recent" : "latest");
    const { sandbox, notices } = await coordinator.begin(run, mount, shell, { signal });
    // An engine's arguments may hold a variable's value, and no scan needs them.
    const { engineArgs: _, ...config } = layout.config;
    const record = await startKeeper(
      sandbox,
      run.entry,
      { ...job, cwd: workspacePath(job.cwd), notices },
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
    throw error === signal?.reason ? error : diskFailure(error, mount.closeHooks.checkoutRoot.path);
  }
}
