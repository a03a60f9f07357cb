import { Callback } from "../../../callback.ts";
import { logCaught } from "../../../debug.ts";
import { FsError, hasCode } from "../../../errors.ts";
import { forEachParallel } from "../../../parallel.ts";
import { type CopyState, firstHead, type HeadContent, newest, readExistingHead, readHead } from "../format/head.ts";
import { COPY_NOTE, recordName } from "../format/names.ts";
import { NO_POLICY, type PolicyChanges, withChanges } from "../format/policy.ts";
import { encodeRecord } from "../format/record.ts";
import { findHead, noWorkspace } from "../open.ts";
import { Follower } from "../replay/follower.ts";
import type { Replica } from "../replay/replica.ts";
import { fetchFrame } from "../replay/tail.ts";
import type { WorkspaceStore } from "../workspace-store.ts";
import { type Copied, Copier } from "./copier.ts";
import { EarlierCopy } from "./earlier-copy.ts";
import { NewTarget, pendingHead, putHead, tidyFinished } from "./new-target.ts";
import { type CopyOptions, type CopyResult, type Destination, type Target, unlessOvertaken } from "./types.ts";

/** Each round has only what the one before it missed to do. */
const ROUNDS = 64;
const RECORDS_AT_ONCE = 32;

interface Job {
  workspace: string;
  target: Target;
  /** What the target's configurations have named, now and earlier. */
  policy: PolicyChanges;
}

/** Rule 17. Takes no lease of the source: if its collector gets in the way, the copy moves on to a later revision. */
export async function copy(source: WorkspaceStore, to: Destination, options: CopyOptions): Promise<CopyResult> {
  const progress = new Callback(options.onProgress);
  const onProgress: CopyOptions["onProgress"] = (made) => {
    progress.call(made);
    progress.throwIfFailed();
  };
  let job: (Job & { copier: Copier }) | undefined;
  for (let round = 0; round < ROUNDS; round++) {
    options.signal?.throwIfAborted();
    const found = await findHead(source);
    if (!found) throw noWorkspace(source);
    const { replica } = await Follower.open(source, found);
    try {
      const { workspace, etag } = replica.head;
      const { revision, destroyed } = replica.position;
      if (destroyed || workspace !== (job?.workspace ?? workspace)) throw noWorkspace(source);
      if (job) {
        await job.target.checkOwned();
      } else {
        const begun = await begin(source, replica, to);
        job = {
          ...begun,
          copier: new Copier(source, begun.target, { signal: options.signal, onProgress }, begun.resumes),
        };
        // The earlier run's records may still land. Only a log that reaches as far as its own leaves them no slot.
        if (begun.tookOver) continue;
      }
      const copied = await job.copier.copy(replica).catch(async (error) => {
        // Every collection rewrites the head before it deletes, so under the same head this is damage.
        if (!hasCode(error, "EBADMSG") || (await readExistingHead(source)).etag === etag) throw error;
        logCaught(error);
      });
      if (!copied) continue;
      await progress.finished();
      await finish(source, replica, job, copied);
      return { revision, updated: job.target.earlier !== undefined };
    } finally {
      replica.release();
    }
  }
  throw new FsError("ESTALE", `${source.description} kept being collected while it was copied`, {
    cure: "run it again, which resumes",
  });
}

async function begin(
  source: WorkspaceStore,
  replica: Replica,
  { connection, policy: named }: Destination,
): Promise<Job & { tookOver: boolean; resumes: boolean }> {
  const { store } = connection;
  const { workspace } = replica.head;
  const [found, note] = await Promise.all([readHead(store), store.objects.get(store.root + COPY_NOTE)]);
  const pending = await pendingHead(store, workspace, found, note);
  const { copy: earlier } = pending ?? found ?? {};
  const policy = { ...(earlier?.source === workspace ? earlier.policy : {}), ...named };
  store.kmsKeyId = withChanges(replica.policy, policy).kmsKeyId;
  const head = pending ? await putHead(store, found, pending) : found;
  if (head?.copy?.source !== workspace) {
    const target = await unlessOvertaken(store, workspace, head, NewTarget.take(store, workspace, head, note));
    return { workspace, policy, target, tookOver: note !== undefined, resumes: note !== undefined };
  }
  await tidyFinished(store, head, note);
  const taking = EarlierCopy.take(connection, head, { store: source, replica });
  const target = await unlessOvertaken(store, workspace, head, taking);
  const tookOver = target.earlier.state.updating !== undefined;
  if (tookOver) await target.lock();
  return { workspace, policy, target, tookOver, resumes: head !== found };
}

async function finish(
  source: WorkspaceStore,
  replica: Replica,
  { target, policy }: Job,
  copied: Copied,
): Promise<void> {
  const { head, position } = replica;
  const { checkpoints, names, hasIndex } = copied;
  const run = target.store.runtime.id();
  const state = { source: head.workspace, run, ...(await lastingEnd(source, replica)), last: 0, policy, hasIndex };
  const content: HeadContent = {
    ...firstHead(head.workspace, head.floor, { policy: {} }),
    policy: head.policy,
    checkpoints,
    tenure: position.tenure,
    copy: state,
  };
  if (target instanceof EarlierCopy && target.isAlready(content, names)) return;
  state.last = await endLog(target, replica, { ...NO_POLICY, ...withChanges(replica.policy, policy) }, names);
  await target.finish(content, names, position.revision);
}

/** The last record that the source will never replace. One that is itself an unwritten copy replaces its own. */
async function lastingEnd(
  source: WorkspaceStore,
  { head, position }: Replica,
): Promise<Pick<CopyState, "end" | "record" | "tenure">> {
  const { copy } = head;
  if (copy && Math.max(position.revision, newest(head).seq) <= copy.end)
    return { end: copy.end, record: copy.record, tenure: copy.tenure };
  const record = position.seq > head.floor ? (await fetchFrame(source, position.seq))?.record.id : undefined;
  return { end: position.seq, record: record ?? "", tenure: position.tenure };
}

/**
 * Ends the log with a release, since the source's writer has no lease here, and not before the target's slot. That sets
 * the copy's own policy. Gives its seq.
 */
async function endLog(
  target: Target,
  { position }: Replica,
  policy: PolicyChanges,
  names: Set<string>,
): Promise<number> {
  const { tenure, claim } = position;
  const last = Math.max(position.seq + 1, await target.lock());
  const seqs = Array.from({ length: last - position.seq }, (_, index) => position.seq + 1 + index);
  await forEachParallel(seqs, RECORDS_AT_ONCE, async (seq) => {
    // The same bytes in each run, so that a resumed one finds them done.
    const record = { kind: "release", id: `copy ${seq}`, seq, tenure, claim, time: 0, leaseMs: 0, policy } as const;
    await target.put(recordName(seq), await encodeRecord(record));
    names.add(recordName(seq));
  });
  return last;
}
