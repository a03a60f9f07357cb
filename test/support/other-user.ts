import { spawnSync } from "node:child_process";
import { beforeAll, describe } from "vitest";
import { hasBubblewrap } from "./bubblewrap.ts";

export const NOBODY = 65534;

/**
 * Under root, runs these suites as `nobody`. There is no way back, so they need a test file of their own.
 * A developer who is not root is that other user already.
 */
export function describeAsOtherUser(suites: () => void): void {
  const isRoot = process.getuid?.() === 0;
  const needed = [process.execPath, import.meta.filename, ...(hasBubblewrap ? [process.env.S3CFS_TEST_BWRAP] : [])];
  const check = 'for path; do test -r "$path" || exit 1; done';
  const reachable =
    isRoot && spawnSync("sh", ["-c", check, "sh", ...(needed as string[])], { uid: NOBODY, gid: NOBODY }).status === 0;
  if (isRoot && !reachable) console.warn(`The tests as another user are skipped: nobody cannot read ${needed}`);

  describe.runIf(reachable)("as a user who is not root", () => {
    beforeAll(() => {
      process.setgroups?.([]);
      process.setgid?.(NOBODY);
      process.setuid?.(NOBODY);
      if (process.getuid?.() !== NOBODY) throw new Error("still root");
    });
    suites();
  });
}
