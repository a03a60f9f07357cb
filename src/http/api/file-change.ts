import { logging } from "../../debug.ts";
import { StaleReference } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import type { ChangedPath, FileVersion, Review } from "../../workspace/index.ts";
import type * as Api from "../api-types.ts";
import { textOf } from "./text.ts";

/** A larger file is not compared by line. */
const COMPARED_BYTES = 2 * MiB;

export interface Effort {
  /** Says whether the two sides, of so many bytes together, may be read. */
  mayRead(bytes: number): boolean;
  /** A longer patch is left out. */
  patchLength: number;
  /** The unchanged lines around each change. */
  context?: number | undefined;
  /** The name of the fork that is being merged. */
  fork?: string | undefined;
}

export async function describeChange(review: Review, change: ChangedPath, effort: Effort): Promise<Api.FileChange> {
  const { path, kind, from, fold } = change;
  const versions = await change.versions();
  const [before, after] = versions.map((version) => version && describeVersion(version, effort.fork));
  const lines =
    kind === "renamed" ? undefined : await compareLines(review, versions, effort).catch(logging(unlessStale));
  return { path, kind, from, fold, before, after, ...lines };
}

function describeVersion(version: FileVersion, fork: string | undefined): Api.Version {
  const { type, size, mode, target, origin } = version;
  const raw = origin && { path: origin.path, at: origin.revision, fork: origin.isOurs ? undefined : fork };
  return { type, size, mode, target: type === "symlink" ? target : undefined, raw };
}

type Lines = Pick<Api.FileChange, "insertions" | "deletions" | "patch" | "omitted">;

async function compareLines(
  review: Review,
  versions: (FileVersion | undefined)[],
  { mayRead, patchLength, context }: Effort,
): Promise<Lines> {
  const files = versions.map((version) => (version?.type === "file" ? version : undefined));
  const sizes = files.map((file) => file?.size ?? 0);
  if (sizes.some((size) => size > COMPARED_BYTES)) return { omitted: "huge" };
  if (!mayRead(sizes.reduce((sum, size) => sum + size))) return { omitted: "long" };
  const [before, after] = await Promise.all(files.map((file) => (file ? textOf(file) : "")));
  if (before === undefined || after === undefined) return { omitted: "binary" };
  const { hunks, insertions, deletions } = await review.diffText(before, after, context);
  return { insertions, deletions, ...(hunks.length > patchLength ? { omitted: "long" } : { patch: hunks }) };
}

/** A reference that has gone stale is a failure of one file. */
function unlessStale(error: unknown): Lines {
  if (!(error instanceof StaleReference)) throw error;
  return { omitted: "stale" };
}
