import type { Work } from "../../pacer.ts";
import { childPath, isWithin, parentPath } from "../../paths.ts";
import type { Node, TreeView } from "./tree-view.ts";

export interface Difference {
  path: string;
  before?: Node | undefined;
  after?: Node | undefined;
}

/** Whether two nodes hold the same chunks or target. No data is read. */
export function sameChunks(a: Node, b: Node): boolean {
  if (a.type !== b.type || a.size !== b.size || a.target !== b.target) return false;
  return a.extents.length === b.extents.length && a.extents.every(([chunk], index) => chunk === b.extents[index]?.[0]);
}

/** A folder's mtime is no change, and neither is what a file is linked with. */
export function isChange({ before, after }: Omit<Difference, "path">): boolean {
  if (!before || !after || before.type !== after.type || before.mode !== after.mode) return true;
  return after.type !== "directory" && (before.mtime !== after.mtime || !sameChunks(before, after));
}

/**
 * What differs in any way between two revisions of one workspace, at and under `tops`, sorted by path. Of two views of
 * one namespace it looks only where the undo log leads it.
 */
export function* compare(a: TreeView, b: TreeView, tops: string[] = ["/"]): Work<Difference[]> {
  const { trees, nodes } = (a.namespace === b.namespace && (yield* touched(a, b))) || { trees: ["/"], nodes: [] };
  const roots = new Set(
    trees.flatMap((tree) => tops.flatMap((top) => (isWithin(tree, top) ? tree : isWithin(top, tree) ? top : []))),
  );
  const isUnderRoot = (path: string): boolean => {
    for (let at = path; at !== "/"; ) {
      at = parentPath(at);
      if (roots.has(at)) return true;
    }
    return false;
  };
  const differences: Difference[] = [];
  const folders: Difference[] = [];
  const note = (pair: Difference, isDeep: boolean): void => {
    const { before, after } = pair;
    if (!before && !after) return;
    if (
      isChange(pair) ||
      before?.mtime !== after?.mtime ||
      before?.ino !== after?.ino ||
      before?.nlink !== after?.nlink
    )
      differences.push(pair);
    if (isDeep && (before?.type === "directory" || after?.type === "directory")) folders.push(pair);
  };
  for (const path of roots.union(new Set(nodes))) {
    if (tops.some((top) => isWithin(path, top)) && !isUnderRoot(path))
      note({ path, before: a.lookup(path), after: b.lookup(path) }, roots.has(path));
    yield;
  }
  for (let folder = folders.pop(); folder; folder = folders.pop()) {
    const [left, right] = [yield* a.list(folder.before), yield* b.list(folder.after)];
    for (const [name, after] of right)
      yield note({ path: childPath(folder.path, name), before: left.get(name), after }, true);
    for (const [name, before] of left)
      if (!right.has(name)) yield note({ path: childPath(folder.path, name), before }, true);
  }
  return differences.sort((x, y) => (x.path < y.path ? -1 : 1));
}

/** The paths whose entries were replaced, and those whose inodes were changed. Undefined if that is not all. */
function* touched(a: TreeView, b: TreeView): Work<{ trees: string[]; nodes: string[] } | undefined> {
  const [older, newer] = a.revision < b.revision ? [a, b] : [b, a];
  const range = [older.revision, newer.revision];
  const { tables } = older;
  const inRange = "WHERE revision >= ? AND revision < ?";
  const [trees = [], nodes = []] = ["undo_entries", "undo_inodes"].map((table) =>
    tables.column<string>(`SELECT DISTINCT path AS value FROM ${table} ${inRange} AND path IS NOT NULL`, ...range),
  );
  const linked = tables.column<number>(
    `SELECT ino AS value FROM undo_inodes ${inRange} AND type <> 1 AND nlink > 1`,
    ...range,
  );
  for (const ino of new Set(linked)) {
    const [before, after] = [older.inode(ino), newer.inode(ino)];
    // Nothing leads from one name of a file to its others.
    if (before && after && isChange({ before, after })) return undefined;
    yield;
  }
  return { trees, nodes };
}
