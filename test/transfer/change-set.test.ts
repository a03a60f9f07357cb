import { randomBytes } from "node:crypto";
import { chmodSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { workspaceOf } from "../../src/workspace/internal.ts";
import { tempDir } from "../support/temp.ts";
import { contents, failure, folder, mount, reader } from "../workspace/helpers.ts";

const contentOf = async (fs, path) => (await workspaceOf(fs).transfer.walk(path))[0].content;

test("files, links and removals are one commit, and data that moves is not sent again", async () => {
  const config = folder();
  const fs = await mount(config);
  const data = randomBytes(1 << 20);
  await fs.mkdir("/old");
  await fs.writeFile("/old/data", data);
  const before = fs.revision;
  await workspaceOf(fs).transfer.stage("reshape", async ({ upload, apply }) => {
    await apply([
      { type: "absent", path: "/old" },
      { type: "absent", path: "/never/there" },
      { type: "file", path: "/new/data", content: await contentOf(fs, "/old/data") },
      { type: "link", path: "/new/hard", from: "/new/data" },
      { type: "file", path: "/new/note", content: await upload(Buffer.from("hi")), mode: 0o600 },
    ]);
  });
  expect(fs.revision).toBe(before + 1);
  const fresh = await reader(config);
  expect(await fresh.readdir("/")).toEqual(["new"]);
  expect(Buffer.from(await fresh.readFile("/new/hard")).equals(data)).toBe(true);
  expect(await fresh.stat("/new/data")).toMatchObject({ nlink: 2 });
  const [record] = (await new DirectoryStore(config.directory).list(".s3cfs/log/")).objects.slice(-1);
  expect(record.size).toBeLessThan(2000);
  await fs.gc({ keepMs: 0 });
  expect(await contents(await reader(config))).toEqual(await contents(fs));
  expect(await fs.check()).toEqual({ problems: [] });
});

test("a set that fails at its last change leaves the tree as it was", async () => {
  const fs = await mount(folder());
  await fs.mkdir("/folder");
  await fs.writeFile("/file", "kept");
  const before = await contents(fs);
  const staged = workspaceOf(fs).transfer.stage("refused", ({ apply }) =>
    apply([
      { type: "absent", path: "/file" },
      { type: "symlink", path: "/folder", target: "x" },
    ]),
  );
  await expect(staged).rejects.toMatchObject(failure("EISDIR"));
  expect(await contents(fs)).toEqual(before);
});

test("content that no file has any longer, or that is another workspace's, is refused", async () => {
  const [fs, other] = [await mount(folder()), await mount(folder())];
  for (const one of [fs, other]) await one.writeFile("/f", "1234");
  const put = (content) =>
    workspaceOf(fs).transfer.stage("put", ({ apply }) => apply([{ type: "file", path: "/g", content }]));
  await expect(put(await contentOf(other, "/f"))).rejects.toMatchObject(failure("ESTALE", "/g"));
  const own = await contentOf(fs, "/f");
  await fs.writeFile("/f", "5678");
  await expect(put(own)).rejects.toMatchObject(failure("ESTALE", "/g"));
});

test("data whose own commit is still in flight can be moved, and a replay finds it", async () => {
  const real = new DirectoryStore(tempDir());
  const [sent, answered] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  let hold = false;
  const put = async (...args) => {
    if (hold) sent.resolve();
    if (hold) await answered.promise;
    return real.put(...args);
  };
  const store = { get: real.get.bind(real), list: real.list.bind(real), delete: real.delete.bind(real), put };
  const fs = await mount({ store });
  hold = true;
  const written = fs.writeFile("/a", "in flight");
  await sent.promise;
  await fs.batch(async (batch) => {
    const content = await contentOf(batch, "/a");
    await workspaceOf(batch).transfer.stage("move", ({ apply }) =>
      apply([
        { type: "absent", path: "/a" },
        { type: "file", path: "/b", content },
      ]),
    );
    answered.resolve();
  });
  await written;
  expect(await (await reader({ store })).readFile("/b", "utf8")).toBe("in flight");
});

test.each([
  ["overwritten", (fs) => fs.writeFile("/workspace/a", "others")],
  ["appended to", (fs) => fs.appendFile("/workspace/a", "!")],
  ["removed", (fs) => fs.rm("/workspace/a")],
])("an import brings the source's bytes to a file that it found unchanged, and that was then %s", async (_, meddle) => {
  const [config, source] = [folder(), folder()];
  writeFileSync(join(source.directory, "a"), "source");
  const fs = await mount(config);
  await fs.importFrom(source);
  writeFileSync(join(source.directory, "b"), randomBytes(2 << 20));
  let meddled: Promise<void> | undefined;
  const onProgress = ({ files }) => {
    if (files === 1) meddled ??= meddle(fs);
  };
  expect(await fs.importFrom(source, { onProgress })).toEqual({ files: 2, bytes: 6 + (2 << 20) });
  await expect(meddled).resolves.toBeUndefined();
  expect(await (await reader(config)).readFile("/workspace/a", "utf8")).toBe("source");
});

test.each([
  ["mode", (path) => chmodSync(path, 0o700)],
  ["mtime", (path) => utimesSync(path, 5, 5)],
])("a new %s on an unchanged file does not reach its other hard links", async (field, change) => {
  const [config, source] = [folder(), folder()];
  writeFileSync(join(source.directory, "a"), "same");
  const fs = await mount(config);
  await fs.importFrom(source);
  await fs.link("/workspace/a", "/outside");
  const before = await fs.stat("/outside");
  await fs.importFrom(source);
  expect(await fs.stat("/workspace/a")).toEqual(before);

  change(join(source.directory, "a"));
  await fs.importFrom(source);
  const fresh = await reader(config);
  expect(await fresh.stat("/outside")).toEqual({ ...before, nlink: 1 });
  expect((await fresh.stat("/workspace/a"))[field]).toEqual(field === "mode" ? 0o700 : new Date(5000));
  expect(await fresh.readFile("/workspace/a", "utf8")).toBe("same");
});
