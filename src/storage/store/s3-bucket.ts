import type { PutObjectCommand, PutObjectCommandOutput, S3Client } from "@aws-sdk/client-s3";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { CallOptions } from "./object-store.ts";
import { mayHaveExpired, mayWantMd5, s3Error, statusOf } from "./s3-errors.ts";
import { md5 } from "./s3-middleware.ts";
import type { StoreTraits } from "./store-traits.ts";

export interface BucketState {
  traits: StoreTraits;
  /** Asked at each put, since a later call that shares the mount may name one. */
  kmsKeyId(): string | undefined;
}

/** A bucket and its client: what every request to it needs, be it a workspace's or a transfer's. */
export class S3Bucket {
  readonly client: S3Client;
  readonly name: string;
  readonly traits: StoreTraits;
  readonly #kmsKeyId: BucketState["kmsKeyId"];

  constructor(client: S3Client, name: string, { traits, kmsKeyId }: BucketState) {
    this.client = client;
    this.name = name;
    this.traits = traits;
    this.#kmsKeyId = kmsKeyId;
  }

  /** Goes into the input of whatever creates an object. */
  get encryption(): { ServerSideEncryption?: "aws:kms"; SSEKMSKeyId?: string } {
    const SSEKMSKeyId = this.#kmsKeyId()?.trim();
    return SSEKMSKeyId ? { ServerSideEncryption: "aws:kms", SSEKMSKeyId } : {};
  }

  /** Runs `send`, once more if the credentials have expired, and gives its failure our codes. `action` is IAM's. */
  async request<T>(action: string, key: string | undefined, options: CallOptions, send: () => Promise<T>): Promise<T> {
    try {
      return await send().catch(async (error) => {
        if (!mayHaveExpired(error)) throw error;
        logCaught(error);
        await this.client.config.credentials({ forceRefresh: true });
        return send();
      });
    } catch (error) {
      options.signal?.throwIfAborted();
      const region = await this.client.config.region().catch(logCaught);
      throw s3Error(error, { action, bucket: this.name, key, region });
    }
  }

  /** Sends an object or a part of one. Hashing slows large puts, so only a bucket that asks gets a digest. */
  async upload(command: PutObjectCommand, { signal }: CallOptions): Promise<PutObjectCommandOutput> {
    const { input } = command;
    if (this.traits.wantsMd5) input.ContentMD5 ??= md5(input.Body as Uint8Array);
    try {
      const reply = await this.client.send(command, { abortSignal: signal });
      if (!input.SSEKMSKeyId || reply.ServerSideEncryption?.startsWith("aws:kms")) return reply;
    } catch (error) {
      logCaught(error);
      if (statusOf(error) === 429) this.traits.limitsPuts = true;
      if (input.ContentMD5 || !mayWantMd5(error)) throw error;
      this.traits.wantsMd5 = true;
      return this.upload(command, { signal });
    }
    const cure = "use a store that has SSE-KMS, or leave kmsKeyId out";
    throw new FsError("ENOTSUP", `the store ignored kmsKeyId in a put of 's3://${this.name}/${input.Key}'`, { cure });
  }
}
