import { FsError } from "../errors.ts";
import type { BackgroundFailures } from "../storage/log/background-failures.ts";
import { listForks } from "../storage/log/fork.ts";
import type { Head } from "../storage/log/format/head.ts";
import type { StoredPolicy } from "../storage/log/format/policy.ts";
import type { Tags } from "../storage/log/format/record.ts";
import type { Attributes } from "../telemetry.ts";
import { commandLabel } from "./arguments.ts";
import { ancestor } from "./history/ancestors.ts";
import { isForkOf } from "./history/merge/relatives.ts";
import type { Patch, PatchRequest } from "./history/patch/patch.ts";
import type { Review } from "./history/review/review.ts";
import { readRange, readUpTo } from "./io/bounded-reads.ts";
import { type Listing, listAhead, peekAhead, treeVersion } from "./io/read-ahead.ts";
import { type SearchAccess, searchAccess } from "./io/search.ts";
import { SharedFolder } from "./io/shared-folder.ts";
import { allPaths, appendPaced, lookup, primePaths, replaceIf, rmdir, writeFileWithParents } from "./io/shell-files.ts";
import { backendKey, call, type HandleBackend, isHandle } from "./mount/backend.ts";
import { type OpenBatch, openBatch } from "./mount/batch.ts";
import type { CloseHooks } from "./mount/close-hooks.ts";
import type { Policy } from "./mount/mount-config.ts";
import { type OpenMount, storedAt, withMount } from "./mount/open-mount.ts";
import { type Status, workspaceStatus } from "./mount/status.ts";
import { S3CachedFs } from "./s3-cached-fs.ts";
import type { TransferAccess } from "./transfer/access.ts";
import { copyWorkspace } from "./transfer/copy-workspace.ts";
import { transferAccess } from "./transfer/open-access.ts";
import type { TransferOptions } from "./transfer/types.ts";
import type { Revision } from "./types.ts";

export interface OpenCommand extends Pick<OpenBatch, "end"> {
  /** The command's own handle: a batch, whose writes resolve at once. */
  readonly fs: S3CachedFs;
}

export function checkFilesystem(filesystem: unknown): void {
  if (isHandle(filesystem)) return;
  const cure = "pass the result of `await manager.mount(...)`";
  throw new FsError("EINVAL", "filesystem must be an S3CachedFs", { cure });
}

export function workspaceOf(fs: S3CachedFs): Workspace {
  return new Workspace(fs[backendKey]());
}

/** All that the layers above may ask of a handle besides its public methods. Nothing else reaches behind one. */
export class Workspace {
  readonly #backend: HandleBackend;

  constructor(backend: HandleBackend) {
    this.#backend = backend;
  }

  /** The same object for all handles that share files. */
  get mount(): object {
    return this.#backend.mount;
  }

  get policy(): Policy {
    return this.#backend.policy();
  }

  /** Takes the failures that no call can report. */
  get background(): BackgroundFailures {
    return this.#backend.background();
  }

  get closeHooks(): CloseHooks {
    return this.#backend.closeHooks;
  }

  /** Reads the log, unless a live lease shows that nothing can be new. */
  catchUp(): Promise<void> {
    return call(this.#backend, (context) => context.read(() => {}, "latest"));
  }

  /** Machine rule 3: commits what processes have written, unless that is over the quota. Without any, it costs nothing. */
  async saveBackground(): Promise<void> {
    const { closeHooks } = this.#backend;
    if (closeHooks.maySave) await call(this.#backend, () => closeHooks.saveBackground("go on"));
  }

  // Commands

  /** Catches up and opens a batch, labelled with the command's text where `history.commands` allows. */
  async openCommand(text: string, tags?: Tags): Promise<OpenCommand> {
    const batch = await openBatch(this.#backend, { text: commandLabel(text), tags, isCommand: true });
    return { fs: new S3CachedFs(batch.backend), end: batch.end };
  }

  /** For a command's span, which has its text where history does. */
  commandAttributes(text: string): Attributes {
    return {
      "s3cfs.prefix": this.#backend.prefix,
      "s3cfs.readonly": this.policy.readonly,
      "s3cfs.command.text": this.policy.keepCommands ? commandLabel(text) : undefined,
    };
  }

  // File calls that node:fs has no name for

  /** All of it, or nothing. */
  writeWithParents(path: string, data: Uint8Array): Promise<void> {
    return writeFileWithParents(this.#backend, path, data);
  }

  /** Writes over a file only if it holds `expected` at that very moment. */
  replaceIf(path: string, expected: Uint8Array, data: Uint8Array, refusal: () => Error): Promise<void> {
    return replaceIf(this.#backend, path, expected, data, refusal);
  }

  /** `appendFile`, which lets the event loop turn while it takes in a large one. */
  appendPaced(path: string, data: Uint8Array): Promise<void> {
    return appendPaced(this.#backend, path, data);
  }

  rmdir(path: string): Promise<void> {
    return rmdir(this.#backend, path);
  }

  /** Asks without the cost of an error where the path is absent. */
  lookup(path: string): ReturnType<typeof lookup> {
    return lookup(this.#backend, path);
  }

  /** `end` is exclusive. */
  readRange(path: string, start: number, end: number): Promise<Uint8Array> {
    return readRange(this.#backend, path, start, end);
  }

  /** Refuses a larger file before it fetches any of it. */
  readUpTo(path: string, maxBytes: number, refusal: () => Error): Promise<Uint8Array> {
    return readUpTo(this.#backend, path, maxBytes, refusal);
  }

  sharedFolder(path: string): SharedFolder {
    return new SharedFolder(this.#backend, path);
  }

  // Answers from memory, which cost no request

  allPaths(): string[] {
    return allPaths(this.#backend);
  }

  /** Loads the namespace into the caches in memory, as far as they reach. */
  primePaths(): void {
    primePaths(this.#backend);
  }

  /** What is stored at or directly under `paths`. */
  storedAt(paths: string[]): string[] {
    return storedAt(this.#backend, paths);
  }

  /** Stays the same for as long as the tree does. `edits` rises by one with each call that writes. */
  treeVersion(): ReturnType<typeof treeVersion> {
    return treeVersion(this.#backend);
  }

  /** `top` and, if `deep`, folders under it, up to `budget` entries. With `deep`, `top` itself may exceed it. */
  listAhead(top: string, budget: number, deep: boolean): Promise<Listing[]> {
    return listAhead(this.#backend, top, budget, deep);
  }

  /** The inodes of these entries of `folder`, and the borrowed bytes of those that are in memory, up to `maxBytes` in all. */
  peekAhead(folder: string, names: string[], maxBytes: number): ReturnType<typeof peekAhead> {
    return peekAhead(this.#backend, folder, names, maxBytes);
  }

  // Work on many files

  get search(): SearchAccess {
    return searchAccess(this.#backend);
  }

  get transfer(): TransferAccess {
    return transferAccess(this.#backend);
  }

  /** Copies another workspace's whole tree into this new one, as one commit. */
  copyTreeFrom(source: S3CachedFs, label: string, options: TransferOptions): Promise<void> {
    return copyWorkspace(workspaceOf(source).transfer, this.transfer, label, options);
  }

  /** For checkouts. The mount stays open while `work` runs. */
  withMount<T>(work: (mount: OpenMount) => T | Promise<T>): Promise<T> {
    return withMount(this.#backend, work);
  }

  // The log

  /** Reads the store. */
  status(): Promise<Status> {
    return workspaceStatus(this.#backend);
  }

  /** What the workspace remembers, and what this mount has named beyond that. */
  storedPolicy(): Promise<StoredPolicy> {
    return call(this.#backend, (context) => context.read(() => context.log.policy));
  }

  /** Whether opening the mount created the workspace. */
  isNew(): Promise<boolean> {
    return call(this.#backend, ({ log }) => log.hasCreated);
  }

  /** What `patch` is made of, a file at a time. */
  patch(from: Revision, to: Revision, request: PatchRequest): Promise<Patch> {
    return call(this.#backend, async (context) =>
      (await import("./history/patch/patch.ts")).findPatch(context, from, to, request),
    );
  }

  /** For those who look at the workspace's past and its changes. */
  async review(): Promise<Review> {
    return new (await import("./history/review/review.ts")).Review(this.#backend);
  }

  /** The prefixes of its forks, sorted, and of the workspace that it was forked from. Reads the store. */
  relatives(): Promise<{ forks: string[]; parent?: string }> {
    return call(this.#backend, async ({ log }) => ({
      forks: (await listForks(log.store)).prefixes,
      parent: log.present.head.fork?.ancestors.at(-1)?.prefix,
    }));
  }

  /** Whether one is a fork of the other. */
  async isRelativeOf(other: S3CachedFs): Promise<boolean> {
    const headOf = (backend: HandleBackend): Promise<Head> => call(backend, ({ log }) => log.present.head);
    const [ours, theirs] = [await headOf(this.#backend), await headOf(other[backendKey]())];
    return isForkOf(ours, theirs) || isForkOf(theirs, ours);
  }

  /** The number of the revision that lies `steps` commits before `start`. Reads nothing from the store. */
  ancestor(start: Revision, steps: number): Promise<number> {
    return ancestor(this.#backend, start, steps);
  }
}
