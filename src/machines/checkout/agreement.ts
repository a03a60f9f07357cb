import type { Extent, StoredEntry } from "../../workspace/index.ts";
import type { Entry } from "./manifest.ts";

/** Whether the workspace still has what the manifest remembers. A folder's time and contents do not count. */
export function agrees(entry: Entry | undefined, stored: StoredEntry | undefined): boolean {
  if (!entry || entry.role === "implied") return !stored;
  if (entry.type !== stored?.type || entry.mode !== stored.mode) return false;
  return entry.type === "directory" || (entry.mtime === stored.mtime && sameContent(entry, stored));
}

export function sameContent(a: Entry, b: Pick<Entry, "type" | "target" | "extents">): boolean {
  return a.type === b.type && a.target === b.target && sameExtents(a.extents, b.extents);
}

/** Whether `stored` is the file of `entry` with more at its end. */
export function hasGrown(entry: Entry, stored: StoredEntry): boolean {
  const isSameFile = entry.type === "file" && entry.mode === stored.mode && !entry.linked && stored.nlink === 1;
  const kept = stored.extents.slice(0, entry.extents.length);
  return isSameFile && stored.extents.length > kept.length && sameExtents(entry.extents, kept);
}

function sameExtents(a: readonly Extent[], b: readonly Extent[]): boolean {
  return (
    a.length === b.length && a.every(([chunk, length], index) => chunk === b[index]?.[0] && length === b[index][1])
  );
}
