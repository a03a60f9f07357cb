import { type BigIntStats, mkdirSync, renameSync } from "node:fs";
import { logCaught } from "../../debug.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS, isGone } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { baseName, isWithin, parentPath } from "../../paths.ts";
import { newEntry, walk } from "../protocol/checkout/manifest.ts";
import { foldersDownTo } from "../protocol/checkout/path-rules.ts";
import { matches, stampOf, typeOf } from "../protocol/checkout/stamp.ts";
import { noteConflicts } from "./conflicts.ts";
import { isForbidden, type Pass } from "./scan.ts";

/**
 * Machine rule 7: moves an entry on disk and in the manifest, so that open files, a cwd, local paths and unsaved work
 * follow it. Where that cannot be done it does nothing, and the update that follows removes and writes.
 */
export async function rename(pass: Pass, from: string, to: string, isClean: boolean): Promise<void> {
  const { manifest, cursor, pacer } = pass;
  const source = new Cursor(pass.root, ACCESS.write);
  cursor.close();
  try {
    const moved = [...walk(from, manifest.get(from))];
    const [, top] = moved[0] ?? [];
    const found = source.folderIfAny(parentPath(from))?.lstat(baseName(from));
    if (!top || !found || typeOf(found.mode) !== top.type || !keepsRoles(pass, from, to)) return;
    const mountOf = (path: string): string | undefined => pass.apart.findLast((top) => isWithin(path, top));
    if (mountOf(from) !== mountOf(to) || !makeParents(pass, to)) return;

    const parent = cursor.folder(parentPath(to));
    const there = parent.lstat(baseName(to));
    if (there?.ino === found.ino) return;
    if (there && !isClean) await noteConflicts(pass, { path: to, before: manifest.get(to) }, undefined);
    const target = cursor.folder(parentPath(to));
    if (there && (there.isDirectory() || found.isDirectory())) await removeTree(target, baseName(to), pacer);
    // A folder that changes its parent must be writable itself, as it is for as long as it is open.
    const held = found.isDirectory() ? source.folder(parentPath(from)).open(baseName(from)) : undefined;
    try {
      renameSync(source.folder(parentPath(from)).at(baseName(from)), target.at(baseName(to)));
    } finally {
      held?.close();
    }

    // The rename has moved its ctime. If a program may have too, the next scan compares it by content.
    const now = isClean && matches(top.stamp, found) ? target.lstat(baseName(to)) : undefined;
    manifest.delete(from);
    manifest.delete(to);
    for (const [path, entry] of moved) {
      const stamp = entry === top && now ? stampOf(now) : entry.stamp;
      manifest.set(to + path.slice(from.length), newEntry(entry.type, stamp, entry));
    }
  } catch (error) {
    if (!isGone(error) && !isForbidden(error)) throw error;
    logCaught(error);
  } finally {
    source.close();
    cursor.close();
  }
}

/** Nothing that moves is needed where it is, or is local at one place and not at the other. */
function keepsRoles({ manifest, rules }: Pass, from: string, to: string): boolean {
  if ([from, to].some((path) => rules.holdsReserved(path) || rules.implied.includes(path))) return false;
  if (foldersDownTo(to).some(rules.isReserved) || isWithin(from, to) || isWithin(to, from)) return false;
  const isInLocal = (path: string): boolean => foldersDownTo(parentPath(path)).some((top) => rules.isLocal(top, true));
  if (isInLocal(from) !== isInLocal(to)) return false;
  for (const [path, { type }] of walk(from, manifest.get(from))) {
    const isFolder = type === "directory";
    if (rules.isLocal(path, isFolder) !== rules.isLocal(to + path.slice(from.length), isFolder)) return false;
  }
  return true;
}

/** The update gives them their modes and times. False if something else stands in the way. */
function makeParents({ cursor, manifest, rules }: Pass, path: string): boolean {
  let isLocal = false;
  for (const folder of foldersDownTo(parentPath(path))) {
    isLocal ||= rules.isLocal(folder, true);
    const known = manifest.get(folder);
    const parent = cursor.folder(parentPath(folder));
    const name = baseName(folder);
    if (!known && !parent.lstat(name)) mkdirSync(parent.at(name));
    const stats = parent.lstat(name) as BigIntStats | undefined;
    if (!stats?.isDirectory() || (known && !known.children)) return false;
    const role = isLocal ? "local" : "tracked";
    if (!known) manifest.set(folder, newEntry("directory", stampOf(stats), { role, unsettled: true }));
  }
  return true;
}
