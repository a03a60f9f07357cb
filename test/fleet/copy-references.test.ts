import { DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { bucketBehindProxy, contents, failure, folder, machine, mount, reader } from "../workspace/helpers.ts";
import { everything, expectUsable } from "./copies.ts";

/** A workspace whose `/data` refers to three objects. */
async function referring(bucket) {
  const client = s3Client(bucket);
  onTestFinished(() => client.destroy());
  const put = (Key, Body) => client.send(new PutObjectCommand({ Bucket: bucket.bucket, Key, Body: Buffer.from(Body) }));
  const remove = (Key) => client.send(new DeleteObjectCommand({ Bucket: bucket.bucket, Key }));
  await Promise.all([put("raw/large", noise(1, 2_500_000)), put("raw/small", "small"), put("raw/empty", "")]);
  const config = { ...bucket, prefix: "workspace" };
  const fs = await mount(config);
  const refer = () => fs.importFrom({ bucket: bucket.bucket, prefix: "raw" }, { to: "/data", reference: true });
  await refer();
  return { config, fs, put, remove, refer };
}

test.skipIf(!hasMinio).each(["a workspace", "a fork"])("to another store, %s brings the bytes along", async (kind) => {
  const bucket = await freshBucket();
  let { config, fs, put, remove } = await referring(bucket);
  await fs.snapshot("v1");
  if (kind === "a fork") {
    config = { ...bucket, prefix: "fork" };
    fs = await mount({ ...config, from: { prefix: "workspace", snapshot: "v1" } });
  }
  await fs.cp("/data/large", "/twin");
  await fs.appendFile("/data/small", " and more");
  const to = folder();
  await machine().copy(config, to);
  expect(await everything(to)).toEqual(await everything(config));

  const earlier = fs.revision;
  await put("more/new", noise(2, 300_000));
  await fs.importFrom({ bucket: bucket.bucket, prefix: "more" }, { to: "/more", reference: true });
  await fs.rm("/data", { recursive: true });
  await fs.restore(earlier, { path: "/data" });
  await machine().copy(config, to);
  expect(await everything(to)).toEqual(await everything(config));

  await fs.gc({ keepMs: 0 });
  await fs.rm("/twin");
  await machine().copy(config, to);
  const expected = await everything(config);
  await Promise.all(["raw/large", "raw/small", "more/new"].map(remove));
  expect(await everything(to)).toEqual(expected);
  await expectUsable(to);
});

test.skipIf(!hasMinio)("within a bucket they stay references, and no object is fetched twice for another", async () => {
  const { direct, proxy, proxied } = await bucketBehindProxy();
  const { fs } = await referring(direct);
  const from = { ...proxied, prefix: "workspace" };
  const fetched = () => proxy.requests.filter(({ url }) => url.includes("/raw/")).length;
  await machine().copy(from, { ...proxied, prefix: "near" });
  expect(fetched()).toBe(0);
  expect(await contents(await reader({ ...direct, prefix: "near" }))).toEqual(await contents(fs));

  const to = folder();
  await machine().copy(from, to);
  const once = fetched();
  await fs.snapshot("v1");
  await machine().copy(from, to);
  expect([once > 0, fetched()]).toEqual([true, once]);
});

test.skipIf(!hasMinio)("a changed object fails the copy, unless only history has it", async () => {
  const { config, fs, put, refer } = await referring(await freshBucket());
  const [to, earlier] = [folder(), fs.revision];
  await put("raw/small", "other");
  await expect(machine().copy(config, to)).rejects.toMatchObject(failure("ESTALE", "raw/small"));
  await refer();
  await machine().copy(config, to);
  expect(await contents(await reader(to))).toEqual(await contents(fs));
  const past = await reader({ ...to, at: earlier });
  await expect(past.readFile("/data/small")).rejects.toMatchObject(failure("ESTALE", "raw/small"));
  expect(Buffer.compare(await past.readFile("/data/large"), noise(1, 2_500_000))).toBe(0);
});
