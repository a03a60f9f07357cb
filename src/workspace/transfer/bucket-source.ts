import { GetObjectCommand } from "@aws-sdk/client-s3";
import { FsError, hasCode } from "../../errors.ts";
import { MiB } from "../../limits.ts";
import { mapAhead } from "../../parallel.ts";
import type { Excluded } from "../../regex/exclude.ts";
import { bareEtag } from "../../storage/store/conditions.ts";
import type { ListedObject } from "../../storage/store/object-store.ts";
import { type Bucket, METADATA } from "../../storage/store/plain-bucket.ts";
import { statusOf } from "../../storage/store/s3-errors.ts";
import type { Reached } from "./bucket-access.ts";
import { allEntries, listBucket } from "./bucket-listing.ts";
import { changedMeanwhile } from "./failures.ts";
import type { OpenFile, SourceEntry } from "./source.ts";

const RANGE_BYTES = 4 * MiB;
const RANGES_AT_ONCE = 4;

export function scanBucket(source: Reached, excluded: Excluded, signal?: AbortSignal): Promise<SourceEntry[]> {
  const listing = listBucket(source, { excluded, signal }, (path, object) => {
    const { key, size, etag, modified } = object;
    // The time tells of new metadata, which leaves the ETag as it is.
    const version = JSON.stringify([source.identity, key, size, bareEtag(etag), modified]);
    return { type: "file", path, size, version, open: () => openObject(source, object, signal) };
  });
  return allEntries(listing);
}

async function openObject(source: Bucket, object: ListedObject, signal?: AbortSignal): Promise<OpenFile> {
  const { bytes, metadata } = await getRange(source, object, 0, signal);
  async function* body(): AsyncGenerator<Uint8Array> {
    yield bytes;
    const starts = Array.from({ length: Math.ceil(object.size / RANGE_BYTES) - 1 }, (_, n) => (n + 1) * RANGE_BYTES);
    yield* mapAhead(starts, RANGES_AT_ONCE, async (start) => (await getRange(source, object, start, signal)).bytes);
  }
  const mode = metadata[METADATA.mode] ?? "";
  const mtime = new Date(metadata[METADATA.mtime] ?? Number.NaN);
  return {
    body: body(),
    mode: /^[0-7]{1,4}$/.test(mode) ? Number.parseInt(mode, 8) : undefined,
    mtime: Number.isNaN(mtime.getTime()) ? object.modified : mtime,
    symlink: metadata[METADATA.type] === "symlink",
  };
}

/** Every range must be of the version that was listed, or the file would be a blend of two. */
async function getRange(
  { bucket, client, request }: Bucket,
  { key, size, etag }: ListedObject,
  start: number,
  signal?: AbortSignal,
): Promise<{ bytes: Uint8Array; metadata: Record<string, string> }> {
  const length = Math.min(RANGE_BYTES, size - start);
  const range = length === size ? undefined : `bytes=${start}-${start + length - 1}`;
  const url = `s3://${bucket}/${key}`;
  return request({ action: "s3:GetObject", key, signal }, async (call) => {
    const command = new GetObjectCommand({ Bucket: bucket, Key: key, Range: range });
    const reply = await client.send(command, { abortSignal: call.signal });
    const chunks: Uint8Array[] = [];
    let received = 0;
    for await (const chunk of reply.Body as AsyncIterable<Uint8Array>) {
      chunks.push(chunk);
      call.onProgress?.();
      received += chunk.length;
      if (received > length) break;
    }
    if (bareEtag(reply.ETag ?? "") !== bareEtag(etag)) throw changedMeanwhile(url);
    if (received > length) throw new FsError("ENOTSUP", `the store sent more of '${url}' than we asked for`);
    if (received < length) throw new Error(`the reply ended after ${received} of ${length} bytes`);
    return { bytes: Buffer.concat(chunks), metadata: reply.Metadata ?? {} };
  }).catch((error) => {
    throw hasCode(error, "ENOENT") || statusOf(error?.cause) === 416 ? changedMeanwhile(url) : error;
  });
}
