import type { LimitFunction } from "p-limit";
import { logCaught, logging } from "../../debug.ts";
import type { FsError } from "../../errors.ts";
import { InFlightCalls } from "../../in-flight-calls.ts";
import type { BackgroundFailures } from "../../storage/log/background-failures.ts";
import { checkRelated } from "../../storage/log/fork.ts";
import type { StoredPolicy } from "../../storage/log/format/policy.ts";
import { closedError, Log } from "../../storage/log/log.ts";
import { NamedPolicy } from "../../storage/log/named-policy.ts";
import { traced } from "../../telemetry.ts";
import type { Stats } from "../types.ts";
import { CloseHooks } from "./close-hooks.ts";
import type { OnError } from "./failure-reporter.ts";
import type { ManagerResources } from "./manager-resources.ts";
import { DEFAULT_SETTINGS, type MountRequest, type Settings } from "./mount-config.ts";

/**
 * closed → opening (`#open`, at a call) → open, or closed again if that fails.
 * open → closing (`#close`, when it is idle, released or ended) → closed.
 */
type State =
  | { name: "closed" }
  | { name: "opening"; done: Promise<unknown> }
  | { name: "open"; log: Log }
  | { name: "closing"; done: Promise<unknown>; log: Log };

/** The least time after which an idle close that has failed is tried again. */
const IDLE_RETRY_MS = 5000;

/** What a mount needs of its manager. */
interface MountHost {
  resources: ManagerResources;
  /** Settles when the running `destroy` of this workspace has ended, if there is one. */
  destroying(): Promise<unknown> | undefined;
  onOpening(): void;
  onClosed(): void;
}

/** The life of one mount, which all its handles share: opened by a call, closed when idle, and at last ended. */
export class SharedMount {
  readonly place: string;
  readonly closeHooks: CloseHooks;
  /** The host's folders that hold this or other workspaces' data. */
  readonly privateFolders: string[];
  /** Comes before the manager's. Adapters share a manager, and the last one to name a handler sets it. */
  onError: OnError | undefined;
  readonly #host: MountHost;
  readonly #calls = new InFlightCalls();
  readonly #named = new NamedPolicy();
  readonly #requests: Stats["requests"] = { get: 0, put: 0, list: 0, delete: 0 };
  #handles = 0;
  /** The adapters that have used it. */
  #owners: WeakSet<object> | undefined;
  #settings: Settings;
  #state: State = { name: "closed" };
  #ending: { done: Promise<void>; mayReopen: boolean } | undefined;
  /** Running calls and open streams. */
  #users = 0;
  #cancelIdle: (() => void) | undefined;
  /** While an idle close waits for what must be saved first. */
  #idling: { isCancelled: boolean } | undefined;
  /** The replica's figures when it was last closed. */
  #last = { revision: 0, files: 0, bytes: 0, cache: { bytes: 0, hits: 0, misses: 0 } };
  #background: BackgroundFailures | undefined;
  /** The id of the workspace that it has opened. A prefix can be taken again, and a reopened mount must show the same. */
  #workspace: string | undefined;
  #lastPolicy: StoredPolicy = {};

  constructor(request: MountRequest, host: MountHost) {
    this.#host = host;
    this.place = request.place;
    const { cacheRoot, checkoutRoot } = host.resources;
    this.closeHooks = new CloseHooks(checkoutRoot);
    this.privateFolders = [checkoutRoot.path, cacheRoot, request.store.directory ?? []].flat();
    this.#settings = { ...DEFAULT_SETTINGS, readonly: request.readonly, at: request.at };
  }

  /** Defined once it takes no more calls, and resolves when it has been closed. */
  get ended(): Promise<void> | undefined {
    return this.#ending?.done;
  }

  get isOwned(): boolean {
    return this.#owners !== undefined;
  }

  /** That of the log that was opened last. A mount has had one before any handle exists. */
  get background(): BackgroundFailures {
    return this.#background as BackgroundFailures;
  }

  get log(): Log | undefined {
    return this.#state.name === "open" ? this.#state.log : undefined;
  }

  /** As it was last seen, if the mount is not open. */
  get policy(): StoredPolicy {
    return "log" in this.#state ? this.#state.log.policy : this.#lastPolicy;
  }

  /** How long a close waits for running calls. An adapter's are commands, which have deadlines of their own. */
  get drainTimeout(): Parameters<InFlightCalls["drain"]>[0] {
    return this.isOwned ? undefined : { runtime: this.#host.resources.runtime, ms: this.#settings.storeTimeoutMs };
  }

  addOwner(owner: object): void {
    this.#owners ??= new WeakSet();
    this.#owners.add(owner);
  }

  isOwnedBy(owner: object): boolean {
    return this.#owners?.has(owner) ?? false;
  }

  /**
   * Opens the mount for one more handle, which must `leave` it. What the request names is set for the whole mount, unless
   * the call is refused. What it omits stays.
   */
  async join(request: MountRequest): Promise<void> {
    this.#handles++;
    const leave = this.use();
    const wasOpen = this.#state.name === "open" || this.#state.name === "opening";
    let takeBack = wasOpen ? undefined : this.#named.add(request.policy);
    try {
      const log = await this.open(request, request.settings);
      // Its handle gets the latest view, as that of a log which has just been opened is.
      if (wasOpen && !log.showsPast) await log.read("latest", () => {});
      checkRelated(log.store, log.present, request.settings.from);
      takeBack ??= this.#named.add(request.policy);
      if (!request.lazy) await log.claim();
      await log.storePolicy();
    } catch (error) {
      takeBack?.();
      leave();
      await this.leave().catch(logCaught);
      throw error;
    }
    this.#settings = { ...this.#settings, ...request.settings };
    leave();
  }

  /** Whether an `at` mount shows what its revision or snapshot's name stands for by now. Either can be taken again. */
  async showsWhatIsNamed(request: MountRequest): Promise<boolean> {
    const { log } = this;
    if (!log) return this.#state.name === "opening";
    try {
      await log.catchUp();
      const { present, view } = log;
      const revision = typeof request.at === "string" ? present.snapshot(request.at)?.revision : request.at;
      return present.head.workspace === view.head.workspace && revision === view.position.revision;
    } catch (error) {
      logCaught(error);
      // A mount of its own meets the same failure, unless it was this one's close.
      return false;
    }
  }

  /** The last handle to leave ends the mount, unless an adapter has it. */
  async leave(): Promise<void> {
    if (--this.#handles === 0 && !this.isOwned) await this.end(closedError);
  }

  /**
   * Keeps the mount from going idle until the returned function is called. A close does not wait for a `stream`, nor for
   * a hook's `hold`. That is no call, so a hook may have one while it prepares an idle close.
   */
  use(kind?: "stream" | "hold"): () => void {
    this.#calls.throwIfShut();
    const leave = kind ? undefined : this.#calls.enter();
    if (this.#idling && kind !== "hold") this.#idling.isCancelled = true;
    this.#users++;
    this.#cancelIdle?.();
    return () => {
      leave?.();
      if (--this.#users === 0) this.#closeWhenIdle();
    };
  }

  /** The open log. `named` applies to the opening that this call causes. The caller is using the mount. */
  open(request: MountRequest, named?: Partial<Settings>): Log | Promise<Log> {
    const state = this.#state;
    if (state.name === "open") return state.log;
    const again = (): Log | Promise<Log> => this.open(request, named);
    if (state.name === "opening") return state.done.then(again);
    const barrier = state.name === "closing" ? state.done : this.#host.destroying();
    if (barrier) return barrier.then(again, logging(again));
    if (!this.#ending?.mayReopen) this.#calls.throwIfShut();
    this.#host.onOpening();
    const attributes = () => ({ "s3cfs.prefix": request.prefix, "s3cfs.readonly": request.readonly });
    const first = { ...this.#settings, ...named };
    const done = traced("mount", attributes, () => this.#open(request, first));
    this.#state = { name: "opening", done };
    return done;
  }

  /** Waits for the running calls, and closes the mount unless others have begun since. The next call reopens it. */
  async release(closeQueue?: LimitFunction): Promise<void> {
    await this.#calls.drain(this.drainTimeout);
    if (this.#calls.isEmpty) await this.#close(closeQueue);
  }

  /** Closes it for a `destroy`. The calls of one that is not open are waiting for that, and cannot be waited for. */
  async suspend(): Promise<void> {
    while (this.#state.name === "opening") await this.#state.done.catch(logCaught);
    if (this.log) await this.#calls.drain(this.drainTimeout);
    await this.#close();
  }

  /** Gives every later call `refusal`, and closes for good. Only the first call reports a failure. */
  end(refusal: () => FsError, running?: "drain", closeQueue?: LimitFunction): Promise<void> {
    if (this.#ending) return this.#ending.done;
    this.#calls.shut(refusal);
    // Calls that wait for a destroy cannot be waited for by it.
    const drains = running === "drain" && (this.log !== undefined || !this.#host.destroying());
    const ending = { mayReopen: drains, done: Promise.resolve() };
    const closed = (drains ? this.#calls.drain(this.drainTimeout) : Promise.resolve()).then(() => {
      ending.mayReopen = false;
      return this.#close(closeQueue);
    });
    ending.done = closed.catch(logCaught);
    this.#ending = ending;
    return closed;
  }

  summary(): { revision: number; stats: Stats } {
    const { revision, files, bytes, cache } = this.#figures();
    return { revision, stats: { files, bytes, requests: { ...this.#requests }, cache: { ...cache } } };
  }

  #figures(): { revision: number; files: number; bytes: number; cache: Stats["cache"] } {
    // A catch-up or a commit that is under way still moves the revision of a log that is closing.
    if (this.#state.name === "closing") return { ...this.#last, ...sizeOf(this.#state.log) };
    const { log } = this;
    if (!log) return this.#last;
    const [now, before] = [log.store.cache, this.#last.cache];
    const cache = { bytes: now.bytes, hits: before.hits + now.hits, misses: before.misses + now.misses };
    return { ...sizeOf(log), cache };
  }

  async #open(request: MountRequest, first: Settings): Promise<Log> {
    let isOpen = false;
    try {
      const settings = (): Settings => (isOpen ? this.#settings : first);
      const kept = { requests: this.#requests, named: this.#named, ownHandler: () => this.onError };
      const connection = await this.#host.resources.connect(request, settings, kept);
      this.#background = connection.store.background;
      const log = await Log.open(connection, request.lazy, this.#workspace);
      this.#workspace = log.view.head.workspace;
      this.#settings = { ...first, at: log.showsPast ? log.view.position.revision : undefined };
      isOpen = true;
      this.#state = { name: "open", log };
      return log;
    } catch (error) {
      this.#onClosed();
      throw error;
    }
  }

  /** Given a `closeQueue`, it waits for its turn there, and takes no checkpoint. */
  async #close(closeQueue?: LimitFunction): Promise<void> {
    while (this.#state.name === "opening") await this.#state.done.catch(logCaught);
    const state = this.#state;
    if (state.name === "closing") await state.done;
    if (state.name !== "open") return;
    this.#cancelIdle?.();
    this.#last = this.#figures();
    const { log } = state;
    const closeLog = (): Promise<void> => (closeQueue ? closeQueue(() => log.close(true)) : log.close());
    const done = (this.closeHooks.close()?.finally(closeLog) ?? closeLog()).finally(() => this.#onClosed());
    this.#state = { name: "closing", done, log };
    await done;
  }

  #closeWhenIdle(leastMs = 0): void {
    const { idleMs = Infinity } = this.#settings;
    if (idleMs === Infinity || !this.log) return;
    const close = (): void => void this.#closeIdle().catch((error) => this.background.failed("close", error));
    this.#cancelIdle?.();
    this.#cancelIdle = this.#host.resources.runtime.after(Math.max(idleMs, leastMs), close, { background: true });
  }

  /** Machine rule 5: it stays open until all is saved and confirmed, or known to be lost. */
  async #closeIdle(): Promise<void> {
    const { log } = this;
    if (!log || this.#idling) return;
    const idling = { isCancelled: false };
    this.#idling = idling;
    let hasFailed = false;
    try {
      if (this.closeHooks.have("prepareIdleClose")) await this.closeHooks.prepareIdleClose();
      const settled = log.settle();
      if (settled) await settled;
    } catch (error) {
      hasFailed = true;
      log.store.background.failed("close", error);
    }
    this.#idling = undefined;
    if (log.loss !== log.toldLoss) log.store.background.failed("close", log.loss);
    log.toldLoss = log.loss;
    if (this.#users > 0) return;
    if (hasFailed || idling.isCancelled || this.log !== log) this.#closeWhenIdle(hasFailed ? IDLE_RETRY_MS : 0);
    else await this.#close();
  }

  #onClosed(): void {
    this.#last = this.#figures();
    this.#lastPolicy = this.policy;
    this.#state = { name: "closed" };
    this.#host.onClosed();
  }
}

function sizeOf({ view }: Log): { revision: number; files: number; bytes: number } {
  const { files, bytes } = view.namespace.tree.totals;
  return { revision: view.position.revision, files, bytes };
}
