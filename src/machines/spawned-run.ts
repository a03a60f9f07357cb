import { logCaught, logging } from "../debug.ts";
import { asFailure, type FsError, hasCode } from "../errors.ts";
import { listen } from "../host/fifo.ts";
import { dismissKeeper } from "../host/stop-processes.ts";
import { refusal } from "../provider/process-outcome.ts";
import { systemRuntime } from "../runtime.ts";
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
import type { Sandbox } from "./sandbox/sandbox.ts";

/** What a spawned process needs of its checkout's coordinator. */
export interface Host {
  readonly sandbox: Sandbox | undefined;
  /** Scans and commits as `run`'s own batch, and resolves to the revision that it left. */
  commitSpawned(run: SpawnedRun, label: Label): Promise<number>;
  /** It takes no further part, for now or for good. */
  leave(run: SpawnedRun, forGood: boolean): Promise<void>;
}

/** A process that no shell owns must not keep the server from exiting, so it is looked at on a background timer. */
const DETACHED_LOOK_MS = 200;

/** By their entry's folder: those that this server has taken charge of, and not yet settled. */
const tracked = new Map<string, SpawnedRun>();

/** A spawned process in this server's charge: waits for its end, commits its writes, and records what came of that. */
export class SpawnedRun implements Author {
  readonly id: string;
  /** Known once it has been given a checkout. */
  entry!: JournalEntry;
  /** As the journal has it too, unless that is gone. */
  result: Result | undefined;
  /** The calls of `wait` that have been, or will be, told what came of it. */
  waits = 0;
  readonly #host: Host;
  readonly #unwatch = new AbortController();
  readonly #ended = Promise.withResolvers<void>();
  #record: ProcessRecord | undefined;
  #background: OpenMount["background"] | undefined;
  #isDetached = false;
  #isReleased = false;
  #mustStop = false;
  #letIdle: (() => void) | undefined;
  #cancelLook: (() => void) | undefined;
  #settling: Promise<void> | undefined;
  /** What stood in the way of the present try at a commit. */
  #setback: FsError | undefined;

  constructor(id: string, host: Host) {
    this.id = id;
    this.#host = host;
  }

  static of(entry: JournalEntry): SpawnedRun | undefined {
    return tracked.get(entry.folder);
  }

  /** Whether it is to outlive the mount. */
  get isStaying(): boolean {
    return this.#isDetached && !this.result && this.entry.isRunning;
  }

  /** Call it once the process runs. It keeps the mount from going idle, and commits when the process ends. */
  watch(record: ProcessRecord, mount: OpenMount, signal?: AbortSignal): void {
    this.#record = record;
    this.#background = mount.background;
    tracked.set(this.entry.folder, this);
    if (this.result) this.#conclude(this.result);
    if (this.#mustStop) this.tellToStop();
    try {
      this.#letIdle = mount.keepOpen();
    } catch (error) {
      // The mount is closing, and will see to this process.
      logCaught(error);
    }
    const abort = (): void => void this.entry.tell("abort");
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void this.#ended.promise.then(() => signal?.removeEventListener("abort", abort));
    const look = (): void => this.#look();
    listen(this.entry.alive, { signal: this.#unwatch.signal }).then(look, logging(look));
  }

  /** Once it has been told to stop, a close may be waiting for its commit, and the server must stay for that. */
  #look(): void {
    this.#cancelLook = undefined;
    if (this.#isReleased) return;
    if (!this.entry.isRunning) this.#settleUnasked();
    else this.#cancelLook = systemRuntime.after(DETACHED_LOOK_MS, () => this.#look(), { background: !this.#mustStop });
  }

  /** A failure is reported unless a call of `wait` is there to be told of it. */
  #settleUnasked(): void {
    const fail = (error: unknown): void =>
      this.waits > 0 ? logCaught(error) : this.#background?.failed("process", error);
    this.settle().then(() => {
      if (this.result && "error" in this.result) fail(revivedError(this.result.error));
      else if (this.result) this.#background?.succeeded("process");
    }, logging(fail));
  }

  /** From now on no shell owns it, and a close of the mount leaves it running. */
  detach(): void {
    this.#isDetached = true;
    this.#unwatch.abort();
  }

  /** One that is still starting is told once it runs. */
  tellToStop(): void {
    this.#mustStop = true;
    this.entry.tell("stop");
    if (!this.#cancelLook) return;
    this.#cancelLook();
    this.#cancelLook = systemRuntime.after(0, () => this.#look());
  }

  /** Ends it and what it left running, unless it is detached, and resolves when that is committed. */
  async stop(): Promise<void> {
    if (this.#isDetached) return;
    this.tellToStop();
    await this.#ended.promise;
    const wasSettled = this.result !== undefined;
    if (this.#record) await this.#host.sandbox?.stopCommand(this.#record.tag);
    if (!wasSettled) await this.settle();
  }

  /** Leaves it to the next server, or gives it up if it never started. */
  async release(): Promise<void> {
    this.#isReleased = true;
    this.#ended.resolve();
    if (this.#record) tracked.delete(this.entry.folder);
    this.#letIdle?.();
    this.#letIdle = undefined;
    await this.#host.leave(this, true);
  }

  /** A conflict, a name that cannot be stored, or an undone write is for good. After anything else the writes are still there. */
  fail(error: FsError): void {
    if (!hasCode(error, "ESTALE", "EINVAL", "EROFS")) this.#setback = error;
    else if (!this.result && !this.entry.has("failure")) this.entry.writeIfThere("failure", storedError(error));
  }

  /** Its work is about to be discarded. The journal hears first, or a crash would leave half of that to be committed. */
  dismiss(error: FsError): void {
    if (this.result) return;
    this.#conclude({ error: storedError(refusal(error)) });
    this.tellToStop();
  }

  /** Call it once the process has ended. Rejects if the commit has failed and may be tried again. */
  settle(): Promise<void> {
    this.#ended.resolve();
    this.#settling ??= this.#commit().finally(() => {
      this.#settling = undefined;
    });
    return this.#settling;
  }

  async #commit(): Promise<void> {
    const { tag, command, tags } = this.#record as ProcessRecord;
    if (this.#isReleased) return;
    try {
      const exit = this.entry.read("exit");
      // Checkout rule 10: the scan comes after they are gone.
      if (!exit || exit.stopped) await this.#host.sandbox?.stopCommand(tag);
      await dismissKeeper(this.entry.folder);
      if (this.result) return;
      this.#setback = undefined;
      this.entry.writeIfThere("committing", true);
      const label = {
        text: command && commandLabel(command),
        exitCode: exit?.exitCode,
        tags,
        process: this.id,
        isCommand: true,
      };
      const revision = await this.#host.commitSpawned(this, label);
      if (this.result) return;
      if (this.#setback) throw this.#setback;
      const error = exit ? this.entry.read("failure") : storedError(lostError(this.id));
      this.#conclude(error ? { error } : { revision });
    } catch (error) {
      if (!this.result) throw asFailure(error);
      logCaught(error);
    } finally {
      this.#letIdle?.();
      this.#letIdle = undefined;
      if (this.result) tracked.delete(this.entry.folder);
      await this.#host.leave(this, this.result !== undefined);
    }
  }

  #conclude(result: Result): void {
    this.result = result;
    this.entry.writeIfThere("result", result);
  }
}
