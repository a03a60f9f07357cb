import { describe, expect, test } from "vitest";
import { json, ok } from "../cli/s3cfs.ts";
import { awsEnv, hasMinio } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { folderOf } from "../support/tree.ts";
import { rig } from "./provider-cases.ts";
import { bareEtagsOnly, objectLock } from "./quirks.ts";

describe.skipIf(!hasMinio)("s3cfs", () => {
  test("finds a locked bucket that wants bare ETags fit, and writes to it under --kms-key-id", async () => {
    const { proxy, config, keys, head } = await rig();
    proxy.fault = (request) => objectLock(request) ?? bareEtagsOnly(request);
    const env = { ...awsEnv(config), S3CFS_WORKSPACE: `s3://${config.bucket}` };
    expect(await json(["doctor"], { env })).toMatchObject({ ok: true });
    await ok(["import", folderOf({ f: "x" }), "--kms-key-id", MINIO_KMS_KEY], { env });
    const objects = await Promise.all((await keys()).map(head));
    expect(new Set(objects.map((object) => object.ServerSideEncryption))).toEqual(new Set(["aws:kms"]));
  });
});
