import { allClosed } from "../../in-flight-calls.ts";
import type { CheckoutRoot } from "./checkout-root.ts";

/** Something that lives as long as a mount is open, and that may have a last word before it closes. */
export interface CloseHook {
  /** The mount still takes this hook's writes, and keeps its lease, until this settles. */
  close(): Promise<void>;
  /** Machine rule 3: commits what processes have written while no command ran. Rejects if that is not all confirmed. */
  saveBackground?(): Promise<void>;
  /** Machine rule 5: ends and saves all that an idle close would. If it rejects, the mount stays open. */
  prepareIdleClose?(): Promise<void>;
  /**
   * Machine rule 7: called before a restore, revert or merge, to stop those who have one of its paths open for writing.
   * `changedPaths` is costly, and only asked if somebody has a file open. It resolves to what must be awaited afterwards.
   */
  beforeRewrite?(changedPaths: () => Promise<string[]>): Promise<(() => Promise<void>) | undefined>;
}

/** The close hooks of one mount. They go with each close, an idle one too. */
export class CloseHooks {
  readonly checkoutRoot: CheckoutRoot;
  readonly #byKey = new Map<string, CloseHook>();

  constructor(checkoutRoot: CheckoutRoot) {
    this.checkoutRoot = checkoutRoot;
  }

  get<T extends CloseHook>(key: string, make: () => T): T {
    if (!this.#byKey.has(key)) this.#byKey.set(key, make());
    return this.#byKey.get(key) as T;
  }

  /** Undefined if there are none, so that a mount without any closes at once. */
  close(): Promise<void> | undefined {
    if (this.#byKey.size === 0) return undefined;
    const closings = Array.from(this.#byKey.values(), (hook) => hook.close());
    return allClosed(closings).finally(() => this.#byKey.clear());
  }
}
