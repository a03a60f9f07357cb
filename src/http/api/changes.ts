import pMap from "p-map";
import { KiB, MiB } from "../../limits.ts";
import { type Comparison, type Review, workspaceOf } from "../../workspace/index.ts";
import type * as Api from "../api-types.ts";
import { invalid, type Query } from "../query.ts";
import { Refusal } from "../responses.ts";
import type { Served } from "../served.ts";
import { describeChange, type Effort } from "./file-change.ts";

const FILES = { usual: 50, most: 500 };
const FILES_AT_ONCE = 16;
/** What one page reads, and the longest patch that it has for a file. */
const PAGE = { bytes: 8 * MiB, patchLength: 24 * KiB };
const SIZES = { revisions: 100, files: 50, bytes: 512 * KiB };

/** Of one commit, of the commits with some tags, or between two revisions. */
export async function changes({ filesystem }: Served, query: Query): Promise<Api.Changes> {
  const review = await workspaceOf(filesystem).review();
  const [revision, tags, from, to] = [
    query.count("revision"),
    query.tags(),
    query.revision("from"),
    query.revision("to"),
  ];
  if ([revision, tags, from].filter((one) => one !== undefined).length !== 1)
    throw invalid("name the changes by one of revision, from and tag.NAME");
  if (revision !== undefined && to !== undefined) throw invalid("to goes with from or tag.NAME, and not with revision");
  const page = pager(review, query);
  const parent = revision === undefined ? undefined : await review.parentOf(revision);
  const range = parent ?? from ?? { tags: tags as Api.Tags };
  return { ...(await review.between(range, revision ?? to, { path: query.path() }, page)), parent };
}

/** Gives the page of a comparison that the query asks for. A bad query is refused before anything is compared. */
export function pager(review: Review, query: Query): (all: Comparison) => Promise<Api.Changes> {
  const [offset = 0, limit = FILES.usual] = [query.count("offset"), query.count("limit", 1, FILES.most)];
  const [wantsFolded, file, context, fork] = [
    query.flag("folded"),
    query.path("file"),
    query.count("context"),
    query.text("fork"),
  ];
  return async (all) => {
    const { shown = [], folded = [] } = Object.groupBy(all, ({ fold }) => (fold ? "folded" : "shown"));
    const counts = { total: shown.length, folded: folded.length };
    if (file !== undefined) {
      const change = all.find(({ path }) => path === file);
      if (!change) throw new Refusal(404, "ENOENT", `'${file}' is not among these changes`);
      const effort = { mayRead: () => true, patchLength: Infinity, context, fork };
      return { files: [await describeChange(review, change, effort)], ...counts };
    }
    const listed = wantsFolded ? folded : shown;
    const effort = { mayRead: budgetOf(wantsFolded ? 0 : PAGE.bytes), patchLength: PAGE.patchLength, context, fork };
    const files = await describeAll(review, listed.slice(offset, offset + limit), effort);
    return { files, ...counts, next: offset + limit < listed.length ? offset + limit : undefined };
  };
}

/** How much each of some commits has changed. Those that history lacks are left out. */
export async function sizes({ filesystem }: Served, query: Query, signal: AbortSignal): Promise<Api.Sizes> {
  const review = await workspaceOf(filesystem).review();
  const revisions = [...new Set(query.counts("revisions", SIZES.revisions))];
  return { sizes: await review.eachCommit(revisions, (revision, all) => sizeOf(review, revision, all), signal) };
}

async function sizeOf(review: Review, revision: number, all: Comparison | number): Promise<Api.Size> {
  if (typeof all === "number") return { revision, files: all, approximate: true };
  const shown = all.filter(({ fold }) => !fold);
  const size = { revision, files: all.length, folded: all.length - shown.length };
  if (shown.length > SIZES.files) return size;
  const files = await describeAll(review, shown, { mayRead: budgetOf(SIZES.bytes), patchLength: Infinity });
  if (files.some(({ omitted }) => omitted && omitted !== "binary")) return size;
  const sum = (count: "insertions" | "deletions"): number => files.reduce((all, file) => all + (file[count] ?? 0), 0);
  return { ...size, insertions: sum("insertions"), deletions: sum("deletions") };
}

function describeAll(review: Review, some: Comparison, effort: Effort): Promise<Api.FileChange[]> {
  return pMap(some, (change) => describeChange(review, change, effort), { concurrency: FILES_AT_ONCE });
}

function budgetOf(left: number): Effort["mayRead"] {
  return (bytes) => {
    if (bytes > left) return false;
    left -= bytes;
    return true;
  };
}
