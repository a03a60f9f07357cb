import { expect, test } from "vitest";
import { awsEnv, hasMinio } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { bucketWith } from "../transfer/plain-objects.ts";
import { ok, s3cfs } from "./s3cfs.ts";

test.skipIf(!hasMinio)("import --reference only lists, and a patch names a stale file and holds the rest", async () => {
  const { config, put, asked } = await bucketWith({ a: "one\n", b: "two\n" });
  const env = { ...awsEnv(config), S3CFS_WORKSPACE: `s3://${config.bucket}/agent` };
  const refer = () => ok(["import", `s3://${config.bucket}/data`, "--reference"], { env });
  expect(await asked(refer)).toEqual(["list data/"]);
  await put("a", "new\n");

  const { code, stdout, stderr } = await s3cfs(["show", "--stat", "--patch", "--cache-dir", tempDir()], { env });

  expect(code).toBe(1);
  expect(stderr).toMatch(/^s3cfs: ESTALE: cannot read '\/workspace\/a': the object 'data\/a' has changed.*\n$/);
  expect(stdout).toMatch(/ workspace\/b \| 1 \+\n 1 file changed.*\n\+two\n$/s);
});
