import { defineConfig } from "tsdown";

// One build for all entries, so that they share chunks: the class FsError must exist once.
export default defineConfig({
  entry: {
    index: "src/index.ts",
    shell: "src/shell/index.ts",
    "just-bash": "src/shell/just-bash.ts",
    http: "src/http/index.ts",
    flue: "flue/index.ts",
    ai: "src/adapters/ai/index.ts",
    mastra: "src/adapters/mastra/index.ts",
    "s3cfs-interpreter": "src/simulated/isolation/child/main.ts",
    "s3cfs-watchdog": "src/simulated/isolation/child/watchdog-thread.ts",
    "s3cfs-checkpoint": "src/storage/log/maintenance/thread-main.ts",
    "s3cfs-sqlite": "src/simulated/commands/sqlite3/thread-main.ts",
    cli: "src/cli/main.ts",
  },
  platform: "node",
  fixedExtension: false,
  dts: true,
  logLevel: "warn",
  deps: { onlyBundle: [] },
});
