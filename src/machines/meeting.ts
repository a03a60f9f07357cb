import { sqliteUnit } from "../sqlite-files.ts";
import { foldersDownTo } from "../supervisor/protocol/checkout/path-rules.ts";

/** A path that the workspace has changed. A new folder replaces nothing that lies under it. */
export interface Arriving {
  path: string;
  isNewFolder?: boolean;
}

/** Machine rules 6 and 7: those of the paths `inUse` that the changes would replace, or need. A SQLite file goes with its own. */
export function meeting(changes: Arriving[], inUse: string[]): string[] {
  if (inUse.length === 0) return [];
  const replaced = new Set(changes.flatMap(({ path, isNewFolder }) => (isNewFolder ? [] : sqliteUnit(path))));
  const needed = new Set(changes.flatMap(({ path }) => foldersDownTo(path)));
  return [...new Set(inUse)].filter((path) => needed.has(path) || foldersDownTo(path).some((top) => replaced.has(top)));
}
