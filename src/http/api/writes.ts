import * as v from "valibot";
import { aString, check, optionsOf, rule, type Schema } from "../../options.ts";
import {
  type MergeResult,
  type Preview,
  type Revision,
  type Rewrite as RewriteOf,
  type S3CachedFs,
  someTags,
  workspaceOf,
} from "../../workspace/index.ts";
import type * as Api from "../api-types.ts";
import { absolutePath, invalid, type Query } from "../query.ts";
import { Refusal } from "../responses.ts";
import { forkOf, type Served } from "../served.ts";
import { pager } from "./changes.ts";

type Rewrite = RewriteOf<S3CachedFs>;
type Call = Rewrite["call"];
export const REWRITES: Call[] = ["revert", "restore", "merge"];

/** The body of a POST, or the query of its preview. */
interface Asked {
  revision?: number | undefined;
  tags?: Api.Tags | undefined;
  to?: Revision | undefined;
  fork?: string | undefined;
  path?: string | undefined;
  onConflict?: Api.OnConflict | undefined;
  seen?: Api.Seen | undefined;
}

const CHOICES = ["stop", "ours", "theirs", "markers"] as const;
const LISTED_PATHS = 1000;
const COMMITS_A_PAGE = 32;

const aNumber = rule<number>("a revision's number", (n) => Number.isSafeInteger(n) && n >= 0);
const aPath = rule<string>("a path", (path) => typeof path === "string" && path !== "");
const aRevision = v.union([aNumber, aString], "a revision's number or a snapshot's name");
const onConflict = v.picklist(CHOICES, CHOICES.join(", "));
const seen = v.object({ revision: aNumber, source: v.optional(aNumber) }, "the `seen` of a preview");
const BODIES: Record<Call, Schema<object>> = {
  revert: optionsOf({ revision: aNumber, tags: someTags, path: aPath, onConflict, seen }),
  restore: optionsOf({ to: aRevision, path: aPath, seen }),
  merge: optionsOf({ fork: aString, path: aPath, onConflict, seen }),
};

/** What the POST to the same address would change. Conflicting files come first. */
export function preview(call: Call): (served: Served, query: Query) => Promise<Api.Preview> {
  return async (served, query) => {
    const review = await workspaceOf(served.filesystem).review();
    const page = pager(review, query);
    const rewrite = await rewriteOf(served, call, {
      revision: query.count("revision"),
      tags: query.tags(),
      to: query.revision("to"),
      fork: query.text("fork"),
      path: query.path(),
      onConflict: query.choice("onConflict", CHOICES),
    });
    const source = await sourceOf(served.filesystem, rewrite);
    return review.preview(rewrite, async ({ changes, conflicts, skipped = [], isStopped, revision }) => {
      const isConflict = new Set(conflicts);
      const { first = [], rest = [] } = Object.groupBy(changes, ({ path }) =>
        isConflict.has(path) ? "first" : "rest",
      );
      return {
        ...(await page([...first.map((change) => ({ ...change, fold: undefined })), ...rest])),
        conflicts: conflicts.slice(0, LISTED_PATHS),
        conflictCount: conflicts.length,
        skipped: skipped.slice(0, LISTED_PATHS),
        skippedCount: skipped.length,
        stopped: isStopped,
        seen: { revision, source },
      };
    });
  };
}

export function apply(call: Call): (served: Served, body: unknown) => Promise<Api.Applied> {
  return async (served, body) => {
    check(BODIES[call], body, "the body");
    const asked: Asked = body;
    const rewrite = await rewriteOf(served, call, { ...asked, path: asked.path && absolutePath(asked.path) });
    return writeTo(served, async (filesystem) => {
      if (asked.seen) await checkSeen(filesystem, rewrite, asked.seen);
      const { applied, changes, conflicts, skipped = [] } = await run(filesystem, rewrite);
      if (!applied) {
        const message = "nothing was changed, because of conflicts; choose what wins with onConflict";
        throw new Refusal(409, "ECONFLICT", message, { conflicts });
      }
      return { revision: filesystem.revision, changed: changes?.length !== 0, conflicts, skipped };
    });
  };
}

export async function snapshot(served: Served, body: unknown): Promise<Api.Snapshot> {
  check(optionsOf({ name: aString }), body, "the body");
  const { name } = body as { name?: string };
  if (name === undefined) throw invalid("name is missing");
  const taken = await writeTo(served, (filesystem) => filesystem.snapshot(name));
  return { ...taken, time: taken.time.toISOString() };
}

/** The routes have refused a write without access. */
function writeTo<T>(served: Served, work: (filesystem: S3CachedFs) => Promise<T>): Promise<T> {
  return (served.write as NonNullable<Served["write"]>)(work);
}

async function rewriteOf(served: Served, call: Call, asked: Asked): Promise<Rewrite> {
  const { revision, tags, to, fork, path, onConflict } = asked;
  if (call === "restore") {
    if (to === undefined) throw invalid("to is missing: the revision or snapshot to restore");
    return { call, to, path };
  }
  if (call === "merge") {
    if (fork === undefined) throw invalid("fork is missing: the name of the fork to merge");
    return { call, other: await forkOf(served, fork), path, onConflict };
  }
  if ((revision === undefined) === (tags === undefined))
    throw invalid("name what to undo by either its revision or its tags");
  return { call, commits: revision ?? { tags: tags as Api.Tags }, path, onConflict };
}

/** A restore does not tell its changes. */
async function run(
  filesystem: S3CachedFs,
  rewrite: Rewrite,
): Promise<Omit<MergeResult, "changes"> & Partial<MergeResult>> {
  const { path, onConflict } = rewrite;
  if (rewrite.call === "revert") return filesystem.revert(rewrite.commits, { path, onConflict });
  if (rewrite.call === "merge") return filesystem.merge(rewrite.other, { path, onConflict });
  await filesystem.restore(rewrite.to, { path });
  return { applied: true, conflicts: [] };
}

async function newestOf(filesystem: S3CachedFs): Promise<number> {
  await workspaceOf(filesystem).catchUp();
  return filesystem.revision;
}

/** The revision that a call brings in. A snapshot's name can be taken again. */
async function sourceOf(filesystem: S3CachedFs, rewrite: Rewrite): Promise<number | undefined> {
  if (rewrite.call === "merge") return newestOf(rewrite.other);
  if (rewrite.call === "revert") return undefined;
  await newestOf(filesystem);
  return (await filesystem.snapshots()).find(({ name }) => name === rewrite.to)?.revision;
}

/**
 * Refuses a call if a command has changed its fork since the preview, or a path that it would touch. Background work alone
 * does not count, or nothing could be restored beside a busy database.
 */
async function checkSeen(filesystem: S3CachedFs, rewrite: Rewrite, { revision, source }: Api.Seen): Promise<void> {
  const outdated = (what: string): Refusal =>
    new Refusal(409, "EOUTDATED", `nothing was changed, because ${what} has changed since the preview; look again`);
  const now = await sourceOf(filesystem, rewrite);
  if (source !== undefined && now !== source) {
    if (rewrite.call !== "merge") throw outdated("the snapshot");
    if (await hasCommandsSince(rewrite.other, source)) throw outdated("the fork");
  }
  if (!(await hasCommandsSince(filesystem, revision))) return;
  if (revision > filesystem.revision) throw outdated("the workspace");
  const unseen = await filesystem.diff(revision);
  const touchedBy = async ({ changes, conflicts }: Preview): Promise<Set<string | undefined>> =>
    new Set([...conflicts, ...changes.flatMap(({ path, from }) => [path, from])]);
  const touched = await (await workspaceOf(filesystem).review()).preview(rewrite, touchedBy);
  const change = unseen.find(({ path }) => touched.has(path));
  if (change) throw outdated(`'${change.path}'`);
}

/** False if all that came after `revision` is background work. One that is ahead was another workspace's. */
async function hasCommandsSince(filesystem: S3CachedFs, revision: number): Promise<boolean> {
  const newest = await newestOf(filesystem);
  for (let before = newest + 1; before > revision + 1; ) {
    const page = await filesystem.history({ before, limit: Math.min(COMMITS_A_PAGE, before - revision - 1) });
    if (page.some((commit) => commit.revision > revision && !commit.background)) return true;
    before = page.at(-1)?.revision ?? 0;
  }
  return revision > newest;
}
