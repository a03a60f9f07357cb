import { inspect } from "node:util";
import { afterEach, expect, test, vi } from "vitest";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import { FsError, S3CachedFsManager } from "../../src/index.ts";
import { failure, folder, machine, mount, objects } from "./helpers.ts";

afterEach(() => vi.restoreAllMocks());

const warnings = () => vi.spyOn(process, "emitWarning").mockImplementation(() => {});

test.each([
  ["prefx", "prefix"],
  ["perfix", "prefix"],
  ["Prefix", "prefix"],
  ["prefixes", "prefix"],
  ["keyPrefix", "prefix"],
  ["form", "from"],
  ["qouta", "quota"],
  ["idle_ms", "idleMs"],
  ["idle", "idleMs"],
  ["leaseWait", "leaseWaitMs"],
  ["readOnly", 'mode: "readonly"'],
])("the mount option %s is refused, and nothing is created", async (given, meant) => {
  const config = folder();
  await expect(mount({ ...config, [given]: "a" })).rejects.toMatchObject(failure("EINVAL", `did you mean ${meant}?`));
  expect(objects(config)).toEqual([]);
});

test("so is a near miss anywhere else", async () => {
  const fs = await mount(folder());
  const calls = {
    cacheRoot: async () => new S3CachedFsManager({ cacheRot: "x" }),
    bytes: () => mount({ ...folder(), quota: { byte: 1 } }),
    recursive: () => fs.rm("/a", { recursve: true }),
    keepMs: () => fs.gc({ keepms: 0 }),
    path: () => fs.restore(0, { paht: "/a" }),
    label: () => fs.batch(async () => {}, { lable: "x" }),
    exclude: () => fs.importFrom(folder(), { excludes: [".env"] }),
    prefix: () => fs.exportTo({ bucket: "b", prefx: "a" }),
    idleMs: async () => acceleratedFsSandbox({ mount: folder(), idleMS: 1 }),
  };
  for (const [meant, call] of Object.entries(calls)) {
    await expect(call()).rejects.toMatchObject({ code: "EINVAL", cure: `did you mean ${meant}?` });
  }
});

test("any other unknown option gives one warning, without its value, and works", async () => {
  const warn = warnings();
  const config = { ...folder(), tenantToken: "secret", clientId: 1, unset: undefined };
  const manager = machine();
  await manager.mount(config);
  await (await manager.mount(config)).writeFile("/f", "");
  const told = warn.mock.calls.map(([text]) => String(text)).filter((text) => text.includes("is ignored"));
  expect(told).toEqual([expect.stringContaining("'tenantToken'"), expect.stringContaining("'clientId'")]);
  expect(told.join()).not.toContain("secret");
});

test("a handle shows no credentials", async () => {
  const fs = await mount({ ...folder(), credentials: { accessKeyId: "id", secretAccessKey: "hush" } });
  expect(inspect(fs, { depth: 20, showHidden: true, getters: true })).not.toContain("hush");
});

test("an error's message is its code, its reason and its cure", async () => {
  const config = folder();
  await mount({ ...config, name: "first" });
  const error = await mount(config).catch((error) => error);
  expect(error).toBeInstanceOf(FsError);
  expect(error).toMatchObject({
    reason: expect.stringContaining("'first'"),
    cure: expect.stringContaining("leaseWaitMs"),
  });
  expect(error.message).toBe(`EBUSY: ${error.reason}; ${error.cure}`);
});
