import { randomUUID } from "node:crypto";
import { renameSync, rmdirSync, unlinkSync } from "node:fs";
import { unlink } from "node:fs/promises";
import { logCaught } from "../debug.ts";
import { MiB } from "../limits.ts";
import type { Pacer } from "../pacer.ts";
import { type Folder, isGone, type Name, systemCode } from "./folder.ts";

/** Each level holds a descriptor, so what lies deeper is moved up first. */
const DEEPEST = 64;
/** Freeing more than this takes long enough to be left to the thread pool. */
const LARGE_FILE_BYTES = 16 * MiB;
/** How often a folder is emptied again when somebody goes on filling it. */
const TRIES = 8;

/** Removes an entry and all under it, whatever their modes. `parent` was opened for writing. */
export function removeTree(parent: Folder, name: Name, pacer: Pacer): Promise<void> {
  return remove(parent, name, pacer, 0);
}

/** The folder whose removal was asked for, and its list of entries, which what is moved up joins. */
interface Top {
  folder: Folder;
  toRemove: Name[];
}

async function remove(parent: Folder, name: Name, pacer: Pacer, depth: number, top?: Top): Promise<void> {
  for (let tries = 1; ; tries++) {
    if (pacer.isDue) await pacer.pause();
    try {
      const stats = parent.lstat(name);
      if (!stats) return;
      if (!stats.isDirectory()) {
        return stats.size > LARGE_FILE_BYTES ? await unlink(parent.at(name)) : unlinkSync(parent.at(name));
      }
      const folder = parent.open(name);
      try {
        if (top && depth > DEEPEST) {
          const moved = randomUUID();
          renameSync(parent.at(name), top.folder.at(moved));
          top.toRemove.push(moved);
          return;
        }
        const toRemove = await folder.names();
        for (const child of toRemove) await remove(folder, child, pacer, depth + 1, top ?? { folder, toRemove });
      } finally {
        folder.close();
      }
      return rmdirSync(parent.at(name));
    } catch (error) {
      logCaught(error);
      const hasChanged = isGone(error) || ["ENOTEMPTY", "EISDIR"].includes(systemCode(error) ?? "");
      if (!hasChanged || tries === TRIES) throw error;
    }
  }
}
