import { logCaught } from "../debug.ts";
import { FsError, hasCode } from "../errors.ts";
import type { Exit, Job } from "../provider/contract.ts";
import { workspacePath } from "../vfs/host-paths.ts";
import type { OpenMount } from "../workspace/index.ts";
import { diskFailure } from "./checkout-session.ts";
import type { Author } from "./conflict-tracker.ts";
import type { Begun, Coordinator, Needs, StepOptions } from "./coordinator.ts";
import type { SandboxCommand } from "./sandbox/sandbox.ts";

/** After a timeout or an abort, a commit is given up when it has not moved for this long. */
const STALLED_MS = 1500;
/** Signs of life without progress, which a command can forge, count for this many of those spans. */
const MOST_BUSY_STALLS = 40;
/** What the last record of a commit may take after a timeout or an abort, for each operation and each byte. */
const GRACE_MS = { operation: 0.5, byte: 0.001, most: 30_000 };

/** One real command: brings the checkout up to date, runs, scans, and puts the changes into the command's batch. */
export class CommandRun implements Author {
  readonly isCommand = true;
  /** Defined once it has been started. */
  process: SandboxCommand | undefined;
  readonly #job: Job;
  readonly #mount: OpenMount;
  readonly #coordinator: Coordinator;
  #moves = 0;
  /** How often a commit has been found moving since its last progress. */
  #busyStalls = 0;
  #bytes = 0;
  /** Defined once it has ended by itself, if its scan was asked for ahead. */
  #passedGate: string | undefined;

  constructor(job: Job, mount: OpenMount, coordinator: Coordinator) {
    this.#job = job;
    this.#mount = mount;
    this.#coordinator = coordinator;
  }

  fail(error: FsError): void {
    this.#job.fail(error);
  }

  async run(shell: Needs): Promise<Exit> {
    const job = this.#job;
    job.afterCommit((failure) => this.#coordinator.end(this, failure));
    const begun = await this.#begin(shell);
    if (!begun) return { exitCode: 1 };
    let exitCode = 1;
    try {
      if (begun.notices) await job.write("stderr", begun.notices);
      exitCode = await this.#execute(begun);
    } catch (error) {
      if (!hasCode(error, "EIO")) throw error;
      logCaught(error);
      job.fail(error);
    } finally {
      job.exited();
      if (!this.#passedGate) begun.dropScan?.();
      await this.#commit();
      begun.dropScan?.();
    }
    return { exitCode };
  }

  async #begin(shell: Needs): Promise<Begun | undefined> {
    const { cancellation } = this.#job;
    try {
      const options = this.#options("checkout", cancellation.signal);
      return await cancellation.awaitStore(this.#coordinator.begin(this, this.#mount, shell, options));
    } catch (error) {
      if (hasCode(error, "ENOTSUP")) throw error;
      logCaught(error);
      if (error !== cancellation.signal.reason) this.fail(diskFailure(error, this.#mount.closeHooks.checkoutRoot.path));
      return undefined;
    }
  }

  async #execute({ sandbox, gate, dropScan }: Begun): Promise<number> {
    const { text, cwd, env, stdin, cancellation, foreground } = this.#job;
    const terminal = foreground?.terminal && (await sandbox.jobs.makesTerminals()) ? foreground.terminal : undefined;
    const process = sandbox.run({
      command: foreground?.command ?? text,
      terminal,
      gate,
      cwd: workspacePath(cwd),
      env,
      stdin: typeof stdin === "string" ? Buffer.from(stdin) : stdin,
      onOutput: (stream, bytes) => this.#job.write(stream, bytes),
    });
    this.process = process;
    let stopped: Promise<void> | undefined;
    const stop = (): void => {
      dropScan?.();
      stopped = process.stop();
      stopped.catch(logCaught);
    };
    cancellation.onStop(stop);
    foreground?.onStart?.(process, terminal !== undefined);
    try {
      const { exitCode } = await process.ended;
      if (!stopped) this.#passedGate = gate;
      return exitCode;
    } finally {
      cancellation.signal.removeEventListener("abort", stop);
      // Checkout rule 10: the scan comes after they are gone.
      await stopped;
    }
  }

  /** A stopped command's changes are committed too, for as long as that gets on. */
  async #commit(): Promise<void> {
    const job = this.#job;
    const giveUp = new AbortController();
    const options = { ...this.#options("commit", giveUp.signal), gate: this.#passedGate };
    const committing = this.#coordinator.commit(this, this.#mount.context, options);
    for (let moves = -1; moves !== this.#moves && this.#busyStalls++ < MOST_BUSY_STALLS; ) {
      moves = this.#moves;
      const operations = await job.cancellation.awaitStore(committing, STALLED_MS);
      if (operations === undefined) continue;
      // A program that ignores SIGTERM has used up the time that the store gets after a stop.
      const graceMs = STALLED_MS + operations * GRACE_MS.operation + this.#bytes * GRACE_MS.byte;
      job.allowCommit(Math.min(graceMs, GRACE_MS.most));
      return;
    }
    const failure = new FsError("EIO", "the store has not answered, so the command's writes wait for the next commit");
    giveUp.abort(failure);
    committing.catch(logCaught);
    job.fail(failure);
  }

  #options(phase: "checkout" | "commit", signal: AbortSignal): StepOptions {
    return {
      signal,
      onBusy: () => void this.#moves++,
      onProgress: (progress) => {
        this.#moves++;
        this.#busyStalls = 0;
        if (phase === "commit") this.#bytes = progress.bytes;
        this.#job.onProgress?.({ ...progress, phase });
      },
    };
  }
}
