import { resolve } from "node:path";
import { FsError } from "../src/errors.ts";
import { allClosed, InFlightCalls } from "../src/in-flight-calls.ts";
import { checkSurplus } from "../src/options.ts";
import { type ManagerConfig, type S3CachedFs, S3CachedFsManager } from "../src/workspace/index.ts";

/** The calls that a close waits for, and the sandboxes and handles that it ends. It can be used again afterwards. */
export class Drain {
  readonly calls: InFlightCalls = new InFlightCalls();
  #handedOut = new AbortController();

  /** For what is handed out now: aborts, with `EBADF` as its reason, at the next `close`. */
  get signal(): AbortSignal {
    return this.#handedOut.signal;
  }

  close(reason: string): Promise<void> {
    this.#handedOut.abort(new FsError("EBADF", reason));
    this.#handedOut = new AbortController();
    return this.calls.drain();
  }
}

interface Registry {
  managers: Map<string, S3CachedFsManager>;
  /** Those that the application mounted, and left to a factory to close. */
  adopted: Set<S3CachedFs>;
  /** Of all factories together. */
  drain: Drain;
}

const KEY: unique symbol = Symbol.for("s3-bun-cached-fs.flue.registry.2");
const shelf = globalThis as { [KEY]?: Registry };
shelf[KEY] ??= { managers: new Map(), adopted: new Set(), drain: new Drain() };

/** On `globalThis`, since Flue builds a factory again on every render, and `vite dev` reloads this module. */
export const registry: Registry = shelf[KEY];

/** `onError` is a new closure on each render, so it goes with each mount and does not tell managers apart. */
export function managerFor(given: ManagerConfig = {}): S3CachedFsManager {
  const config = { ...given, onError: undefined };
  const entries = Object.entries(config).filter(([, value]) => value !== undefined);
  const key = JSON.stringify(
    entries.map(([name, value]) => [name, name.endsWith("Root") ? resolve(String(value)) : value]).sort(),
  );
  const manager = registry.managers.get(key) ?? new S3CachedFsManager(config);
  registry.managers.set(key, manager);
  return manager;
}

export function closeAdopted(filesystem: S3CachedFs): Promise<void> {
  return filesystem.close().finally(() => registry.adopted.delete(filesystem));
}

/** For an application's shutdown path: waits for running calls, then closes the mounts of every factory. */
export async function closeAllSandboxes(...surplus: unknown[]): Promise<void> {
  // It is passed as a listener, and then given a signal's name or a test's context. Only options are refused.
  checkSurplus(
    surplus.filter((given) => given?.constructor === Object),
    "closeAllSandboxes()",
  );
  await registry.drain.close("all sandboxes have been closed");
  const released = [...registry.managers.values()].map((manager) => manager.release());
  await allClosed([...released, ...[...registry.adopted].map(closeAdopted)]);
}
