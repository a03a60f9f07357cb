// The last release steered a sandbox through three FIFOs: its guard reads `hold`, its first process reads `requests`,
// and both keep `replies` open until they are gone. Each spawned process had a keeper, which reads the FIFO `control`.
// Only a reader's presence lets a FIFO be opened for writing, so no pid is needed.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, constants, existsSync, openSync, readSync, writeSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { logCaught, quietly } from "../debug.ts";
import { FsError } from "../errors.ts";
import { isGone, lstatIfAny, systemCode } from "./folder.ts";
import { journalFolders, readJson } from "./home-records.ts";
import { hostEnvOf } from "./sandbox-record.ts";

interface ReleasedSandbox {
  /** With which the tag of each of its commands begins. */
  prefix: string;
  /** The command line that ends it by force, and the names of the variables that it needs. */
  kill?: string[];
  variables?: string[];
  isOfThisBoot: boolean;
}

/** From SIGTERM to SIGKILL, and then for what was killed to go. */
const GRACE_MS = 1000;
const DYING_MS = 20_000;
const ANSWER_MS = 3000;

/** The record of a sandbox that the last release has not cleared away. It need not be running. */
export function releasedSandboxIn(home: string): ReleasedSandbox | undefined {
  const hold = lstatIfAny(join(home, "sandbox", "hold"));
  const record = hold && readJson<ReleasedSandbox>(join(home, "sandbox", "sandbox.json"));
  return record && { ...record, isOfThisBoot: Number(hold.ctimeMs) > Date.now() - uptime() * 1000 };
}

/** Whether the keeper of this folder of a journal lives. */
export function hasKeeper(entry: string): boolean {
  return tell(join(entry, "control"));
}

/** SIGTERM, then SIGKILL. The keepers record their processes' exits. Rejects if something may still be writing. */
export async function stopReleasedSandbox(home: string): Promise<void> {
  const folder = join(home, "sandbox");
  const record = releasedSandboxIn(home);
  const entries = journalFolders(home);
  for (const entry of entries) tell(join(entry, "control"), "stop");
  if (record) await endGuests(folder, record.prefix);
  for (const entry of entries) tell(join(entry, "control"), "done");
  if (record && !existsSync(join(folder, "guard.done"))) await finishForGuard(record);
  // One that somebody has suspended only writes to its own folder.
  await until(() => !entries.some(hasKeeper), DYING_MS);
}

async function endGuests(folder: string, prefix: string): Promise<void> {
  const replies = openFifo(join(folder, "replies"), constants.O_RDONLY);
  if (replies === undefined) return;
  /** How many processes the request has met. Undefined if no answer comes. */
  const ask = async (request: string): Promise<number | undefined> => {
    const id = randomUUID().slice(0, 8);
    if (!tell(join(folder, "requests"), `${id} ${request}`)) return undefined;
    let heard = "";
    const answer = (): string | undefined => new RegExp(`${id} (\\d+)\n`).exec(heard)?.[1];
    await until(() => {
      const text = hear(replies);
      heard += text ?? "";
      return text === undefined || answer() !== undefined;
    }, ANSWER_MS);
    return answer() === undefined ? undefined : Number(answer());
  };
  try {
    // This spares the spawned ones, which have had theirs.
    await ask("sweep TERM");
    await until(async () => !(await ask(`signal ${prefix} 0`)), GRACE_MS);
    tell(join(folder, "requests"), "- exit");
    tell(join(folder, "hold"), "");
    if (await until(() => hear(replies) === undefined, DYING_MS)) return;
    throw new FsError("EBUSY", `the sandbox that an earlier version left in '${folder}' does not end`);
  } finally {
    closeSync(replies);
  }
}

/** The guard was killed, or the machine has restarted. */
async function finishForGuard({ kill: [program, ...args] = [], variables = [] }: ReleasedSandbox): Promise<void> {
  if (!program) return;
  const running = promisify(execFile)(program, args, { env: hostEnvOf({ variables }), cwd: "/", timeout: 60_000 });
  running.child.stdin?.end();
  // An engine that has been uninstalled has nothing left to end.
  await running.catch(logCaught);
}

/** Whether somebody reads the FIFO. */
function tell(path: string, line?: string): boolean {
  const fifo = openFifo(path, constants.O_WRONLY);
  if (fifo === undefined) return false;
  if (line !== undefined) quietly(() => writeSync(fifo, `${line}\n`));
  closeSync(fifo);
  return true;
}

/** Undefined once no writer is left. */
function hear(fifo: number): string | undefined {
  const bytes = Buffer.allocUnsafe(4096);
  try {
    return bytes.toString("latin1", 0, readSync(fifo, bytes)) || undefined;
  } catch (error) {
    if (systemCode(error) !== "EAGAIN") throw error;
    logCaught(error);
    return "";
  }
}

function openFifo(path: string, access: number): number | undefined {
  try {
    return lstatIfAny(path)?.isFIFO() ? openSync(path, access | constants.O_NONBLOCK) : undefined;
  } catch (error) {
    if (!isGone(error)) throw error;
    return logCaught(error);
  }
}

async function until(holds: () => boolean | Promise<boolean>, ms: number): Promise<boolean> {
  const deadline = performance.now() + ms;
  while (!(await holds())) {
    if (performance.now() > deadline) return false;
    await sleep(10);
  }
  return true;
}
