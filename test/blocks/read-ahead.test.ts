import { buffer } from "node:stream/consumers";
import { beforeAll, expect, test } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { DEFAULT_TUNING, KiB, MiB } from "../../src/limits.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { simulated } from "../../src/workspace/mount/manager-resources.ts";
import { noise } from "../faults/workload.ts";
import { meteredStore } from "../support/metered.ts";
import { tempDir } from "../support/temp.ts";
import { machine } from "../workspace/helpers.ts";

const { blockBytes } = DEFAULT_TUNING;
const { store, meter } = meteredStore();
const large = noise(1, 96 * MiB);
const SMALL_FILES = 768;
const SMALL_BYTES = 64 * KiB;

/** In a mount of its own, whose close packs what the log holds. Otherwise that pack lands among later ones, by chance. */
async function write(fill) {
  const manager = new S3CachedFsManager({ cacheRoot: tempDir(), cacheBytes: 0 });
  await (await manager.mount({ store })).batch(fill);
  await manager.close();
}

beforeAll(async () => {
  await write((fs) => fs.writeFile("/large", large));
  await write(async (fs) => {
    for (let file = 0; file < SMALL_FILES; file++) await fs.writeFile(`/${file}`, noise(file, SMALL_BYTES));
  });
});

/** Its clock stands still, so that a pause on a busy machine does not count as the end of a scan. */
async function cold(config = {}) {
  const now = Date.now();
  const runtime = { ...systemRuntime, now: () => now };
  const fs = await machine({ ...config, [simulated]: { runtime } }).mount({ store, mode: "readonly" });
  meter.reset();
  return fs;
}

async function readRange(fs, start, length) {
  const bytes = await buffer(fs.readStream("/large", { start, end: start + length - 1 }));
  expect(bytes.equals(large.subarray(start, start + length))).toBe(true);
}

test("scattered ranges of a large file cost at most two blocks each", async () => {
  const fs = await cold();
  for (let read = 0; read < 100; read++) {
    const before = meter.bytes;
    await readRange(fs, (read * 39_916_801) % (large.length - 4 * KiB), 4 * KiB);
    expect(meter.bytes - before).toBeLessThanOrEqual(2 * blockBytes);
  }
});

test("ranges that follow each other are fetched ahead, by no more than was read", async () => {
  const fs = await cold();
  for (let start = 0; start < 20 * MiB; start += 64 * KiB) await readRange(fs, start, 64 * KiB);
  expect(meter.gets).toBeLessThanOrEqual(12);
  expect(meter.bytes).toBeLessThanOrEqual(40 * MiB);
});

test("small files that are read in the order of writing take few requests", async () => {
  const fs = await cold();
  for (let file = 0; file < SMALL_FILES; file++) await fs.readFile(`/${file}`);
  expect(meter.gets).toBeLessThanOrEqual(16);
  expect(meter.bytes).toBeLessThanOrEqual(SMALL_FILES * SMALL_BYTES + 16 * MiB + blockBytes);
});

test("a few scattered small files do not bring in all the others", async () => {
  const fs = await cold();
  for (let file = 0; file < SMALL_FILES; file += 150) await fs.readFile(`/${file}`);
  expect(meter.bytes).toBeLessThanOrEqual(16 * MiB);
});

test("where the cache is too small, what was fetched ahead in vain is not fetched ahead again", async () => {
  const fs = await cold({ cacheBytes: 0 });
  const reads = 300;
  for (let read = 0; read < reads; read++) await fs.readFile(`/${(read * 313) % SMALL_FILES}`);
  expect(meter.bytes).toBeLessThanOrEqual(reads * blockBytes + large.length + SMALL_FILES * SMALL_BYTES);
});
