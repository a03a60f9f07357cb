import { randomUUID } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { logCaught, quietly } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { lstatIfAny, systemCode } from "../../host/folder.ts";
import { bootId, readJson } from "../../host/home-records.ts";
import { identify, isLiving, type ProcessIdentity } from "../../host/process-identity.ts";
import { cleanUp } from "../processes/clean-up.ts";
import type { Claim, Visit } from "../protocol/remote.ts";
import { claimMachine, foldersApart } from "./claim.ts";
import { type Holder, type Places, readHolder } from "./places.ts";

/** What is found out once, when a checkout is made. */
export interface Settled {
  name: string;
  /** Tells it from an earlier checkout in its place. */
  instance: string;
  /** The inode of a shared machine's root. */
  ino?: string;
  claim: Claim;
  apart: string[];
}

/** Makes this process the checkout's only supervisor. False if another is. */
export async function takeHold(places: Places, holder: Omit<Holder, "process">): Promise<boolean> {
  mkdirSync(places.home, { recursive: true, mode: 0o700 });
  if (await clearDeadHolder(places)) return false;
  const draft = `${places.holder}.${process.pid}`;
  writeFileSync(draft, JSON.stringify({ ...holder, process: identify(process.pid) as ProcessIdentity }));
  try {
    linkSync(draft, places.holder);
    return true;
  } catch (error) {
    if (systemCode(error) !== "EEXIST") throw error;
    return logCaught(error) ?? false;
  } finally {
    rmSync(draft);
  }
}

/** Ends the guests of a supervisor that was killed. Resolves to the holder, if that is alive. */
export async function clearDeadHolder(places: Places): Promise<Holder | undefined> {
  const inode = lstatIfAny(places.holder)?.ino;
  const holder = readHolder(places);
  if (holder && isLiving(holder.process)) return holder;
  if (holder) await cleanUp(holder);
  // Another visit may have put a new one there meanwhile.
  const isSame = lstatIfAny(places.holder)?.ino === inode && readHolder(places)?.prefix === holder?.prefix;
  if (inode !== undefined && isSame) rmSync(places.holder, { force: true });
  return undefined;
}

/** Undefined unless the checkout is there. */
export function readSettled(places: Places, { name }: Visit): Settled | undefined {
  const settled = readJson<Settled>(places.settled);
  if (settled && settled.name !== name) {
    throw new FsError("ENOTSUP", "it holds another workspace, or this one under other options", {
      cure: "give each id a machine of its own, or give the provider a `folder`",
    });
  }
  const root = lstatIfAny(places.root);
  return root?.isDirectory() && `${settled?.ino ?? root.ino}` === `${root.ino}` ? settled : undefined;
}

export function settle(places: Places, visit: Visit): Settled {
  const { root, drafts, state } = places;
  const known = readSettled(places, visit);
  if (!known) rmSync(state, { recursive: true, force: true });
  for (const path of [drafts, state]) mkdirSync(path, { recursive: true, mode: 0o700 });
  if (known) return known;
  if (visit.isShared) makeRoot(root);
  const claim = visit.isShared ? { reserved: [], fixed: [], sealed: [] } : claimMachine(visit.folders, visit.attached);
  const apart = visit.isShared ? [] : foldersApart(drafts, ["/", ...claim.fixed]);
  const ino = visit.isShared ? `${lstatIfAny(root)?.ino}` : undefined;
  return writeSettled(places, { name: visit.name, instance: randomUUID(), ino, claim, apart });
}

/** For a checkout that holds no work: takes whatever folder now stands in the root's place, or makes one. */
export function renewRoot(places: Places, settled: Settled): Settled {
  makeRoot(places.root);
  return writeSettled(places, { ...settled, ino: `${lstatIfAny(places.root)?.ino}` });
}

function makeRoot(root: string): void {
  if (lstatIfAny(root)?.isDirectory()) return;
  rmSync(root, { force: true });
  mkdirSync(root);
}

function writeSettled({ settled: path }: Places, settled: Settled): Settled {
  writeFileSync(`${path}.draft`, JSON.stringify(settled), { flush: true });
  renameSync(`${path}.draft`, path);
  return settled;
}

/** A machine that flushes its disk as it shuts down keeps a name for its run in the file `boot`, across such restarts. */
export function bootOf({ base, root }: Places): string {
  const hourOfBoot = Math.round((Date.now() / 1000 - uptime()) / 3600);
  // A container restarts under the same kernel, and may lose what it had in memory, such as its /tmp.
  const init = root === "/" ? quietly(() => identify(1)?.birth.split(" ")[0]) : "";
  return quietly(() => readFileSync(join(base, "boot"), "latin1").trim()) || `${bootId() || hourOfBoot} ${init}`;
}
