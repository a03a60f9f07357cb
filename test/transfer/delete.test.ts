import { expect, test } from "vitest";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { folderOf } from "../support/tree.ts";
import { contents, failure, folder, mount } from "../workspace/helpers.ts";

test("delete removes what the source lacks, in the same commit, and spares what is excluded or outside", async () => {
  const fs = await mount(folder());
  const before = [
    "same",
    "gone",
    "old/deep/a",
    "mixed/a",
    "mixed/b/c.log",
    "node_modules/x/y",
    "was-folder/a",
    "was-file",
  ];
  await fs.importFrom({ directory: folderOf(Object.fromEntries(before.map((path) => [path, path]))) });
  await fs.mkdir("/outside/.s3cfs", { recursive: true });
  await fs.symlink("/outside", "/workspace/link");
  await fs.mkdir("/workspace/.s3cfs");
  const source = { directory: folderOf({ same: "same", "was-folder": "file", "was-file/a": "folder" }) };
  const options = { delete: true, exclude: ["node_modules", "*.log"] };

  expect(await fs.importFrom(source, options)).toEqual({ files: 3, bytes: 14, deleted: 5 });
  expect(Object.keys(await contents(fs)).map((path) => path.replace("/workspace/", ""))).toEqual(
    `/ /outside /outside/.s3cfs /workspace .s3cfs mixed mixed/b mixed/b/c.log node_modules node_modules/x
     node_modules/x/y same was-file was-file/a was-folder`.split(/\s+/),
  );
  expect(await fs.history()).toHaveLength(5);
  expect(await fs.importFrom(source, options)).toMatchObject({ deleted: 0 });

  const { revision } = fs;
  await expect(fs.importFrom({ directory: folderOf({ mixed: "" }) }, options)).rejects.toMatchObject(failure("EISDIR"));
  expect(fs.revision).toBe(revision);
});

test.skipIf(!hasMinio)("a source that has only workspaces is refused, and deletes nothing", async () => {
  const [{ directory }, bucket] = [folder(), await freshBucket()];
  await mount({ directory, prefix: "agents/a" });
  const fs = await mount({ ...bucket, prefix: "agents/a" });
  await fs.importFrom({ directory: folderOf({ a: "a" }) });
  for (const source of [
    { directory },
    ...["agents", "agents/a"].map((prefix) => ({ bucket: bucket.bucket, prefix })),
  ]) {
    await expect(fs.importFrom(source, { delete: true })).rejects.toMatchObject(failure("EINVAL", "is a workspace"));
  }
  expect(await fs.readdir("/workspace")).toEqual(["a"]);
});
