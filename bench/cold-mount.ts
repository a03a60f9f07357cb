// Mounts one workspace in a process that has done nothing else, so that its peak memory is the mount's.
import { randomUUID } from "node:crypto";
import type { Build } from "./builds.ts";
import { takeTraffic } from "./measure.ts";
import { peakMegabytes, watchStalls } from "./process.ts";
import type { Traffic } from "./results.ts";
import { mountCold, ROOT } from "./workspaces.ts";

export type ColdMount = Traffic & { ms: number; peakMegabytes: number; stallMs: number };

const [prefix, build] = process.argv.slice(2) as [string, Build?];

// Loads the SDK, which would otherwise hide the difference between sizes.
await (await mountCold(randomUUID(), {}, build)).close();

await takeTraffic();
const longestStall = watchStalls();
const start = performance.now();
const fs = await mountCold(prefix, {}, build);
await fs.readdir(ROOT);
const ms = performance.now() - start;
const result: ColdMount = { ms, stallMs: longestStall(), peakMegabytes: peakMegabytes(), ...(await takeTraffic()) };
await fs.close();
console.log(JSON.stringify(result));
