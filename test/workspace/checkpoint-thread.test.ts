import { readFileSync, writeFileSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { DEFAULT_TUNING } from "../../src/limits.ts";
import { Replica } from "../../src/storage/log/replay/replica.ts";
import { simulated } from "../../src/workspace/mount/manager-resources.ts";
import { contents, failure, folder, machine, objects, reader } from "./helpers.ts";

afterEach(() => vi.restoreAllMocks());

/** A workspace of 100 files, and a spy on the copies of its database that this thread makes from now on. */
async function setUp(threadEntries: number) {
  const config = folder();
  const tuning = { ...DEFAULT_TUNING, threadEntries, checkpointRecords: 5 };
  const fs = await machine({ cacheBytes: 0, [simulated]: { tuning } }).mount(config);
  await fs.batch((fs) => Promise.all(Array.from({ length: 100 }, (_, n) => fs.writeFile(`/${n}`, `file ${n}`))));
  await fs.gc({ keepMs: 0 });
  return { config, fs, copies: vi.spyOn(Replica.prototype, "image") };
}

test.each([
  [50, false],
  [500, true],
])("with a thread from %i entries on, the writer's own copies the database: %s", async (threadEntries, copied) => {
  const { config, fs, copies } = await setUp(threadEntries);
  for (let n = 0; n < 8; n++) await fs.writeFile(`/${n}`, "changed");
  await expect.poll(() => objects(config, "checkpoints").length, { timeout: 60_000 }).toBeGreaterThan(1);
  await fs.rm("/9");
  await fs.gc({ keepMs: 0 });
  expect(copies.mock.calls.length > 0).toBe(copied);
  expect(objects(config, "checkpoints")).toHaveLength(1);
  expect(await contents(await reader(config))).toEqual(await contents(fs));
  expect(await fs.check()).toEqual({ problems: [] });
});

test("damage that the thread meets is left behind by a checkpoint from memory", async () => {
  const { config, fs } = await setUp(50);
  const [image] = objects(config, "checkpoints");
  const bytes = readFileSync(image);
  bytes[bytes.length - 30] ^= 1;
  writeFileSync(image, bytes);
  await fs.writeFile("/0", "changed");
  await expect(reader(config)).rejects.toMatchObject(failure("EBADMSG", "checkpoints/"));
  await fs.snapshot("s");
  expect(await contents(await reader(config))).toEqual(await contents(fs));
});
