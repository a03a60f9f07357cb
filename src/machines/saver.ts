import { logCaught, logging } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import { refusal } from "../provider/process-outcome.ts";
import { sleep, systemRuntime } from "../runtime.ts";
import { type CallContext, type OpenMount, overtaken } from "../workspace/index.ts";
import { BackgroundWork, UNSPAWNED } from "./background-work.ts";
import type { PassOptions } from "./checkout/checkout.ts";
import type { CommitRequest } from "./checkout/commit.ts";
import { withRoom } from "./checkout/eviction.ts";
import { type CheckoutSession, diskFailure } from "./checkout-session.ts";
import {
  type Author,
  type ConflictTracker,
  listed,
  quoted,
  unseenError,
  unsupportedError,
} from "./conflict-tracker.ts";
import type { Layout } from "./layout.ts";
import { type Losses, lossAt } from "./losses.ts";
import { meeting } from "./meeting.ts";
import type { Services } from "./services.ts";
import type { SpawnedRun } from "./spawned-run.ts";

export type StepOptions = Omit<PassOptions, "isQuiet"> & Pick<CommitRequest, "gate">;

type InBatch = CommitRequest["inBatch"];

/** What a checkout's coordinator keeps for longer than one session. */
export interface Shared {
  readonly mount: OpenMount;
  readonly layout: Layout;
  readonly conflicts: ConflictTracker;
  readonly losses: Losses;
  readonly services: Services;
  /** The spawned processes that have no result yet. */
  readonly spawned: ReadonlySet<SpawnedRun>;
}

/** What the workspace will never take, however often it is offered. */
export const REFUSALS = ["EDQUOT", "ESTALE", "EFBIG", "EROFS"] as const;

const BACKGROUND_LABEL = "(background processes)";
/** How often a save begins again because another writer has come between. */
const TRIES = 5;
/** Another job's scratch file gets this long to go, before a commit that is over quota is refused. */
const SCRATCH = { tries: 5, ms: 400 };

/** Takes what programs have written into the workspace, or gives it up and says so. Its calls must not overlap. */
export class Saver {
  readonly background = new BackgroundWork();
  readonly #session: CheckoutSession;
  readonly #shared: Shared;
  /** A refusal has begun, and not yet put the checkout back. */
  #isDiscarding = false;
  /** The last save that did not fit. */
  #overQuota: { failure: FsError; setting: string; bytes: number } | undefined;

  constructor(session: CheckoutSession, shared: Shared) {
    this.#session = session;
    this.#shared = shared;
  }

  /** A command's commit, as an edit of `context`'s batch. Resolves to the number of operations. */
  async commitCommand(author: Author, context: CallContext, options: StepOptions): Promise<number> {
    const { mount, layout, conflicts } = this.#shared;
    await this.clearIfDead();
    if (!conflicts.has(author)) return 0;
    return this.#judging(true, async () => {
      const { checkout } = this.#session;
      checkout.throwIfGone();
      if (layout.isBoundReadonly) return 0;
      if (mount.readonly) return this.#refuseWrites();
      if (!checkout.mirror.follow()) throw overtaken(checkout.mirror.description);
      const background = (paths: string[]): string[] => this.background.among(paths);
      return this.#commit({ ...options, looksFirst: false, inBatch: (edit) => edit(context), background }, author);
    });
  }

  /** Machine rule 3: resolves once all that processes have written so far is durable, as a commit of its own. */
  async saveBackground(ended?: SpawnedRun, options: StepOptions = {}): Promise<void> {
    const { mount, layout } = this.#shared;
    await this.clearIfDead();
    if (layout.isBoundReadonly || !this.#session.checkout.hasUnsavedWork) return;
    await this.#judging(ended !== undefined, async () => {
      if (mount.readonly) return void (ended && (await this.#refuseWrites()));
      for (let tries = 1; tries <= TRIES; tries++) {
        await this.follow();
        try {
          if (await this.#trySave(ended, options)) return;
        } catch (error) {
          if (!hasCode(error, "ESTALE")) throw error;
          logCaught(error);
        }
      }
      throw new FsError("EBUSY", "other writers kept coming between, so background work waits for the next save");
    });
    this.updateMark();
  }

  /** Machine rule 6: brings the checkout onto another writer's commits, if the mount shows any. */
  async follow(): Promise<void> {
    const session = this.#session;
    session.checkout.throwIfGone();
    if (session.checkout.mirror.follow()) return;
    await this.#shared.mount.settle();
    if (session.checkout.mirror.follow()) return;
    const claim = session.mark.read()?.claim;
    await session.reopenCheckout();
    await this.admitCommits(claim);
  }

  /**
   * Delivers what has been committed since a checkout that was just opened was saved. That stops nothing, unless it meets
   * unsaved work or a file that is open for writing. `claim` is that of the server which saved it.
   */
  async admitCommits(claim: string | undefined): Promise<void> {
    const { mount, services } = this.#shared;
    const { checkout, sandbox } = this.#session;
    await services.stopDisplaced();
    if (!checkout.mayBeDirty) return;
    const failure = overtaken(checkout.mirror.description);
    if (!checkout.saved) return this.refuse(failure);
    const { steps, arrived } = await checkout.pendingSteps();
    if (steps.length > 0) {
      const since = await mount.commitsAfter(checkout.saved.revision);
      // This machine's own file calls are told where they win, like any that are delivered late.
      const isOurs = since?.every((commit) => commit.claim === claim || mount.isOwnClaim(commit.claim));
      const open = (await sandbox?.jobs.openFiles()) ?? [];
      const met = meeting(
        steps.map(({ path, before, stored }) => ({ path, isNewFolder: !before && stored?.type === "directory" })),
        [...open.map(({ path }) => path), ...(isOurs ? [] : await checkout.findDirt("all"))],
      );
      if (met.length > 0) {
        const reason = `${failure.reason}, since it changed ${listed(met.map(quoted))}, which they were using`;
        return this.refuse(new FsError("ESTALE", reason, { path: met[0] }));
      }
      const renames = since?.toReversed().flatMap((commit) => commit.renames) ?? [];
      // A rename that has been made already would now move what has taken its source's place.
      const renamed = renames.flat().map((path) => ({ path }));
      if (checkout.saved.isExact && meeting(renamed, arrived).length === 0) checkout.noteRenames(renames);
    }
    await checkout.update({ isQuiet: false });
    await checkout.save();
  }

  /** Machine rule 7: stops the jobs that have one of these paths open for writing. Returns whether there were any. */
  async stopHolders(paths: string[]): Promise<boolean> {
    const { spawned, services } = this.#shared;
    const { sandbox } = this.#session;
    const files = (await sandbox?.jobs.openFiles()) ?? [];
    const changes = paths.map((path) => ({ path }));
    const met = meeting(
      changes,
      files.map(({ path }) => path),
    );
    const holders = new Set(files.flatMap(({ path, job }) => (met.includes(path) ? job : [])));
    if (!sandbox || holders.size === 0) return false;
    services.restartLater([...spawned].filter(({ record }) => holders.has(record.id)));
    await Promise.all(Array.from(holders, (job) => sandbox.jobs.stop(job)));
    sandbox.notify(`a restore, revert or merge changed ${listed(met.map(quoted))}, and stopped what was writing there`);
    return true;
  }

  /** Machine rule 8: a command whose machine has gone is absent. Without one, what is on disk is one instant, and is saved. */
  async clearIfDead(): Promise<void> {
    if (!this.#session.site.hasDied) return;
    await this.#session.site.stop();
    if (!this.#shared.conflicts.hasCommand() || !this.#session.checkout.isIntact) return;
    const reason = "the sandbox ended while a command was running, and nothing since the last commit was saved";
    await this.refuse(new FsError("EIO", reason, { cure: "run the command again" }));
  }

  /** Checkout rule 6: stops every process, and discards their work. */
  async refuse(failure: FsError): Promise<void> {
    const session = this.#session;
    const tell = this.dismiss(failure);
    const hadJobs = this.background.jobs.length > 0;
    // Or the next server would save a checkout that is half put back.
    this.#isDiscarding = true;
    this.updateMark();
    await session.sandbox?.jobs.stopAll();
    if (session.site.hasDied) await session.site.stop();
    this.background.forget();
    const lost = await session.checkout.reset();
    this.#isDiscarding = false;
    this.updateMark();
    if (lost.length > 0) tell(lossAt(failure, lost));
    else if (hadJobs) tell(new FsError(failure.code, `${failure.reason}; they were stopped`));
  }

  /** Fails all who are running, before their work is discarded. Returns what tells of the loss. */
  dismiss(failure: FsError): (loss: FsError) => void {
    const { mount, conflicts, spawned, losses, services } = this.#shared;
    const runs = [...spawned].filter(({ result }) => !result);
    const hasCommand = conflicts.hasCommand();
    const hasBackground = runs.length > 0 || this.background.jobs.some((job) => job !== UNSPAWNED);
    // A process that has ended alone answers for its own writes: to its `wait`, or else to `onError`.
    const alone = runs.length === 1 && runs.find(({ record, label }) => label && record.id === this.background.soleJob);
    services.restartLater(runs);
    for (const run of runs) run.dismiss(failure);
    conflicts.dismiss(failure);
    return (loss) => {
      if (!hasCommand) losses.keep(loss, runs);
      if (alone && alone.waits > 0) return;
      if (!hasCommand || hasBackground) mount.background.failed("process", alone ? refusal(loss) : loss);
    };
  }

  /** Tells the next server whether the checkout may hold background work. `but` is a command that has ended. */
  updateMark(but?: Author): void {
    const { mount, conflicts, layout } = this.#shared;
    const { checkout, mark } = this.#session;
    if (layout.readonly || !checkout.isIntact) return;
    const { jobs, recentPaths: paths } = this.background;
    const hasCommand = conflicts.hasCommand(but);
    const isRefused = this.#isDiscarding;
    // What a command writes by itself is no loss if the server dies, since nobody was told that it had ended.
    const isNeeded = checkout.hasUnsavedWork && (!hasCommand || jobs.some((job) => job !== UNSPAWNED));
    mark.set(isNeeded || isRefused ? { claim: mount.ownClaim, jobs, paths, hasCommand, isRefused } : undefined);
  }

  /** False if it must be done again. */
  async #trySave(ended: SpawnedRun | undefined, options: StepOptions): Promise<boolean> {
    const { mount, services } = this.#shared;
    const { checkout } = this.#session;
    // Machine rule 4. The first scan that begins after a process's end makes that process's last commit.
    const runs = [...(ended ? [ended] : []), ...this.#shared.spawned];
    const last = runs.find(({ label }) => label);
    const inBatch: InBatch = async (edit) => {
      await mount.catchUp();
      // Machine rule 9. What it writes as it stops belongs to this save.
      if (await services.stopDisplaced()) throw new FsError("ESTALE", "a service has moved to another machine");
      if (!checkout.mirror.follow()) throw overtaken(checkout.mirror.description);
      const sole = runs.find(({ record }) => record.id === this.background.soleJob);
      const label = last?.label ?? { text: BACKGROUND_LABEL };
      last?.entry.writeIfThere("committing", true);
      await mount.inBatch({ ...label, tags: sole?.record.tags, background: true }, edit);
      checkout.markConfirmed();
    };
    const looksFirst = this.background.isLikelyIdle;
    if (checkout.mayBeDirty)
      await this.#unlessOverQuota(inBatch, (inBatch) => this.#commit({ ...options, looksFirst, inBatch }));
    if (checkout.isUnconfirmed) {
      // An earlier commit has this work, and may have failed. A writer that was fenced has dropped it.
      await mount.confirm().catch((error) => {
        if (checkout.mirror.follow()) throw error;
        logCaught(error);
      });
      if (!checkout.mirror.follow()) return false;
      checkout.markConfirmed();
    }
    await checkout.save();
    return true;
  }

  /** Work that did not fit is not uploaded again while it has only grown, in the same files and under the same quota. */
  async #unlessOverQuota(inBatch: InBatch, commit: (inBatch: InBatch) => Promise<number>): Promise<void> {
    const { mount } = this.#shared;
    const setting = async (): Promise<string> =>
      JSON.stringify([mount.revision, mount.context.policy(), await this.#session.checkout.findDirt("all")]);
    const before = this.#overQuota;
    const known = before && before.setting === (await setting()) ? before : undefined;
    this.#overQuota = undefined;
    try {
      await commit((edit) =>
        known && this.background.scannedBytes >= known.bytes ? Promise.reject(known.failure) : inBatch(edit),
      );
    } catch (failure) {
      if (hasCode(failure, "EDQUOT"))
        this.#overQuota = { failure, setting: await setting(), bytes: this.background.scannedBytes };
      throw failure;
    }
  }

  async #commit(
    request: Omit<CommitRequest, "isAlone" | "quota" | "onScan" | "cameLate">,
    command?: Author,
  ): Promise<number> {
    const { mount, conflicts, losses } = this.#shared;
    const { background } = this;
    let count = 0;
    await this.#session.checkout.commit(
      {
        ...request,
        isAlone: !conflicts.hasCommand(command),
        quota: mount.context.policy(),
        onScan: (start) => background.noteScan(start),
        cameLate: (path) => conflicts.cameLate(path),
      },
      ({ operations, paths, unseen, unsupported }) => {
        count = operations;
        this.#isDiscarding = false;
        background.noteCommit(command ? undefined : paths);
        if (conflicts.hasCommand(command)) background.noteJob(UNSPAWNED);
        for (const error of [
          unseen.length > 0 && unseenError(unseen),
          unsupported.length > 0 && unsupportedError(unsupported),
        ]) {
          if (!error) continue;
          conflicts.failUnscanned(error);
          if (!conflicts.hasCommand()) losses.tell(mount, error, [...this.#shared.spawned]);
        }
      },
    );
    return count;
  }

  /**
   * Checkout rule 6: a refusal resets the checkout, and any other failure leaves its dirt for the next commit. But work
   * that is still going on may yet come to fit, so it is refused only where a job's end `isFinal` for it.
   */
  async #judging<T>(isFinal: boolean, save: () => Promise<T>): Promise<T> {
    const session = this.#session;
    const { background } = this;
    for (let tries = 1; ; tries++) {
      try {
        return await withRoom(this.#shared.mount.closeHooks.checkoutRoot, save);
      } catch (error) {
        logCaught(error);
        const failure = diskFailure(error, session.home.path);
        session.checkout.throwIfGone();
        await this.clearIfDead();
        const mayComeToFit = hasCode(failure, "EDQUOT", "EFBIG") && !background.wasQuiet;
        if (!isFinal && (mayComeToFit || !hasCode(failure, ...REFUSALS))) {
          background.noteFailure(await session.checkout.findDirt("all").catch(logging(() => [])));
        } else if (mayComeToFit && background.hasFailedToSave) {
          const reason = `${failure.reason}; background work is over the limit, so all waits on this machine until it fits`;
          throw new FsError(failure.code, reason, { cure: "remove files, or stop the process that writes them" });
        } else if (mayComeToFit && tries <= SCRATCH.tries) {
          await sleep(systemRuntime, SCRATCH.ms);
          continue;
        } else if (hasCode(failure, ...REFUSALS)) {
          await this.refuse(failure);
        }
        throw failure;
      }
    }
  }

  /** A provider without walls cannot make the checkout read-only, so what was written is undone. */
  async #refuseWrites(): Promise<number> {
    const dirt = await this.#session.checkout.findDirt();
    if (dirt.length === 0) return 0;
    throw new FsError("EROFS", `the workspace is read-only, so the changes to ${listed(dirt.map(quoted))} were undone`);
  }
}
