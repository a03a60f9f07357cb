import { existsSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { logCaught } from "../debug.ts";
import { ACCESS, Folder, lstatIfAny } from "../host/folder.ts";
import { bootId } from "../host/home-records.ts";
import { removeTree } from "../host/remove-tree.ts";
import { stopProcessesIn } from "../host/stop-processes.ts";
import { Pacer } from "../pacer.ts";
import { parentPath } from "../paths.ts";
import type { PathRules } from "../supervisor/protocol/checkout/path-rules.ts";
import type { OpenMount } from "../workspace/index.ts";
import { AttachedBinds, linkAttached, type Shown } from "./attach/attached-folders.ts";
import type { HeldCopies } from "./attach/held-copies.ts";
import type { Checkout } from "./checkout/checkout.ts";
import type { Disk } from "./checkout/exchange.ts";
import { hostDisk } from "./checkout/host-disk.ts";
import { openHostRoot, type Root } from "./checkout/root.ts";
import type { Listed } from "./journal/journal.ts";
import type { Layout } from "./layout.ts";
import { Sandbox, type SandboxSetup } from "./sandbox/sandbox.ts";
import type { SandboxBind } from "./sandbox/types.ts";
import type { Outcome, Preparation, Prepared, Site } from "./site.ts";

/** A checkout in its own home. Sandboxes come and go on it, and without one the server works on its files itself. */
export class HostSite implements Site {
  readonly boot: string = bootId();
  readonly rules: PathRules;
  isUnused = true;
  readonly #home: string;
  readonly #root: string;
  readonly #mount: OpenMount;
  readonly #layout: Layout;
  readonly #onJobEnd: () => void;
  readonly #attached: AttachedBinds;
  #machine: { sandbox: Sandbox; disk: Disk } | undefined;
  #hostDisk: Disk | undefined;

  constructor(home: string, mount: OpenMount, layout: Layout, onJobEnd: () => void) {
    this.rules = layout.rules;
    this.#home = home;
    this.#root = join(home, "root");
    this.#mount = mount;
    this.#layout = layout;
    this.#onJobEnd = onJobEnd;
    this.#attached = new AttachedBinds(home);
  }

  get sandbox(): Sandbox | undefined {
    return this.#machine?.sandbox;
  }

  get hasDied(): boolean {
    return this.sandbox?.alive === false;
  }

  get privateTmp(): string {
    return this.#layout.isBoundReadonly ? this.#privateFolder("/tmp") : join(this.#root, "tmp");
  }

  openRoot(): Promise<Root> {
    return openHostRoot(this.#home);
  }

  disk(): Disk {
    if (this.#machine) return this.#machine.disk;
    this.#hostDisk ??= hostDisk(this.#home);
    return this.#hostDisk;
  }

  async inherit(processes: Listed[]): Promise<boolean> {
    const adopted = processes.some(({ entry }) => entry.isRunning) && (await Sandbox.adopt(this.#sandboxSetup()));
    if (adopted) this.#use(adopted);
    else await stopProcessesIn(this.#home);
    if (processes.length === 0 && this.#layout.readonly) await this.#clearTmp();
    return Boolean(adopted);
  }

  /** A running sandbox gains no mount, so one that lacks some is replaced if `isQuiet`, and else says so. */
  async prepare(checkout: Checkout, { cwd, copies: { shown }, ...options }: Preparation): Promise<Prepared> {
    const { confines } = this.#layout;
    let sandbox = this.sandbox?.alive ? this.sandbox : await this.#start(checkout, cwd, shown);
    await checkout.prepare([cwd], options);
    if (!confines) await linkAttached(this.#root, shown);
    const unseen = [...sandbox.unseenPaths(), ...(confines ? this.#attached.outdated(shown) : [])];
    if (unseen.length > 0 && options.isQuiet) sandbox = await this.#start(checkout, cwd, shown);
    for (const path of options.isQuiet ? [] : unseen) {
      sandbox.notify(
        `${JSON.stringify(path)} has come, gone or been replaced; that shows once no process is left running`,
      );
    }
    return { sandbox };
  }

  undoAttachedWrites(copies: HeldCopies): Promise<string[]> {
    return copies.undoWrites(this.#root);
  }

  /** The supervisor goes too. */
  async stop(): Promise<void> {
    await this.sandbox?.stop();
    this.#machine = undefined;
  }

  async leave(outcome: Outcome, save: () => Promise<void>): Promise<void> {
    await (outcome === "detached" ? this.sandbox?.detach() : this.stop());
    await save();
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

  async #start(checkout: Checkout, cwd: string, shown: Shown[]): Promise<Sandbox> {
    await this.stop();
    if (this.#layout.confines) {
      this.#attached.set(shown);
      // The supervisor fills the checkout from inside, and a container shows only the entries that were there at its start.
      const tops = checkout.mayBeDirty
        ? []
        : checkout.standingFolders([cwd]).filter((path) => parentPath(path) === "/");
      for (const path of tops) if (!lstatIfAny(this.#root + path)) mkdirSync(this.#root + path);
    }
    const setup = this.#sandboxSetup();
    for (const { source } of setup.binds) mkdirSync(source, { recursive: true });
    const sandbox = await Sandbox.open(setup);
    this.isUnused = false;
    this.#use(sandbox);
    return sandbox;
  }

  #use(sandbox: Sandbox): void {
    this.#machine = { sandbox, disk: { peer: sandbox.peer, onSilent: () => void sandbox.halt().catch(logCaught) } };
    // Its copy of the manifest would fall behind.
    this.#hostDisk = undefined;
    sandbox.jobs.onEnd(this.#onJobEnd);
    void sandbox.gone.then(this.#onJobEnd);
  }

  #sandboxSetup(): SandboxSetup & { binds: SandboxBind[] } {
    const { config, variant, isBoundReadonly, privatePaths } = this.#layout;
    return {
      config,
      variant,
      workspace: this.#mount.key,
      root: this.#root,
      folder: join(this.#home, "sandbox"),
      state: join(this.#home, "state"),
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
    return join(this.#home, "private", encodeURIComponent(path));
  }
}
