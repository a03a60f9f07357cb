import { type Commit, workspaceOf } from "../../workspace/index.ts";
import type * as Api from "../api-types.ts";
import { containing, type Query } from "../query.ts";
import { forkOf, type Served } from "../served.ts";

/** Bun ends a request that has been silent for 10 s. */
const WAIT_MS = 8000;
const COMMITS = { usual: 50, most: 500 };
/** Each is a request to the store. */
const SEARCHED_COMMITS = 256;

/** With `after`, it first waits a while for another revision than that. */
export async function summary(served: Served, query: Query, signal: AbortSignal): Promise<Api.Summary> {
  const { filesystem, write, shell, forks, owner } = served;
  const review = await workspaceOf(filesystem).review();
  const after = query.count("after");
  if (after !== undefined) await review.nextRevision(after, AbortSignal.any([signal, AbortSignal.timeout(WAIT_MS)]));
  const bounds = await review.bounds();
  const { files, bytes } = filesystem.stats();
  return { ...bounds, files, bytes, write: Boolean(write), shell: Boolean(shell), forks: Boolean(forks), ...owner };
}

/** A search for text reads a bounded stretch of history, so a page may be empty and still have a next. */
export async function commits(served: Served, query: Query): Promise<Api.Commits> {
  const fork = query.text("fork");
  const filesystem = fork === undefined ? served.filesystem : await forkOf(served, fork);
  const [limit = COMMITS.usual, before, after = -1] = [
    query.count("limit", 1, COMMITS.most),
    query.count("before"),
    query.count("after"),
  ];
  const [path, tags, text] = [query.path(), query.tags(), query.text("text")];
  const { revision, oldest } = await (await workspaceOf(filesystem).review()).bounds();
  const newest = Math.min(revision, (before ?? Infinity) - 1);
  const most = text ? Math.max(limit, SEARCHED_COMMITS) : limit;
  const readUpTo = (limit: number): Promise<Commit[]> => filesystem.history({ limit, before: newest + 1, path, tags });
  // A follower needs only a few, unless parallel commands share their revisions.
  let wanted = Math.min(most, Math.max(0, newest - after));
  let read = await readUpTo(wanted);
  if (wanted < most && read.length >= wanted && (read.at(-1)?.revision ?? 0) > after + 1)
    [wanted, read] = [most, await readUpTo(most)];
  if (!served.owner) read = read.map(withoutPlace);

  const hasText = containing(text);
  const mentions = ({ label = "", tags = {} }: Commit): boolean => [label, ...Object.values(tags)].some(hasText);
  const found = read.filter((commit) => commit.revision > Math.max(after, oldest) && mentions(commit));
  // The commits of one revision stay on one page.
  const last = found[limit - 1]?.revision ?? (read.length < wanted ? undefined : read.at(-1)?.revision);
  return {
    commits: found
      .filter((one) => one.revision >= (last ?? 0))
      .map((one) => ({ ...one, time: one.time.toISOString() })),
    next: last !== undefined && last - 1 > Math.max(after, oldest) ? last : undefined,
  };
}

/** The labels that an import and a merge give themselves name a bucket, a folder or a prefix. */
function withoutPlace(commit: Commit): Commit {
  const { label, exitCode, process } = commit;
  if (label === undefined || exitCode !== undefined || process !== undefined) return commit;
  return { ...commit, label: label.replace(/^import (s3:\/)?\/.*/s, "import").replace(/^merge .* at \d+$/s, "merge") };
}

/** Newest first. */
export async function snapshots({ filesystem }: Served): Promise<Api.Snapshots> {
  const all = await filesystem.snapshots();
  const shown = all.filter(({ revision }) => revision <= filesystem.revision).reverse();
  return { snapshots: shown.map((one) => ({ ...one, time: one.time.toISOString() })) };
}

export async function forks(served: Served): Promise<Api.Forks> {
  return { forks: (await served.forks?.names()) ?? [] };
}
