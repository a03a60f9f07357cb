import { inspect } from "node:util";
import { FsError } from "../../errors.ts";
import type { Tags } from "../../storage/log/format/record.ts";
import type { Log } from "../../storage/log/log.ts";
import { mayHave, tagKeys } from "../../storage/log/replay/commit-filter.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { compare } from "../../storage/namespace/compare.ts";
import { BaseUndo } from "../../storage/namespace/merge-bases.ts";
import { extentsOf } from "../../storage/namespace/operations.ts";
import { commandLabel } from "../arguments.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { MergeOptions, MergeResult } from "../types.ts";
import { applyMerge } from "./merge/apply.ts";
import { noteUndone } from "./merge/base.ts";
import { commitRecords, hasTags } from "./records.ts";
import { versionAt } from "./version.ts";

/** Merges the inverse of whole revisions into the present, newest first. */
export function revert(
  context: CallContext,
  commits: number | { tags: Tags },
  options: MergeOptions,
): Promise<MergeResult> {
  const { log } = context;
  return applyMerge(context, options, {
    call: "revert",
    async run(merge, ours, keep) {
      const undone: { after: Replica; before: Replica }[] = [];
      const revisions = typeof commits === "number" ? [commits] : await tagged(log, commits.tags);
      for (const span of spansOf(log, revisions)) {
        const after = await log.openRevision(span.last);
        keep(after);
        const before = await log.openRevision(span.before);
        keep(before);
        const differing = compare(after.namespace, before.namespace).map(({ path }) => path);
        await merge.add(differing, (path) => versionAt({ log, replica: after }, path), { log, replica: before });
        undone.push({ after, before });
      }
      return {
        label: commandLabel(`revert ${revisions.toReversed().join(", ")}`),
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

/** Newest first. */
async function tagged(log: Log, tags: Tags): Promise<number[]> {
  const revisions: number[] = [];
  for await (const { revision, record } of commitRecords(log, Infinity, mayHave(tagKeys(tags)))) {
    if (!record?.labels.some((label) => hasTags(label, tags))) continue;
    if (record.shared || !record.labels.every((label) => hasTags(label, tags))) {
      const cure = `revert(${revision}) takes back all of it, and restore single paths`;
      throw new FsError("EINVAL", `revision ${revision} also holds work that does not have these tags`, { cure });
    }
    revisions.push(revision);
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
