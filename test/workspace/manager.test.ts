import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { S3CachedFsManager } from "../../src/index.ts";
import { testClock } from "../support/clock.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { tempDir } from "../support/temp.ts";
import { failure, folder, machine, mount, objects, reader } from "./helpers.ts";

const stores = [["a folder", async () => folder()], ...(hasMinio ? [["a bucket", freshBucket] as const] : [])] as const;

describe("handles", () => {
  test("calls that agree share a mount, and the last handle closes it", async () => {
    const config = folder();
    const manager = machine();
    const handles = await Promise.all(["a/b", "/a/b/", "a//b"].map((prefix) => manager.mount({ ...config, prefix })));
    const [first, second, third] = handles;
    await first.writeFile("/f", "x");
    await Promise.all([first.close(), first.close(), second.close()]);
    await expect(first.readFile("/f")).rejects.toMatchObject(failure("EBADF"));
    expect(await third.readFile("/f", "utf8")).toBe("x");
    await expect(mount({ ...config, prefix: "a/b" })).rejects.toMatchObject(failure("EBUSY"));
    await third[Symbol.asyncDispose]();
    await mount({ ...config, prefix: "a/b" });
  });

  test("the newest call's limits apply", async () => {
    const [config, manager] = [folder(), machine()];
    const fs = await manager.mount(config);
    await fs.writeFile("/f", "12");
    await manager.mount({ ...config, quota: { bytes: 2 } });
    await expect(fs.appendFile("/f", "3")).rejects.toMatchObject(failure("EDQUOT"));
  });

  test("a mount that races a close gets a live one, and close waits for a running batch", async () => {
    const [config, manager] = [folder(), machine()];
    const fs = await manager.mount(config);
    const batch = fs.batch(async (inside) => {
      await expect.poll(() => fs.exists("/").catch(({ code }) => code)).toBe("EBADF");
      await expect(mount(config)).rejects.toMatchObject(failure("EBUSY"));
      await inside.writeFile("/f", "slow");
    });
    await fs.close();
    await batch;
    const again = await manager.mount(config);
    const [, next] = await Promise.all([again.close(), manager.mount(config)]);
    await next.appendFile("/f", "!");
    expect(await next.readFile("/f", "utf8")).toBe("slow!");
  });

  test("closing the manager closes a mount that is still opening", async () => {
    const [config, manager] = [folder(), machine()];
    const [fs] = await Promise.all([manager.mount(config), manager.close()]);
    await expect(fs.stat("/")).rejects.toMatchObject(failure("EBADF"));
    await manager.close();
    await mount(config);
  });

  test("a read-only mount writes nothing, and needs a workspace", async () => {
    const config = folder();
    await expect(reader(config)).rejects.toMatchObject(failure("ENODEV", "no workspace"));
    expect(objects(config)).toEqual([]);
    await (await mount(config)).writeFile("/f", "x");
    const [fs, before] = [await reader(config), objects(config)];
    for (const refused of [
      () => fs.writeFile("/f", ""),
      () => fs.rm("/f", { force: true }),
      () => fs.snapshot("s"),
      () => fs.gc(),
      () => fs.restore(0),
    ]) {
      await expect(refused()).rejects.toMatchObject(failure("EROFS"));
    }
    await fs.close();
    expect(objects(config)).toEqual(before);
  });

  test("one workspace can lie inside another's prefix, and the cache folder is private", async () => {
    const [config, cacheRoot] = [folder(), join(tempDir(), "cache")];
    const manager = machine({ cacheRoot });
    const [outer, inner] = [await manager.mount(config), await manager.mount({ ...config, prefix: "log" })];
    await inner.writeFile("/inner", "x");
    await outer.gc({ keepMs: 0 });
    await manager.destroy(config);
    await manager.close();
    expect(await (await reader({ ...config, prefix: "log" })).readdir("/")).toEqual(["inner"]);
    expect(statSync(cacheRoot).mode & 0o777).toBe(0o700);
  });

  test.each([
    [{ prefix: "a/../b" }, "'..'"],
    [{ prefix: "a/.s3cfs" }, "'.s3cfs'"],
    [{ mode: "read-only" }, "mode"],
    [{ readOnly: true }, 'mode: "readonly"'],
    [{ leaseMs: 0 }, "leaseMs"],
    [{ leaseWaitMs: "5" }, "leaseWaitMs"],
    [{ cacheBytes: Number.NaN }, "cacheBytes"],
    [{ quota: { size: 1 } }, "size"],
    [{ history: { keepMs: -1 } }, "keepMs"],
    [{ at: 1.5 }, "at"],
    [{ from: { prefix: "p" } }, "from.snapshot"],
    [{ directory: undefined }, "bucket"],
  ])("the option %j is refused by name, and nothing is created", async (option, named) => {
    const config = folder();
    await expect(mount({ ...config, ...(option as object) })).rejects.toMatchObject(failure("EINVAL", named));
    expect(objects(config)).toEqual([]);
  });

  test("a malformed manager option is refused by name", () => {
    expect(() => new S3CachedFsManager({ cacheBytes: -1 })).toThrow("cacheBytes");
  });
});

describe.each(stores)("writers on %s", (_, newStore) => {
  test("of those that race, exactly one wins, and the others are told its name", async () => {
    for (let round = 0; round < 5; round++) {
      const config = await newStore();
      if (round % 2) await (await mount(config)).close();
      const results = await Promise.allSettled([0, 1, 2].map((n) => mount({ ...config, name: `writer-${n}` })));
      const winners = results.flatMap((result, n) => (result.status === "fulfilled" ? [n] : []));
      expect(winners).toHaveLength(1);
      for (const result of results) {
        if (result.status === "rejected") expect(result.reason).toMatchObject(failure("EBUSY", /writer/));
      }
      await expect(mount(config)).rejects.toMatchObject(failure("EBUSY", `writer-${winners[0]}`));
    }
  });

  test("two take turns, each waiting for the lease and seeing the other's last write", async () => {
    const config = { ...(await newStore()), leaseMs: 100, leaseWaitMs: 60_000 };
    const both = [await mount(config), await mount(config)];
    for (let turn = 0; turn < 4; turn++) {
      await both[turn % 2].batch(async (fs) => {
        await fs.appendFile("/turns", `${turn}`);
        expect(await fs.readFile("/turns", "utf8")).toBe("0123".slice(0, turn + 1));
      });
    }
  });

  test("a long batch keeps its lease, and its renewals are no revisions", async () => {
    const config = { ...(await newStore()), leaseMs: 600_000 };
    const clock = testClock();
    const fs = await machine(clock.config).mount(config);
    await fs.batch(async (fs) => {
      await fs.writeFile("/f", "x");
      const { put } = fs.stats().requests;
      // One renewal for each third of the lease, well past its first end.
      for (let renewals = 1; renewals <= 4; renewals++) {
        const renewed = () => {
          if (fs.stats().requests.put < put + renewals) clock.advance(200_000);
          return fs.stats().requests.put;
        };
        await expect.poll(renewed, { timeout: 60_000 }).toBeGreaterThanOrEqual(put + renewals);
      }
      await expect(mount(config)).rejects.toMatchObject(failure("EBUSY"));
    });
    expect(await fs.history()).toHaveLength(1);
  });

  test("a batch that read before another's commit cannot write after it", async () => {
    const config = { ...(await newStore()), leaseMs: 100, leaseWaitMs: 60_000 };
    const [first, second] = [await mount(config), await mount(config)];
    await second.writeFile("/f", "one");
    const edit = first.batch(async (fs) => {
      const text = await fs.readFile("/f", "utf8");
      await second.writeFile("/f", "two");
      await fs.writeFile("/f", `${text} edited`).catch(() => {});
    });
    await expect(edit).rejects.toMatchObject(failure("ESTALE", "not saved"));
    expect(await first.readFile("/f", "utf8")).toBe("two");
  });

  test("a process that forgets close exits by itself, loses nothing, and is succeeded at once", async () => {
    const [config, cacheRoot] = [{ ...(await newStore()), leaseMs: 600_000 }, tempDir()];
    const program = `
      const { S3CachedFsManager } = await import(${JSON.stringify(join(import.meta.dirname, "../../src/index.ts"))});
      const fs = await new S3CachedFsManager(${JSON.stringify({ cacheRoot })}).mount(${JSON.stringify(config)});
      await fs.batch((fs) => fs.writeFile("/awaited", "1"));
      fs.writeFile("/not awaited", "2");`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
    await expect(mount(config)).rejects.toMatchObject(failure("EBUSY"));
    expect(await (await machine({ cacheRoot }).mount(config)).readdir("/")).toEqual(["awaited", "not awaited"]);
  });
});
