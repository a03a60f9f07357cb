import { randomBytes, randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { crc32 } from "node:zlib";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { type S3CachedFs, S3CachedFsManager } from "../../src/index.ts";
import { s3Client } from "../../test/support/minio.ts";
import { tempDir } from "../../test/support/temp.ts";
import { race } from "../measure.ts";
import { peakMegabytes } from "../process.ts";
import { type Figure, medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { mountCold } from "../workspaces.ts";

const MIB = 2 ** 20;
const GIB = 2 ** 30;
const PART_BYTES = 8 * MIB;
const PARALLEL_PARTS = 8;
const ONCE = { rounds: 0 };

const noise = randomBytes(2 * MIB);

/** None of it compresses, and a stamp in every 16 KiB keeps any two chunks apart. Making it costs one copy. */
async function* randomData(bytes: number): AsyncIterable<Uint8Array> {
  for (let index = 0; index < bytes / MIB; index++) {
    const part = Buffer.from(noise.subarray(index * 251, index * 251 + MIB));
    for (let at = 0; at < MIB; at += 16 * 1024) part.writeUInt32LE(index, at);
    yield part;
  }
}

async function checksum(chunks: AsyncIterable<Uint8Array>): Promise<number> {
  let sum = 0;
  for await (const chunk of chunks) sum = crc32(chunk, sum);
  return sum;
}

function throughputRow(work: string, timings: Row["timings"]): Row {
  const ourMs = medianOf(timings, "ours");
  return {
    work,
    timings,
    figures: [
      { name: "of the SDK's throughput", value: medianOf(timings, "sdk") / ourMs, unit: "×", atLeast: 0.6 },
      { name: "throughput", value: GIB / MIB / (ourMs / 1000), unit: "MiB/s" },
    ],
  };
}

export async function* stream(): AsyncIterable<Row> {
  const { bucket } = settings();
  const client = s3Client(bucket);
  const prefix = randomUUID();
  const object = { Bucket: bucket.bucket, Key: randomUUID() };

  async function upload(): Promise<void> {
    const params = { ...object, Body: Readable.from(randomData(GIB)) };
    await new Upload({ client, params, partSize: PART_BYTES, queueSize: PARALLEL_PARTS }).done();
  }

  async function* download(): AsyncIterable<Uint8Array> {
    const parts: Promise<Uint8Array[]>[] = [];
    for (let start = 0; start < GIB; start += PART_BYTES) {
      const reply = client.send(new GetObjectCommand({ ...object, Range: `bytes=${start}-${start + PART_BYTES - 1}` }));
      parts.push(reply.then(({ Body }) => (Body as Readable).toArray()));
      if (parts.length === PARALLEL_PARTS) yield* (await parts.shift()) ?? [];
    }
    for (const part of parts) yield* await part;
  }

  let fs: S3CachedFs = await mountCold(prefix);
  const writers = { ours: { run: () => fs.writeStream("/big", randomData(GIB)) }, sdk: { run: upload } };
  yield throughputRow("streaming 1 GiB in", await race("streaming in", writers, ONCE));
  await fs.close();

  fs = await mountCold(prefix);
  const readers = { ours: { run: () => checksum(fs.readStream("/big")) }, sdk: { run: () => checksum(download()) } };
  yield throughputRow("streaming 1 GiB out, cold", await race("streaming out", readers, ONCE));
  await fs.close();
}

export async function* bigFile(): AsyncIterable<Row> {
  const manager = new S3CachedFsManager({ cacheRoot: tempDir(), cacheBytes: 64 * MIB });
  const fs = await manager.mount({ ...settings().bucket, prefix: randomUUID() });
  await fs.writeStream("/big", randomData(2 * GIB));
  if ((await checksum(fs.readStream("/big"))) !== (await checksum(randomData(2 * GIB)))) {
    throw new Error("the file came back changed");
  }
  const peak = (name: string): Figure => ({ name, value: peakMegabytes(), unit: "MB", atMost: 400 });
  const figures = [peak("peak memory")];
  await fs.exportTo({ bucket: settings().bucket.bucket, prefix: randomUUID() }, { from: "/" });
  figures.push(peak("peak memory, after an export to plain objects too"));
  await manager.close();
  yield { work: "2 GiB in and out, 64 MiB cache", timings: {}, figures };
}
