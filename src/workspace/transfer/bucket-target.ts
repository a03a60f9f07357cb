import { Readable } from "node:stream";
import { Upload } from "@aws-sdk/lib-storage";
import { MiB } from "../../limits.ts";
import { METADATA } from "../../storage/store/plain-bucket.ts";
import { encryption } from "../../storage/store/s3-bucket.ts";
import type { OwnStore, WalkedEntry } from "./access.ts";
import { isOwnBucket, type Reached } from "./bucket-access.ts";
import { patientClient } from "./bucket-upload.ts";
import { refuseAll } from "./failures.ts";
import type { Meter } from "./meter.ts";
import { forEachFile } from "./parallel.ts";

const KEY_BYTES = 1024;
const SMALLEST_PART_BYTES = 5 * MiB;
const MOST_PARTS = 10_000;
const PARTS_AT_ONCE = 3;

/** A file or symlink becomes an object, and an empty folder a marker. */
export async function writeBucket(
  target: Reached,
  own: OwnStore,
  entries: WalkedEntry[],
  meter: Meter,
  signal?: AbortSignal,
): Promise<void> {
  const parents = new Set(entries.flatMap(({ path }) => (path ? path.slice(0, path.lastIndexOf("/") + 1) : [])));
  const nameOf = ({ path, type }: WalkedEntry): string => (type === "directory" && path ? `${path}/` : path);
  const objects = entries
    .filter((entry) => entry.type !== "directory" || !parents.has(nameOf(entry)))
    .map((entry) => ({ entry, key: target.prefix + nameOf(entry), size: entry.size }))
    .filter(({ key }) => key !== "");
  refuseAll(
    `nothing was exported; exclude the paths whose keys would pass S3's limit of ${KEY_BYTES} bytes`,
    objects.filter(({ key }) => Buffer.byteLength(key) > KEY_BYTES).map(({ entry }) => `'${entry.path}'`),
  );
  // Rule 23.
  const keys = own.referencedKeys();
  const referenced = objects.filter(({ key }) => keys.has(key));
  if (referenced.length > 0 && (await isOwnBucket(own, target))) {
    refuseAll(
      "nothing was exported; choose another prefix, since this workspace or its history reads these objects by reference",
      referenced.map(({ key }) => `'${key}'`),
    );
  }

  await forEachFile(objects, async ({ entry, key }) => {
    const Body =
      entry.type === "file"
        ? Readable.from(meter.counted(entry.read()), { objectMode: false })
        : Buffer.from(entry.target);
    await new Upload({
      client: patientClient(target, key, entry.size, signal),
      params: { Bucket: target.bucket, Key: key, Body, Metadata: metadataOf(entry), ...encryption(target.kmsKeyId) },
      partSize: Math.max(SMALLEST_PART_BYTES, Math.ceil(entry.size / MOST_PARTS)),
      queueSize: PARTS_AT_ONCE,
    }).done();
    meter.advance(entry.type === "directory" ? 0 : 1, 0);
  });
}

function metadataOf({ type, mode, mtime }: WalkedEntry): Record<string, string> | undefined {
  if (type === "directory") return undefined;
  const own: Record<string, string> =
    type === "symlink" ? { [METADATA.type]: type } : { [METADATA.mode]: mode.toString(8) };
  return { ...own, [METADATA.mtime]: mtime.toISOString() };
}
