import { CreateBucketCommand, PutObjectLockConfigurationCommand } from "@aws-sdk/client-s3";
import { describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { openStore } from "../../src/storage/store/open-store.ts";
import { CURRENT } from "../docs/manual.ts";
import { hasMinio, s3Client } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { tempDir } from "../support/temp.ts";
import { bytes, text } from "./contract.ts";
import { PROVIDER_CASES, rig } from "./provider-cases.ts";
import { bareEtagsOnly, isCompletion } from "./quirks.ts";

describe.skipIf(!hasMinio)("providers", () => {
  test.for(PROVIDER_CASES)("%s", async ([, run]) => run(await rig()));

  test.each([
    ["wants bare ETags", bareEtagsOnly],
    [
      "ignores bare ETags",
      ({ headers }) => (/^\w/.test(headers["if-match"] ?? "") ? { type: "strip-conditions" } : undefined),
    ],
  ])("an outdated swap loses on a store that %s", async (_, quirk) => {
    const { proxy, config } = await rig();
    proxy.fault = quirk;
    const [winner, loser] = [await openStore(config), await openStore(config)];
    const { etag: ifMatch } = await winner.store.put("k", bytes("old"));
    expect(await winner.store.put("k", bytes("won"), { ifMatch })).toMatchObject({ stored: true });
    for (const { store } of [winner, loser])
      expect(await store.put("k", bytes("x"), { ifMatch })).toEqual({ stored: false });
    expect(text(await loser.store.get("k"))).toBe("won");
    for (const { close } of [winner, loser]) close();
  });

  test("the manual's mounts work, pointed at MinIO and its key", async () => {
    const { config, machine } = await rig();
    const manual = CURRENT.page("stores.md") + CURRENT.page("buckets.md");
    const examples = [...manual.matchAll(/^await manager\.mount\((.*)\);$/gm)];
    expect(examples).toHaveLength(3);
    for (const [, source] of examples) {
      const options = new Function("credentials", `return ${source}`)(config.credentials);
      const fs = await machine().mount({ ...options, ...config, kmsKeyId: options.kmsKeyId && MINIO_KMS_KEY });
      await fs.writeFile("/f", "x");
      await fs.close();
    }
  });

  test("one store's proof does not stand for another, nor for another way to it", async () => {
    const { proxy, config, direct, machine } = await rig();
    const manager = machine();
    await (await manager.mount(config)).close();
    proxy.fault = () => ({ type: "strip-conditions" });
    const client = s3Client(config);
    const other = await rig();
    for (const unproven of [
      { bucket: direct.bucket, client },
      { ...config, bucket: other.direct.bucket },
    ]) {
      await expect(manager.mount(unproven)).rejects.toThrow(/ignores conditional writes/);
    }
    client.destroy();
  });

  test("MinIO's own Object Lock, with a default retention, holds a workspace", async () => {
    const { direct, machine } = await rig();
    const [client, Bucket] = [s3Client(direct), `${direct.bucket}-locked`];
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: true }));
    const Rule = { DefaultRetention: { Mode: "GOVERNANCE", Days: 1 } };
    const ObjectLockConfiguration = { ObjectLockEnabled: "Enabled", Rule };
    await client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
    client.destroy();
    const fs = await machine().mount({ ...direct, bucket: Bucket });
    await fs.writeFile("/f", "kept");
    await fs.gc({ keepMs: 0 });
    await fs.close();
    expect(await (await machine().mount({ ...direct, bucket: Bucket })).readFile("/f", "utf8")).toBe("kept");
  });

  test("a bulk delete in which every key gets SlowDown fails", async () => {
    const { proxy, config, machine } = await rig();
    const fs = await machine().mount({ ...config, storeTimeoutMs: 3000 });
    for (const version of "ab") await fs.writeFile("/f", version);
    proxy.fault = ({ kind }) => (kind === "delete" ? { type: "slow-down-keys", keys: 0 } : undefined);
    await expect(fs.gc({ keepMs: 0 })).rejects.toThrow(/EIO.*SlowDown/);
  });

  test("an upload that is gone does not pass for complete because of an older object", async () => {
    const { proxy, config, machine, out } = await rig();
    const fs = await machine().mount(config);
    await fs.writeFile("/big", new Uint8Array(6 * 2 ** 20));
    await fs.exportTo(out, { from: "/" });
    await fs.writeFile("/big", new Uint8Array(6 * 2 ** 20).fill(1));
    proxy.fault = (request) =>
      isCompletion(request) ? { type: "status", status: 404, code: "NoSuchUpload" } : undefined;
    await expect(fs.exportTo(out, { from: "/" })).rejects.toThrow(/ESTALE.*not known to be complete/);
  });
});

test("engines leaves out Node 23, whose early releases have no zstd", () => {
  expect(manifest.engines.node).toMatch(/^\^22\.\d+\.\d+ \|\| >=24\./);
});

describe.skipIf(!hasMinio)("kmsKeyId", () => {
  test("of a key that does not exist stores nothing", async () => {
    const { config, machine, keys } = await rig();
    await expect(machine().mount({ ...config, kmsKeyId: "no-such-key" })).rejects.toThrow(/EACCES.*check kmsKeyId/);
    expect(await keys()).toEqual([]);
  });

  test("that a later call names reaches the shared mount, and a call without it lifts nothing", async () => {
    const { config, machine, keys, head } = await rig();
    const manager = machine();
    await manager.mount(config);
    await manager.mount({ ...config, kmsKeyId: MINIO_KMS_KEY });
    await (await manager.mount(config)).writeFile("/f", "x");
    expect((await head((await keys(".s3cfs/log/")).at(-1))).ServerSideEncryption).toBe("aws:kms");
  });

  test("that the store ignores is ENOTSUP, for a mount and for an export", async () => {
    const { proxy, config, machine, out, keys } = await rig();
    const encrypted = { ...config, kmsKeyId: ` ${MINIO_KMS_KEY}\r\n` };
    const fs = await machine().mount(encrypted);
    await fs.writeFile("/big", new Uint8Array(6 * 2 ** 20));
    proxy.fault = () => ({ type: "strip-headers", names: /encryption/ });
    await expect(machine().mount({ ...encrypted, prefix: "new" })).rejects.toThrow(/ENOTSUP.*ignored kmsKeyId/);
    await expect(fs.exportTo(out, { from: "/" })).rejects.toThrow(/ENOTSUP.*ignored kmsKeyId/);
    expect(await keys("out/")).toEqual([]);
  });

  test.each([
    [{ directory: tempDir(), kmsKeyId: "key" }, /EINVAL: kmsKeyId needs a bucket/],
    [{ bucket: "b", kmsKeyId: "" }, /EINVAL: kmsKeyId must be/],
    [{ bucket: "b", kmsKeyId: "a\r\nx-amz-acl: public-read" }, /EINVAL: kmsKeyId must be/],
  ])("in %j is refused", async (options, message) => {
    const { config, machine } = await rig();
    await expect(machine().mount({ endpoint: config.endpoint, ...options })).rejects.toThrow(message);
  });
});
