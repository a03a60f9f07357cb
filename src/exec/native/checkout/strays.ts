import { quietly } from "../../../blocks/quietly.ts";
import { type Folder, isGone, type Name } from "../../../host/folder.ts";
import { childPath } from "../../../namespace/paths.ts";
import type { Pacer } from "../../../pacer.ts";
import { isForbidden, type Pass, type Stray } from "./scan.ts";

/** Each level holds a descriptor. */
const DEEPEST = 64;

/** Strays stay on disk until somebody renames them. Each is told of once, and again whenever it has changed. */
export class ToldStrays {
  #told = new Set<string>();

  /** Those of `strays` that are news: what has been put into one is not saved either. */
  async sift({ cursor, pacer }: Pass, strays: Stray[]): Promise<Stray[]> {
    const before = this.#told;
    const now = new Set<string>();
    const news: Stray[] = [];
    for (const stray of strays) {
      const folder = quietly(() => cursor.folder(stray.folder));
      const changed = folder && (await lastChange(folder, stray.name, pacer, 0));
      const key = `${changed} ${childPath(stray.folder, Buffer.from(stray.name).toString("latin1"))}`;
      now.add(key);
      if (!before.has(key)) news.push(stray);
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
  } finally {
    folder?.close();
  }
  return last;
}
