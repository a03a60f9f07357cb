import { defineConfig } from "tsdown";

// One build for all entries, so that they share chunks: the class FsError must exist once.
export default defineConfig({
  entry: {
    index: "src/index.ts",
    shell: "src/exec/index.ts",
    "just-bash": "src/exec/just-bash/index.ts",
    flue: "flue/index.ts",
    ai: "src/adapters/ai/index.ts",
    mastra: "src/adapters/mastra/index.ts",
    "s3cfs-interpreter": "src/exec/just-bash/isolation/child/main.ts",
    "s3cfs-checkpoint": "src/log/maintenance/thread-main.ts",
    "s3cfs-keeper": "src/exec/native/journal/keeper.ts",
    cli: "src/cli/main.ts",
  },
  platform: "node",
  fixedExtension: false,
  dts: true,
  logLevel: "warn",
  deps: { onlyBundle: [] },
});
