// Which files each run takes. `npm test` is the two quick runs, and .ci/run adds the two runs of the rest.

import { matchesGlob } from "node:path";

const ALL = ["test/**/*.test.ts"];

/** These boot virtual machines under emulation, for many minutes. Only `npm run test:vm` takes them. */
export const VM = ["test/vm/**/*.test.ts"];

/** What the quick run on Node has no time for. A file that is not named here is part of it. */
export const SLOW = [
  "test/**/*.full.test.ts",
  "test/**/other-user.test.ts",
  "test/adapters/{mcp,mcp-processes}.test.ts",
  "test/blocks/reuse.test.ts",
  "test/checkout/{kills,mix,references}.test.ts",
  "test/cli/{bucket,cat,config,git-habits,habits,references,safety,shell,upkeep}.test.ts",
  "test/docs/{commands,costs,deploying,frameworks,guides,three-forks}.test.ts",
  "test/faults/{cache-folder,network}.test.ts",
  "test/fleet/{copy-again,copy-references,prune}.test.ts",
  "test/flue/{coding-agent,earlier-versions,lost-machine,many-tenants,quickstart,server,types}.test.ts",
  "test/format/beside-release.test.ts",
  "test/history/{git,past}.test.ts",
  "test/http/{page,ui}.test.ts",
  "test/machine/{soak,vite-app}.test.ts",
  "test/package/install.test.ts",
  "test/processes/bubblewrap.test.ts",
  "test/remote/{link,options}.test.ts",
  "test/sandbox/everyday.test.ts",
  "test/secrets/{agent,programs}.test.ts",
  "test/shell/{generated,gnu,import-peer,isolation,limits,server-functions}.test.ts",
  "test/store/{providers,seaweedfs}.test.ts",
  "test/transfer/{bucket,own-endpoint,references}.test.ts",
  "test/walls/{network,shell}.test.ts",
  "test/workspace/{requests,telemetry}.test.ts",
];

/** The quick run on Bun: where the runtimes differ, which is in SQLite, compression, HTTP, threads and processes. */
export const QUICK_ON_BUN = [
  "test/cli/diff.test.ts",
  "test/faults/takeover.test.ts",
  "test/flue/driver.test.ts",
  "test/format/{ca17879,format-1,format-2}.test.ts",
  "test/sandbox/start.test.ts",
  "test/search/engine.test.ts",
  "test/shell/commits.test.ts",
  "test/store/s3-store.test.ts",
  "test/transfer/folder-import.test.ts",
  "test/workspace/{checkpoint-thread,files}.test.ts",
];

export const NODE_ONLY = [
  // These choose the runtime of what they run, so a run on Bun would only repeat them.
  "test/docs/{deploying,guides}.test.ts",
  "test/flue/{quickstart,server,types}.test.ts",
  "test/http/page.test.ts",
  "test/machine/vite-app.test.ts",
  "test/package/install.test.ts",
  // Recipes on stand-ins. Bun runs the provider that they are for.
  "test/remote/recipes.full.test.ts",
  // Sweeps of the protocol, in which the runtime plays no part.
  "test/cli/config.test.ts",
  "test/docs/{costs,links}.test.ts",
  "test/fleet/{copy-again,copy-references}.test.ts",
  "test/format/beside-release.test.ts",
  "test/machine/soak.test.ts",
  "test/history/{git,lines,random-git.full}.test.ts",
  "test/sandbox/poor-line.full.test.ts",
  "test/simulation/seeds.full.test.ts",
  "test/blocks/reuse.test.ts",
  "test/fleet/prune.test.ts",
  "test/workspace/requests.test.ts",
  // Bun runs the same suites under bubblewrap, and the store's contract on MinIO.
  "test/{checkout,processes}/local.full.test.ts",
  "test/store/seaweedfs.test.ts",
  // Bun runs these layers' other suites.
  "test/checkout/mix.test.ts",
  "test/cli/{git-habits,habits,safety,upkeep}.test.ts",
  "test/flue/{earlier-versions,many-tenants}.test.ts",
  "test/secrets/{agent,masking,options}.test.ts",
  "test/shell/{generated,gnu}.test.ts",
  // Suites that Bun runs as root. The shorter other-user.test.ts run there as another user.
  "test/**/*other-user.full.test.ts",
  // Minutes each, nearly all of them spent in MinIO or a container engine.
  "test/fleet/thousand.full.test.ts",
  "test/store/crowd.full.test.ts",
  "test/remote/{kubernetes,volumes}.full.test.ts",
  "test/walls/container{,-rootless}.full.test.ts",
];

/** Node runs the same suites with Podman's client, as root and rootless. */
export const BUN_ONLY = ["test/walls/container-docker.full.test.ts"];

/** These start first, so that no run ends with one of them alone. */
export const LONGEST = [
  "test/**/*.full.test.ts",
  "test/checkout/mix.test.ts",
  "test/flue/many-tenants.test.ts",
  "test/package/install.test.ts",
  "test/processes/bubblewrap.test.ts",
];

export function isAmong(file: string, patterns: string[]): boolean {
  return patterns.some((pattern) => matchesGlob(file, pattern));
}

/** By vitest's `--mode`. Any other mode has every file but those of `vm`, so that each can be run by its name. */
export function filesOf(runtime: "node" | "bun", mode: string): { include: string[]; exclude: string[] } {
  if (mode === "vm") return { include: VM, exclude: [] };
  if (mode === "quick")
    return runtime === "node" ? { include: ALL, exclude: [...SLOW, ...VM] } : { include: QUICK_ON_BUN, exclude: VM };
  if (mode === "rest")
    return runtime === "node"
      ? { include: SLOW, exclude: [...BUN_ONLY, ...VM] }
      : { include: ALL, exclude: [...QUICK_ON_BUN, ...NODE_ONLY, ...VM] };
  return { include: ALL, exclude: VM };
}
