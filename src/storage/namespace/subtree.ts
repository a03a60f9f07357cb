import { FsError } from "../../errors.ts";
import { LIMITS } from "../../limits.ts";
import type { Tables } from "./database.ts";
import type { Inode, Tree } from "./tree.ts";

// Whole trees are copied and removed by a few statements, not by one a file.

/** Defines `below`: the inode whose ino is its parameter, and each entry under that. */
export const BELOW = `WITH RECURSIVE below (parent, name, ino) AS (
  SELECT NULL, NULL, ? UNION ALL SELECT e.parent, e.name, e.ino FROM below JOIN entries e ON e.parent = below.ino)`;

/** Fills `subtree` with one row an entry, numbered from 1 for `top`, and returns how many there are. */
function gather(tables: Tables, top: Inode): number {
  tables.run(`INSERT INTO subtree (parent, name, ino) ${BELOW} SELECT * FROM below`, top.ino);
  return tables.column<number>("SELECT max(id) AS value FROM subtree")[0] ?? 0;
}

interface Sum {
  files: number;
  bytes: number;
}

const SUM = "SELECT total(type <> 1) AS files, total(iif(type = 0, size, 0)) AS bytes FROM inodes";

export function tooManyEntries(): FsError {
  return new FsError("EDQUOT", `a workspace holds at most ${LIMITS.entries} files and folders`);
}

/** Returns the ino of the copy, which is attached nowhere yet. Hard links become files of their own. */
export function copySubtree(tables: Tables, tree: Tree, top: Inode, time: number): number {
  const count = gather(tables, top);
  if (tree.totals.entries + count > LIMITS.entries) throw tooManyEntries();
  const base = tree.totals.nextIno - 1;
  tables.run(
    `INSERT INTO inodes SELECT ? + id, type, mode, ?, size, iif(type = 1, nlink, 1), target
     FROM subtree CROSS JOIN inodes USING (ino)`,
    base,
    time,
  );
  tables.run(
    `INSERT INTO entries SELECT ? + folder.id, entry.name, ? + entry.id
     FROM subtree entry CROSS JOIN subtree folder ON folder.ino = entry.parent`,
    base,
    base,
  );
  tables.run(
    "INSERT INTO extents SELECT ? + id, position, chunk, length FROM subtree CROSS JOIN extents USING (ino)",
    base,
  );
  const added = tables.get(`${SUM} WHERE ino > ?`, base) as Sum;
  tables.run("DELETE FROM subtree");
  tree.totals.nextIno += count;
  tree.totals.entries += count - 1;
  tree.totals.files += added.files;
  tree.totals.bytes += added.bytes;
  return base + 1;
}

/** `top` is a folder that has been detached. Files with a hard link outside it live on. */
export function removeSubtree(tables: Tables, tree: Tree, top: Inode): void {
  const count = gather(tables, top);
  tables.run("DELETE FROM entries WHERE parent IN (SELECT parent FROM subtree)");
  const shared = tables.all<{ ino: number; links: number }>(
    `SELECT ino, count(*) AS links FROM subtree CROSS JOIN inodes USING (ino)
     WHERE type <> 1 AND nlink > 1 GROUP BY ino HAVING links < nlink`,
  );
  for (const { ino, links } of shared) {
    tables.run("UPDATE inodes SET nlink = nlink - ? WHERE ino = ?", links, ino);
    tables.run("DELETE FROM subtree WHERE ino = ?", ino);
  }
  const removed = tables.get(`${SUM} WHERE ino IN (SELECT ino FROM subtree)`) as Sum;
  tables.run("DELETE FROM extents WHERE ino IN (SELECT ino FROM subtree)");
  tables.run("DELETE FROM inodes WHERE ino IN (SELECT ino FROM subtree)");
  tables.run("DELETE FROM subtree");
  tree.totals.entries -= count - 1;
  tree.totals.files -= removed.files;
  tree.totals.bytes -= removed.bytes;
  if (shared.length > 0) tree.forget();
}
