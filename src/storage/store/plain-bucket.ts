import type { S3Client } from "@aws-sdk/client-s3";
import { systemRuntime } from "../../runtime.ts";
import type { CallOptions, ObjectStore } from "./object-store.ts";
import { type RetryOptions, retry, withRetries } from "./retrying-store.ts";
import type { S3Bucket } from "./s3-bucket.ts";
import { openS3Bucket } from "./s3-client.ts";
import { S3Store } from "./s3-store.ts";
import type { StoreConfig } from "./store-config.ts";

export interface BucketPlace {
  bucket: string;
  /** Empty, or ending in a slash. */
  prefix: string;
}

const DEFAULT_TIMEOUT_MS = 30_000;

/** What objects cannot say for themselves goes into their user metadata, under these names. */
export const METADATA = { mode: "s3cfs-mode", mtime: "s3cfs-mtime", type: "s3cfs-type" } as const;

export interface Bucket extends BucketPlace {
  /** What new objects are encrypted under. */
  kmsKeyId: string | undefined;
  client: S3Client;
  s3: S3Bucket;
  store: ObjectStore;
  /** Repeats `send` as a workspace repeats its own requests, and gives its failure our codes. */
  request<T>(call: Request, send: (options: CallOptions) => Promise<T>): Promise<T>;
}

interface Request {
  /** The IAM action. */
  action: string;
  key: string;
  uploadBytes?: number;
  /** How many times `storeTimeoutMs` the store may take. */
  timeouts?: number;
  signal?: AbortSignal;
}

/** Reaches plain objects with the endpoint, credentials and key of `config`. */
export async function withBucket<T>(
  config: StoreConfig & { storeTimeoutMs?: number },
  place: BucketPlace,
  work: (bucket: Bucket) => Promise<T>,
): Promise<T> {
  const { bucket: s3, queue, close } = await openS3Bucket(config, place.bucket);
  const timeoutMs = config.storeTimeoutMs ?? DEFAULT_TIMEOUT_MS;
  const policy = (timeouts = 1): RetryOptions => ({
    timeoutMs: () => timeouts * timeoutMs,
    runtime: systemRuntime,
    queue,
  });
  const request: Bucket["request"] = ({ action, key, uploadBytes, timeouts, signal }, send) =>
    retry(policy(timeouts), {
      action: `reach 's3://${s3.name}/${key}'`,
      uploadBytes,
      options: { signal },
      send: (options) => s3.request(action, key, options, () => send(options)),
    });
  try {
    const store = withRetries(new S3Store(s3), policy());
    return await work({
      bucket: s3.name,
      prefix: place.prefix,
      kmsKeyId: config.kmsKeyId?.trim(),
      client: s3.client,
      s3,
      store,
      request,
    });
  } finally {
    close();
  }
}
