import { logCaught, quietly } from "../../debug.ts";
import { type Folder, isGone, type Name } from "../../host/folder.ts";
import type { Pacer } from "../../pacer.ts";
import { childPath } from "../../paths.ts";
import { isForbidden, type Pass, type UnsupportedEntry } from "./scan.ts";

/** Each level holds a descriptor. */
const DEEPEST = 64;

/** Unsupported entries stay on disk until somebody renames them. Each is told of once, and again whenever it has changed. */
export class ReportedEntries {
  #told = new Set<string>();

  /** Those of `unsupported` that are news: what has been put into one is not saved either. */
  async sift({ cursor, pacer }: Pass, unsupported: UnsupportedEntry[]): Promise<UnsupportedEntry[]> {
    const before = this.#told;
    const now = new Set<string>();
    const news: UnsupportedEntry[] = [];
    for (const entry of unsupported) {
      const folder = quietly(() => cursor.folder(entry.folder));
      const changed = folder && (await lastChange(folder, entry.name, pacer, 0));
      const key = `${changed} ${childPath(entry.folder, Buffer.from(entry.name).toString("latin1"))}`;
      now.add(key);
      if (!before.has(key)) news.push(entry);
    }
    this.#told = now;
    return news;
  }

  forget(): void {
    this.#told.clear();
  }
}

/** Of the entry and all that can be seen under it. */
async function lastChange(parent: Folder, name: Name, pacer: Pacer, depth: number): Promise<bigint> {
  if (pacer.isDue) await pacer.pause();
  let last = 0n;
  let folder: Folder | undefined;
  try {
    const stats = parent.lstat(name);
    // Opening a folder may change its mode, and so its ctime.
    last = (stats?.isDirectory() ? stats.mtimeNs : stats?.ctimeNs) ?? 0n;
    if (!stats?.isDirectory() || depth === DEEPEST) return last;
    folder = parent.open(name);
    for (const child of await folder.names()) {
      const changed = await lastChange(folder, child, pacer, depth + 1);
      if (changed > last) last = changed;
    }
  } catch (error) {
    if (!isGone(error) && !isForbidden(error)) throw error;
    logCaught(error);
  } finally {
    folder?.close();
  }
  return last;
}
