import { logging } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import type { Log } from "../../storage/log/log.ts";
import { mayHave, mergedKey } from "../../storage/log/replay/commit-filter.ts";
import { openCheckpoint } from "../../storage/log/replay/images.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { backendKey, call, type Handle, isHandle } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { MergeOptions, MergeResult } from "../types.ts";
import { applyMerge } from "./merge/apply.ts";
import { commitRecords } from "./records.ts";

/** Brings in what `fork` has committed since it began, or since it was last merged here. */
export async function mergeFork(context: CallContext, fork: Handle, options: MergeOptions): Promise<MergeResult> {
  if (!isHandle(fork))
    throw new FsError("EINVAL", "merge takes an S3CachedFs", { cure: "mount the fork, and pass that" });
  return call(fork[backendKey](), async (other) => {
    const { head, revision } = await other.read(
      ({ head, position }) => ({ head, revision: position.revision }),
      "latest",
    );
    const parent = head.fork?.ancestors.at(-1)?.workspace;
    const { description, prefix } = other.log.store;
    if (parent !== (await context.read((view) => view.head.workspace))) {
      const cure = "merge a fork into the workspace whose snapshot it was made from";
      throw new FsError("EINVAL", `${description} is no fork of ${context.log.store.description}`, { cure });
    }
    return applyMerge(context, options, {
      call: "merge",
      async run(merge, keep) {
        const merged = await lastMerged(context.log, head.workspace);
        if (revision <= merged) return undefined;
        const replica = await other.log.openRevision(revision);
        keep(replica);
        const base = await openBase(other.log, merged);
        keep(base);
        if (replica.head.workspace !== head.workspace) throw new FsError("ESTALE", `${description} has been destroyed`);
        await merge.add({ log: other.log, replica: base }, { log: other.log, replica });
        return { text: `merge ${prefix} at ${revision}`, merged: { [head.workspace]: revision } };
      },
    });
  });
}

async function lastMerged(log: Log, fork: string): Promise<number> {
  for await (const { record } of commitRecords(log, Infinity, mayHave([mergedKey(fork)]), () => 1)) {
    const revisions = record?.labels.flatMap(({ merged }) => merged?.[fork] ?? []) ?? [];
    if (revisions.length > 0) return Math.max(...revisions);
  }
  return 0;
}

/** A fork's origin is its parent's image, which its marker keeps for as long as the fork lives. */
async function openBase(fork: Log, revision: number): Promise<Replica> {
  const origin = (): Promise<Replica> => openCheckpoint(fork.store, fork.present.head, { seq: 0, revision: 0 });
  if (revision === 0) return origin();
  return fork
    .openRevision(revision)
    .catch(logging((error) => (hasCode(error, "EINVAL") ? origin() : Promise.reject(error))));
}
