import { HeadObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { logCaught } from "../../debug.ts";
import { bareEtag, ignoresConditions, NO_SUCH_ETAG } from "./conditions.ts";
import type { PutOptions, PutResult } from "./object-store.ts";
import { encryption, type S3Bucket } from "./s3-bucket.ts";
import { ifNotFound, notS3, type S3Failure, statusOf } from "./s3-errors.ts";
import { reportUpload, retireSocketIfRefused } from "./s3-middleware.ts";

export function putObject(bucket: S3Bucket, key: string, body: Uint8Array, options: PutOptions): Promise<PutResult> {
  const { client, traits } = bucket;
  const { ifMatch, onProgress } = options;
  let resent = false;

  /** The new ETag, unless the condition failed. */
  async function send(IfMatch: string | undefined): Promise<string | undefined> {
    const command = new PutObjectCommand({
      Bucket: bucket.name,
      Key: key,
      Body: body,
      ContentLength: body.length,
      IfNoneMatch: options.ifAbsent ? "*" : undefined,
      IfMatch,
      ...encryption(options.kmsKeyId),
    });
    if (client.config.isCustomEndpoint) retireSocketIfRefused(command);
    // Only Node's handlers take a Node stream, and only they name their protocol.
    if (onProgress && client.config.requestHandler.metadata) reportUpload(command, body, onProgress);
    try {
      const reply = await bucket.upload(command, options);
      if (!reply.ETag) throw notS3(`a put of '${key}'`, "no ETag");
      return reply.ETag;
    } catch (error) {
      logCaught(error);
      resent ||= ((error as S3Failure).$metadata?.attempts ?? 1) > 1;
      const nothingToMatch = IfMatch !== undefined && (error as Error).name === "NoSuchKey";
      if (statusOf(error) !== 412 && !nothingToMatch) throw error;
      return undefined;
    }
  }

  /**
   * Ceph and its kin refuse their own ETag unless it comes without quotes. But another store might ignore such a
   * header. So it is sent only for an object that has not changed, and only after a wrong one has been refused (rule 8).
   */
  async function swap(expected: string): Promise<string | undefined> {
    if (traits.wantsBareEtags) return send(bareEtag(expected));
    const etag = await send(expected);
    if (etag || expected === NO_SUCH_ETAG || expected === bareEtag(expected)) return etag;
    const head = new HeadObjectCommand({ Bucket: bucket.name, Key: key });
    const current = await client.send(head, { abortSignal: options.signal }).catch(ifNotFound);
    if (current?.ETag !== expected) return undefined;
    onProgress?.();
    if (await send(bareEtag(NO_SUCH_ETAG))) throw ignoresConditions(`s3://${bucket.name}`, "If-Match");
    const swapped = await send(bareEtag(expected));
    if (swapped) traits.wantsBareEtags = true;
    return swapped;
  }

  return bucket.request("s3:PutObject", key, options, async () => {
    const etag = await (ifMatch === undefined ? send(undefined) : swap(ifMatch));
    if (etag) return { stored: true, etag };
    return resent ? { stored: false, resent } : { stored: false };
  });
}
