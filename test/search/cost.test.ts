import { describe, expect, test } from "vitest";
import { KiB, MiB } from "../../src/limits.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { workspaceOf } from "../../src/workspace/internal.ts";
import { noise } from "../faults/workload.ts";
import { meteredStore } from "../support/metered.ts";
import { folder, machine, mount, reader } from "../workspace/helpers.ts";

/** Lines of 63 hex digits. */
function text(seed, size) {
  const bytes = Buffer.from(noise(seed, size / 2).toString("hex"));
  for (let at = 63; at < size; at += 64) bytes[at] = 10;
  return bytes;
}

const shuffled = (count, step) => Array.from({ length: count }, (_, index) => (index * step) % count);

/** Fills a workspace, and then runs commands on another machine. */
async function cold(fill, config = { cacheBytes: 16 * MiB }) {
  const { store, meter } = meteredStore();
  const writer = await machine({ cacheBytes: 0 }).mount({ store });
  await writer.batch(fill);
  await writer.close();
  const filesystem = await machine(config).mount({ store, mode: "readonly" });
  const shell = new AcceleratedJustBashShell({ filesystem, cwd: "/" });
  const run = async (command) => {
    meter.reset();
    const { stdout, stderr } = await shell.exec(command);
    expect(stderr).toBe("");
    return stdout;
  };
  return { run, meter };
}

describe("a search downloads each block about once, with a cache of 16 MiB", () => {
  test("where 60 MB were written in another order than their names", async () => {
    const [files, size] = [1500, 40 * KiB];
    const { run, meter } = await cold(async (fs) => {
      await fs.mkdir("/d");
      for (const file of shuffled(files, 613))
        await fs.writeFile(`/d/${1000 + file}`, text(file, size).fill("z", 0, file % 3 === 0 ? 1 : 0));
    });
    const names = shuffled(files, 1).map((file) => `d/${1000 + file}`);
    expect(await run("grep -rl ^z d")).toBe(`${names.filter((_, file) => file % 3 === 0).join("\n")}\n`);
    // Hex digits are stored at a little over half their size.
    expect(meter.bytes).toBeLessThan(0.6 * files * size);
    expect(meter.gets).toBeLessThanOrEqual(50);
    expect(await run("grep -c z d/*")).toBe(names.map((name, file) => `${name}:${file % 3 === 0 ? 1 : 0}\n`).join(""));
    expect(meter.bytes).toBeLessThan(0.6 * files * size);
  });

  test("where files grew by turns, so that every block holds a little of many", async () => {
    const [files, rounds, size] = [64, 20, 32 * KiB];
    const { store, meter } = meteredStore();
    const writer = await machine({ cacheBytes: 0 }).mount({ store });
    for (let round = 0; round < rounds; round++) {
      await writer.batch(async (fs) => {
        for (const file of shuffled(files, 2 * round + 1))
          await fs.appendFile(`/${file}.log`, text(file + files * round, size).fill("z", 0, round === 17 ? 1 : 0));
      });
    }
    await writer.close();
    const filesystem = await machine({ cacheBytes: 16 * MiB }).mount({ store, mode: "readonly" });
    meter.reset();
    const { stdout } = await new AcceleratedJustBashShell({ filesystem, cwd: "/" }).exec("grep -hno z *.log");
    expect(stdout).toBe(`${(17 * size) / 64 + 1}:z\n`.repeat(files));
    expect(meter.bytes).toBeLessThan(0.6 * files * rounds * size);
  });
});

test("a search that is settled by the start of a large file leaves the rest", async () => {
  const { run, meter } = await cold((fs) => fs.writeFile("/large", text(1, 24 * MiB).fill("z", 0, 1)));
  for (const command of ["grep -l z large", "grep -m1 -c z large", "rg -q z large"]) {
    await run(command);
    expect(meter.bytes).toBeLessThanOrEqual(256 * KiB);
  }
});

test("a second search of more than fits in the caches finds most of them still filled", async () => {
  const { run, meter } = await cold((fs) => fs.writeFile("/large", text(1, 24 * MiB)), { cacheBytes: 0 });
  await run("grep z large");
  const first = meter.bytes;
  await run("grep z large");
  expect(meter.bytes).toBeLessThan(0.6 * first);
});

test("a search follows the blocks that a collection has moved since it listed their files", async () => {
  const config = folder();
  const writer = await mount(config);
  await writer.batch(async (fs) => {
    for (const name of ["a", "b"]) await fs.writeFile(`/${name}`, name);
    await fs.writeFile("/dead", noise(1, 9 * MiB));
  });
  await writer.rm("/dead");
  await writer.close();
  const access = workspaceOf(await reader(config)).search;
  const files = (await access.list("/")).map(({ contents }) => contents);
  const before = files[0].parts[0].block.id;
  await (await mount(config)).gc({ keepMs: 0 });

  const seen = [];
  const take = (file, bytes) => seen.push([file, Buffer.from(bytes).toString()]) > 0;
  await access.scan(files, { take, isOver: () => false, pause: () => undefined });
  expect(seen).toEqual([
    [0, "a"],
    [1, "b"],
  ]);
  expect((await access.open("/a")).parts[0].block.id).not.toBe(before);
});
