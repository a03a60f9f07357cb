import type { Tags } from "../../storage/log/format/record.ts";
import { BaseUndo } from "../../storage/namespace/base-undo.ts";
import { type BaseOperation, extentsOf } from "../../storage/namespace/operations.ts";
import { commandLabel } from "../arguments.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { CloseHooks } from "../mount/close-hooks.ts";
import type { MergeResult, Scope } from "../types.ts";
import type { BackgroundPaths } from "./background-paths.ts";
import { mergeLines } from "./lines/merge.ts";
import type { MergeRequest } from "./merge/apply.ts";
import { entryOf, versionOfEntry } from "./merge/base.ts";
import { noteUndone } from "./merge/format-1.ts";
import { mergeStep } from "./merge/step.ts";
import { type Step, textOf, UNKNOWN } from "./merge/three-way.ts";
import { paced, pacedEach, pacedMap } from "./pacing.ts";
import { rewriteByMerge } from "./rewrite.ts";
import { PathScope } from "./scope.ts";
import { pathsBetween, revisionOf, type Side } from "./sides.ts";
import { numberedTurn, taggedTurn } from "./turn.ts";
import { type Maybe, newFile, sameVersion, versionAt } from "./version.ts";

/** Merges the inverse of whole revisions into the present, newest first, but for what is the background's. */
export async function revert(
  context: CallContext,
  hooks: CloseHooks,
  commits: number | { tags: Tags },
  options: MergeRequest & Scope,
): Promise<MergeResult> {
  const { log } = context;
  if (hooks.maySave) await hooks.saveBackground("go on");
  return rewriteByMerge(context, hooks, options, {
    call: "revert",
    async run(merge, sides) {
      const ours = merge.ours.side;
      const { revisions, spans, background } = await (typeof commits === "number"
        ? numberedTurn(log, sides, commits)
        : taggedTurn(log, sides, commits.tags, "undo"));
      const scope = PathScope.of(options, [ours.tree, ...spans.map(({ before }) => before.tree)]);
      /** Each path that is left, and the state that it would have gone back to. */
      const left = new Map<string, Side>();
      const undone: { before: Side; after: Side; only?: (path: string) => boolean }[] = [];
      for (const { before, after } of spans) {
        const step: Step = {
          theirs: before,
          baseAt: (path) => versionAt(after, path),
          differing: await pathsBetween(after, before),
          oursDiffering: () => pathsBetween(after, ours),
          name: `at-${revisionOf(before)}`,
          isUndo: true,
          stays: staysIn(background, ours, after, before),
        };
        const taken = await mergeStep(merge, step, scope);
        await pacedEach(taken.left, (path) => {
          // A folder that is only kept for what lies in it is not named.
          if (before.tree.lookup(path) || background.has(path) || after.tree.lookup(path)?.type !== "directory")
            left.set(path, before);
        });
        undone.push({ before, after, only: scope.isWhole ? undefined : taken.isInScope });
      }
      return {
        label: commandLabel(`revert ${revisions.toReversed().join(", ")}`),
        skipped: await thoseThatDiffer(ours, left),
        // Taking back a merge brings back the base before it, so that it can be made again.
        async moveBases(contents) {
          const bases = new BaseUndo(ours.tree);
          const all: BaseOperation[][] = [];
          for (const { before, after, only } of undone) {
            const operations = await paced(bases.undo(after.tree, before.tree, only));
            contents.bringBack(before, operations.flatMap(extentsOf));
            await pacedMap(bases.overtaken, async ({ operation, entry }) => {
              const { path } = operation;
              const version = await withoutChange(
                versionOfEntry(ours, path, entry),
                versionAt(before, path),
                versionAt(after, path),
              );
              Object.assign(operation, await entryOf(version, contents), { mtime: entry.mtime });
            });
            all.push(operations, only ? [] : noteUndone(ours.replica, revisionOf(before), revisionOf(after)));
          }
          return all.flat();
        },
      };
    },
  });
}

/** What a later merge has left as the base of a path, less the change from `before` to `after` that an earlier one brought. */
async function withoutChange(base: Maybe, before: Maybe, after: Maybe): Promise<Maybe> {
  if (await sameVersion(before, after)) return base;
  if (!base || !before || !after) return UNKNOWN;
  const [changed, now, wanted] = await Promise.all([textOf(after), textOf(base), textOf(before)]);
  if (!changed || !now || !wanted) return UNKNOWN;
  const { bytes, conflicted } = await paced(mergeLines([changed, now, wanted], "ours"));
  return conflicted ? UNKNOWN : newFile(bytes, before.mode === after.mode ? base.mode : before.mode);
}

/** Tells the paths at which the present stays as it is, while the step from `before` to `after` is taken back. */
function staysIn(background: BackgroundPaths, present: Side, after: Side, before: Side): Step["stays"] {
  if (background.isEmpty) return undefined;
  const needed = background.foldersIn(present.tree);
  return (path) => {
    const isFolder = ({ tree }: Side): boolean => tree.lookup(path)?.type === "directory";
    if (background.hasTree(path) || (needed.has(path) && !isFolder(before))) return true;
    // Where a folder is gone, what comes back under it needs it.
    return background.has(path) && (isFolder(present) || !(isFolder(before) || isFolder(after)));
  };
}

/** Sorted. */
async function thoseThatDiffer(ours: Side, left: Map<string, Side>): Promise<string[]> {
  const paths = await pacedMap(left, async ([path, past]) =>
    (await sameVersion(versionAt(ours, path), versionAt(past, path))) ? [] : [path],
  );
  return paths.flat().sort();
}
