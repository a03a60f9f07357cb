import { isWithin } from "../../paths.ts";
import { type Entry, walk } from "../../supervisor/protocol/checkout/manifest.ts";
import { sameContent } from "./agreement.ts";
import type { Change } from "./incoming-scan.ts";

/** A folder that has been renamed, with nothing in it changed. */
export interface Move {
  from: string;
  /** How many changes it stands for, from that of its new path on. */
  entries: number;
}

/**
 * The moves among `changes`, by new path, each of which is one operation in place of one for every file. Any other
 * rename is a removal and a write of the same chunks. `isOurs` says that the workspace has left a path alone.
 */
export function* findMoves(
  changes: Change[],
  isOurs: (path: string) => boolean,
): Generator<unknown, Map<string, Move>> {
  const moves = new Map<string, Move>();
  const gone = new Map<bigint, Change>();
  /** How many changed names each inode with several has. */
  const names = new Map<bigint, number>();
  for (const change of changes) {
    const { before, after } = change;
    if (before?.children && !after) gone.set(before.stamp.ino, change);
    if (after?.linked) names.set(after.stamp.ino, (names.get(after.stamp.ino) ?? 0) + 1);
  }
  for (let index = 0; index < changes.length && gone.size > 0; index++) {
    const { path, before, after } = changes[index] as Change;
    const source = after?.type === "directory" && !before ? gone.get(after.stamp.ino) : undefined;
    if (!source || !isOurs(path)) continue;
    gone.delete((source.before as Entry).stamp.ino);

    const inside = new Map<string, Entry | undefined>();
    const namesOutside = new Map<bigint, number>();
    for (let at = index, next = changes[at]; next && isWithin(next.path, path); next = changes[++at]) {
      yield inside.set(next.path.slice(path.length), next.after);
      const ino = next.after?.linked ? next.after.stamp.ino : undefined;
      if (ino !== undefined) namesOutside.set(ino, (namesOutside.get(ino) ?? (names.get(ino) as number)) - 1);
    }
    let entries = 0;
    let isSame = [...namesOutside.values()].every((count) => count === 0);
    for (const [from, old] of isSame ? walk(source.path, source.before) : []) {
      isSame = isOurs(from) && isUnchanged(old, inside.get(from.slice(source.path.length)));
      if (!isSame) break;
      yield entries++;
    }
    if (!isSame || entries !== inside.size) continue;
    moves.set(path, { from: source.path, entries });
    index += entries - 1;
  }
  return moves;
}

function isUnchanged(old: Entry, now: Entry | undefined): boolean {
  if (!now || old.role !== "tracked" || old.mode !== now.mode || old.mtime !== now.mtime) return false;
  const hasSameNames =
    (!old.linked && !now.linked) || (old.stamp.ino === now.stamp.ino && old.stamp.ctimeNs === now.stamp.ctimeNs);
  return hasSameNames && sameContent(old, now);
}
