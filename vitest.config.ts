import { defineConfig } from "vitest/config";

const FULL_ONLY = [
  // Minutes each: downloads, other builds and long runs.
  "test/**/*.full.test.ts",
  "test/flue/many-tenants.test.ts",
  "test/package/install.test.ts",
  // Up to half a minute or so each, for which CI's 20 minutes have no room on a slow machine.
  "test/cli/{bucket,upkeep}.test.ts",
  "test/docs/{frameworks,programs}.test.ts",
  "test/flue/{earlier-versions,server,types}.test.ts",
  "test/{sandbox,walls}/other-user.test.ts",
  "test/shell/limits.test.ts",
  "test/transfer/bucket.test.ts",
];
/** The slowest of the rest, which a quick run leaves to Node so that CI stays short. */
const SLOW = [
  "test/adapters/mcp.test.ts",
  "test/checkout/{other-user,rules}.test.ts",
  "test/cli/{git-habits,habits,processes,shell}.test.ts",
  "test/docs/three-forks.test.ts",
  "test/faults/{bad-input,network}.test.ts",
  "test/fleet/{copy,prune}.test.ts",
  "test/flue/{coding-agent,quickstart,tenants}.test.ts",
  "test/package/contents.test.ts",
  "test/shell/{attach,failures,gnu,refusals}.test.ts",
  "test/simulation/seeds.test.ts",
  "test/store/providers.test.ts",
  "test/workspace/{costs,forks,history,merge,requests}.test.ts",
];

export default defineConfig(({ mode }) => ({
  test: {
    include: ["test/**/*.test.ts"],
    exclude: mode === "full" ? [] : [...FULL_ONLY, ...(process.versions.bun ? SLOW : [])],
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
