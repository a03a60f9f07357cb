import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { logCaught } from "../../debug.ts";
import { bucketName, checkStoreConfig, endpointUrl } from "./check-config.ts";
import { DirectoryStore } from "./directory-store.ts";
import { objectId } from "./object-id.ts";
import type { ObjectStore } from "./object-store.ts";
import { queueOf, type RequestQueue } from "./request-queue.ts";
import type { StoreConfig } from "./store-config.ts";
import type { StoreTraits } from "./store-traits.ts";

export interface OpenedStore {
  /** Makes one attempt at each call. */
  store: ObjectStore;
  description: string;
  queue: RequestQueue;
  close(): void;
}

/**
 * Checks the store's options, and names its place as far as that can be known at once. A `client`'s endpoint and
 * one in the AWS config file cannot: to tell two stores apart, use `resolveStoreIdentity`.
 */
export function storeIdentity(config: StoreConfig): string {
  checkStoreConfig(config);
  if (config.store) return `store ${objectId(config.store)}`;
  if (config.directory) return `directory ${realFolder(config.directory)}`;
  if (config.client) return bucketIdentity(config, "client");
  const endpoint = config.endpoint ?? (process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL);
  return bucketIdentity(config, endpoint ? endpointUrl(endpoint, "AWS_ENDPOINT_URL") : undefined);
}

/** The same text for the same place, however the options spell it. It holds no credentials. */
export async function resolveStoreIdentity(config: StoreConfig): Promise<string> {
  checkStoreConfig(config);
  if (config.bucket === undefined) return storeIdentity(config);
  const { endpointOf } = await import("./s3-client.ts");
  return bucketIdentity(config, await endpointOf(config));
}

export async function openStore(config: StoreConfig, traits?: StoreTraits): Promise<OpenedStore> {
  checkStoreConfig(config);
  const { store, directory } = config;
  if (store) return { store, description: "the custom store", queue: queueOf(store), close() {} };
  if (directory) {
    const folder = realFolder(directory);
    return { store: new DirectoryStore(folder), description: folder, queue: queueOf(DirectoryStore), close() {} };
  }
  // Loaded here, so that a workspace in a folder never pays for the SDK.
  const [{ openS3Bucket }, { S3Store }] = await Promise.all([import("./s3-client.ts"), import("./s3-store.ts")]);
  const { bucket, queue, close } = await openS3Bucket(config, config.bucket as string, traits);
  return { store: new S3Store(bucket), description: `s3://${bucket.name}`, queue, close };
}

function bucketIdentity(config: StoreConfig, endpoint = "aws"): string {
  return `s3 ${endpoint} ${bucketName(config.bucket as string)}`;
}

/** With links resolved as far as it exists, so that the answer is the same before and after it is created. */
export function realFolder(directory: string): string {
  const path = resolve(directory.replace(/^~(?=$|\/)/, homedir));
  try {
    return realpathSync.native(path);
  } catch (error) {
    logCaught(error);
    return path === dirname(path) ? path : join(realFolder(dirname(path)), basename(path));
  }
}
