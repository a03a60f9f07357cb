import type { Waiter } from "../streams/channel.ts";
import type { ScriptRun } from "./script-run.ts";

export const SIGNALS: readonly string[] =
  "EXIT HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS".split(
    " ",
  );

const HARMLESS = ["EXIT", "CHLD", "CONT", "URG", "WINCH"];

/** The name, such as `TERM`, of a signal given as `15`, `term` or `SIGTERM`. */
export function signalNamed(text: string): string | undefined {
  const name = /^\d+$/.test(text) ? SIGNALS[Number(text)] : text.toUpperCase().replace(/^SIG/, "");
  return name && SIGNALS.includes(name) ? name : undefined;
}

/** A shell as something that waits, and is signalled. */
export class Process implements Waiter {
  readonly pid: number;
  /** The handlers of `trap`, by condition. An empty one ignores its signal. */
  readonly handlers = new Map<string, string>();
  /** Signals whose handlers have yet to run. */
  readonly pending: string[] = [];
  killedBy: string | undefined;
  /** It runs in the background, where the signals of a keyboard do not count. */
  isJob: boolean;
  readonly #run: ScriptRun;
  readonly #parent: Process | undefined;
  readonly #children = new Set<Process>();
  readonly #waits = new Set<(error?: Error) => void>();
  #successor: Process | undefined;
  #abort: AbortController | undefined;
  #sleeps = 0;

  /** With `replaces`, it takes the parent's pid and signals, as the last command of a child does by `exec`. */
  constructor(run: ScriptRun, parent?: Process, replaces = false) {
    this.pid = parent && replaces ? parent.pid : run.newPid();
    if (parent && replaces) parent.#successor = this;
    this.isJob = parent?.isJob ?? false;
    this.#run = run;
    this.#parent = parent;
    run.processes.set(this.pid, this);
    if (parent) parent.#children.add(this);
    for (const [signal, handler] of parent?.handlers ?? [])
      if (handler === "" && signal !== "EXIT") this.handlers.set(signal, "");
  }

  get sleeps(): number {
    return this.#sleeps + (this.#parent?.sleeps ?? 0);
  }

  /** For just-bash's commands and the user's: it aborts when the process is killed. */
  get signal(): AbortSignal {
    this.#abort ??= new AbortController();
    return this.#abort.signal;
  }

  /** Throws if the process must end. */
  check(): void {
    if (this.killedBy) throw this.#run.exit(128 + SIGNALS.indexOf(this.killedBy));
    if (this.#run.isOver) throw this.#run.exit(126);
  }

  /** Waits for `event` while others run. Undefined if `isInterruptible`, and a signal with a handler came first. */
  block<T>(event: Promise<T>): Promise<T>;
  block<T>(event: Promise<T>, isInterruptible: true): Promise<T | undefined>;
  async block<T>(event: Promise<T>, isInterruptible = false): Promise<T | undefined> {
    await this.#run.beforeWait();
    this.check();
    const { promise, resolve, reject } = Promise.withResolvers<T | undefined>();
    const onWake = (): void => {
      if (this.killedBy || this.#run.isOver || (isInterruptible && this.pending.length > 0)) resolve(undefined);
    };
    this.#waits.add(onWake);
    event.then(resolve, reject);
    onWake();
    const value = await promise.finally(() => this.#waits.delete(onWake));
    this.check();
    return value;
  }

  async sleep(ms: number): Promise<void> {
    await this.#run.beforeWait();
    await this.block(this.#run.services.sleep?.(ms) ?? this.#run.after(ms));
    this.#sleeps++;
  }

  /** A signal that ends the process ends those that it started too. */
  kill(signal: string): void {
    if (this.#successor) {
      this.#successor.kill(signal);
      return;
    }
    const handler = signal === "KILL" ? undefined : this.handlers.get(signal);
    if (handler === "" || signal === "EXIT" || (!handler && HARMLESS.includes(signal))) return;
    if (!handler && this.isJob && (signal === "INT" || signal === "QUIT")) return;
    if (handler) this.pending.push(signal);
    else {
      this.killedBy ??= signal;
      this.#abort?.abort();
      for (const child of this.#children) child.kill(signal);
    }
    this.wake();
  }

  wake(): void {
    for (const onWake of this.#waits) onWake();
  }

  ended(): void {
    this.#run.processes.delete(this.pid);
    if (this.#parent) this.#parent.#children.delete(this);
  }
}
