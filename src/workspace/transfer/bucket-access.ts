import { FsError } from "../../errors.ts";
import { decodeHead } from "../../storage/log/format/head.ts";
import { bucketName, endpointUrl } from "../../storage/store/check-config.ts";
import { resolveStoreIdentity } from "../../storage/store/open-store.ts";
import { type Bucket, withBucket } from "../../storage/store/plain-bucket.ts";
import { endpointOf } from "../../storage/store/s3-client.ts";
import type { MountConfig } from "../types.ts";
import type { OwnStore } from "./access.ts";
import type { PlainPlace } from "./options.ts";

/** A bucket of plain objects, and the same text for the same bucket. */
export type Reached = Bucket & { identity: string };

export async function withPlainBucket<T>(
  own: OwnStore,
  place: PlainPlace,
  work: (bucket: Reached) => Promise<T>,
): Promise<T> {
  const config = await configOf(own, place);
  const identity = await resolveStoreIdentity(config);
  return withBucket(config, place, (bucket) => work({ ...bucket, identity }));
}

/** A reference is read with the mount's own credentials, by every mount and fork. */
export async function refuseUnlessOwn(own: OwnStore, place: PlainPlace): Promise<void> {
  if ((await resolveStoreIdentity(await configOf(own, place))) === own.identity) return;
  const reason = `'s3://${place.bucket}' is not the bucket that holds this workspace, so its objects cannot be referenced`;
  throw new FsError("EINVAL", reason, { cure: "import them without reference" });
}

/** One server can have two addresses, so a bucket of the same name is asked for the workspace's head. */
export async function isOwnBucket(own: OwnStore, bucket: Reached): Promise<boolean> {
  if (bucket.identity === own.identity) return true;
  if (own.config.bucket === undefined || bucketName(own.config.bucket) !== bucket.bucket) return false;
  const key = `${own.root}head`;
  const head = await bucket.store.get(key);
  return head !== undefined && decodeHead(key, head.body).content.workspace === own.workspace;
}

/** The mount's credentials and key never go to another endpoint. */
async function configOf({ config, kmsKeyId }: OwnStore, { bucket, access }: PlainPlace): Promise<MountConfig> {
  const { endpoint, region, credentials, forcePathStyle, client, storeTimeoutMs } = config;
  const isElsewhere =
    access.endpoint !== undefined && endpointUrl(access.endpoint, "endpoint") !== (await endpointOf(config));
  // The SDK would take those of the environment, which are likely to be the mount's.
  if (isElsewhere && !access.client && !access.credentials && config.bucket !== undefined) {
    throw new FsError("EINVAL", `'s3://${bucket}' has an endpoint of its own, and so needs credentials of its own`, {
      cure: "pass credentials, or in s3cfs name a profile for it",
    });
  }
  if (access.client || isElsewhere) return { bucket, storeTimeoutMs, ...access };
  const mounts = { bucket, storeTimeoutMs, kmsKeyId };
  if (!client || Object.keys(access).every((option) => option === "kmsKeyId"))
    return { ...mounts, endpoint, region, credentials, forcePathStyle, client, ...access };
  // A client would override what the place names.
  const fromClient = { endpoint: await endpointOf(config), region: await client.config.region() };
  return { ...mounts, ...fromClient, credentials: client.config.credentials, ...access };
}
