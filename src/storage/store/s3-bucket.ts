import type { PutObjectCommand, PutObjectCommandOutput, S3Client } from "@aws-sdk/client-s3";
import { logCaught } from "../../debug.ts";
import { FsError } from "../../errors.ts";
import type { CallOptions } from "./object-store.ts";
import { mayHaveExpired, mayWantMd5, s3Error, statusOf } from "./s3-errors.ts";
import { md5 } from "./s3-middleware.ts";
import type { StoreTraits } from "./store-traits.ts";

/** Goes into the input of whatever creates an object. */
export function encryption(kmsKeyId: string | undefined): { ServerSideEncryption?: "aws:kms"; SSEKMSKeyId?: string } {
  return kmsKeyId ? { ServerSideEncryption: "aws:kms", SSEKMSKeyId: kmsKeyId } : {};
}

/** A bucket and its client: what every request to it needs, be it a workspace's or a transfer's. */
export class S3Bucket {
  readonly client: S3Client;
  readonly name: string;
  readonly traits: StoreTraits;

  constructor(client: S3Client, name: string, traits: StoreTraits) {
    this.client = client;
    this.name = name;
    this.traits = traits;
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
