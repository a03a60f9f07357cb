import { chmodSync, mkdirSync } from "node:fs";
import type { Folder } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { baseName, parentPath } from "../../paths.ts";
import { type Entry, newEntry } from "../protocol/checkout/manifest.ts";
import { stampOf } from "../protocol/checkout/stamp.ts";
import type { Pass } from "./scan.ts";

/** What the workspace or a program has put there stays, be it no folder, unless the sandbox needs it to be one. */
export async function imply({ cursor, manifest, rules, pacer, isQuiet }: Pass, path: string): Promise<void> {
  const name = baseName(path);
  const parentEntry = manifest.get(parentPath(path));
  const parent = parentEntry?.children && !rules.isReserved(path) && cursor.folderIfAny(parentPath(path));
  if (!parent) return;
  const found = parent.lstat(name);
  if (found && (found.isDirectory() || !rules.holdsReserved(path))) return;
  await removeTree(parent, name, pacer);
  mkdirSync(parent.at(name), { recursive: true });
  const entry = impliedEntry(parent, name, !isQuiet, false);
  if (parentEntry.role === "implied" && parentPath(path) !== "/")
    restamp({ cursor, manifest }, parentPath(path), parentEntry);
  // A folder of the workspace that a running program has removed keeps its entry, so that its files are missed.
  if (!entry || manifest.get(path)?.role === "tracked") return;
  if (parentEntry.role === "local" || rules.isLocal(path, true)) return;
  manifest.set(path, entry);
}

/** Gives the folder the mode of an implied one. Undefined if it has gone. */
function impliedEntry(parent: Folder, name: string, unsettled: boolean, isFixed: boolean): Entry | undefined {
  if (!isFixed) parent.hold(name, (held) => chmodSync(held, 0o755));
  const stats = parent.lstat(name);
  return (
    stats &&
    newEntry("directory", stampOf(stats), { mode: 0o755, mtime: Number(stats.mtimeMs), role: "implied", unsettled })
  );
}

/** Our own change has moved its time. After a listing in the same tick, a scan could not tell that from a `touch`. */
function restamp({ cursor, manifest }: Pick<Pass, "cursor" | "manifest">, path: string, entry: Entry): void {
  const stats = cursor.folder(parentPath(path)).lstat(baseName(path));
  if (!stats?.isDirectory()) return;
  const stamp = { ...stampOf(stats), mode: entry.stamp.mode };
  manifest.set(path, newEntry("directory", stamp, { ...entry, mtime: Number(stats.mtimeMs), unsettled: true }));
}

/** Takes a folder that was made before the sandbox started into the manifest, where it would otherwise be dirt. */
export function adoptFolder({ cursor, manifest, rules, note }: Pass, path: string): void {
  if (manifest.get(path)?.children || rules.isReserved(path) || rules.isLocal(path, true)) return;
  const parent = cursor.folderIfAny(parentPath(path));
  if (!parent?.lstat(baseName(path))?.isDirectory()) return;
  const entry = impliedEntry(parent, baseName(path), true, rules.isFixed(path));
  if (!entry) return;
  manifest.set(path, entry);
  note("stale", path);
}
