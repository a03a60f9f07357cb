import { logCaught, logging } from "../debug.ts";
import { asFailure, type FsError, hasCode } from "../errors.ts";
import { refusal } from "../provider/process-outcome.ts";
import { commandLabel, type Label, type OpenMount } from "../workspace/index.ts";
import type { Author } from "./conflict-tracker.ts";
import {
  type JournalEntry,
  lostError,
  type ProcessRecord,
  type Result,
  revivedError,
  storedError,
} from "./journal/entry.ts";
import type { Listed } from "./journal/journal.ts";
import { type JobControl, jobControl } from "./sandbox/job-control.ts";
import type { Sandbox } from "./sandbox/sandbox.ts";

/** What a spawned process needs of its checkout's coordinator. */
export interface Host {
  /** The connection to its remote machine is lost. */
  readonly isCutOff: boolean;
  /** Saves the background's work, and resolves to the revision that holds it. */
  commitSpawned(run: SpawnedRun): Promise<number>;
  /** Resolves once no command runs, whose writes so far a save would take with it. */
  commandsEnded(): Promise<void>;
  /** It takes no further part, for now or for good. */
  leave(run: SpawnedRun, forGood: boolean): Promise<void>;
}

/** By id: those that this server has taken charge of, and not yet settled. */
const tracked = new Map<string, SpawnedRun>();

/** A spawned process in this server's charge: waits for its end, commits its writes, and records what came of that. */
export class SpawnedRun implements Author {
  readonly isCommand = false;
  readonly entry: JournalEntry;
  readonly record: ProcessRecord;
  readonly mount: OpenMount;
  /** As the journal has it too, unless that is gone. */
  result: Result | undefined;
  /** The calls of `wait` that have been, or will be, told what came of it. */
  waits = 0;
  readonly #host: Host;
  readonly #sandbox: Sandbox | undefined;
  readonly #ended = Promise.withResolvers<void>();
  #unwatch = new AbortController();
  #isDetached = false;
  #isReleased = false;
  #isDismissed = false;
  #letIdle: (() => void) | undefined;
  #settling: Promise<void> | undefined;

  /** `watch` must follow. */
  constructor({ entry, record }: Listed, host: Host, mount: OpenMount, sandbox: Sandbox | undefined) {
    this.entry = entry;
    this.record = record;
    this.mount = mount;
    this.#host = host;
    this.#sandbox = sandbox?.id === record.sandbox ? sandbox : undefined;
    tracked.set(record.id, this);
  }

  static of(id: string): SpawnedRun | undefined {
    return tracked.get(id);
  }

  /** For as long as its sandbox runs. */
  get control(): JobControl | undefined {
    return this.#sandbox?.alive ? jobControl(this.#sandbox.peer, this.record.id) : undefined;
  }

  get isDetached(): boolean {
    return this.#isDetached;
  }

  /** Whether it is to outlive the mount. */
  get isStaying(): boolean {
    return this.#isDetached && !this.result && this.entry.isRunning;
  }

  /** That of its last commit. Undefined while it runs, and once it is settled. */
  get label(): Label | undefined {
    const { state, exitCode } = this.entry.status();
    if (this.result || state === "running") return undefined;
    const { command, id } = this.record;
    return { text: command && commandLabel(command), exitCode, process: id, isCommand: true };
  }

  /** It keeps the mount from going idle, and commits when the process ends. */
  watch(signal?: AbortSignal): void {
    try {
      this.#letIdle = this.mount.keepOpen();
    } catch (error) {
      // The mount is closing, and will see to this process.
      logCaught(error);
    }
    const abort = (): void => void this.control?.stop("abort").catch(logCaught);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void this.#ended.promise.then(() => signal?.removeEventListener("abort", abort));
    this.#awaitEnd();
  }

  /** From now on no shell owns it, a close of the mount leaves it running, and it keeps no server from exiting. */
  detach(): void {
    this.#isDetached = true;
    if (this.#letIdle) this.#awaitEnd();
  }

  /** Resolves when it and all that it has started are gone. */
  async tellToStop(): Promise<void> {
    await this.#sandbox?.jobs.stop(this.record.id);
    await this.#sandbox?.recorded(this.record.id);
  }

  /** Ends it and what it left running, unless it is detached, and resolves when that is committed. */
  async stop(): Promise<void> {
    if (this.#isDetached) return;
    const wasSettled = this.result !== undefined;
    await this.tellToStop();
    if (!wasSettled) await this.settle();
  }

  /** Leaves it to the next server. */
  async release(): Promise<void> {
    this.#isReleased = true;
    this.#unwatch.abort();
    this.#ended.resolve();
    await this.#leave(true);
  }

  /** A conflict, a name that cannot be stored, or an undone write is for good. After anything else the writes are still there. */
  fail(error: FsError): void {
    if (!hasCode(error, "ESTALE", "EINVAL", "EROFS") || this.result || this.entry.has("failure")) return;
    this.entry.writeIfThere("failure", storedError(error));
  }

  /** Its work is about to be discarded. The journal hears first, or a crash would leave half of that to be committed. */
  dismiss(error: FsError): void {
    if (this.result) return;
    this.#isDismissed = true;
    this.#conclude({ error: storedError(refusal(error)) });
  }

  /** Call it once the process has ended. Rejects if the commit has failed and may be tried again. */
  settle(): Promise<void> {
    this.#ended.resolve();
    this.#settling ??= this.#commit().finally(() => {
      this.#settling = undefined;
    });
    return this.#settling;
  }

  #awaitEnd(): void {
    this.#unwatch.abort();
    this.#unwatch = new AbortController();
    const { signal } = this.#unwatch;
    const ended = this.control?.ended({ signal, background: this.#isDetached }) ?? Promise.resolve();
    const onEnd = async (): Promise<void> => {
      await this.#sandbox?.recorded(this.record.id);
      if (!this.result) await this.#host.commandsEnded();
      if (!signal.aborted && tracked.get(this.record.id) === this) this.#settleUnasked();
    };
    // If the sandbox has died, the commit finds that out.
    ended.then(onEnd, logging(onEnd));
  }

  /** A failure is reported unless a call of `wait` is there to be told of it. A loss has been reported already. */
  #settleUnasked(): void {
    const { background } = this.mount;
    const fail = (error: unknown): void => (this.waits > 0 ? logCaught(error) : background.failed("process", error));
    this.settle().then(() => {
      if (!this.result || this.#isDismissed) return;
      if ("error" in this.result) fail(revivedError(this.result.error));
      else background.succeeded("process");
    }, logging(fail));
  }

  async #commit(): Promise<void> {
    if (this.#isReleased) return;
    try {
      // Checkout rule 10: the scan comes after they are gone.
      if (!this.entry.exit()) await this.tellToStop();
      // It may be running still, for the next connection or another server to find.
      if (this.#isReleased || this.#host.isCutOff) return;
      const exit = this.entry.exit() ?? "lost";
      this.entry.writeIfThere("exit", exit);
      if (this.result) return;
      const revision = await this.#host.commitSpawned(this);
      if (this.result) return;
      const error = exit === "lost" ? storedError(lostError(this.record.id)) : this.entry.read("failure");
      this.#conclude(error ? { error } : { revision });
    } catch (error) {
      if (!this.result) throw asFailure(error);
      logCaught(error);
    } finally {
      await this.#leave(this.result !== undefined);
    }
  }

  #leave(forGood: boolean): Promise<void> {
    this.#letIdle?.();
    this.#letIdle = undefined;
    if (forGood && tracked.get(this.record.id) === this) tracked.delete(this.record.id);
    return this.#host.leave(this, forGood);
  }

  #conclude(result: Result): void {
    this.result = result;
    this.entry.writeIfThere("result", result);
  }
}
