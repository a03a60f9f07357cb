import { join } from "node:path";
import { readJson, UNSAVED_FILE, uncommittedIn } from "./home-records.ts";
import { releasedSandboxIn } from "./released-sandbox.ts";
import { bootOf } from "./remote-home.ts";
import { sandboxRunningOn } from "./stop-processes.ts";

/** Checkout rule 11: whether an idle checkout has a process running on it, or work that is nowhere else. */
export function holdsWork(home: string): boolean {
  const present = bootOf(home);
  if (present !== undefined && readJson<{ boot: string }>(join(home, UNSAVED_FILE))?.boot === present) return true;
  if (releasedSandboxIn(home)?.isOfThisBoot) return true;
  const uncommitted = uncommittedIn(home);
  if (uncommitted.length === 0) return false;
  const running = sandboxRunningOn(home);
  return uncommitted.some(
    ({ layout, boot, sandbox }) =>
      (!layout.readonly && boot === present) || (sandbox !== undefined && sandbox === running),
  );
}
