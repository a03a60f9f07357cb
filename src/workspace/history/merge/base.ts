import { logCaught } from "../../../debug.ts";
import { hasCode } from "../../../errors.ts";
import type { Fork } from "../../../storage/log/format/head.ts";
import { seqOfCheckpoint } from "../../../storage/log/format/names.ts";
import type { Log } from "../../../storage/log/log.ts";
import { mayHave, mergedKey, UNDONE_KEY } from "../../../storage/log/replay/commit-filter.ts";
import type { Replica } from "../../../storage/log/replay/replica.ts";
import { compare } from "../../../storage/namespace/compare.ts";
import { type BaseOperation, sizeOf } from "../../../storage/namespace/operations.ts";
import { commitRecords } from "../records.ts";
import { type Side, type Version, versionAt, versionOf } from "../version.ts";
import { UNKNOWN } from "./three-way.ts";

/** What a fork held when it was last merged (rule 22). */
export interface Base {
  /** The fork's revision then. */
  revision: number;
  at(path: string): Version | undefined;
  /** All the paths at which the fork may differ from it. */
  paths: string[];
  /** Whether the receiver stores it, as changes to the fork's snapshot. */
  isStored: boolean;
}

interface Sides {
  ours: Side;
  theirs: Side;
  /** The fork's snapshot, and the paths at which `theirs` differs from that. */
  origin: Side;
  changed: Set<string>;
}

export async function findBase(sides: Sides, keep: (replica: Replica) => void): Promise<Base> {
  const { ours, theirs, origin, changed } = sides;
  const { workspace, fork, policy } = theirs.replica.head;
  const merged = ours.replica.namespace.bases.sources().get(workspace);
  if (merged) return storedBase(sides, merged.revision);

  // Format 1 stores no base. It notes a merge in the label of its commit, which history may have dropped.
  const revision = policy ? 0 : await lastMergedInFormat1(ours, workspace, fork as Fork);
  if (revision === 0) return { revision, at: (path) => versionAt(origin, path), paths: [...changed], isStored: false };
  const replica = revision === undefined ? undefined : await openIfKept(theirs.log, revision);
  if (!replica) {
    const paths = [ours, theirs].flatMap(({ replica }) =>
      Array.from(replica.namespace.tree.walk("/"), ([path]) => path),
    );
    return { revision: 0, at: () => UNKNOWN, paths: [...new Set(paths)], isStored: false };
  }
  keep(replica);
  return {
    revision: replica.position.revision,
    at: (path) => versionAt({ log: theirs.log, replica }, path),
    paths: compare(replica.namespace, theirs.replica.namespace).map(({ path }) => path),
    isStored: false,
  };
}

function storedBase({ ours, theirs, origin, changed }: Sides, revision: number): Base {
  const entries = ours.replica.namespace.bases.entries(theirs.replica.head.workspace);
  // Taken at one moment, since the receiver goes on being written.
  const versions = new Map<string, Version | undefined>();
  for (const [path, { entry, ino }] of entries) {
    const { type, mode = 0, mtime = 0, target = "", extents = [] } = entry;
    const size = sizeOf(extents) + Buffer.byteLength(target);
    versions.set(
      path,
      type === "absent" ? undefined : versionOf(ours, path, { ino, type, mode, mtime, size, nlink: 1, target }),
    );
  }
  const at = (path: string): Version | undefined => (versions.has(path) ? versions.get(path) : versionAt(origin, path));
  return { revision, at, paths: [...changed.union(versions)], isStored: true };
}

/** What an undo of these commits must note, in a workspace that may have merges of format 1. */
export function noteUndone({ head }: Replica, after: number, last?: number): BaseOperation[] {
  return head.policy ? [] : [{ op: "undone", path: "/", after, last }];
}

/** 0 if it never was. Undefined if that can no longer be told. */
async function lastMergedInFormat1({ log, replica }: Side, source: string, fork: Fork): Promise<number | undefined> {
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

export async function openIfKept(log: Log, revision: number): Promise<Replica | undefined> {
  try {
    return await log.openRevision(revision);
  } catch (error) {
    if (!hasCode(error, "EINVAL")) throw error;
    return logCaught(error);
  }
}
