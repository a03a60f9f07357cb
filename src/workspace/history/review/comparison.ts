import { baseName, parentPath } from "../../../paths.ts";
import type { Inode } from "../../../storage/namespace/tree.ts";
import type { HandleBackend } from "../../mount/backend.ts";
import type { PathHistory, Span } from "../diff.ts";
import { GitIgnore } from "../git/ignored.ts";
import { addTo } from "../groups.ts";
import type { Replacement } from "../merge/overlay.ts";
import { pacedEach, pacedMap } from "../pacing.ts";
import { endsOf, isGitMetadata } from "../patch/patch.ts";
import type { Side } from "../sides.ts";
import { type Maybe, sameVersion } from "../version.ts";
import { FileVersion } from "./file-version.ts";

/** A change as a person counts it: a new time alone is none, and a folder is one only if nothing in it is. */
export interface ChangedPath {
  path: string;
  kind: "added" | "modified" | "deleted" | "renamed";
  /** The name that a renamed file had. */
  from?: string;
  /** Why few will want to see it. */
  fold?: "ignored" | "git";
  /** Only while the comparison is being looked at. */
  versions(): Promise<[before: FileVersion | undefined, after: FileVersion | undefined]>;
}

/** Sorted by path. */
export type Comparison = ChangedPath[];

type Entry = Pick<Inode, "type" | "size">;

/** A path that differs in some way. */
export interface Candidate {
  path: string;
  before: Entry | undefined;
  after: Entry | undefined;
  /** The states that have it. It is folded only if git ignores it in each, so a new rule hides no edit. */
  sides: Side[];
  ends(): Promise<[Maybe, Maybe]>;
}

export function ofHistory(history: PathHistory): Candidate {
  const { path, before, after, spans } = history;
  const sides = [before ? (spans[0] as Span).before : [], after ? (spans.at(-1) as Span).after : []].flat();
  return { path, before, after, sides, ends: () => endsOf(history) };
}

export function ofReplacement({ path, before, after }: Replacement, present: Side): Candidate {
  const sides = [before ? present : [], after ? (after.side ?? present) : []].flat();
  return { path, before, after, sides, ends: async () => [before, after] };
}

/** `candidates` are sorted by path. */
export async function compareAll(backend: HandleBackend, candidates: Candidate[]): Promise<Comparison> {
  const rules = new Map<Side, GitIgnore>();
  async function foldOf({ path, sides, before, after }: Candidate): Promise<ChangedPath["fold"]> {
    if (isGitMetadata(path)) return "git";
    // A list that ignores itself is shown, since it tells why its neighbours are not.
    const folder = baseName(path) === ".gitignore" ? parentPath(path) : (after ?? before)?.type === "directory" && path;
    for (const side of sides) {
      const ignored = rules.get(side) ?? new GitIgnore(side);
      rules.set(side, ignored);
      if (!(await (folder ? ignored.ignoresFolder(folder) : ignored.ignores(path)))) return undefined;
    }
    return "ignored";
  }
  const shown = await withoutIncidental(candidates);
  const folds = new Map(await pacedMap(shown, async (one) => [one, await foldOf(one)] as const));
  const sources = await renames(shown.filter((one) => !folds.get(one)));
  const moved = new Set(sources.values());
  const open = (version: Maybe): FileVersion | undefined => version && new FileVersion(backend, version);
  return shown.flatMap((one): ChangedPath[] => {
    if (moved.has(one)) return [];
    const source = sources.get(one);
    const kind = source ? "renamed" : !one.before ? "added" : one.after ? "modified" : "deleted";
    const versions: ChangedPath["versions"] = async () => {
      const [before, after] = await one.ends();
      return [open(source ? (await source.ends())[0] : before), open(after)];
    };
    return [{ path: one.path, kind, from: source?.path, fold: folds.get(one), versions }];
  });
}

async function withoutIncidental(candidates: Candidate[]): Promise<Candidate[]> {
  const parents = new Set<string>();
  await pacedEach(candidates, ({ path }) => parents.add(parentPath(path)));
  const kept = await pacedMap(candidates, async (one) => {
    const { before, after } = one;
    if (!before || !after) return (before ?? after)?.type === "directory" && parents.has(one.path) ? [] : [one];
    return before.size === after.size && (await sameVersion(...(await one.ends()))) ? [] : [one];
  });
  return kept.flat();
}

/** For each added file that is a deleted one with the same bytes and mode, that one. Empty files are all alike, and none. */
async function renames(candidates: Candidate[]): Promise<Map<Candidate, Candidate>> {
  const sizeOf = (entry: Entry | undefined): number => (entry?.type === "file" ? entry.size : 0);
  const deleted = candidates.filter(({ before, after }) => !after && sizeOf(before) > 0);
  const sizes = new Set(deleted.map(({ before }) => sizeOf(before)));
  const added = candidates.filter(({ before, after }) => !before && sizes.has(sizeOf(after)));
  const keyOf = (version: Maybe): string => `${version?.size} ${version?.hashes}`;
  const byContents = new Map<string, Candidate[]>();
  // Reversed, so that copies of one file are taken from the end in the order of their paths.
  await pacedMap(added.length > 0 ? deleted.reverse() : [], async (one) =>
    addTo(byContents, keyOf((await one.ends())[0]), one),
  );
  const sources = new Map<Candidate, Candidate>();
  await pacedMap(added, async (one) => {
    const [, version] = await one.ends();
    const source = byContents.get(keyOf(version))?.pop();
    if (source && (await sameVersion((await source.ends())[0], version))) sources.set(one, source);
  });
  return sources;
}
