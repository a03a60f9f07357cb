import { join } from "node:path";
import type { S3CachedFsManager } from "../../src/index.ts";
import { releasedSource } from "../support/released.ts";

/** The last release's manager, and the key under which it takes a simulation's parts. */
export interface Release {
  S3CachedFsManager: typeof S3CachedFsManager;
  simulated: symbol;
}

let loaded: Promise<Release> | undefined;

/** Loading takes real time, so it must be done before a world runs. */
export function loadRelease() {
  const load = (name: string) => import(join(releasedSource(), "workspace", name));
  loaded ??= Promise.all([load("manager.ts"), load("manager-resources.ts")]).then(
    ([{ S3CachedFsManager }, { simulated }]) => ({ S3CachedFsManager, simulated }),
  );
  return loaded;
}
