import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { CreateBucketCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { ok, s3cfs } from "../cli/s3cfs.ts";
import { awsEnv, type BucketConfig, hasMinio, s3Client } from "../support/minio.ts";
import { answers, findMinio, MINIO_KMS_KEY, runServer } from "../support/minio-server.ts";
import { freePort } from "../support/ports.ts";
import { type S3Proxy, startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { filesWith } from "../support/traces.ts";
import { folderOf } from "../support/tree.ts";
import { failure, folder } from "../workspace/helpers.ts";
import { bucketWith } from "./plain-objects.ts";

const THEIRS = { accessKeyId: "partner-id", secretAccessKey: "partner-secret" };

describe.skipIf(!hasMinio)("a source or target on another server", () => {
  let stop: () => Promise<void>;
  let partner: S3Proxy;
  let place: Omit<BucketConfig, "forcePathStyle">;

  beforeAll(async () => {
    const address = `127.0.0.1:${await freePort()}`;
    stop = runServer(findMinio(), (data) => ["server", "--quiet", "--address", address, join(data, "buckets")], {
      MINIO_ROOT_USER: THEIRS.accessKeyId,
      MINIO_ROOT_PASSWORD: THEIRS.secretAccessKey,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
    });
    expect(await answers(`http://${address}/minio/health/cluster`, 30_000)).toBe(true);
    partner = await startProxy(`http://${address}`);
    place = { bucket: "partner", endpoint: partner.endpoint, region: "us-east-1", credentials: THEIRS };
    const client = s3Client(place);
    await client.send(new CreateBucketCommand({ Bucket: "partner" }));
    await client.send(new PutObjectCommand({ Bucket: "partner", Key: "in/a", Body: "theirs" }));
    client.destroy();
  }, 60_000);
  beforeEach(() => partner.clear());
  afterAll(() => Promise.all([partner?.close(), stop?.()]));

  const signers = ({ requests }) => [
    ...new Set(requests.map(({ headers }) => /Credential=([^/]+)/.exec(headers.authorization)?.[1])),
  ];

  test("gets its own credentials, and neither the mount's nor its key", async () => {
    const { open, proxy, config } = await bucketWith({});
    const fs = await open({ kmsKeyId: MINIO_KMS_KEY });
    const client = s3Client(place);
    onTestFinished(() => client.destroy());

    await fs.importFrom({ ...place, prefix: "in" });
    // That server has no KMS, and would refuse the key.
    await fs.exportTo({ ...place, prefix: "out" });
    await fs.importFrom({ bucket: "partner", prefix: "out", client }, { to: "/back" });
    expect(await fs.readFile("/back/a", "utf8")).toBe("theirs");

    for (const [name, value] of Object.entries(awsEnv(config))) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const bare = { bucket: "partner", prefix: "in", endpoint: partner.endpoint };
    for (const transfer of [fs.importFrom(bare), fs.exportTo(bare)].map((each) => each.catch((error) => error)))
      expect(await transfer).toMatchObject(failure("EINVAL", "credentials of its own"));
    expect([signers(partner), signers(proxy)]).toEqual([[THEIRS.accessKeyId], [config.credentials.accessKeyId]]);
  });

  test("s3cfs reaches it by a profile, whose keys are neither stored nor logged", async () => {
    const { config, proxy } = await bucketWith({});
    // It stands for the machine's role, which the SDK's chain takes when it finds nothing else.
    const role = createServer((_, reply) =>
      reply.end(
        JSON.stringify({ AccessKeyId: "role", SecretAccessKey: "role", Token: "role", Expiration: "2999-01-01" }),
      ),
    );
    await once(role.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void role.close());
    const profile = (name, secret) =>
      `[${name}]\naws_access_key_id=${THEIRS.accessKeyId}\naws_secret_access_key=${secret}\n`;
    const keys = profile("partner", THEIRS.secretAccessKey) + profile("wrong", `${THEIRS.secretAccessKey}-old`);
    const env = {
      ...awsEnv(config),
      AWS_SHARED_CREDENTIALS_FILE: join(folderOf({ keys }), "keys"),
      AWS_CONTAINER_CREDENTIALS_FULL_URI: `http://127.0.0.1:${role.address().port}`,
      S3CFS_WORKSPACE: `s3://${config.bucket}/agent`,
    };
    const flags = (side, name) => [
      `--${side}-endpoint`,
      partner.endpoint,
      `--${side}-region`,
      "us-east-1",
      `--${side}-profile`,
      name,
    ];

    const imported = await ok(["import", "s3://partner/in", ...flags("source", "partner")], { env });
    expect(imported.stderr).toMatch(/^Created .*\nImported 1 file .*\n$/);
    await ok(["export", "s3://partner/cli", ...flags("target", "partner")], { env });
    const [{ directory }, cache] = [folder(), tempDir()];
    const logged = (name) =>
      s3cfs(["import", "s3://partner/cli", "-w", directory, "--cache-dir", cache, ...flags("source", name)], {
        env: { ...env, NODE_DEBUG: "s3cfs" },
      });
    const runs = [await logged("partner"), await logged("wrong"), await logged("mistyped")];

    expect(runs.map(({ code }) => code)).toEqual([0, 1, 1]);
    expect(runs[2].stderr).toContain("mistyped");
    expect(runs.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain(THEIRS.secretAccessKey);
    expect(filesWith(directory, ["theirs"])).not.toEqual([]);
    expect([directory, cache].flatMap((top) => filesWith(top, Object.values(THEIRS)))).toEqual([]);
    expect([signers(partner), signers(proxy)]).toEqual([[THEIRS.accessKeyId], [config.credentials.accessKeyId]]);
  });
});
