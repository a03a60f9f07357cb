import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { watched } from "../fleet/helpers.ts";
import { countingStore } from "../support/metered.ts";
import { noise } from "../support/noise.ts";
import { releasedSource } from "../support/released.ts";
import { tempDir } from "../support/temp.ts";
import { digest, folder, machine, mount, objects, reader } from "./helpers.ts";

const MiB = 2 ** 20;
const text = (fs, path) => fs.readFile(path, "utf8");
const lines = (...words) => `${words.join("\n-\n")}\n`;

async function family(path = "/f", data: string | Uint8Array = lines("a", "b", "c")) {
  const place = folder();
  const [config, forkConfig] = ["parent", "fork"].map((prefix) => ({ ...place, prefix }));
  const parent = await mount(config);
  await parent.writeFile(path, data);
  await parent.snapshot("base");
  const fork = await mount({ ...forkConfig, from: { prefix: "parent", snapshot: "base" } });
  return { config, forkConfig, parent, fork };
}

test("the merge of a fork that appended to, renamed or touched 30 MiB moves at most 1 MiB each way", async () => {
  const large = noise(1, 30 * MiB);
  const { config, parent, fork } = await family("/large", large);
  await parent.close();
  const moved = { down: 0, up: 0, changes: 0 };
  const store = countingStore(config.directory, moved);
  const changes = [
    ["/large", () => fork.utimes("/large", new Date(5000), new Date(5000))],
    ["/large", () => fork.appendFile("/large", "one")],
    ["/moved", () => fork.rename("/large", "/moved")],
    ["/moved", () => fork.appendFile("/moved", "two")],
  ];
  for (const [path, change] of changes) {
    await change();
    Object.assign(moved, { down: 0, up: 0 });
    const manager = machine();
    const receiver = await manager.mount({ store, prefix: "parent" });
    const { changes } = await receiver.merge(await manager.mount({ store, prefix: "fork", mode: "readonly" }));
    expect(changes.map((one) => one.path)).toContain(path);
    await manager.close();
    expect(Math.max(moved.down, moved.up)).toBeLessThanOrEqual(MiB);
  }
  const merged = await (await reader(config)).readFile("/moved");
  expect(digest(merged)).toBe(digest(Buffer.concat([large, Buffer.from("onetwo")])));
});

test("the base outlives the history of both sides, with its contents", async () => {
  const { config, forkConfig, parent, fork } = await family();
  await fork.writeFile("/f", lines("first", "b", "c"));
  await fork.writeFile("/once", "1");
  await parent.merge(fork);
  await parent.writeFile("/f", lines("ours", "b", "c"));
  await parent.rm("/once");
  await fork.writeFile("/f", lines("first", "b", "theirs"));
  await fork.gc({ keepMs: 0 });
  expect((await parent.gc({ keepMs: 0 })).heldBy).toEqual({ snapshots: ["base"], forks: ["fork"], merges: ["fork"] });
  await parent.close();

  const cold = await mount(config);
  expect(await cold.merge(await reader(forkConfig))).toMatchObject({ applied: true, conflicts: [] });
  expect([await text(cold, "/f"), await cold.readdir("/")]).toEqual([lines("ours", "b", "theirs"), ["f"]]);
  expect(await cold.check()).toEqual({ problems: [] });
});

test("a fork that goes back to how it began takes its merged change back", async () => {
  const { parent, fork } = await family();
  await fork.writeFile("/f", lines("A", "b", "c"));
  await fork.writeFile("/new", "");
  await parent.merge(fork);
  await fork.restore(0);
  await parent.merge(fork);
  expect([await text(parent, "/f"), await parent.readdir("/")]).toEqual([lines("a", "b", "c"), ["f"]]);
});

test.each([
  ["restore", (parent, before) => parent.restore(before)],
  ["revert", (parent) => parent.revert(parent.revision)],
])("undoing a merge by %s brings back the base before it", async (_, undo) => {
  const { parent, fork } = await family();
  await fork.writeFile("/once", "1");
  await parent.merge(fork);
  await parent.rm("/once");
  await fork.writeFile("/f", lines("a", "B", "c"));
  const before = parent.revision;
  await parent.merge(fork);
  await undo(parent, before);
  expect(await text(parent, "/f")).toBe(lines("a", "b", "c"));
  await parent.gc({ keepMs: 0 });
  expect((await parent.merge(fork)).changes).toEqual([{ path: "/f", type: "file", kind: "modified" }]);
  expect(await parent.check()).toEqual({ problems: [] });
});

test("restoring one path takes the base back for that path alone", async () => {
  const { parent, fork } = await family();
  for (const path of ["/x", "/y"]) await fork.writeFile(path, path);
  const before = parent.revision;
  await parent.merge(fork);
  await parent.rm("/y");
  await parent.restore(before, { path: "/x" });
  expect((await parent.merge(fork)).changes).toEqual([{ path: "/x", type: "file", kind: "added" }]);
});

test("a merge that stops, or is a dry run, leaves the base", async () => {
  const { parent, fork } = await family();
  await Promise.all([parent.writeFile("/f", "ours"), fork.writeFile("/f", "theirs")]);
  await parent.merge(fork, { onConflict: "ours", dryRun: true });
  for (const _ of [1, 2]) expect(await parent.merge(fork)).toEqual({ applied: false, changes: [], conflicts: ["/f"] });
  await parent.merge(fork, { onConflict: "ours" });
  expect(await parent.merge(fork)).toEqual({ applied: true, changes: [], conflicts: [] });
});

test("a base counts against no quota, and is erased once its fork is gone", async () => {
  const { config, forkConfig, parent, fork } = await family();
  const secret = noise("secret", 64);
  const holders = () => objects(config).filter((file) => readFileSync(file).includes(secret));
  await fork.writeFile("/secret", secret);
  const before = parent.stats();
  await parent.merge(fork);
  await parent.rm("/secret");
  expect(parent.stats()).toMatchObject({ bytes: before.bytes, files: before.files });
  await parent.deleteSnapshot("base");
  await parent.gc({ keepMs: 0 });
  expect(holders()).not.toEqual([]);
  await fork.close();
  await machine().destroy(forkConfig);
  expect((await parent.gc({ keepMs: 0 })).heldBy).toBeUndefined();
  expect(holders()).toEqual([]);
});

/** As the last release leaves them: `/once` has been merged, and then the fork has changed `/f`. */
async function releasedFamily(more = async (_parent, _fork) => {}) {
  const released = await import(`${releasedSource()}/index.ts`);
  const [place, old] = [folder(), new released.S3CachedFsManager({ cacheRoot: tempDir() })];
  const [config, forkConfig] = ["parent", "fork"].map((prefix) => ({ ...place, prefix }));
  const parent = await old.mount(config);
  await parent.writeFile("/f", "one");
  await parent.snapshot("base");
  const fork = await old.mount({ ...forkConfig, from: { prefix: "parent", snapshot: "base" } });
  await fork.writeFile("/once", "1");
  await parent.merge(fork);
  const mergedAt = parent.revision;
  await fork.writeFile("/f", "two");
  await more(parent, fork);
  await old.close();
  return { config, mergedAt, parent: await mount(config), fork: await mount(forkConfig) };
}

test.each([
  ["kept", { applied: true, changes: [{ path: "/f", type: "file", kind: "modified" }], conflicts: [] }],
  ["collected", { applied: false, changes: [], conflicts: ["/f", "/once"] }],
])(
  "a merge by the last release, which history has %s, gives the base or none, and never a guess",
  async (state, result) => {
    const { parent, fork } = await releasedFamily(async (parent) => {
      await parent.rm("/once");
      if (state === "collected") await parent.gc({ keepMs: 0 });
    });
    expect(await parent.merge(fork)).toEqual(result);
    await parent.merge(fork, { onConflict: "ours" });
    await parent.gc({ keepMs: 0 });
    await fork.writeFile("/new", "");
    expect((await parent.merge(fork)).changes).toEqual([{ path: "/new", type: "file", kind: "added" }]);
  },
);

test.each([
  ["restore", (parent) => parent.restore("base")],
  ["revert", (parent, mergedAt) => parent.revert(mergedAt)],
  ["a batch", (parent) => parent.batch((fs) => fs.restore("base"))],
])("a merge by the last release is undone by %s with its base, and so is that undo", async (_, undo) => {
  const { parent, fork, mergedAt } = await releasedFamily();
  const pending = async () => (await parent.merge(fork, { dryRun: true })).changes.map(({ path }) => path);
  await undo(parent, mergedAt);
  expect(await pending()).toEqual(["/f", "/once"]);
  await parent.revert(parent.revision);
  await parent.rm("/once");
  expect(await pending()).toEqual(["/f"]);
});

test("a file of format 1 counts once against the quota, though the base takes it too", async () => {
  const { config, parent, fork } = await releasedFamily((_, fork) => fork.writeFile("/large", noise(1, 600_000)));
  await parent.close();
  const bounded = await mount({ ...config, quota: { bytes: 1_000_000 } });
  expect(await bounded.merge(fork)).toMatchObject({ applied: true });
});

test("a program's rename keeps its bytes while the base that has them too is being dropped", async () => {
  const { config, forkConfig, parent, fork } = await family();
  await fork.mkdir("/workspace");
  await fork.writeFile("/workspace/b", "merged");
  await parent.merge(fork);
  await Promise.all([parent.close(), fork.close()]);
  await machine().destroy(forkConfig);
  let meanwhile: (() => unknown) | undefined;
  const store = watched(config.directory, (call, key) => {
    if (call !== "put" || !key.includes("/log/")) return;
    const now = meanwhile;
    meanwhile = undefined;
    return now?.();
  });
  const fs = await mount({ store, prefix: "parent" });
  const shell = new WorkspaceShell({ filesystem: fs, provider: "local" });
  await shell.exec("true");
  let renamed: unknown;
  meanwhile = () => {
    renamed = shell.exec("mv b a");
    return vi.waitUntil(() => fs.exists("/workspace/a"), 20_000);
  };
  await fs.gc();
  expect(await renamed).toMatchObject({ exitCode: 0 });
  await shell.close();
  expect(await text(await reader(config), "/workspace/a")).toBe("merged");
});
