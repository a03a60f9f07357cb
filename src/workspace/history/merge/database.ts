import { sqliteUnit } from "../../../sqlite-files.ts";
import { type Maybe, sameContents, sameVersion } from "../version.ts";
import { leaf, type Three, type ThreeWayMerge } from "./three-way.ts";

/** Takes all of a SQLite database's files from one side. Returns, by path, what to merge there: that side's file. */
export async function mergeDatabase(
  merge: ThreeWayMerge,
  main: string,
  versionsAt: (path: string) => Three,
): Promise<[string, Three][]> {
  const files = sqliteUnit(main).map((path) => ({ path, three: versionsAt(path).map(leaf) as Three }));
  /** A reader leaves an empty log, and writes the shared memory. */
  const differs = async (a: number, b: number): Promise<boolean> => {
    const filled = (version: Maybe): Maybe => (version?.size === 0 ? undefined : version);
    for (const { path, three } of files) {
      if (
        path === main
          ? !(await sameVersion(three[a], three[b]))
          : path !== `${main}-shm` && !(await sameContents(filled(three[a]), filled(three[b])))
      )
        return true;
    }
    return false;
  };
  const theirsChanged = (await differs(0, 2)) && (await differs(1, 2));
  const isTheirs = theirsChanged && (!(await differs(0, 1)) || merge.conflict([main], false, true));
  return files.map(({ path, three: [, ours, theirs] }) => [path, [ours, ours, isTheirs ? theirs : ours]]);
}
