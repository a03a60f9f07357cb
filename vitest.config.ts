import { defineConfig } from "vitest/config";
import { filesOf } from "./test/support/runs.ts";

export default defineConfig(({ mode }) => ({
  test: {
    ...filesOf(process.versions.bun ? "bun" : "node", mode),
    globalSetup: ["test/support/global-setup.ts"],
    setupFiles: ["test/support/setup.ts"],
    pool: "forks",
    // Many tests wait on servers and leases, so a small machine is kept busy by more workers than it has cores.
    maxWorkers: 3,
    // Tests start real servers and processes; none may depend on a quick machine.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
}));
