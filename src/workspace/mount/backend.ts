import type { BackgroundFailures } from "../../storage/log/background-failures.ts";
import type { MountConfig, Stats } from "../types.ts";
import type { CallContext } from "./call-context.ts";
import type { CloseHooks } from "./close-hooks.ts";
import type { Policy } from "./mount-config.ts";

/** One running call. It keeps the mount open until `leave` is called. */
export interface CallGuard {
  readonly context: CallContext;
  leave(): void;
}

/** What an `S3CachedFs` runs its calls on: a mount, or a batch of one. */
export interface HandleBackend {
  /** The same object for all handles that share a mount. */
  readonly mount: object;
  readonly prefix: string;
  /** The same text for the same workspace at the same point, in any process. */
  readonly shows: string;
  /** How its store is reached. */
  readonly store: MountConfig;
  readonly closeHooks: CloseHooks;
  readonly privateFolders: string[];
  policy(): Policy;
  background(): BackgroundFailures;
  /** Keeps the mount from going idle until the returned function is called. */
  keepOpen(): () => void;
  /** Reopens an idle mount. A `stream` may never be read, so a close does not wait for it. */
  enter(kind?: "stream"): CallGuard | Promise<CallGuard>;
  /** For calls that cannot wait. Undefined while the mount is not open. */
  current(): CallContext | undefined;
  /** Answered at once, even after `close`. */
  summary(): { revision: number; stats: Stats };
  close(): Promise<void>;
}

/** A registered symbol, since handles outlive a development server's reload of this module. Only workspace/ uses it. */
export const backendKey: unique symbol = Symbol.for("s3-bun-cached-fs.backend");

export interface Handle {
  [backendKey](): HandleBackend;
}

export function isHandle(value: unknown): boolean {
  return value instanceof Object && backendKey in value;
}

export async function call<T>(backend: HandleBackend, work: (context: CallContext) => T | Promise<T>): Promise<T> {
  const entered = backend.enter();
  const { context, leave } = entered instanceof Promise ? await entered : entered;
  try {
    const result = work(context);
    return result instanceof Promise ? await result : result;
  } finally {
    leave();
  }
}
