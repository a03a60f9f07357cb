import { relative } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import { filesOf, isAmong, LONGEST } from "./test/support/runs.ts";

/** Without the times of an earlier run, vitest goes by a file's size, and the longest suites are in the shortest files. */
class LongestFirst extends BaseSequencer {
  override async sort(files) {
    const rank = ({ moduleId }) => (isAmong(relative(this.ctx.config.root, moduleId), LONGEST) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig(({ mode }) => ({
  test: {
    ...filesOf(process.versions.bun ? "bun" : "node", mode),
    globalSetup: ["test/support/global-setup.ts"],
    setupFiles: ["test/support/setup.ts"],
    pool: "forks",
    // Many tests wait on servers and leases, so a small machine is kept busy by more workers than it has cores.
    // An emulated machine keeps every core busy by itself.
    maxWorkers: mode === "vm" ? 1 : 4,
    sequence: { sequencer: LongestFirst },
    // Tests start real servers and processes; none may depend on a quick machine.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
}));
