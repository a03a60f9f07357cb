import { rm } from "node:fs/promises";
import type { SpawnJob } from "../provider/processes.ts";
import { systemRuntime } from "../runtime.ts";
import type { OpenMount } from "../workspace/index.ts";
import type { CheckoutSession } from "./checkout-session.ts";
import type { ProcessRecord } from "./journal/entry.ts";
import type { Listed } from "./journal/journal.ts";
import type { Layout } from "./layout.ts";
import { storable } from "./sandbox/options.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";

interface SpawnContext {
  mount: OpenMount;
  layout: Layout;
  session: CheckoutSession;
  sandbox: Sandbox;
  /** The shell's. */
  cwd: string;
  /** What its stderr begins with. */
  notices: string;
}

/** Starts a process in a sandbox, and lists it in the journal. If that fails, nothing is left of it. */
export async function startProcess(job: SpawnJob, context: SpawnContext): Promise<Listed> {
  const { id, text, cwd, env, stdin, tty, timeoutMs, tags, service } = job;
  const { mount, layout, session, sandbox, notices } = context;
  await session.journal.prune();
  const terminal = tty && { columns: tty.cols, rows: tty.rows };
  await sandbox.jobs.spawn({ id, command: text, cwd, env, stdin, terminal, timeoutMs, notices });
  // Commands can read a remote machine's copy of the journal.
  const config = layout.isRemote ? { type: layout.config.type } : storable(layout.config);
  const record: ProcessRecord = {
    id,
    command: mount.context.policy().keepCommands ? text : undefined,
    tags,
    service,
    startedAt: systemRuntime.now(),
    sandbox: sandbox.id,
    boot: session.site.boot,
    layout: { config, cwd: context.cwd, readonly: layout.readonly, attached: layout.attached },
    input: tty ? "terminal" : stdin === "pipe" ? "pipe" : undefined,
    revision: mount.revision,
  };
  try {
    const entry = session.journal.add(record);
    await session.site.onSpawned?.(id);
    return { entry, record };
  } catch (error) {
    await sandbox.jobs.stop(id);
    await rm(session.journal.entry(id).folder, { recursive: true, force: true });
    throw error;
  }
}
