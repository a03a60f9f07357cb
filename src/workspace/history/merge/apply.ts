import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import { changeSteps, inRemovalOrder, type PathChange } from "../../../storage/namespace/change-set.ts";
import type { BaseOperation } from "../../../storage/namespace/operations.ts";
import { type StagedPlan, stage } from "../../io/staging.ts";
import type { CallContext } from "../../mount/call-context.ts";
import type { MergeOptions, MergeResult } from "../../types.ts";
import { toChanges } from "../diff.ts";
import { paced, pacedMap } from "../pacing.ts";
import { type Side, Sides } from "../sides.ts";
import { sameContents, sameVersion, versionAt } from "../version.ts";
import { MergedContents } from "./contents.ts";
import { Overlay, type Replacement } from "./overlay.ts";
import { ThreeWayMerge } from "./three-way.ts";

const TRIES = 4;
/** Inline chunks are placed at one go when their commit is confirmed, and those of packs with the edit, in slices. */
const MOST_INLINE_CHUNKS = 2048;

export interface MergeJob {
  call: string;
  /** Adds the changes to `merge`. Undefined if there is nothing to merge. */
  run(merge: ThreeWayMerge, sides: Sides): Promise<Merged | undefined>;
}

export interface MergeRequest extends MergeOptions {
  /** Of a dry run: called with what it would change, while that can still be read. */
  inspect?(present: Side, replacements: Replacement[], outcome: Outcome): Promise<void>;
}

interface Merged {
  label: string;
  skipped?: string[];
  /** What becomes of the bases of merges. */
  moveBases(contents: MergedContents): Promise<BaseOperation[]>;
}

interface Outcome {
  result: MergeResult;
  /** By a conflict. A dry run's result does not tell. */
  isStopped: boolean;
}

/** Works a merge out beside whatever else is running, and commits it as one edit if the paths that it read still stand. */
export async function applyMerge(context: CallContext, options: MergeRequest, job: MergeJob): Promise<Outcome> {
  for (let tries = 0; tries < TRIES; tries++) {
    const result = await Sides.use((sides) => attempt(context, options, job, sides));
    if (result) return result;
  }
  throw new FsError("ESTALE", `the files kept changing during the ${job.call}, which saved nothing`, {
    cure: "try again",
  });
}

async function attempt(
  context: CallContext,
  options: MergeRequest,
  job: MergeJob,
  sides: Sides,
): Promise<Outcome | undefined> {
  async function workOut(): Promise<{ ours: Overlay; differences: Replacement[]; merged?: Merged; outcome: Outcome }> {
    const ours = new Overlay(await context.read((view) => sides.live(context.log, view), "latest"));
    const merge = new ThreeWayMerge(ours, options.onConflict);
    const merged = await job.run(merge, sides);
    const { isStopped, conflicts } = merge;
    const differences = isStopped ? [] : await withNewTimes(await paced(ours.differences()));
    const applied = !isStopped && !options.dryRun;
    const result: MergeResult = { applied, changes: toChanges(differences), conflicts: [...conflicts].sort() };
    if (merged?.skipped?.length) result.skipped = merged.skipped;
    return { ours, differences, merged, outcome: { result, isStopped } };
  }

  if (options.dryRun) {
    const { ours, differences, outcome } = await workOut();
    await options.inspect?.(ours.side, differences, outcome);
    return outcome;
  }
  let result: Outcome | undefined;
  const outdated = new FsError("ESTALE", "a file has changed meanwhile");
  try {
    // Until the plan is applied, nothing else keeps a collection from the old data that it names.
    await context.withTenure(job.call, "/", ({ maintenance }) =>
      maintenance.exclusively(() =>
        stage(context, { call: job.call, path: "/" }, async (staging, apply) => {
          const { ours, differences, merged, outcome } = await workOut();
          if (outcome.result.applied && merged) {
            const contents = new MergedContents(ours.side, staging);
            const changes = await changesOf(ours, differences, contents);
            const bases = await merged.moveBases(contents);
            await staging.drain(MOST_INLINE_CHUNKS);
            const plan: StagedPlan = {
              operations: changes.length + bases.length,
              *steps(editor, edit) {
                if (!(yield* ours.matches(editor.tree))) throw outdated;
                yield* changeSteps(editor, changes, job.call);
                // A name that is tied to another would have that one's time.
                for (const { type, path } of changes)
                  if (type === "link") yield editor.apply({ op: "attributes", path, mtime: editor.time });
                for (const operation of bases) yield editor.apply(operation);
                yield* contents.addPlacesTo(edit);
              },
            };
            await apply(plan, { text: merged.label });
          }
          result = outcome;
        }),
      ),
    );
  } catch (error) {
    if (error !== outdated) throw error;
    logCaught(error);
  }
  return result;
}

/** A file whose contents change gets the present time, or a build would take its old output for up to date. */
async function withNewTimes(differences: Replacement[]): Promise<Replacement[]> {
  const timed = await pacedMap(differences, async (difference) => {
    const { before, after } = difference;
    if (!after) return difference;
    if (!(await sameContents(before, after))) return { ...difference, after: { ...after, mtime: undefined } };
    const keepsTime = after.type === "directory" || after.mtime === undefined || after.mtime === before?.mtime;
    if (keepsTime && before?.mode === after.mode) return [];
    return { ...difference, after: { ...after, mtime: after.mtime ?? before?.mtime } };
  });
  return timed.flat();
}

async function changesOf(ours: Overlay, differences: Replacement[], contents: MergedContents): Promise<PathChange[]> {
  const links = await hardLinks(ours, differences);
  const removed = new Set(
    differences.filter(({ before, after }) => before && before.type !== after?.type).map(({ path }) => path),
  );
  const removals = inRemovalOrder([...removed]).map((path): PathChange => ({ type: "absent", path }));
  const made = await pacedMap(differences, async ({ path, after }): Promise<PathChange[]> => {
    if (!after || links.has(path)) return [];
    const { type, mode, target } = after;
    const mtime = after.mtime === undefined ? undefined : new Date(after.mtime);
    if (type === "directory") return [{ type, path, mode }];
    if (type === "symlink") return [{ type, path, mtime, target }];
    return [{ type, path, mode, mtime, content: await contents.of(after) }];
  });
  const linked = Array.from(links, ([path, from]): PathChange => ({ type: "link", path, from }));
  // Removals first: once a folder has become a symlink, the paths of its old files lead into the symlink's target.
  return [...removals, ...made.flat(), ...linked];
}

/** Of the paths that take a file of several names as it is, those that can be tied to another name, with that name. */
async function hardLinks(ours: Overlay, differences: Replacement[]): Promise<Map<string, string>> {
  const links = new Map<string, string>();
  const taken = differences.filter(({ after }) => after?.side && after.type !== "directory" && after.nlink > 1);
  const changed = new Set(differences.map(({ path }) => path));
  for (const [side, onSide] of Map.groupBy(taken, ({ after }) => after?.side as Side)) {
    const names = await paced(side.tree.namesOf(onSide.map(({ path }) => path)));
    await pacedMap(
      Map.groupBy(onSide, ({ after }) => after?.ino as number),
      async ([ino, group]) => {
        let from = group[0]?.path as string;
        for (const name of names.get(ino) ?? [])
          if (!changed.has(name) && (await sameVersion(ours.get(name), versionAt(side, name)))) from = name;
        for (const { path } of group) if (path !== from) links.set(path, from);
      },
    );
  }
  return links;
}
