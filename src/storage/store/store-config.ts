import type { S3Client, S3ClientConfig } from "@aws-sdk/client-s3";
import type { ObjectStore } from "./object-store.ts";

/** Exactly one of `bucket`, `directory` and `store`. */
export interface StoreConfig {
  bucket?: string;
  /** A local folder as the store: the same format and promises, and no server. */
  directory?: string;
  /** Your own backend. */
  store?: ObjectStore;

  region?: string;
  endpoint?: string;
  forcePathStyle?: boolean;
  /** Default: the SDK's own chain, which refreshes. */
  credentials?: S3ClientConfig["credentials"];
  /** Used as given, and not destroyed. */
  client?: S3Client;
  /** Every object is put with SSE-KMS under this key: its id, ARN or alias. The workspace remembers it, until null clears it. */
  kmsKeyId?: string | null;
}
