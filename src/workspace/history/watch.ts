import { logCaught } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import type { Log } from "../../storage/log/log.ts";
import { call, type HandleBackend } from "../mount/backend.ts";
import type { CallContext } from "../mount/call-context.ts";
import type { Change, Commit, WatchOptions } from "../types.ts";
import { toCommit } from "./commits.ts";
import { diffSpans, toChanges } from "./diff.ts";
import { pacedMap } from "./pacing.ts";
import { readCommit } from "./records.ts";
import { revisionBefore, Sides } from "./sides.ts";

type WatchedCommit = Commit & { changes: Change[] };

/** How often a mount without the lease asks the store. */
const POLL_MS = 1000;
const COMMITS_A_PAGE = 32;

/** The present is fixed by this call, and not by the first `next`. Between two pages it holds nothing. */
export function watch(backend: HandleBackend, options: WatchOptions): AsyncIterableIterator<WatchedCommit> {
  const seen = backend.summary().revision;
  const start = call(backend, (context) => startOf(context, options.after, seen));
  start.catch(logCaught);
  const left = new AbortController();
  const { signal } = options;

  async function* commits(): AsyncGenerator<WatchedCommit, undefined> {
    for (let after = await start; !left.signal.aborted; ) {
      signal?.throwIfAborted();
      const page = await call(backend, (context) => readPage(context, after, options));
      for (const commit of page.commits) {
        signal?.throwIfAborted();
        yield commit;
      }
      if (page.last === after) await change(page.log, after, signal ? [signal, left.signal] : [left.signal]);
      after = page.last;
    }
  }
  const iterator = commits();
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next: () => iterator.next(),
    return() {
      left.abort();
      return iterator.return(undefined);
    },
  };
}

async function startOf(context: CallContext, after: number | undefined, seen: number): Promise<number> {
  const { log } = context;
  if (context.batch || log.showsPast)
    throw new FsError("EINVAL", "a batch, and a mount of a past revision, see no new commits", {
      cure: "watch the workspace itself",
    });
  const now = log.store.runtime.now();
  return context.read(({ position }) => {
    if (after !== undefined && after > position.revision)
      throw new FsError(
        "EINVAL",
        `revision ${after} of ${log.store.description} is unknown; its newest is ${position.revision}`,
      );
    // Of the commits that this mount had not seen, some may be from before the call.
    return after ?? Math.max(seen, log.present.revisionAt(now - 1, seen));
  }, "latest");
}

async function readPage(
  context: CallContext,
  after: number,
  options: WatchOptions,
): Promise<{ log: Log; last: number; commits: WatchedCommit[] }> {
  const { log } = context;
  const listed = await context.read(
    (view) => view.commitsAfter(after, COMMITS_A_PAGE),
    log.present.position.revision > after ? "recent" : "latest",
  );
  const stale = (): FsError =>
    new FsError("ESTALE", `some commits after revision ${after} of ${log.store.description} have been collected`, {
      cure: "read the present anew, and watch from its revision",
    });
  if (after < log.present.position.horizon) throw stale();
  const isScoped = options.path !== undefined || (options.exclude ?? []).length > 0;
  const commits = await Sides.use(async (sides) => {
    const found: { revision: number; time: number; changes: Change[] }[] = [];
    // Newest first, since a revision that has been opened serves those before it.
    for (const { revision, time } of listed.toReversed()) {
      const [before, now] = await sides.pair(log, revisionBefore(log, revision), revision);
      const changes = toChanges((await diffSpans([{ before, after: now }], options)).paths);
      if (changes.length > 0 || !isScoped) found.unshift({ revision, time, changes });
    }
    return pacedMap(found, async ({ revision, time, changes }) => {
      const { labels = [] } = (await readCommit(log, revision)) ?? {};
      return (labels.length > 0 ? labels : [{}]).map((label) => ({ ...toCommit(revision, time, label), changes }));
    });
  }).catch((error) => {
    throw hasCode(error, "EINVAL") && after < log.present.position.horizon ? stale() : error;
  });
  if (after < log.present.position.horizon) throw stale();
  return { log, last: listed.at(-1)?.revision ?? after, commits: commits.flat() };
}

/** Resolves when there may be a commit after `after`, or one of `signals` has aborted. */
export function change(log: Log, after: number, signals: AbortSignal[]): Promise<void> {
  const { promise, resolve } = Promise.withResolvers<void>();
  const wake = (): void => resolve();
  const look = (): void => {
    if (log.isClosed || log.present.position.revision > after || signals.some(({ aborted }) => aborted)) wake();
  };
  const ends = [log.watchCommits(look), log.watchView(look), log.store.runtime.after(POLL_MS, wake)];
  for (const signal of signals) signal.addEventListener("abort", wake);
  look();
  return promise.finally(() => {
    for (const end of ends) end();
    for (const signal of signals) signal.removeEventListener("abort", wake);
  });
}
