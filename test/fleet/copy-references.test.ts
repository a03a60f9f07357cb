import { readFileSync } from "node:fs";
import { DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { bucketBehindProxy, contents, failure, folder, machine, mount, objects, reader } from "../workspace/helpers.ts";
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

  await put("raw/small", "small");
  await refer();
  await machine().copy(config, to);
  expect(await (await reader(to)).readFile("/data/small", "utf8")).toBe("small");
});

test.skipIf(!hasMinio)("nor does one that only a merge's base has", async () => {
  const bucket = await freshBucket();
  const { config, fs, put } = await referring(bucket);
  await fs.snapshot("v1");
  const fork = await mount({ ...bucket, prefix: "fork", from: { prefix: "workspace", snapshot: "v1" } });
  await put("more/f", "one");
  await fork.importFrom({ bucket: bucket.bucket, prefix: "more" }, { to: "/more", reference: true });
  await fs.merge(fork);
  await put("more/f", "two");
  await fs.rm("/more/f");
  const to = folder();
  await machine().copy(config, to);
  expect(await contents(await reader(to))).toEqual(await contents(fs));
});

test.skipIf(!hasMinio)("a copy that has made references of its own is copied with each file's own bytes", async () => {
  const [first, second, to] = [await freshBucket(), await freshBucket(), folder()];
  const { config } = await referring(first);
  await machine().copy(config, { ...second, prefix: "workspace" });
  const client = s3Client(second);
  onTestFinished(() => client.destroy());
  await client.send(new PutObjectCommand({ Bucket: second.bucket, Key: "own/f", Body: noise(2, 300_000) }));
  const moved = await mount({ ...second, prefix: "workspace" });
  await moved.importFrom({ bucket: second.bucket, prefix: "own" }, { to: "/own", reference: true });
  await machine().copy({ ...second, prefix: "workspace" }, to);
  expect(await contents(await reader(to))).toEqual(await contents(moved));
});

test.skipIf(!hasMinio)(
  "a copy loses erased references' bytes, and its snapshots outlast the last of them",
  async () => {
    const { config, fs, put, refer } = await referring(await freshBucket());
    const [to, secret] = [folder(), noise("secret", 64)];
    await put("raw/secret", secret);
    await refer();
    await machine().copy(config, to);
    await fs.rm("/data/secret");
    await fs.gc({ keepMs: 0 });
    await machine().copy(config, to);
    expect(objects(to).filter((file) => readFileSync(file).includes(secret))).toEqual([]);
    expect(await contents(await reader(to))).toEqual(await contents(fs));

    await refer();
    await fs.rm("/data", { recursive: true });
    await fs.snapshot("v1");
    for (const text of ["a", "b", "c"]) {
      await machine().copy(config, to);
      await fs.writeFile("/f", text);
      await fs.gc({ keepMs: 0 });
    }
    await machine().copy(config, to);
    expect(await everything(to)).toEqual(await everything(config));
  },
);

test.skipIf(!hasMinio)("the copy of a fork forgets an inherited reference that it has erased", async () => {
  const bucket = await freshBucket();
  await (await referring(bucket)).fs.snapshot("v1");
  const [fork, to] = ["fork", "copy"].map((prefix) => ({ ...bucket, prefix }));
  await mount({ ...fork, from: { prefix: "workspace", snapshot: "v1" } });
  await machine().copy(fork, to);
  const copy = await mount(to);
  await copy.rm("/data", { recursive: true });
  await copy.writeFile("/small", "mine");
  const exporting = () => copy.exportTo({ bucket: bucket.bucket, prefix: "raw" }, { from: "/" });
  await expect(exporting()).rejects.toThrow("raw/small");
  await copy.gc({ keepMs: 0 });
  expect(await exporting()).toMatchObject({ files: 1 });
});
