import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { acceleratedFsSandbox, closeAllSandboxes } from "../../flue/index.ts";
import { FsError } from "../../src/index.ts";
import { WorkspaceShell } from "../../src/shell/index.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { realFolder } from "../../src/storage/store/open-store.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { testClock } from "../support/clock.ts";
import { tempDir } from "../support/temp.ts";
import { folder, machine, mount, reader } from "./helpers.ts";

afterEach(() => vi.restoreAllMocks());

const SECRET = "token hush was refused";

/** A folder store that refuses the requests for which `refuses` is true, and a manager that notes what it is told. */
function setUp(managerConfig = {}) {
  const directory = realFolder(tempDir());
  const real = new DirectoryStore(directory);
  const clock = testClock();
  const site = {
    directory,
    clock,
    refuses: (_request: string): boolean => false,
    error: (): Error => new FsError("EACCES", SECRET),
    told: [] as string[],
    status: async () => (await workspaceOf(await reader({ directory, prefix: "a" })).status()).lastFailure,
  };
  const pass =
    (kind) =>
    async (key, ...rest) => {
      if (site.refuses(`${kind} ${key}`)) throw site.error();
      return real[kind](key, ...rest);
    };
  const store = { get: pass("get"), put: pass("put"), list: pass("list"), delete: pass("delete") };
  const onError = (error, { workspace, task }) => void site.told.push(`${task} ${error.code} ${workspace}`);
  const manager = machine({ ...clock.config, onError, ...managerConfig });
  const config = { store, prefix: "a", history: { keepMs: 1000 }, storeTimeoutMs: 30_000 };
  return Object.assign(site, { manager, config });
}

const deletes = (request: string) => request.startsWith("delete");
const checkpoints = (request: string) => /^put .*checkpoints/.test(request);

/** Leaves history that is old enough for the close to collect it. */
async function writeAndAge(site, fs) {
  await fs.writeFile("/private-name", crypto.randomUUID());
  site.clock.advance(2000);
}

async function session(site) {
  const fs = await site.manager.mount(site.config);
  await writeAndAge(site, fs);
  await fs.close();
}

test.each(["EACCES", "EIO"])(
  "a collection that fails with %s is reported, and shown until one succeeds",
  async (code) => {
    const site = setUp();
    site.error = () => (code === "EIO" ? new Error(SECRET) : new FsError(code, SECRET));
    site.refuses = deletes;
    site.config.storeTimeoutMs = 2000;
    await session(site);
    site.config.storeTimeoutMs = 30_000;
    expect(site.told).toEqual([`collection ${code} the custom store/a`]);
    expect(await site.status()).toEqual({
      task: "collection",
      code,
      time: expect.any(Date),
      message: expect.any(String),
    });
    expect(readFileSync(join(site.directory, "a/.s3cfs/head"), "utf8")).not.toMatch(/hush|private-name/);

    const copy = folder();
    await site.manager.copy(site.config, copy);
    expect((await workspaceOf(await reader(copy)).status()).lastFailure).toBeUndefined();

    site.refuses = () => false;
    const fs = await site.manager.mount(site.config);
    expect([await fs.check(), await site.status()]).toMatchObject([{ problems: [] }, { task: "collection" }]);
    await fs.gc();
    expect(await site.status()).toBeUndefined();
  },
);

test("the same failure is reported once a minute, and a destroy leaves none behind", async () => {
  const site = setUp();
  site.refuses = deletes;
  for (let round = 0; round < 3; round++) await session(site);
  expect(site.told).toHaveLength(1);
  site.clock.advance(60_000);
  await session(site);
  expect(site.told).toHaveLength(2);

  site.refuses = () => false;
  await site.manager.destroy(site.config);
  await site.manager.mount(site.config);
  expect(await site.status()).toBeUndefined();
});

test("a checkpoint that fails between commits, or at the close", async () => {
  const site = setUp();
  site.config.history.keepMs = Infinity;
  site.refuses = checkpoints;
  const fs = await site.manager.mount(site.config);
  for (let n = 0; n < 101; n++) await fs.writeFile("/f", `${n}`);
  await expect.poll(site.status).toMatchObject({ task: "checkpoint", code: "EACCES" });
  expect(site.told).toEqual(["checkpoint EACCES the custom store/a"]);
  site.clock.advance(60_000);
  await fs.close();
  expect(site.told).toHaveLength(2);

  site.refuses = () => false;
  await session(site);
  expect(await site.status()).toBeUndefined();
});

test("a lease that cannot be renewed, or released by an idle close", async () => {
  const site = setUp();
  const fs = await site.manager.mount({ ...site.config, idleMs: 1000, history: undefined });
  await fs.batch(async () => {
    site.refuses = (request) => request.startsWith("put");
    site.clock.advance(6000);
    await expect.poll(() => site.told).toEqual(["lease EACCES the custom store/a"]);
  });
  site.told.length = 0;
  site.error = () => new FsError("EDQUOT", "full");
  site.clock.advance(1000);
  await expect.poll(() => site.told).toEqual(["lease EDQUOT the custom store/a"]);
});

test("an idle close that cannot confirm a write", async () => {
  const site = setUp();
  const fs = await site.manager.mount({ ...site.config, idleMs: 1000 });
  site.refuses = (request) => request.startsWith("put");
  await expect(fs.writeFile("/f", "")).rejects.toThrow();
  site.clock.advance(1000);
  await expect.poll(() => site.told).toEqual(["close EACCES the custom store/a"]);
});

test("packs of a failed write that cannot be deleted", async () => {
  const site = setUp();
  const fs = await site.manager.mount(site.config);
  site.refuses = deletes;
  async function* source() {
    for (let n = 0; n < 300; n++) yield crypto.getRandomValues(new Uint8Array(65_536));
    throw new Error("the source broke");
  }
  await expect(fs.writeStream("/f", source())).rejects.toThrow("the source broke");
  await expect.poll(site.status).toMatchObject({ task: "cleanup" });
  expect(site.told).toEqual(["cleanup EACCES the custom store/a"]);
});

test.each(["just-bash", "local"])("a process on %s whose commit fails, if nobody waits for it", async (provider) => {
  const site = setUp({ checkoutRoot: tempDir() });
  const filesystem = await site.manager.mount({ ...site.config, quota: { bytes: 10 } });
  const shell = new WorkspaceShell({ filesystem, provider });
  const command = "sleep 0.2; seq 100 > private-name";
  await expect((await shell.spawn(command)).wait()).rejects.toThrow("quota");
  expect(site.told).toEqual([]);
  await shell.spawn(command);
  await expect.poll(site.status, { timeout: 30_000 }).toMatchObject({ task: "process", code: "ESTALE" });
  expect(site.told).toEqual(["process ESTALE the custom store/a"]);
  await (await shell.spawn("true")).wait();
  await expect.poll(site.status).toBeUndefined();
  await shell.close();
});

test.each([
  ["no handler", undefined],
  ["one that throws", () => JSON.parse("{")],
  ["one that rejects", () => Promise.reject(new Error("no"))],
])("with %s there is a process warning, and the lease is released", async (_, onError) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const site = setUp({ onError });
  site.refuses = deletes;
  await session(site);
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/'collection' .*EACCES/), {
    code: "S3CFS_BACKGROUND_FAILURE",
  });
  await mount({ directory: site.directory, prefix: "a" });
});

test("Flue's factories share a mount whatever their handlers, and each workspace has its latest", async () => {
  const site = setUp();
  const shared = { ...site.clock.config, cacheRoot: tempDir() };
  const render = (name, prefix) =>
    acceleratedFsSandbox({
      mount: { ...site.config, prefix, leaseWaitMs: 0 },
      managerConfig: { ...shared, onError: name && ((_, { workspace }) => site.told.push(`${name} ${workspace}`)) },
    }).filesystem();
  site.refuses = deletes;
  const handles = [
    await render(undefined, "a"),
    await render("old", "a"),
    await render("new", "a"),
    await render("other", "b"),
  ];
  expect(new Set(handles.map((fs) => workspaceOf(fs).mount)).size).toBe(2);
  for (const fs of handles) await writeAndAge(site, fs);
  await closeAllSandboxes();
  expect(site.told.sort()).toEqual(["new the custom store/a", "other the custom store/b"]);

  const filesystem = await mount(folder());
  expect(() => acceleratedFsSandbox({ filesystem, managerConfig: { onError() {} } })).toThrow("never be called");
});
