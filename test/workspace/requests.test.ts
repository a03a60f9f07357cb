import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { workspaceOf } from "../../src/workspace/internal.ts";
import { testClock } from "../support/clock.ts";
import { hasMinio } from "../support/minio.ts";
import { rxjsDir, rxjsFiles } from "../support/rxjs.ts";
import { tempDir } from "../support/temp.ts";
import { bucketBehindProxy, contents, digest, machine, mount, reader } from "./helpers.ts";

const MiB = 2 ** 20;
const LONG_LEASE = { leaseMs: 600_000 };
/** Long enough that requests which start together overlap on a slow machine too. */
const LATENCY_MS = 300;

async function withRxjs() {
  const bucket = await bucketBehindProxy();
  const fs = await mount(bucket.direct);
  await fs.importFrom({ directory: rxjsDir }, { to: "/workspace" });
  await fs.close();
  return bucket;
}

describe.skipIf(!hasMinio)("what a workspace costs in requests", () => {
  test("a batch under 8 MiB is one PUT, be it one file or 200", async () => {
    const { proxy, proxied } = await bucketBehindProxy();
    const fs = await mount({ ...proxied, ...LONG_LEASE });
    for (const [files, size] of [
      [1, 10],
      [200, 100],
      [1, 8 * MiB - 1],
      [200, 40_000],
    ]) {
      proxy.clear();
      await fs.batch(async (fs) => {
        for (let file = 0; file < files; file++) await fs.writeFile(`/${file}`, randomBytes(size));
      });
      expect(proxy.requests.map(({ kind }) => kind)).toEqual(["put"]);
    }
  });

  test("more data goes up in packs before its record", async () => {
    const { proxy, proxied, direct } = await bucketBehindProxy();
    const fs = await mount({ ...proxied, ...LONG_LEASE });
    const data = randomBytes(20 * MiB);
    proxy.clear();
    await fs.writeFile("/big", data);
    expect(proxy.requests.map(({ key }) => key.split("/")[1])).toEqual(["data", "data", "data", "log"]);
    expect(digest(await (await reader(direct)).readFile("/big"))).toBe(digest(data));
  });

  test("parallel writes share a commit, and data that it overwrites is not sent", async () => {
    const { proxy, proxied } = await bucketBehindProxy();
    const fs = await mount({ ...proxied, ...LONG_LEASE });
    proxy.clear();
    await Promise.all(Array.from({ length: 64 }, (_, file) => fs.writeFile(`/${file}`, "x")));
    expect(proxy.count()).toBe(1);

    proxy.clear();
    await fs.batch(async (fs) => {
      for (let round = 0; round < 30; round++) await fs.writeFile("/scratch", randomBytes(MiB));
      await fs.writeFile("/scratch", "small");
    });
    expect(proxy.count()).toBe(1);
    expect(proxy.requests[0].requestBytes).toBeLessThan(3000);
  });

  test("warm reads and calls that change nothing cost nothing; mv and cp send no data", async () => {
    const { proxy, proxied } = await bucketBehindProxy();
    const fs = await mount({ ...proxied, ...LONG_LEASE });
    await fs.mkdir("/a");
    await fs.writeFile("/a/f", randomBytes(MiB));
    proxy.clear();
    await Promise.all([fs.readFile("/a/f"), fs.stat("/a/f"), fs.readdir("/a"), fs.exists("/b")]);
    await Promise.all([fs.mkdir("/a", { recursive: true }), fs.rm("/b", { force: true }), fs.batch(async () => {})]);
    expect(proxy.count()).toBe(0);

    await fs.cp("/a", "/b", { recursive: true });
    await fs.rename("/b", "/c");
    expect(proxy.requests.map(({ requestBytes }) => requestBytes < 500)).toEqual([true, true]);
    expect(fs.stats()).toMatchObject({ files: 2, bytes: 2 * MiB });
  });

  test("an idle mount makes no requests, and a lapsed lease costs one listing", async () => {
    const { proxy, proxied } = await bucketBehindProxy();
    const clock = testClock();
    const fs = await machine(clock.config).mount(proxied);
    await fs.writeFile("/f", "x");
    proxy.clear();
    clock.advance(60_000);
    expect(proxy.count()).toBe(0);
    await fs.writeFile("/f", "y");
    expect(proxy.requests.map(({ kind }) => kind)).toEqual(["list", "put"]);
  });

  test("a cold grep -r over rxjs makes at most 20 requests, mount included", async () => {
    const { proxy, proxied } = await withRxjs();
    const filesystem = await mount({ ...proxied, ...LONG_LEASE });
    const { stdout } = await new AcceleratedJustBashShell({ filesystem }).exec("grep -rl mergeScan . | wc -l");
    const expected = [...rxjsFiles().values()].filter((bytes) => Buffer.from(bytes).includes("mergeScan"));
    expect(Number(stdout)).toBe(expected.length);
    expect(proxy.count()).toBeLessThanOrEqual(20);
  });

  test("a cold mount takes at most 6 round trips, and 8 after a crash, however long the history", async () => {
    const { proxy, proxied, direct } = await withRxjs();
    proxy.latencyMs = LATENCY_MS;
    const first = await mount(proxied);
    expect(proxy.roundTrips()).toBeLessThanOrEqual(6);
    proxy.latencyMs = 0;
    await first.close();

    const crashed = await mount({ ...direct, leaseMs: 1 });
    for (let line = 0; line < 380; line++) await crashed.appendFile("/log", `${line}\n`);
    // The store dates objects in whole seconds, and its own clock decides whether the lease has lapsed.
    const lapsed = async () => !(await workspaceOf(await reader(direct)).status()).lease;
    await expect.poll(lapsed, { timeout: 60_000, interval: 250 }).toBe(true);
    proxy.clear();
    proxy.latencyMs = 2 * LATENCY_MS;
    const second = await mount(proxied);
    expect(proxy.roundTrips()).toBeLessThanOrEqual(8);
    proxy.latencyMs = 0;
    expect((await second.readFile("/log", "utf8")).split("\n")).toHaveLength(381);
  });

  test("what the cache folder holds is not fetched again", async () => {
    const { proxy, proxied } = await withRxjs();
    const cacheRoot = tempDir();
    const before = machine({ cacheRoot });
    const seen = await contents(await before.mount({ ...proxied, mode: "readonly" }));
    await before.close();
    proxy.clear();
    expect(await contents(await machine({ cacheRoot }).mount({ ...proxied, mode: "readonly" }))).toEqual(seen);
    expect(proxy.requests.filter(({ kind, key }) => kind === "get" && !key.endsWith("/head"))).toEqual([]);
  });

  test("restore after rm -rf brings rxjs back whole for under 1% of its size", async () => {
    const { proxy, proxied, direct } = await withRxjs();
    const fs = await mount({ ...proxied, ...LONG_LEASE });
    await fs.link("/workspace/package.json", "/workspace/src/hard");
    await fs.symlink("../package.json", "/workspace/src/soft");
    await fs.chmod("/workspace/src", 0o700);
    const [before, revision, { bytes }] = [await contents(fs), fs.revision, fs.stats()];
    await new AcceleratedJustBashShell({ filesystem: fs }).exec("rm -rf /workspace/*");
    expect(fs.stats().files).toBe(0);

    proxy.clear();
    await fs.restore(revision);
    const sent = proxy.requests.reduce((sum, request) => sum + request.requestBytes, 0);
    expect(sent).toBeLessThan(bytes / 100);
    expect(await contents(await reader(direct))).toEqual(before);
  });

  test.each([100, 100_000])("a fork of %i files uploads under 16 KiB in at most 12 round trips", async (files) => {
    const { proxy, proxied, direct } = await bucketBehindProxy();
    const parent = await mount({ ...direct, prefix: "parent" });
    await parent.batch(async (fs) => {
      await fs.mkdir("/0");
      for (let file = 0; file < 100; file++) await fs.writeFile(`/0/${file}`, `file ${file}`);
      for (let copy = 1; copy < files / 100; copy++) await fs.cp("/0", `/${copy}`, { recursive: true });
    });
    await parent.snapshot("base");

    proxy.latencyMs = LATENCY_MS;
    const fork = await mount({ ...proxied, prefix: "fork", from: { prefix: "parent", snapshot: "base" } });
    expect(proxy.roundTrips()).toBeLessThanOrEqual(12);
    proxy.latencyMs = 0;
    expect(fork.stats().files).toBe(files);
    expect(await fork.readFile("/0/7", "utf8")).toBe("file 7");
    await fork.close();
    expect(proxy.requests.reduce((sum, request) => sum + request.requestBytes, 0)).toBeLessThan(16 * 1024);
  });
});
