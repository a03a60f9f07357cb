import { randomUUID } from "node:crypto";
import type { S3CachedFs } from "../../src/index.ts";
import { type Entrant, race, takeTraffic, wanted } from "../measure.ts";
import { watchStalls } from "../process.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { generatedPath, generatedTree } from "../trees.ts";
import { mountCold, ROOT, seed } from "../workspaces.ts";

const [FEW, MANY] = [generatedTree(2000), generatedTree(200_000)];
const FILE = `${ROOT}/${generatedPath(1234)}`;
/** So that no call pays for a lapsed lease. */
const LEASE = { leaseMs: 3_600_000 };
const STALL = { name: "longest stall", unit: "ms", atMost: 100 };

interface Family {
  parent: S3CachedFs;
  fork: S3CachedFs;
}

async function familyOf(prefix: string): Promise<Family> {
  const parent = await mountCold(prefix, LEASE);
  await parent.snapshot("start");
  return { parent, fork: await mountCold(randomUUID(), { ...LEASE, from: { prefix, snapshot: "start" } }) };
}

/** Each changes one line, and then times one call. */
function callsOn({ parent, fork }: Family): Record<string, Entrant> {
  let last = 0;
  const edit = (fs: S3CachedFs) => (round: number) => {
    last = fs.revision;
    return fs.appendFile(FILE, `// ${round}\n`);
  };
  return {
    merge: { before: edit(fork), run: () => parent.merge(fork) },
    "merge of the parent": { before: edit(parent), run: () => fork.merge(parent) },
    diff: { before: edit(parent), run: () => parent.diff(last) },
    patch: { before: edit(parent), run: () => parent.patch(last) },
    revert: { before: edit(parent), run: () => parent.revert(parent.revision) },
    restore: { before: edit(parent), run: () => parent.restore(last) },
  };
}

async function* oneLine(few: Family, many: Family): AsyncIterable<Row> {
  const small = callsOn(few);
  for (const [name, large] of Object.entries(callsOn(many))) {
    const work = `${name} of one line, ${MANY.label}`;
    let stall = 0;
    const asText = ({ before, run }: Entrant): Entrant => ({
      before,
      run: async (round) => JSON.stringify(await run(round)),
    });
    const ours: Entrant = {
      before: large.before,
      async run(round) {
        const longestStall = watchStalls();
        const answer = await asText(large).run(round);
        stall = Math.max(stall, longestStall());
        return answer;
      },
    };
    const timings = await race(work, { ours, [FEW.label]: asText(small[name] as Entrant) });
    const value = medianOf(timings, "ours") / medianOf(timings, FEW.label);
    yield {
      work,
      timings,
      figures: [
        { name: `of its time at ${FEW.label}`, value, unit: "×", atMost: 2 },
        { ...STALL, value: stall },
      ],
    };
  }
}

async function stallOf(work: string, run: () => Promise<unknown>): Promise<Row> {
  const [longestStall, start] = [watchStalls(), performance.now()];
  await run();
  const time = { name: "time", value: performance.now() - start, unit: "ms" };
  return { work, timings: {}, figures: [{ ...STALL, value: longestStall() }, time] };
}

async function* largeMerge({ parent, fork }: Family, label: string): AsyncIterable<Row> {
  await fork.batch(async (fs) => {
    for (const [path, bytes] of generatedTree(20_000).files()) {
      await fs.mkdir(`${ROOT}/brought/${path.replace(/[^/]*$/, "")}`, { recursive: true });
      await fs.writeFile(`${ROOT}/brought/${path}`, `// new\n${Buffer.from(bytes)}`);
    }
  });
  const before = parent.revision;
  yield await stallOf(`merge of 20,000 files, ${label}`, () => parent.merge(fork));
  yield await stallOf(`diff of 20,000 files, ${label}`, () => parent.diff(before));
  yield await stallOf(`revert of 20,000 files, ${label}`, () => parent.revert(parent.revision));
}

async function lastTurn(): Promise<Row> {
  const prefix = randomUUID();
  const first = await mountCold(prefix, settings().direct);
  for (let commit = 0; commit < 10_000; commit++)
    await first.batch((fs) => fs.writeFile(`/${commit % 50}`, `${commit}\n`), {
      tags: { turn: `${Math.floor(commit / 5)}` },
    });
  await first.close();
  const fs = await mountCold(prefix);
  await takeTraffic();
  await fs.revert({ tags: { turn: "1999" } });
  const { requests } = await takeTraffic();
  await fs.close();
  return {
    work: LAST_TURN,
    timings: {},
    figures: [{ name: "on a new machine", value: requests, unit: "requests", atMost: 10 }],
  };
}

const LAST_TURN = "undoing the last turn of 10,000 commits";

export async function* history(): AsyncIterable<Row> {
  const [few, many] = [await familyOf(await seed(FEW, "private")), await familyOf(await seed(MANY, "private"))];
  yield* oneLine(few, many);
  yield* largeMerge(few, FEW.label);
  yield* largeMerge(many, MANY.label);
  await Promise.all([few, many].flatMap(({ parent, fork }) => [parent.close(), fork.close()]));
  if (wanted(LAST_TURN)) yield await lastTurn();
}
