import { join } from "node:path";
import { bootId, readJson, UNSAVED_FILE, uncommittedIn } from "./home-records.ts";
import { releasedSandboxIn } from "./released-sandbox.ts";
import { runningSandbox } from "./stop-processes.ts";

/** Checkout rule 11: whether an idle checkout has a process running on it, or work that is nowhere else. */
export function holdsWork(home: string): boolean {
  if (readJson<{ boot: string }>(join(home, UNSAVED_FILE))?.boot === bootId()) return true;
  if (releasedSandboxIn(home)?.isOfThisBoot) return true;
  return uncommittedIn(home).some(
    ({ layout, boot, sandbox }) =>
      (!layout.readonly && boot === bootId()) ||
      (sandbox !== undefined && sandbox === runningSandbox(join(home, "sandbox"))),
  );
}
