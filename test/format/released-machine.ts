import { join } from "node:path";
import { onTestFinished } from "vitest";
import { releasedSource } from "../support/released.ts";
import { tempDir } from "../support/temp.ts";

const released = await import(join(releasedSource(), "index.ts"));

/** A manager of the last release, which writes format 1. It is closed after the test. */
export function releasedMachine() {
  const manager = new released.S3CachedFsManager({ cacheRoot: tempDir(), cacheBytes: 0 });
  onTestFinished(() => manager.close().catch(() => {}));
  return manager;
}
