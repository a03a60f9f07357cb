import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { systemRuntime } from "../../runtime.ts";

const SLICE_MS = 10;

/** The way from just-bash's side to ours, which every filesystem call takes. */
export class HostBridge {
  /**
   * Runs a function in the context that built the bridge. In just-bash's own, timers and `process.env` are blocked, which
   * breaks the AWS SDK, and promise callbacks are dropped once the command has ended.
   */
  readonly outside: <T>(work: () => T) => T = AsyncLocalStorage.snapshot();
  #sliceStart = systemRuntime.now();
  #pause: Promise<void> | undefined;

  /** Warm calls never wait, so without a pause a long command would starve every timer and socket of the process. */
  get pauseIsDue(): boolean {
    return Math.abs(systemRuntime.now() - this.#sliceStart) >= SLICE_MS;
  }

  pass<T>(_path: string, call: () => Promise<T>): Promise<T> {
    return this.outside(this.#pause || this.pauseIsDue ? () => this.#afterPause(call) : call);
  }

  #afterPause<T>(call: () => Promise<T>): Promise<T> {
    // Shared, so that calls made in parallel keep their order.
    this.#pause ??= setImmediate().then(() => {
      this.#pause = undefined;
      this.#sliceStart = systemRuntime.now();
    });
    return this.#pause.then(call);
  }
}
