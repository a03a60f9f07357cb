import { randomUUID } from "node:crypto";
import pLimit, { type LimitFunction } from "p-limit";
import { logCaught } from "../../debug.ts";
import { FsError, WorkspaceGone } from "../../errors.ts";
import { allClosed, InFlightCalls } from "../../in-flight-calls.ts";
import { checkSurplus } from "../../options.ts";
import type { CopyOptions, CopyResult } from "../../storage/log/copy/types.ts";
import type { PruneOptions } from "../../storage/log/fleet/prune.ts";
import type { ListedWorkspace } from "../../storage/log/fleet/survey.ts";
import { closedError } from "../../storage/log/log.ts";
import { destroy } from "../../storage/log/maintenance/destroy.ts";
import { S3CachedFs } from "../s3-cached-fs.ts";
import type { ManagerConfig, MountConfig } from "../types.ts";
import type { OnError } from "./failure-reporter.ts";
import { copyBetween, listAt, pruneAt } from "./fleet.ts";
import { openHandle } from "./handle.ts";
import { ManagerResources } from "./manager-resources.ts";
import { type MountRequest, settingsOf } from "./mount-config.ts";
import { SharedMount } from "./shared-mount.ts";

const MOST_CLOSES_WITH_CHECKPOINT = 32;
const CLOSES_AT_ONCE = 128;

/** Other servers are waiting for the leases, so many mounts that close together leave their checkpoints to the next. */
function closeQueueFor(mounts: number): LimitFunction | undefined {
  return mounts > MOST_CLOSES_WITH_CHECKPOINT ? pLimit(CLOSES_AT_ONCE) : undefined;
}

/** A `destroy` goes on whatever becomes of a close. It may yet be refused, so what that has dropped must be told. */
function reporting(mount: SharedMount, closing: Promise<void>): Promise<void> {
  return closing.catch((error) => mount.background.failed("close", error));
}

/** Opens workspaces. Its mounts share a bounded cache; two managers share nothing in memory. */
export class S3CachedFsManager {
  readonly #resources: ManagerResources;
  readonly #calls = new InFlightCalls();
  /** A closed mount is remembered only while somebody has a handle that could reopen it. */
  readonly #mounts = new Map<string, WeakRef<SharedMount>>();
  readonly #forget = new FinalizationRegistry<string>((identity) => {
    if (!this.#mounts.get(identity)?.deref()) this.#mounts.delete(identity);
  });
  readonly #open = new Set<SharedMount>();
  /** By place. */
  readonly #destroying = new Map<string, Promise<void>>();
  /** Whether a call has named `idleMs`. Such a manager holds no memory or file while none of its mounts is open. */
  #idles = false;

  constructor(config: ManagerConfig = {}, ...surplus: undefined[]) {
    checkSurplus(surplus, "new S3CachedFsManager(config)");
    this.#resources = new ManagerResources(config);
  }

  /** Calls that name the same workspace in the same way share one mount, and each gets a handle of its own. */
  async mount(config: MountConfig, ...surplus: undefined[]): Promise<S3CachedFs> {
    checkSurplus(surplus, "mount(config)");
    return this.#calls.track(() => this.#mount(config));
  }

  /**
   * For adapters, which make a handle for each message and close none: the mount stays until it is idle or `owner` is
   * released. `admit` is called before each call on the handle, and may refuse it. `onError` replaces the manager's for this mount.
   * @internal
   */
  mountFor(owner: object, config: MountConfig, admit?: () => void, onError?: OnError): Promise<S3CachedFs> {
    return this.#calls.track(() => this.#mount(config, owner, admit, onError));
  }

  /**
   * Waits for the running calls of the mounts that `owner` has used, or of all, and closes them until their next call.
   * @internal
   */
  async release(owner?: object): Promise<void> {
    const mounts = [...this.#open].filter((mount) => !owner || mount.isOwnedBy(owner));
    const closeQueue = closeQueueFor(mounts.length);
    await allClosed(mounts.map((mount) => mount.release(closeQueue))).finally(() => this.#restIfUnused());
  }

  /** Removes the workspace for good, and closes this manager's mounts of it. Safe to repeat. */
  async destroy(config: MountConfig, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "destroy(config)");
    return this.#calls.track(() => this.#destroy(config));
  }

  /** The workspaces at and under `prefix`, without destroyed ones, in one pass over the keys. It mounts none. */
  async *list(place: MountConfig, ...surplus: undefined[]): AsyncIterable<ListedWorkspace> {
    checkSurplus(surplus, "list(place)");
    yield* listAt(this.#resources, place);
  }

  /** To an empty place in any store, with history and snapshots, or to an earlier copy that nobody has written. Safe to repeat. */
  async copy(from: MountConfig, to: MountConfig, options: CopyOptions = {}, ...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "copy(from, to, { signal, onProgress })");
    await this.copyAndTell(from, to, options);
  }

  /** @internal */
  copyAndTell(from: MountConfig, to: MountConfig, options: CopyOptions): Promise<CopyResult> {
    return this.#calls.track(() => copyBetween(this.#resources, from, to, options));
  }

  /**
   * For the CLI, which has no mounts of its own to close.
   * @internal
   */
  prune(place: MountConfig, options: PruneOptions): Promise<void> {
    return this.#calls.track(() => pruneAt(this.#resources, place, options));
  }

  /** Closes every mount, also those that are still opening. Safe to repeat. */
  async close(...surplus: undefined[]): Promise<void> {
    checkSurplus(surplus, "close()");
    await this.#calls.drain();
    await this.#endMounts(closeQueueFor(this.#open.size));
  }

  /**
   * `close`, for a process that is about to be killed: it only releases the leases.
   * @internal
   */
  async closeWithoutCheckpoints(): Promise<void> {
    await this.#calls.drain();
    await this.#endMounts(pLimit(CLOSES_AT_ONCE));
  }

  async #endMounts(closeQueue: LimitFunction | undefined): Promise<void> {
    await allClosed(this.#known().map((mount) => mount.end(closedError, "drain", closeQueue))).finally(() =>
      this.#resources.rest(),
    );
  }

  async #mount(config: MountConfig, owner?: object, admit?: () => void, onError?: OnError): Promise<S3CachedFs> {
    const request = await this.#request(config);
    const { identity, place } = request;
    let mount = this.#mounts.get(identity)?.deref();
    if (mount && request.at !== undefined && !(await mount.showsWhatIsNamed(request))) this.#setAside(identity, mount);
    for (;;) {
      mount = this.#mounts.get(identity)?.deref();
      if (this.#destroying.has(place)) await this.#destroying.get(place);
      else if (!mount?.ended) break;
      else await mount.ended.then(() => this.#mounts.get(identity)?.deref() === mount && this.#mounts.delete(identity));
    }
    mount ??= this.#add(request);
    if (owner) mount.addOwner(owner);
    if (onError) mount.onError = onError;
    try {
      return new S3CachedFs(await openHandle(mount, request, admit));
    } catch (error) {
      if (!(error instanceof WorkspaceGone)) throw error;
      logCaught(error);
      this.#setAside(identity, mount);
      return this.#mount(config, owner, admit, onError);
    }
  }

  /** The mount goes on for the handles that it has, under a key that no call will name. */
  #setAside(identity: string, mount: SharedMount): void {
    if (this.#mounts.get(identity)?.deref() === mount && this.#mounts.delete(identity))
      this.#remember(randomUUID(), mount);
  }

  #add(request: MountRequest): SharedMount {
    const { identity, place } = request;
    const mount: SharedMount = new SharedMount(request, {
      resources: this.#resources,
      destroying: () => this.#destroying.get(place),
      onOpening: () => this.#open.add(mount),
      onClosed: () => {
        this.#open.delete(mount);
        void this.#restIfUnused();
      },
    });
    this.#remember(identity, mount);
    return mount;
  }

  #remember(key: string, mount: SharedMount): void {
    this.#mounts.set(key, new WeakRef(mount));
    this.#forget.register(mount, key);
  }

  async #destroy(config: MountConfig): Promise<void> {
    const request = await this.#request(config);
    const { place, readonly } = request;
    if (readonly) throw new FsError("EROFS", "a read-only configuration cannot destroy a workspace");
    const own = (): SharedMount[] => this.#known().filter((mount) => mount.place === place);
    // Before new calls are held back, since an adapter's running command may be waiting for one.
    await Promise.all(own().map((mount) => mount.isOwned && reporting(mount, mount.release())));
    while (this.#destroying.has(place)) await this.#destroying.get(place);
    const done = Promise.withResolvers<void>();
    this.#destroying.set(place, done.promise);
    try {
      const settings = settingsOf(request);
      const connection = await this.#resources.connect(request, () => settings);
      // An adapter's handles end only if it succeeds, since a refusal must change nothing for its agent.
      const close = (mount: SharedMount): Promise<void> =>
        reporting(mount, mount.isOwned ? mount.suspend() : mount.end(closedError, "drain"));
      await destroy(connection, async () => void (await Promise.all(own().map(close)))).finally(connection.close);
      await Promise.all(
        own().map((mount) => mount.end(() => new FsError("EBADF", "the workspace has been destroyed"))),
      );
      await this.#resources.checkoutRoot.destroy(connection.store.scopePrefix);
    } finally {
      this.#destroying.delete(place);
      done.resolve();
      await this.#restIfUnused();
    }
  }

  async #request(config: MountConfig): Promise<MountRequest> {
    const request = await this.#resources.mountRequest(config);
    this.#idles ||= request.settings.idleMs !== undefined;
    return request;
  }

  #known(): SharedMount[] {
    return [...this.#mounts.values()].flatMap((mount) => mount.deref() ?? []);
  }

  async #restIfUnused(): Promise<void> {
    if (this.#idles && this.#open.size === 0 && this.#destroying.size === 0) await this.#resources.rest();
  }
}
