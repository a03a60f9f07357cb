import { inspect } from "node:util";
import { FsError } from "../../errors.ts";
import type { Tags } from "../../storage/log/format/record.ts";
import type { Log } from "../../storage/log/log.ts";
import { mayHave, tagKeys } from "../../storage/log/replay/commit-filter.ts";
import { labelsWith, wereCollected } from "../../storage/log/replay/tag-index.ts";
import { fetchFrame } from "../../storage/log/replay/tail.ts";
import { isOnBase } from "../../storage/namespace/operations.ts";
import { BackgroundPaths, type Chosen, othersOperations } from "./background-paths.ts";
import { paced, pacedMap } from "./pacing.ts";
import { hasTags, readCommit } from "./records.ts";
import { revisionBefore, type Side, type Sides } from "./sides.ts";

/** Some commits that are looked at or taken back as one. */
export interface Turn {
  /** Newest first. */
  revisions: number[];
  /** The same, with those that follow each other as one. */
  spans: { before: Side; after: Side }[];
  background: BackgroundPaths;
}

interface Found {
  revision: number;
  /** Absent for a commit of which the index of tags tells all. */
  chosen?: Chosen;
}

/** Of a revision that the background shares with other work, that other work is meant. */
export async function numberedTurn(log: Log, sides: Sides, revision: number): Promise<Turn> {
  const { horizon, revision: newest } = log.present.position;
  const isKept = revision > horizon && log.present.retains(revision);
  if (isKept && log.present.commits(revision + 1, 1)[0]?.plain) return turnOf(log, sides, [{ revision }]);
  const record = isKept && (await readCommit(log, revision));
  if (!record) {
    const fault =
      !isKept && (revision > horizon || revision === 0) ? "is no commit" : "follows one that has been collected";
    throw new FsError("EINVAL", `revision ${revision} ${fault}; history runs from ${horizon} to ${newest}`);
  }
  const labels = record.labels.filter(({ background }) => !background);
  return turnOf(log, sides, [{ revision, chosen: { record, labels: labels.length > 0 ? labels : record.labels } }]);
}

/** The commits up to `last` that have `tags`. Those that are to be undone must be there, and hold no other work. */
export async function taggedTurn(
  log: Log,
  sides: Sides,
  tags: Tags,
  purpose: "undo" | "show",
  last = Infinity,
): Promise<Turn> {
  const mayMatch = mayHave(tagKeys(tags));
  const listed = log.present.commits(Math.min(last, log.present.position.revision) + 1, -1, tags);
  const found = await pacedMap(listed, async ({ revision, filter, digests, plain }): Promise<Found[]> => {
    if (revision <= log.present.position.horizon || (filter && !mayMatch(filter))) return [];
    if (plain && digests !== null && !labelsWith(tags, digests).includes(false)) return [{ revision }];
    const record = await readCommit(log, revision);
    const labels = record?.labels.filter((label) => hasTags(label, tags)) ?? [];
    return record && labels.length > 0 ? [{ revision, chosen: { record, labels } }] : [];
  });
  const commits = found.flat();
  const isCollected = await hasCollected(log, tags);
  if (commits.length === 0 && (isCollected || purpose === "undo"))
    throw new FsError("EINVAL", `no commit that history still keeps has the tags ${inspect(tags)}`);
  if (isCollected) {
    const reason = `history keeps only a part of the commits with the tags ${inspect(tags)}; the first have been collected`;
    throw new FsError("EINVAL", reason, { cure: "name the kept ones by their revisions" });
  }
  const mixed = commits.find(({ chosen }) => purpose === "undo" && chosen && isInseparable(chosen));
  if (mixed) {
    const cure = `revert(${mixed.revision}) takes back all of it, and restore single paths`;
    throw new FsError("EINVAL", `revision ${mixed.revision} also holds work that does not have these tags`, { cure });
  }
  return turnOf(log, sides, commits);
}

function isInseparable({ record, labels }: Chosen): boolean {
  if (labels.every(({ background }) => background)) return othersOperations({ record, labels }).some(isOnBase);
  return record.shared || record.labels.some((label) => !label.background && !labels.includes(label));
}

async function hasCollected(log: Log, tags: Tags): Promise<boolean> {
  const { namespace, position } = log.present;
  const known = wereCollected(namespace.tables, position.horizon, tags);
  if (known !== undefined) return known;
  // An earlier release has left no digests. The record of the oldest revision may still be there.
  const record = (await fetchFrame(log.store, position.horizon))?.record;
  return record?.kind === "commit" && record.labels.some((label) => hasTags(label, tags));
}

/** `commits` are newest first. */
async function turnOf(log: Log, sides: Sides, commits: Found[]): Promise<Turn> {
  const ranges: { before: number; after: number }[] = [];
  for (const { revision } of commits) {
    const [before, later] = [revisionBefore(log, revision), ranges.at(-1)];
    if (later?.before === revision) later.before = before;
    else ranges.push({ before, after: revision });
  }
  let background = new BackgroundPaths(commits.flatMap(({ chosen }) => chosen ?? []).reverse());
  if (!background.isEmpty) {
    // Its paths are followed through the renames of all the commits.
    const all = await pacedMap(commits, async ({ revision, chosen }) => {
      const record = chosen ? undefined : await readCommit(log, revision);
      return chosen ?? (record ? { record, labels: record.labels } : []);
    });
    background = new BackgroundPaths(all.flat().reverse());
  }
  const spans: Turn["spans"] = [];
  for (const range of ranges) {
    const [before, after] = await sides.pair(log, range.before, range.after);
    await paced(background.addLinks(after.tree));
    spans.push({ before, after });
  }
  return { revisions: commits.map(({ revision }) => revision), spans, background };
}
