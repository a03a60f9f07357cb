import { isDeepStrictEqual } from "node:util";
import type { Namespace } from "./namespace.ts";
import type { Inode } from "./tree.ts";

export interface Difference {
  path: string;
  before?: Inode;
  after?: Inode;
}

/** Whether two inodes of one type hold the same chunks or target. No data is read. */
export function sameContents(a: Namespace, before: Inode, b: Namespace, after: Inode): boolean {
  if (before.size !== after.size || before.target !== after.target) return false;
  return before.type !== "file" || isDeepStrictEqual(a.tree.extents(before), b.tree.extents(after));
}

/** What differs between two revisions of one workspace, sorted by path. A folder's mtime is no difference. */
export function compare(a: Namespace, b: Namespace): Difference[] {
  const left = new Map(a.tree.walk("/"));
  const differences: Difference[] = [];
  for (const [path, after] of b.tree.walk("/")) {
    const before = left.get(path);
    left.delete(path);
    const same =
      before?.type === after.type &&
      before.mode === after.mode &&
      (after.type === "directory" || (before.mtime === after.mtime && sameContents(a, before, b, after)));
    if (!same) differences.push({ path, before, after });
  }
  for (const [path, before] of left) differences.push({ path, before });
  return differences.sort((x, y) => (x.path < y.path ? -1 : 1));
}
