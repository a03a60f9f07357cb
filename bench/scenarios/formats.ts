// What format 2 costs, against the last build of format 1. Each build works on a workspace that it wrote itself.
import type { S3CachedFs } from "../../src/index.ts";
import { BUILDS, type Build } from "../builds.ts";
import type { ColdMount } from "../cold-mount.ts";
import { type Entrant, percentile, race, summarize } from "../measure.ts";
import { runScript } from "../process.ts";
import { type Figure, medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { generatedPath, type Tree, tree } from "../trees.ts";
import { mountCold, ROOT, seed } from "../workspaces.ts";

const FILES = 10_000;
const READS = 1000;
const MOUNTS = 5;
const EFFORT = { rounds: 100, budgetMs: 20_000 };

const WORK: Record<string, (fs: S3CachedFs) => Entrant> = {
  "1,000 warm reads": (fs) => ({ run: (round) => readFiles(fs, round * READS, READS) }),
  "one small write": (fs) => ({ run: (round) => fs.writeFile("/small", `${round}\n`) }),
  "64 parallel writes": (fs) => ({
    async run(round) {
      await Promise.all(Array.from({ length: 64 }, (_, index) => fs.writeFile(`/${index}`, `${round} ${index}\n`)));
    },
  }),
};

/** Gives the number of bytes. */
async function readFiles(fs: S3CachedFs, first: number, count: number): Promise<number> {
  let bytes = 0;
  for (let index = first; index < first + count; index++) {
    bytes += (await fs.readFile(`${ROOT}/${generatedPath((index * 7919) % FILES)}`)).length;
  }
  return bytes;
}

function timeRatio(timings: Row["timings"], atMost: number): Figure {
  const value = medianOf(timings, "ours") / medianOf(timings, "format 1");
  return { name: "of format 1's time", value, unit: "×", atMost };
}

async function* everyday(): AsyncIterable<Row> {
  const mounts = new Map<Build, S3CachedFs>();
  for (const build of BUILDS) {
    const fs = await mountCold(await seed(tree("10000"), "private", build), {}, build);
    await readFiles(fs, 0, FILES);
    mounts.set(build, fs);
  }
  for (const [name, entrant] of Object.entries(WORK)) {
    const work = `${name}, against format 1`;
    const timings = await race(
      work,
      Object.fromEntries([...mounts].map(([build, fs]) => [build, entrant(fs)])),
      EFFORT,
    );
    yield { work, timings, figures: [timeRatio(timings, 1)] };
  }
  for (const fs of mounts.values()) await fs.close();
}

async function coldMounts(data: Tree): Promise<Row> {
  const field: { build: Build; prefix: string; runs: ColdMount[] }[] = [];
  for (const build of BUILDS) field.push({ build, prefix: await seed(data, "shared", build), runs: [] });
  for (let round = 0; round < MOUNTS; round++) {
    for (const { build, prefix, runs } of field) {
      runs.push(await runScript(process.execPath, "cold-mount.ts", [prefix, build]));
    }
  }
  const timings = Object.fromEntries(
    field.map(({ build, runs }) => [build, summarize(runs.map(({ peakMegabytes, stallMs, ...sample }) => sample))]),
  );
  const [ours = 0, theirs = 0] = field.map(({ runs }) =>
    percentile(
      runs.map((run) => run.peakMegabytes),
      0.5,
    ),
  );
  return {
    work: `cold mount, ${data.label}, against format 1`,
    timings,
    figures: [timeRatio(timings, 1.5), { name: "of its peak memory", value: ours / theirs, unit: "×", atMost: 1.5 }],
  };
}

export async function* formats(): AsyncIterable<Row> {
  yield* everyday();
  for (const name of settings().trees.filter((name) => Number(name) > FILES)) yield await coldMounts(tree(name));
}
