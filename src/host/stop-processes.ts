import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { logCaught, logging } from "../debug.ts";
import { sleep, systemRuntime } from "../runtime.ts";
import { hasReader, tellReader } from "./fifo.ts";
import { SYSTEM_PATH } from "./find-program.ts";
import { Supervisor, sandboxGone } from "./supervisor.ts";

/** A keeper that somebody has suspended must not hold up a teardown for ever. */
const KEEPER_PATIENCE_MS = 30_000;

/** What a later server needs to know of a sandbox. */
export interface SandboxRecord {
  type: string;
  /** A hash of all that shaped it. */
  shape: string;
  /** Nine digits, with which the tag of each of its commands begins. */
  prefix: string;
  /** The command line that ends it by force, and the names of the variables that it needs. */
  kill?: string[];
  variables?: string[];
}

export async function readRecord(folder: string): Promise<SandboxRecord | undefined> {
  try {
    return JSON.parse(await readFile(join(folder, "sandbox.json"), "utf8"));
  } catch (error) {
    logCaught(error);
    return undefined;
  }
}

/** Ends all that runs on the checkout in `home`, whichever server started it. Nothing writes there afterwards. */
export async function stopProcessesIn(home: string): Promise<void> {
  await stopSandboxIn(join(home, "sandbox"));
  const journal = join(home, "journal");
  for (const name of await readdir(journal).catch(logging(() => []))) await dismissKeeper(join(journal, name));
}

/** Tells a spawned process's keeper that nothing of that process is left to stop, and waits until it has finished. */
export async function dismissKeeper(entry: string): Promise<void> {
  const control = join(entry, "control");
  tellReader(control, "done");
  const deadline = systemRuntime.now() + KEEPER_PATIENCE_MS;
  while (hasReader(control) && systemRuntime.now() < deadline) await sleep(systemRuntime, 5);
}

/** Ends the sandbox in `folder`, if one runs, and removes all that it left. */
export async function stopSandboxIn(folder: string): Promise<void> {
  const record = await readRecord(folder);
  const supervisor = Supervisor.reach(folder);
  try {
    if (record) await supervisor?.end("signal", record.prefix);
  } finally {
    supervisor?.halt();
  }
  await sandboxGone(folder);
  if (record && !existsSync(join(folder, "guard.done"))) await finishForGuard(record);
  await rm(folder, { recursive: true, force: true });
}

/** The guard never ran, or was killed, or the machine has restarted. */
async function finishForGuard({ kill: [program, ...args] = [], variables = [] }: SandboxRecord): Promise<void> {
  if (!program) return;
  const env = { PATH: SYSTEM_PATH, ...Object.fromEntries(variables.map((name) => [name, process.env[name]])) };
  const child = spawn(program, args, { env, stdio: "ignore", cwd: "/", detached: true, timeout: 60_000 });
  // An engine that has been uninstalled has nothing left to end.
  await once(child, "exit").catch(logCaught);
}
