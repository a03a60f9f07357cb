import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import { S3Client } from "@aws-sdk/client-s3";
import { afterEach, expect, test, vi } from "vitest";
import { openStore, resolveStoreIdentity, storeIdentity } from "../../src/storage/store/open-store.ts";
import { openS3Client } from "../../src/storage/store/s3-client.ts";
import { tempDir } from "../support/temp.ts";

const endpoint = "http://127.0.0.1:9000";
const credentials = { accessKeyId: "key-id", secretAccessKey: "secret" };
const customStore = () => ({ get() {}, put() {}, list() {}, delete() {} });

afterEach(() => void vi.unstubAllEnvs());

test.each([
  [{}, /exactly one.*none is set/],
  [{ bucket: "b", directory: "d" }, /bucket and directory are set/],
  [{ bucket: "" }, /name of a bucket/],
  [{ bucket: null }, /name of a bucket/],
  [{ bucket: "s3://b/p/q" }, /write bucket: "b" and prefix: "p\/q"/],
  [{ bucket: "S3://b/" }, /write bucket: "b"$/],
  [{ bucket: "b/p" }, /write bucket: "b" and prefix: "p"/],
  [{ bucket: "http://127.0.0.1/b" }, /address in endpoint/],
  [{ bucket: "my bucket" }, /no bucket name/],
  [{ bucket: "b", endpoint: "localhost:9000" }, /http:\/\/ or https:\/\//],
  [{ bucket: "b", endpoint: "s3://b" }, /http:\/\/ or https:\/\//],
  [{ bucket: "b", endpoint: "" }, /http:\/\/ or https:\/\//],
  [{ bucket: "b", endpoint: "http://me:secret@127.0.0.1" }, /^(?!.*secret).*use credentials/],
  [{ bucket: "b", region: "eu central" }, /region must be/],
  [{ bucket: "b", forcePathStyle: "false" }, /true or false/],
  [{ bucket: "b", credentials: { accessKeyId: "a", secretAccessKey: undefined } }, /secretAccessKey must be set/],
  [{ bucket: "b", credentials: { accessKeyId: "a" } }, /secretAccessKey must be set/],
  [{ bucket: "b", credentials: "id:hunter2" }, /^(?!.*hunter2).*credentials must be/],
  [{ bucket: "b", client: { secretAccessKey: "hunter2" } }, /^(?!.*hunter2).*S3Client/],
  [{ store: "http://me:hunter2@127.0.0.1" }, /^(?!.*hunter2).*ObjectStore/],
  [{ bucket: new URL("http://me:hunter2@127.0.0.1") }, /^(?!.*hunter2).*name of a bucket/],
  [{ bucket: "b", client: {} }, /S3Client/],
  [{ directory: "" }, /path of a local folder/],
  [{ directory: "s3://b/p" }, /set bucket and prefix/],
  [{ store: { get() {}, put() {} } }, /with get, put, list and delete/],
])("%j is refused", async (config, message) => {
  const error = { code: "EINVAL", message: expect.stringMatching(message) };
  expect(() => storeIdentity(config)).toThrow(expect.objectContaining(error));
  await expect(resolveStoreIdentity(config)).rejects.toMatchObject(error);
  await expect(openStore(config)).rejects.toMatchObject(error);
});

test("a folder ignores the options of S3, which are often read from an empty environment", () => {
  const unset = { endpoint: "", region: "", credentials: { accessKeyId: undefined } };
  expect(storeIdentity({ directory: "d", ...unset })).toBe(storeIdentity({ directory: "d" }));
});

test("every spelling of a bucket is one store, named without credentials", async () => {
  const identity = storeIdentity({ bucket: "b", endpoint, credentials });
  expect(identity).not.toMatch(/key-id|secret/);
  for (const config of [
    { bucket: " b/\r\n", endpoint: `HTTP://127.0.0.1:9000/\r\n`, region: "EU-West-1" },
    { bucket: "b", endpoint, credentials: async () => credentials },
    { bucket: "b", client: new S3Client({ endpoint: `${endpoint}/`, region: "auto" }) },
    { bucket: "b", client: new S3Client({ endpoint: async () => ({ url: new URL(endpoint) }) }) },
  ]) {
    expect(await resolveStoreIdentity(config)).toBe(identity);
  }
  vi.stubEnv("AWS_ENDPOINT_URL", `${endpoint}/`);
  expect(storeIdentity({ bucket: "b" })).toBe(identity);
  expect(await resolveStoreIdentity({ bucket: "b" })).toBe(identity);
  expect(await resolveStoreIdentity({ bucket: "b", client: new S3Client({ region: "auto" }) })).toBe(identity);
});

test("different places are different stores", async () => {
  const store = customStore();
  const identities = await Promise.all(
    [
      { bucket: "b" },
      { bucket: "b", endpoint },
      { bucket: "c", endpoint },
      { bucket: "b", endpoint: `${endpoint}/tenant` },
      { bucket: "b", endpoint, client: new S3Client({ endpoint: "http://127.0.0.1:9001" }) },
      {
        bucket: "b",
        client: new S3Client({ endpointProvider: () => ({ url: new URL("http://127.0.0.1:9002") }), region: "auto" }),
      },
      { directory: "b" },
      { store },
      { store: customStore() },
    ].map(resolveStoreIdentity),
  );
  expect(new Set(identities).size).toBe(identities.length);
  expect(identities).toContain(storeIdentity({ store }));
});

test("a folder is one store by any path, before and after it exists", async () => {
  const parent = tempDir();
  const directory = join(parent, "new");
  symlinkSync(parent, join(parent, "link"));
  const spellings = [`${directory}/`, relative(".", directory), join(parent, "link/new")];
  const identities = () => spellings.map((directory) => storeIdentity({ directory }));
  const before = identities();
  const { store, description } = await openStore({ directory: spellings[2] });
  expect([description, existsSync(directory)]).toEqual([directory, false]);
  await store.put("k", new Uint8Array());
  expect(new Set([...before, ...identities()]).size).toBe(1);
  expect(storeIdentity({ directory: "~/w" })).toBe(storeIdentity({ directory: join(homedir(), "w") }));
});

test("the AWS config file gives endpoint, path style and region", async () => {
  const file = join(tempDir(), "config");
  writeFileSync(file, `[default]\r\nregion = eu-north-1\r\nendpoint_url = ${endpoint}\r\n`);
  vi.stubEnv("AWS_CONFIG_FILE", file);
  expect(await resolveStoreIdentity({ bucket: "b" })).toBe(storeIdentity({ bucket: "b", endpoint }));
  const { client, close } = await openS3Client({ credentials });
  expect([await client.config.region(), client.config.forcePathStyle]).toEqual(["eu-north-1", true]);
  close();
});

test.each([
  [{ endpoint: "https://t3.storage.dev/" }, false],
  [{ endpoint: "https://t3.storage.dev", forcePathStyle: true }, true],
  [{ endpoint }, true],
  [{}, false],
])("for %j, path style is %s", async (config, expected) => {
  const { client, close } = await openS3Client({ ...config, credentials });
  expect(client.config.forcePathStyle).toBe(expected);
  close();
});

test("a region is cleaned, or refused, wherever it comes from", async () => {
  const regionOf = async (region?: string) => {
    const { client, close } = await openS3Client({ endpoint, credentials, region });
    return client.config.region().finally(close);
  };
  expect([await regionOf("EU-West-1 "), await regionOf("RegionOne")]).toEqual(["eu-west-1", "RegionOne"]);
  vi.stubEnv("AWS_DEFAULT_REGION", "ap-south-1\r");
  expect(await regionOf()).toBe("ap-south-1");
  vi.stubEnv("AWS_REGION", "Europe (Paris)");
  await expect(regionOf()).rejects.toThrow(/EINVAL: AWS_REGION/);
});

test("mounts with the same options share a client until the last closes", async () => {
  const open = (keys = credentials) => openS3Client({ endpoint, credentials: { ...keys } });
  const [first, second, other] = [await open(), await open(), await open({ ...credentials, secretAccessKey: "x" })];
  expect(second.client).toBe(first.client);
  expect(other.client).not.toBe(first.client);
  expect(await first.client.config.region()).toBe("us-east-1");
  first.close();
  first.close();
  const third = await open();
  expect(third.client).toBe(first.client);
  for (const opened of [second, third, other]) opened.close();
  const last = await open();
  expect(last.client).not.toBe(first.client);
  last.close();
});
