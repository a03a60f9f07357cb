import { allSettled } from "./debug.ts";
import type { FsError } from "./errors.ts";
import type { Runtime } from "./runtime.ts";

/** The calls that began between two drains. */
interface Group {
  running: number;
  onEmpty?: () => void;
}

/** Counts running calls, so that a close can refuse new ones and wait for the rest. */
export class InFlightCalls {
  #group: Group = { running: 0 };
  #drained: Promise<unknown> | undefined;
  #refusal: (() => FsError) | undefined;

  /** Whether no call that began since the last `drain` is running. */
  get isEmpty(): boolean {
    return this.#group.running === 0;
  }

  throwIfShut(): void {
    if (this.#refusal) throw this.#refusal();
  }

  /** The call is running until the returned function is called, once. */
  enter(): () => void {
    this.throwIfShut();
    return this.enterLate();
  }

  /** For what a running call leaves behind, which a close cannot refuse any more. */
  enterLate(): () => void {
    const group = this.#group;
    group.running++;
    return () => {
      if (--group.running === 0) group.onEmpty?.();
    };
  }

  async track<T>(call: () => Promise<T>): Promise<T> {
    const leave = this.enter();
    try {
      return await call();
    } finally {
      leave();
    }
  }

  shut(refusal: () => FsError): void {
    this.#refusal ??= refusal;
  }

  /** Waits for the calls that are running now, however they end, or until `timeout` has run out. */
  async drain(timeout?: { runtime: Runtime; ms: number }): Promise<void> {
    const group = this.#group;
    if (group.running > 0) {
      const earlier = this.#drained;
      this.#group = { running: 0 };
      this.#drained = new Promise<void>((resolve) => Object.assign(group, { onEmpty: resolve })).then(() => earlier);
    }
    if (!this.#drained) return;
    const expiry = Promise.withResolvers<void>();
    const cancel = timeout?.runtime.after(timeout.ms, expiry.resolve);
    await Promise.race([this.#drained, expiry.promise]);
    cancel?.();
  }
}

/** Unlike `Promise.all`, it lets every close finish before it reports one that failed. */
export async function allClosed(closings: Promise<unknown>[]): Promise<void> {
  await allSettled(closings);
  await Promise.all(closings);
}
