import { AsyncLocalStorage } from "node:async_hooks";
import { systemRuntime } from "../runtime.ts";

/** From the timeout or abort: when the store is no longer waited for. */
const LEAVE_STORE_AFTER_MS = 1000;

export type Interruption = "timeout" | "abort";

/** Tells one command to stop, and owns every timer of it. */
export class Cancellation {
  /** A provider may call in from a context in which timers are blocked. */
  readonly #outside = AsyncLocalStorage.snapshot();
  readonly #cleanups = new Set<() => void>();
  readonly #stop = new AbortController();
  readonly #storeLeft = Promise.withResolvers<undefined>();
  readonly #deadline: number;
  #disposed = false;
  #interruption: Interruption | undefined;

  constructor({ timeoutMs = Infinity, signal }: { timeoutMs?: number; signal?: AbortSignal }) {
    this.#deadline = systemRuntime.now() + timeoutMs;
    if (timeoutMs !== Infinity) this.after(timeoutMs, () => this.interrupt("timeout"));
    const onAbort = (): void => this.interrupt("abort");
    signal?.addEventListener("abort", onAbort);
    this.#cleanups.add(() => signal?.removeEventListener("abort", onAbort));
    if (signal?.aborted) onAbort();
  }

  /** Aborts at the stop, whatever its cause. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  get remainingMs(): number {
    return this.#deadline - systemRuntime.now();
  }

  /** Asks the clock, since a busy script can keep the timer from firing. */
  get interruption(): Interruption | undefined {
    if (this.remainingMs <= 0) this.interrupt("timeout");
    return this.#interruption;
  }

  get isStopped(): boolean {
    return this.interruption !== undefined || this.#disposed || this.signal.aborted;
  }

  interrupt(interruption: Interruption): void {
    if (this.#interruption) return;
    this.#interruption = interruption;
    this.stop();
    this.after(LEAVE_STORE_AFTER_MS, () => this.#storeLeft.resolve(undefined));
  }

  /** A stop that is neither a timeout nor an abort, as after a failure. */
  stop(): void {
    this.#outside(() => this.#stop.abort());
  }

  /** Runs `task` at the stop, or now if that is past. */
  onStop(task: () => void): void {
    if (this.signal.aborted) task();
    else this.signal.addEventListener("abort", task);
  }

  /** Undefined if the stop comes first. */
  unlessStopped<T>(promise: Promise<T>): Promise<T | undefined> {
    return Promise.race([promise, new Promise<undefined>((resolve) => this.onStop(() => resolve(undefined)))]);
  }

  /** A timer that ends with the command. */
  after(ms: number, task: () => void): void {
    if (this.#disposed) return;
    const cancel = this.#outside(() =>
      systemRuntime.after(ms, () => {
        this.#cleanups.delete(cancel);
        task();
      }),
    );
    this.#cleanups.add(cancel);
  }

  /** Undefined if the store was left behind, which is never sooner than `graceMs` from now. */
  awaitStore<T>(call: Promise<T>, graceMs = 0): Promise<T | undefined> {
    const grace = graceMs > 0 ? new Promise<void>((resolve) => this.after(graceMs, resolve)) : undefined;
    return Promise.race([call, this.#storeLeft.promise.then(() => grace).then(() => undefined)]);
  }

  dispose(): void {
    this.#disposed = true;
    for (const cleanup of this.#cleanups) cleanup();
  }
}
