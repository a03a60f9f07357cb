import { FsError, hasCode } from "../../errors.ts";
import { allClosed } from "../../in-flight-calls.ts";
import { parentPath } from "../../paths.ts";
import { seqOfCheckpoint } from "../../storage/log/format/names.ts";
import type { BaseOperation } from "../../storage/namespace/operations.ts";
import { backendKey, call, type Handle, isHandle } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { MergeResult, Scope } from "../types.ts";
import type { MergeRequest } from "./merge/apply.ts";
import { type Base, entryOf, idOf } from "./merge/base.ts";
import { isForkOf, Relatives } from "./merge/relatives.ts";
import { mergeStep } from "./merge/step.ts";
import { pacedEach, pacedMap } from "./pacing.ts";
import { rewriteByMerge } from "./rewrite.ts";
import { PathScope } from "./scope.ts";
import type { Side } from "./sides.ts";
import { type Maybe, sameVersion, versionAt } from "./version.ts";

/** Brings in what a fork or the parent has committed since the two were last merged, or else since the fork began. */
export async function mergeRelative(
  context: CallContext,
  hooks: CloseHooks,
  relative: Handle,
  options: MergeRequest & Scope,
): Promise<MergeResult> {
  if (!isHandle(relative))
    throw new FsError("EINVAL", "merge takes an S3CachedFs", { cure: "mount the fork or the parent, and pass that" });
  return call(relative[backendKey](), async (other) => {
    const { log } = other;
    const latest = await other.read(({ head, position }) => ({ head, revision: position.revision }), "latest");
    const { description, prefix } = log.store;
    const receiver = await context.read(({ head }) => head);
    if (!isForkOf(latest.head, receiver) && !isForkOf(receiver, latest.head)) {
      const reason = `${description} is no fork of ${context.log.store.description}, and not its parent`;
      throw new FsError("EINVAL", reason, { cure: "merge a fork and the workspace whose snapshot it was made from" });
    }
    const theirHooks = relative[backendKey]().closeHooks;
    await allClosed([hooks.saveBackground("go on"), theirHooks.saveBackground("go on")]);
    const revision = theirHooks.maySave ? await other.read(({ position }) => position.revision) : latest.revision;
    const source = latest.head.workspace;
    const forkedAt = isForkOf(receiver, latest.head) ? seqOfCheckpoint(receiver.fork?.image.name ?? "") : 0;
    const collected = (cause?: unknown): FsError =>
      new FsError(
        "ESTALE",
        `revision ${revision} of ${description} was collected during the merge, which saved nothing`,
        { cure: "try again", cause },
      );
    const merging = rewriteByMerge(context, hooks, options, {
      call: "merge",
      async run(merge, sides) {
        const ours = merge.ours.side;
        const mergedAt = ours.tree.mergeSource(source)?.revision ?? 0;
        if (revision <= forkedAt || revision < mergedAt) return undefined;
        const theirs = await sides.ifKept(log, revision);
        if (!theirs) throw collected();
        if (idOf(theirs) !== source) throw new FsError("ESTALE", `${description} has been destroyed`);
        const scope = PathScope.of(options, [ours.tree, theirs.tree]);
        const relatives = new Relatives(sides, ours, theirs);
        const { base, isUnstored, oursDiffering, ...found } = await relatives.findBase(scope.isWhole);
        const candidates = [...new Set(found.candidates)].sort();
        const hasMoved = await pacedMap(candidates, (path) => differs(base, theirs, path, revision));
        const differing = candidates.filter((_, index) => hasMoved[index]);
        if (differing.length === 0 && !isUnstored) return undefined;

        const baseAt = (path: string): Maybe => base.find(path).version;
        const step = { theirs, baseAt, differing, oursDiffering, name: prefix, isUndo: false };
        const { isInScope, declined } = await mergeStep(merge, step, scope);
        const merged = scope.isWhole ? new Set(differing) : await mergedWithin(differing, isInScope, theirs);
        if (merged.size === 0 && !isUnstored) return undefined;
        return {
          label: `merge ${prefix} at ${revision}`,
          async moveBases(contents) {
            const entries = await pacedMap(isUnstored ? candidates : merged, async (path): Promise<BaseOperation> => {
              const { version, seen } = base.find(path);
              const entry = await entryOf(merged.has(path) ? versionAt(theirs, path) : version, contents);
              return {
                op: "base",
                source,
                path,
                ...entry,
                at: revision,
                seen,
                declined: declined.has(path) || undefined,
              };
            });
            const from = { prefix, marker: relatives.fork.marker, revision: scope.isWhole ? revision : 0 };
            return [{ op: "merged", source, path: "/", from }, ...entries];
          },
        };
      },
    });
    return merging.catch((error) => {
      throw hasCode(error, "ESTALE") && !error.cure && revision < log.present.position.horizon
        ? collected(error)
        : error;
    });
  });
}

/** A folder's time is no difference, and neither is a state older than one that has been merged. */
async function differs(base: Base, theirs: Side, path: string, revision: number): Promise<boolean> {
  const { version, hasTheirTime, mergedAt } = base.find(path);
  if (revision < mergedAt) return false;
  const now = versionAt(theirs, path);
  if (hasTheirTime && now?.type !== "directory" && version?.mtime !== now?.mtime) return true;
  return !(await sameVersion(version, now));
}

/** The paths at which a scoped merge moves the base. A folder comes with its first file, and goes with its last. */
async function mergedWithin(
  differing: string[],
  isInScope: (path: string) => boolean,
  theirs: Side,
): Promise<Set<string>> {
  const [merged, aboveMerged, aboveLeft] = [new Set<string>(), new Set<string>(), new Set<string>()];
  await pacedEach(differing.toReversed(), (path) => {
    const isFolder = theirs.tree.lookup(path)?.type === "directory";
    const isMerged = isInScope(path) ? isFolder || !aboveLeft.has(path) : isFolder && aboveMerged.has(path);
    if (isMerged) merged.add(path);
    (isMerged ? aboveMerged : aboveLeft).add(parentPath(path));
  });
  return merged;
}
