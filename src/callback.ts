import { logCaught, logging } from "./debug.ts";

/**
 * A user's callback that is told of something and not waited for. It may be async: a rejection then counts as a throw,
 * and never goes unhandled. After either it is not called again.
 */
export class Callback<T> {
  readonly #callback: ((value: T) => unknown) | undefined;
  readonly #pending = new Set<Promise<unknown>>();
  #failure: { error: unknown } | undefined;

  constructor(callback: ((value: T) => unknown) | undefined) {
    this.#callback = callback;
  }

  /** Never throws. */
  call(value: T): void {
    const callback = this.#callback;
    if (!callback || this.#failure) return;
    const fail = (error: unknown): void => {
      this.#failure ??= { error };
    };
    try {
      const result = callback(value);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== "function") return;
      const pending: Promise<unknown> = Promise.resolve(result)
        .catch(logging(fail))
        .then(() => this.#pending.delete(pending));
      this.#pending.add(pending);
    } catch (error) {
      logCaught(error);
      fail(error);
    }
  }

  throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  /** Waits for the calls so far, and rejects with the first failure. */
  async finished(): Promise<void> {
    await Promise.all(this.#pending);
    this.throwIfFailed();
  }
}
