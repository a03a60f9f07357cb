import { randomBytes } from "node:crypto";
import type { ObjectStore, PutOptions } from "../storage/store/object-store.ts";
import type { MountConfig } from "../workspace/index.ts";

/** A store that answers, but not as a workspace needs. */
export class Misbehaviour extends Error {}

export interface Check {
  name: string;
  /** The check without which this one would only repeat a failure. */
  needs?: string;
  /** What to change if the store misbehaves. An error that it answers with names its own cure. */
  advice: string;
  run(store: ObjectStore, folder: string, config: MountConfig): Promise<void>;
}

const OTHER_STORE = "upgrade the store, or use one that has this, such as AWS S3 or MinIO";
const CONDITIONS = `workspaces need conditional writes: ${OTHER_STORE}; a proxy must pass on`;
const SAMPLE = Buffer.from("0123456789abcdef");

/** Every key that the checks may write, relative to their folder. */
export const PROBES: string[] = ["sample", "once", "swap"];

export const CHECKS: Check[] = [
  {
    name: "credentials",
    advice: "the endpoint answers for keys that do not exist; check that it is an S3 server",
    async run(store, folder) {
      expect((await store.get(`${folder}absent`)) === undefined, "a key that was never written has an object");
    },
  },
  {
    name: "write",
    needs: "credentials",
    advice: "reads must see every answered write; turn off caching proxies, and eventually consistent replication",
    async run(store, folder) {
      await store.put(`${folder}sample`, SAMPLE);
      expect(await holds(store, `${folder}sample`, SAMPLE), "an object did not read back as it was written");
    },
  },
  {
    name: "list",
    needs: "write",
    advice: `listings must be consistent, ordered, and able to start after a key: ${OTHER_STORE}`,
    async run(store, folder) {
      const key = `${folder}sample`;
      expect((await store.list(folder)).objects[0]?.key === key, "a listing missed an object that was just written");
      expect((await store.list(folder, { after: key })).objects.length === 0, "a listing ignored start-after");
    },
  },
  {
    name: "create-only",
    needs: "write",
    advice: `${CONDITIONS} If-None-Match`,
    async run(store, folder) {
      const first = await putRandom(store, `${folder}once`, { ifAbsent: true });
      expect(first.landed, "a create-only write of a new key was refused");
      const second = await putRandom(store, `${folder}once`, { ifAbsent: true });
      expect(!second.landed, "a create-only write replaced an object");
    },
  },
  {
    name: "compare-and-swap",
    needs: "write",
    advice: `${CONDITIONS} If-Match`,
    async run(store, folder) {
      const { etag } = await putRandom(store, `${folder}swap`, {});
      const current = await putRandom(store, `${folder}swap`, { ifMatch: etag });
      expect(current.landed, "a write with the current ETag was refused");
      const stale = await putRandom(store, `${folder}swap`, { ifMatch: etag });
      expect(!stale.landed, "a write with an outdated ETag was accepted");
    },
  },
  {
    name: "range reads",
    needs: "write",
    advice: `workspaces read parts of objects: ${OTHER_STORE}; a proxy must pass on Range`,
    async run(store, folder, config) {
      const key = `${folder}sample`;
      expect(await servesRanges(config, key), "a range came back as the whole object");
      const part = await store.get(key, { range: { start: 4, end: 9 } });
      expect(part !== undefined && SAMPLE.subarray(4, 10).equals(part.body), "a range came back with other bytes");
    },
  },
  {
    name: "delete",
    needs: "write",
    advice: "collection must be able to delete; turn off object lock and caching proxies for this prefix",
    async run(store, folder) {
      await store.delete(PROBES.map((name) => folder + name));
      for (const name of PROBES) expect(!(await store.get(folder + name)), "a deleted object can still be read");
    },
  },
];

function expect(condition: boolean, otherwise: string): void {
  if (!condition) throw new Misbehaviour(otherwise);
}

async function holds(store: ObjectStore, key: string, body: Buffer): Promise<boolean> {
  const found = await store.get(key);
  return found !== undefined && body.equals(found.body);
}

/** Asks S3 directly, since our store cuts a whole object down to the range and so hides what each read would cost. */
async function servesRanges(config: MountConfig, key: string): Promise<boolean> {
  if (config.bucket === undefined) return true;
  const { GetObjectCommand } = await import("@aws-sdk/client-s3");
  const { withBucket } = await import("../storage/store/plain-bucket.ts");
  return withBucket(config, { bucket: config.bucket, prefix: "" }, ({ bucket, client, request }) =>
    request({ action: "s3:GetObject", key }, async ({ signal }) => {
      const command = new GetObjectCommand({ Bucket: bucket, Key: key, Range: "bytes=0-0" });
      const { Body } = await client.send(command, { abortSignal: signal });
      return (await Body?.transformToByteArray())?.length === 1;
    }),
  );
}

/** Reads back, because a retried write is refused for its own sake, and a refusal may be a lie. */
async function putRandom(
  store: ObjectStore,
  key: string,
  options: PutOptions,
): Promise<{ landed: boolean; etag?: string }> {
  const body = randomBytes(16);
  const result = await store.put(key, body, options);
  const found = await store.get(key);
  const landed = found !== undefined && body.equals(found.body);
  expect(result.stored ? landed : !landed || result.resent === true, "the answer to a write was not what became of it");
  return { landed, etag: found?.etag };
}
