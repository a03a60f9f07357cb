import { basename, dirname } from "node:path/posix";
import type { Excluded } from "../../regex/exclude.ts";
import { FOLDER } from "../../storage/log/format/names.ts";
import type { WalkedEntry } from "./access.ts";
import type { SourceEntry } from "./source.ts";

/**
 * What an import with `delete` removes: the topmost paths, and how many files and symlinks go with them. What the import
 * would have skipped in the source stays, and so do the folders above that. `present` has each folder before its contents.
 */
export function removals(
  present: Iterable<WalkedEntry>,
  source: SourceEntry[],
  excluded: Excluded,
): { paths: Set<string>; files: number } {
  const wanted = new Map(source.map(({ path, type }) => [path, type]));
  const skipped = new Set<string>();
  const doomed = new Map<string, WalkedEntry>();
  for (const entry of present) {
    const { path, type } = entry;
    if (path === "" || (wanted.has(path) && (type !== "directory" || wanted.get(path) === "directory"))) continue;
    if (skipped.has(dirname(path)) || basename(path) === FOLDER || excluded(path, type === "directory")) {
      skipped.add(path);
      for (let above = dirname(path); doomed.delete(above); ) above = dirname(above);
    } else {
      doomed.set(path, entry);
    }
  }
  return {
    paths: new Set([...doomed.keys()].filter((path) => !doomed.has(dirname(path)))),
    files: [...doomed.values()].filter(({ type }) => type !== "directory").length,
  };
}
