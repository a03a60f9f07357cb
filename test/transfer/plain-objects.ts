import { DeleteObjectCommand, PutBucketVersioningCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { onTestFinished } from "vitest";
import { s3Client } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { bucketBehindProxy, machine } from "../workspace/helpers.ts";

/** A bucket that holds `objects` under `data/`, and has room for workspaces, which reach it through a proxy. */
export async function bucketWith(objects: Record<string, string | Uint8Array>, { versioned = false } = {}) {
  const { direct, proxy, proxied } = await bucketBehindProxy();
  const { bucket: Bucket } = direct;
  const client = s3Client(direct);
  onTestFinished(() => client.destroy());
  if (versioned)
    await client.send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: "Enabled" } }));
  const put = (name, body, more = {}) =>
    client.send(new PutObjectCommand({ Bucket, Key: `data/${name}`, Body: Buffer.from(body), ...more }));
  await Promise.all(Object.entries(objects).map(([name, body]) => put(name, body)));
  // A long lease keeps renewals out of the counts.
  const config = { ...proxied, prefix: "agent", leaseMs: 600_000 };
  const source = { bucket: Bucket, prefix: "data" };
  const open = (more = {}, cache = {}) => machine({ checkoutRoot: tempDir(), ...cache }).mount({ ...config, ...more });
  return {
    direct,
    proxy,
    config,
    source,
    put,
    remove: (name, VersionId?) => client.send(new DeleteObjectCommand({ Bucket, Key: `data/${name}`, VersionId })),
    /** On a machine of its own, with an empty cache. */
    open,
    refer: (fs, options = {}) => fs.importFrom(source, { reference: true, ...options }),
    /** The requests that `work` makes for plain objects, sorted. */
    async asked(work) {
      proxy.clear();
      await work();
      const plain = proxy.requests.filter(({ key }) => key.startsWith("data/"));
      return plain.map(({ kind, key }) => `${kind} ${key}`).sort();
    },
    /** What has gone up since `asked` began. */
    sent: () => proxy.requests.reduce((sum, { requestBytes }) => sum + requestBytes, 0),
  };
}
