import type { Namespace } from "./namespace.ts";
import { ROOT_INO } from "./tree.ts";

const FAULTS: Record<string, string> = {
  "entries without an inode": "entries WHERE ino NOT IN (SELECT ino FROM inodes)",
  "entries outside any folder": "entries WHERE parent NOT IN (SELECT ino FROM inodes WHERE type = 1)",
  "inodes without a name": `inodes WHERE ino <> ${ROOT_INO} AND ino NOT IN (SELECT ino FROM entries)`,
  "files with a wrong link count": `(SELECT ino, count(*) AS names FROM entries GROUP BY ino) JOIN inodes USING (ino)
    WHERE type <> 1 AND nlink <> names`,
  "files whose extents do not add up to their size":
    "inodes WHERE type = 0 AND size <> (SELECT total(length) FROM extents WHERE ino = inodes.ino)",
  "extents that lie in no block": `extents LEFT JOIN chunks ON chunks.id = chunk LEFT JOIN blocks ON blocks.id = block
    LEFT JOIN objects ON objects.id = object WHERE (objects.id IS NULL OR skip + length > raw)
    AND NOT EXISTS (SELECT 1 FROM refs WHERE refs.chunk = extents.chunk AND refs.size = length AND died IS NULL)`,
};

/** How a namespace with no unconfirmed writes contradicts itself. */
export function audit({ tables, tree }: Namespace): string[] {
  const count = (sql: string): number => tables.column<number>(sql)[0] ?? 0;
  const faults = Object.entries(FAULTS).flatMap(([fault, rows]) => {
    const found = count(`SELECT count(*) AS value FROM ${rows}`);
    return found > 0 ? [`${found} ${fault}`] : [];
  });
  if (
    count("SELECT count(*) AS value FROM inodes WHERE type <> 1") !== tree.totals.files ||
    count("SELECT total(size) AS value FROM inodes WHERE type = 0") !== tree.totals.bytes ||
    count("SELECT count(*) AS value FROM entries") !== tree.totals.entries
  ) {
    faults.push("totals that do not match its files");
  }
  return faults;
}
