// Made test/fixtures/format-2, which must never be made again: it stands for what users have stored.
// For a later format, run it with a new folder: node test/format/make-format-2-fixture.ts test/fixtures/format-N
// Only a bucket has references and keys, so it is written to MinIO and then saved.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import { S3CachedFsManager } from "../../src/index.ts";
import { freshBucket, s3Client } from "../support/minio.ts";
import { MINIO_KMS_KEY } from "../support/minio-server.ts";
import { tempDir } from "../support/temp.ts";
import { bucketFolder } from "./bucket-folder.ts";
import { readWhole } from "./family.ts";

const target = resolve(process.argv[2]);
const newManager = () => new S3CachedFsManager({ cacheRoot: tempDir(), cacheBytes: 0 });
const bucket = await freshBucket();
const [client, Bucket] = [s3Client(bucket), bucket.bucket];
const at = (prefix) => ({ ...bucket, prefix, name: "fixture", leaseMs: 600_000 });
const manager = newManager();

for (const [name, Body] of Object.entries({ "a.csv": "id,name\n1,ünï\n", "deep/b.csv": "id\n2\n" }))
  await client.send(new PutObjectCommand({ Bucket, Key: `plain/${name}`, Body }));

const parent = await manager.mount({
  ...at("parent"),
  quota: { bytes: 10_000_000, files: 50 },
  history: { keepMs: Number.POSITIVE_INFINITY, commands: false },
  kmsKeyId: MINIO_KMS_KEY,
});
const rows = (word, count) => Array.from({ length: count }, (_, n) => `${n} ${`${word} `.repeat(30)}\n`).join("");
await parent.batch(
  async (fs) => {
    await fs.mkdir("/workspace/empty", { recursive: true, mode: 0o750 });
    await fs.writeFile("/workspace/large", rows("large", 8000));
    await fs.writeFile("/workspace/retired", rows("retired", 100));
    await fs.writeFile("/workspace/list", "a\nb\nc\nd\ne\nf\ng\n");
    await fs.writeFile("/workspace/日本語", new Uint8Array([0, 255, 254, 10]), { mode: 0o600 });
    await fs.link("/workspace/日本語", "/workspace/hard");
    await fs.symlink("large", "/workspace/soft");
  },
  { label: "seed", tags: { turn: "1" } },
);
await parent.importFrom({ bucket: Bucket, prefix: "plain" }, { to: "/referenced", reference: true });
await parent.importFrom({ bucket: Bucket, prefix: "plain" }, { to: "/imported" });
await parent.rm("/workspace/retired");
await parent.snapshot("base");

const fork = await manager.mount({ ...at("fork"), from: { prefix: "parent", snapshot: "base" } });
await fork.writeFile("/workspace/list", "a\nb\nc\nd\ne\nf\nG\n");
await fork.writeFile("/workspace/added", "new\n");
await parent.writeFile("/workspace/list", "A\nb\nc\nd\ne\nf\ng\n");
await parent.merge(fork);
await parent.snapshot("merged");
await manager.copy(at("fork"), at("copy-of-fork"));

// The tail is never closed. The next merge must not bring `added` back.
await manager.mount({ ...at("parent"), protect: true, quota: { files: 60 } });
await fork.writeFile("/workspace/second", "merged in the tail\n");
await parent.merge(fork);
await parent.rm("/workspace/added");
await parent.appendFile("/workspace/large", "more\n");
await parent.importFrom({ bucket: Bucket, prefix: "plain/deep" }, { to: "/tail", reference: true });
await fork.writeFile("/workspace/list", "a\nb\nc\nD\ne\nf\nG\n");
await fork.close();

const directory = join(target, "store");
for (const { Key } of (await client.send(new ListObjectsV2Command({ Bucket }))).Contents) {
  const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
  mkdirSync(dirname(join(directory, Key)), { recursive: true });
  writeFileSync(join(directory, Key), await Body.transformToByteArray());
}

const [reader, store, expected] = [newManager(), bucketFolder(directory), {}];
for (const prefix of ["parent", "fork", "copy-of-fork"]) expected[prefix] = await readWhole(reader, { store, prefix });
writeFileSync(join(target, "expected.json"), `${JSON.stringify(expected, null, 1)}\n`);
await Promise.all([reader.close(), manager.close()]);
client.destroy();
