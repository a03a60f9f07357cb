import { AsyncLocalStorage } from "node:async_hooks";
import { Pacer } from "../../pacer.ts";
import type { Method } from "../../vfs/vfs.ts";
import { type Call, Wrapper } from "../../vfs/wrapper.ts";

/** The way from just-bash's side to ours, which every filesystem call takes. */
export class HostBridge extends Wrapper {
  /**
   * Runs a function in the context that built the bridge. In just-bash's own, timers and `process.env` are blocked, which
   * breaks the AWS SDK, and promise callbacks are dropped once the command has ended.
   */
  readonly outside: <T>(work: () => T) => T = AsyncLocalStorage.snapshot();
  readonly #pacer = new Pacer();
  #pause: Promise<void> | undefined;

  /** Warm calls never wait, so without a pause a long command would starve every timer and socket of the process. */
  get pauseIsDue(): boolean {
    return this.#pacer.isDue;
  }

  pass<T>(_path: string, call: () => Promise<T>): Promise<T> {
    return this.outside(this.#pause || this.pauseIsDue ? () => this.#afterPause(call) : call);
  }

  protected override around<T>(_method: Method, path: string, call: Call<T>): Promise<T> {
    return this.pass(path, () => call(this.inner, path));
  }

  override allPaths(): string[] {
    return this.outside(() => this.inner.allPaths());
  }

  /** Nothing on just-bash's side may reach the workspace but by this way. */
  override async stored(): Promise<undefined> {}

  #afterPause<T>(call: () => Promise<T>): Promise<T> {
    // Shared, so that calls made in parallel keep their order.
    this.#pause ??= this.#pacer.pause().then(() => {
      this.#pause = undefined;
    });
    return this.#pause.then(call);
  }
}
