import pLimit from "p-limit";
import { logCaught } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import { InFlightCalls } from "../in-flight-calls.ts";
import type { ShellSetup } from "../provider/contract.ts";
import { systemRuntime } from "../runtime.ts";
import { type CallContext, type CloseHook, type Label, type OpenMount, overtaken } from "../workspace/index.ts";
import { HeldCopies } from "./attach/held-copies.ts";
import { type PassOptions, vanished } from "./checkout/checkout.ts";
import { claimHomeAt, type Home } from "./checkout/home.ts";
import { CheckoutSession, diskFailure } from "./checkout-session.ts";
import {
  type Author,
  ConflictTracker,
  listed,
  quoted,
  unreadableError,
  unseenError,
  unsupportedError,
} from "./conflict-tracker.ts";
import type { Layout } from "./layout.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";
import { type Host, SpawnedRun } from "./spawned-run.ts";

export type StepOptions = Omit<PassOptions, "isQuiet">;

export type Needs = Pick<ShellSetup, "cwd" | "attachments">;

export interface Begun {
  sandbox: Sandbox;
  /** Lines for stderr: work that earlier commands had left running and that was lost, and files that are missing. */
  notices: string;
}

const LEFTOVERS_LABEL = "(background processes)";
const SAVE_AGAIN_MS = 100;
/** What the workspace will never take, however often it is offered. */
const REFUSALS = ["EDQUOT", "ESTALE", "EFBIG", "EROFS"] as const;

/**
 * Puts in order all that happens to one checkout and its sandbox, for the shells of one mount that share them. A command
 * goes through `begin`, runs, and then goes through `commit` and `end`.
 */
export class Coordinator implements CloseHook, Host {
  readonly #layout: Layout;
  readonly #conflicts = new ConflictTracker();
  readonly #turn = pLimit(1);
  readonly #calls = new InFlightCalls();
  /** Those who have begun and not ended. */
  readonly #leaves = new Map<Author, () => void>();
  readonly #copies = new Map<Author, HeldCopies>();
  /** The spawned processes that have no result yet. */
  readonly #spawned = new Set<SpawnedRun>();
  /** As the last command had it. */
  #mount: OpenMount;
  #session: CheckoutSession | undefined;
  #isDeliveryDue = false;
  #isSaveDue = false;
  #isClosing = false;
  /** Since the checkout was last quiet, more than spawned processes have run on it. */
  #hasRunCommands = false;
  /** It is only there to commit another kind of shell's processes, and lets go after them. */
  #isBorrowed = false;
  /** A loss that nobody was there to be told of. */
  #pendingError: FsError | undefined;

  private constructor(mount: OpenMount, layout: Layout) {
    this.#mount = mount;
    this.#layout = layout;
  }

  static of(mount: OpenMount, layout: Layout): Coordinator {
    return mount.closeHooks.get(layout.identity, () => new Coordinator(mount, layout));
  }

  /**
   * Takes charge of the spawned processes in the home at `path`, unless somebody has it. With `share`, the commands of
   * `layout` join them there, if they have no home yet.
   */
  static async adopt(mount: OpenMount, layout: Layout, path: string, share: boolean): Promise<void> {
    const usual = share ? Coordinator.of(mount, layout) : undefined;
    const coordinator =
      usual && !usual.#session ? usual : mount.closeHooks.get(path, () => new Coordinator(mount, layout));
    coordinator.#isBorrowed = coordinator !== usual;
    await coordinator.#turn(async () => {
      coordinator.#calls.throwIfShut();
      const home = coordinator.#session ? undefined : claimHomeAt(path);
      if (!home) return;
      coordinator.#mount = mount;
      await coordinator.#open(home);
      if (coordinator.#isBorrowed && coordinator.#spawned.size === 0) await coordinator.#drop("kept");
    });
  }

  get sandbox(): Sandbox | undefined {
    return this.#session?.sandbox;
  }

  /** The session, while there is one. */
  get session(): CheckoutSession | undefined {
    return this.#session;
  }

  /** False if the last scan found no process left, and none has started since. */
  get mayHaveGuests(): boolean {
    return this.#session?.sandbox !== undefined && (this.#layout.isBoundReadonly || this.#session.checkout.mayBeDirty);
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
      const session = await this.#currentSession();
      const { checkout } = session;
      const isQuiet = await this.#isQuiet(session);
      await checkout.prepare([shell.cwd], { ...options, isQuiet });
      const sandbox = await session.start(copies.shown, isQuiet).catch(async (error) => {
        // Checkout rule 11: a checkout that was made for this start goes with it.
        if (session.isUnused) await this.#drop("removed");
        throw error;
      });
      options.signal?.throwIfAborted();
      if (!this.#layout.isBoundReadonly) checkout.markDirty();
      if (author instanceof SpawnedRun) await this.#beginSpawned(session, author);
      else this.#hasRunCommands = true;
      this.#conflicts.add(author);
      // A file call since the update found no sandbox to deliver to.
      if (checkout.isStale) this.#deliverSoon();
      const unreadable = unreadableError([...checkout.unreadable.list(), ...copies.unreadable]);
      const notices = [this.#pendingError, unreadable]
        .map((notice) => (notice ? `bash: before this command: ${notice.message}\n` : ""))
        .join("");
      this.#pendingError = undefined;
      return { sandbox, notices };
    });
  }

  /**
   * Applies what has changed to `context`'s batch, when `author`'s program has ended. A failure goes to those whom it
   * concerns. Returns the number of operations.
   */
  commit(author: Author, context: CallContext, options: StepOptions): Promise<number> {
    return this.#turn(async () => {
      const session = this.#session;
      if (!session || !this.#conflicts.has(author)) return 0;
      try {
        await this.#refuseAttachedWrites(session, author);
        return await this.#commit(session, context, options, author);
      } catch (error) {
        logCaught(error);
        await this.#onFailure(session, error, author);
        return 0;
      } finally {
        this.#conflicts.scanned(author);
      }
    });
  }

  /** `failure` is that of the author's batch, if that has ended in one. */
  async end(author: Author, failure?: FsError): Promise<void> {
    this.#conflicts.scanned(author);
    const session = this.#session;
    try {
      if (session && hasCode(failure, ...REFUSALS)) await this.#turn(() => this.#refuse(session, failure));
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
    if (!this.#conflicts.has(run)) this.#conflicts.add(run);
    const session = this.#session;
    try {
      return await this.#mount.inBatch(label, async (context) => {
        await this.commit(run, context, {});
        // Another commit may have taken its writes, and be unconfirmed. A batch that has joined the writer waits for that.
        if (!run.result && !session?.checkout.mirror.version()) await context.withTenure("wait", "/", () => {});
      });
    } catch (error) {
      if (session && hasCode(error, ...REFUSALS)) await this.#turn(() => this.#refuse(session, error));
      throw error;
    }
  }

  async leave(run: SpawnedRun, forGood: boolean): Promise<void> {
    if (forGood) this.#spawned.delete(run);
    await this.end(run);
    if (!this.#isBorrowed || this.#isClosing) return;
    await this.#turn(async () => {
      if (this.#spawned.size === 0) await this.#finish();
    }).catch((error) => this.#mount.background.failed("process", error));
  }

  /** Commits what processes have left, as a commit of its own. With `stop`, it first ends them all, unless a command runs. */
  commitLeftovers(stop: boolean): Promise<void> {
    return this.#turn(async () => {
      const session = this.#session;
      if (!session || this.#conflicts.isAnyUnscanned()) return;
      if (stop) await session.stop();
      await this.#commitLeftovers(session);
    });
  }

  /** Checkout rule 11: stops, scans and commits. The mount releases the lease afterwards. */
  async close(): Promise<void> {
    const closed = new FsError("EBADF", "the workspace was closed while this command was running, which stopped it");
    this.#calls.shut(() => new FsError("EBADF", "the workspace has been closed"));
    this.#isClosing = true;
    let staying: SpawnedRun[] = [];
    await this.#turn(async () => {
      this.#conflicts.failUnscanned(closed);
      staying = [...this.#spawned].filter((run) => run.isStaying);
      for (const run of this.#spawned) if (!staying.includes(run)) run.tellToStop();
      for (const run of staying) await run.release();
      await (staying.length > 0 ? this.sandbox?.sweep() : this.#session?.stop());
    }).catch((error) => this.#mount.background.failed("close", error));
    await this.#calls.drain();
    // What could not be committed stays in the journal, for the next server.
    for (const run of this.#spawned) await run.release();
    await this.#turn(() => this.#finish(staying.length > 0));
  }

  /** If `detached`, the spawned processes run on, and their writes wait for their own commits where that can be. */
  async #finish(detached = false): Promise<void> {
    const session = this.#session;
    try {
      if (!detached) await session?.stop();
      if (session && (!detached || this.#hasRunCommands)) await this.#commitLeftovers(session);
    } finally {
      await this.#drop(detached ? "detached" : "kept");
    }
  }

  /** Checkout rules 1 and 6: a checkout that has vanished or been overtaken is taken up afresh, once its processes are gone. */
  async #currentSession(): Promise<CheckoutSession> {
    const old = this.#session;
    if (old && !old.checkout.isIntact) await this.#discard(old, vanished(old.home.path));
    else if (old && !old.checkout.mirror.follow()) await this.#discard(old, overtaken(old.checkout.mirror.description));
    return this.#session ?? this.#open();
  }

  async #open(home?: Home): Promise<CheckoutSession> {
    const events = {
      onStale: () => this.#deliverSoon(),
      onDelivered: (path: string) => this.#conflicts.noteDelivery(path),
      onConflict: (path: string) => this.#conflicts.noteConflict(path),
    };
    const session = await CheckoutSession.open(this.#mount, this.#layout, events, home);
    this.#session = session;
    for (const { entry, record } of session.inherited) {
      const run = new SpawnedRun(record.id, this);
      run.entry = entry;
      this.#leaves.set(run, this.#calls.enter());
      this.#spawned.add(run);
      this.#conflicts.add(run);
      run.detach();
      run.watch(record, this.#mount);
    }
    // Before any scan, which would take what the last server committed after its last save for a conflict.
    if (session.checkout.mayBeDirty) await this.#deliver();
    return session;
  }

  async #beginSpawned(session: CheckoutSession, run: SpawnedRun): Promise<void> {
    await session.journal.prune([...this.#spawned].map(({ entry }) => entry));
    run.entry = session.journal.entry(run.id);
    // With other processes at work, the manifest that was saved for them will do.
    if (this.#spawned.size === 0) session.journal.lacksManifest = true;
    this.#spawned.add(run);
    if (!(await session.save())) this.#saveSoon();
  }

  /** A manifest cannot be saved while writes are unconfirmed. Spawned processes depend on it, so then it is tried again. */
  #saveSoon(): void {
    if (this.#isSaveDue) return;
    this.#isSaveDue = true;
    const save = async (): Promise<void> => {
      this.#isSaveDue = false;
      if ((await this.#session?.save()) !== false || this.#spawned.size === 0) return;
      systemRuntime.after(SAVE_AGAIN_MS, () => this.#saveSoon(), { background: true });
    };
    void this.#turn(save).catch((error) => this.#mount.background.failed("checkout", error));
  }

  async #commit(
    session: CheckoutSession,
    context: CallContext,
    options: StepOptions,
    author?: Author,
  ): Promise<number> {
    const { checkout } = session;
    if (!checkout.isIntact) throw vanished(session.home.path);
    if (this.#layout.isBoundReadonly) return 0;
    if (this.#mount.readonly) return this.#refuseWrites(session);
    if (!checkout.mirror.follow()) throw overtaken(checkout.mirror.description);
    const isQuiet = await this.#isQuiet(session, author);
    const cameLate = (path: string): boolean => this.#conflicts.cameLate(path);
    const { operations, unsupported, unseen } = await checkout.commit(context, cameLate, { ...options, isQuiet });
    if (unseen.length > 0) this.#conflicts.failUnscanned(unseenError(unseen));
    if (unsupported.length > 0) this.#conflicts.failUnscanned(unsupportedError(unsupported));
    if (isQuiet) this.#hasRunCommands = false;
    else this.#deliverSoon();
    return operations;
  }

  /** A provider without walls cannot make the checkout read-only, so what was written is undone. */
  async #refuseWrites(session: CheckoutSession): Promise<number> {
    const dirt = await session.checkout.findDirt();
    if (dirt.length === 0) return 0;
    throw new FsError("EROFS", `the workspace is read-only, so the changes to ${listed(dirt.map(quoted))} were undone`);
  }

  /** Nor can it make an attached folder read-only. The author's other writes are kept. */
  async #refuseAttachedWrites(session: CheckoutSession, author: Author): Promise<void> {
    const undone = (await this.#copies.get(author)?.undoWrites(session.checkout.root)) ?? [];
    if (undone.length === 0) return;
    const reason = `an attached folder is read-only, so the changes to ${listed(undone.map(quoted))} were undone`;
    author.fail(new FsError("EROFS", reason));
  }

  async #commitLeftovers(session: CheckoutSession): Promise<void> {
    const { checkout } = session;
    if (!checkout.mayBeDirty) return;
    const failures: FsError[] = [];
    const author: Author = { fail: (error) => void failures.push(error) };
    this.#conflicts.add(author);
    try {
      await this.#mount.inBatch({ text: LEFTOVERS_LABEL }, async (context) => {
        // Without dirt there is nothing to lose, and no reason to take a lease back.
        if (checkout.mirror.follow() || (await checkout.findDirt()).length > 0) {
          await this.#commit(session, context, {}, author);
        }
      });
    } catch (error) {
      logCaught(error);
      await this.#onFailure(session, error, author);
    } finally {
      this.#conflicts.scanned(author);
    }
    if (failures[0]) throw failures[0];
  }

  /** Checkout rule 6: a refusal resets the checkout. Any other failure leaves its dirt for the next commit. */
  async #onFailure(session: CheckoutSession, error: unknown, author: Author): Promise<void> {
    const failure = diskFailure(error, session.home.path);
    if (!session.checkout.isIntact) await this.#discard(session, vanished(session.home.path));
    else if (hasCode(failure, ...REFUSALS)) await this.#refuse(session, failure);
    else author.fail(failure);
  }

  async #refuse(session: CheckoutSession, failure: FsError): Promise<void> {
    if (session !== this.#session) return;
    if (!session.checkout.mirror.follow()) return this.#discard(session, failure);
    this.#dismiss(failure);
    await session.stop();
    await session.checkout.reset();
  }

  /** Ends the processes, and gives up their work and the session. */
  async #discard(session: CheckoutSession, failure: FsError): Promise<void> {
    const { checkout } = session;
    const wasTold = this.#dismiss(failure);
    try {
      await session.stop();
      const isLost = checkout.mayBeDirty && (!checkout.isIntact || (await checkout.reset()).length > 0);
      if (isLost && !wasTold) {
        this.#pendingError = failure;
        this.#mount.background.failed("process", failure);
      }
    } finally {
      await this.#drop(checkout.isIntact && checkout.mirror.key === this.#mount.key ? "kept" : "removed");
    }
  }

  #dismiss(failure: FsError): boolean {
    for (const run of this.#spawned) run.dismiss(failure);
    return this.#conflicts.dismiss(failure);
  }

  async #drop(outcome: Parameters<CheckoutSession["close"]>[0]): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    await session?.close(outcome);
  }

  async #isQuiet(session: CheckoutSession, but?: Author): Promise<boolean> {
    return !this.#conflicts.isAnyUnscanned(but) && (await session.isEmpty());
  }

  /** Checkout rule 5: running processes see this mount's changes promptly. Without any, the next command's update is soon enough. */
  #deliverSoon(): void {
    if (this.#isDeliveryDue || !this.#session?.sandbox || !this.#session.checkout.mayBeDirty) return;
    this.#isDeliveryDue = true;
    // What fails here stays stale, and fails the next command if it fails again.
    setImmediate(() =>
      this.#turn(() => this.#deliver()).catch((error) => this.#mount.background.failed("checkout", error)),
    );
  }

  async #deliver(): Promise<void> {
    this.#isDeliveryDue = false;
    const checkout = this.#session?.checkout;
    if (checkout?.isStale && checkout.isIntact && checkout.mirror.follow()) await checkout.update({ isQuiet: false });
    if (this.#spawned.size > 0) this.#saveSoon();
  }
}
