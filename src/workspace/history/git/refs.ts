import { isName } from "../../../paths.ts";
import { pacedEach, pacedMap } from "../pacing.ts";

/** One side's files of a repository, by their paths in it. */
export interface GitFiles {
  /** But for its objects, and for nested repositories. It may name more. */
  paths: string[];
  /** Empty if there is none. */
  text(path: string): Promise<string>;
}

/** Object ids, by the name of a ref. */
export type Tips = Map<string, string>;

const KEPT = "refs/s3cfs/";
const LOOSE = /^(worktrees\/[^/]+\/)?(HEAD$|refs\/(?!.*\.lock$))/;
const ID = /^(?:[\da-f]{24}){0,1}[\da-f]{40}$/;
/** How a reflog tells of a step whose new commit descends from the old. */
const FORWARD = /^(commit(?: \(merge\))?|cherry-pick|revert|am): |: (fast-forward$|merge made by )/i;

/** Every ref, each detached HEAD, and the stashes under the newest. */
export async function readTips({ paths, text }: GitFiles): Promise<Tips> {
  const tips: Tips = new Map();
  await pacedEach((await text("packed-refs")).split("\n"), (line) => {
    const [id = "", name = ""] = line.trimEnd().split(" ");
    if (ID.test(id) && name.startsWith("refs/")) tips.set(name, id);
  });
  const loose = paths.filter((path) => LOOSE.test(path)).sort();
  for (const [index, content] of (await pacedMap(loose, text)).entries()) {
    const [name, id] = [loose[index] as string, content.trim()];
    if (ID.test(id)) tips.set(name, id);
  }
  for (const { to } of stepsOf(await text("logs/refs/stash")))
    if (to !== tips.get("refs/stash")) tips.set(`refs/stashes/${to}`, to);
  return tips;
}

/** Whether the ref's reflog shows that it has come from the commit `id` by steps that lose none. */
export async function hasGrownFrom(files: GitFiles, tips: Tips, name: string, id: string): Promise<boolean> {
  let at = tips.get(name);
  for (const { from, to, message } of stepsOf(await files.text(`logs/${name}`)).reverse()) {
    if (at === id || to !== at || (from !== to && !FORWARD.test(message))) break;
    at = from;
  }
  return at === id;
}

function stepsOf(reflog: string): { from: string; to: string; message: string }[] {
  return reflog.split("\n").flatMap((line) => {
    const [from = "", to = ""] = line.split(" ", 2);
    return ID.test(from) && ID.test(to) ? { from, to, message: line.slice(line.indexOf("\t") + 1) } : [];
  });
}

/** A name from which git can make a ref. */
export function refSegment(text: string): string {
  return [...text.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "")].slice(0, 60).join("") || "root";
}

/** The refs that ours must get under `refs/s3cfs/<label>/` in order to reach all that `wanted` does. */
export async function refsToKeep(
  label: string,
  ours: { tips: Tips; isFolder(path: string): boolean },
  theirs: { files: GitFiles; tips: Tips; wanted: Tips },
): Promise<Tips> {
  const kept: Tips = new Map();
  const known = new Set(ours.tips.values());
  const folders = new Set<string>();
  const addFolders = (name: string): void => {
    for (const folder of foldersOf(name)) folders.add(folder);
  };
  await pacedEach(ours.tips.keys(), addFolders);
  /** Git has no ref beside a folder of the same name. */
  const isFree = (name: string): boolean =>
    name.split("/").every((segment) => isName(segment) && !segment.includes("\ufffd")) &&
    !folders.has(name) &&
    !ours.isFolder(name) &&
    !foldersOf(name).some((folder) => ours.tips.has(folder) || kept.has(folder));
  const keep = (name: string | undefined, id: string): void => {
    const target = name !== undefined && isFree(name) ? name : `${KEPT}${label}/commits/${id}`;
    kept.set(target, id);
    addFolders(target);
  };

  const replaced: [name: string, id: string][] = [];
  await pacedEach(theirs.wanted, ([name, id]) => {
    if (name.startsWith(KEPT)) {
      // What they have kept of others keeps its name.
      if (!known.has(id)) keep(ours.tips.has(name) || name.startsWith(`${KEPT}${label}/`) ? undefined : name, id);
      return;
    }
    const target = `${KEPT}${label}/${name.replace(/^refs\//, "")}`;
    const before = ours.tips.get(target);
    if ((before ?? ours.tips.get(name)) === id) return;
    keep(target, id);
    if (before) replaced.push([name, before]);
  });
  // They may have rewritten a branch since it was last kept.
  for (const [name, id] of replaced)
    if (!(await hasGrownFrom(theirs.files, theirs.tips, name, id))) keep(undefined, id);
  return kept;
}

function foldersOf(name: string): string[] {
  return Array.from(name.matchAll(/\//g), ({ index }) => name.slice(0, index));
}
