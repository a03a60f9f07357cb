import { type Entry, sameExtents } from "../../supervisor/protocol/checkout/manifest.ts";
import type { StoredEntry } from "../../workspace/index.ts";

/** Whether the workspace still has what the manifest remembers. A folder's time and contents do not count. */
export function agrees(entry: Entry | undefined, stored: StoredEntry | undefined): boolean {
  if (!entry || entry.role === "implied") return !stored;
  if (entry.type !== stored?.type || entry.mode !== stored.mode) return false;
  return entry.type === "directory" || (entry.mtime === stored.mtime && sameContent(entry, stored));
}

export function sameContent(a: Entry, b: Pick<Entry, "type" | "target" | "extents">): boolean {
  return a.type === b.type && a.target === b.target && sameExtents(a.extents, b.extents);
}
