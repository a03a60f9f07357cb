import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import type { Replica } from "../../../storage/log/replay/replica.ts";
import type { Plan } from "../../../storage/log/writer/apply-plan.ts";
import { applyChanges, type PathChange } from "../../../storage/namespace/change-set.ts";
import type { BaseOperation } from "../../../storage/namespace/operations.ts";
import { stage } from "../../io/staging.ts";
import type { CallContext } from "../../mount/call-context.ts";
import type { MergeOptions, MergeResult } from "../../types.ts";
import { toChanges } from "../diff.ts";
import { type Side, sameContents, versionAt } from "../version.ts";
import { MergedContents } from "./contents.ts";
import { Overlay } from "./overlay.ts";
import { ThreeWayMerge } from "./three-way.ts";

const TRIES = 4;
export const UPLOADS_AT_ONCE = 8;

export interface MergeJob {
  call: string;
  /** Adds the changes to `merge`. Undefined if there is nothing to merge. `keep` releases a state when the merge has ended. */
  run(merge: ThreeWayMerge, ours: Side, keep: (replica: Replica) => void): Promise<Merged | undefined>;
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
export async function applyMerge(context: CallContext, options: MergeOptions, job: MergeJob): Promise<Outcome> {
  for (let tries = 0; tries < TRIES; tries++) {
    const result = await attempt(context, options, job);
    if (result) return result;
  }
  throw new FsError("ESTALE", `the files kept changing during the ${job.call}, which saved nothing`, {
    cure: "try again",
  });
}

async function attempt(context: CallContext, options: MergeOptions, job: MergeJob): Promise<Outcome | undefined> {
  const { log } = context;
  const kept: Replica[] = [];
  async function workOut(): Promise<{ ours: Overlay; merged?: Merged; outcome: Outcome }> {
    const replica = await context.read((view) => view.hold(), "latest");
    kept.push(replica);
    const ours = new Overlay({ log, replica });
    const merge = new ThreeWayMerge(ours, options.onConflict);
    const merged = await job.run(merge, { log, replica }, (state) => kept.push(state));
    const changes = merge.isStopped ? [] : toChanges(ours.differences);
    const { isStopped, conflicts } = merge;
    const result: MergeResult = { applied: !isStopped && !options.dryRun, changes, conflicts: [...conflicts].sort() };
    if (merged?.skipped?.length) result.skipped = merged.skipped;
    return { ours, merged, outcome: { result, isStopped } };
  }

  let result: Outcome | undefined;
  const outdated = new FsError("ESTALE", "a file has changed meanwhile");
  try {
    if (options.dryRun) return (await workOut()).outcome;
    // Until the plan is applied, nothing else keeps a collection from the old data that it names.
    await context.withTenure(job.call, "/", ({ maintenance }) =>
      maintenance.exclusively(() =>
        stage(context, { call: job.call, path: "/" }, async (staging, apply) => {
          const { ours, merged, outcome } = await workOut();
          if (outcome.result.applied && merged) {
            const contents = new MergedContents(log, staging);
            const changes = await changesOf(ours, contents, log.store.runtime.now());
            const bases = await merged.moveBases(contents);
            const plan: Plan = (editor, edit) => {
              if (!ours.matches(editor.tree)) throw outdated;
              applyChanges(editor, changes, job.call);
              for (const operation of bases) editor.apply(operation);
              contents.addPlacesTo(edit);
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
  } finally {
    for (const replica of kept) replica.release();
  }
  return result;
}

async function changesOf(ours: Overlay, contents: MergedContents, now: number): Promise<PathChange[]> {
  const { differences } = ours;
  const links = await hardLinks(ours);
  const removals = differences
    .filter(({ before, after }) => before && before.type !== after?.type)
    .map(({ path }): PathChange => ({ type: "absent", path }));
  const made = await pLimit(UPLOADS_AT_ONCE).map(differences, async ({ path, after }): Promise<PathChange[]> => {
    if (!after || links.has(path)) return [];
    const { type, mode, target } = after;
    const mtime = new Date(after.mtime ?? now);
    if (type === "directory") return [{ type, path, mode }];
    if (type === "symlink") return [{ type, path, mtime, target }];
    return [{ type, path, mode, mtime, content: await contents.of(after) }];
  });
  const linked = Array.from(links, ([path, from]): PathChange => ({ type: "link", path, from }));
  // Removals first: once a folder has become a symlink, the paths of its old files lead into the symlink's target.
  return [...removals, ...made.flat(), ...linked];
}

/** Of the paths that take a file of several names as it is, those that can be tied to another name, with that name. */
async function hardLinks(ours: Overlay): Promise<Map<string, string>> {
  const links = new Map<string, string>();
  const taken = ours.differences.filter(({ after }) => after?.side && after.type !== "directory" && after.nlink > 1);
  const changed = new Set(ours.differences.map(({ path }) => path));
  for (const [side, onSide] of Map.groupBy(taken, ({ after }) => after?.side as Side)) {
    const shared = [...side.replica.namespace.tree.walk("/")].filter(
      ([, { type, nlink }]) => type !== "directory" && nlink > 1,
    );
    const names = Map.groupBy(shared, ([, { ino }]) => ino);
    for (const [ino, group] of Map.groupBy(onSide, ({ after }) => after?.ino as number)) {
      let from = group[0]?.path as string;
      for (const [name] of names.get(ino) ?? []) {
        const [mine, other] = [ours.get(name), versionAt(side, name)];
        if (!changed.has(name) && mine?.mode === other?.mode && (await sameContents(mine, other))) from = name;
      }
      for (const { path } of group) if (path !== from) links.set(path, from);
    }
  }
  return links;
}
