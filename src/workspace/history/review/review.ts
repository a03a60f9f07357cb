import { once } from "node:events";
import { FsError } from "../../../errors.ts";
import type { Tags } from "../../../storage/log/format/record.ts";
import { isOnBase } from "../../../storage/namespace/operations.ts";
import { find } from "../../../storage/namespace/resolve.ts";
import type { Inode } from "../../../storage/namespace/tree.ts";
import { checkCommits, checkRange, checkScope } from "../../arguments.ts";
import { call, type Handle, type HandleBackend } from "../../mount/backend.ts";
import type { CallContext } from "../../mount/call-context.ts";
import type { MergeOptions, MergeResult, Range, Revision, Scope } from "../../types.ts";
import { diffSpans, findDiff } from "../diff.ts";
import type { MergeRequest } from "../merge/apply.ts";
import { mergeRelative } from "../merge-relative.ts";
import { paced, pacedMap } from "../pacing.ts";
import { patchText, type TextPatch } from "../patch/hunks.ts";
import { readCommit } from "../records.ts";
import { restoredDifferences } from "../restore.ts";
import { revert } from "../revert.ts";
import { numberOf, revisionBefore, revisionOf, type Side, Sides } from "../sides.ts";
import { type Version, versionAt } from "../version.ts";
import { change } from "../watch.ts";
import { type Comparison, compareAll, ofHistory, ofReplacement } from "./comparison.ts";
import { FileVersion } from "./file-version.ts";

/** Comparing takes time for each path, and a timeline asks about many commits, so a larger one is only counted. */
const MOST_OPERATIONS = 2048;

/** A call that changes many files at once. */
export type Rewrite<Relative extends Handle = Handle> = Pick<Scope, "path"> &
  Pick<MergeOptions, "onConflict"> &
  (
    | { call: "revert"; commits: number | { tags: Tags } }
    | { call: "merge"; other: Relative }
    | { call: "restore"; to: Revision }
  );

export interface Preview extends Pick<MergeResult, "conflicts" | "skipped"> {
  changes: Comparison;
  /** By a conflict. */
  isStopped: boolean;
  /** The revision that the call would change. */
  revision: number;
}

export interface Found {
  /** Without symlinks above it. */
  path: string;
  revision: number;
  mtime: number;
  version: FileVersion;
  /** Of a folder, in no order. */
  entries: Map<string, Inode>;
}

/**
 * Reads a workspace's past and its changes for a viewer, without the lease. Calls that take a `look` call it while the
 * revisions are held, and again if one was lost meanwhile.
 */
export class Review {
  readonly #backend: HandleBackend;

  constructor(backend: HandleBackend) {
    this.#backend = backend;
  }

  /** The newest revision and the oldest that is kept. */
  bounds(): Promise<{ revision: number; oldest: number }> {
    return call(this.#backend, (context) =>
      context.read(({ position }) => ({ revision: position.revision, oldest: context.log.present.position.horizon })),
    );
  }

  /** Resolves once the newest revision is another than `seen`, or `signal` has aborted. */
  async nextRevision(seen: number, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const { log, revision } = await call(this.#backend, (context) =>
        context.read(({ position }) => ({ log: context.log, revision: position.revision }), "latest"),
      );
      if (revision !== seen || signal.aborted) return;
      await (log.showsPast ? once(signal, "abort") : change(log, seen, [signal]));
    }
  }

  /** What is at `path`, at a revision or at present. */
  find(path: string, at: Revision | undefined, lastLink: "keep" | "follow"): Promise<Found> {
    return this.#withSides(async (context, sides) => {
      const side = await sideAt(context, sides, at);
      const found = find(side.tree, path, lastLink, "open");
      const version = new FileVersion(this.#backend, versionAt(side, found.path) as Version);
      const entries = await paced(side.tree.list(found.inode));
      return { path: found.path, revision: revisionOf(side), mtime: found.inode.mtime, version, entries };
    });
  }

  /** As `diff` takes them. */
  between<T>(
    from: Range,
    to: Revision | undefined,
    scope: Scope,
    look: (changes: Comparison) => Promise<T>,
  ): Promise<T> {
    checkRange(from, to);
    checkScope("diff", scope);
    return this.#withSides(async (context, sides) => {
      for (const end of [from, to]) if (typeof end !== "object" && end !== undefined) await reach(context, end);
      const { paths } = await findDiff(context, sides, from, to, scope);
      return look(await compareAll(this.#backend, paths.map(ofHistory)));
    });
  }

  /** The commit before `revision`. `EINVAL` if history has no such commit. */
  parentOf(revision: number): Promise<number> {
    return call(this.#backend, async (context) => {
      await reach(context, revision);
      const { present } = context.log;
      const { horizon, revision: newest } = present.position;
      if (revision > horizon && present.retains(revision)) return revisionBefore(context.log, revision);
      const reason = `revision ${revision} is no commit that is kept; history runs from ${horizon} to ${newest}`;
      throw new FsError("EINVAL", reason);
    });
  }

  /**
   * Looks at the changes of each of these commits that is kept, or for a very large one at the number of paths that it
   * names. Neighbours share the work of building an old revision.
   */
  async eachCommit<T>(
    revisions: number[],
    look: (revision: number, changes: Comparison | number) => Promise<T>,
    signal: AbortSignal,
  ): Promise<T[]> {
    const newestFirst = revisions.toSorted((a, b) => b - a);
    const seen: T[][] = [];
    while (seen.length < revisions.length) {
      const some = await this.#withSides(async (context, sides) => {
        const compared: [number, Comparison | number | undefined][] = [];
        for (const revision of newestFirst.slice(seen.length)) {
          signal.throwIfAborted();
          if (compared.length > 0 && !sides.atHand(context.log, revision)) break;
          compared.push([revision, await this.#changesOf(context, sides, revision)]);
        }
        return pacedMap(compared, async ([revision, changes]) =>
          changes === undefined ? [] : [await look(revision, changes)],
        );
      });
      seen.push(...some);
    }
    return seen.flat();
  }

  async #changesOf(context: CallContext, sides: Sides, revision: number): Promise<Comparison | number | undefined> {
    const { log } = context;
    await reach(context, revision);
    const [listed] = log.present.commits(revision + 1, 1);
    if (listed?.revision !== revision || revision <= log.present.position.horizon) return undefined;
    // A small commit has a filter.
    const operations = (!listed.filter && (await readCommit(log, revision))?.operations) || [];
    const named = operations.filter((operation) => !isOnBase(operation) && operation.op !== "mkdir");
    if (named.length > MOST_OPERATIONS) return new Set(named.map(({ path }) => path)).size;
    const [before, after] = await sides.pair(log, revisionBefore(log, revision), revision);
    return compareAll(this.#backend, (await diffSpans([{ before, after }], {})).paths.map(ofHistory));
  }

  /** What the call would do now. As a dry run does, it first saves the work of this mount's background processes. */
  async preview<T>(rewrite: Rewrite, look: (preview: Preview) => Promise<T>): Promise<T> {
    if (await call(this.#backend, ({ log }) => log.showsPast))
      throw new FsError("EINVAL", `a past revision is shown, which no ${rewrite.call} can change`);
    const { path, onConflict } = rewrite;
    checkScope("merge", { path });
    const backend = this.#backend;
    const { closeHooks } = backend;
    if (rewrite.call === "restore") {
      return this.#withSides(async (context, sides) => {
        await closeHooks.saveBackground("go on");
        await context.read(() => {}, "latest");
        const [before, after] = [await sideAt(context, sides, undefined), await sideAt(context, sides, rewrite.to)];
        const differences = await restoredDifferences(before, after, { path });
        const candidates = differences.map((one) => ofHistory({ ...one, spans: [{ before, after }] }));
        const changes = await compareAll(backend, candidates);
        return look({ changes, conflicts: [], isStopped: false, revision: revisionOf(before) });
      });
    }
    return call(backend, async (context) => {
      // Taken first, so that a commit which lands during the dry run counts as unseen.
      await closeHooks.saveBackground("go on");
      const revision = await context.read(({ position }) => position.revision, "latest");
      let seen: T | undefined;
      const inspect: MergeRequest["inspect"] = async (present, replacements, { result, isStopped }) => {
        const { conflicts, skipped } = result;
        const candidates = replacements.map((one) => ofReplacement(one, present));
        seen = await look({ changes: await compareAll(backend, candidates), conflicts, skipped, isStopped, revision });
      };
      const request = { dryRun: true, path, onConflict, inspect };
      if (rewrite.call === "merge") await mergeRelative(context, closeHooks, rewrite.other, request);
      else {
        checkCommits(rewrite.commits);
        await revert(context, closeHooks, rewrite.commits, request);
      }
      return seen as T;
    });
  }

  /** The hunks of a unified diff, with so many lines around each change. */
  diffText(before: string, after: string, context?: number): Promise<TextPatch> {
    return paced(patchText(before, after, context));
  }

  #withSides<T>(work: (context: CallContext, sides: Sides) => Promise<T>): Promise<T> {
    return call(this.#backend, (context) => Sides.use((sides) => work(context, sides)));
  }
}

/** Without `at`, the last durable revision that the mount shows. */
async function sideAt(context: CallContext, sides: Sides, at: Revision | undefined): Promise<Side> {
  const { log } = context;
  if (at !== undefined) await reach(context, at);
  const shown = await context.read((view) => (log.showsPast ? sides.live(log, view) : undefined));
  if (shown && (at === undefined || numberOf(log, at) === revisionOf(shown))) return shown;
  return sides.at(log, at ?? log.present.position.revision);
}

/** Catches up if another writer may just have made `revision`. A mount of the past shows nothing that came later. */
async function reach(context: CallContext, revision: Revision): Promise<void> {
  const { log } = context;
  const isAhead = (): boolean => (numberOf(log, revision) ?? Infinity) > context.view.position.revision;
  await context.read(() => {}, isAhead() ? "latest" : "recent");
  if (log.showsPast && isAhead())
    throw new FsError("EINVAL", `history is shown only up to revision ${context.view.position.revision}`);
}
