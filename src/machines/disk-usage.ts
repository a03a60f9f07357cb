import { logCaught } from "../debug.ts";
import { ACCESS, Folder, type Name } from "../host/folder.ts";
import { MiB } from "../limits.ts";
import type { Pacer } from "../pacer.ts";
import type { Entry } from "./checkout/manifest.ts";

/** Keeps a measurement's descriptors few. */
const DEEPEST = 256;
const BLOCK_BYTES = 4096;

type Known = Entry["children"];

export interface DiskUsage {
  bytes: number;
  /** Something lay too deep to be counted. */
  isPartial: boolean;
}

/** The room that a folder's entries take, as `du` has it. It follows no symlink, and looks at no small file that is `known`. */
export async function diskUsage(path: string, pacer: Pacer, known?: Known): Promise<DiskUsage> {
  const usage = { bytes: 0, isPartial: false };

  async function measure(folder: Folder, known: Known, depth: number): Promise<void> {
    for (const name of await folder.names()) {
      if (pacer.isDue) await pacer.pause();
      const entry = typeof name === "string" ? known?.get(name) : undefined;
      if (entry?.type === "file" && entry.role === "tracked" && entry.stamp.size < MiB) {
        usage.bytes += Math.ceil(entry.stamp.size / BLOCK_BYTES) * BLOCK_BYTES;
        continue;
      }
      const stats = folder.lstat(name);
      if (!stats) continue;
      usage.bytes += (Number(stats.blocks) * 512) / (stats.isDirectory() ? 1 : Number(stats.nlink) || 1);
      if (!stats.isDirectory()) continue;
      if (depth < DEEPEST) await measureChild(folder, name, entry?.children, depth + 1);
      else usage.isPartial = true;
    }
  }

  async function measureChild(parent: Folder, name: Name, known: Known, depth: number): Promise<void> {
    let folder: Folder | undefined;
    try {
      folder = parent.open(name);
      await measure(folder, known, depth);
    } catch (error) {
      // It has gone, or is another user's.
      logCaught(error);
    } finally {
      folder?.close();
    }
  }

  const top = new Folder(path, ACCESS.read);
  try {
    await measure(top, known, 0);
  } finally {
    top.close();
  }
  return { ...usage, bytes: Math.round(usage.bytes) };
}
