import { inspect } from "node:util";
import { expect, test } from "vitest";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import { FsError, S3CachedFsManager } from "../../src/index.ts";
import { failure, folder, machine, mount, objects } from "./helpers.ts";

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
    await expect(call()).rejects.toMatchObject({
      code: "EINVAL",
      cure: expect.stringContaining(`did you mean ${meant}?`),
    });
  }
});

test("any other unknown option is refused too, without its value, unless that is undefined", async () => {
  const config = folder();
  const error = await mount({ ...config, tenantToken: "secret" }).catch((error) => error);
  expect(error).toMatchObject(failure("EINVAL", "there is no option 'tenantToken'; the options are bucket, directory"));
  expect(error.message).not.toContain("secret");
  expect(objects(config)).toEqual([]);
  await (await machine().mount({ ...config, unset: undefined, prefx: undefined })).writeFile("/f", "");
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
