import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { bytesUnder } from "../../support/files.ts";
import { freshBucket, hasMinio, s3Client } from "../../support/minio.ts";
import type { Packed } from "../../support/packed.ts";
import { importEntry } from "../../support/released.ts";
import { tempDir } from "../../support/temp.ts";
import { codeOf, leaseMs, memoryStore, rig } from "./rig.ts";

const VALUES = {
  ".": ["FsError", "S3CachedFs", "S3CachedFsManager"],
  "./just-bash": ["AcceleratedJustBashFs", "AcceleratedJustBashShell"],
  "./flue": ["AcceleratedFlueSandboxApi", "acceleratedFsSandbox", "closeAllSandboxes"],
};

export function pinManager(build: Packed): void {
  describe("the package", () => {
    test.each(Object.entries(VALUES))("exports its values at %s", async (entry, names) => {
      const module = await importEntry(build, entry);
      expect(names.filter((name) => typeof module[name] !== "function")).toEqual([]);
    });

    test("keeps its name, its program and its optional peers", () => {
      expect(JSON.parse(readFileSync(join(build.unpacked, "package.json"), "utf8"))).toMatchObject({
        name: "s3-bun-cached-fs",
        exports: { "./package.json": "./package.json" },
        bin: { s3cfs: "dist/cli.js" },
        peerDependenciesMeta: { "@flue/runtime": { optional: true }, "just-bash": { optional: true } },
      });
    });

    test("FsError takes a code, a message, a path and a cause", async () => {
      const { FsError, mount } = await rig(build);
      const cause = new Error("below");
      const error = new FsError("EACCES", "keep out", { path: "/a", cause });
      expect(error).toBeInstanceOf(Error);
      expect(error).toMatchObject({ name: "FsError", code: "EACCES", message: "EACCES: keep out", path: "/a", cause });
      expect(new FsError("EIO", "silent").message).toBe("EIO: silent");

      const thrown = await (await mount()).readFile("/absent").catch((reason) => reason);
      expect(thrown).toBeInstanceOf(FsError);
      expect(thrown).toMatchObject({ path: "/absent", message: "ENOENT: no such file or directory, open '/absent'" });
    });
  });

  describe("S3CachedFsManager", () => {
    test("mount shares a workspace between handles, and close ends them all", async () => {
      const { S3CachedFs, S3CachedFsManager, directory, mount } = await rig(build);
      const manager = new S3CachedFsManager();
      const first = await manager.mount({ directory, leaseMs, prefix: "a/b" });
      const second = await manager.mount({ directory, leaseMs, prefix: "/a//b/", mode: "readwrite" });
      expect(first).toBeInstanceOf(S3CachedFs);
      await first.writeFile("/file", "shared");
      await first.close();
      expect(await second.readFile("/file", "utf8")).toBe("shared");
      await manager.close();
      await manager.close();
      expect(await codeOf(() => second.stat("/"))).toBe("EBADF");
      expect(await (await mount({ prefix: "a/b" })).readdir("/")).toEqual(["file"]);
      expect(await (await mount({ prefix: "a" })).readdir("/")).toEqual([]);
    });

    test("cacheRoot holds the cache, and either cacheBytes bounds it", async () => {
      const { directory, machine, mount } = await rig(build);
      const size = 3 * 2 ** 20;
      await (await mount()).writeFile("/file", randomBytes(size));
      const cached = async (ofManager, ofMount) => {
        const cacheRoot = tempDir();
        const manager = machine({ cacheRoot, cacheBytes: ofManager });
        await (await manager.mount({ directory, mode: "readonly", cacheBytes: ofMount })).readFile("/file");
        await manager.close();
        return bytesUnder(cacheRoot);
      };
      expect(await cached(undefined, undefined)).toBeGreaterThanOrEqual(size);
      expect(await cached(size / 3, undefined)).toBeLessThan(size / 2);
      expect(await cached(undefined, size / 3)).toBeLessThan(size / 2);
    });

    test("mode: readonly creates nothing, writes nothing, and works beside the writer", async () => {
      const { mount } = await rig(build);
      expect(await codeOf(() => mount({ mode: "readonly" }))).toBe("ENODEV");
      await (await mount()).writeFile("/file", "one");
      const reader = await mount({ mode: "readonly" });
      expect(await reader.readFile("/file", "utf8")).toBe("one");
      expect(await codeOf(() => reader.writeFile("/file", "two"))).toBe("EROFS");
    });

    test("name, leaseMs and leaseWaitMs decide who writes", async () => {
      const { mount } = await rig(build);
      await mount({ name: "the-holder" });
      await expect(mount()).rejects.toMatchObject({ code: "EBUSY", message: expect.stringContaining("the-holder") });

      const idle = await mount({ prefix: "short", leaseMs: 100 });
      await idle.writeFile("/file", "one");
      // Shorter than the default lease.
      const next = await mount({ prefix: "short", leaseWaitMs: 12_000 });
      expect(await next.readFile("/file", "utf8")).toBe("one");
      expect(await codeOf(() => idle.writeFile("/file", "two"))).toMatch(/EBUSY|ESTALE/);
    });

    test("quota refuses growth, and a later mount's limit applies", async () => {
      const { directory, machine } = await rig(build);
      const manager = machine();
      const fs = await manager.mount({ directory, quota: { bytes: 10, files: 2 } });
      await fs.writeFile("/a", "0123456789");
      expect(await codeOf(() => fs.appendFile("/a", "!"))).toBe("EDQUOT");
      await fs.writeFile("/b", "");
      expect(await codeOf(() => fs.writeFile("/c", ""))).toBe("EDQUOT");
      const raised = await manager.mount({ directory, quota: { bytes: 11, files: 2 } });
      await raised.appendFile("/a", "!");
      await fs.writeFile("/a", "0123456789?");
      expect(await codeOf(() => raised.appendFile("/a", "!"))).toBe("EDQUOT");
    });

    test("history.keepMs is what gc keeps", async () => {
      const { mount } = await rig(build);
      const firstAfterGc = async (config) => {
        const fs = await mount(config);
        await fs.writeFile("/file", "one");
        const first = fs.revision;
        await fs.writeFile("/file", "two");
        await fs.gc();
        return codeOf(() => fs.diff(first));
      };
      expect(await firstAfterGc({ prefix: "default" })).toBe("no error");
      expect(await firstAfterGc({ prefix: "none", history: { keepMs: 0 } })).toBe("EINVAL");
    });

    test("at opens the past, from forks it, and destroy removes it", async () => {
      const { directory, machine, mount } = await rig(build);
      const manager = machine();
      const parent = { directory, prefix: "parent" };
      const fs = await manager.mount(parent);
      await fs.writeFile("/file", "one");
      const { revision } = await fs.snapshot("v1");
      await fs.writeFile("/file", "two");
      for (const at of [revision, "v1"]) {
        const past = await mount({ ...parent, at });
        expect(await past.readFile("/file", "utf8")).toBe("one");
        expect(await codeOf(() => past.rm("/file"))).toBe("EROFS");
      }

      const child = { directory, prefix: "child", from: { prefix: "parent", snapshot: "v1" } };
      expect(await (await manager.mount(child)).readFile("/file", "utf8")).toBe("one");
      expect(await codeOf(() => manager.destroy(parent))).toBe("ENOTEMPTY");
      for (const config of [child, parent, parent]) await manager.destroy(config);
      expect(await codeOf(() => fs.stat("/"))).toBe("EBADF");
      expect(await codeOf(() => mount({ ...parent, mode: "readonly" }))).toBe("ENODEV");
    });

    test("store takes a backend of four methods", async () => {
      const { machine } = await rig(build);
      const store = memoryStore();
      const data = randomBytes(2 ** 20);
      const fs = await machine().mount({ store });
      await fs.writeFile("/file", data);
      await fs.gc({ keepMs: 0 });
      await fs.close();
      const again = await machine().mount({ store });
      expect(data.equals(await again.readFile("/file"))).toBe(true);
      expect(await again.check()).toEqual({ problems: [] });
    });

    test("a backend's FsError is final, and storeTimeoutMs ends the retries of any other", async () => {
      const { FsError, machine } = await rig(build);
      const failing = (error) => ({ ...memoryStore(), get: () => Promise.reject(error) });
      expect(await codeOf(() => machine().mount({ store: failing(new FsError("EACCES", "no")) }))).toBe("EACCES");
      const mounting = machine().mount({ store: failing(new Error("down")), storeTimeoutMs: 50 });
      // Well within the default timeout.
      const late = new Promise((resolve) => AbortSignal.timeout(20_000).addEventListener("abort", resolve));
      expect(await codeOf(() => Promise.race([mounting, late]))).toBe("EIO");
    });

    test.skipIf(!hasMinio)("bucket is reached by its settings, or through a client", async () => {
      const { machine } = await rig(build);
      const config = await freshBucket();
      const fs = await machine().mount(config);
      await fs.writeFile("/file", "one");
      const plain = { bucket: config.bucket, prefix: "plain" };
      expect(await fs.exportTo(plain, { from: "/" })).toMatchObject({ files: 1, bytes: 3 });
      await fs.importFrom(plain, { to: "/back" });

      const client = s3Client(config);
      onTestFinished(() => client.destroy());
      const refreshing = { ...config, credentials: async () => config.credentials };
      for (const way of [{ bucket: config.bucket, client }, refreshing]) {
        const reader = await machine().mount({ ...way, mode: "readonly" });
        expect(await reader.readFile("/back/file", "utf8")).toBe("one");
        await reader.close();
      }
      const credentials = { ...config.credentials, secretAccessKey: "not-the-secret" };
      expect(await codeOf(() => machine().mount({ ...config, credentials }))).toBe("EACCES");
    });
  });
}
