import { randomUUID } from "node:crypto";
import { PutObjectCommand, paginateListObjectsV2 } from "@aws-sdk/client-s3";
import type { S3CachedFs } from "../../src/index.ts";
import { forEachParallel } from "../../src/parallel.ts";
import { s3Client } from "../../test/support/minio.ts";
import { race } from "../measure.ts";
import { medianOf, type Row } from "../results.ts";
import { settings } from "../settings.ts";
import { generatedPath } from "../trees.ts";
import { mountCold } from "../workspaces.ts";

const OBJECTS = 100_000;
const PUTS_AT_ONCE = 32;

export async function* references(): AsyncIterable<Row> {
  const { bucket, direct } = settings();
  const source = { bucket: bucket.bucket, prefix: `${randomUUID()}/` };
  const [filler, client] = [s3Client(direct), s3Client(bucket)];
  const keys = Array.from({ length: OBJECTS }, (_, index) => source.prefix + generatedPath(index));
  await forEachParallel(keys, PUTS_AT_ONCE, async (Key) => {
    await filler.send(new PutObjectCommand({ Bucket: source.bucket, Key, Body: Key }));
  });

  const work = "importing 100,000 references";
  let fs: S3CachedFs;
  const timings = await race(
    work,
    {
      ours: {
        async before() {
          fs = await mountCold(randomUUID());
        },
        run: async () => (await fs.importFrom(source, { reference: true })).files,
        after: () => fs.close(),
      },
      listing: {
        async run() {
          let count = 0;
          const pages = paginateListObjectsV2({ client }, { Bucket: source.bucket, Prefix: source.prefix });
          for await (const { Contents = [] } of pages) count += Contents.length;
          return count;
        },
      },
    },
    { rounds: 3, budgetMs: 90_000 },
  );
  const value = medianOf(timings, "ours") / medianOf(timings, "listing");
  yield { work, timings, figures: [{ name: "of the listing's time", value, unit: "×", atMost: 1.5 }] };
}
