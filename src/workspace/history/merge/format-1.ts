import type { Fork } from "../../../storage/log/format/head.ts";
import { seqOfCheckpoint } from "../../../storage/log/format/names.ts";
import { mayHave, mergedKey, UNDONE_KEY } from "../../../storage/log/replay/commit-filter.ts";
import type { Replica } from "../../../storage/log/replay/replica.ts";
import type { BaseOperation } from "../../../storage/namespace/operations.ts";
import { commitRecords } from "../records.ts";
import type { Side } from "../sides.ts";

// Format 1 stores no base. It notes a merge in the label of its commit, which history may have dropped.

/** What an undo of these commits must note, in a workspace that may have merges of format 1. */
export function noteUndone({ head }: Replica, after: number, last?: number): BaseOperation[] {
  return head.policy ? [] : [{ op: "undone", path: "/", after, last }];
}

/** The fork's revision that the parent merged last. 0 if it never did, and undefined if that can no longer be told. */
export async function lastMergedInFormat1(
  { log, replica }: Side,
  source: string,
  fork: Fork,
): Promise<number | undefined> {
  const { policy, upgradedAt = 0, revision } = replica.position;
  const last = policy ? upgradedAt : revision;
  const forkedAt = seqOfCheckpoint(fork.image.name);
  if (last <= forkedAt) return 0;
  const tests = [mergedKey(source), UNDONE_KEY].map((key) => mayHave([key]));
  const undone: { after: number; last?: number }[] = [];
  const stands = (at: number): boolean => !undone.some(({ after, last = Infinity }) => at > after && at <= last);
  const commits = commitRecords(
    log,
    Infinity,
    (filter) => tests.some((test) => test(filter)),
    () => 1,
  );
  for await (const { revision, record } of commits) {
    // An undo that has been undone counts no more.
    for (const operation of record?.operations.toReversed() ?? [])
      if (operation.op === "undone" && stands(revision)) undone.push(operation);
    const revisions = record?.labels.flatMap(({ merged }) => merged?.[source] ?? []) ?? [];
    if (revisions.length > 0 && stands(revision)) return Math.max(...revisions);
  }
  return log.present.position.horizon <= forkedAt ? 0 : undefined;
}
