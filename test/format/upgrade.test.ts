import { readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { decodeRecord, encodeRecord } from "../../src/storage/log/format/record.ts";
import { DAY, fingerprint, watched } from "../fleet/helpers.ts";
import { testClock } from "../support/clock.ts";
import { failure, folder, machine, mount, objects, reader } from "../workspace/helpers.ts";
import { FAMILY, readWhole } from "./family.ts";
import { copyOf, FIXTURES, headOf, lapseLeases, storedPolicy } from "./helpers.ts";
import { releasedMachine } from "./released-machine.ts";

const FOREVER = { keepMs: Number.MAX_SAFE_INTEGER };
const STORES = [
  ["format-1", ["parent", "fork"]],
  ["ca17879/store", FAMILY],
] as const;

const uncached = () => machine({ cacheBytes: 0 });

function changedSince(before, directory) {
  const now = fingerprint(directory);
  const changed = Object.keys({ ...before, ...now }).filter((file) => before[file] !== now[file]);
  return changed.map((file) => relative(directory, file).replace(/\d{16}$/, before[file] ? "OLD" : "NEW")).sort();
}

test.each(STORES)("reading %s changes no byte, and shows what the release reads", async (name, prefixes) => {
  const { directory, at } = copyOf(join(FIXTURES, name));
  const before = fingerprint(directory);
  const manager = uncached();
  for (const prefix of prefixes) {
    expect(await readWhole(manager, at(prefix))).toEqual(await readWhole(releasedMachine(), at(prefix)));
    const lazy = await manager.mount({ ...at(prefix), lease: "lazy", quota: { files: 1000 } });
    await lazy.diff(0);
    await manager.copy(at(prefix), folder());
  }
  const [parent, fork] = await Promise.all(prefixes.map((prefix) => manager.mount({ ...at(prefix), lease: "lazy" })));
  await parent.merge(fork, { dryRun: true });
  await manager.prune({ directory }, { idleMs: 0, dryRun: true, onResult() {} });
  await manager.close();
  expect(changedSince(before, directory)).toEqual([]);
});

test.each(STORES)(
  "each workspace of %s is upgraded alone, by its head and a claim, and collected",
  async (name, all) => {
    const { directory, at } = copyOf(join(FIXTURES, name));
    for (const prefix of all) {
      const [before, whole] = [fingerprint(directory), await readWhole(uncached(), at(prefix))];
      await using fs = await uncached().mount(at(prefix));
      expect(changedSince(before, directory)).toEqual([`${prefix}/.s3cfs/head`, `${prefix}/.s3cfs/log/NEW`]);
      expect(headOf(at(prefix)).format).toBe(2);
      expect(await readWhole(uncached(), at(prefix))).toEqual(whole);
      expect(await storedPolicy(at(prefix))).toEqual(FOREVER);

      await fs.writeFile("/new", prefix);
      await fs.restore(whole.history[0]?.revision ?? 0);
      for (const { name } of whole.snapshots) await fs.deleteSnapshot(name);
      expect((await fs.gc({ keepMs: 0 })).deletedObjects).toBeGreaterThan(0);
      const after = await readWhole(uncached(), at(prefix));
      expect({ ...after.present, "/": "" }).toEqual({ ...whole.present, "/": "" });
      expect(after.problems).toEqual([]);
    }
  },
);

test("format 1's retention seeds the policy, of the workspace and of its new forks and copies, until it is cleared", async () => {
  const { at } = copyOf(join(FIXTURES, "ca17879/store"));
  const clock = testClock();
  clock.advance(3650 * DAY);
  const manager = machine(clock.config);
  await manager.mount({ ...at("new"), from: { prefix: "parent", snapshot: "base" } });
  await manager.copy(at("parent"), at("backup"));
  for (const prefix of ["new", "backup"]) expect(await storedPolicy(at(prefix))).toEqual(FOREVER);

  const fs = await manager.mount({ ...at("parent"), quota: { files: 99 } });
  const history = await fs.history();
  await fs.gc();
  expect(await fs.history()).toEqual(history);
  expect(await storedPolicy(at("parent"))).toEqual({ ...FOREVER, files: 99 });
  await manager.mount({ ...at("parent"), history: null });
  await fs.gc();
  expect(await fs.history()).toHaveLength(1);
  expect(await storedPolicy(at("parent"))).toEqual({ files: 99 });
});

test("a copy that is made while its source is upgraded has the source's retention", async () => {
  for (let nth = 1, upgraded = true; upgraded; nth++) {
    const { directory, at } = copyOf(join(FIXTURES, "ca17879/store"));
    let [calls, upgrade] = [0, undefined];
    const store = watched(directory, (_, key) => {
      if (key === "parent/.s3cfs/head" && ++calls === nth) upgrade = uncached().mount(at("parent"));
      return upgrade;
    });
    await uncached().copy({ store, prefix: "parent" }, at("backup"));
    expect(await storedPolicy(at("backup"))).toEqual(FOREVER);
    upgraded = upgrade !== undefined;
  }
});

test("killed at any request, the upgrade leaves what each build reads rightly or refuses", async () => {
  const source = join(FIXTURES, "format-1");
  const history = await (await reader(copyOf(source).at("parent"))).history();
  const seen = new Set();
  for (let allowed = 0, finished = false; !finished; allowed++) {
    const { directory, at } = copyOf(source);
    let left = allowed;
    const store = watched(directory, () => {
      if (left-- <= 0) throw new FsError("EACCES", "killed");
    });
    const killed = uncached();
    finished = await killed.mount({ store, prefix: "parent", quota: { files: 99 } }).then(Boolean, () => false);
    left = 0;
    await killed.close().catch(() => {});
    lapseLeases(directory);

    const { format } = headOf(at("parent"));
    const claimed = objects(at("parent"), "log").some((file) => readFileSync(file).readUInt32LE(4) === 2);
    seen.add(`format ${format}${claimed ? ", claimed" : ""}`);
    const old = releasedMachine();
    if (format === 1) {
      expect(await (await old.mount(at("parent"))).history()).toEqual(history);
      await old.close();
    } else {
      const before = fingerprint(directory);
      for (const more of [{}, { mode: "readonly" }, { at: "v1" }])
        await expect(old.mount({ ...at("parent"), ...more })).rejects.toMatchObject(failure("ENOTSUP"));
      expect(changedSince(before, directory)).toEqual([]);
    }
    await using fs = await uncached().mount(at("parent"));
    expect(await fs.history()).toEqual(history);
    expect(await storedPolicy(at("parent"))).toEqual(claimed ? { ...FOREVER, files: 99 } : FOREVER);
    expect(await fs.check()).toEqual({ problems: [] });
  }
  expect([...seen]).toEqual(["format 1", "format 2", "format 2, claimed"]);
});

test.each([
  [{ features: ["policy", "encryption"] }, 'needs the feature "encryption"'],
  [{ format: 3, checkpoints: "of another shape" }, "is in format 3"],
])("a head with %j is ENOTSUP to every call, which changes nothing", async (fields, message) => {
  const config = { ...folder(), prefix: "w" };
  const running = await mount(config);
  await running.writeFile("/f", "x");
  await running.snapshot("v1");
  lapseLeases(config.directory);
  const json = JSON.stringify({ ...headOf(config), ...fields });
  writeFileSync(join(config.directory, "w/.s3cfs/head"), `${json}\n${crc32(json).toString(16).padStart(8, "0")}\n`);

  const [before, manager, refused] = [fingerprint(config.directory), machine(), failure("ENOTSUP", message)];
  for (const call of [
    () => manager.mount(config),
    () => manager.mount({ ...config, mode: "readonly" }),
    () => manager.mount({ ...config, prefix: "fork", from: { prefix: "w", snapshot: "v1" } }),
    () => manager.copy(config, folder()),
    () => manager.destroy(config),
  ])
    await expect(call()).rejects.toMatchObject(refused);
  const results = [];
  await manager.prune(config, { idleMs: 0, dryRun: false, onResult: (result) => void results.push(result) });
  expect(results).toMatchObject([{ outcome: "failed", error: refused }]);
  expect(changedSince(before, config.directory)).toEqual([]);
  await expect(running.gc({ keepMs: 0 })).rejects.toMatchObject(refused);
});

test("a block in an unknown codec is ENOTSUP, and fails only its own file", async () => {
  const config = folder();
  const fs = await mount(config);
  await fs.writeFile("/known", "known");
  await fs.writeFile("/later", "of a later release");
  const file = objects(config, "log").sort().at(-1);
  const bytes = readFileSync(file);
  const { record, frameBytes } = decodeRecord(file, fs.revision, bytes);
  expect(record.inline).toMatchObject([{ codec: "raw" }]);
  record.inline[0].codec = "aes";
  writeFileSync(file, Buffer.concat([await encodeRecord(record), bytes.subarray(frameBytes)]));

  const later = await reader(config);
  await expect(later.readFile("/later")).rejects.toMatchObject(failure("ENOTSUP", "codec 'aes'"));
  expect(await later.readFile("/known", "utf8")).toBe("known");
});
