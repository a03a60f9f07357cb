import { join } from "node:path";
import { allSettled, logCaught } from "../../debug.ts";
import type { FsError } from "../../errors.ts";
import { finishNow, Pacer } from "../../pacer.ts";
import { systemRuntime } from "../../runtime.ts";
import { type Entry, Manifest, type ManifestEdit, newEntry } from "../../supervisor/protocol/checkout/manifest.ts";
import type {
  DirtRequest,
  DiscardRequest,
  Gated,
  Note,
  ScanEnd,
  UpdateRequest,
} from "../../supervisor/protocol/checkout/messages.ts";
import { foldersDownTo, type PathRules } from "../../supervisor/protocol/checkout/path-rules.ts";
import { applyEdit } from "../../supervisor/protocol/checkout/rows.ts";
import type { Mirror, OpenMount, Quota, TransferProgress } from "../../workspace/index.ts";
import { agrees } from "./agreement.ts";
import { type CommitRequest, type Committed, commitChanges, scanRequest } from "./commit.ts";
import { compare, type Step } from "./compare.ts";
import { Delivery, toRecord } from "./delivery.ts";
import { DeliveryLog } from "./delivery-log.ts";
import type { Disk } from "./exchange.ts";
import type { Home } from "./home.ts";
import { ManifestFile } from "./manifest-file.ts";
import { RemoteFiles } from "./remote-files.ts";
import { openHostRoot, type Root, vanished } from "./root.ts";
import { StalePaths } from "./stale-paths.ts";
import { UnreadableFiles } from "./unreadable-files.ts";

export interface PassOptions {
  /** No guest process exists, and none starts during the call. */
  isQuiet: boolean;
  signal?: AbortSignal;
  onProgress?(progress: TransferProgress): void;
  /** Called every few milliseconds while there is work that does not wait for the store. */
  onBusy?(): void;
}

export interface CheckoutEvents {
  /** This mount has changed the workspace. Called in the middle of that edit, so it must only take note. */
  onStale(): void;
  /** The checkout has followed the workspace at this path, beside running programs. */
  onDelivered(path: string): void;
  /** Both had changed this path, and the workspace has won. */
  onConflict(path: string): void;
}

export interface CheckoutSetup {
  /** Holds the manifest. */
  home: Pick<Home, "path" | "isIntact">;
  /** Default: the one in the home. */
  openRoot?(): Promise<Root>;
  mount: Pick<OpenMount, "mirror">;
  rules: PathRules;
  events: CheckoutEvents;
  /** Asked before each call, since a sandbox may come and go. */
  disk(): Disk;
}

/** A checkout that is being prepared while its command is on the way. */
export interface Ahead {
  /** The command must name it, and then waits on the machine for as long as it has to. */
  gate: string;
  /** If it rejects, the command does not run. */
  ready: Promise<void>;
}

/**
 * `unverified`: the disk may hold anything, none of which is wanted. `clean`: it is as the manifest has it.
 * `dirty`: it may hold programs' work that is yet to be committed.
 */
type State = "unverified" | "clean" | "dirty";

/** Up to this many entries, looking at every one before each command costs a few milliseconds. */
const SMALL_TREE = 2000;
/** Each costs every command a request or two. */
const RETRIED_AT_ONCE = 16;
/** Later ones reach the disk as a removal and a write. */
const MOST_RENAMES = 10_000;
const COMPARISONS = 3;
const STEPS_PER_REQUEST = 2000;

/**
 * The server's side of a workspace as a plain folder: the manifest, and what to commit and deliver. A supervisor does
 * all that touches the files. Its calls must not overlap. docs/design/machines.md has the rules that comments here cite.
 */
export class Checkout {
  readonly mirror: Mirror;
  readonly unreadable: UnreadableFiles;
  /**
   * Where the manifest that it was opened with stood: at a revision, or also at unconfirmed writes after that. Undefined
   * if that, or its root, was missing or of no use, so that nothing tells dirt from the workspace.
   */
  saved: { revision: number; isExact: boolean } | undefined;
  readonly #setup: CheckoutSetup;
  readonly #file: ManifestFile;
  readonly #deliveries: DeliveryLog;
  readonly #stale = new StalePaths();
  #renames: [from: string, to: string][] = [];
  #manifest = new Manifest();
  #remote: RemoteFiles | undefined;
  readonly #root: Root;
  #state: State = "unverified";
  #hasUnconfirmedWork = false;
  /** The unsupported entries that have been told of, as they were then. */
  #told = new Set<string>();

  private constructor(setup: CheckoutSetup, root: Root) {
    this.#root = root;
    this.#setup = setup;
    this.#file = new ManifestFile(join(setup.home.path, "manifest"), root.boot);
    this.#deliveries = new DeliveryLog(join(setup.home.path, "deliveries"));
    this.mirror = setup.mount.mirror((path, deep, movedTo) => {
      this.#stale.add(path, deep);
      if (movedTo) this.noteRenames([[path, movedTo]]);
      setup.events.onStale();
    });
    this.unreadable = new UnreadableFiles(this.mirror);
  }

  /** Takes up what the home holds, in whatever state. Its dirt is discarded, unless `markDirty` is called next. */
  static async open(setup: CheckoutSetup): Promise<Checkout> {
    const checkout = new Checkout(setup, await (setup.openRoot?.() ?? openHostRoot(setup.home.path)));
    try {
      await checkout.#load();
      return checkout;
    } catch (error) {
      checkout.close();
      throw error;
    }
  }

  /** What a guest has as `/`. */
  get root(): string {
    return this.#root.path;
  }

  get mayBeDirty(): boolean {
    return this.#state === "dirty";
  }

  /** It has committed work that is not known to be durable. */
  get isUnconfirmed(): boolean {
    if (this.#hasUnconfirmedWork && this.mirror.version()) this.#hasUnconfirmedWork = false;
    return this.#hasUnconfirmedWork;
  }

  /** Machine rule 5: work counts as saved once its revision is confirmed. */
  get hasUnsavedWork(): boolean {
    return this.isUnconfirmed || this.mayBeDirty;
  }

  get isStale(): boolean {
    return !this.#stale.isEmpty;
  }

  /** The manifest's entry of the root. */
  get known(): Entry | undefined {
    return this.#manifest.get("/");
  }

  /** Checkout rule 4: defined once the root or the manifest has vanished, after which no absence means anything. */
  get fault(): FsError | undefined {
    const { home } = this.#setup;
    return this.#root.fault() ?? (home.isIntact() && this.#file.exists ? undefined : vanished(home.path));
  }

  get isIntact(): boolean {
    return !this.fault;
  }

  throwIfGone(): void {
    const { fault } = this;
    if (fault) throw fault;
  }

  /** From now on, what differs from the manifest is programs' work, to be committed. */
  markDirty(): void {
    this.#state = "dirty";
  }

  /** All that it has committed is durable. */
  markConfirmed(): void {
    this.#hasUnconfirmedWork = false;
  }

  /** Machine rule 7: the next update makes these first, in order. */
  noteRenames(renames: [from: string, to: string][]): void {
    this.#renames.push(...renames.slice(0, MOST_RENAMES - this.#renames.length));
  }

  /** The folders that commands need, and the workspace's own at the top, which a sandbox may bind one by one. */
  standingFolders(cwds: string[]): string[] {
    const { rules } = this.#setup;
    const tops = [...this.mirror.list("/")].flatMap(([name, { type }]) => (type === "directory" ? `/${name}` : []));
    return [...new Set([...rules.implied, ...cwds.flatMap(foldersDownTo), ...tops])].filter(
      (path) => !rules.isReserved(path),
    );
  }

  /** Checkout rule 1: makes the disk show the workspace, and makes the folders that commands need. */
  async prepare(cwds: string[], options: PassOptions, last: Gated = {}): Promise<void> {
    if (this.#state === "unverified") await this.reset(cwds, options);
    else if (this.#state === "clean") await this.#discard(this.#depth, cwds, options);
    this.retryUnreadable();
    await this.update(options);
    await this.#imply(cwds, options, last);
  }

  /**
   * The same with no wait for an answer, which spares a remote machine's command all trips but one. With `quota`, the scan
   * of a command that runs alone is asked for too. Undefined if there is more to deliver than one message takes.
   */
  async prepareAhead(cwds: string[], options: PassOptions, quota?: Quota): Promise<Ahead | undefined> {
    const { isQuiet, signal } = options;
    const isClean = this.#state === "clean" && isQuiet;
    if (!isClean && (!this.mayBeDirty || this.isStale)) return undefined;
    if (this.#renames.length > 0 || this.unreadable.list().length > 0 || this.#stale.isEverything) return undefined;
    const files = this.#files;
    await files.sync();
    const stale = this.#stale.list();
    let delivery: Delivery | undefined;
    try {
      const differences = await this.#compare(this.#stale, options);
      const made = new Delivery(differences, { signal, mirror: this.mirror, unreadable: this.unreadable });
      const isSmall = await made.readIfSmall();
      signal?.throwIfAborted();
      if (isSmall && this.#renames.length === 0) delivery = made;
    } finally {
      if (!delivery) for (const path of stale) this.#stale.add(path);
    }
    if (!delivery) return undefined;

    const gate = systemRuntime.id();
    const steps = [
      isClean && this.#discard(this.#depth, cwds, options, gate),
      !delivery.isEmpty && this.#send(delivery, { isQuiet, isClean, gate }, options),
      this.#imply(cwds, options, { gate }),
    ];
    const scan = quota && scanRequest({ quota, isAlone: true, looksFirst: false }, this.mirror, files, this.#manifest);
    if (scan) files.openAhead("scan", scan, gate);
    const ready = async (): Promise<void> => {
      if ((await allSettled(steps)).every(({ status }) => status === "fulfilled")) return;
      this.#stale.add("/");
      if (isClean) this.#state = "unverified";
      await this.prepare(cwds, options, { gate, force: true }).catch((error) => {
        files.disk.peer.call("checkout.shut", { gate }).catch(logCaught);
        throw error;
      });
    };
    return { gate, ready: ready() };
  }

  /** For a command whose scan was asked for ahead, and is of no use now. */
  dropScanAhead(gate: string): void {
    this.#remote?.dropAhead(gate);
  }

  /** Has the next update ask for some of the unreadable files again, since an object may have been put back. */
  retryUnreadable(): void {
    for (const { path } of this.unreadable.list().slice(0, RETRIED_AT_ONCE)) this.#stale.add(path);
  }

  /** Checkout rule 5: carries this mount's changes to the disk, beside whatever programs have done there. */
  async update(options: PassOptions): Promise<void> {
    const { isQuiet } = options;
    const isClean = this.#state === "clean" && isQuiet;
    try {
      for (let stale = this.isStale, round = 1; stale; round++) {
        await this.#deliverRenames(isQuiet, isClean);
        const differences = await this.#compare(this.#stale, options);
        // One that came during the comparison would reach the disk as a removal and a write.
        stale = this.#renames.length > 0 && round < COMPARISONS;
        if (stale) for (const { path } of [...differences.steps, ...differences.folders]) this.#stale.add(path);
        if (stale || differences.steps.length + differences.folders.length === 0) continue;
        if (this.mayBeDirty) await this.#deliveries.add(differences.steps);
        const delivery = new Delivery(differences, { ...options, mirror: this.mirror, unreadable: this.unreadable });
        await this.#send(delivery, { isQuiet, isClean }, options);
      }
    } catch (error) {
      this.#stale.add("/");
      if (isClean) this.#state = "unverified";
      throw error;
    }
  }

  /** What the next update would change, were it to make no renames. What has `arrived` on disk already is noted first, and is no dirt. */
  async pendingSteps(): Promise<{ steps: Step[]; arrived: string[] }> {
    const compareStale = async (): Promise<Step[]> => {
      const stale = new StalePaths();
      for (const path of this.#stale.list()) stale.add(path);
      return (await this.#compare(stale, {})).steps;
    };
    const pending = await compareStale();
    const candidates = [...pending.map((step) => toRecord(step)), ...(await this.#deliveries.read())];
    const { length } = this.#manifest.edits;
    for (let at = 0; at < candidates.length; at += STEPS_PER_REQUEST) {
      const steps = candidates.slice(at, at + STEPS_PER_REQUEST);
      await this.#files.request("arrived", { steps }, { onNote: (note) => this.#onNote(note) });
    }
    const arrived = this.#manifest.edits.slice(length).map(([path]) => path);
    return { steps: arrived.length > 0 ? await compareStale() : pending, arrived };
  }

  /**
   * Checkout rule 6: applies what programs have changed as one edit, or throws and changes nothing. Of the unsupported
   * entries, it tells of those that are new or have changed.
   */
  async commit(request: CommitRequest, onCommitted: (committed: Committed) => void): Promise<void> {
    const check = (): void => {
      request.signal?.throwIfAborted();
      this.throwIfGone();
    };
    const onAdopted = async (committed: Committed): Promise<void> => {
      const { isQuiet, operations, conflicts, unsupported } = committed;
      this.#hasUnconfirmedWork ||= operations > 0;
      if (isQuiet && unsupported.length === 0) this.#state = "clean";
      for (const path of conflicts) this.#setup.events.onConflict(path);
      onCommitted({ ...committed, unsupported: this.#untold(unsupported) });
      await this.#deliveries.forget(committed.paths);
      // The record waits for this, or the next server would take this commit for another writer's.
      if (!isQuiet && operations > 0) await this.save();
    };
    check();
    await commitChanges({
      ...request,
      files: this.#files,
      manifest: this.#manifest,
      rules: this.#setup.rules,
      mirror: this.mirror,
      stale: this.#stale,
      unreadable: this.unreadable,
      deliverRenames: () => this.#deliverRenames(false, false),
      hasRenames: () => this.#renames.length > 0,
      check,
      onAdopted,
    }).catch((error) => {
      check();
      throw error;
    });
  }

  async findDirt(depth: DirtRequest["depth"] = "known"): Promise<string[]> {
    const dirt: string[] = [];
    await this.#files.request("dirt", { depth }, { onNote: ({ path }) => dirt.push(path) });
    return dirt;
  }

  /** Discards all dirt, and returns where it was. No guest may be writing. The next update refills the gaps. */
  async reset(cwds: string[] = [], options: Pick<PassOptions, "onBusy"> = {}): Promise<string[]> {
    this.#state = "unverified";
    this.#hasUnconfirmedWork = false;
    const dirt = await this.#discard("known", cwds, options);
    this.#told.clear();
    this.#state = "clean";
    return dirt;
  }

  /** Keeps the manifest for the next process. While it rests on unconfirmed writes, that is done only if it `must` be. */
  async save(must: boolean = this.mayBeDirty): Promise<boolean> {
    const version = this.mirror.version();
    if (!this.isIntact || (!version && !must)) return false;
    // The next process asks for the unreadable ones again, and so knows of them.
    const stale = [...this.#stale.list(), ...this.unreadable.list().map(({ path }) => path)];
    await this.#file.save(this.#manifest, version && { version, stale });
    await this.#deliveries.noteSave(version !== undefined);
    const published = this.#root.publish?.();
    if (must) await published;
    return version !== undefined;
  }

  /** Writes the manifest whole, so that it names no removed path. False while it rests on unconfirmed writes. */
  async saveAfresh(): Promise<boolean> {
    if (!this.mirror.version()) return false;
    this.#file.startAfresh();
    return this.save();
  }

  /** Spares the next call some work. */
  sync(): Promise<void> {
    return this.#files.sync();
  }

  close(): void {
    this.mirror.close();
    this.#root.close();
  }

  get #depth(): DiscardRequest["depth"] {
    return this.#manifest.size > SMALL_TREE ? "folders" : "known";
  }

  get #files(): RemoteFiles {
    const disk = this.#setup.disk();
    if (this.#remote?.disk !== disk) this.#remote = new RemoteFiles(disk, this.#manifest, this.#setup.rules);
    return this.#remote;
  }

  async #load(): Promise<void> {
    const { stamp, isNew } = this.#root;
    const { manifest, base, tentative } = await this.#file.load();
    const now = this.mirror.version();
    const isUsable = base ? this.mirror.hasBeenAt(base.version) : tentative.length > 0;
    const isCurrent = isUsable && base && base.version.revision === now?.revision && base.version.time === now.time;
    for (const path of isCurrent ? base.stale : ["/"]) this.#stale.add(path);
    if (isUsable) this.#manifest = manifest;
    else this.#file.clear();
    const pacer = new Pacer();
    for (const edit of isUsable ? tentative : []) {
      // Its listing may have had names whose rows did not land, so it must be listed again.
      if (edit[1]?.type === "directory") edit[1].unsettled = true;
      if (this.#hasLanded(edit)) applyEdit(manifest, edit);
      if (pacer.isDue) await pacer.pause();
    }
    if (isUsable && !isNew && manifest.get("/")?.stamp.ino === stamp.ino) {
      this.saved = { revision: base?.version.revision ?? 0, isExact: tentative.length === 0 };
    } else {
      this.#manifest.set("/", newEntry("directory", stamp, {}));
    }
  }

  /** A successor gives the numbers of unconfirmed chunks to other bytes, so the hashes must agree too. */
  #hasLanded([path, entry]: ManifestEdit): boolean {
    const stored = this.mirror.entry(path);
    if (path === "/" || entry?.role === "implied" || (entry?.type === "directory" && stored?.type === "directory"))
      return true;
    if (!agrees(entry, stored)) return false;
    const hashes = stored?.type === "file" ? finishNow(this.mirror.locate(path, stored))?.hashes : undefined;
    return hashes?.every((hash, index) => hash === undefined || hash === entry?.hashes[index]) ?? true;
  }

  async #compare(stale: StalePaths, { signal, onBusy }: Omit<PassOptions, "isQuiet">): ReturnType<typeof compare> {
    const pass = { manifest: this.#manifest, rules: this.#setup.rules, pacer: new Pacer(signal, onBusy) };
    const top = stale.take();
    return top ? compare(pass, this.mirror, top) : { steps: [], folders: [] };
  }

  #send(delivery: Delivery, request: UpdateRequest, { onBusy }: PassOptions): Promise<void> {
    const [sendMore, serve] = [delivery.sendSteps.bind(delivery), delivery.serve.bind(delivery)];
    return this.#files.request("update", request, { onNote: (note) => this.#onNote(note), onBusy, sendMore, serve });
  }

  #imply(cwds: string[], { isQuiet }: PassOptions, gated: Gated): Promise<void> {
    const folders = [...this.#setup.rules.implied, ...cwds.flatMap(foldersDownTo)];
    return this.#files.request("imply", { folders, isQuiet, ...gated });
  }

  async #deliverRenames(isQuiet: boolean, isClean: boolean): Promise<void> {
    while (this.#renames.length > 0) {
      const renames = this.#renames.splice(0);
      // An update that was under way may have taken them.
      for (const path of renames.flat()) this.#stale.add(path);
      await this.#files.request("rename", { renames, isQuiet, isClean }, { onNote: (note) => this.#onNote(note) });
    }
  }

  async #discard(
    depth: DiscardRequest["depth"],
    cwds: string[],
    { onBusy }: Pick<PassOptions, "onBusy">,
    gate?: string,
  ): Promise<string[]> {
    const dirt: string[] = [];
    const onNote = (note: Note): void => (note.note === "dirt" ? void dirt.push(note.path) : this.#onNote(note));
    try {
      await this.#files.request("discard", { depth, keep: this.standingFolders(cwds), gate }, { onNote, onBusy });
    } catch (error) {
      this.#stale.add("/");
      throw error;
    }
    return dirt;
  }

  #onNote({ note, path }: Note): void {
    if (note === "delivered") this.#setup.events.onDelivered(path);
    else if (note === "conflict") this.#setup.events.onConflict(path);
    else this.#stale.add(path, note === "stale");
  }

  #untold(unsupported: ScanEnd["unsupported"]): ScanEnd["unsupported"] {
    const before = this.#told;
    this.#told = new Set(unsupported.map(({ changed, path }) => `${changed} ${path}`));
    return unsupported.filter(({ changed, path }) => !before.has(`${changed} ${path}`));
  }
}
