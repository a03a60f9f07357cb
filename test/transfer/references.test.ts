import { buffer } from "node:stream/consumers";
import { Bash } from "just-bash";
import { describe, expect, test } from "vitest";
import type { S3CachedFs } from "../../src/index.ts";
import { AcceleratedJustBashFs } from "../../src/shell/just-bash.ts";
import { shellOn } from "../checkout/rig.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { folderOf } from "../support/tree.ts";
import { digest, failure, folder, machine, mount } from "../workspace/helpers.ts";
import { bucketWith } from "./plain-objects.ts";

const MiB = 2 ** 20;
const LARGE = noise("large", 2 * MiB + 5);
const stale = (name) => failure("ESTALE", `the object 'data/${name}' has changed or gone`);
const text = (fs, name) => fs.readFile(`/workspace/${name}`, "utf8");

describe.skipIf(!hasMinio)("references", () => {
  test("an import costs a listing, and the files are read in place, whatever their keys", async () => {
    const names = ["100% a+b.txt", "%2F%41", "ü/名前/файл 😀", " lead & <trail> ?#", "full/file", "tab\there"];
    const { open, refer, asked, proxy } = await bucketWith({
      ...Object.fromEntries(names.map((name) => [name, name])),
      ...{ large: LARGE, zero: "", "empty/": "", "full/": "", "inner/.s3cfs/head": "not a file" },
    });
    const fs = await open();
    await fs.mkdir("/workspace");

    proxy.clear();
    expect(await refer(fs)).toEqual({ files: 8, bytes: LARGE.length + Buffer.byteLength(names.join("")) });
    expect(proxy.requests.map(({ kind, key }) => `${kind} ${key.replace(/\d+$/, "")}`)).toEqual([
      "list data/",
      "put agent/.s3cfs/log/",
    ]);
    await fs.close();

    const other = await open();
    const { revision } = other;
    expect(await asked(() => refer(other))).toEqual(["list data/"]);
    expect(other.revision).toBe(revision);
    for (const name of names) expect(await text(other, name)).toBe(name);
    expect([await other.readdir("/workspace/empty"), await text(other, "zero")]).toEqual([[], ""]);
    const range = { start: MiB - 3, end: MiB + 3 };
    expect(await buffer(other.readStream("/workspace/large", range))).toEqual(LARGE.subarray(MiB - 3, MiB + 4));
    expect(digest(await buffer(other.readStream("/workspace/large")))).toBe(digest(LARGE));
    expect(await asked(async () => expect(LARGE.equals(await other.readFile("/workspace/large"))).toBe(true))).toEqual(
      [],
    );
    expect(await other.check()).toEqual({ problems: [] });
  });

  test("searches, attached folders, history, forks and merges work on them, and move no bytes", async () => {
    const { open, refer, put, asked, sent } = await bucketWith({
      "a.csv": "one\nneedle\n",
      "b.csv": "two\n",
      large: LARGE,
    });
    const fs = await open();
    await refer(fs);
    let fork: S3CachedFs;
    const moves = async () => {
      await fs.snapshot("v1");
      await fs.cp("/workspace/large", "/workspace/copy");
      await fs.rename("/workspace/large", "/workspace/moved");
      await fs.chmod("/workspace/moved", 0o600);
      await fs.rm("/workspace", { recursive: true });
      await fs.gc({ keepMs: 0 });
      await fs.restore("v1");
      fork = await open({ prefix: "fork", from: { prefix: "agent", snapshot: "v1" } });
      await fork.rename("/workspace/large", "/workspace/renamed");
      await put("new/c.csv", "needle too\n");
      await refer(fork, { exclude: ["large"] });
      expect((await fs.merge(fork)).conflicts).toEqual([]);
      expect(
        (await fs.diff("v1")).flatMap(({ kind, type, path }) => (type === "file" ? `${kind} ${path}` : [])),
      ).toEqual(["deleted /workspace/large", "added /workspace/new/c.csv", "added /workspace/renamed"]);
    };
    expect(await asked(moves)).toEqual(["list data/"]);
    expect(sent()).toBeLessThan(50_000);
    await fs.close();

    const fresh = await open();
    expect(digest(await fresh.readFile("/workspace/renamed"))).toBe(digest(LARGE));
    expect(digest(await (await open({ mode: "readonly", at: "v1" })).readFile("/workspace/large"))).toBe(digest(LARGE));
    expect(await shellOn(fresh, "just-bash").sh("grep -r needle . | sort; cat b.csv")).toBe(
      "./a.csv:needle\n./new/c.csv:needle too\ntwo\n",
    );
    const attach = { "/shared": { filesystem: fork, path: "/workspace" } };
    expect(await shellOn(await mount(folder()), "just-bash", { attach }).sh("rg -c needle /shared/a.csv")).toBe("1\n");
  });

  test("a first edit stores the file whole, and no write, collection or removal touches an object", async () => {
    const objects = { appended: LARGE, kept: noise("kept", 50_000), log: "0\n", edited: "old\n" };
    const { open, refer, remove, asked, proxy, config, source } = await bucketWith(objects);
    const fs = await open();
    await refer(fs);
    const lines = ["1\n", "2\n", "3\n"];
    await fs.appendFile("/workspace/appended", "more");
    await Promise.all(lines.map((line) => fs.appendFile("/workspace/log", line)));
    await shellOn(fs, "just-bash").sh("sed -i s/old/new/ edited");
    // The same bytes as a reference has, which is no place to keep them.
    await fs.writeFile("/same", await fs.readFile("/workspace/kept"));
    await fs.gc({ keepMs: 0 });
    await fs.rm("/workspace/kept");
    await fs.gc({ keepMs: 0 });
    await fs.close();
    // These lie around the objects, whose prefix is inside theirs.
    for (const prefix of ["", "data"]) {
      const outer = await open({ prefix });
      await refer(outer);
      await outer.close();
      if (prefix === "") await machine().destroy({ ...config, prefix });
    }
    const outcomes = [];
    const onResult = ({ outcome }) => void outcomes.push(outcome);
    await machine().prune({ ...config, prefix: "data" }, { idleMs: 0, onResult });
    expect(outcomes).toEqual(["destroyed"]);

    const writes = proxy.requests.filter(({ kind, key }) => kind === "put" && !key.includes(".s3cfs/"));
    expect(writes).toEqual([]);
    const witness = await mount({ ...config, prefix: "witness" });
    await witness.importFrom(source);
    for (const [name, bytes] of Object.entries(objects)) {
      expect(digest(await witness.readFile(`/workspace/${name}`))).toBe(digest(Buffer.from(bytes)));
      await remove(name);
    }
    const fresh = await open();
    const reads = async () => {
      expect(digest(await fresh.readFile("/workspace/appended"))).toBe(
        digest(Buffer.concat([LARGE, Buffer.from("more")])),
      );
      expect([await text(fresh, "log"), await text(fresh, "edited")]).toEqual(["0\n1\n2\n3\n", "new\n"]);
      expect(digest(await fresh.readFile("/same"))).toBe(digest(objects.kept));
    };
    expect(await asked(reads)).toEqual([]);
  });

  test("an export refuses a key that the present, the history or a snapshot refers to", async () => {
    const { open, refer, source, direct, asked } = await bucketWith({ a: "theirs" });
    const fs = await open();
    await refer(fs);
    await fs.importFrom({ directory: folderOf({ a: "ours", b: "ours" }) }, { to: "/out" });
    const exported = (place = source) => fs.exportTo(place, { from: "/out" });
    const refused = async (place?) =>
      expect(await asked(() => expect(exported(place)).rejects.toMatchObject(failure("EINVAL", "'data/a'")))).toEqual(
        [],
      );

    await refused();
    // The same bucket under another address.
    await refused({ ...direct, prefix: "data" });
    await exported({ ...(await freshBucket()), prefix: "data" });
    await fs.rename("/workspace/a", "/a");
    await fs.snapshot("v1");
    await fs.rm("/a");
    await fs.gc({ keepMs: 0 });
    await refused();
    await fs.restore("v1");
    await fs.deleteSnapshot("v1");
    await fs.rm("/a");
    await refused();
    await fs.gc({ keepMs: 0 });
    expect(await asked(exported)).toEqual(["put data/a", "put data/b"]);
  });

  test("only objects of the workspace's own bucket can be referred to", async () => {
    const { open, direct } = await bucketWith({ a: "a" });
    const fs = await open();
    for (const [workspace, place] of [
      [fs, { bucket: (await freshBucket()).bucket }],
      [fs, { ...direct, prefix: "data" }],
      [fs, { directory: folderOf({ a: "a" }) }],
      [await mount(folder()), { ...direct, prefix: "data" }],
    ]) {
      await expect(workspace.importFrom(place, { reference: true })).rejects.toMatchObject(
        failure("EINVAL", "without reference"),
      );
      expect(await workspace.readdir("/")).toEqual([]);
    }
  });

  test.for([false, true])(
    "a changed object fails its own file, until a listing mends it (versioned: %s)",
    async (versioned) => {
      const objects = { changed: "needle 1\n", fine: "needle\n", gone: "needle\n", shorter: LARGE };
      const { open, refer, put, remove, asked } = await bucketWith(objects, { versioned });
      const fs = await open();
      await refer(fs);
      const imported = fs.revision;
      await Promise.all([put("changed", "needle 2\n"), remove("gone"), put("shorter", "needle 3\n")]);

      const names = ["changed", "gone", "shorter"];
      for (const name of names) {
        const path = `/workspace/${name}`;
        await expect(fs.readFile(path)).rejects.toMatchObject({ ...stale(name), path });
        await expect(fs.appendFile(path, "more")).rejects.toMatchObject(stale(name));
      }
      await expect(buffer(fs.readStream("/workspace/shorter", { start: 2 * MiB }))).rejects.toMatchObject(
        stale("shorter"),
      );
      await expect(fs.exportTo(folder())).rejects.toMatchObject(failure("ESTALE", "'data/"));
      expect((await fs.check()).problems).toEqual(names.map((name) => expect.stringContaining(`'data/${name}'`)));
      const { shell } = shellOn(fs, "just-bash");
      for (const command of ["grep -r needle .", "rg needle ."]) {
        const { stdout, stderr, exitCode } = await shell.exec(command);
        expect({ stdout, exitCode, named: stderr.match(/(?<='data\/)\w+/g) }).toEqual({
          stdout: "./fine:needle\n",
          exitCode: 2,
          named: names,
        });
      }
      const sorted = await shell.exec("sort changed > sorted; mv sorted changed");
      expect(sorted).toMatchObject({ exitCode: 74, stderr: expect.stringContaining("'data/changed'") });
      expect((await fs.stat("/workspace/changed")).size).toBe(9);

      expect(await asked(() => refer(fs, { delete: true }))).toEqual(["list data/"]);
      expect(await fs.readdir("/workspace")).toEqual(["changed", "fine", "shorter"]);
      expect([await text(fs, "changed"), await text(fs, "shorter")]).toEqual(["needle 2\n", "needle 3\n"]);
      expect(await fs.check()).toEqual({ problems: [] });
      await expect(text(await open({ mode: "readonly", at: imported }), "changed")).rejects.toMatchObject(
        stale("changed"),
      );
    },
  );

  test.for(["honours", "ignores"])(
    "a change in mid-read gives no blend, from a store that %s If-Match",
    async (how) => {
      const [before, after] = [noise(1, 9 * MiB), noise(2, 9 * MiB)];
      const { open, refer, put, proxy } = await bucketWith({ large: before });
      const fs = await open();
      await refer(fs);
      const start = { start: 0, end: 2 * MiB - 1 };
      await buffer(fs.readStream("/workspace/large", start));
      await put("large", after);
      proxy.clear();
      if (how === "ignores") proxy.fault = ({ kind }) => (kind === "get" ? { type: "strip-conditions" } : undefined);

      const pieces = [];
      const reading = async () => {
        for await (const piece of fs.readStream("/workspace/large")) pieces.push(piece);
      };
      await expect(reading()).rejects.toMatchObject(stale("large"));
      const got = Buffer.concat(pieces);
      expect(got.equals(before.subarray(0, got.length))).toBe(true);
      await expect(fs.readFile("/workspace/large")).rejects.toMatchObject(stale("large"));
      if (how === "honours") expect(proxy.requests.filter(({ responseBytes }) => responseBytes > 5000)).toEqual([]);
    },
  );

  test("a merge and a diff go on past a stale file", async () => {
    const { open, refer, put } = await bucketWith({ a: "1\n2\n3\n" });
    const fs = await open();
    await refer(fs);
    await fs.snapshot("v1");
    const { mtime } = await fs.stat("/workspace/a");
    const fork = await open({ prefix: "fork", from: { prefix: "agent", snapshot: "v1" } });
    await put("a", "other");
    await fork.writeFile("/workspace/a", "1\n2\nz\n");
    await fork.writeFile("/workspace/b", "b");
    await fs.writeFile("/workspace/a", "x\n2\n3\n");
    await fs.utimes("/workspace/a", mtime, mtime);

    expect(await fs.diff("v1")).toEqual([{ path: "/workspace/a", type: "file", kind: "modified" }]);
    expect(await fs.merge(fork, { onConflict: "ours" })).toMatchObject({ applied: true, conflicts: ["/workspace/a"] });
    expect([await text(fs, "a"), await text(fs, "b")]).toEqual(["x\n2\n3\n", "b"]);
  });

  test("under a plain Bash, a stale file is kept, and other files can still be written", async () => {
    const { open, refer, remove } = await bucketWith({ a: "b\na\n" });
    const fs = await open();
    await refer(fs);
    await remove("a");
    const files = new AcceleratedJustBashFs(fs);
    await new Bash({ fs: files, cwd: "/workspace" }).exec("sort a > t; mv t a").catch(() => {});
    await files.writeFile("/workspace/new", "saved");
    expect([(await fs.stat("/workspace/a")).size, await text(fs, "new")]).toEqual([4, "saved"]);
  });
});
