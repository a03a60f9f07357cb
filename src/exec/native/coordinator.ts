import pLimit from "p-limit";
import { FsError, hasCode } from "../../errors.ts";
import type { Label } from "../../log/format/record.ts";
import { systemRuntime } from "../../runtime.ts";
import type { CallContext } from "../../workspace/call-context.ts";
import type { Companion } from "../../workspace/companions.ts";
import { InFlightCalls } from "../../workspace/in-flight-calls.ts";
import { overtaken } from "../../workspace/mirror.ts";
import type { OpenMount } from "../../workspace/open-mount.ts";
import type { ShellSetup } from "../provider.ts";
import { HeldCopies } from "./attach/held-copies.ts";
import { type Author, Authors, listed, quoted, strayError } from "./authors.ts";
import { type PassOptions, vanished } from "./checkout/checkout.ts";
import { claimHomeAt, type Home } from "./checkout/home.ts";
import type { Layout } from "./layout.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";
import { type Host, SpawnedRun } from "./spawned-run.ts";
import { diskFailure, Workstation } from "./workstation.ts";

export type StepOptions = Omit<PassOptions, "isQuiet">;

export type Needs = Pick<ShellSetup, "cwd" | "attachments">;

export interface Begun {
  sandbox: Sandbox;
  /** What became of the work that earlier commands had left running, if it was lost. */
  notice: FsError | undefined;
}

const LEFTOVERS_LABEL = "(background processes)";
const SAVE_AGAIN_MS = 100;
/** What the workspace will never take, however often it is offered. */
const REFUSALS = ["EDQUOT", "ESTALE", "EFBIG", "EROFS"] as const;

/**
 * Puts in order all that happens to one checkout and its sandbox, for the shells of one mount that share them. A command
 * goes through `begin`, runs, and then goes through `commit` and `end`.
 */
export class Coordinator implements Companion, Host {
  readonly #layout: Layout;
  readonly #authors = new Authors();
  readonly #turn = pLimit(1);
  readonly #calls = new InFlightCalls();
  /** Those who have begun and not ended. */
  readonly #leaves = new Map<Author, () => void>();
  readonly #copies = new Map<Author, HeldCopies>();
  /** The spawned processes that have no result yet. */
  readonly #spawned = new Set<SpawnedRun>();
  /** As the last command had it. */
  #mount: OpenMount;
  #station: Workstation | undefined;
  #isDeliveryDue = false;
  #isSaveDue = false;
  #isClosing = false;
  /** Since the checkout was last quiet, more than spawned processes have run on it. */
  #hasRunCommands = false;
  /** It is only there to commit another kind of shell's processes, and lets go after them. */
  #isBorrowed = false;
  /** A loss that nobody was there to be told of. */
  #untold: FsError | undefined;

  private constructor(mount: OpenMount, layout: Layout) {
    this.#mount = mount;
    this.#layout = layout;
  }

  static of(mount: OpenMount, layout: Layout): Coordinator {
    return mount.companions.get(layout.identity, () => new Coordinator(mount, layout));
  }

  /**
   * Takes charge of the spawned processes in the home at `path`, unless somebody has it. With `share`, the commands of
   * `layout` join them there, if they have no home yet.
   */
  static async adopt(mount: OpenMount, layout: Layout, path: string, share: boolean): Promise<void> {
    const usual = share ? Coordinator.of(mount, layout) : undefined;
    const coordinator =
      usual && !usual.#station ? usual : mount.companions.get(path, () => new Coordinator(mount, layout));
    coordinator.#isBorrowed = coordinator !== usual;
    await coordinator.#turn(async () => {
      coordinator.#calls.throwIfShut();
      const home = coordinator.#station ? undefined : claimHomeAt(path);
      if (!home) return;
      coordinator.#mount = mount;
      await coordinator.#open(home);
      if (coordinator.#isBorrowed && coordinator.#spawned.size === 0) await coordinator.#drop("kept");
    });
  }

  get sandbox(): Sandbox | undefined {
    return this.#station?.sandbox;
  }

  /** The workstation, while there is one. */
  get station(): Workstation | undefined {
    return this.#station;
  }

  /** False if the last scan found no process left, and none has started since. */
  get mayHaveGuests(): boolean {
    return this.#station?.sandbox !== undefined && (this.#layout.isBoundReadonly || this.#station.checkout.mayBeDirty);
  }

  /** Takes the lease, brings the checkout up to date, and starts the sandbox. `end` must follow, also if it fails. */
  async begin(author: Author, mount: OpenMount, shell: Needs, options: StepOptions): Promise<Begun> {
    this.#leaves.set(author, this.#calls.enter());
    const copies = new HeldCopies();
    this.#copies.set(author, copies);
    await mount.takeLease();
    await copies.take(shell.attachments, this.#layout.confines);
    return this.#turn(async () => {
      options.signal?.throwIfAborted();
      this.#calls.throwIfShut();
      this.#mount = mount;
      const station = await this.#currentStation();
      const { checkout } = station;
      const isQuiet = await this.#isQuiet(station);
      await checkout.prepare([shell.cwd], { ...options, isQuiet });
      const sandbox = await station.start(copies.shown, isQuiet).catch(async (error) => {
        // Rule 11: a checkout that was made for this start goes with it.
        if (station.isUnused) await this.#drop("removed");
        throw error;
      });
      options.signal?.throwIfAborted();
      if (!this.#layout.isBoundReadonly) checkout.keepDirt();
      if (author instanceof SpawnedRun) await this.#beginSpawned(station, author);
      else this.#hasRunCommands = true;
      this.#authors.add(author);
      // A file call since the update found no sandbox to deliver to.
      if (checkout.isStale) this.#deliverSoon();
      const notice = this.#untold;
      this.#untold = undefined;
      return { sandbox, notice };
    });
  }

  /**
   * Applies what has changed to `context`'s batch, when `author`'s program has ended. A failure goes to those whom it
   * concerns. Returns the number of operations.
   */
  commit(author: Author, context: CallContext, options: StepOptions): Promise<number> {
    return this.#turn(async () => {
      const station = this.#station;
      if (!station || !this.#authors.has(author)) return 0;
      try {
        await this.#refuseAttachedWrites(station, author);
        return await this.#commit(station, context, options, author);
      } catch (error) {
        await this.#onFailure(station, error, author);
        return 0;
      } finally {
        this.#authors.scanned(author);
      }
    });
  }

  /** `failure` is that of the author's batch, if that has ended in one. */
  async end(author: Author, failure?: FsError): Promise<void> {
    this.#authors.scanned(author);
    const station = this.#station;
    try {
      if (station && hasCode(failure, ...REFUSALS)) await this.#turn(() => this.#refuse(station, failure));
      else this.#saveSoon();
    } finally {
      this.#leaves.get(author)?.();
      this.#leaves.delete(author);
      this.#copies.get(author)?.release();
      this.#copies.delete(author);
    }
  }

  async commitSpawned(run: SpawnedRun, label: Label): Promise<number> {
    if (!this.#leaves.has(run)) this.#leaves.set(run, this.#calls.enter());
    if (!this.#authors.has(run)) this.#authors.add(run);
    const station = this.#station;
    try {
      return await this.#mount.inBatch(label, async (context) => {
        await this.commit(run, context, {});
        // Another commit may have taken its writes, and be unconfirmed. A batch that has joined the writer waits for that.
        if (!run.result && !station?.checkout.mirror.version()) await context.withTenure("wait", "/", () => {});
      });
    } catch (error) {
      if (station && hasCode(error, ...REFUSALS)) await this.#turn(() => this.#refuse(station, error));
      throw error;
    }
  }

  async leave(run: SpawnedRun, forGood: boolean): Promise<void> {
    if (forGood) this.#spawned.delete(run);
    await this.end(run);
    if (!this.#isBorrowed || this.#isClosing) return;
    await this.#turn(async () => {
      if (this.#spawned.size === 0) await this.#finish();
    }).catch(() => {});
  }

  /** Commits what processes have left, as a commit of its own. With `stop`, it first ends them all, unless a command runs. */
  commitLeftovers(stop: boolean): Promise<void> {
    return this.#turn(async () => {
      const station = this.#station;
      if (!station || this.#authors.isAnyUnscanned()) return;
      if (stop) await station.stop();
      await this.#commitLeftovers(station);
    });
  }

  /** Rule 11: stops, scans and commits. The mount releases the lease afterwards. */
  async close(): Promise<void> {
    const closed = new FsError("EBADF", "the workspace was closed while this command was running, which stopped it");
    this.#calls.shut(() => new FsError("EBADF", "the workspace has been closed"));
    this.#isClosing = true;
    let staying: SpawnedRun[] = [];
    await this.#turn(async () => {
      this.#authors.failUnscanned(closed);
      staying = [...this.#spawned].filter((run) => run.isStaying);
      for (const run of this.#spawned) if (!staying.includes(run)) run.tellToStop();
      for (const run of staying) await run.release();
      await (staying.length > 0 ? this.sandbox?.sweep() : this.#station?.stop());
    }).catch(() => {});
    await this.#calls.drain();
    // What could not be committed stays in the journal, for the next server.
    for (const run of this.#spawned) await run.release();
    await this.#turn(() => this.#finish(staying.length > 0));
  }

  /** If `detached`, the spawned processes run on, and their writes wait for their own commits where that can be. */
  async #finish(detached = false): Promise<void> {
    const station = this.#station;
    try {
      if (!detached) await station?.stop();
      if (station && (!detached || this.#hasRunCommands)) await this.#commitLeftovers(station);
    } finally {
      await this.#drop(detached ? "detached" : "kept");
    }
  }

  /** Rules 1 and 6: a checkout that has vanished or been overtaken is taken up afresh, once its processes are gone. */
  async #currentStation(): Promise<Workstation> {
    const old = this.#station;
    if (old && !old.checkout.isIntact) await this.#discard(old, vanished(old.home.path));
    else if (old && !old.checkout.mirror.follow()) await this.#discard(old, overtaken(old.checkout.mirror.description));
    return this.#station ?? this.#open();
  }

  async #open(home?: Home): Promise<Workstation> {
    const events = {
      onStale: () => this.#deliverSoon(),
      onDelivered: (path: string) => this.#authors.noteDelivery(path),
      onConflict: (path: string) => this.#authors.noteConflict(path),
    };
    const station = await Workstation.open(this.#mount, this.#layout, events, home);
    this.#station = station;
    for (const { entry, record } of station.inherited) {
      const run = new SpawnedRun(record.id, this);
      run.entry = entry;
      this.#leaves.set(run, this.#calls.enter());
      this.#spawned.add(run);
      this.#authors.add(run);
      run.detach();
      run.watch(record, this.#mount);
    }
    // Before any scan, which would take what the last server committed after its last save for a conflict.
    if (station.checkout.mayBeDirty) await this.#deliver();
    return station;
  }

  async #beginSpawned(station: Workstation, run: SpawnedRun): Promise<void> {
    await station.journal.prune([...this.#spawned].map(({ entry }) => entry));
    run.entry = station.journal.entry(run.id);
    // With other processes at work, the manifest that was saved for them will do.
    if (this.#spawned.size === 0) station.journal.lacksManifest = true;
    this.#spawned.add(run);
    if (!(await station.save())) this.#saveSoon();
  }

  /** A manifest cannot be saved while writes are unconfirmed. Spawned processes depend on it, so then it is tried again. */
  #saveSoon(): void {
    if (this.#isSaveDue) return;
    this.#isSaveDue = true;
    const save = async (): Promise<void> => {
      this.#isSaveDue = false;
      if ((await this.#station?.save()) !== false || this.#spawned.size === 0) return;
      systemRuntime.after(SAVE_AGAIN_MS, () => this.#saveSoon(), { background: true });
    };
    void this.#turn(save).catch(() => {});
  }

  async #commit(station: Workstation, context: CallContext, options: StepOptions, author?: Author): Promise<number> {
    const { checkout } = station;
    if (!checkout.isIntact) throw vanished(station.home.path);
    if (this.#layout.isBoundReadonly) return 0;
    if (this.#mount.readonly) return this.#refuseWrites(station);
    if (!checkout.mirror.follow()) throw overtaken(checkout.mirror.description);
    const isQuiet = await this.#isQuiet(station, author);
    const cameLate = (path: string): boolean => this.#authors.cameLate(path);
    const { operations, strays } = await checkout.commit(context, cameLate, { ...options, isQuiet });
    if (strays.length > 0) this.#authors.failUnscanned(strayError(strays));
    if (isQuiet) this.#hasRunCommands = false;
    else this.#deliverSoon();
    return operations;
  }

  /** A provider without walls cannot make the checkout read-only, so what was written is undone. */
  async #refuseWrites(station: Workstation): Promise<number> {
    const dirt = await station.checkout.findDirt();
    if (dirt.length === 0) return 0;
    throw new FsError("EROFS", `the workspace is read-only, so the changes to ${listed(dirt.map(quoted))} were undone`);
  }

  /** Nor can it make an attached folder read-only. The author's other writes are kept. */
  async #refuseAttachedWrites(station: Workstation, author: Author): Promise<void> {
    const undone = (await this.#copies.get(author)?.undoWrites(station.checkout.root)) ?? [];
    if (undone.length === 0) return;
    const reason = `an attached folder is read-only, so the changes to ${listed(undone.map(quoted))} were undone`;
    author.fail(new FsError("EROFS", reason));
  }

  async #commitLeftovers(station: Workstation): Promise<void> {
    const { checkout } = station;
    if (!checkout.mayBeDirty) return;
    const failures: FsError[] = [];
    const author: Author = { fail: (error) => void failures.push(error) };
    this.#authors.add(author);
    try {
      await this.#mount.inBatch({ text: LEFTOVERS_LABEL }, async (context) => {
        // Without dirt there is nothing to lose, and no reason to take a lease back.
        if (checkout.mirror.follow() || (await checkout.findDirt()).length > 0) {
          await this.#commit(station, context, {}, author);
        }
      });
    } catch (error) {
      await this.#onFailure(station, error, author);
    } finally {
      this.#authors.scanned(author);
    }
    if (failures[0]) throw failures[0];
  }

  /** Rule 6: a refusal resets the checkout. Any other failure leaves its dirt for the next commit. */
  async #onFailure(station: Workstation, error: unknown, author: Author): Promise<void> {
    const failure = diskFailure(error, station.home.path);
    if (!station.checkout.isIntact) await this.#discard(station, vanished(station.home.path));
    else if (hasCode(failure, ...REFUSALS)) await this.#refuse(station, failure);
    else author.fail(failure);
  }

  async #refuse(station: Workstation, failure: FsError): Promise<void> {
    if (station !== this.#station) return;
    if (!station.checkout.mirror.follow()) return this.#discard(station, failure);
    this.#dismiss(failure);
    await station.stop();
    await station.checkout.reset();
  }

  /** Ends the processes, and gives up their work and the workstation. */
  async #discard(station: Workstation, failure: FsError): Promise<void> {
    const { checkout } = station;
    const wasTold = this.#dismiss(failure);
    try {
      await station.stop();
      const isLost = checkout.mayBeDirty && (!checkout.isIntact || (await checkout.reset()).length > 0);
      if (isLost && !wasTold) this.#untold = failure;
    } finally {
      await this.#drop(checkout.isIntact && checkout.mirror.key === this.#mount.key ? "kept" : "removed");
    }
  }

  #dismiss(failure: FsError): boolean {
    for (const run of this.#spawned) run.dismiss(failure);
    return this.#authors.dismiss(failure);
  }

  async #drop(outcome: Parameters<Workstation["close"]>[0]): Promise<void> {
    const station = this.#station;
    this.#station = undefined;
    await station?.close(outcome);
  }

  async #isQuiet(station: Workstation, but?: Author): Promise<boolean> {
    return !this.#authors.isAnyUnscanned(but) && (await station.isEmpty());
  }

  /** Rule 5: running processes see this mount's changes promptly. Without any, the next command's update is soon enough. */
  #deliverSoon(): void {
    if (this.#isDeliveryDue || !this.#station?.sandbox || !this.#station.checkout.mayBeDirty) return;
    this.#isDeliveryDue = true;
    // What fails here stays stale, and fails the next command if it fails again.
    setImmediate(() => void this.#turn(() => this.#deliver()).catch(() => {}));
  }

  async #deliver(): Promise<void> {
    this.#isDeliveryDue = false;
    const checkout = this.#station?.checkout;
    if (checkout?.isStale && checkout.isIntact && checkout.mirror.follow()) await checkout.update({ isQuiet: false });
    if (this.#spawned.size > 0) this.#saveSoon();
  }
}
