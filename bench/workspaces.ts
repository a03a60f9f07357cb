import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import type { MountConfig, S3CachedFs } from "../src/index.ts";
import { s3Client } from "../test/support/minio.ts";
import { tempDir } from "../test/support/temp.ts";
import { type Build, loadBuild } from "./builds.ts";
import type { Entrant } from "./measure.ts";
import { settings } from "./settings.ts";
import type { Tree } from "./trees.ts";

/** Where every contender keeps the tree. */
export const ROOT = "/workspace";
const FILES_A_COMMIT = 10_000;

/** Mounts through the proxy, as on a new machine: with a manager of its own and an empty cache. */
export async function mountCold(prefix: string, config: MountConfig = {}, build: Build = "ours"): Promise<S3CachedFs> {
  const { S3CachedFsManager } = await loadBuild(build);
  return new S3CachedFsManager({ cacheRoot: tempDir() }).mount({ ...settings().bucket, prefix, ...config });
}

/** The prefix of a closed workspace that holds the tree. Scenarios that leave the tree as it is share one. */
export async function seed(tree: Tree, use: "shared" | "private" = "shared", build: Build = "ours"): Promise<string> {
  const prefix = use === "shared" ? `trees/${build}/${tree.name}` : randomUUID();
  const fs = await mountCold(prefix, settings().direct, build);
  if (!(await fs.exists(ROOT))) await fill(fs, tree);
  await fs.close();
  return prefix;
}

async function fill(fs: S3CachedFs, tree: Tree): Promise<void> {
  const files: [string, Uint8Array][] = [];
  const commit = () =>
    fs.batch(async (batch) => {
      for (const [path, bytes] of files.splice(0)) {
        await batch.mkdir(posix.dirname(`${ROOT}/${path}`), { recursive: true });
        await batch.writeFile(`${ROOT}/${path}`, bytes);
      }
    });
  for (const file of tree.files()) if (files.push(file) === FILES_A_COMMIT) await commit();
  await commit();
}

/** One bare PUT through the proxy. */
export function trip(): Entrant {
  const { bucket } = settings();
  const client = s3Client(bucket);
  return {
    async run() {
      await client.send(new PutObjectCommand({ Bucket: bucket.bucket, Key: `trips/${randomUUID()}`, Body: "trip\n" }));
    },
  };
}
