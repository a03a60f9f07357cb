import { posix } from "node:path";
import { checkPath, isWithin } from "../../paths.ts";
import type { CommitBody, Label, Tags } from "../../storage/log/format/record.ts";
import type { Log } from "../../storage/log/log.ts";
import { mayHave, mayTouch, tagKeys } from "../../storage/log/replay/commit-filter.ts";
import type { Replica } from "../../storage/log/replay/replica.ts";
import { isOnBase } from "../../storage/namespace/operations.ts";
import { tryResolve } from "../../storage/namespace/resolve.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { Commit } from "../types.ts";
import { commitRecords, hasTags } from "./records.ts";
import { revisionBefore, Sides } from "./sides.ts";

export interface HistoryOptions {
  /** The commits of one revision are never split between pages, so a page may run over this. */
  limit?: number;
  /** Only revisions below this one. */
  before?: number;
  /** Only commits that changed this path or something under it. */
  path?: string;
  /** Only commits that have all of these tags. */
  tags?: Tags;
}

export async function history(context: CallContext, options: HistoryOptions): Promise<Commit[]> {
  const { log } = context;
  const { limit = Infinity, tags = {} } = options;
  let { before = Infinity } = options;
  const paths = await context.read((view) => {
    before = Math.min(before, view.position.revision + 1);
    return options.path === undefined ? undefined : spellings(view, options.path);
  });

  const commits: Commit[] = [];
  const [mayMatchPath, mayMatchTags] = [paths && mayTouch(paths), mayHave(tagKeys(tags))];
  const mayMatch = (filter: Uint8Array): boolean => mayMatchTags(filter) && (mayMatchPath?.(filter) ?? true);
  if (limit === 0) return commits;
  for await (const { revision, time, record } of commitRecords(
    log,
    before,
    mayMatch,
    () => limit - commits.length,
    tags,
  )) {
    const labels = (record?.labels.length ? record.labels.toReversed() : [{}]).filter((label) => hasTags(label, tags));
    if (labels.length === 0 || (paths && !(record && (await touches(log, revision, record, paths))))) continue;
    for (const label of labels) commits.push(toCommit(revision, time, label));
    if (commits.length >= limit) break;
  }
  return commits;
}

export function toCommit(revision: number, time: number, { text, exitCode, tags, process, background }: Label): Commit {
  const commit: Commit = { revision, time: new Date(time) };
  if (text !== undefined) commit.label = text;
  if (exitCode !== undefined) commit.exitCode = exitCode;
  if (tags !== undefined) commit.tags = tags;
  if (process !== undefined) commit.process = process;
  if (background) commit.background = true;
  return commit;
}

/** The path as it is written, and as today's symlinks make it. */
function spellings(view: Replica, path: string): string[] {
  checkPath(path);
  const resolved = (["entry", "follow"] as const).map((lastLink) => tryResolve(view.namespace.tree, path, lastLink));
  const paths = resolved.flatMap((result) => (typeof result === "string" ? [] : [result.path]));
  return [...new Set([posix.resolve("/", path), ...paths])];
}

async function touches(log: Log, revision: number, commit: CommitBody, paths: string[]): Promise<boolean> {
  let throughFolder = false;
  for (const operation of commit.operations) {
    if (isOnBase(operation)) continue;
    const changed = operation.op === "rename" ? [operation.path, operation.from] : [operation.path];
    if (changed.some((one) => paths.some((path) => isWithin(one, path)))) return true;
    const whole = operation.op === "remove" || operation.op === "rename" || operation.op === "copy";
    throughFolder ||= whole && changed.some((one) => paths.some((path) => isWithin(path, one)));
  }
  if (!throughFolder) return false;

  // A folder above the path was moved, copied or removed. That counts if the path was in it.
  return Sides.use(async (sides) => {
    for (const side of [revision, revisionBefore(log, revision)]) {
      const past = await sides.ifKept(log, side);
      if (paths.some((path) => past?.tree.lookup(path))) return true;
    }
    return false;
  });
}
