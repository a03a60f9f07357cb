import { randomUUID } from "node:crypto";
import { logCaught } from "../../debug.ts";
import { FsError, hasCode } from "../../errors.ts";
import { holdsWork } from "../../host/holds-work.ts";
import { destroyRemote, type RemoteRecord, readRemote, writeRemote } from "../../host/remote-home.ts";
import { childPath } from "../../paths.ts";
import { type PathRules, pathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import type { OpenMount } from "../../workspace/index.ts";
import type { Checkout } from "../checkout/checkout.ts";
import type { Disk } from "../checkout/exchange.ts";
import type { Home } from "../checkout/home.ts";
import type { Root } from "../checkout/root.ts";
import { listed, quoted } from "../conflict-tracker.ts";
import { Journal, type Listed } from "../journal/journal.ts";
import { settleLost } from "../journal/recovery.ts";
import type { Layout } from "../layout.ts";
import { storable } from "../sandbox/options.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { ProviderConfig } from "../sandbox/types.ts";
import type { Outcome, Preparation, Prepared, Site } from "../site.ts";
import { callerFor, inTime, stampFrom } from "./approach.ts";
import { AttachedCopy } from "./attached-copy.ts";
import { type Driven, drive } from "./backing.ts";
import { HomeRecords } from "./home-records.ts";
import { destroyingVisit } from "./loader.ts";
import { copyLog } from "./log-copy.ts";
import { drivers } from "./observer.ts";
import { targetOf } from "./target.ts";
import type { Target } from "./types.ts";

export interface RemoteRequest {
  /** The asking shell's own, with its functions. */
  config: ProviderConfig;
  /** For a command: it makes a machine if need be, and displaces any other server. Otherwise it only adopts a free one. */
  command?: { cwd: string; signal?: AbortSignal };
}

/** A checkout on a machine with a disk of its own. It lasts as long as its connection, and the next begins as another server's would. */
export class RemoteSite implements Site {
  readonly hasDied = false;
  readonly isUnused = false;
  readonly privateTmp: undefined;
  readonly rules: PathRules;
  loss: FsError | undefined;
  readonly #home: Home;
  readonly #mount: OpenMount;
  readonly #layout: Layout;
  readonly #driven: Driven;
  readonly #records: HomeRecords;
  readonly #disk: Disk;
  readonly #root: Root;
  readonly #copies: AttachedCopy[];
  /** By id: the logs that are being copied. */
  readonly #following: Map<string, Promise<void>>;
  /** The workspace's folders that commands have been told are hidden. */
  readonly #toldHidden = new Set<string>();
  /** The home's files are the machine's, and may be pushed. */
  #isRestored = false;

  private constructor(
    home: Home,
    mount: OpenMount,
    layout: Layout,
    target: Target,
    driven: Driven,
    following: Map<string, Promise<void>>,
  ) {
    const { sandbox, description } = driven;
    const { source } = layout.rules;
    this.rules = pathRules({
      ...source,
      ...description.claim,
      reserved: [...source.reserved, ...description.claim.reserved],
    });
    this.#home = home;
    this.#mount = mount;
    this.#layout = layout;
    this.#driven = driven;
    this.#following = following;
    this.#records = new HomeRecords(target);
    const onSilent = (): void => void sandbox.halt().catch(logCaught);
    this.#disk = { peer: sandbox.peer, isRemote: true, onRequest: () => this.#push(), onSilent };
    this.#root = {
      path: description.root,
      stamp: stampFrom(description.stamp),
      isNew: false,
      boot: description.boot,
      fault: () => (sandbox.alive ? undefined : cutOff(layout.config.type)),
      publish: () => this.publish(),
      close() {},
    };
    this.#copies = layout.attached.map((at, index) => new AttachedCopy(at, index, home, this.#disk, this.#root));
  }

  /** Undefined if there is nothing to adopt: the machine is another server's, or is not there. */
  static async open(
    home: Home,
    mount: OpenMount,
    layout: Layout,
    { config, command }: RemoteRequest,
    onJobEnd: () => void,
  ): Promise<RemoteSite | undefined> {
    const target = await enrol(home.path, layout, config);
    const tops = [...(command ? [command.cwd] : []), ...storedFolders(mount)].map((path) => `/${path.split("/")[1]}`);
    target.folders = [...new Set(tops)].filter((path) => path !== "/" && !layout.rules.isReserved(path));
    Object.assign(target, { hidden: mount.privateFolders, signal: command?.signal });
    const following = new Map<string, Promise<void>>();
    const hooks = { isIdle: () => !holdsWork(home.path), recorded: (id: string) => patiently(following.get(id)) };
    const caller = (): ReturnType<typeof callerFor> => callerFor("drive", { tenure: mount.tenure, yields: !command });
    const driven = await drive(target, command ? "any" : "none", caller, mount.key, hooks).catch((error) => {
      if (command || !hasCode(error, "ESTALE")) throw error;
      return logCaught(error);
    });
    if (typeof driven !== "object") return undefined;
    const site = new RemoteSite(home, mount, layout, target, driven, following);
    try {
      await enrol(home.path, layout, config, true);
      await site.#takeUp();
    } catch (error) {
      await site.leave("detached", async () => {}).catch(logCaught);
      throw error;
    }
    driven.sandbox.jobs.onEnd(onJobEnd);
    void driven.sandbox.gone.then(onJobEnd);
    return site;
  }

  get boot(): string {
    return this.#driven.description.boot;
  }

  get sandbox(): Sandbox {
    return this.#driven.sandbox;
  }

  async openRoot(): Promise<Root> {
    return this.#root;
  }

  disk(): Disk {
    return this.#disk;
  }

  async inherit(processes: Listed[]): Promise<boolean> {
    const { sandbox, description } = this.#driven;
    const kept = processes.filter(({ entry }) => entry.isRunning).map(({ record }) => record.id);
    await Promise.all(description.spawned.filter((id) => !kept.includes(id)).map((id) => sandbox.jobs.stop(id)));
    for (const id of kept) this.#follow(id);
    return kept.length > 0;
  }

  async prepare(checkout: Checkout, { cwd, copies, command, ...options }: Preparation): Promise<Prepared> {
    const { sandbox } = this;
    for (const { at, mount, folder } of copies.sources) {
      const copy = this.#copies[this.#layout.attached.indexOf(at)] as AttachedCopy;
      await copy.refresh(mount, folder, options.signal);
      copies.unreadable.push(...copy.unreadable);
    }
    const quota = command === "alone" && !this.#mount.readonly ? this.#mount.context.policy() : undefined;
    const ahead = command && (await checkout.prepareAhead([cwd], options, quota));
    if (!ahead) await checkout.prepare([cwd], options);
    return { sandbox, ahead, notice: () => this.#hiddenError(checkout) };
  }

  async undoAttachedWrites(): Promise<string[]> {
    return (await Promise.all(this.#copies.map((copy) => copy.undoWrites()))).flat();
  }

  publish(): Promise<void> {
    const published = (async () => {
      this.#push();
      await this.#records.written();
    })();
    published.catch(logCaught);
    return published;
  }

  /** For a process that has just been added to the journal. */
  onSpawned(id: string): Promise<void> {
    this.#follow(id);
    this.keepLogs();
    return this.publish();
  }

  /** Removes the machine's logs of processes that the journal no longer has. */
  keepLogs(): void {
    const ids = new Journal(this.#home.path).list().map(({ record }) => record.id);
    this.sandbox.peer.call("logs.keep", ids, { background: true }).catch(logCaught);
  }

  async stop(): Promise<void> {
    if (this.sandbox.alive) await this.sandbox.jobs.stopAll();
  }

  async leave(outcome: Outcome, save: () => Promise<void>): Promise<void> {
    const { sandbox } = this;
    const { path } = this.#home;
    try {
      if (sandbox.alive) {
        await (outcome === "detached" ? sandbox.jobs.sweep() : sandbox.jobs.stopAll());
        await save();
        await this.publish().catch(logCaught);
      }
    } finally {
      for (const copy of this.#copies) copy.close();
      drivers.delete(path);
      await (outcome === "detached" ? sandbox.detach() : sandbox.stop());
    }
    // No other mount will ever come to it, and its `/tmp` is private.
    if (this.#layout.readonly && outcome !== "detached") await destroyRemote(path);
  }

  async #takeUp(): Promise<void> {
    const { sandbox, description } = this.#driven;
    const { boot } = description;
    const { path } = this.#home;
    await this.#records.fetch(sandbox.peer);
    this.#records.copyJournal();
    this.loss = await settleLost(path, this.#mount, boot, ({ folder }) => this.#records.knows(folder));
    this.#records.restore();
    this.#isRestored = true;
    writeRemote(path, { ...(readRemote(path) as RemoteRecord), boot, running: sandbox.id });
    const unsettled = new Journal(path).uncommitted();
    await Promise.all(unsettled.map(({ record }) => inTime(copyLog(sandbox.peer, path, record.id, false))));
    await sandbox.serve("detach");
    drivers.set(path, sandbox.peer);
    this.#hold();
  }

  #follow(id: string): void {
    const copying = copyLog(this.sandbox.peer, this.#home.path, id, true).catch(logCaught);
    this.#following.set(id, copying);
    void copying.then(() => this.#following.delete(id));
  }

  #push(): void {
    if (this.#isRestored && this.sandbox.alive && this.#home.isIntact() && this.#records.push(this.sandbox.peer))
      this.#hold();
  }

  #hold(): void {
    if (!this.#driven.way.transport.isEphemeral) return;
    this.sandbox.peer.call("machine.hold", holdsWork(this.#home.path), { background: true }).catch(logCaught);
  }

  /** What `describe` cannot know: the stored paths at which this machine has something of its own, or no room. */
  #hiddenError({ mirror }: Checkout): FsError | undefined {
    const { rules } = this;
    const { fixed = [] } = rules.source;
    const stored = ["/", ...fixed.filter((path) => path !== "/workspace")].flatMap((folder) =>
      mirror.entry(folder)?.type === "directory" || folder === "/"
        ? Array.from(mirror.list(folder).keys(), (name) => childPath(folder, name))
        : [],
    );
    const hidden = stored.filter(
      (path) => rules.isReserved(path) && !this.#layout.rules.isReserved(path) && !this.#toldHidden.has(path),
    );
    for (const path of hidden) this.#toldHidden.add(path);
    if (hidden.length === 0) return undefined;
    return new FsError(
      "ENOTSUP",
      `commands do not see the stored ${listed(hidden.map(quoted))}, which this machine has no place for`,
    );
  }
}

/** Notes in `home` how its machine is found, before there is one: so a destroy misses none. That needs this version's program, once it `hasArrived`. */
export async function enrol(home: string, layout: Layout, config: ProviderConfig, hasArrived = false): Promise<Target> {
  const known = readRemote(home);
  const token = known?.token ?? (layout.readonly ? randomUUID() : undefined);
  const record = { config: storable(config), attached: layout.attached, token };
  const target = targetOf(home, config, record);
  const driver = await target.provider.load();
  const destruction = await driver.destruction?.({ ...target, starts: "none" }, destroyingVisit(target));
  const kept = hasArrived ? undefined : known?.destruction;
  const outlasts = known?.outlasts || (hasArrived && target.provider.keepsCheckouts);
  writeRemote(home, { ...readRemote(home), ...record, id: target.id, destruction: kept ?? destruction, outlasts });
  return target;
}

function storedFolders(mount: OpenMount): string[] {
  const mirror = mount.mirror(() => {});
  try {
    return [...mirror.list("/")].flatMap(([name, { type }]) => (type === "directory" ? `/${name}` : [])).slice(0, 32);
  } finally {
    mirror.close();
  }
}

function cutOff(type: string): FsError {
  const reason = `the ${type} machine has ended, cannot be reached, or was taken over by another server`;
  return new FsError("EIO", `${reason}, so nothing since the last commit was saved`, { cure: "run the command again" });
}

async function patiently(copying: Promise<void> | undefined): Promise<void> {
  if (copying) await inTime(copying).catch(logCaught);
}
