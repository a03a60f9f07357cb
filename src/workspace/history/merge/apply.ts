import pLimit from "p-limit";
import { logCaught } from "../../../debug.ts";
import { FsError } from "../../../errors.ts";
import type { Label } from "../../../storage/log/format/record.ts";
import type { Replica } from "../../../storage/log/replay/replica.ts";
import type { Plan } from "../../../storage/log/writer/apply-plan.ts";
import type { Staging } from "../../../storage/log/writer/staging.ts";
import { applyChanges, type Content, type PathChange } from "../../../storage/namespace/change-set.ts";
import { Contents } from "../../io/reading.ts";
import { stage } from "../../io/staging.ts";
import type { CallContext } from "../../mount/call-context.ts";
import type { MergeOptions, MergeResult } from "../../types.ts";
import { toChanges } from "../diff.ts";
import { type Side, sameContents, streamOf, type Version, versionAt } from "../version.ts";
import { Overlay } from "./overlay.ts";
import { ThreeWayMerge } from "./three-way.ts";

const TRIES = 4;
const UPLOADS_AT_ONCE = 8;

export interface MergeJob {
  call: string;
  /** Adds the changes to `merge`, and gives the commit's label. `keep` releases a state when the merge has ended. */
  run(merge: ThreeWayMerge, keep: (replica: Replica) => void): Promise<Label | undefined>;
}

/** Works a merge out beside whatever else is running, and commits it as one edit if the paths that it read still stand. */
export async function applyMerge(context: CallContext, options: MergeOptions, job: MergeJob): Promise<MergeResult> {
  for (let tries = 0; tries < TRIES; tries++) {
    const result = await attempt(context, options, job);
    if (result) return result;
  }
  throw new FsError("ESTALE", `the files kept changing during the ${job.call}, which saved nothing`, {
    cure: "try again",
  });
}

async function attempt(context: CallContext, options: MergeOptions, job: MergeJob): Promise<MergeResult | undefined> {
  const { log } = context;
  const kept: Replica[] = [];
  async function workOut(): Promise<{ ours: Overlay; label?: Label; result: MergeResult }> {
    const replica = await context.read((view) => view.hold(), "latest");
    kept.push(replica);
    const ours = new Overlay({ log, replica });
    const merge = new ThreeWayMerge(ours, options.onConflict);
    const label = await job.run(merge, (state) => kept.push(state));
    const changes = merge.isStopped ? [] : toChanges(ours.differences);
    return {
      ours,
      label,
      result: { applied: !merge.isStopped && !options.dryRun, changes, conflicts: [...merge.conflicts].sort() },
    };
  }

  let result: MergeResult | undefined;
  const outdated = new FsError("ESTALE", "a file has changed meanwhile");
  try {
    if (options.dryRun) return (await workOut()).result;
    // Until the plan is applied, nothing else keeps a collection from the old data that it names.
    await context.withTenure(job.call, "/", ({ maintenance }) =>
      maintenance.exclusively(() =>
        stage(context, { call: job.call, path: "/" }, async (staging, apply) => {
          const { ours, label, result: outcome } = await workOut();
          const plan = outcome.applied && label && (await planOf(ours, staging, job.call, context));
          const checked: Plan = (editor, edit) => {
            if (!ours.matches(editor.tree)) throw outdated;
            if (plan) plan(editor, edit);
          };
          if (plan) await apply(checked, { ...label, always: label.merged !== undefined });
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

/** Copies the bytes that come from another workspace or are new. Those of this one's past are named where they lie. */
async function planOf(ours: Overlay, staging: Staging, call: string, { log }: CallContext): Promise<Plan> {
  const { differences } = ours;
  const links = await hardLinks(ours);
  const brought = new Map<Replica, number[]>();
  async function contentOf(version: Version): Promise<Content> {
    const { side, data, size } = version;
    if (side?.log !== log || !(data instanceof Contents)) return staging.upload(streamOf(version));
    const { extents } = data;
    const chunks = brought.get(side.replica) ?? [];
    for (const [chunk] of extents) chunks.push(chunk);
    if (side.replica !== log.present) brought.set(side.replica, chunks);
    return { tree: side.replica.namespace.tree, size, extents };
  }

  const removals = differences
    .filter(({ before, after }) => before && before.type !== after?.type)
    .map(({ path }): PathChange => ({ type: "absent", path }));
  const made = await pLimit(UPLOADS_AT_ONCE).map(differences, async ({ path, after }): Promise<PathChange[]> => {
    if (!after || links.has(path)) return [];
    const { type, mode, target } = after;
    const mtime = new Date(after.mtime ?? log.store.runtime.now());
    if (type === "directory") return [{ type, path, mode }];
    if (type === "symlink") return [{ type, path, mtime, target }];
    return [{ type, path, mode, mtime, content: await contentOf(after) }];
  });
  const linked = Array.from(links, ([path, from]): PathChange => ({ type: "link", path, from }));
  // Removals first: once a folder has become a symlink, the paths of its old files lead into the symlink's target.
  const changes = [...removals, ...made.flat(), ...linked];
  return (editor, edit) => {
    applyChanges(editor, changes, call);
    edit.placements = [...brought].flatMap(([{ namespace }, chunks]) => namespace.locations.describe(chunks));
  };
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
