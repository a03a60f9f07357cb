// Turns a home that the last release left into one of ours. Each step may be cut short and done again.

import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../debug.ts";
import { lockHome } from "./home-lock.ts";
import { bootId, journalFolders, processIn, UNSAVED_FILE, uncommittedIn } from "./home-records.ts";
import { releasedSandboxIn, stopReleasedSandbox } from "./released-sandbox.ts";

/** By home. */
const underWay = new Map<string, Promise<void>>();

/** Whether this folder of a journal is as the last release has it, with its log inside. */
export function isReleasedEntry(entry: string): boolean {
  return existsSync(join(entry, "control"));
}

/** Upgrades those that need it, and that no server has. Returns them. */
export async function upgradeFreeHomes(paths: string[]): Promise<string[]> {
  const upgraded: string[] = [];
  for (const path of paths) {
    while (underWay.has(path)) await underWay.get(path);
    const home = isReleased(path) ? lockHome(path) : undefined;
    if (!home) continue;
    const upgrade = upgradeHome(path).finally(() => {
      home.release();
      underWay.delete(path);
    });
    underWay.set(path, upgrade);
    await upgrade;
    upgraded.push(path);
  }
  return upgraded;
}

/** Stops what runs there. The checkout's next user then saves its work, or reports the loss. */
export async function upgradeHome(home: string): Promise<void> {
  if (!isReleased(home)) return;
  const sandbox = releasedSandboxIn(home);
  await stopReleasedSandbox(home);
  const lacksManifest = join(home, "journal", "lacks-manifest");
  // It is older than the processes, and so cannot tell their work from the workspace's.
  if (existsSync(lacksManifest) && uncommittedIn(home).length > 0) rmSync(join(home, "manifest"), { force: true });
  rmSync(lacksManifest, { force: true });
  if (sandbox) {
    markUnsaved(home, sandbox.isOfThisBoot);
    rmSync(join(home, "sandbox"), { recursive: true, force: true });
  }
  for (const entry of journalFolders(home).filter(isReleasedEntry)) moveLog(home, entry);
}

function isReleased(home: string): boolean {
  return releasedSandboxIn(home) !== undefined || journalFolders(home).some(isReleasedEntry);
}

/** Its server did not close it, and nothing tells whether a command was running then. */
function markUnsaved(home: string, isOfThisBoot: boolean): void {
  const claims = quietly(() => readFileSync(join(home, "journal", "claims"), "utf8"));
  const claim = claims?.trim().split("\n").at(-1);
  const mark = { boot: isOfThisBoot ? bootId() : "earlier", claim, jobs: [], hasCommand: true, isInherited: true };
  writeFileSync(join(home, UNSAVED_FILE), JSON.stringify(mark), { mode: 0o600 });
}

/** No guest of that release could reach `state`. */
function moveLog(home: string, entry: string): void {
  const id = processIn(entry)?.id;
  if (id !== undefined && /^[\w-]+$/.test(id)) {
    const folder = join(home, "state", "processes", id);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (const name of readdirSync(entry))
      if (name.startsWith("log-")) renameSync(join(entry, name), join(folder, name));
  }
  for (const name of ["alive", "control"]) rmSync(join(entry, name), { force: true });
}
