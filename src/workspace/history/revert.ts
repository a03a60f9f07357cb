import { inspect } from "node:util";
import pLimit from "p-limit";
import { FsError } from "../../errors.ts";
import type { Tags } from "../../storage/log/format/record.ts";
import type { Log } from "../../storage/log/log.ts";
import { mayHave, tagKeys } from "../../storage/log/replay/commit-filter.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { compare } from "../../storage/namespace/compare.ts";
import { BaseUndo } from "../../storage/namespace/merge-bases.ts";
import { extentsOf, isOnBase } from "../../storage/namespace/operations.ts";
import { commandLabel } from "../arguments.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { MergeOptions, MergeResult } from "../types.ts";
import { BackgroundPaths, type Chosen, othersOperations } from "./background-paths.ts";
import { noteUndone } from "./merge/base.ts";
import { commitRecords, hasTags, readCommit } from "./records.ts";
import { rewriteByMerge } from "./rewrite.ts";
import { type Side, sameContents, versionAt } from "./version.ts";

const FILES_AT_ONCE = 16;

type Reverted = Chosen & { revision: number };

/** Merges the inverse of whole revisions into the present, newest first, but for what is the background's. */
export async function revert(
  context: CallContext,
  hooks: CloseHooks,
  commits: number | { tags: Tags },
  options: MergeOptions,
): Promise<MergeResult> {
  const { log } = context;
  if (hooks.maySave) await hooks.saveBackground("go on");
  return rewriteByMerge(context, hooks, options, {
    call: "revert",
    async run(merge, ours, keep) {
      const chosen = typeof commits === "number" ? [await numbered(log, commits)] : await tagged(log, commits.tags);
      const revisions = chosen.map(({ revision }) => revision);
      const background = new BackgroundPaths(chosen.toReversed());
      const undone: { after: Replica; before: Replica }[] = [];
      for (const span of spansOf(log, revisions)) {
        const after = await log.openRevision(span.last);
        keep(after);
        const before = await log.openRevision(span.before);
        keep(before);
        background.addLinks(after.namespace.tree);
        undone.push({ after, before });
      }
      /** Each path that is left, and the state that it would have gone back to. */
      const left = new Map<string, Replica>();
      for (const { after, before } of undone) {
        const stays = staysIn(background, ours.replica, after, before);
        const differing = compare(after.namespace, before.namespace);
        // A folder that is only kept for what lies in it is not named.
        for (const { path, after: then } of differing)
          if (stays(path) && (then || background.has(path))) left.set(path, before);
        const paths = differing.map(({ path }) => path);
        await merge.add(paths, (path) => versionAt({ log, replica: after }, path), { log, replica: before }, stays);
      }
      return {
        label: commandLabel(`revert ${revisions.toReversed().join(", ")}`),
        skipped: await thoseThatDiffer(ours, left),
        // Taking back a merge brings back the base before it, so that it can be made again.
        async moveBases(contents) {
          const bases = new BaseUndo(ours.replica.namespace.bases);
          return undone.flatMap(({ after, before }) => {
            const operations = bases.undo(after.namespace.bases, before.namespace.bases);
            contents.bringBack(before, operations.flatMap(extentsOf));
            return [...operations, ...noteUndone(ours.replica, before.position.revision, after.position.revision)];
          });
        },
      };
    },
  });
}

/** Tells the paths at which the present stays as it is, while the step from `before` to `after` is taken back. */
function staysIn(
  background: BackgroundPaths,
  present: Replica,
  after: Replica,
  before: Replica,
): (path: string) => boolean {
  if (background.isEmpty) return () => false;
  const needed = background.foldersIn(present.namespace.tree);
  return (path) => {
    const isFolder = ({ namespace }: Replica): boolean => namespace.tree.lookup(path)?.type === "directory";
    if (background.hasTree(path) || (needed.has(path) && !isFolder(before))) return true;
    // Where a folder is gone, what comes back under it needs it.
    return background.has(path) && (isFolder(present) || !(isFolder(before) || isFolder(after)));
  };
}

/** Sorted. */
async function thoseThatDiffer(ours: Side, left: Map<string, Replica>): Promise<string[]> {
  const paths = await pLimit(FILES_AT_ONCE).map(left, async ([path, replica]) => {
    const [now, then] = [versionAt(ours, path), versionAt({ log: ours.log, replica }, path)];
    return now?.mode === then?.mode && (await sameContents(now, then)) ? [] : [path];
  });
  return paths.flat().sort();
}

/** Of a revision that the background shares with other work, that other work is meant. */
async function numbered(log: Log, revision: number): Promise<Reverted> {
  spansOf(log, [revision]);
  const record = await readCommit(log, revision);
  if (!record) throw new FsError("EINVAL", `revision ${revision} follows one that has been collected`);
  const labels = record.labels.filter(({ background }) => !background);
  return { revision, record, labels: labels.length > 0 ? labels : record.labels };
}

/** Newest first. */
async function tagged(log: Log, tags: Tags): Promise<Reverted[]> {
  const revisions: Reverted[] = [];
  for await (const { revision, record } of commitRecords(log, Infinity, mayHave(tagKeys(tags)))) {
    const labels = record?.labels.filter((label) => hasTags(label, tags)) ?? [];
    if (!record || labels.length === 0) continue;
    const isInseparable = labels.some(({ background }) => !background)
      ? record.shared || record.labels.some((label) => !label.background && !labels.includes(label))
      : othersOperations({ record, labels }).some(isOnBase);
    if (isInseparable) {
      const cure = `revert(${revision}) takes back all of it, and restore single paths`;
      throw new FsError("EINVAL", `revision ${revision} also holds work that does not have these tags`, { cure });
    }
    revisions.push({ revision, record, labels });
  }
  if (revisions.length > 0) return revisions;
  throw new FsError("EINVAL", `no commit that history still keeps has the tags ${inspect(tags)}`);
}

/** Revisions that follow each other are taken back in one step. */
function spansOf({ present }: Log, revisions: number[]): { last: number; before: number }[] {
  const { horizon, revision: newest } = present.position;
  const spans: { last: number; before: number }[] = [];
  for (const revision of revisions) {
    if (revision <= horizon || !present.retains(revision)) {
      const fault = revision > horizon || revision === 0 ? "is no commit" : "follows one that has been collected";
      throw new FsError("EINVAL", `revision ${revision} ${fault}; history runs from ${horizon} to ${newest}`);
    }
    const before = present.commits(revision, 1)[0]?.revision ?? horizon;
    const later = spans.at(-1);
    if (later?.before === revision) later.before = before;
    else spans.push({ last: revision, before });
  }
  return spans;
}
