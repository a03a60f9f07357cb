import { randomBytes } from "node:crypto";
import { HeadObjectCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { expect, onTestFinished } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { freshBucket, s3Client } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { bareEtagsOnly, first, isCompletion, objectLock, oneWriteASecond, redirectTo } from "./quirks.ts";

const MiB = 2 ** 20;

/** A new bucket behind the proxy, and managers to reach it. */
export async function rig() {
  const direct = await freshBucket();
  const proxy = await startProxy(direct.endpoint);
  const client = s3Client(direct);
  const managers = [];
  onTestFinished(async () => {
    proxy.fault = undefined;
    await Promise.allSettled(managers.map((manager) => manager.close()));
    await proxy.close();
    client.destroy();
  });
  const machine = () => managers[managers.push(new S3CachedFsManager({ cacheRoot: tempDir() })) - 1];
  const { bucket } = direct;
  return {
    proxy,
    direct,
    machine,
    config: { ...direct, endpoint: proxy.endpoint },
    out: { bucket, prefix: "out" },
    read: async (path) => (await machine().mount({ ...direct, mode: "readonly" })).readFile(path, "utf8"),
    head: (Key) => client.send(new HeadObjectCommand({ Bucket: bucket, Key })),
    async keys(Prefix = "") {
      const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket: bucket, Prefix }));
      return Contents.map(({ Key }) => Key);
    },
  };
}

type Rig = Awaited<ReturnType<typeof rig>>;

/** Exports a file of two parts while the store treats the upload's completion with `fault`. */
async function exportWith({ proxy, config, machine, out, head }: Rig, fault) {
  const fs = await machine().mount({ ...config, storeTimeoutMs: 4000 });
  await fs.writeFile("/big", new Uint8Array(6 * MiB));
  proxy.fault = fault;
  await fs.exportTo(out, { from: "/" });
  expect((await head("out/big")).ContentLength).toBe(6 * MiB);
}

/** What providers do differently from S3, each as a test. */
export const PROVIDER_CASES: [name: string, run: (rig: Rig) => Promise<void>][] = [
  [
    "a store that wants bare ETags holds a workspace, and is asked only once for each manager",
    async ({ proxy, config, machine, read }) => {
      proxy.fault = bareEtagsOnly;
      const manager = machine();
      await (await manager.mount(config)).close();
      proxy.clear();
      const fs = await manager.mount(config);
      await fs.writeFile("/f", "kept");
      await fs.gc({ keepMs: 0 });
      await fs.close();
      expect(proxy.requests.filter(({ status }) => status === 412)).toEqual([]);
      expect(await read("/f")).toBe("kept");
    },
  ],
  [
    "a store that refuses quoted ETags and ignores bare ones is found out",
    async ({ proxy, config, machine }) => {
      proxy.fault = (request) => bareEtagsOnly(request) ?? { type: "strip-headers", names: /^if-match$/ };
      const manager = machine();
      for (const _ of [1, 2])
        await expect(manager.mount(config)).rejects.toThrow(/ignores conditional writes \(If-Match/);
    },
  ],
  [
    "with one write a second to a key, a remount puts each key once, and no later mount meets a 429",
    async ({ proxy, config, machine, read }) => {
      proxy.fault = oneWriteASecond();
      const manager = machine();
      await (await manager.mount({ ...config, storeTimeoutMs: 12_000 })).close();
      // The first 429 shows the limit. A second can meet a key that was put before that.
      expect(proxy.requests.filter(({ status }) => status === 429).length).toBeLessThanOrEqual(2);
      proxy.clear();
      await (await manager.mount(config)).writeFile("/f", "kept");
      const puts = proxy.requests.filter(({ kind }) => kind === "put");
      expect(puts.map(({ key, status }) => `${key.split("/")[1]} ${status}`)).toEqual([
        "log 200",
        "head 200",
        "log 200",
      ]);
      expect(await read("/f")).toBe("kept");
      await (await manager.mount({ ...config, prefix: "new" })).gc({ keepMs: 0 });
      expect(proxy.requests.filter(({ status }) => status === 429)).toEqual([]);
    },
  ],
  [
    "a bucket with Object Lock takes commits, packs and exports",
    async ({ proxy, config, machine, out, keys, read }) => {
      proxy.fault = objectLock;
      const fs = await machine().mount(config);
      await fs.writeFile("/big", randomBytes(9 * MiB));
      await fs.writeFile("/f", "kept");
      expect(proxy.requests.filter(({ status }) => status === 400)).toHaveLength(1);
      await fs.exportTo(out, { from: "/" });
      expect([await keys("out/"), await read("/f")]).toEqual([["out/big", "out/f"], "kept"]);
    },
  ],
  ...["exportTo", "importFrom"].map((method): (typeof PROVIDER_CASES)[0] => [
    `${method} asks for new credentials when the store calls them expired`,
    async ({ proxy, config, machine, out, keys }) => {
      let asked = 0;
      const fs = await machine().mount({ ...config, credentials: async () => ({ ...config.credentials, n: ++asked }) });
      await fs.writeFile("/f", "kept");
      if (method === "importFrom") await fs.exportTo(out, { from: "/" }).then(() => fs.rm("/f"));
      const expired = asked;
      proxy.fault = ({ key }) =>
        key === "out/f" && asked === expired ? { type: "status", status: 400, code: "ExpiredToken" } : undefined;
      await fs[method](out, method === "exportTo" ? { from: "/" } : { to: "/" });
      expect([await keys("out/"), await fs.readFile("/f", "utf8"), asked]).toEqual([["out/f"], "kept", expired + 1]);
    },
  ]),
  [
    "an export waits while the store completes its upload and sends white space",
    async (rig) => {
      await exportWith(rig, (request) => (isCompletion(request) ? { type: "white-space", ms: 5000 } : undefined));
      expect(rig.proxy.requests.filter(isCompletion)).toHaveLength(1);
    },
  ],
  [
    "an export whose completion went unanswered finds its object",
    async (rig) => {
      const lost = first(1, isCompletion, { type: "lose-reply" });
      const gone = { type: "status", status: 404, code: "NoSuchUpload" };
      await exportWith(rig, (request) => lost(request) ?? (isCompletion(request) ? gone : undefined));
    },
  ],
  ...["Throttling", "RequestLimitExceeded", "TooManyRequestsException"].map((code): (typeof PROVIDER_CASES)[0] => [
    `400 ${code} is repeated`,
    async ({ proxy, config, machine, read }) => {
      const fs = await machine().mount(config);
      proxy.fault = first(2, () => true, { type: "status", status: 400, code });
      await fs.writeFile("/f", "kept");
      expect(await read("/f")).toBe("kept");
    },
  ]),
  [
    "a bulk delete goes on with the keys that got SlowDown",
    async ({ proxy, config, machine, keys }) => {
      const fs = await machine().mount({ ...config, storeTimeoutMs: 12_000 });
      for (let n = 0; n < 12; n++) await fs.writeFile("/f", `${n}`);
      proxy.fault = ({ kind }) => (kind === "delete" ? { type: "slow-down-keys", keys: 4 } : undefined);
      await fs.gc({ keepMs: 0 });
      expect(proxy.count("delete")).toBeGreaterThanOrEqual(3);
      expect((await keys(".s3cfs/log/")).length).toBeLessThanOrEqual(3);
    },
  ],
  [
    "307 names the bucket's region",
    async ({ proxy, config, machine }) => {
      proxy.fault = () => redirectTo("eu-west-3");
      await expect(machine().mount(config)).rejects.toThrow(/ENODEV.*set region to eu-west-3/);
    },
  ],
  [
    "307 within the right region passes",
    async ({ proxy, config, machine }) => {
      proxy.fault = first(3, () => true, redirectTo(config.region));
      expect(await (await machine().mount(config)).readdir("/")).toEqual([]);
    },
  ],
  [
    "the alias of an S3 Express access point is refused before any request",
    async ({ proxy, config, machine }) => {
      const bucket = "point--usw2-az1--xa-s3";
      await expect(machine().mount({ ...config, bucket, storeTimeoutMs: 1000 })).rejects.toThrow(/ENOTSUP.*S3 Express/);
      expect(proxy.count()).toBe(0);
    },
  ],
  [
    "kmsKeyId encrypts every object of a workspace and of its exports, and no other's",
    async ({ config, machine, head, keys, out }) => {
      const tenant = { ...config, prefix: "tenant", kmsKeyId: MINIO_KMS_KEY };
      const manager = machine();
      const plain = await manager.mount({ ...config, prefix: "plain" });
      const big = randomBytes(9 * MiB);
      const fs = await manager.mount(tenant);
      await fs.writeFile("/big", big);
      await fs.writeFile("/f", "kept");
      await fs.snapshot("s");
      await fs.exportTo(out, { from: "/" });
      await plain.writeFile("/f", "plain");
      await fs.close();
      const again = await machine().mount(tenant);
      await again.gc({ keepMs: 0 });
      const kinds = new Set();
      for (const key of await keys()) {
        const { ServerSideEncryption = "none", SSEKMSKeyId = "" } = await head(key);
        const expected = key.startsWith("plain/") ? /^none $/ : new RegExp(`^aws:kms .*${MINIO_KMS_KEY}$`);
        expect(`${ServerSideEncryption} ${SSEKMSKeyId}`, key).toMatch(expected);
        if (key.startsWith("tenant/")) kinds.add(key.split("/")[2]);
      }
      expect([...kinds]).toEqual(["checkpoints", "data", "head", "log", "used"]);
      const reader = await machine().mount({ ...config, prefix: "tenant", mode: "readonly" });
      expect(big.equals(await reader.readFile("/big"))).toBe(true);
      expect((await reader.check()).problems).toEqual([]);
      await plain.importFrom(out, { to: "/" });
      expect(big.equals(await plain.readFile("/big"))).toBe(true);
    },
  ],
  [
    "tenants that wait for a connection to a healthy store send each commit once",
    async ({ proxy, config, machine }) => {
      const client = new S3Client({
        ...config,
        maxAttempts: 1,
        requestHandler: { httpAgent: { maxSockets: 4 }, logger: {} },
      });
      onTestFinished(() => client.destroy());
      const manager = machine();
      const tenants = [];
      for (let n = 0; n < 40; n++) {
        const limits = { storeTimeoutMs: 15_000, leaseMs: 600_000 };
        tenants.push(await manager.mount({ bucket: config.bucket, client, prefix: `${n}`, ...limits }));
      }
      const puts = () => tenants.reduce((sum, fs) => sum + fs.stats().requests.put, 0);
      const before = puts();
      proxy.latencyMs = 350;
      await Promise.all(tenants.map((fs) => fs.writeFile("/f", "x"))).finally(() => (proxy.latencyMs = 0));
      expect(puts() - before).toBe(40);
    },
  ],
  [
    "an answer that waits behind a blocked event loop is no silence",
    async ({ proxy, config, machine }) => {
      const fs = await machine().mount({ ...config, storeTimeoutMs: 15_000, leaseMs: 600_000 });
      const before = fs.stats().requests.put;
      proxy.fault = first(
        1,
        () => true,
        () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2700),
      );
      await fs.writeFile("/f", "x");
      expect(fs.stats().requests.put - before).toBe(1);
    },
  ],
];
