import { existsSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught, logging } from "../debug.ts";
import { FsError } from "../errors.ts";
import { ACCESS, Folder } from "../host/folder.ts";
import { removeTree } from "../host/remove-tree.ts";
import { stopProcessesIn } from "../host/stop-processes.ts";
import { Pacer } from "../pacer.ts";
import type { OpenMount } from "../workspace/index.ts";
import { AttachedBinds, linkAttached, type Shown } from "./attach/attached-folders.ts";
import { Checkout, type CheckoutEvents } from "./checkout/checkout.ts";
import { claimHome, evict, type Home, recordSize } from "./checkout/home.ts";
import { Journal, type Listed } from "./journal/journal.ts";
import { holdsWork, recover } from "./journal/recovery.ts";
import type { Layout } from "./layout.ts";
import { Sandbox, type SandboxSetup } from "./sandbox/sandbox.ts";
import type { SandboxBind } from "./sandbox/types.ts";

/** One home while this process has it: the lock, the checkout and the sandbox on that. Its calls must not overlap. */
export class CheckoutSession {
  readonly home: Home;
  readonly checkout: Checkout;
  readonly journal: Journal;
  /** The spawned processes that an earlier server left uncommitted. */
  inherited: Listed[] = [];
  readonly #mount: OpenMount;
  readonly #layout: Layout;
  readonly #attached: AttachedBinds;
  #sandbox: Sandbox | undefined;
  #hasStarted = false;

  private constructor(home: Home, checkout: Checkout, mount: OpenMount, layout: Layout) {
    this.home = home;
    this.journal = new Journal(home.path);
    this.checkout = checkout;
    this.#mount = mount;
    this.#layout = layout;
    this.#attached = new AttachedBinds(home.path);
  }

  /** On `home`, or else on a free one. It takes over the spawned processes that an earlier server left there. */
  static async open(mount: OpenMount, layout: Layout, events: CheckoutEvents, given?: Home): Promise<CheckoutSession> {
    const { checkoutRoot } = mount.closeHooks;
    const name = `${mount.key}.${layout.variant}`;
    const withProcesses = (): string[] => checkoutRoot.homes(`${name}.`).filter((path) => holdsWork(new Journal(path)));
    const home = given ?? claimHome(checkoutRoot, name, withProcesses());
    let checkout: Checkout | undefined;
    try {
      checkout = await Checkout.open(home, mount, layout.rules, events);
      const session = new CheckoutSession(home, checkout, mount, layout);
      await session.#recover();
      return session;
    } catch (error) {
      checkout?.close();
      home.release();
      throw error;
    }
  }

  /** After a crash, dirt is discarded unless it may be a spawned process's work. */
  async #recover(): Promise<void> {
    this.inherited = await recover(this.journal, this.checkout, this.#mount);
    if (this.inherited.some(({ entry }) => entry.isRunning)) this.#sandbox = await Sandbox.adopt(this.#setup());
    if (!this.#sandbox) await stopProcessesIn(this.home.path);
    if (this.inherited.length === 0 && this.#layout.readonly) await this.#clearTmp();
    if (this.inherited.length > 0 && !this.#layout.isBoundReadonly) this.checkout.markDirty();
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

  /** Keeps the manifest. With it, the next server can tell spawned processes' work from the workspace's. */
  async save(): Promise<boolean> {
    const claim = this.#mount.ownClaim;
    if (claim && this.journal.exists) this.journal.noteClaim(claim);
    const isSaved = await this.checkout.save();
    if (isSaved) this.journal.lacksManifest = false;
    return isSaved;
  }

  /** No command has ever run on it. */
  get isUnused(): boolean {
    return !this.#hasStarted && !this.checkout.hasBase && !this.journal.exists;
  }

  /** The running sandbox, if there is one. */
  get sandbox(): Sandbox | undefined {
    return this.#sandbox?.alive ? this.#sandbox : undefined;
  }

  /** Whether no guest process exists. A sandbox that has died is cleared away first. */
  async isEmpty(): Promise<boolean> {
    if (!this.sandbox) await this.stop();
    return (await this.#sandbox?.isEmpty()) ?? true;
  }

  /** A running sandbox gains no mount. One that lacks some is replaced if `isQuiet`, and else says so. */
  async start(shown: Shown[], isQuiet: boolean): Promise<Sandbox> {
    const { confines } = this.#layout;
    if (!confines) await linkAttached(this.checkout.root, shown);
    const running = this.sandbox;
    const unseen = running ? [...running.unseenPaths(), ...(confines ? this.#attached.outdated(shown) : [])] : [];
    if (running && (unseen.length === 0 || !isQuiet)) {
      for (const path of unseen) {
        running.notify(
          `${JSON.stringify(path)} has come, gone or been replaced; that shows once no process is left running`,
        );
      }
      return running;
    }
    await this.stop();
    if (confines) this.#attached.set(shown);
    const setup = this.#setup();
    for (const { source } of setup.binds) mkdirSync(source, { recursive: true });
    this.#sandbox = await Sandbox.open(setup);
    this.#hasStarted = true;
    return this.#sandbox;
  }

  #setup(): SandboxSetup & { binds: SandboxBind[] } {
    const { config, variant, isBoundReadonly, privatePaths } = this.#layout;
    return {
      config,
      variant,
      root: this.checkout.root,
      folder: join(this.home.path, "sandbox"),
      readonly: isBoundReadonly,
      binds: [
        ...privatePaths.map((path) => ({ path, source: this.#privateFolder(path), readonly: false })),
        ...this.#attached.binds,
      ],
      hidden: this.#mount.privateFolders,
    };
  }

  /** Where a read-only mount's `/tmp` lies on the host. */
  get privateTmp(): string {
    return this.#layout.isBoundReadonly ? this.#privateFolder("/tmp") : join(this.checkout.root, "tmp");
  }

  #privateFolder(path: string): string {
    return join(this.home.path, "private", encodeURIComponent(path));
  }

  /** Resolves when every guest process is gone. */
  async stop(): Promise<void> {
    await this.#sandbox?.stop();
    this.#sandbox = undefined;
  }

  /** A checkout is `kept` for the next process unless it is of no use to one. If `detached`, spawned processes run on. */
  async close(outcome: "kept" | "removed" | "detached"): Promise<void> {
    const { checkoutRoot } = this.#mount.closeHooks;
    const report = (error: unknown): void =>
      this.#mount.background.failed("checkout", diskFailure(error, checkoutRoot.path));
    try {
      await (outcome === "detached" ? this.#sandbox?.detach() : this.stop());
      if (outcome === "removed") {
        if (this.home.isIntact()) checkoutRoot.moveToTrash(this.home.path);
      } else if (this.home.isIntact()) {
        await this.save().catch(logging(report));
        // This only spares the next process some work.
        if (outcome === "kept") await recordSize(this.home.path, this.checkout.known).catch(logCaught);
      }
    } finally {
      this.checkout.close();
      this.home.release();
    }
    await evict(checkoutRoot, async (home) => holdsWork(new Journal(home))).catch(logging(report));
  }
}

/** A failure of this machine's disk. Its own code would pass for the workspace's: `EDQUOT`, say, or `EACCES`. */
export function diskFailure(error: unknown, root: string): FsError {
  if (error instanceof FsError) return error;
  const { code, message } = error as NodeJS.ErrnoException;
  const cure = code === "ENOSPC" || code === "EDQUOT" ? "make room, or set checkoutRoot" : undefined;
  return new FsError("EIO", `the checkout under '${root}' failed: ${message}`, { cure, cause: error });
}
