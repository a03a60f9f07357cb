import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Pacer } from "../../pacer.ts";
import {
  type CallContext,
  checkEntries,
  type Extent,
  type Mirror,
  type Operation,
  type TransferOptions,
} from "../../workspace/index.ts";
import { type Change, gather } from "./gather.ts";
import { count, type Entry, newEntry } from "./manifest.ts";
import { Merge } from "./merge.ts";
import { type Pass, scan, type UnsupportedEntry } from "./scan.ts";
import type { StalePaths } from "./stale-paths.ts";
import type { UnreadableFiles } from "./unreadable-files.ts";

export interface CommitOptions extends Pick<TransferOptions, "onProgress"> {
  mirror: Mirror;
  context: CallContext;
  stale: StalePaths;
  unreadable: UnreadableFiles;
  cameLate(path: string): boolean;
  /** Throws if the edit must not be made after all. */
  check(): void;
}

export interface Committed {
  operations: number;
  conflicts: string[];
  /** The unreadable files in whose place programs have put something, which is not saved. */
  unseen: string[];
  unsupported: UnsupportedEntry[];
}

const TRIES = 8;
/** No chunk has this number, so a file that has it differs from every file of the workspace. */
const NO_CHUNK = 0;

/** A file was to share bytes with one that a file call has replaced since. */
class SourceGone extends Error {}

/** Scans, uploads, applies one edit, and brings the manifest up to what was seen. */
export async function commitChanges(pass: Pass, options: CommitOptions): Promise<Committed> {
  for (let tries = 1; tries <= TRIES; tries++) {
    try {
      return await tryCommit(pass, options);
    } catch (error) {
      if (!(error instanceof SourceGone)) throw error;
      logCaught(error);
    }
  }
  throw new FsError(
    "EBUSY",
    "file calls kept replacing what the command had copied, so its changes wait for the next commit",
  );
}

async function tryCommit(pass: Pass, options: CommitOptions): Promise<Committed> {
  const { mirror, context, stale, unreadable, cameLate, check } = options;
  // A flood of files is refused before it fills the memory, whatever it may have replaced.
  const onGrowth = (entries: number): void => {
    if (entries > pass.manifest.size) checkEntries(entries, context.policy());
  };
  const found = await scan(pass, { depth: "all", onGrowth });
  check();
  const { unsupported, linked } = found;
  if (found.findings.length === 0) return { operations: 0, conflicts: [], unseen: [], unsupported };

  let changes: Change[] = [];
  let merge: Merge | undefined;
  await mirror.edit(context, async (upload) => {
    changes = await gather(pass, found, upload, options.onProgress);
    function* decide(time: number): Generator<unknown, Operation[]> {
      merge = new Merge({
        mirror,
        manifest: pass.manifest,
        rules: pass.rules,
        stale,
        unreadable,
        cameLate,
        linked,
        time,
      });
      yield* merge.take(changes);
      for (const operation of stale.isEmpty ? [] : merge.operations) {
        if (operation.op === "write" && !operation.extents.every(upload.holds)) throw new SourceGone();
        yield;
      }
      return merge.operations;
    }
    const size = changes.reduce((total, { before, after }) => total + (before && !after ? count(before) : 1), 0);
    return { size, decide, check };
  });
  const { operations, conflicts, unseen } = merge as Merge;
  // The edit has been made, so no signal may cut this short.
  await new Pacer().finish(adopt(pass, changes, merge as Merge, stale));
  return { operations: operations.length, conflicts, unseen, unsupported };
}

/** The manifest takes all that was seen. Where the workspace has not, the next update undoes it on disk. */
function* adopt(
  { manifest, isQuiet }: Pass,
  changes: Change[],
  { rejected, folders }: Merge,
  stale: StalePaths,
): Generator<unknown, void> {
  for (const { path, before, after } of changes) {
    yield;
    if (rejected.has(path)) stale.add(path);
    if (!after) {
      manifest.delete(path);
    } else if (rejected.has(path)) {
      const extents = after.extents.map(([, length]): Extent => [NO_CHUNK, length]);
      manifest.set(path, newEntry(after.type, after.stamp, { ...after, extents }));
    } else if (after.type !== "directory") {
      manifest.set(path, after);
    } else if (!folders.has(path)) {
      const mtime = before?.mtime ?? after.mtime;
      manifest.set(path, newEntry("directory", after.stamp, { ...after, mtime }));
      // Running programs may be watching its time.
      if (isQuiet && mtime !== after.mtime && after.role === "tracked") stale.add(path, false);
    } else {
      manifest.set(path, folders.get(path) as Entry);
      folders.delete(path);
    }
  }
  for (const [path, entry] of folders) manifest.set(path, entry);
}
