import { Callback } from "../../../callback.ts";
import { logCaught } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import { forEachParallel } from "../../../parallel.ts";
import { type HeadContent, readExistingHead } from "../format/head.ts";
import { recordName } from "../format/names.ts";
import { encodeRecord } from "../format/record.ts";
import { findHead, noWorkspace } from "../open.ts";
import { Follower } from "../replay/follower.ts";
import type { Position } from "../replay/replica.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { ObjectCopier } from "./copy-objects.ts";
import { CopyTarget } from "./copy-target.ts";
import type { Copier, CopyOptions } from "./copy-types.ts";
import { Flattener } from "./flatten.ts";

/** Each round has only what the one before it missed to do. */
const ROUNDS = 64;
const RECORDS_AT_ONCE = 32;

/** Rule 17. Takes no lease: if the source's collector gets in the way, the copy moves on to a later revision. */
export async function copy(
  source: WorkspaceStore,
  to: WorkspaceStore,
  options: CopyOptions,
): Promise<{ revision: number; flattened: boolean }> {
  const progress = new Callback(options.onProgress);
  const onProgress: CopyOptions["onProgress"] = (made) => {
    progress.call(made);
    progress.throwIfFailed();
  };
  let job: { workspace: string; target: CopyTarget; copier: Copier } | undefined;
  for (let round = 0; round < ROUNDS; round++) {
    options.signal?.throwIfAborted();
    const found = await findHead(source);
    if (!found) throw noWorkspace(source);
    const { replica } = await Follower.open(source, found);
    try {
      const { workspace, fork, etag } = replica.head;
      const { revision, destroyed } = replica.position;
      const result = { revision, flattened: fork !== undefined };
      if (destroyed || workspace !== (job?.workspace ?? workspace)) throw noWorkspace(source);
      if (job) {
        await job.target.checkOwned();
      } else {
        const target = await CopyTarget.take(to, { workspace, revision });
        if (!target) return result;
        job = {
          workspace,
          target,
          copier: new (fork ? Flattener : ObjectCopier)(source, target, { signal: options.signal, onProgress }),
        };
      }
      const copied = await job.copier.copy(replica).catch(async (error) => {
        // Every collection rewrites the head before it deletes, so under the same head this is damage.
        if (!hasCode(error, "EBADMSG") || (await readExistingHead(source)).etag === etag) throw error;
        logCaught(error);
      });
      if (!copied) continue;
      await progress.finished();
      const head: HeadContent = { ...copied.head, keepMs: replica.head.keepMs };
      await endLog(job.target, copied.position, copied.names);
      await job.target.finish(head, copied.names, revision);
      return result;
    } finally {
      replica.release();
    }
  }
  throw new FsError("ESTALE", `${source.description} kept being collected while it was copied`, {
    cure: "run it again, which resumes",
  });
}

/** Ends the log with a release, since the source's writer has no lease here, and not before the target's `slot`. */
async function endLog(target: CopyTarget, position: Position, names: Set<string>): Promise<void> {
  const { tenure, claim } = position;
  const last = Math.max(position.seq + 1, target.slot);
  const seqs = Array.from({ length: last - position.seq }, (_, index) => position.seq + 1 + index);
  await forEachParallel(seqs, RECORDS_AT_ONCE, async (seq) => {
    // The same bytes in each run, so that a resumed one finds them done.
    const record = { kind: "release", id: `copy ${seq}`, seq, tenure, claim, time: 0, leaseMs: 0 } as const;
    await target.put(recordName(seq), await encodeRecord(record));
    names.add(recordName(seq));
  });
}
