import { randomBytes } from "node:crypto";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { decodeRecord } from "../../src/storage/log/format/record.ts";
import { bytesUnder } from "../support/files.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { startProxy } from "../support/proxy.ts";
import { tempDir } from "../support/temp.ts";
import { contents, failure, folder, machine, mount, objects, reader } from "./helpers.ts";

const MiB = 2 ** 20;
const from = { prefix: "parent", snapshot: "base" };

async function template(store = folder()) {
  const parent = await mount({ ...store, prefix: "parent" });
  await parent.writeFile("/small", "template");
  await parent.writeFile("/large", randomBytes(MiB));
  await parent.snapshot("base");
  return { store, parent, seen: await contents(parent) };
}

describe("forks", () => {
  test("many start at once, and nobody sees another's later writes", async () => {
    const { store, parent, seen } = await template();
    await parent.writeFile("/later", "x");
    const manager = machine();
    const forks = await Promise.all(
      [...Array(10).keys()].map((n) => manager.mount({ ...store, prefix: `f${n}`, from })),
    );
    await forks[0].appendFile("/small", " changed");
    for (const fork of forks.slice(1)) expect(await contents(fork)).toEqual(seen);
    expect(await parent.readFile("/small", "utf8")).toBe("template");
    expect([await forks[1].history(), await forks[1].snapshots(), forks[1].revision]).toEqual([[], [], 0]);
    await forks[0].restore(0);
    expect(await contents(forks[0])).toEqual(seen);
    expect(forks.slice(2).map((fork) => fork.stats().cache.misses)).toEqual(Array(8).fill(0));
  });

  test("a fork of a fork reads every byte after its ancestors have deleted and collected all", async () => {
    const { store, parent } = await template();
    const child = await mount({ ...store, prefix: "child", from });
    await child.appendFile("/large", "child's own");
    await child.snapshot("next");
    const seen = await contents(child);
    const config = { ...store, prefix: "grandchild", from: { prefix: "child", snapshot: "next" } };
    await (await mount(config)).close();
    for (const [ancestor, snapshot] of [
      [child, "next"],
      [parent, "base"],
    ] as const) {
      for (const name of await ancestor.readdir("/")) await ancestor.rm(`/${name}`);
      await ancestor.deleteSnapshot(snapshot);
      await ancestor.gc({ keepMs: 0 });
    }
    const grandchild = await mount(config);
    expect(await contents(grandchild)).toEqual(seen);
    expect(await grandchild.check()).toEqual({ problems: [] });

    await Promise.all([grandchild.close(), child.close()]);
    for (const prefix of ["grandchild", "child"]) await machine().destroy({ ...store, prefix });
    await parent.gc({ keepMs: 0 });
    expect(bytesUnder(store.directory)).toBeLessThan(20_000);
  });

  test("a fork that cannot be made says why, and changes nothing", async () => {
    const { store } = await template();
    await (await mount({ ...store, prefix: "unrelated" })).close();
    const before = bytesUnder(store.directory);
    const fork = (prefix, source) => mount({ ...store, prefix, from: source });
    await expect(fork("unrelated", from)).rejects.toMatchObject(failure("EEXIST", "no fork of 'parent'"));
    await expect(fork("new", { ...from, snapshot: "none" })).rejects.toMatchObject(failure("EINVAL", "no snapshot"));
    await expect(fork("new", { ...from, prefix: "none" })).rejects.toMatchObject(failure("ENODEV", "to fork"));
    await expect(fork("parent/", from)).rejects.toMatchObject(failure("EINVAL", "itself"));
    expect(bytesUnder(store.directory)).toBe(before);
  });

  test("of two that race to start one fork, one marker stays", async () => {
    const { store, parent } = await template();
    await Promise.allSettled([1, 2].map(() => mount({ ...store, prefix: "fork", from })));
    expect(objects({ ...store, prefix: "parent" }, "forks")).toHaveLength(1);
    expect(await parent.check()).toEqual({ problems: [] });
  });

  test("destroying a copy of a fork leaves the original its marker", async () => {
    const { store } = await template();
    await (await mount({ ...store, prefix: "fork", from })).close();
    cpSync(join(store.directory, "fork"), join(store.directory, "copy"), { recursive: true });
    expect((await (await reader({ ...store, prefix: "copy" })).check()).problems.join()).toContain("another's");
    await machine().destroy({ ...store, prefix: "copy" });
    expect(objects({ ...store, prefix: "parent" }, "forks")).toHaveLength(1);
  });

  test("check names a marker whose fork does not exist", async () => {
    const { store, parent } = await template();
    await (await mount({ ...store, prefix: "fork", from })).close();
    rmSync(join(store.directory, "fork"), { recursive: true });
    expect((await parent.check()).problems).toEqual([expect.stringMatching(/forks\/.*'fork'.*delete that object/)]);
  });
});

describe("destroy", () => {
  test("it leaves no data, name or command in the store or the cache, and touches nothing else", async () => {
    const [config, cacheRoot] = [folder(), tempDir()];
    writeFileSync(join(config.directory, "own.txt"), "the user's");
    const manager = machine({ cacheRoot });
    const fs = await manager.mount({ ...config, name: "secret" });
    await fs.batch((fs) => fs.writeFile("/secret", randomBytes(9 * MiB)), { label: "secret" });
    await fs.snapshot("secret");
    await fs.writeFile("/secret-tail", "secret");
    await manager.destroy(config);
    await manager.destroy(config);
    await expect(fs.stat("/")).rejects.toMatchObject(failure("EBADF"));
    await manager.close();

    const [head, ...records] = objects(config);
    expect(readFileSync(head, "utf8")).not.toContain("secret");
    for (const path of records) {
      const { record } = decodeRecord(path, Number(path.slice(-16)), readFileSync(path));
      expect(["claim", "release", "destroy"]).toContain(record.kind);
      expect(JSON.stringify(record)).not.toContain("secret");
    }
    expect(bytesUnder(cacheRoot)).toBe(0);
    expect(readFileSync(join(config.directory, "own.txt"), "utf8")).toBe("the user's");
    await expect(reader(config)).rejects.toMatchObject(failure("ENODEV"));
    const next = await manager.mount(config);
    expect([await next.readdir("/"), await next.history(), await next.snapshots()]).toEqual([[], [], []]);
  });

  test("where there is no workspace it creates none", async () => {
    const config = folder();
    await machine().destroy(config);
    expect(objects(config)).toEqual([]);
  });

  test("it is refused while a fork stands or another writer is active, and a destroyed prefix can be a fork", async () => {
    const { store, parent, seen } = await template();
    const fork = { ...store, prefix: "fork", from };
    const fs = await mount(fork);
    await fs.writeFile("/own", "x");
    const before = bytesUnder(store.directory);
    await expect(machine().destroy({ ...store, prefix: "parent" })).rejects.toMatchObject(
      failure("ENOTEMPTY", "'fork'"),
    );
    await expect(machine().destroy(fork)).rejects.toMatchObject(failure("EBUSY"));
    expect(bytesUnder(store.directory)).toBe(before);

    await fs.close();
    await machine().destroy(fork);
    expect(objects({ ...store, prefix: "parent" }, "forks")).toEqual([]);
    expect(await contents(await mount(fork))).toEqual(seen);
    expect(await parent.check()).toEqual({ problems: [] });
  });

  test("a writer that slept through it brings nothing back", async () => {
    const config = { ...folder(), leaseMs: 50, leaseWaitMs: 60_000 };
    const sleeper = await mount(config);
    await sleeper.writeFile("/secret", randomBytes(MiB));
    await machine().destroy(config);
    await sleeper.close();
    expect(bytesUnder(config.directory)).toBeLessThan(5000);
    expect(await (await mount(config)).readdir("/")).toEqual([]);
  });

  test.skipIf(!hasMinio)("cut short at any request, it finishes when run again", async () => {
    const direct = await freshBucket();
    const { parent } = await template(direct as never);
    /** Resolves to whether the cut came too late to stop anything. */
    async function cutAt(cut: number): Promise<boolean> {
      const proxy = await startProxy(direct.endpoint);
      onTestFinished(() => proxy.close());
      const options = { prefix: `fork-${cut}`, leaseMs: 1, leaseWaitMs: 60_000 };
      const fs = await mount({ ...direct, ...options, from });
      await fs.writeFile("/own", "x");
      await fs.close();
      proxy.fault = () => (proxy.count() > cut ? { type: "status", status: 403 } : undefined);
      await machine()
        .destroy({ ...direct, ...options, endpoint: proxy.endpoint })
        .catch(() => {});
      const finished = proxy.count() <= cut;
      await machine().destroy({ ...direct, ...options });
      await expect(reader({ ...direct, ...options })).rejects.toMatchObject(failure("ENODEV"));
      return finished;
    }
    // Most cuts leave a lease to wait for, so many run at once.
    for (let first = 0, finished = false; !finished; first += 12) {
      finished = (await Promise.all(Array.from({ length: 12 }, (_, n) => cutAt(first + n)))).includes(true);
      expect(await parent.check()).toEqual({ problems: [] });
    }
  });
});
