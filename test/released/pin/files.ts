import { readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import type { Packed } from "../../support/packed.ts";
import { tempDir } from "../../support/temp.ts";
import { folderOf } from "../../support/tree.ts";
import { codeOf, rig } from "./rig.ts";

const bytes = (content: string) => new TextEncoder().encode(content);
const aNumber = expect.any(Number);
const aDate = expect.any(Date);

export function pinFiles(build: Packed): void {
  const fresh = async () => (await rig(build)).mount();

  describe("S3CachedFs", () => {
    test("reads and writes text, bytes and streams", async () => {
      const fs = await fresh();
      await fs.writeFile("/a", "é", { mode: 0o600, flag: "wx" });
      expect(await codeOf(() => fs.writeFile("/a", "", { flag: "wx" }))).toBe("EEXIST");
      expect(await codeOf(() => fs.writeFile("/no/parent", ""))).toBe("ENOENT");
      expect(await fs.readFile("/a")).toBeInstanceOf(Uint8Array);
      expect([...(await fs.readFile("/a"))]).toEqual([0xc3, 0xa9]);
      await fs.writeFile("/a", bytes("01"), { flag: "w" });
      await fs.appendFile("/a", "23");
      await fs.appendFile("/a", bytes("45"));
      expect(await fs.readFile("/a", "utf8")).toBe("012345");
      expect(await fs.stat("/a")).toMatchObject({ type: "file", size: 6, mode: 0o600, mtime: aDate, ino: aNumber });

      await fs.writeStream("/b", fs.readStream("/a"));
      expect(fs.readStream("/b")).toBeInstanceOf(ReadableStream);
      expect(await text(fs.readStream("/b", { start: 1, end: 3 }))).toBe("123");
      expect(await fs.stat("/b")).toMatchObject({ size: 6, mode: 0o644 });
    });

    test("makes, lists, copies, moves and removes folders", async () => {
      const fs = await fresh();
      expect(await codeOf(() => fs.mkdir("/a/b"))).toBe("ENOENT");
      await fs.mkdir("/a/b", { recursive: true });
      await fs.mkdir("/a/private", { mode: 0o700 });
      await fs.writeFile("/a/a", "one");
      expect(await fs.stat("/a/private")).toMatchObject({ type: "directory", mode: 0o700 });
      expect(await fs.stat("/a/b")).toMatchObject({ mode: 0o755 });
      expect(await fs.readdir("/a", { withFileTypes: true })).toMatchObject([
        { name: "a", type: "file" },
        { name: "b", type: "directory" },
        { name: "private", type: "directory" },
      ]);
      expect(await codeOf(() => fs.cp("/a", "/copy"))).toBe("EISDIR");
      await fs.cp("/a", "/copy", { recursive: true });
      await fs.rename("/copy", "/moved");
      expect(await codeOf(() => fs.rm("/a"))).toBe("EISDIR");
      await fs.rm("/a", { recursive: true });
      expect(await codeOf(() => fs.rm("/a"))).toBe("ENOENT");
      await fs.rm("/a", { force: true });
      expect(await fs.readdir("/")).toEqual(["moved"]);
      expect([await fs.exists("/moved/a"), await fs.exists("/a")]).toEqual([true, false]);
    });

    test("keeps links, modes and times", async () => {
      const fs = await fresh();
      const mtime = new Date("2001-02-03T04:05:06.007Z");
      await fs.writeFile("/a", "one");
      await fs.symlink("a", "/soft");
      await fs.link("/a", "/hard");
      await fs.chmod("/hard", 0o755);
      await fs.utimes("/soft", new Date(0), mtime);
      expect(await fs.stat("/soft")).toMatchObject({ mode: 0o755, mtime, nlink: 2, ino: (await fs.stat("/hard")).ino });
      expect(await fs.lstat("/soft")).toMatchObject({ type: "symlink", size: 1 });
      expect([await fs.readlink("/soft"), await fs.realpath("/soft")]).toEqual(["a", "/a"]);
      expect(fs.stats()).toMatchObject({
        files: 2,
        requests: { get: aNumber, put: aNumber, list: aNumber, delete: aNumber },
        cache: { bytes: aNumber, hits: aNumber, misses: aNumber },
      });
      await fs.rm("/soft");
      expect(fs.stats()).toMatchObject({ files: 1, bytes: 3 });
    });

    test("batch is one commit, and no rollback", async () => {
      const fs = await fresh();
      const work = async (inner) => {
        await inner.writeFile("/a", "");
        await inner.writeFile("/b", "");
        return { inner };
      };
      const { inner } = await fs.batch(work, { label: "both" });
      expect(await fs.history()).toMatchObject([{ revision: fs.revision, time: aDate, label: "both" }]);
      expect(await codeOf(() => inner.stat("/a"))).toBe("EBADF");
      expect(await codeOf(() => fs.batch((next) => next.rm("/a").then(() => next.rm("/a"))))).toBe("ENOENT");
      expect(await fs.readdir("/")).toEqual(["b"]);
    });

    test("refresh catches up, and close and asyncDispose release the lease", async () => {
      const { mount } = await rig(build);
      const fs = await mount();
      const reader = await mount({ mode: "readonly" });
      expect(fs.revision).toBe(0);
      await fs.writeFile("/a", "");
      await reader.refresh();
      expect(reader.revision).toBeGreaterThan(0);
      expect(reader.revision).toBe(fs.revision);
      await fs.close();
      await (await mount())[Symbol.asyncDispose]();
      expect(await (await mount()).readdir("/")).toEqual(["a"]);
    });

    test("history, diff, restore, snapshots, gc and check", async () => {
      const fs = await fresh();
      const commit = (label, work) => fs.batch(work, { label }).then(() => fs.revision);
      const labels = async (options) => (await fs.history(options)).map(({ label }) => label);
      const one = await commit("one", (it) => Promise.all([it.writeFile("/a", "1"), it.writeFile("/b", "1")]));
      expect(await fs.snapshot("v1")).toMatchObject({ name: "v1", revision: one, time: aDate });
      const two = await commit("two", (it) => Promise.all([it.writeFile("/a", "2"), it.rm("/b")]));
      const three = await commit("three", (it) => it.mkdir("/c"));
      expect(await labels({ limit: 2 })).toEqual(["three", "two"]);
      expect(await labels({ before: two })).toEqual(["one"]);
      expect(await labels({ path: "/b" })).toEqual(["two", "one"]);
      expect(await fs.diff("v1", two)).toMatchObject([
        { path: "/a", type: "file", kind: "modified" },
        { path: "/b", type: "file", kind: "deleted" },
      ]);
      expect(await fs.diff(two)).toMatchObject([{ path: "/c", type: "directory", kind: "added" }]);

      await fs.restore(one, { path: "/b" });
      expect(await fs.readdir("/")).toEqual(["a", "b", "c"]);
      await fs.restore("v1");
      expect(await fs.diff(one)).toEqual([]);
      expect(fs.revision).toBeGreaterThan(three);
      expect(await fs.snapshots()).toMatchObject([{ name: "v1", revision: one, time: aDate }]);
      await fs.deleteSnapshot("v1");
      expect(await fs.snapshots()).toEqual([]);
      expect(await fs.gc({ keepMs: 0 })).toMatchObject({ deletedObjects: aNumber, deletedBytes: aNumber });
      expect(await codeOf(() => fs.diff(two))).toBe("EINVAL");
      expect(await fs.check()).toMatchObject({ problems: [] });
    });

    test("importFrom and exportTo", async () => {
      const fs = await fresh();
      const source = { directory: folderOf({ "a.txt": "one", "sub/b.txt": "three", "sub/c.log": "x" }) };
      const progress = [];
      const onProgress = (step) => progress.push({ ...step });
      expect(await fs.importFrom(source, { exclude: ["*.log"], onProgress })).toMatchObject({ files: 2, bytes: 8 });
      expect(progress.at(-1)).toMatchObject({ files: 2, bytes: 8, totalFiles: 2, totalBytes: 8 });
      expect(await fs.readdir("/workspace/sub")).toEqual(["b.txt"]);
      await fs.importFrom(source, { to: "/all" });

      const [whole, part] = [tempDir(), tempDir()];
      expect(await fs.exportTo({ directory: whole })).toMatchObject({ files: 2, bytes: 8 });
      await fs.exportTo({ directory: part }, { from: "/all/sub", exclude: ["*.txt"], onProgress });
      expect([readdirSync(whole).sort(), readdirSync(part)]).toEqual([["a.txt", "sub"], ["c.log"]]);
      expect(progress.at(-1)).toMatchObject({ files: 1, bytes: 1, totalFiles: 1, totalBytes: 1 });

      const signal = AbortSignal.abort(new Error("stopped"));
      await expect(fs.importFrom(source, { to: "/never", signal })).rejects.toThrow("stopped");
      await expect(fs.exportTo({ directory: part }, { signal })).rejects.toThrow("stopped");
      expect([await fs.exists("/never"), readdirSync(part)]).toEqual([false, ["c.log"]]);
    });
  });
}
