import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { tempDir } from "../../test/support/temp.ts";
import { ourShell } from "../contenders.ts";
import { takeTraffic, wanted } from "../measure.ts";
import { watchStalls } from "../process.ts";
import type { Row } from "../results.ts";
import { settings } from "../settings.ts";
import { mountCold, ROOT } from "../workspaces.ts";

const TENANTS = 2000;
const FOLDER_FILES = 200_000;

async function stallOf(work: string, run: () => Promise<unknown>): Promise<Row> {
  globalThis.gc?.();
  const longestStall = watchStalls();
  await run();
  return { work, timings: {}, figures: [{ name: "longest stall", value: longestStall(), unit: "ms", atMost: 100 }] };
}

async function* largeCheckpoint(): AsyncIterable<Row> {
  const work = "a checkpoint, 1,000,000 files";
  if (!wanted(work)) return;
  const fs = await mountCold(randomUUID(), settings().direct);
  await fs.batch(async (fs) => {
    await fs.mkdir("/0");
    for (let file = 0; file < 1000; file++) await fs.writeFile(`/0/file-${file}.ts`, `export default ${file};\n`);
    for (let copy = 1; copy < 1000; copy++) await fs.cp("/0", `/${copy}`, { recursive: true });
  });
  await fs.snapshot("filled");
  await fs.writeFile("/note", "one more");
  yield await stallOf(work, () => fs.snapshot("changed"));
  await fs.close();
}

async function* largeFolder(): AsyncIterable<Row> {
  const commands = ["find . -name 'file-7'", "rm *"];
  const work = (command: string): string => `${command}, a folder of 200,000`;
  if (!commands.map(work).some(wanted)) return;
  const fs = await mountCold(randomUUID(), { ...settings().direct, leaseMs: 600_000 });
  await fs.batch(async (fs) => {
    await fs.mkdir(ROOT);
    for (let file = 0; file < FOLDER_FILES; file++) await fs.writeFile(`${ROOT}/file-${file}`, "");
  });
  await fs.snapshot("filled");
  const shell = ourShell(fs);
  await shell("true");
  for (const command of commands) yield await stallOf(work(command), () => shell(command));
  await fs.close();
}

async function* shutdown(): AsyncIterable<Row> {
  const work = "closeAllSandboxes, 2,000 tenants";
  if (!wanted(work)) return;
  const run = randomUUID();
  const factory = acceleratedFsSandbox({
    // Every lease is still live at the close, however long the tenants take to come.
    mount: ({ key }) => ({ ...settings().bucket, prefix: `${run}/${key}`, leaseMs: 600_000 }),
    managerConfig: { cacheRoot: tempDir() },
  });
  await pLimit(50).map(Array(TENANTS).keys(), (index) => factory.filesystem(`tenant-${index}`));
  await takeTraffic();
  const before = process.memoryUsage.rss();
  let peak = before;
  const watch = setInterval(() => (peak = Math.max(peak, process.memoryUsage.rss())), 20);
  const start = performance.now();
  await closeAllSandboxes();
  const ms = performance.now() - start;
  clearInterval(watch);
  const figures = [
    { name: "time", value: ms, unit: "ms", atMost: 5000 },
    { name: "more memory", value: (peak - before) / 1e6, unit: "MB" },
    { name: "for each", value: (await takeTraffic()).requests / TENANTS, unit: "requests", atMost: 1 },
  ];
  yield { work, timings: {}, figures };
}

/** The cases one step beside the usual ones, where a cost could outgrow the work. */
export async function* costs(): AsyncIterable<Row> {
  yield* largeCheckpoint();
  yield* largeFolder();
  yield* shutdown();
}
