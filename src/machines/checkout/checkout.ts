import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { logging } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { Cursor } from "../../host/cursor.ts";
import { ACCESS, Folder, lstatIfAny } from "../../host/folder.ts";
import { removeTree } from "../../host/remove-tree.ts";
import { Pacer } from "../../pacer.ts";
import { baseName, parentPath } from "../../paths.ts";
import type { CallContext, Mirror, OpenMount, TransferProgress } from "../../workspace/index.ts";
import { type Committed, commitChanges } from "./commit.ts";
import { compare } from "./compare.ts";
import { discardDirt, isDirt } from "./dirt.ts";
import type { Home } from "./home.ts";
import { type Entry, Manifest, newEntry } from "./manifest.ts";
import { ManifestFile } from "./manifest-file.ts";
import { foldersDownTo, type PathRules } from "./path-rules.ts";
import { type Pass, scan } from "./scan.ts";
import { StalePaths } from "./stale-paths.ts";
import { clockAfter, stampOf } from "./stamp.ts";
import { UnreadableFiles } from "./unreadable-files.ts";
import { ReportedEntries } from "./unsupported-entries.ts";
import { Update } from "./update.ts";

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
  /** The checkout has followed the workspace at this path. */
  onDelivered(path: string): void;
  /** Both had changed this path, and the workspace has won. */
  onConflict(path: string): void;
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

/** A workspace as a plain folder. Its calls must not overlap. docs/checkout.md has the rules that comments here cite. */
export class Checkout {
  /** What a guest has as `/`. */
  readonly root: string;
  readonly mirror: Mirror;
  readonly unreadable: UnreadableFiles;
  /** That of the manifest which it was opened with. Undefined if that, or its root, was missing or of no use. */
  savedRevision: number | undefined;
  readonly #home: Home;
  readonly #rules: PathRules;
  readonly #events: CheckoutEvents;
  readonly #drafts: string;
  readonly #file: ManifestFile;
  readonly #stale = new StalePaths();
  #manifest = new Manifest();
  #rootIno: bigint | undefined;
  /** While it is open, no folder that is made in its place can get its inode's number. */
  #heldRoot: Folder | undefined;
  #state: State = "unverified";
  #hasBase = false;
  readonly #reported = new ReportedEntries();

  private constructor(home: Home, mount: Pick<OpenMount, "mirror">, rules: PathRules, events: CheckoutEvents) {
    this.root = join(home.path, "root");
    this.#home = home;
    this.#rules = rules;
    this.#events = events;
    this.#drafts = join(home.path, "drafts");
    this.#file = new ManifestFile(join(home.path, "manifest"));
    this.mirror = mount.mirror((path, deep) => {
      this.#stale.add(path, deep);
      events.onStale();
    });
    this.unreadable = new UnreadableFiles(this.mirror);
  }

  /** Takes up what `home` holds, in whatever state. Its dirt is discarded, unless `markDirty` is called next. */
  static async open(
    home: Home,
    mount: Pick<OpenMount, "mirror">,
    rules: PathRules,
    events: CheckoutEvents,
  ): Promise<Checkout> {
    const checkout = new Checkout(home, mount, rules, events);
    try {
      await checkout.#load();
      return checkout;
    } catch (error) {
      checkout.close();
      throw error;
    }
  }

  get mayBeDirty(): boolean {
    return this.#state === "dirty";
  }

  /** Whether an earlier process left a manifest that still holds. Without one, nothing tells dirt from the workspace. */
  get hasBase(): boolean {
    return this.#hasBase;
  }

  get isStale(): boolean {
    return !this.#stale.isEmpty;
  }

  /** The manifest's entry of the root. */
  get known(): Entry | undefined {
    return this.#manifest.get("/");
  }

  /** Checkout rule 4: false once the root or the manifest has vanished, after which no absence means anything. */
  get isIntact(): boolean {
    return this.#home.isIntact() && lstatIfAny(this.root)?.ino === this.#rootIno && this.#file.exists;
  }

  /** From now on, what differs from the manifest is programs' work, to be committed. */
  markDirty(): void {
    this.#state = "dirty";
  }

  /** Checkout rule 1: makes the disk show the workspace, and makes the folders that commands need. */
  async prepare(folders: string[], options: PassOptions): Promise<void> {
    // The root's mode is not the workspace's, and one that a program has narrowed would lock every later one out.
    chmodSync(this.root, 0o755);
    if (this.#state === "unverified") await this.reset(options);
    else if (this.#state === "clean")
      await this.#discard(options, this.#manifest.size > SMALL_TREE ? "folders" : "known");
    this.retryUnreadable();
    await this.update(options);
    await this.#pass(ACCESS.write, options, async (pass) => {
      for (const path of [...this.#rules.implied, ...folders.flatMap(foldersDownTo)]) await this.#imply(pass, path);
    });
  }

  /** Has the next update ask for some of the unreadable files again, since an object may have been put back. */
  retryUnreadable(): void {
    for (const { path } of this.unreadable.list().slice(0, RETRIED_AT_ONCE)) this.#stale.add(path);
  }

  /** Checkout rule 5: carries this mount's changes to the disk, beside whatever programs have done there. */
  async update(options: PassOptions): Promise<void> {
    const stale = this.#stale.take();
    if (!stale) return;
    const { mirror, unreadable } = this;
    const isClean = this.#state === "clean" && options.isQuiet;
    try {
      await this.#pass(ACCESS.write, options, async (pass) => {
        const { onProgress } = options;
        const update = new Update(pass, {
          ...this.#events,
          mirror,
          unreadable,
          drafts: this.#drafts,
          isClean,
          onProgress,
        });
        await update.run(await compare(pass, mirror, stale));
      });
    } catch (error) {
      this.#stale.add("/");
      if (isClean) this.#state = "unverified";
      throw error;
    }
  }

  /**
   * Checkout rule 6: applies what programs have changed as one edit of `context`'s batch, or throws and changes nothing.
   * Of the unsupported entries, it returns those that are new.
   */
  async commit(
    context: CallContext,
    cameLate: (path: string) => boolean,
    options: PassOptions,
  ): Promise<Omit<Committed, "conflicts">> {
    const check = (): void => {
      options.signal?.throwIfAborted();
      if (!this.isIntact) throw vanished(this.#home.path);
    };
    check();
    const { operations, conflicts, unseen, unsupported } = await this.#pass(ACCESS.read, options, (pass) =>
      commitChanges(pass, {
        ...options,
        mirror: this.mirror,
        context,
        stale: this.#stale,
        unreadable: this.unreadable,
        cameLate,
        check,
      }),
    ).catch((error) => {
      check();
      throw error;
    });
    for (const path of conflicts) this.#events.onConflict(path);
    const news = await this.#pass(ACCESS.read, { isQuiet: false }, (pass) => this.#reported.sift(pass, unsupported));
    if (options.isQuiet && unsupported.length === 0) this.#state = "clean";
    return { operations, unseen, unsupported: news };
  }

  findDirt(): Promise<string[]> {
    return this.#pass(ACCESS.read, { isQuiet: false }, async (pass) => {
      const dirt: string[] = [];
      for (const finding of (await scan(pass, { depth: "known" })).findings)
        if (await isDirt(pass, finding)) dirt.push(finding.path);
      return dirt;
    });
  }

  /** Discards all dirt, and returns where it was. No guest process may exist. The next update refills the gaps. */
  async reset(options: Omit<PassOptions, "isQuiet"> = {}): Promise<string[]> {
    this.#state = "unverified";
    const dirt = await this.#discard(options, "known");
    this.#reported.forget();
    this.#state = "clean";
    return dirt;
  }

  /** Keeps the manifest for the next process, unless it rests on unconfirmed writes. Returns whether it did. */
  async save(): Promise<boolean> {
    const version = this.mirror.version();
    if (!version || !this.isIntact) return false;
    // The next process asks for the unreadable ones again, and so knows of them.
    const stale = [...this.#stale.list(), ...this.unreadable.list().map(({ path }) => path)];
    await this.#file.save(this.#manifest, { version, stale });
    return true;
  }

  close(): void {
    this.mirror.close();
    this.#heldRoot?.close();
    this.#heldRoot = undefined;
  }

  async #load(): Promise<void> {
    const home = new Folder(this.#home.path, ACCESS.write);
    try {
      await removeTree(home, "drafts", new Pacer());
      if (home.lstat("root")?.isDirectory() === false) await removeTree(home, "root", new Pacer());
    } finally {
      home.close();
    }
    mkdirSync(this.#drafts);
    const isNew = mkdirSync(this.root, { recursive: true }) !== undefined;
    chmodSync(this.root, 0o755);
    this.#heldRoot = new Folder(this.root, ACCESS.asItIs);
    const stats = lstatIfAny(this.root);
    if (!stats) throw vanished(this.#home.path);
    this.#rootIno = stats.ino;

    const { manifest, base } = await this.#file.load();
    const now = this.mirror.version();
    const isUsable = base && this.mirror.hasBeenAt(base.version);
    const isCurrent = isUsable && base.version.revision === now?.revision && base.version.time === now.time;
    for (const path of isCurrent ? base.stale : ["/"]) this.#stale.add(path);
    this.#hasBase = Boolean(isUsable);
    if (isUsable && !isNew && manifest.get("/")?.stamp.ino === stats.ino) this.savedRevision = base.version.revision;
    if (isUsable) this.#manifest = manifest;
    else this.#file.clear();
    if (!this.#manifest.get("/")) this.#manifest.set("/", newEntry("directory", stampOf(stats), {}));
  }

  #discard(options: Omit<PassOptions, "isQuiet">, depth: "known" | "folders"): Promise<string[]> {
    return this.#pass(ACCESS.write, { ...options, isQuiet: true }, async (pass) => {
      const found = await scan(pass, { depth });
      for (const { folder, name } of found.unsupported) {
        if (name !== ".") await removeTree(pass.cursor.folder(folder), name, pass.pacer);
      }
      return discardDirt(pass, found, this.#stale);
    });
  }

  /** What the workspace or a program has put there stays, be it no folder, unless the sandbox needs it to be one. */
  async #imply({ cursor, manifest, pacer, isQuiet }: Pass, path: string): Promise<void> {
    const name = baseName(path);
    const parentEntry = manifest.get(parentPath(path));
    const parent = parentEntry?.children && !this.#rules.isReserved(path) && cursor.folderIfAny(parentPath(path));
    if (!parent) return;
    const found = parent.lstat(name);
    if (found && (found.isDirectory() || !this.#rules.holdsReserved(path))) return;
    await removeTree(parent, name, pacer);
    mkdirSync(parent.at(name), { recursive: true });
    parent.hold(name, (held) => chmodSync(held, 0o755));
    const stats = parent.lstat(name);
    // A folder of the workspace that a running program has removed keeps its entry, so that its files are missed.
    if (!stats || manifest.get(path)?.role === "tracked") return;
    if (parentEntry.role === "local" || this.#rules.isLocal(path, true)) return;
    const mtime = Number(stats.mtimeMs);
    manifest.set(path, newEntry("directory", stampOf(stats), { mtime, role: "implied", unsettled: !isQuiet }));
  }

  async #pass<T>(
    access: number,
    { isQuiet, signal, onBusy }: PassOptions,
    work: (pass: Pass) => Promise<T>,
  ): Promise<T> {
    const manifest = this.#manifest;
    const cursor = new Cursor(this.root, access);
    const first = manifest.edits.length;
    try {
      const pacer = new Pacer(signal, onBusy);
      return await work({ root: this.root, manifest, rules: this.#rules, cursor, pacer, isQuiet });
    } finally {
      cursor.close();
      if (isQuiet) await this.#settle(first);
    }
  }

  /** Checkout rule 3: a change within the tick of the last one would leave the stamp as it is, so that tick is waited out. */
  async #settle(firstEdit: number): Promise<void> {
    const entries = this.#manifest.edits.slice(firstEdit).flatMap(([, entry]) => entry ?? []);
    if (entries.length === 0) return;
    const newest = entries.reduce((a, b) => (a.stamp.ctimeNs > b.stamp.ctimeNs ? a : b));
    const now = await clockAfter(this.#drafts, newest.stamp.ctimeNs).catch(logging(() => 0n));
    for (const entry of entries) if (entry.stamp.ctimeNs >= now) entry.unsettled = true;
  }
}

export function vanished(home: string): FsError {
  return new FsError("EIO", `the checkout in '${home}' vanished while programs were running, so nothing was saved`, {
    cure: "run the command again",
  });
}
