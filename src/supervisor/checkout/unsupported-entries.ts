import { logCaught, quietly } from "../../debug.ts";
import { type Folder, isGone, type Name } from "../../host/folder.ts";
import type { Pacer } from "../../pacer.ts";
import { childPath } from "../../paths.ts";
import type { ScanEnd } from "../protocol/checkout/messages.ts";
import { isForbidden, type Pass, type UnsupportedEntry } from "./scan.ts";

/** Each level holds a descriptor. */
const DEEPEST = 64;

/** Unsupported entries stay on disk until somebody renames them, and the server tells of each whenever it has changed. */
export async function describeUnsupported(
  { cursor, pacer }: Pass,
  unsupported: UnsupportedEntry[],
): Promise<ScanEnd["unsupported"]> {
  const described: ScanEnd["unsupported"] = [];
  for (const { folder, name, fault } of unsupported) {
    const parent = quietly(() => cursor.folder(folder));
    const changed = `${parent ? await lastChange(parent, name, pacer, 0) : 0}`;
    const path = name === "." ? folder : childPath(folder, typeof name === "string" ? name : escaped(name));
    described.push({ path, fault, changed });
  }
  return described;
}

function escaped(name: Buffer): string {
  return name.toString("latin1").replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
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
