import { expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { watched } from "../fleet/helpers.ts";
import { headOf, lapseLeases, storedPolicy } from "../format/helpers.ts";
import { testClock } from "../support/clock.ts";
import { folderOf } from "../support/tree.ts";
import { failure, folder, machine, mount } from "./helpers.ts";

const DAY_MS = 86_400_000;
const over = failure("EDQUOT");
/** Each writes at least three bytes. */
const WRITES = {
  writeFile: (fs) => fs.writeFile("/f", "123"),
  "large writeFile": (fs) => fs.writeFile("/f", new Uint8Array(2 ** 21)),
  batch: (fs) => fs.batch((batch) => batch.writeFile("/f", "123")),
  writeStream: (fs) => fs.writeStream("/f", [Buffer.from("123")]),
  importFrom: (fs) => fs.importFrom({ directory: folderOf({ f: "123" }) }),
};
const ALL = { quota: { bytes: 100, files: 10 }, history: { keepMs: DAY_MS, commands: false }, protect: true };
const STORED = { bytes: 100, files: 10, keepMs: DAY_MS, commands: false, protect: true };

test("a call that names no quota lifts none, and is bound by it on every way in", async () => {
  const [config, manager] = [folder(), machine()];
  await manager.mount({ ...config, quota: { bytes: 2 } });
  const sameMount = await manager.mount(config);
  await expect(sameMount.writeFile("/f", "123")).rejects.toMatchObject(over);
  await manager.close();
  const fs = await mount(config);
  for (const write of Object.values(WRITES)) await expect(write(fs)).rejects.toMatchObject(over);
});

test.each(Object.keys(WRITES))("a handle from before the quota is bound by it in its first %s", async (way) => {
  const config = folder();
  const old = await mount({ ...config, lease: "lazy" });
  await (await mount({ ...config, quota: { bytes: 2 } })).close();
  await expect(WRITES[way](old)).rejects.toMatchObject(over);
});

test("a handle does not bring back what it once named, after a takeover or after it idled", async () => {
  const [config, clock] = [folder(), testClock()];
  const old = await machine(clock.config).mount({ ...config, quota: { bytes: 100 }, idleMs: 60_000 });
  const shell = new AcceleratedJustBashShell({ filesystem: old });
  lapseLeases(config.directory);
  await (await mount({ ...config, quota: { bytes: 4 }, history: { commands: false } })).close();
  clock.advance(30_000);
  await expect(old.writeFile("/f", "12345")).rejects.toMatchObject(over);
  await shell.exec("echo a > f");
  expect(await old.history()).toEqual([{ revision: old.revision, time: expect.any(Date), exitCode: 0 }]);

  clock.advance(60_000);
  await (await mount({ ...config, quota: { bytes: 2 }, leaseWaitMs: 60_000 })).close();
  await expect(old.writeFile("/g", "1")).rejects.toMatchObject(over);
  expect(await storedPolicy(config)).toEqual({ bytes: 2, commands: false });
});

test("the policy changes field by field, null clears, and no change is a commit or lost to collection", async () => {
  const config = folder();
  let expected = {};
  for (const [named, changes] of [
    [ALL, STORED],
    [{ quota: {}, history: {}, protect: undefined }, {}],
    [{ quota: { files: 0 } }, { files: 0 }],
    [{ quota: { bytes: null } }, { bytes: undefined }],
    [{ history: { keepMs: 0 } }, { keepMs: 0 }],
    [
      { history: { commands: null }, protect: null },
      { commands: undefined, protect: undefined },
    ],
    [ALL, STORED],
    [
      { quota: { bytes: Infinity }, protect: false },
      { bytes: undefined, protect: undefined },
    ],
    [{ quota: null }, { files: undefined }],
    [
      { history: null, kmsKeyId: null },
      { keepMs: undefined, commands: undefined },
    ],
  ]) {
    expected = { ...expected, ...changes };
    await using fs = await mount({ ...config, ...named });
    await fs.gc({ keepMs: 0 });
    expect(await storedPolicy(config), JSON.stringify(named)).toEqual(expected);
    expect([fs.revision, await fs.history()]).toEqual([0, []]);
  }
});

test("a read-only mount stores nothing, and a lazy one what it names with its first write", async () => {
  const config = folder();
  await (await mount(config)).close();
  await mount({ ...config, ...ALL, mode: "readonly" });
  const lazy = await mount({ ...config, lease: "lazy", quota: { bytes: 2 } });
  expect(await storedPolicy(config)).toEqual({});
  await lazy.writeFile("/f", "12");
  expect(await storedPolicy(config)).toEqual({ bytes: 2 });
});

test("a mount that cannot store a new protect fails, and one that only repeats it does not", async () => {
  const config = folder();
  const writer = await mount(config);
  const lazy = { ...config, lease: "lazy", protect: true } as const;
  await expect(mount(lazy)).rejects.toMatchObject(failure("EBUSY"));
  await writer.close();
  await mount(lazy);
  expect(await storedPolicy(config)).toEqual({ protect: true });
  await mount(lazy);
});

test("a mount that names a policy for a copy whose update is unfinished is refused", async () => {
  const [source, backup] = [folder(), folder()];
  const fs = await mount(source);
  await machine().copy(source, backup);
  const manager = machine();
  await manager.mount({ ...backup, leaseMs: 1 });
  await fs.writeFile("/f", "new");
  const store = watched(backup.directory, (call) => {
    if (call === "put" && headOf(backup).copy.updating) throw new FsError("EACCES", "killed");
  });
  await expect(machine().copy(source, { store, leaseWaitMs: 60_000 })).rejects.toThrow("killed");
  lapseLeases(backup.directory);
  const refused = failure("EBUSY", "update is unfinished");
  await expect(mount({ ...backup, lease: "lazy", protect: true })).rejects.toMatchObject(refused);
  await expect(manager.mount({ ...backup, quota: { files: 1 } })).rejects.toMatchObject(refused);
});

test("a fork starts with its parent's present policy but for protect, and a copy with all of it", async () => {
  const [place, manager] = [folder(), machine()];
  const at = (prefix, more = {}) => ({ ...place, prefix, ...more });
  const from = { prefix: "parent", snapshot: "v1" };
  await (await manager.mount(at("parent", { quota: { bytes: 1 } }))).snapshot("v1");
  await manager.mount(at("parent", ALL));
  await manager.mount(at("again", { quota: { files: 1 }, protect: true }));
  await manager.destroy(at("again"));

  const { protect: _, ...inherited } = STORED;
  for (const prefix of ["fork", "again"]) {
    await manager.mount(at(prefix, { from }));
    expect(await storedPolicy(at(prefix))).toEqual(inherited);
  }
  await manager.mount(at("own", { from, lease: "lazy", quota: { bytes: null, files: 3 }, history: null }));
  expect(await storedPolicy(at("own"))).toEqual({ files: 3 });
  await manager.copy(at("parent"), at("copy"));
  await manager.copy(at("fork"), at("copy of fork", { quota: { files: 5 } }));
  expect(await storedPolicy(at("copy"))).toEqual(STORED);

  await manager.mount(at("parent", { quota: null }));
  await manager.copy(at("parent"), at("copy"));
  await manager.copy(at("fork"), at("copy of fork"));
  expect(await storedPolicy(at("fork"))).toEqual(inherited);
  expect(await storedPolicy(at("copy"))).toEqual({ keepMs: DAY_MS, commands: false, protect: true });
  expect(await storedPolicy(at("copy of fork"))).toEqual({ ...inherited, files: 5 });

  await manager.destroy(at("copy"));
  await manager.mount(at("copy"));
  expect(await storedPolicy(at("copy"))).toEqual({});
});

test("a call that names one limit sets it for the earlier handles, and leaves their others", async () => {
  const [config, manager] = [folder(), machine()];
  const first = await manager.mount({ ...config, quota: { bytes: 2, files: 1 } });
  await (await manager.mount({ ...config, quota: { bytes: 10 } })).close();
  await first.writeFile("/f", "123");
  await expect(first.writeFile("/g", "")).rejects.toMatchObject(over);
});

test("a call that is refused sets nothing", async () => {
  const [config, manager] = [{ ...folder(), prefix: "own" }, machine()];
  const first = await manager.mount({ ...config, quota: { bytes: 2 } });
  const unrelated = { ...config, quota: { bytes: 10 }, from: { prefix: "other", snapshot: "v1" } };
  await expect(manager.mount(unrelated)).rejects.toMatchObject(failure("EEXIST"));
  await expect(first.writeFile("/f", "123")).rejects.toMatchObject(over);
  expect(await storedPolicy(config)).toEqual({ bytes: 2 });
});

test("commands stay out of history until a call says otherwise", async () => {
  const [config, manager] = [folder(), machine()];
  const filesystem = await manager.mount({ ...config, history: { commands: false } });
  const shell = new AcceleratedJustBashShell({ filesystem });
  await manager.mount({ ...config, history: { keepMs: DAY_MS } });
  await shell.exec("echo secret > f");
  await manager.mount({ ...config, history: { commands: true } });
  await shell.exec("echo open > f");
  expect((await filesystem.history()).map(({ label }) => label)).toEqual(["echo open > f", undefined]);
});

test("the mount's own settings outlast a call that omits them", async () => {
  const [config, manager] = [folder(), machine()];
  const fs = await manager.mount({ ...config, name: "agent", leaseMs: 600_000 });
  await manager.mount(config);
  await fs.writeFile("/f", "");
  await expect(mount(config)).rejects.toMatchObject(failure("EBUSY", /'agent'.* 5\d{5}|600000/));
});

test.each([
  [{ keepMs: 30 * DAY_MS }, true],
  [{}, false],
])("after a second call with history %j, a later mount keeps old commits: %s", async (history, kept) => {
  const [config, manager] = [folder(), machine()];
  const fs = await manager.mount(config);
  await fs.writeFile("/f", "old");
  const old = fs.revision;
  await fs.writeFile("/f", "new");
  await manager.mount({ ...config, history });
  await manager.close();

  const clock = testClock();
  clock.advance(10 * DAY_MS);
  const later = await machine(clock.config).mount(config);
  await later.gc();
  expect((await later.history()).some(({ revision }) => revision === old)).toBe(kept);
});
