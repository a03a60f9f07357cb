import { constants } from "node:os";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import { noTerminalError } from "../protocol/input-errors.ts";
import type { Exit, ExitRecord, StartArgs, TerminalSize } from "../protocol/jobs.ts";
import type { Child, OnOutput } from "./child.ts";
import type { Launcher } from "./launcher.ts";
import type { Pauser } from "./pauser.ts";
import { GRACE_MS, type Grace, type Signaller } from "./signaller.ts";
import type { Tracer } from "./tracer.ts";

export interface JobHost {
  tracer: Tracer;
  pauser: Pauser;
  signaller: Signaller;
  launcher: Launcher;
  onDone(job: Job): void;
}

/** Where a job's output and exit go. */
export interface Recorder {
  onOutput: OnOutput;
  onExit(exit: ExitRecord): void | Promise<void>;
}

type StopReason = "stop" | "abort" | "timeout";

/** For a stop that no server has asked for. */
const OWN_GRACE: Grace = { ms: GRACE_MS };
/** For the helper of a terminal to notice that the job has gone. */
const HELPER_MS = 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const LAST_TURN_MS = 20;

/** One command or spawned process, with all that it starts. */
export class Job {
  readonly id: string;
  readonly isSpawned: boolean;
  /** Its shell has exited, or will never start. */
  hasExited = false;
  /** Its exit is on record. If it was told to end, all that it started is gone too. */
  isDone = false;
  /** Whether `write` and `endInput` are open to a server. */
  isPiped = false;
  readonly #host: JobHost;
  readonly #recorded = Promise.withResolvers<void>();
  readonly #done = Promise.withResolvers<void>();
  readonly #signalsSent = new Set<string>();
  readonly #graces: Grace[] = [];
  #started: Promise<Child | undefined> | undefined;
  #isCancelled = false;
  #reason: StopReason | undefined;
  #stopping: Promise<void> | undefined;
  #deadline: ReturnType<typeof setTimeout> | undefined;
  #lastInput: Promise<unknown> = Promise.resolve();
  #hasInputEnded = false;

  constructor(id: string, isSpawned: boolean, host: JobHost) {
    this.id = id;
    this.isSpawned = isSpawned;
    this.#host = host;
  }

  get isCancelled(): boolean {
    return this.#isCancelled;
  }

  get done(): Promise<void> {
    return this.#done.promise;
  }

  /** Resolves once it runs. If it rejects, the caller must `abandon` the job. */
  async start(args: StartArgs & { timeoutMs?: number }, recorder: Recorder): Promise<void> {
    const { pauser, launcher } = this.#host;
    const starting = pauser.inTurn(() => {
      if (this.#isCancelled) throw new FsError("EIO", "it was stopped before it could start");
      return launcher.start(args, this.isSpawned, recorder.onOutput);
    });
    this.#started = starting.catch(logCaught);
    const child = await starting;
    if (args.timeoutMs !== undefined) this.#keepDeadline(performance.now() + args.timeoutMs);
    void this.#follow(child, recorder)
      .catch(logCaught)
      .then(() => this.#finish());
  }

  /** For a job that has not started, and never will. */
  abandon(): void {
    this.#finish();
  }

  async signal(name: string): Promise<void> {
    await this.#started;
    this.#signalsSent.add(name);
    await this.#host.signaller.send((id) => id === this.id, name);
  }

  /** SIGTERM, then SIGKILL. Resolves when all is gone, and the exit is on record. */
  async stop(reason: StopReason, grace: Grace): Promise<void> {
    if (!this.#started) return this.cancel();
    if (!this.hasExited) this.#reason ??= reason;
    this.#graces.push(grace);
    const graces = this.#graces;
    const shortest = {
      get ms(): number {
        return Math.min(...graces.map(({ ms }) => ms));
      },
    };
    this.#stopping ??= this.#started
      .then(() => this.#host.signaller.stop((id) => id === this.id, shortest))
      .then(() => this.killed())
      .finally(() => {
        this.#stopping = undefined;
        graces.length = 0;
      });
    return this.#stopping;
  }

  /** Before it is killed. One that has not started yet never will. */
  async cancel(): Promise<void> {
    this.#isCancelled = true;
    this.#signalsSent.add("SIGKILL");
    await this.#started;
  }

  /** After its processes have gone. Resolves when the exit is on record. */
  async killed(): Promise<void> {
    const child = await this.#started;
    if (!child) return;
    const timer = setTimeout(() => child.killHelper?.(), HELPER_MS);
    await this.#recorded.promise;
    clearTimeout(timer);
  }

  /** In the order of the calls. Resolves when there is room. `EBADF` if nobody reads any more. */
  write(pieces: AsyncIterable<unknown> | Iterable<unknown>): Promise<void> {
    return this.#useInput(async (child) => {
      for await (const bytes of pieces) {
        if (!(bytes instanceof Uint8Array)) throw new FsError("EINVAL", "input must be bytes");
        if (!(await child.input.write(bytes))) throw closedInput();
      }
    });
  }

  endInput(): Promise<void> {
    const ended = this.#useInput((child) => child.input.close());
    this.#hasInputEnded = true;
    return ended;
  }

  async resize(size: TerminalSize): Promise<void> {
    const child = await this.#started;
    if (!child?.resize) throw noTerminalError();
    await this.#host.pauser.inTurn(() => (this.hasExited ? undefined : child.resize?.(size)));
  }

  #useInput(use: (child: Child) => void | Promise<void>): Promise<void> {
    if (this.#hasInputEnded) return Promise.reject(closedInput());
    const result = this.#lastInput.then(async () => {
      const child = await this.#started;
      if (!child || this.hasExited) throw closedInput();
      await use(child);
    });
    this.#lastInput = result.catch(logCaught);
    return result;
  }

  async #follow(child: Child, recorder: Recorder): Promise<void> {
    const exit = await child.exited;
    this.hasExited = true;
    clearTimeout(this.#deadline);
    if (!child.resize) child.input.close();
    await child.drained;
    const record = this.#recordOf(child.killHelper ? this.#withSignal(exit) : exit);
    try {
      await recorder.onExit(record);
    } finally {
      this.#recorded.resolve();
      if (record.stopped) await (this.#stopping ?? this.stop("stop", OWN_GRACE));
    }
  }

  #recordOf({ exitCode, signal }: Exit): ExitRecord {
    const reason = this.#reason;
    const record = { exitCode, signal, stopped: reason !== undefined || this.#signalsSent.has(signal ?? "") };
    if (reason === "timeout") return { ...record, exitCode: 124, timedOut: true };
    return reason === "abort" ? { ...record, exitCode: 130 } : record;
  }

  /** An exit code is taken for a signal if we have sent that. */
  #withSignal(exit: Exit): Exit {
    const sent = [...this.#signalsSent, ...(this.#reason ? ["SIGTERM", "SIGKILL"] : [])] as NodeJS.Signals[];
    return { signal: sent.find((name) => 128 + constants.signals[name] === exit.exitCode), ...exit };
  }

  #finish(): void {
    this.hasExited = true;
    this.isDone = true;
    this.#recorded.resolve();
    this.#done.resolve();
    this.#host.onDone(this);
    setImmediate(() => this.#host.launcher.prepare());
  }

  /** If this process was held up, timers fire before exits are heard of. So an exit that is waiting gets a turn. */
  #keepDeadline(deadline: number): void {
    const left = deadline - performance.now();
    const onTime = (): void => {
      if (left > 0) this.#keepDeadline(deadline);
      else this.stop("timeout", OWN_GRACE).catch(logCaught);
    };
    this.#deadline = setTimeout(onTime, Math.min(Math.max(left, LAST_TURN_MS), LONGEST_TIMER_MS));
  }
}

export function closedInput(): FsError {
  return new FsError("EBADF", "the process's input is closed");
}
