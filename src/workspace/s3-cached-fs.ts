import { FsError, pathError } from "../errors.ts";
import { LIMITS } from "../limits.ts";
import { aFunction, check, checkSurplus, rule } from "../options.ts";
import { check as checkStore } from "../storage/log/check/index.ts";
import type { Tags } from "../storage/log/format/record.ts";
import type { Tenure } from "../storage/log/log.ts";
import type { Collected } from "../storage/log/maintenance/sweep.ts";
import type { Plan } from "../storage/log/writer/apply-plan.ts";
import * as edits from "../storage/namespace/edits.ts";
import { find, tryFind } from "../storage/namespace/resolve.ts";
import type { Tree } from "../storage/namespace/tree.ts";
import { checkCommits, checkOptions, checkRange, checkScope, toBytes, toStat, wantsText } from "./arguments.ts";
import { type HistoryOptions, history } from "./history/commits.ts";
import { diff } from "./history/diff.ts";
import { mergeRelative } from "./history/merge-relative.ts";
import { restore } from "./history/restore.ts";
import { revert } from "./history/revert.ts";
import { checkSnapshotName, toSnapshot } from "./history/snapshots.ts";
import { watch } from "./history/watch.ts";
import { listFolder } from "./io/listing.ts";
import { type ByteRange, readStream } from "./io/read-stream.ts";
import { readFile } from "./io/reading.ts";
import { stage } from "./io/staging.ts";
import { appendToFile, writeWholeFile } from "./io/writing.ts";
import { backendKey, call, type HandleBackend } from "./mount/backend.ts";
import { openBatch } from "./mount/batch.ts";
import type { CallContext } from "./mount/call-context.ts";
import { withCheckouts } from "./mount/erase-checkouts.ts";
import {
  type ExportOptions,
  exportTo,
  type ImportOptions,
  importFrom,
  type Place,
  type TransferResult,
} from "./transfer/index.ts";
import { transferAccess } from "./transfer/open-access.ts";
import type {
  Change,
  Commit,
  MergeOptions,
  MergeResult,
  PatchOptions,
  Range,
  Revision,
  Scope,
  Snapshot,
  Stat,
  Stats,
  WatchOptions,
} from "./types.ts";

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const SOURCE = rule(
  "an async iterable of Uint8Array",
  (source) => source instanceof Object && (Symbol.asyncIterator in source || Symbol.iterator in source),
);

/**
 * A handle on a workspace, from `S3CachedFsManager.mount`. It behaves as `node:fs/promises` does on Linux, with
 * absolute paths. A write that has resolved is in the store.
 */
export class S3CachedFs implements AsyncDisposable {
  readonly #backend: HandleBackend;

  /** @internal */
  constructor(backend: HandleBackend) {
    if (typeof backend?.enter !== "function")
      throw new FsError("EINVAL", "use S3CachedFsManager.mount to get a workspace");
    this.#backend = backend;
  }

  /** @internal */
  [backendKey](): HandleBackend {
    return this.#backend;
  }

  readFile(path: string): Promise<Uint8Array>;
  readFile(path: string, encoding: "utf8"): Promise<string>;
  async readFile(path: string, encoding?: "utf8", ...surplus: undefined[]): Promise<Uint8Array | string> {
    checkSurplus(surplus, "readFile(path, encoding)");
    const isText = wantsText(encoding);
    return call<Uint8Array | string>(this.#backend, (context) =>
      isText ? readFile(context, path, LIMITS.textBytes).then((bytes) => utf8.decode(bytes)) : readFile(context, path),
    );
  }

  async writeFile(
    path: string,
    data: string | Uint8Array,
    options?: { mode?: number; flag?: "w" | "wx" },
    ...surplus: undefined[]
  ): Promise<void> {
    checkSurplus(surplus, "writeFile(path, data, { mode, flag })");
    const bytes = toBytes(data);
    checkOptions("writeFile", options);
    const { mode = edits.FILE_MODE, flag = "w" } = options ?? {};
    const bits = edits.permissionBits(mode);
    return call(this.#backend, (context) =>
      writeWholeFile(context, path, bytes, { mode: bits, exclusive: flag === "wx" }),
    );
  }

  async appendFile(path: string, data: string | Uint8Array, encoding?: "utf8", ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "appendFile(path, data, encoding)");
    checkOptions("appendFile", encoding);
    const bytes = toBytes(data);
    return call(this.#backend, (context) => appendToFile(context, path, bytes));
  }

  /** Reads the file as it is at this call. `end` is inclusive. */
  readStream(path: string, range?: ByteRange, ...surplus: undefined[]): ReadableStream<Uint8Array> {
    return readStream(this.#backend, path, range ?? {}, surplus);
  }

  /** Any size. The file appears whole or not at all. */
  async writeStream(path: string, source: AsyncIterable<Uint8Array>, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "writeStream(path, source)");
    return call(this.#backend, (context) => {
      check<unknown>(SOURCE, source, "the source");
      return stage(context, { call: "open", path }, async (staging, apply) => {
        edits.openForWriting(context.view.namespace.tree, path);
        const { extents } = await staging.upload(source);
        await apply((editor) => edits.writeFile(editor, path, () => extents, edits.FILE_MODE, false));
      });
    });
  }

  async stat(path: string, ...surplus: undefined[]): Promise<Stat> {
    checkSurplus(surplus, "stat(path)");
    return this.#read((tree) => toStat(find(tree, path, "follow", "stat").inode));
  }

  async lstat(path: string, ...surplus: undefined[]): Promise<Stat> {
    checkSurplus(surplus, "lstat(path)");
    return this.#read((tree) => toStat(find(tree, path, "keep", "lstat").inode));
  }

  /** Follows symlinks. It rejects, and never says `false`, when the store cannot be asked. */
  async exists(path: string, ...surplus: undefined[]): Promise<boolean> {
    checkSurplus(surplus, "exists(path)");
    return this.#read((tree) => typeof tryFind(tree, path, "follow") !== "string");
  }

  /** Sorted. */
  readdir(path: string, options?: { withFileTypes?: false }): Promise<string[]>;
  readdir(path: string, options: { withFileTypes: true }): Promise<{ name: string; type: Stat["type"] }[]>;
  async readdir(path: string, options?: { withFileTypes?: boolean }, ...surplus: undefined[]): Promise<unknown[]> {
    checkSurplus(surplus, "readdir(path, { withFileTypes })");
    checkOptions("readdir", options);
    return call(this.#backend, async (context) => {
      return (await listFolder(context, path)).map(({ name, type }) =>
        options?.withFileTypes ? { name, type } : name,
      );
    });
  }

  async mkdir(path: string, options?: { recursive?: boolean; mode?: number }, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "mkdir(path, { recursive, mode })");
    checkOptions("mkdir", options);
    const mode = edits.permissionBits(options?.mode ?? edits.FOLDER_MODE);
    const make = options?.recursive ? edits.mkdirRecursive : edits.mkdir;
    return this.#write("mkdir", path, (editor) => make(editor, path, mode));
  }

  async rm(path: string, options?: { recursive?: boolean; force?: boolean }, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "rm(path, { recursive, force })");
    checkOptions("rm", options);
    return this.#write("rm", path, (editor) => edits.rm(editor, path, options ?? {}));
  }

  async rename(from: string, to: string, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "rename(from, to)");
    return this.#write("rename", from, (editor) => edits.rename(editor, from, to));
  }

  /** Metadata only: no data moves. Symlinks are copied as they are. */
  async cp(from: string, to: string, options?: { recursive?: boolean }, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "cp(from, to, { recursive })");
    checkOptions("cp", options);
    return this.#write("cp", to, (editor) => edits.cp(editor, from, to, options?.recursive ?? false));
  }

  async symlink(target: string, path: string, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "symlink(target, path)");
    return this.#write("symlink", path, (editor) => edits.symlink(editor, target, path));
  }

  async readlink(path: string, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "readlink(path)");
    return this.#read((tree) => {
      const { inode } = find(tree, path, "keep", "readlink");
      if (inode.type !== "symlink") throw pathError("EINVAL", "readlink", path);
      return inode.target;
    });
  }

  async realpath(path: string, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "realpath(path)");
    return this.#read((tree) => find(tree, path, "follow", "realpath").path);
  }

  async link(existing: string, path: string, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "link(existing, path)");
    return this.#write("link", path, (editor) => edits.link(editor, existing, path));
  }

  async chmod(path: string, mode: number, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "chmod(path, mode)");
    const bits = edits.permissionBits(mode);
    return this.#write("chmod", path, (editor) => edits.chmod(editor, path, bits));
  }

  /** Access times are not kept. */
  async utimes(path: string, atime: Date, mtime: Date, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "utimes(path, atime, mtime)");
    edits.milliseconds(atime);
    const time = edits.milliseconds(mtime);
    return this.#write("utime", path, (editor) => edits.utimes(editor, path, time));
  }

  /**
   * Calls on `fs` resolve at once; the batch resolves when all of them are durable, as one commit.
   * It is not a rollback: if `work` throws, what it wrote before is committed.
   */
  async batch<T>(
    work: (fs: S3CachedFs) => Promise<T>,
    options?: { label?: string; tags?: Tags },
    ...surplus: undefined[]
  ): Promise<T> {
    checkSurplus(surplus, "batch(work, { label, tags })");
    check<unknown>(aFunction, work, "the batch's work");
    checkOptions("batch", options);
    const { backend, end } = await openBatch(this.#backend, { text: options?.label, tags: options?.tags });
    try {
      return await work(new S3CachedFs(backend));
    } finally {
      await end();
    }
  }

  /** Catches up with the store now. A running batch keeps its revision. */
  async refresh(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "refresh()");
    return call(this.#backend, (context) => (context.batch ? context.read(() => {}) : context.log.catchUp()));
  }

  /** The last durable commit that this mount has seen, or 0 before the first. */
  get revision(): number {
    return this.#backend.summary().revision;
  }

  stats(...surplus: undefined[]): Stats {
    checkSurplus(surplus, "stats()");
    return this.#backend.summary().stats;
  }

  /** Newest first. */
  async history(options?: HistoryOptions, ...surplus: undefined[]): Promise<Commit[]> {
    checkSurplus(surplus, "history({ limit, before, path, tags })");
    checkOptions("history", options);
    return call(this.#backend, (context) => history(context, options ?? {}));
  }

  /** Sorted by path. `to` defaults to what the mount shows. */
  async diff(from: Range, to?: Revision, options?: Scope, ...surplus: undefined[]): Promise<Change[]> {
    checkSurplus(surplus, "diff(from, to, { path, exclude })");
    checkRange(from, to);
    checkScope("diff", options);
    return call(this.#backend, (context) => diff(context, from, to, options ?? {}));
  }

  /** In git's format, named from `path` (default /workspace). It leaves out .git, and what git ignores unless `ignored`. */
  async patch(from: Range, to?: Revision, options?: PatchOptions, ...surplus: undefined[]): Promise<string> {
    checkSurplus(surplus, "patch(from, to, { path, exclude, ignored })");
    checkRange(from, to);
    checkScope("patch", options);
    return call(this.#backend, async (context) =>
      (await import("./history/patch/patch.ts")).patch(context, from, to, options ?? {}),
    );
  }

  /** Each commit after `after`, in order and once, whoever wrote it. `ESTALE` if some have been collected. */
  watch(options?: WatchOptions, ...surplus: undefined[]): AsyncIterable<Commit & { changes: Change[] }> {
    checkSurplus(surplus, "watch({ path, exclude, after, signal })");
    checkScope("watch", options);
    return watch(this.#backend, options ?? {});
  }

  /** Brings back the whole tree or a part of it, as a new commit. */
  async restore(revision: Revision, options?: Scope, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "restore(revision, { path, exclude })");
    checkScope("restore", options);
    return call(this.#backend, (context) => restore(context, this.#backend.closeHooks, revision, options ?? {}));
  }

  /** Takes back what those commits changed, as a new commit, and keeps what came later. */
  async revert(
    commits: number | { tags: Tags },
    options?: MergeOptions & Scope,
    ...surplus: undefined[]
  ): Promise<MergeResult> {
    checkSurplus(surplus, "revert(commits, { dryRun, onConflict, path, exclude })");
    checkCommits(commits);
    checkScope("revert", options);
    return call(this.#backend, (context) => revert(context, this.#backend.closeHooks, commits, options ?? {}));
  }

  /** Brings in, as one commit, what a fork of this workspace or its parent has changed since the two last met. */
  async merge(other: S3CachedFs, options?: MergeOptions & Scope, ...surplus: undefined[]): Promise<MergeResult> {
    checkSurplus(surplus, "merge(other, { dryRun, onConflict, path, exclude })");
    checkScope("merge", options);
    return call(this.#backend, (context) => mergeRelative(context, this.#backend.closeHooks, other, options ?? {}));
  }

  /** Names the last durable revision, which then outlives the history's retention. */
  async snapshot(name: string, ...surplus: undefined[]): Promise<Snapshot> {
    checkSurplus(surplus, "snapshot(name)");
    checkSnapshotName(name);
    const take = ({ maintenance }: Tenure) => maintenance.snapshot(name);
    return toSnapshot(await this.#maintenance("snapshot", take, "save first"));
  }

  /** Oldest first. */
  async snapshots(...surplus: undefined[]): Promise<Snapshot[]> {
    checkSurplus(surplus, "snapshots()");
    return call(this.#backend, (context) => context.read(() => context.log.present.snapshots().map(toSnapshot)));
  }

  /** Forks of it keep their data. */
  async deleteSnapshot(name: string, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "deleteSnapshot(name)");
    return this.#maintenance("deleteSnapshot", ({ maintenance }) => maintenance.deleteSnapshot(name));
  }

  /** Drops history older than `keepMs`, and deletes what nothing needs. With 0, deleted data is erased. */
  async gc(options?: { keepMs?: number }, ...surplus: undefined[]): Promise<Collected> {
    checkSurplus(surplus, "gc({ keepMs })");
    checkOptions("gc", options);
    return withCheckouts(this.#backend, options?.keepMs, (context) =>
      this.#maintain(context, "gc", ({ maintenance }) => maintenance.collect(options?.keepMs)),
    );
  }

  /** Reads the store, not the cache. */
  async check(...surplus: undefined[]): Promise<{ problems: string[] }> {
    checkSurplus(surplus, "check()");
    return call(this.#backend, async ({ log }) => {
      log.throwIfGone();
      const known = log.present.clone();
      try {
        const { problems, damaged } = await checkStore(log.store, known);
        log.noteDamage(damaged);
        return { problems };
      } finally {
        known.release();
      }
    });
  }

  async importFrom(source: Place, options?: ImportOptions, ...surplus: undefined[]): Promise<TransferResult> {
    checkSurplus(surplus, "importFrom(source, options)");
    return call(this.#backend, (context) => importFrom(transferAccess(this.#backend, context), source, options));
  }

  async exportTo(target: Place, options?: ExportOptions, ...surplus: undefined[]): Promise<TransferResult> {
    checkSurplus(surplus, "exportTo(target, options)");
    return call(this.#backend, (context) => exportTo(transferAccess(this.#backend, context), target, options));
  }

  /** Waits for this handle's running calls. The last handle takes a final checkpoint and releases the lease. */
  async close(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "close()");
    return this.#backend.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #read<T>(use: (tree: Tree) => T): Promise<T> {
    return call(this.#backend, (context) => context.read((view) => use(view.namespace.tree)));
  }

  #write(name: string, path: string, plan: Plan): Promise<void> {
    return call(this.#backend, (context) => context.write(name, path, plan));
  }

  #maintenance<T>(name: string, work: (tenure: Tenure) => Promise<T>, background?: "save first"): Promise<T> {
    return call(this.#backend, (context) => this.#maintain(context, name, work, background));
  }

  async #maintain<T>(
    context: CallContext,
    name: string,
    work: (tenure: Tenure) => Promise<T>,
    background?: "save first",
  ): Promise<T> {
    if (context.batch)
      throw new FsError("EINVAL", `${name} cannot run inside a batch, whose writes are not durable yet`);
    const { closeHooks } = this.#backend;
    if (background && closeHooks.maySave) await closeHooks.saveBackground();
    return context.withTenure(name, "/", (tenure) => work(tenure).finally(context.log.keepLease()));
  }
}
