import pLimit from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import { check } from "../../options.ts";
import type { Log } from "../../storage/log/log.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { compare, type Difference } from "../../storage/namespace/compare.ts";
import type { Inode } from "../../storage/namespace/tree.ts";
import { aRevision } from "../arguments.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { Change, Revision } from "../types.ts";
import { sameContents, versionAt } from "./version.ts";

const FILES_AT_ONCE = 16;

export async function diff(context: CallContext, from: Revision, to: Revision | undefined): Promise<Change[]> {
  check(aRevision, from, "from");
  if (to !== undefined) check(aRevision, to, "to");
  const { log } = context;
  await context.read(() => {});
  const before = await openKnown(log, from);
  try {
    const after = to === undefined ? await context.read((view) => view.hold()) : await openKnown(log, to);
    try {
      if (before.head.workspace !== after.head.workspace)
        throw new FsError("ESTALE", "the workspace has been destroyed");
      return toChanges(await withoutRewrites(log, before, after));
    } finally {
      after.release();
    }
  } finally {
    before.release();
  }
}

/** A revision that another writer has only just made is looked for before it is called unknown. */
function openKnown(log: Log, revision: Revision): Promise<Replica> {
  return log.openRevision(revision).catch(async (error) => {
    if (!hasCode(error, "EINVAL") || log.hasLease) throw error;
    logCaught(error);
    await log.catchUp();
    return log.openRevision(revision);
  });
}

/** A file that was written again with the same bytes, mode and mtime is no difference, though its chunks are. */
async function withoutRewrites(log: Log, from: Replica, to: Replica): Promise<Difference[]> {
  const differences = compare(from.namespace, to.namespace);
  const suspects = differences
    .filter(({ before, after }) => before && before.mtime === after?.mtime && before.mode === after.mode)
    .map(({ path }) => ({
      path,
      old: versionAt({ log, replica: from }, path),
      now: versionAt({ log, replica: to }, path),
    }));
  const same = new Set(
    await pLimit(FILES_AT_ONCE).map(suspects, async ({ path, old, now }) => (await sameContents(old, now)) && path),
  );
  return differences.filter(({ path }) => !same.has(path));
}

export function toChanges(
  differences: { path: string; before?: Pick<Inode, "type">; after?: Pick<Inode, "type"> }[],
): Change[] {
  return differences.flatMap(({ path, before, after }): Change[] => {
    if (before && before.type === after?.type) return [{ path, type: before.type, kind: "modified" }];
    return [
      ...(before ? [{ path, type: before.type, kind: "deleted" } as const] : []),
      ...(after ? [{ path, type: after.type, kind: "added" } as const] : []),
    ];
  });
}
