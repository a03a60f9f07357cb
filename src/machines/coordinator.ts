import { logCaught, logging } from "../debug.ts";
import { asFailure, FsError, hasCode, inContext } from "../errors.ts";
import { holdsWork } from "../host/holds-work.ts";
import type { ShellSetup } from "../provider/contract.ts";
import type { SpawnJob } from "../provider/processes.ts";
import type { CallContext, CloseHook, OpenMount } from "../workspace/index.ts";
import { HeldCopies } from "./attach/held-copies.ts";
import { OwnCopies } from "./attach/own-copies.ts";
import { Autosave } from "./autosave.ts";
import { UNSPAWNED } from "./background-work.ts";
import type { Ahead } from "./checkout/checkout.ts";
import { withRoom } from "./checkout/eviction.ts";
import { claimHomeAt, type Home } from "./checkout/home.ts";
import { vanished } from "./checkout/root.ts";
import { CheckoutSession, diskFailure } from "./checkout-session.ts";
import { type Author, ConflictTracker, quoted, unreadableError } from "./conflict-tracker.ts";
import { eraseFrom } from "./erasure.ts";
import type { Listed } from "./journal/journal.ts";
import type { Layout } from "./layout.ts";
import { Losses, lossAt } from "./losses.ts";
import type { RemoteRequest } from "./remote/site.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";
import type { ProviderConfig } from "./sandbox/types.ts";
import { REFUSALS, Saver, type Shared, type StepOptions } from "./saver.ts";
import { Services } from "./services.ts";
import type { Outcome } from "./site.ts";
import { startProcess } from "./spawn.ts";
import { type Host, SpawnedRun } from "./spawned-run.ts";
import { Stays } from "./stays.ts";
import { Turns } from "./turns.ts";

export type { StepOptions };

/** What a shell brings to a sandbox. */
export interface Needs extends Pick<ShellSetup, "cwd" | "attachments"> {
  /** Its own, with the functions and secrets that shells of one layout need not share. */
  readonly config: ProviderConfig;
  /** For the services that it starts. */
  readonly env: Record<string, string>;
  /** Its close is to stop this process. */
  own(coordinator: Coordinator, run: SpawnedRun): void;
}

export interface Begun {
  sandbox: Sandbox;
  /** Lines for stderr: background work that was lost, and files that are missing. */
  notices: string;
  /** The command must name it. It was sent ahead with the command's scan, which `dropScan` gives up. */
  gate?: string;
  dropScan?(): void;
}

interface Open {
  session: CheckoutSession;
  saver: Saver;
}

/**
 * Puts in order all that happens to one checkout and its sandbox, for the shells of one mount that share them. A command
 * goes through `begin`, runs, and then goes through `commit` and `end`.
 */
export class Coordinator implements CloseHook, Host, Shared {
  readonly layout: Layout;
  readonly conflicts = new ConflictTracker();
  readonly losses: Losses;
  readonly spawned = new Set<SpawnedRun>();
  readonly services: Services = new Services(this);
  /** As the last command had it. */
  mount: OpenMount;
  readonly #turns = new Turns(() => {
    this.#planAutosave();
    void this.session?.site.publish?.();
  });
  readonly #autosave: Autosave;
  readonly #ownCopies: OwnCopies | "remote" | undefined;
  readonly #stays = new Stays();
  #commandsEnded: PromiseWithResolvers<void> | undefined;
  #open: Open | undefined;
  #lastShell: Needs | undefined;
  /** The restores, reverts and merges that are under way, until whose end no service starts again. */
  #rewrites = 0;
  #isClosing = false;
  /** It is only there to commit another kind of shell's processes, and lets go after them. */
  #isBorrowed = false;

  private constructor(mount: OpenMount, layout: Layout) {
    this.mount = mount;
    this.layout = layout;
    this.losses = Losses.of(mount, layout.identity);
    if (layout.isRemote) this.#ownCopies = "remote";
    else if (!layout.confines) this.#ownCopies = new OwnCopies(`${mount.key}.${layout.variant}`);
    this.#autosave = new Autosave(layout.config.autosaveMs, () => this.#saveUnasked());
  }

  static of(mount: OpenMount, layout: Layout): Coordinator {
    return mount.closeHooks.get(layout.identity, () => new Coordinator(mount, layout));
  }

  /**
   * For a call of `wait`: takes charge of the spawned processes in the home at `path`, unless somebody has it. With
   * `share`, the commands of `layout` join them there, if they have no home yet.
   */
  static async adopt(mount: OpenMount, layout: Layout, path: string, share: boolean): Promise<void> {
    const usual = share ? Coordinator.of(mount, layout) : undefined;
    const coordinator =
      usual && !usual.#open ? usual : mount.closeHooks.get(path, () => new Coordinator(mount, layout));
    coordinator.#isBorrowed = coordinator !== usual;
    await coordinator.#turns.take(async () => {
      if (!(await coordinator.#openAt(mount, path, layout.config, true))) return;
      // The wait tells of them.
      coordinator.losses.take();
      if (coordinator.#isBorrowed && coordinator.spawned.size === 0) await coordinator.#finish();
    });
  }

  /** For a call that saves background work first: opens the home at `path`, unless it has one by its turn. */
  takeOver(mount: OpenMount, path: string | undefined, shell: Needs): Promise<void> {
    return this.#turns.take(async () => {
      if (!path || !(await this.#openAt(mount, path, shell.config, false))) return;
      this.#lastShell ??= shell;
      if (this.services.hasStopped) await this.#deliver();
    });
  }

  get session(): CheckoutSession | undefined {
    return this.#open?.session;
  }

  get isCutOff(): boolean {
    return this.layout.isRemote && !this.session?.sandbox;
  }

  /** False if the last scan found no process left, and none has started since. */
  get mayHaveGuests(): boolean {
    return this.session?.sandbox !== undefined && (this.layout.isBoundReadonly || this.session.checkout.mayBeDirty);
  }

  /** Takes the lease, saves the background's work, and gives a sandbox that is up to date. `end` must follow in any case. */
  begin(author: Author, mount: OpenMount, shell: Needs, options: StepOptions): Promise<Begun> {
    const begun = Promise.withResolvers<Begun>();
    const turn = this.#enter(author, mount, shell, options, async ({ session, saver }, { sandbox, ahead, notices }) => {
      const { checkout } = session;
      const admit = (): void => {
        if (!this.layout.isBoundReadonly) checkout.markDirty();
        this.conflicts.add(author);
        saver.background.noteJob(UNSPAWNED);
        saver.updateMark();
      };
      await this.#startServices(sandbox, shell);
      if (!ahead) options.signal?.throwIfAborted();
      // A clean checkout stays so until it is ready. The turn lasts until then, while the command is on its way.
      const isAdmitted = !ahead || checkout.mayBeDirty;
      if (isAdmitted) admit();
      const gated = ahead && { gate: ahead.gate, dropScan: () => checkout.dropScanAhead(ahead.gate) };
      begun.resolve({ sandbox, notices: notices(), ...gated });
      await ahead?.ready.catch((error) => {
        if (error !== options.signal?.reason) author.fail(checkout.fault ?? diskFailure(error, checkout.root));
        throw error;
      });
      if (!isAdmitted) admit();
    });
    turn.catch(logging(begun.reject));
    return begun.promise;
  }

  /** Resolves once the process runs. If that fails, the journal shows no trace. */
  async spawn(job: SpawnJob, mount: OpenMount, shell: Needs): Promise<Listed> {
    const starter: Author = { isCommand: false, fail: logCaught };
    try {
      return await this.#enter(starter, mount, shell, { signal: job.signal }, async (_, { sandbox, notices }) => {
        await this.#startServices(sandbox, shell, job.service);
        const running = job.service === undefined ? undefined : this.services.running(job.service);
        return running ?? this.#start(job, sandbox, shell, notices());
      });
    } finally {
      this.#stays.leave(starter);
    }
  }

  /**
   * Applies what has changed to `context`'s batch, when `author`'s program has ended. A failure goes to those whom it
   * concerns. Returns the number of operations.
   */
  commit(author: Author, context: CallContext, options: StepOptions): Promise<number> {
    return this.#turns.take(async () => {
      const open = this.#open;
      if (!open || !this.conflicts.has(author)) return 0;
      try {
        await this.#stays.refuseAttachedWrites(author, open.session);
        return await open.saver.commitCommand(author, context, options);
      } catch (error) {
        logCaught(error);
        await this.#discardIfVanished();
        if (this.conflicts.has(author)) author.fail(diskFailure(error, open.session.home.path));
        return 0;
      } finally {
        this.conflicts.scanned(author);
        // Without processes, a command that is not confirmed yet is lost with its server, and nobody has heard of it.
        if (this.mayHaveGuests) await this.#markUnsaved();
      }
    });
  }

  /** `failure` is that of the command's batch, if that has ended in one. */
  async end(author: Author, failure?: FsError): Promise<void> {
    this.conflicts.scanned(author);
    const open = this.#open;
    try {
      if (open && hasCode(failure, ...REFUSALS)) {
        await this.#turns
          .take(async () => {
            if (open !== this.#open) return;
            // It has been told, which is enough.
            this.conflicts.add({ isCommand: true, fail: logCaught });
            await open.saver.refuse(failure);
          })
          .catch(logging((error) => this.mount.background.failed("checkout", error)));
      }
      this.#soon("tidy", () => this.#tidy());
    } finally {
      this.#stays.leave(author);
      if (!this.conflicts.hasCommand()) this.#commandsEnded?.resolve();
    }
  }

  async commandsEnded(): Promise<void> {
    while (this.conflicts.hasCommand()) {
      this.#commandsEnded ??= Promise.withResolvers();
      await this.#commandsEnded.promise;
      this.#commandsEnded = undefined;
    }
  }

  async commitSpawned(run: SpawnedRun): Promise<number> {
    if (!this.#stays.has(run)) this.#stays.enter(run);
    return this.#turns.take(async () => {
      const open = this.#open;
      try {
        if (!open) throw new FsError("EIO", "the checkout has been closed", { cure: "wait for the process again" });
        await this.#stays.refuseAttachedWrites(run, open.session);
        await this.#save(open, run);
        return this.mount.revision;
      } finally {
        this.conflicts.scanned(run);
      }
    });
  }

  async leave(run: SpawnedRun, forGood: boolean): Promise<void> {
    if (forGood) this.spawned.delete(run);
    await this.end(run);
    if (!this.#isBorrowed || this.#isClosing) return;
    await this.#turns
      .take(async () => {
        if (this.spawned.size === 0) await this.#finish();
      })
      .catch((error) => this.mount.background.failed("process", error));
  }

  /** Calls that come while one waits for its turn share it. */
  async saveBackground(): Promise<void> {
    if (!this.session?.checkout.hasUnsavedWork || this.conflicts.hasCommand() || this.layout.readonly) return;
    await this.#turns.share("save", async () => {
      await this.#letGoIfCutOff();
      if (this.#open && !this.conflicts.hasCommand()) await this.#save(this.#open);
    });
  }

  /** For a shell's close. With `stop`, and unless others' commands or processes run, the sandbox ends. */
  saveLeftovers(stop: boolean): Promise<void> {
    return this.#turns.take(async () => {
      await this.#letGoIfCutOff();
      const open = this.#open;
      if (!open || this.conflicts.hasCommand()) return;
      const ends = stop && this.conflicts.isEmpty;
      if (ends) await open.session.sandbox?.jobs.stopAll();
      if (ends || this.#hasUnspawnedWork) await this.#save(open);
      if (ends && open === this.#open) await (this.layout.isRemote ? this.#drop("kept") : open.session.site.stop());
    });
  }

  /** Nothing is stopped while the store is out. */
  async prepareIdleClose(): Promise<void> {
    await this.saveBackground().catch((error) => {
      // What does not fit may do so once its process has been stopped, and is refused otherwise.
      if (!hasCode(error, "EDQUOT", "EFBIG")) throw error;
      logCaught(error);
    });
    if (this.mayHaveGuests) await this.saveLeftovers(true);
  }

  async beforeRewrite(changedPaths: () => Promise<string[]>): Promise<(() => Promise<void>) | undefined> {
    const sandbox = this.mayHaveGuests && !this.layout.readonly ? this.session?.sandbox : undefined;
    if (!sandbox || (await sandbox.jobs.openFiles().catch(logging(() => []))).length === 0) return undefined;
    const changes = await changedPaths();
    const resume = (): Promise<void> => {
      this.#rewrites--;
      return this.#turns.take(() => this.#deliver());
    };
    this.#rewrites++;
    try {
      await this.#turns.take(async () => {
        const open = this.#open;
        // What they wrote as they stopped is history, and no conflict.
        if (open && (await open.saver.stopHolders(changes)) && !this.conflicts.hasCommand()) await this.#save(open);
      });
    } catch (error) {
      await resume().catch(logCaught);
      throw error;
    }
    return resume;
  }

  erase(): Promise<string | undefined> {
    return this.#turns.take(async () => {
      if (!this.#open) return undefined;
      const { session, saver } = this.#open;
      const hasCommand = this.conflicts.hasCommand();
      await saver.clearIfDead();
      if (!hasCommand) await saver.follow();
      await this.services.stopDisplaced();
      const cwds = this.#lastShell ? [this.#lastShell.cwd] : [];
      return (await eraseFrom(session, cwds, hasCommand)) ? session.home.path : undefined;
    });
  }

  /** Checkout rule 11: stops, scans and commits. The mount releases the lease afterwards. */
  async close(): Promise<void> {
    const closed = new FsError("EBADF", "the workspace was closed while this command was running, which stopped it");
    this.#stays.calls.shut(() => new FsError("EBADF", "the workspace has been closed"));
    this.#isClosing = true;
    let staying: SpawnedRun[] = [];
    let stopped: SpawnedRun[] = [];
    await this.#turns
      .take(async () => {
        this.conflicts.failUnscanned(closed);
        staying = [...this.spawned].filter((run) => run.isStaying);
        const leaving = [...this.spawned].filter((run) => !staying.includes(run));
        for (const run of staying) await run.release();
        stopped = leaving.filter(({ entry }) => entry.isRunning);
        const jobs = this.mayHaveGuests || leaving.length > 0 ? this.session?.sandbox?.jobs : undefined;
        await Promise.all(
          staying.length > 0 ? [jobs?.sweep(), ...leaving.map((run) => run.tellToStop())] : [jobs?.stopAll()],
        );
        // A detached one is waited for in the background, which would let the server exit before its commit.
        for (const run of leaving) if (run.isDetached && this.#stays.has(run)) run.settle().catch(logCaught);
      })
      .catch((error) => this.mount.background.failed("close", error));
    await this.#stays.calls.drain();
    // What could not be committed stays in the journal, for the next server.
    for (const run of this.spawned) await run.release();
    await this.#turns
      .take(() => this.#finish(staying))
      .finally(() => this.#ownCopies !== "remote" && this.#ownCopies?.release());
    await this.services.release(stopped);
  }

  /** The processes that are `staying` run on, and their writes wait for their own commits where that can be. */
  async #finish(staying: SpawnedRun[] = []): Promise<void> {
    const open = this.#open;
    const ids = staying.map(({ record }) => record.id);
    try {
      if (ids.length === 0 && this.mayHaveGuests) await open?.session.sandbox?.jobs.stopAll();
      if (open && (ids.length === 0 || open.saver.background.jobs.some((job) => !ids.includes(job))))
        await this.#save(open);
    } finally {
      await this.#drop(ids.length > 0 ? "detached" : "kept");
    }
  }

  /** Before a command that has left processes is acknowledged: the next server must know of their work. */
  async #markUnsaved(): Promise<void> {
    this.#open?.saver.updateMark();
    await this.session?.site.publish?.().catch((cause) => {
      logCaught(cause);
      this.losses.tell(
        this.mount,
        inContext("what is left running may be lost with this connection", asFailure(cause)),
      );
    });
  }

  get #hasUnspawnedWork(): boolean {
    const ids = new Set(Array.from(this.spawned, ({ record }) => record.id));
    return this.#open?.saver.background.jobs.some((job) => !ids.has(job)) ?? false;
  }

  /** Runs `start` in a turn in which the checkout is up to date and has a sandbox. */
  async #enter<T>(
    author: Author,
    mount: OpenMount,
    shell: Needs,
    options: StepOptions,
    start: (open: Open, begun: { sandbox: Sandbox; ahead?: Ahead; notices(): string }) => Promise<T>,
  ): Promise<T> {
    const copies = this.#stays.enter(author);
    await mount.takeLease();
    await copies.take(shell.attachments, this.#ownCopies);
    return this.#turns.take(async () => {
      options.signal?.throwIfAborted();
      this.#stays.calls.throwIfShut();
      this.mount = mount;
      this.#lastShell = shell;
      await this.#discardIfVanished();
      const command = { cwd: shell.cwd, signal: options.signal };
      const open = this.#open ?? ((await this.#openSession({ config: shell.config, command })) as Open);
      const { session, saver } = open;
      await saver.clearIfDead();
      await saver.follow();
      await this.services.stopDisplaced();
      // If it fails, the command still runs, as it may be the one that makes room. Its commit tells that work apart.
      if (!this.conflicts.hasCommand()) await this.#save(open, undefined, options).catch(logCaught);
      options.signal?.throwIfAborted();
      if (open !== this.#open) throw session.checkout.fault ?? vanished(session.home.path);

      const mayHaveGuests = this.conflicts.hasCommand() || session.checkout.mayBeDirty || this.layout.isBoundReadonly;
      const isAlone = !this.conflicts.hasCommand();
      // The save has just found processes, and to ask a remote machine again would cost a trip.
      const isQuiet = !mayHaveGuests || (isAlone && !this.layout.isRemote && (await session.isEmpty()));
      const followsAtOnce = author.isCommand && !this.services.mayBeDue(session.sandbox?.id);
      const kind = followsAtOnce ? (isAlone ? "alone" : "beside") : undefined;
      const { sandbox, ahead, notice } = await session
        .prepare({ ...options, cwd: shell.cwd, copies, isQuiet, command: kind })
        .catch(async (error) => {
          // Checkout rule 11: a checkout that was made for this start goes with it.
          if (session.isUnused) await this.#drop("removed");
          throw error;
        });
      if (!ahead) options.signal?.throwIfAborted();
      sandbox.useSecrets(shell.config.secrets);
      const notices = (): string =>
        [
          ...this.losses.take(),
          notice?.(),
          unreadableError([...session.checkout.unreadable.list(), ...copies.unreadable]),
        ]
          .map((notice) => (notice ? `bash: before this command: ${notice.message}\n` : ""))
          .join("");
      const result = await start(open, { sandbox, ahead, notices });
      // A file call since the update found no process to deliver to.
      if (session.checkout.isStale) this.#onStale();
      return result;
    });
  }

  async #start(job: SpawnJob, sandbox: Sandbox, shell: Needs, notices: string): Promise<SpawnedRun> {
    const { session, saver } = this.#open as Open;
    const copies = new HeldCopies();
    try {
      await copies.take(shell.attachments, this.#ownCopies);
      if (!this.layout.isBoundReadonly) session.checkout.markDirty();
      // With these, the next server can tell the process's work from the workspace's.
      await session.checkout.save(true);
      saver.background.noteJob(job.id);
      saver.updateMark();
      const start = (): Promise<Listed> =>
        startProcess(job, { mount: this.mount, layout: this.layout, session, sandbox, cwd: shell.cwd, notices });
      const started = await (job.service === undefined ? start() : this.services.register(job.service, job, start));
      const run = this.#takeCharge(started, copies);
      shell.own(this, run);
      run.watch(job.signal);
      return run;
    } catch (error) {
      copies.release();
      throw error;
    }
  }

  /** One that cannot be started is reported, and holds up no command. */
  async #startServices(sandbox: Sandbox, shell: Needs, but?: string): Promise<void> {
    for (const { job, after } of this.#rewrites > 0 ? [] : this.services.takeDue(sandbox.id)) {
      if (job.service === but) continue;
      try {
        const run = await this.#start({ ...job, env: shell.env }, sandbox, shell, "");
        after?.entry.writeIfThere("successor", job.id);
        if (after?.isDetached) run.detach();
      } catch (error) {
        logCaught(error);
        const failure = inContext(`the service ${quoted(job.service ?? "")} did not start`, asFailure(error));
        sandbox.notify(failure.message);
        this.mount.background.failed("service", failure);
      }
    }
  }

  #takeCharge(started: Listed, copies = new HeldCopies()): SpawnedRun {
    const run = new SpawnedRun(started, this, this.mount, this.session?.sandbox);
    this.#stays.enterLate(run, copies);
    this.spawned.add(run);
    this.conflicts.add(run);
    return run;
  }

  /** False if it has a home, or somebody has that one or its machine. Only with `mayStart` is a stopped machine started. */
  async #openAt(mount: OpenMount, path: string, config: ProviderConfig, mayStart: boolean): Promise<boolean> {
    this.#stays.calls.throwIfShut();
    await this.#letGoIfCutOff();
    if (this.#open) return false;
    if (this.layout.isRemote) {
      const { isAdoptable } = await import("./remote/adoption.ts");
      if (!(await isAdoptable(mount, path, config, mayStart, this.losses))) return false;
    }
    const home = claimHomeAt(mount.closeHooks.checkoutRoot, path);
    if (!home) return false;
    this.mount = mount;
    return (await this.#openSession({ config }, home)) !== undefined;
  }

  async #openSession(request: RemoteRequest, home?: Home): Promise<Open | undefined> {
    const events = {
      onStale: () => this.#onStale(),
      onDelivered: (path: string) => this.conflicts.noteDelivery(path),
      onConflict: (path: string) => this.#onConflict(path),
      onJobEnd: () => this.#saveUnasked(),
    };
    const opened = await CheckoutSession.open(this.mount, this.layout, events, request, home);
    if (!opened) return undefined;
    const { session, inheritance, isAdopted } = opened;
    if (session.site.loss) this.losses.tell(this.mount, session.site.loss);
    const saver = new Saver(session, this);
    this.#open = { session, saver };
    const { processes, unsaved, loss } = inheritance;
    if (isAdopted && session.sandbox) this.services.noteAdopted(session.sandbox.id);
    if (unsaved) saver.background.inherit(unsaved);
    const runs = processes.map((inherited) => this.#takeCharge(inherited));
    for (const run of runs) run.detach();
    try {
      if (loss) {
        const lost = session.checkout.saved ? await session.checkout.reset() : undefined;
        if (lost?.length !== 0) this.losses.tell(this.mount, lost ? lossAt(loss, lost) : loss);
      }
      if (unsaved) await saver.admitCommits(unsaved.claim);
      saver.updateMark();
    } catch (error) {
      // No scan may come before that, so the next call begins again.
      await this.#drop(session.sandbox ? "detached" : "kept");
      for (const run of runs) run.release().catch(logCaught);
      throw error;
    }
    for (const run of runs) run.watch();
    return this.#open;
  }

  /** A failure is reported here, since the caller may be a timer or a call that goes on. */
  async #save({ saver }: Open, ended?: SpawnedRun, options?: StepOptions): Promise<void> {
    try {
      await saver.saveBackground(ended, options);
      this.mount.background.succeeded("autosave");
    } catch (error) {
      await this.#discardIfVanished();
      // A refusal has been told of as a loss.
      const isKept = this.session?.checkout.hasUnsavedWork && error !== options?.signal?.reason;
      if (isKept && !ended && !this.#isClosing) this.mount.background.failed("autosave", error);
      throw error;
    }
  }

  /** Checkout rule 4: nothing of a checkout whose root or manifest has gone can be saved. */
  async #discardIfVanished(): Promise<void> {
    await this.#letGoIfCutOff();
    const open = this.#open;
    const failure = open?.session.checkout.fault;
    if (!open || !failure) return;
    const tell = open.saver.dismiss(failure);
    if (open.session.checkout.mayBeDirty) tell(failure);
    // A supervisor that has lost its root has lost /proc with it, and can stop nothing.
    if (this.layout.confines) await open.session.sandbox?.halt();
    await this.#drop("removed");
  }

  /** Machine rule 8: its commands fail. What else was on the machine is taken up again as another server would take it. */
  async #letGoIfCutOff(): Promise<void> {
    const { session } = this;
    if (!session || !this.isCutOff) return;
    this.conflicts.dismiss(session.checkout.fault as FsError);
    for (const run of this.spawned) run.release().catch(logCaught);
    await this.#drop("detached");
    const { path } = session.home;
    const shell = this.#lastShell;
    if (this.#isClosing || !holdsWork(path)) return;
    this.#soon("reconnect", async () => {
      const config = shell?.config ?? this.layout.config;
      if (!this.#isClosing && (await this.#openAt(this.mount, path, config, false))) this.#saveUnasked();
    });
  }

  async #drop(outcome: Outcome): Promise<void> {
    const { session } = this;
    this.#open = undefined;
    await session?.close(outcome);
  }

  #onConflict(path: string): void {
    const { conflicts, mount } = this;
    conflicts.noteConflict(path);
    if (conflicts.hasCommand()) return;
    this.losses.noteConflict(mount, path, conflicts.isEmpty ? undefined : [...this.spawned]);
  }

  /** Checkout rule 5: running processes see the workspace's changes promptly. Without any, the next command is soon enough. */
  #onStale(): void {
    if (this.mayHaveGuests && !this.#isClosing) this.#soon("deliver", () => this.#deliver());
  }

  /** What fails here stays stale, and fails the next command if it fails again. */
  async #deliver(): Promise<void> {
    const open = this.#open;
    const sandbox = open?.session.sandbox;
    if (!open || !sandbox || !open.session.checkout.isIntact || this.#isClosing) return;
    const { session, saver } = open;
    // A command stays on the revision that it began on.
    if (!this.conflicts.hasCommand()) await saver.follow();
    await this.services.stopDisplaced();
    const restarts = this.services.hasStopped && this.#rewrites === 0 ? this.#lastShell : undefined;
    const { checkout } = session;
    if (!checkout.mirror.follow()) return;
    if (restarts && !checkout.mayBeDirty) await checkout.prepare([restarts.cwd], { isQuiet: true });
    else if (checkout.isStale && (checkout.mayBeDirty || this.layout.isBoundReadonly))
      await withRoom(this.mount.closeHooks.checkoutRoot, () => checkout.update({ isQuiet: false }));
    await this.#tidy();
    if (restarts) await this.#startServices(sandbox, restarts);
  }

  /** Keeps the manifest, and does ahead what the next command would have to wait for. */
  async #tidy(): Promise<void> {
    const open = this.#open;
    if (!open) return;
    await open.session.checkout.save();
    open.saver.updateMark();
    if (open.session.sandbox && !this.#isClosing) await open.session.checkout.sync().catch(logCaught);
  }

  #saveUnasked(): void {
    if (this.#isClosing) return;
    if (this.#open && this.isCutOff) this.#soon("let go", () => this.#letGoIfCutOff());
    else this.saveBackground().catch(logCaught);
  }

  #planAutosave(): void {
    const isWanted = this.session?.checkout.hasUnsavedWork && !this.layout.readonly && !this.#isClosing;
    this.#autosave.update(isWanted && !this.conflicts.hasCommand() ? this.#open?.saver.background : undefined);
  }

  #soon(name: string, chore: () => Promise<void>): void {
    if (this.#turns.isDue(name)) return;
    const { background, closeHooks } = this.mount;
    this.#turns
      .share(name, chore)
      .catch((error) => background.failed("checkout", diskFailure(error, closeHooks.checkoutRoot.path)));
  }
}
