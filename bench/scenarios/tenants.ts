import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import { tempDir } from "../../test/support/temp.ts";
import { residentMegabytes } from "../process.ts";
import type { Row } from "../results.ts";
import { settings } from "../settings.ts";

const TENANTS = 100;
const IDLE_MS = 10_000;

const openFiles = (): number => readdirSync("/dev/fd").length;

export async function* tenants(): AsyncIterable<Row> {
  const run = randomUUID();
  const managerConfig = { cacheRoot: tempDir() };
  const factory = (idleMs: number) =>
    acceleratedFsSandbox({
      mount: ({ key }) => ({ ...settings().bucket, prefix: `${run}/${key}` }),
      managerConfig,
      idleMs,
    });

  async function visit(sandboxes: ReturnType<typeof factory>, id: string): Promise<void> {
    const sandbox = await sandboxes.createSandbox({ id });
    const { stdout } = await sandbox.exec(`for i in $(seq 10); do echo ${id} > $i.txt; done; cat 10.txt`);
    if (stdout !== `${id}\n`) throw new Error(`${id} read ${stdout}`);
  }

  // Loads what every tenant shares: the SDK, just-bash and Flue.
  const first = factory(IDLE_MS);
  await visit(first, "first");
  await first.close();
  const [megabytesBefore, filesBefore] = [residentMegabytes(), openFiles()];

  const sandboxes = factory(IDLE_MS);
  const start = performance.now();
  await pLimit(50).map(Array(TENANTS).keys(), (index) => visit(sandboxes, `tenant-${index}`));
  const [megabytes, filesOpen] = [residentMegabytes(), openFiles()];
  if (performance.now() - start > IDLE_MS) throw new Error("the first tenants were closed before the last had come");

  await sleep(IDLE_MS);
  for (let waited = 0; waited < 15_000 && openFiles() > filesBefore; waited += 250) await sleep(250);
  const filesAfter = openFiles();
  await sandboxes.close();
  yield {
    work: `${TENANTS} small workspaces open at once`,
    timings: {},
    figures: [
      { name: "memory for each", value: (megabytes - megabytesBefore) / TENANTS, unit: "MB", atMost: 3 },
      { name: "open for each", value: (filesOpen - filesBefore) / TENANTS, unit: "files" },
      { name: "open after idleMs, against the start", value: filesAfter, unit: "files", atMost: filesBefore },
    ],
  };
}
