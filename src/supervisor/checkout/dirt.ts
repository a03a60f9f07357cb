import { chmodSync, closeSync, fstatSync, readlinkSync, statSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { isGone } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { baseName, parentPath } from "../../paths.ts";
import { type Entry, newEntry } from "../protocol/checkout/manifest.ts";
import { mtimeOf, type Stamp, stampOf, typeOf } from "../protocol/checkout/stamp.ts";
import { PieceReader } from "./content.ts";
import { type Finding, isForbidden, type Pass, type Scan } from "./scan.ts";

// Dirt is what programs have changed in a checkout and no commit has taken.

const reader = new PieceReader();

/** Whether the entry on disk has the type and the bytes or target of `entry`. */
export async function hasContentOf(pass: Pass, path: string, stamp: Stamp, entry: Entry): Promise<boolean> {
  if (typeOf(stamp.mode) !== entry.type) return false;
  if (entry.type === "directory") return true;
  try {
    const folder = pass.cursor.folder(parentPath(path));
    if (entry.type === "symlink")
      return Buffer.from(entry.target).equals(readlinkSync(folder.at(baseName(path)), "buffer"));
    const file = folder.openFile(baseName(path));
    try {
      const stats = fstatSync(file);
      return stats.isFile() && (await reader.holds(file, stats.size, entry, pass.pacer));
    } finally {
      closeSync(file);
    }
  } catch (error) {
    logCaught(error);
    if (isGone(error) || isForbidden(error)) return false;
    throw error;
  }
}

/** A stamp also changes when nothing else does: by a rename there and back, or with another of the file's names. */
export async function isDirt(
  pass: Pass,
  { path, before, stamp, linked }: Omit<Finding, "hasIncidentalTime">,
): Promise<boolean> {
  if (!before || !stamp) return before ? before.role !== "implied" : stamp !== undefined;
  if (stamp.mode !== before.stamp.mode) return true;
  if (before.type === "directory") return false;
  if (stamp.mtimeNs !== before.stamp.mtimeNs) return true;
  if ((linked || before.linked) && stamp.ino !== before.stamp.ino) return true;
  return !(await hasContentOf(pass, path, stamp, before));
}

/** Takes the dirt that `scan` found off the disk, for the next update to refill, and notes its topmost paths. */
export async function discardDirt(pass: Pass, scan: Scan): Promise<void> {
  const { manifest, cursor, pacer } = pass;
  const removed = new Set<string>();
  for (const finding of scan.findings) {
    if (pacer.isDue) await pacer.pause();
    const { path, before, stamp, linked } = finding;
    if (removed.has(parentPath(path))) {
      removed.add(path);
      continue;
    }
    const differs = await isDirt(pass, finding);
    if (differs) pass.note("dirt", path);
    if (before?.type === "directory" && stamp && typeOf(stamp.mode) === "directory") {
      // The workspace has no mode for an implied folder, so no update would put it back.
      const isImplied = differs && before.role === "implied";
      const now = isImplied ? withMode(pass, path, before.mode) : stamp;
      const mode = differs && !isImplied ? undefined : before.mode;
      manifest.set(path, newEntry("directory", now, { mode, mtime: mtimeOf(stamp), role: before.role }));
      pass.note("stale entry", path);
    } else if (before && stamp && !differs) {
      manifest.set(path, newEntry(before.type, stamp, { ...before, linked, unsettled: false }));
    } else {
      removed.add(path);
      pass.note("stale", path);
      manifest.delete(path);
      await removeTree(cursor.folder(parentPath(path)), baseName(path), pacer);
    }
  }
}

function withMode({ cursor }: Pass, path: string, mode: number): Stamp {
  return cursor.folder(parentPath(path)).hold(baseName(path), (held) => {
    chmodSync(held, mode);
    return stampOf(statSync(held, { bigint: true }));
  });
}
