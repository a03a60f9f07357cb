import { existsSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import { ACCESS, Folder, lstatIfAny } from "../host/folder.ts";
import { upgradeHome } from "../host/released-home.ts";
import { removeTree } from "../host/remove-tree.ts";
import { stopProcessesIn } from "../host/stop-processes.ts";
import { Pacer } from "../pacer.ts";
import { parentPath } from "../paths.ts";
import type { OpenMount } from "../workspace/index.ts";
import { AttachedBinds, linkAttached, type Shown } from "./attach/attached-folders.ts";
import { Checkout, type CheckoutEvents, type CheckoutSetup, type PassOptions } from "./checkout/checkout.ts";
import { evict, keepReserve, withRoom } from "./checkout/eviction.ts";
import type { Disk } from "./checkout/exchange.ts";
import { claimHomeFor, type Home } from "./checkout/home.ts";
import { recordSize } from "./checkout/home-size.ts";
import { hostDisk } from "./checkout/host-disk.ts";
import { Journal } from "./journal/journal.ts";
import { type Inheritance, recover } from "./journal/recovery.ts";
import type { Layout } from "./layout.ts";
import { Sandbox, type SandboxSetup } from "./sandbox/sandbox.ts";
import type { SandboxBind } from "./sandbox/types.ts";
import { UnsavedMark } from "./unsaved-mark.ts";

export interface SessionEvents extends CheckoutEvents {
  /** The last process of a job has gone, or the whole sandbox. */
  onJobEnd(): void;
}

/** One home while this process has it: the lock, the checkout and the sandbox on that. Its calls must not overlap. */
export class CheckoutSession {
  readonly home: Home;
  readonly journal: Journal;
  readonly mark: UnsavedMark;
  readonly #mount: OpenMount;
  readonly #layout: Layout;
  readonly #events: SessionEvents;
  readonly #attached: AttachedBinds;
  #checkout!: Checkout;
  #machine: { sandbox: Sandbox; disk: Disk } | undefined;
  #hostDisk: Disk | undefined;
  #unwatch: (() => void) | undefined;
  #hasStarted = false;

  private constructor(home: Home, mount: OpenMount, layout: Layout, events: SessionEvents) {
    this.home = home;
    this.journal = new Journal(home.path);
    this.mark = new UnsavedMark(home.path);
    this.#mount = mount;
    this.#layout = layout;
    this.#events = events;
    this.#attached = new AttachedBinds(home.path);
  }

  /** On `home`, or else on a free one. It takes over the processes and the work that an earlier server left there. */
  static async open(
    mount: OpenMount,
    layout: Layout,
    events: SessionEvents,
    given?: Home,
  ): Promise<{ session: CheckoutSession; inheritance: Inheritance }> {
    const { checkoutRoot } = mount.closeHooks;
    const home = given ?? (await withRoom(checkoutRoot, () => claimHomeFor(mount, layout.variant)));
    const session = new CheckoutSession(home, mount, layout, events);
    try {
      await upgradeHome(home.path);
      session.#checkout = await withRoom(checkoutRoot, () => Checkout.open(session.#checkoutSetup()));
      const inheritance = await session.#recover();
      session.#unwatch = mount.watchView(events.onStale);
      return { session, inheritance };
    } catch (error) {
      session.#checkout?.close();
      home.release();
      throw error;
    }
  }

  get checkout(): Checkout {
    return this.#checkout;
  }

  /** The running sandbox, if there is one. */
  get sandbox(): Sandbox | undefined {
    return this.#machine?.sandbox.alive ? this.#machine.sandbox : undefined;
  }

  /** Its sandbox has ended by itself, and `stop` is still to clear it away. */
  get hasDied(): boolean {
    return this.#machine?.sandbox.alive === false;
  }

  /** No command has ever run on it. */
  get isUnused(): boolean {
    return !this.#hasStarted && !this.#checkout.saved && !this.journal.exists;
  }

  /** Where a read-only mount's `/tmp` lies on the host. */
  get privateTmp(): string {
    return this.#layout.isBoundReadonly ? this.#privateFolder("/tmp") : join(this.#checkout.root, "tmp");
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
    return (await this.#machine?.sandbox.isEmpty()) ?? true;
  }

  /**
   * Gives a sandbox that shows the workspace. A running one gains no mount, so one that lacks some is replaced if
   * `isQuiet`, and else says so.
   */
  async prepare(cwd: string, shown: Shown[], options: PassOptions): Promise<Sandbox> {
    const { checkoutRoot } = this.#mount.closeHooks;
    await keepReserve(checkoutRoot);
    const sandbox = await withRoom(checkoutRoot, () => this.#prepare(cwd, shown, options));
    await keepReserve(checkoutRoot);
    return sandbox;
  }

  async #prepare(cwd: string, shown: Shown[], options: PassOptions): Promise<Sandbox> {
    const { confines } = this.#layout;
    let sandbox = this.sandbox ?? (await this.#start(cwd, shown));
    await this.#checkout.prepare([cwd], options);
    if (!confines) await linkAttached(this.#checkout.root, shown);
    const unseen = [...sandbox.unseenPaths(), ...(confines ? this.#attached.outdated(shown) : [])];
    if (unseen.length > 0 && options.isQuiet) sandbox = await this.#start(cwd, shown);
    for (const path of options.isQuiet ? [] : unseen) {
      sandbox.notify(
        `${JSON.stringify(path)} has come, gone or been replaced; that shows once no process is left running`,
      );
    }
    return sandbox;
  }

  /** Resolves when every guest process is gone, and the supervisor too. */
  async stop(): Promise<void> {
    await this.#machine?.sandbox.stop();
    this.#machine = undefined;
  }

  /** A checkout is `kept` for the next process unless it is of no use to one. If `detached`, spawned processes run on. */
  async close(outcome: "kept" | "removed" | "detached"): Promise<void> {
    const { checkoutRoot } = this.#mount.closeHooks;
    const report = (error: unknown): void =>
      this.#mount.background.failed("checkout", diskFailure(error, checkoutRoot.path));
    try {
      this.#unwatch?.();
      await (outcome === "detached" ? this.#machine?.sandbox.detach() : this.stop());
      if (outcome === "removed") {
        if (this.home.isIntact()) checkoutRoot.moveToTrash(this.home.path);
      } else if (this.home.isIntact()) {
        await this.#checkout.save(this.#checkout.hasUnsavedWork).catch(logging(report));
        // This only spares the next process some work.
        if (outcome === "kept") await recordSize(checkoutRoot, this.home.path, this.#checkout.known).catch(logCaught);
      }
    } finally {
      this.#checkout.close();
      this.home.release();
    }
    await evict(checkoutRoot).catch(logging(report));
  }

  async #recover(): Promise<Inheritance> {
    const inheritance = await recover(this.journal, this.mark.read(), this.#checkout, this.#mount);
    const { processes, unsaved } = inheritance;
    // The upgrade of a home cannot tell that it was read-only.
    if (this.#layout.readonly) this.mark.set(undefined);
    const adopted = processes.some(({ entry }) => entry.isRunning) && (await Sandbox.adopt(this.#sandboxSetup()));
    if (adopted) this.#use(adopted);
    else await stopProcessesIn(this.home.path);
    if (processes.length === 0 && this.#layout.readonly) await this.#clearTmp();
    if (unsaved && !this.#layout.isBoundReadonly) this.#checkout.markDirty();
    return inheritance;
  }

  /** A read-only mount's `/tmp` is private, so it holds nothing of the last one's. */
  async #clearTmp(): Promise<void> {
    const tmp = this.privateTmp;
    if (!existsSync(tmp)) return;
    const folder = new Folder(dirname(tmp), ACCESS.write);
    try {
      await removeTree(folder, basename(tmp), new Pacer());
    } finally {
      folder.close();
    }
  }

  async #start(cwd: string, shown: Shown[]): Promise<Sandbox> {
    await this.stop();
    const checkout = this.#checkout;
    if (this.#layout.confines) {
      this.#attached.set(shown);
      // The supervisor fills the checkout from inside, and a container shows only the entries that were there at its start.
      const tops = checkout.mayBeDirty
        ? []
        : checkout.standingFolders([cwd]).filter((path) => parentPath(path) === "/");
      for (const path of tops) if (!lstatIfAny(checkout.root + path)) mkdirSync(checkout.root + path);
    }
    const setup = this.#sandboxSetup();
    for (const { source } of setup.binds) mkdirSync(source, { recursive: true });
    const sandbox = await Sandbox.open(setup);
    this.#hasStarted = true;
    this.#use(sandbox);
    return sandbox;
  }

  #use(sandbox: Sandbox): void {
    this.#machine = { sandbox, disk: { peer: sandbox.peer, onSilent: () => void sandbox.halt().catch(logCaught) } };
    // Its copy of the manifest would fall behind.
    this.#hostDisk = undefined;
    sandbox.jobs.onEnd(this.#events.onJobEnd);
    void sandbox.gone.then(this.#events.onJobEnd);
  }

  #checkoutSetup(): CheckoutSetup {
    const disk = (): Disk => {
      if (this.#machine) return this.#machine.disk;
      this.#hostDisk ??= hostDisk(this.home.path);
      return this.#hostDisk;
    };
    return { home: this.home, mount: this.#mount, rules: this.#layout.rules, events: this.#events, disk };
  }

  #sandboxSetup(): SandboxSetup & { binds: SandboxBind[] } {
    const { config, variant, isBoundReadonly, privatePaths } = this.#layout;
    return {
      config,
      variant,
      workspace: this.#mount.key,
      root: this.#checkout.root,
      folder: join(this.home.path, "sandbox"),
      state: join(this.home.path, "state"),
      tenure: this.#mount.tenure,
      readonly: isBoundReadonly,
      binds: [
        ...privatePaths.map((path) => ({ path, source: this.#privateFolder(path), readonly: false })),
        ...this.#attached.binds,
      ],
      hidden: this.#mount.privateFolders,
    };
  }

  #privateFolder(path: string): string {
    return join(this.home.path, "private", encodeURIComponent(path));
  }
}

/** A failure of this machine's disk. Its own code would pass for the workspace's: `EDQUOT`, say, or `EACCES`. */
export function diskFailure(error: unknown, root: string): FsError {
  if (error instanceof FsError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  const cure = code === "ENOSPC" || code === "EDQUOT" ? "make room, or set checkoutRoot" : undefined;
  return new FsError("EIO", `the checkout under '${root}' failed: ${message}`, { cure, cause: error });
}
