import { logCaught } from "../debug.ts";
import type { Pacer } from "../pacer.ts";
import { ACCESS, Folder, type Name } from "./folder.ts";

/** Keeps a measurement's descriptors few. */
const DEEPEST = 256;

export interface DiskUsage {
  bytes: number;
  bytesApart: number;
  /** Something lay too deep to be counted. */
  isPartial: boolean;
}

/** Entries of which the caller knows enough. Those for which `bytesOf` has a size are not looked at. */
export interface Known<Entry> {
  children?: ReadonlyMap<string, Entry>;
  bytesOf(entry: Entry): number | undefined;
}

/** The room that a folder's entries take, as `du` has it. It follows no symlink. `apart` leads to an entry that is counted by itself. */
export async function diskUsage<Entry extends { children?: ReadonlyMap<string, Entry> }>(
  path: string,
  pacer: Pacer,
  apart: string[] = [],
  known?: Known<Entry>,
): Promise<DiskUsage> {
  type Children = Known<Entry>["children"];
  const usage = { bytes: 0, bytesApart: 0, isPartial: false };

  /** `matched` is how many names of `apart` lead to this folder. */
  async function measure(folder: Folder, depth: number, matched: number, children: Children): Promise<void> {
    for (const name of await folder.names()) {
      if (pacer.isDue) await pacer.pause();
      const entry = typeof name === "string" ? children?.get(name) : undefined;
      const knownBytes = entry && known?.bytesOf(entry);
      usage.bytes += knownBytes ?? 0;
      const stats = knownBytes === undefined ? folder.lstat(name) : undefined;
      if (!stats) continue;
      const matches = matched === depth && name === apart[depth] ? matched + 1 : matched;
      const bytes = (Number(stats.blocks) * 512) / (stats.isDirectory() ? 1 : Number(stats.nlink) || 1);
      usage[matches > 0 && matches === apart.length ? "bytesApart" : "bytes"] += bytes;
      if (!stats.isDirectory()) continue;
      if (depth < DEEPEST) await measureChild(folder, name, depth + 1, matches, entry?.children);
      else usage.isPartial = true;
    }
  }

  async function measureChild(
    parent: Folder,
    name: Name,
    depth: number,
    matched: number,
    children: Children,
  ): Promise<void> {
    let folder: Folder | undefined;
    try {
      folder = parent.open(name);
      await measure(folder, depth, matched, children);
    } catch (error) {
      // It has gone, or is another user's.
      logCaught(error);
    } finally {
      folder?.close();
    }
  }

  const top = new Folder(path, ACCESS.read);
  try {
    await measure(top, 0, 0, known?.children);
  } finally {
    top.close();
  }
  return { ...usage, bytes: Math.round(usage.bytes) };
}
