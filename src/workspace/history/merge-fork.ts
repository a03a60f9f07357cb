import pLimit from "p-limit";
import { FsError } from "../../errors.ts";
import { allClosed } from "../../in-flight-calls.ts";
import { openCheckpoint } from "../../storage/log/replay/images.ts";
import { compare } from "../../storage/namespace/compare.ts";
import type { BaseEntry, BaseOperation } from "../../storage/namespace/operations.ts";
import { backendKey, call, type Handle, isHandle } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { MergeOptions, MergeResult } from "../types.ts";
import { UPLOADS_AT_ONCE } from "./merge/apply.ts";
import { findBase, openIfKept } from "./merge/base.ts";
import type { MergedContents } from "./merge/contents.ts";
import { rewriteByMerge } from "./rewrite.ts";
import { sameContents, type Version, versionAt } from "./version.ts";

const FILES_AT_ONCE = 16;

/** Brings in what `fork` has committed since it began, or since it was last merged here. */
export async function mergeFork(
  context: CallContext,
  hooks: CloseHooks,
  fork: Handle,
  options: MergeOptions,
): Promise<MergeResult> {
  if (!isHandle(fork))
    throw new FsError("EINVAL", "merge takes an S3CachedFs", { cure: "mount the fork, and pass that" });
  return call(fork[backendKey](), async (other) => {
    const { log } = other;
    const latest = await other.read(({ head, position }) => ({ head, revision: position.revision }), "latest");
    const { head } = latest;
    const { description, prefix } = log.store;
    const receiver = await context.read((view) => view.head.workspace);
    if (!head.fork || head.fork.ancestors.at(-1)?.workspace !== receiver) {
      const cure = "merge a fork into the workspace whose snapshot it was made from";
      throw new FsError("EINVAL", `${description} is no fork of ${context.log.store.description}`, { cure });
    }
    const theirHooks = fork[backendKey]().closeHooks;
    await allClosed([hooks.saveBackground("go on"), theirHooks.saveBackground("go on")]);
    const revision = theirHooks.maySave ? await other.read(({ position }) => position.revision) : latest.revision;
    const [source, from] = [head.workspace, { prefix, marker: head.fork.marker, revision }];
    return rewriteByMerge(context, hooks, options, {
      call: "merge",
      async run(merge, ours, keep) {
        if (revision === 0) return undefined;
        const replica = await openIfKept(log, revision);
        if (!replica) {
          const reason = `revision ${revision} of ${description} was collected during the merge, which saved nothing`;
          throw new FsError("ESTALE", reason, { cure: "try again" });
        }
        const theirs = { log, replica };
        keep(theirs.replica);
        if (theirs.replica.head.workspace !== source) throw new FsError("ESTALE", `${description} has been destroyed`);
        // The fork's marker keeps this for as long as the fork lives.
        const origin = { log, replica: await openCheckpoint(log.store, head, { seq: 0, revision: 0 }) };
        keep(origin.replica);
        const changed = new Set(compare(origin.replica.namespace, theirs.replica.namespace).map(({ path }) => path));
        const base = await findBase({ ours, theirs, origin, changed }, keep);
        if (revision < base.revision) return undefined;

        const isMoved = await pLimit(FILES_AT_ONCE).map(base.paths, (path) =>
          differ(base.at(path), versionAt(theirs, path)),
        );
        const moved = base.paths.filter((_, index) => isMoved[index]);
        if (revision === base.revision && moved.length === 0) return undefined;
        await merge.add(moved, base.at, theirs);
        return {
          label: `merge ${prefix} at ${revision}`,
          async moveBases(contents) {
            const entries = await pLimit(UPLOADS_AT_ONCE).map(
              base.isStored ? moved : changed,
              async (path): Promise<BaseOperation> => {
                const entry = changed.has(path) ? await entryOf(versionAt(theirs, path), contents) : undefined;
                return { op: "base", source, path, ...entry };
              },
            );
            return [{ op: "merged", source, path: "/", from }, ...entries];
          },
        };
      },
    });
  });
}

/** A folder's time is no difference. */
async function differ(a: Version | undefined, b: Version | undefined): Promise<boolean> {
  if (a?.type !== b?.type || a?.mode !== b?.mode) return true;
  return a?.type !== "directory" && (a?.mtime !== b?.mtime || !(await sameContents(a, b)));
}

async function entryOf(version: Version | undefined, contents: MergedContents): Promise<BaseEntry> {
  if (!version) return { type: "absent" };
  const { type, mode, mtime, target } = version;
  if (type === "directory") return { type, mode };
  return type === "symlink"
    ? { type, mode, mtime, target }
    : { type, mode, mtime, extents: (await contents.of(version)).extents };
}
