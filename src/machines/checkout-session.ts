import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import { upgradeHome } from "../host/released-home.ts";
import type { OpenMount } from "../workspace/index.ts";
import type { HeldCopies } from "./attach/held-copies.ts";
import { Checkout, type CheckoutEvents, type CheckoutSetup } from "./checkout/checkout.ts";
import { evict, keepReserve, withRoom } from "./checkout/eviction.ts";
import { claimHomeFor, type Home } from "./checkout/home.ts";
import { recordSize } from "./checkout/home-size.ts";
import { HostSite } from "./host-site.ts";
import { Journal } from "./journal/journal.ts";
import { type Inheritance, recover } from "./journal/recovery.ts";
import type { Layout } from "./layout.ts";
import type { RemoteRequest } from "./remote/site.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";
import type { Outcome, Preparation, Prepared, Site } from "./site.ts";
import { UnsavedMark } from "./unsaved-mark.ts";

export interface SessionEvents extends CheckoutEvents {
  /** The last process of a job has gone, or the whole sandbox. */
  onJobEnd(): void;
}

export interface Opened {
  session: CheckoutSession;
  inheritance: Inheritance;
  /** Its sandbox is an earlier server's, in which processes run on. */
  isAdopted: boolean;
}

/** One home while this process has it: the lock, the checkout and the sandbox on that. Its calls must not overlap. */
export class CheckoutSession {
  readonly home: Home;
  readonly site: Site;
  readonly journal: Journal;
  readonly mark: UnsavedMark;
  readonly #mount: OpenMount;
  readonly #layout: Layout;
  readonly #events: SessionEvents;
  #checkout!: Checkout;
  #unwatch: (() => void) | undefined;

  private constructor(home: Home, site: Site, mount: OpenMount, layout: Layout, events: SessionEvents) {
    this.home = home;
    this.site = site;
    this.journal = new Journal(home.path);
    this.mark = new UnsavedMark(home.path, site.boot, () => void site.publish?.());
    this.#mount = mount;
    this.#layout = layout;
    this.#events = events;
  }

  /**
   * On `home`, or else on a free one. It takes over the processes and the work that an earlier server left there.
   * Undefined if a remote machine is not to be had without a command.
   */
  static async open(
    mount: OpenMount,
    layout: Layout,
    events: SessionEvents,
    request: RemoteRequest,
    given?: Home,
  ): Promise<Opened | undefined> {
    const { checkoutRoot } = mount.closeHooks;
    const home = given ?? (await withRoom(checkoutRoot, () => claimHomeFor(mount, layout.variant)));
    let session: CheckoutSession | undefined;
    try {
      await upgradeHome(home.path);
      const site = layout.isRemote
        ? await (await import("./remote/site.ts")).RemoteSite.open(home, mount, layout, request, events.onJobEnd)
        : new HostSite(home.path, mount, layout, events.onJobEnd);
      if (!site) return void home.release();
      session = new CheckoutSession(home, site, mount, layout, events);
      return await session.#recover();
    } catch (error) {
      if (session) session.#checkout?.close();
      if (layout.isRemote) await session?.site.leave("detached", async () => {}).catch(logCaught);
      home.release();
      throw error;
    }
  }

  get checkout(): Checkout {
    return this.#checkout;
  }

  /** The running sandbox, if there is one. */
  get sandbox(): Sandbox | undefined {
    const { sandbox } = this.site;
    return sandbox?.alive ? sandbox : undefined;
  }

  /** No command has ever run on it. */
  get isUnused(): boolean {
    return this.site.isUnused && !this.#checkout.saved && !this.journal.exists;
  }

  /** Takes the checkout up again on what the mount shows now, as the next server would. Unsaved work stays so. */
  async reopenCheckout(): Promise<void> {
    const old = this.#checkout;
    const { hasUnsavedWork } = old;
    await old.save(true);
    this.#checkout = await Checkout.open(this.#checkoutSetup());
    old.close();
    if (hasUnsavedWork) this.#checkout.markDirty();
  }

  /** Whether no guest process exists. */
  async isEmpty(): Promise<boolean> {
    return (await this.site.sandbox?.isEmpty()) ?? true;
  }

  /** Gives a sandbox that shows the workspace. */
  async prepare(preparation: Preparation): Promise<Prepared> {
    const { checkoutRoot } = this.#mount.closeHooks;
    await keepReserve(checkoutRoot);
    // Its files take no room here, and its command must follow with no wait.
    if (this.#layout.isRemote) return this.site.prepare(this.#checkout, preparation);
    const prepared = await withRoom(checkoutRoot, () => this.site.prepare(this.#checkout, preparation));
    await keepReserve(checkoutRoot);
    return prepared;
  }

  undoAttachedWrites(copies: HeldCopies): Promise<string[]> {
    return this.site.undoAttachedWrites(copies);
  }

  async close(outcome: Outcome): Promise<void> {
    const { checkoutRoot } = this.#mount.closeHooks;
    const report = (error: unknown): void =>
      this.#mount.background.failed("checkout", diskFailure(error, checkoutRoot.path));
    try {
      this.#unwatch?.();
      await this.site.leave(outcome, async () => {
        if (outcome !== "removed" && this.home.isIntact())
          await this.#checkout.save(this.#checkout.hasUnsavedWork).catch(logging(report));
      });
      if (outcome === "removed" && this.home.isIntact()) checkoutRoot.moveToTrash(this.home.path);
      // This only spares the next process some work.
      if (outcome === "kept" && this.home.isIntact())
        await recordSize(checkoutRoot, this.home.path, this.#checkout.known).catch(logCaught);
    } finally {
      this.#checkout.close();
      this.home.release();
    }
    await evict(checkoutRoot).catch(logging(report));
  }

  async #recover(): Promise<Opened> {
    const mount = this.#mount;
    this.#checkout = await withRoom(mount.closeHooks.checkoutRoot, () => Checkout.open(this.#checkoutSetup()));
    const inheritance = await recover(this.journal, this.mark.read(), this.#checkout, mount, this.site.boot);
    // The upgrade of a home cannot tell that it was read-only.
    if (this.#layout.readonly) this.mark.set(undefined);
    const isAdopted = await this.site.inherit(inheritance.processes);
    if (inheritance.unsaved && !this.#layout.isBoundReadonly) this.#checkout.markDirty();
    this.#unwatch = mount.watchView(this.#events.onStale);
    return { session: this, inheritance, isAdopted };
  }

  #checkoutSetup(): CheckoutSetup {
    const { home, site } = this;
    const [openRoot, disk] = [site.openRoot.bind(site), site.disk.bind(site)];
    return { home, openRoot, mount: this.#mount, rules: site.rules, events: this.#events, disk };
  }
}

/** A failure of this machine's disk. Its own code would pass for the workspace's: `EDQUOT`, say, or `EACCES`. */
export function diskFailure(error: unknown, root: string): FsError {
  if (error instanceof FsError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  const cure = code === "ENOSPC" || code === "EDQUOT" ? "make room, or set checkoutRoot" : undefined;
  return new FsError("EIO", `the checkout under '${root}' failed: ${message}`, { cure, cause: error });
}
