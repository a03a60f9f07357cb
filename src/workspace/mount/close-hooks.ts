import { allSettled, logCaught } from "../../debug.ts";
import { hasCode } from "../../errors.ts";
import { allClosed } from "../../in-flight-calls.ts";
import type { CheckoutRoot } from "./checkout-root.ts";

/** Something that lives as long as a mount is open, and that may have a last word before it closes. */
export interface CloseHook {
  /** It is still there when an idle mount is opened again. */
  readonly outlastsClose?: boolean;
  /** The mount still takes this hook's writes, and keeps its lease, until this settles. */
  close(): Promise<void>;
  /** Comes before any `saveBackground`, and may add hooks that have something to save. */
  findWork?(): Promise<void>;
  /** Machine rule 3: commits what processes have written while no command ran. Rejects if that is not all confirmed. */
  saveBackground?(): Promise<void>;
  /** Machine rule 5: ends and saves all that an idle close would. If it rejects, the mount stays open. */
  prepareIdleClose?(): Promise<void>;
  /**
   * Machine rule 7: called before a restore, revert or merge, to stop those who have one of its paths open for writing.
   * `changedPaths` is costly, and only asked if somebody has a file open. It resolves to what must be awaited afterwards.
   */
  beforeRewrite?(changedPaths: () => Promise<string[]>): Promise<(() => Promise<void>) | undefined>;
  /** For `gc({ keepMs: 0 })`: rids its checkout of deleted data. Resolves to that one's home if none can be left there. */
  erase?(): Promise<string | undefined>;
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

  /** For a hook that closes before its mount does. */
  remove(key: string, hook: CloseHook): void {
    if (this.#byKey.get(key) === hook) this.#byKey.delete(key);
  }

  /** Erases deleted data from the checkouts of the workspace `key`. Resolves to the homes that may still hold some. */
  async erase(key: string): Promise<string[]> {
    const homes = await Promise.all(Array.from(this.#byKey.values(), (hook) => hook.erase?.().catch(logCaught)));
    return this.checkoutRoot.erase(
      key,
      homes.flatMap((home) => home ?? []),
    );
  }

  /** Whether some hook has this method. */
  have(method: keyof CloseHook): boolean {
    return [...this.#byKey.values()].some((hook) => hook[method] !== undefined);
  }

  /** False if `saveBackground` would surely do nothing. */
  get maySave(): boolean {
    return this.have("saveBackground") || this.have("findWork");
  }

  /**
   * Hooks commit in this, so it must not be called under a lock or a tenure. `overQuota` says whether work that does not
   * fit fails the caller too. Its hook has reported it.
   */
  async saveBackground(overQuota: "fail" | "go on" = "fail"): Promise<void> {
    if (this.have("findWork")) await allClosed(Array.from(this.#byKey.values(), async (hook) => hook.findWork?.()));
    const save = async (hook: CloseHook): Promise<void> => {
      try {
        await hook.saveBackground?.();
      } catch (error) {
        if (overQuota === "fail" || !hasCode(error, "EDQUOT")) throw error;
        logCaught(error);
      }
    };
    return allClosed(Array.from(this.#byKey.values(), save));
  }

  prepareIdleClose(): Promise<void> {
    return allClosed(Array.from(this.#byKey.values(), async (hook) => hook.prepareIdleClose?.()));
  }

  /**
   * Runs `rewrite` between each hook's `beforeRewrite` and what that returns. A failure of the latter goes to `onFailure`,
   * since the caller must learn what became of the rewrite itself.
   */
  async aroundRewrite<T>(
    changedPaths: () => Promise<string[]>,
    rewrite: () => Promise<T>,
    onFailure: (error: unknown) => void,
  ): Promise<T> {
    let paths: Promise<string[]> | undefined;
    const once = (): Promise<string[]> => {
      paths ??= changedPaths();
      return paths;
    };
    const afterwards: (() => Promise<void>)[] = [];
    const prepare = async (hook: CloseHook): Promise<void> => {
      const after = await hook.beforeRewrite?.(once);
      if (after) afterwards.push(after);
    };
    try {
      await allClosed(Array.from(this.#byKey.values(), prepare));
      return await rewrite();
    } finally {
      for (const result of await allSettled(afterwards.map(async (after) => after()))) {
        if (result.status === "rejected") onFailure(result.reason);
      }
    }
  }

  /** Undefined if there are none, so that a mount without any closes at once. */
  close(): Promise<void> | undefined {
    if (this.#byKey.size === 0) return undefined;
    const closings = Array.from(this.#byKey.values(), (hook) => hook.close());
    return allClosed(closings).finally(() => {
      for (const [key, hook] of this.#byKey) if (!hook.outlastsClose) this.#byKey.delete(key);
    });
  }
}
