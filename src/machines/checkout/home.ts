import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { openLockFile } from "../../host/file-lock.ts";
import { ACCESS, Folder, isGone, lstatIfAny, type Name } from "../../host/folder.ts";
import { stopProcessesIn } from "../../host/stop-processes.ts";
import { MiB } from "../../limits.ts";
import { Pacer } from "../../pacer.ts";
import type { CheckoutRoot } from "../../workspace/index.ts";
import type { Entry } from "./manifest.ts";

/** As many processes and managers may use one workspace in the same way at once. */
const SLOTS = 1000;
/** Present while a home is idle: how much room it takes. */
const SIZE_FILE = "size";
/** Keeps a measurement's descriptors few. What lies deeper is not counted. */
const DEEPEST = 256;
const BLOCK_BYTES = 4096;

type Known = Entry["children"];

/** A home that this process has locked. */
export interface Home {
  readonly path: string;
  /** False once it has been removed, or moved away. */
  isIntact(): boolean;
  release(): void;
}

/** Takes the first of `preferred` that is free, or else the first free slot of `name`. */
export function claimHome(root: CheckoutRoot, name: string, preferred: string[] = []): Home {
  for (let slot = -preferred.length; slot < SLOTS; slot++) {
    const home = claimHomeAt(preferred[slot + preferred.length] ?? root.makeHome(`${name}.${slot}`));
    if (home) return home;
  }
  throw new FsError("EBUSY", `${SLOTS} checkouts of this workspace are in use in '${root.path}'`);
}

export function claimHomeAt(path: string): Home | undefined {
  const home = lock(path);
  if (home) rmSync(join(home.path, SIZE_FILE), { force: true });
  return home;
}

export function isHomeFree(path: string): boolean {
  const home = lock(path);
  home?.release();
  return home !== undefined;
}

/** The home that `claimHome` would take now. It makes none. */
export function nextHome(root: CheckoutRoot, name: string): string {
  for (let slot = 0; ; slot++) {
    const path = join(root.path, `${name}.${slot}`);
    if (!lstatIfAny(path) || isHomeFree(path)) return path;
  }
}

/**
 * Checkout rule 11: removes the idle checkouts that were used longest ago, until the rest fit. `mustKeep` says whether one holds
 * work that is nowhere else.
 */
export async function evict(root: CheckoutRoot, mustKeep: (home: string) => Promise<boolean>): Promise<void> {
  const pacer = new Pacer();
  const idle: { path: string; bytes: number; usedAt: bigint }[] = [];
  for (const path of root.maxBytes === Infinity ? [] : root.homes()) {
    if (pacer.isDue) await pacer.pause();
    const size = await sizeIfIdle(path, pacer).catch((error) => {
      if (!isGone(error)) throw error;
      logCaught(error);
    });
    if (size) idle.push({ path, ...size });
  }
  let total = idle.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { path, bytes } of idle.sort((a, b) => Number(a.usedAt - b.usedAt))) {
    if (total <= root.maxBytes) break;
    const home = lock(path);
    try {
      if (home && !(await mustKeep(path))) {
        await stopProcessesIn(path);
        root.moveToTrash(path);
      } else if (home) continue;
      total -= bytes;
    } finally {
      home?.release();
    }
  }
  await root.emptyTrash();
}

/** Notes the room that a home takes, as its last user lets go of it. Files that the manifest's `root` knows are not looked at. */
export async function recordSize(path: string, root?: Entry, pacer: Pacer = new Pacer()): Promise<void> {
  const folder = new Folder(path, ACCESS.read);
  try {
    writeFileSync(join(path, SIZE_FILE), String(await measure(folder, new Map(root && [["root", root]]), pacer, 0)));
  } finally {
    folder.close();
  }
}

async function sizeIfIdle(path: string, pacer: Pacer): Promise<{ bytes: number; usedAt: bigint } | undefined> {
  const file = join(path, SIZE_FILE);
  if (!lstatIfAny(file)?.size) {
    // In use, or left by a crash. It is measured without the lock, which would send its next user to another slot.
    const home = lock(path);
    if (!home) return undefined;
    home.release();
    await recordSize(path, undefined, pacer);
  }
  const usedAt = lstatIfAny(join(path, "drafts"))?.ctimeNs ?? 0n;
  return { bytes: Number(readFileSync(file, "utf8")) || 0, usedAt };
}

async function measure(folder: Folder, known: Known, pacer: Pacer, depth: number): Promise<number> {
  let bytes = 0;
  for (const name of await folder.names()) {
    if (pacer.isDue) await pacer.pause();
    const entry = typeof name === "string" ? known?.get(name) : undefined;
    if (entry?.type === "file" && entry.role === "tracked" && entry.stamp.size < MiB) {
      bytes += Math.ceil(entry.stamp.size / BLOCK_BYTES) * BLOCK_BYTES;
      continue;
    }
    const stats = folder.lstat(name);
    if (!stats) continue;
    bytes += (Number(stats.blocks) * 512) / (stats.isDirectory() ? 1 : Number(stats.nlink) || 1);
    if (stats.isDirectory() && depth < DEEPEST)
      bytes += await measureChild(folder, name, entry?.children, pacer, depth + 1);
  }
  return Math.round(bytes);
}

async function measureChild(parent: Folder, name: Name, known: Known, pacer: Pacer, depth: number): Promise<number> {
  let folder: Folder | undefined;
  try {
    folder = parent.open(name);
    return await measure(folder, known, pacer, depth);
  } catch (error) {
    logCaught(error);
    return 0;
  } finally {
    folder?.close();
  }
}

/** Undefined if somebody else has it, or has just moved it to the trash. */
function lock(path: string): Home | undefined {
  const folder = lstatIfAny(path)?.ino;
  const file = join(path, "lock");
  let held: ReturnType<typeof openLockFile>;
  try {
    held = openLockFile(file);
  } catch (error) {
    if (lstatIfAny(path)) throw error;
    logCaught(error);
  }
  const ino = lstatIfAny(file)?.ino;
  const isIntact = (): boolean => ino !== undefined && lstatIfAny(file)?.ino === ino;
  if (held && lstatIfAny(path)?.ino === folder) return { path, isIntact, release: held.close };
  held?.close();
  return undefined;
}
