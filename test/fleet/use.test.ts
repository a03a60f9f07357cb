import { join } from "node:path";
import { expect, test } from "vitest";
import { FsError, type ManagerConfig } from "../../src/index.ts";
import { systemRuntime } from "../../src/runtime.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { simulated } from "../../src/workspace/mount/manager-resources.ts";
import { copyOf, FIXTURES, headOf, lapseLeases } from "../format/helpers.ts";
import { testClock } from "../support/clock.ts";
import { noise } from "../support/noise.ts";
import { failure, folder, machine, mount, reader } from "../workspace/helpers.ts";
import { age, DAY, fingerprint, watched } from "./helpers.ts";

const HOUR = DAY / 24;

/** A workspace in format 1 whose last write is `ms` old, and the requests that change it or ask for its trace. */
function lastWritten(ms: number) {
  const { directory, at } = copyOf(join(FIXTURES, "format-1"));
  age(directory, ms);
  const requests = [];
  const store = watched(directory, (call, key) => {
    if (call === "put" || call === "delete" || key.endsWith("used")) requests.push(`${call} ${key.split("/").at(-1)}`);
  });
  return { directory, requests, config: { store, prefix: "parent" }, format: () => headOf(at("parent")).format };
}

test.each([
  [{ lease: "lazy" }, 23, []],
  [{ lease: "lazy" }, 25, ["get used", "put used"]],
  [{ mode: "readonly" }, 25, []],
  [{ at: "v1" }, 25, []],
] as const)("a mount with %j that reads %i hours after the last write sends %j", async (options, hours, expected) => {
  const { config, requests, format } = lastWritten(hours * HOUR);
  const fs = await mount({ ...config, ...options });
  for (let times = 0; times < 3; times++) await fs.readFile("/hard");
  await fs.close();
  expect([requests, format()]).toEqual([expected, 1]);
});

test("a trace that is less than a day old is left as it is", async () => {
  const { config, requests } = lastWritten(3 * DAY);
  for (let times = 0; times < 2; times++) await (await mount({ ...config, lease: "lazy" })).close();
  expect(requests).toEqual(["get used", "put used", "get used"]);
});

test.each(["lazy", "eager"] as const)(
  "a %s mount that stays open leaves a trace on each day that it reads",
  async (lease) => {
    const { directory, config, requests } = lastWritten(HOUR);
    const clock = testClock();
    const fs = await machine(clock.config).mount({ ...config, lease });
    requests.length = 0;
    for (let day = 1; day <= 2; day++) {
      clock.advance(25 * HOUR);
      age(directory, 25 * HOUR);
      const before = fingerprint(directory);
      expect(requests.splice(0)).toEqual([]);
      await fs.readdir("/");
      await expect.poll(() => fingerprint(directory), { timeout: 60_000 }).not.toEqual(before);
      await fs.check();
      expect(requests.splice(0)).toEqual(["get used", "put used"]);
    }
  },
);

test("a trace that cannot be put is reported, fails no read, and is tried again", async () => {
  const { directory } = lastWritten(2 * DAY);
  let isDenied = true;
  const store = watched(directory, (call) => {
    if (call === "put" && isDenied) throw new FsError("EACCES", "denied");
  });
  const [clock, failures] = [testClock(), []];
  const manager = machine({ ...clock.config, onError: ({ code }, { task }) => void failures.push([code, task]) });
  const fs = await manager.mount({ store, prefix: "parent", lease: "lazy" });
  await expect.poll(() => failures, { timeout: 60_000 }).toEqual([["EACCES", "trace"]]);
  isDenied = false;
  clock.advance(HOUR);
  await fs.readFile("/hard");
  await fs.close();
  expect(await Array.fromAsync(manager.list({ directory, prefix: "parent" }))).toMatchObject([
    { lastRead: expect.any(Date) },
  ]);
});

const CALLS = {
  readFile: (fs) => fs.readFile("/f"),
  stat: (fs) => fs.stat("/f"),
  exists: (fs) => fs.exists("/f"),
  readdir: (fs) => fs.readdir("/"),
  readStream: async (fs) => Array.fromAsync(await fs.readStream("/f")),
  writeFile: (fs) => fs.writeFile("/late", "x"),
  rm: (fs) => fs.rm("/f", { force: true }),
  batch: (fs) => fs.batch((batch) => batch.readFile("/f")),
  history: (fs) => fs.history(),
  diff: (fs) => fs.diff(0),
  snapshots: (fs) => fs.snapshots(),
  check: (fs) => fs.check(),
  gc: (fs) => fs.gc(),
  exportTo: (fs) => fs.exportTo(folder(), { from: "/f" }),
};
const gone = failure("ENODEV", "has been destroyed");

async function workspace() {
  const config = folder();
  await using fs = await mount(config);
  await fs.writeFile("/f", noise(1, 300_000));
  await fs.snapshot("v1");
  return config;
}

async function destroyUnder(config, isMadeAnew: boolean) {
  lapseLeases(config.directory);
  await machine().destroy(config);
  if (!isMadeAnew) return;
  await using fs = await mount(config);
  await fs.writeFile("/new", "of another life");
}

test.each([
  [{}, false],
  [{}, true],
  [{ lease: "lazy" }, false],
  [{ lease: "lazy" }, true],
  [{ mode: "readonly" }, false],
  [{ mode: "readonly" }, true],
  [{ idleMs: 1000 }, false],
  [{ idleMs: 1000 }, true],
  [{ idleMs: 1000, mode: "readonly" }, false],
  [{ idleMs: 1000, mode: "readonly" }, true],
] as const)("a mount with %j says that its workspace was destroyed; made anew: %s", async (options, isMadeAnew) => {
  const [config, clock] = [await workspace(), testClock()];
  const manager = machine(clock.config);
  const fs = await manager.mount({ ...config, ...options });
  clock.advance(60_000);
  if ("idleMs" in options) await manager.release();
  await destroyUnder(config, isMadeAnew);

  const before = fingerprint(config.directory);
  const isReadonly = "mode" in options;
  for (const [name, call] of Object.entries(CALLS)) {
    if (!isReadonly || name !== "gc") await expect(call(fs), name).rejects.toMatchObject(gone);
  }
  expect(await new AcceleratedJustBashShell({ filesystem: fs }).exec("cat /f")).toMatchObject({
    exitCode: 74,
    stderr: gone.message,
  });
  expect(fingerprint(config.directory)).toEqual(before);

  const fresh = manager.mount({ ...config, ...options });
  if (isReadonly && !isMadeAnew) await expect(fresh).rejects.toMatchObject(failure("ENODEV", "no workspace"));
  else expect(await (await fresh).readdir("/")).toEqual(isMadeAnew ? ["new"] : []);
  await expect(fs.readdir("/")).rejects.toMatchObject(gone);
});

test.each([false, true])("so does a call that has just seen it there; made anew: %s", async (isMadeAnew) => {
  const config = await workspace();
  const now = Date.now();
  const frozen = { [simulated]: { runtime: { ...systemRuntime, now: () => now } } } as ManagerConfig;
  const lazy = () => machine(frozen).mount({ ...config, lease: "lazy" });
  const [reading, writing, batching, checking] = await Promise.all([lazy(), lazy(), lazy(), lazy()]);
  const past = await reader({ ...config, at: "v1" });
  await expect(
    batching.batch(async (batch) => {
      await destroyUnder(config, isMadeAnew);
      await expect(batch.readFile("/f")).rejects.toMatchObject(gone);
      await batch.writeFile("/late", "x");
    }),
  ).rejects.toMatchObject(gone);
  await expect(reading.readFile("/f")).rejects.toMatchObject(gone);
  await expect(writing.writeFile("/late", "x")).rejects.toMatchObject(gone);
  await expect(checking.check()).rejects.toMatchObject(gone);
  await expect(past.readFile("/f")).rejects.toMatchObject(gone);
  expect(await (await mount(config)).readdir("/")).toEqual(isMadeAnew ? ["new"] : []);
});
