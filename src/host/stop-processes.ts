import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { logCaught, quietly } from "../debug.ts";
import { dial } from "./dial.ts";
import { greet, readGreeting } from "./greeting.ts";
import { isLiving, killFamily, type ProcessIdentity } from "./process-identity.ts";
import { upgradeHome } from "./released-home.ts";
import { readRemote } from "./remote-home.ts";
import { CLEARED, HIDDEN, hostEnvOf, readRecord, type SandboxRecord, writeRecord } from "./sandbox-record.ts";

/** For a supervisor to stop its guests, and then for it to exit, and for what was killed to go. */
const STOP_MS = 10_000;
const EXIT_MS = 3000;
const DYING_MS = 20_000;

/** The id of the sandbox that runs in `folder`, if one does. */
export function runningSandbox(folder: string): string | undefined {
  const record = readRecord(folder);
  return record?.launcher && isLiving(record.launcher) ? record.prefix : undefined;
}

/** The same for the checkout in `home`. Of a remote machine, it is what was last seen. */
export function sandboxRunningOn(home: string): string | undefined {
  const remote = readRemote(home);
  return remote ? remote.running : runningSandbox(join(home, "sandbox"));
}

/** Ends all that runs on the checkout in `home`, whichever server started it. Nothing writes there afterwards. */
export async function stopProcessesIn(home: string): Promise<void> {
  await upgradeHome(home);
  await stopSandboxIn(join(home, "sandbox"));
}

/** Ends the sandbox in `folder`, if one runs, and removes all that it left. Its guests get SIGTERM first. */
export async function stopSandboxIn(folder: string): Promise<void> {
  const record = readRecord(folder);
  if (record) {
    // A server that still drives it must not clear away the next sandbox in its place.
    quietly(() => writeRecord(folder, { ...record, driver: undefined }));
    await endSandbox(folder, record, await askToStop(record));
  }
  await removeSandboxFolder(folder);
}

/** Machine rule 1: from outside. One that `isLeaving` gets a moment to do so by itself. */
export async function endSandbox(folder: string, record: SandboxRecord, isLeaving: boolean): Promise<void> {
  const { launcher } = record;
  if (launcher && isLeaving) await untilGone([launcher], EXIT_MS);
  const dying = launcher && isLiving(launcher) ? killFamily(launcher) : [];
  // The launcher was killed, or the machine has restarted.
  if (!existsSync(join(folder, CLEARED))) for (const kill of record.kills) await runKill(kill, hostEnvOf(record));
  await untilGone(dying, DYING_MS);
}

export async function removeSandboxFolder(folder: string): Promise<void> {
  quietly(() => chmodSync(join(folder, HIDDEN), 0o700));
  await rm(folder, { recursive: true, force: true });
}

/** Whether the supervisor says that it has. */
async function askToStop(record: SandboxRecord): Promise<boolean> {
  // A socket may still answer after its launcher was killed. To enter would only cost time.
  if ("enter" in record.address && !(record.launcher && isLiving(record.launcher))) return false;
  const dialed = await dial(record.address, hostEnvOf(record)).catch(logCaught);
  if (!dialed) return false;
  const answer = readGreeting(dialed.stream, STOP_MS);
  greet(dialed.stream, { role: "stop" });
  const hasStopped = (await answer) !== undefined;
  dialed.stream.destroy();
  return hasStopped;
}

async function untilGone(processes: ProcessIdentity[], ms: number): Promise<void> {
  const deadline = performance.now() + ms;
  for (let pause = 1; processes.some(isLiving) && performance.now() < deadline; pause = Math.min(pause + 1, 25)) {
    await sleep(pause);
  }
}

async function runKill([program = "", ...args]: string[], env: NodeJS.ProcessEnv): Promise<void> {
  const child = spawn(program, args, { env, stdio: "ignore", cwd: "/", detached: true });
  const timer = setTimeout(() => child.kill("SIGKILL"), 60_000);
  // An engine that has been uninstalled has nothing left to end.
  await once(child, "exit").catch(logCaught);
  clearTimeout(timer);
}
