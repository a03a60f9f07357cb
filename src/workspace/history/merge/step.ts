import { parentPath } from "../../../paths.ts";
import { RepositoryMerge } from "../git/repository.ts";
import { addTo } from "../groups.ts";
import { pacedEach } from "../pacing.ts";
import type { PathScope } from "../scope.ts";
import { Units } from "../units.ts";
import { type Maybe, versionAt } from "../version.ts";
import { mergeDatabase } from "./database.ts";
import { followRenames } from "./renames.ts";
import type { Step, Three, ThreeWayMerge } from "./three-way.ts";

export interface Taken {
  /** Whether the scope has that path. */
  isInScope(path: string): boolean;
  /** The differing paths in the scope at which ours has stayed, since the step asked for that. */
  left: string[];
  /** The paths of repositories at which they have a change, and ours has stayed. */
  declined: Set<string>;
}

/** Merges one step, within `scope`: repositories and databases each as a whole, and the rest by path and by rename. */
export async function mergeStep(merge: ThreeWayMerge, step: Step, scope: PathScope): Promise<Taken> {
  const { baseAt, differing, stays = () => false } = step;
  const readers = [
    baseAt,
    (path: string): Maybe => merge.ours.get(path),
    (path: string): Maybe => versionAt(step.theirs, path),
  ];
  const threeAt = (path: string): Three => readers.map((read) => read(path)) as Three;
  const units = await Units.of([scope.top, ...differing], readers);
  units.checkTop(scope);
  const isInScope = (path: string): boolean =>
    scope.isWhole ||
    units.isIn(
      scope,
      path,
      threeAt(path).some((version) => version?.type === "directory"),
    );

  const [repositories, databases] = [new Map<string, string[]>(), new Map<string, string[]>()];
  const [plain, left]: [string[], string[]] = [[], []];
  await pacedEach(differing, (path) => {
    if (!isInScope(path)) return;
    const root = units.repositoryOf(path);
    const [members, unit] = root ? [repositories, root] : [databases, units.databaseOf(path)];
    if (unit) addTo(members, unit, path);
    else (stays(path) ? left : plain).push(path);
  });
  for (const members of [repositories, databases]) {
    for (const [unit, paths] of members) {
      if (!paths.some(stays)) continue;
      for (const path of paths) left.push(path);
      members.delete(unit);
    }
  }

  const isPlain = (path: string): boolean => isInScope(path) && !stays(path) && !units.repositoryOf(path);
  const leaves = await followRenames(merge, step, plain, isPlain);
  for (const main of databases.keys())
    for (const [path, three] of await mergeDatabase(merge, main, threeAt)) leaves.set(path, three);
  const declined = new Set<string>();
  for (const [root, paths] of repositories) await RepositoryMerge.run({ merge, step, units, declined }, root, paths);

  const paths = new Set([...plain, ...leaves.keys(), ...repositories.keys()]);
  await pacedEach(paths, (path) => paths.add(parentPath(path)));
  await merge.add(
    paths,
    (path) => {
      const [base, ours, theirs] = threeAt(path);
      if (stays(path)) return [ours, ours, ours];
      // A folder above the scope is only made where something in it needs it.
      return isInScope(path) || leaves.has(path) ? [base, ours, theirs] : [theirs, ours, theirs];
    },
    leaves,
  );
  return { isInScope, left, declined };
}
