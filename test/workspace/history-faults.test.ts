import { randomBytes } from "node:crypto";
import { cpSync, rmSync } from "node:fs";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { tempDir } from "../support/temp.ts";
import { digest, failure, folder, machine, mount } from "./helpers.ts";

test.each([
  ["leads elsewhere", (fs) => fs.symlink("v2", "/cur"), false],
  ["is a folder", (fs) => fs.mkdir("/cur"), false],
  ["is gone", async () => {}, false],
  ["is as it was", (fs) => fs.symlink("v1", "/cur"), true],
])("restoring a path through a symlink that %s", async (_, relink, restores) => {
  const fs = await mount(folder());
  for (const name of ["v1", "v2"]) await fs.mkdir(`/${name}`).then(() => fs.writeFile(`/${name}/f`, "old"));
  await fs.symlink("v1", "/cur");
  const { revision } = fs;
  await fs.writeFile("/v1/f", "new");
  await fs.rm("/cur").then(() => relink(fs));
  const restored = fs.restore(revision, { path: "/cur/f" });
  await (restores ? restored : expect(restored).rejects.toMatchObject(failure("EINVAL", "symlink that has changed")));
  expect(await fs.readFile("/v1/f", "utf8")).toBe(restores ? "old" : "new");
});

test("a snapshot's name that is taken again opens the new snapshot, beside a handle on the old one", async () => {
  const [config, manager] = [folder(), machine()];
  const fs = await manager.mount(config);
  const open = () => manager.mount({ ...config, at: "latest" });
  await fs.writeFile("/f", "first");
  await fs.snapshot("latest");
  const [old, shared] = [await open(), await open()];
  expect(shared.stats()).toEqual(old.stats());
  await fs.deleteSnapshot("latest");
  await expect(open()).rejects.toMatchObject(failure("EINVAL", "no snapshot"));
  await fs.writeFile("/f", "second");
  await fs.snapshot("latest");
  expect([await (await open()).readFile("/f", "utf8"), await old.readFile("/f", "utf8")]).toEqual(["second", "first"]);
  await manager.close();
  await expect(old.exists("/")).rejects.toMatchObject(failure("EBADF"));
});

test.each([
  ["same", []],
  ["else", [{ path: "/f", type: "file", kind: "modified" }]],
])("diff of a file that is rewritten as '%s' under its old mtime", async (data, changes) => {
  const fs = await mount(folder());
  await fs.writeFile("/f", "same");
  const [{ revision }, { mtime }] = [fs, await fs.stat("/f")];
  await fs.writeFile("/f", data);
  await fs.utimes("/f", mtime, mtime);
  expect(await fs.diff(revision)).toEqual(changes);
});

test.each(["a pack", "a record"])(
  "after a backup is put back, the cache serves nothing of what %s held before",
  async (where) => {
    const [config, backup, cacheRoot] = [folder(), tempDir(), tempDir()];
    // All of these have one CRC-32.
    const endingInItsCrc = () => {
      const bytes = randomBytes(5000);
      bytes.writeUInt32LE(crc32(bytes.subarray(0, -4)), 4996);
      return bytes;
    };
    await (await mount(config)).close();
    cpSync(config.directory, backup, { recursive: true });
    const putBack = () => {
      rmSync(config.directory, { recursive: true });
      cpSync(backup, config.directory, { recursive: true });
    };
    // A record's frame varies by a few bytes, so it takes some rounds for two to place their data alike.
    for (let round = 0; round < (where === "a pack" ? 2 : 8); round++) {
      putBack();
      const bytes = endingInItsCrc();
      const [writer, cached] = [await mount(config), machine({ cacheRoot })];
      await writer.writeFile("/f", bytes);
      if (where === "a pack") await writer.close();
      const fs = await cached.mount({ ...config, mode: "readonly" });
      expect(digest(await fs.readFile("/f"))).toBe(digest(bytes));
      await Promise.all([cached.close(), writer.close()]);
    }
  },
);
