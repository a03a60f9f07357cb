import { defineConfig } from "vitest/config";

/** Minutes each: downloads, other builds and long runs. */
const FULL_ONLY = ["test/package/install.test.ts", "test/flue/many-tenants.test.ts", "test/**/*.full.test.ts"];
/** The slowest files, which a quick run leaves to Node so that CI stays short. */
const SLOW = [
  "test/adapters/mcp.test.ts",
  "test/checkout/rules.test.ts",
  "test/{checkout,sandbox,walls}/other-user.test.ts",
  "test/cli/{bucket,git-habits,habits,processes,shell,upkeep}.test.ts",
  "test/docs/{frameworks,programs,three-forks}.test.ts",
  "test/faults/network.test.ts",
  "test/fleet/{copy,prune}.test.ts",
  "test/flue/{coding-agent,quickstart,tenants}.test.ts",
  "test/package/contents.test.ts",
  "test/released/cli.test.ts",
  "test/shell/{attach,gnu,limits}.test.ts",
  "test/simulation/seeds.test.ts",
  "test/store/providers.test.ts",
  "test/transfer/bucket.test.ts",
  "test/workspace/{forks,requests}.test.ts",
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
