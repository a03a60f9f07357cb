import { describe, expect, test } from "vitest";
import { acceleratedFsSandbox } from "../../flue/index.ts";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { Bucket } from "../simulation/bucket.ts";
import { hasMinio } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { tempDir } from "../support/temp.ts";
import { bucketBehindProxy, digest, failure, folder, machine, mount, reader } from "./helpers.ts";

const [KiB, MiB] = [2 ** 10, 2 ** 20];

/** A store in memory that records what is put. It spares a thousand commits their flushes. */
function recording() {
  const bucket = new Bucket(() => Date.now());
  const puts: { key: string; bytes: number }[] = [];
  const store = {
    get: async (key, options) => bucket.get(key, options),
    list: async (prefix, options) => bucket.list(prefix, options?.after, 1000),
    delete: async (keys) => bucket.delete(keys),
    async put(key, body, options) {
      puts.push({ key, bytes: body.length });
      return bucket.put(key, body, options);
    },
  };
  const sent = () => puts.splice(0).reduce((sum, { bytes }) => sum + bytes, 0);
  return { config: { store, leaseMs: 600_000 }, puts, sent };
}

describe("rewriting a large file", () => {
  const original = noise("original", 6 * MiB);
  const splice = (at, removed, added) =>
    Buffer.concat([original.subarray(0, at), Buffer.from(added), original.subarray(at + removed)]);

  test.each([
    ["the same bytes", original, 4 * KiB],
    ["a changed byte", splice(3 * MiB + 5, 1, [~original[3 * MiB + 5]]), 260 * KiB],
    ["an insertion", splice(MiB + 5, 0, "more"), 260 * KiB],
    ["a deletion", splice(5, 100, ""), 260 * KiB],
    ["a longer end", splice(6 * MiB, 0, "more"), 260 * KiB],
  ])("with %s sends only what differs, and survives a collection", async (_, bytes, most) => {
    const { config, sent } = recording();
    const fs = await mount(config);
    await fs.writeFile("/f", original);
    const before = fs.revision;
    sent();
    await fs.writeFile("/f", bytes);
    expect(sent()).toBeLessThan(most);
    expect(digest(await (await reader(config)).readFile("/f"))).toBe(digest(bytes));
    expect(digest(await (await mount({ ...config, at: before })).readFile("/f"))).toBe(digest(original));
    await fs.gc({ keepMs: 0 });
    expect(digest(await (await reader(config)).readFile("/f"))).toBe(digest(bytes));
    expect(await fs.check()).toEqual({ problems: [] });
  });

  test("needs neither a cache nor a request to find the old bytes", async () => {
    const { config, sent } = recording();
    const first = machine();
    await (await first.mount(config)).writeFile("/f", original);
    await first.close();
    const fs = await mount(config);
    const { get } = fs.stats().requests;
    sent();
    await fs.writeFile("/f", original);
    expect([sent() < 4 * KiB, fs.stats().requests.get]).toEqual([true, get]);
  });

  test("is not overtaken by the calls that follow it", async () => {
    const fs = await mount(recording().config);
    await fs.writeFile("/f", original);
    const calls = [
      fs.writeFile("/f", splice(0, 0, "a")),
      fs.stat("/f"),
      fs.writeFile("/f", splice(0, 0, "bb")),
      fs.appendFile("/f", "!"),
    ];
    expect((await Promise.all(calls))[1]).toMatchObject({ size: 6 * MiB + 1 });
    expect((await fs.stat("/f")).size).toBe(6 * MiB + 3);
  });

  test("by sed -i sends only what differs", async () => {
    const { config, sent } = recording();
    const filesystem = await mount(config);
    const shell = new AcceleratedJustBashShell({ filesystem, cwd: "/" });
    const text = original
      .subarray(0, 2 * MiB)
      .toString("base64")
      .replace(/.{2000}/g, "$&\n");
    await filesystem.writeFile("/f", `version 1\n${text}\n`);
    sent();
    expect(await shell.exec("sed -i '1s/1/10/' f")).toMatchObject({ exitCode: 0 });
    expect(sent()).toBeLessThan(300 * KiB);
    expect(await (await reader(config)).readFile("/f", "utf8")).toBe(`version 10\n${text}\n`);
  });
});

test("short visits to a large fork write no checkpoint, until their tail is long or a change is large", async () => {
  const { config, puts, sent } = recording();
  const parent = await mount({ ...config, prefix: "parent" });
  await parent.batch(async (fs) => {
    await fs.mkdir("/0");
    for (let file = 0; file < 100; file++) await fs.writeFile(`/0/${file}`, `file ${file}`);
    for (let copy = 1; copy < 100; copy++) await fs.cp("/0", `/${copy}`, { recursive: true });
  });
  await parent.snapshot("base");
  const visit = async (work) => {
    await using fs = await mount({ ...config, prefix: "fork", from: { prefix: "parent", snapshot: "base" } });
    await work(fs);
  };
  const checkpoints = () => puts.filter(({ key }) => key.includes("/checkpoints/")).length;
  sent();
  for (let line = 0; line < 3; line++) await visit((fs) => fs.appendFile("/notes", "line\n"));
  expect(sent()).toBeLessThan(10 * KiB);
  for (let line = 0; line < 10; line++) await visit((fs) => fs.appendFile("/notes", "line\n"));
  expect(checkpoints()).toBe(1);
  await visit((fs) =>
    fs.batch((fs) => Promise.all(Array.from({ length: 50 }, (_, n) => fs.rm(`/${n}`, { recursive: true })))),
  );
  expect(checkpoints()).toBe(2);
});

test("the history of one path reads few of 1,000 records, and misses none", async () => {
  const { config } = recording();
  await using fs = await mount(config);
  const special = {
    3: (fs) => fs.mkdir("/a/b", { recursive: true }).then(() => fs.writeFile("/a/b/old", "")),
    310: (fs) => fs.writeFile("/a/brief", ""),
    320: (fs) => fs.rm("/a/brief"),
    500: (fs) => fs.rename("/a", "/moved"),
  };
  for (let n = 0; n < 1000; n++)
    await fs.batch(special[n] ?? ((fs) => fs.writeFile(`/f${n % 50}`, `${n}`)), { label: `${n}` });
  const cold = await reader(config);
  for (const [options, labels] of [
    [{ path: "/a/b/old" }, ["500", "3"]],
    [{ path: "/a/brief" }, ["320", "310"]],
    [{ path: "/a/brief", limit: 1 }, ["320"]],
    [{ path: "/never", limit: 1 }, []],
    [{ path: "/f7", limit: 2 }, ["957", "907"]],
    [{ path: "/", limit: 1 }, ["999"]],
  ]) {
    const { get } = cold.stats().requests;
    expect((await cold.history(options)).map(({ label }) => label)).toEqual(labels);
    expect(cold.stats().requests.get - get).toBeLessThanOrEqual(options.limit ? 30 : 150);
  }
});

describe('lease: "lazy"', () => {
  test.skipIf(!hasMinio)("a message that only reads puts nothing, and has its first file after 4 trips", async () => {
    const { direct, proxy, proxied } = await bucketBehindProxy(400);
    await using writer = await mount(direct);
    await writer.mkdir("/workspace");
    await writer.writeFile("/workspace/f", "hello");
    await writer.close();
    const factory = acceleratedFsSandbox({
      mount: { ...proxied, lease: "lazy" },
      managerConfig: { cacheRoot: tempDir() },
    });
    const sandbox = await factory.createSandbox({ id: "a" });
    expect(await sandbox.readFile("f")).toBe("hello");
    expect(proxy.roundTrips()).toBeLessThanOrEqual(4);
    proxy.latencyMs = 0;
    expect((await sandbox.exec("grep -r hell .")).exitCode).toBe(0);
    await factory.close();
    expect(proxy.requests.filter(({ kind }) => kind === "put")).toEqual([]);
  });

  test("it opens beside a writer, and its first write takes the lease on top of what that one wrote", async () => {
    const config = { ...folder(), leaseMs: 600_000 };
    const other = await mount(config);
    const lazy = await mount({ ...config, lease: "lazy", history: { keepMs: 1e12 } });
    await other.writeFile("/log", "theirs\n");
    await expect(lazy.appendFile("/log", "")).rejects.toMatchObject(failure("EBUSY"));
    await other.close();
    expect(await new AcceleratedJustBashShell({ filesystem: lazy }).exec("echo mine >> /log; cat /log")).toMatchObject({
      stdout: "theirs\nmine\n",
      exitCode: 0,
    });
    await expect(mount(config)).rejects.toMatchObject(failure("EBUSY"));
  });

  test("a new workspace gets its head at once, and an eager call that shares the mount takes the lease", async () => {
    const { config, puts } = recording();
    const manager = machine();
    await manager.mount({ ...config, lease: "lazy" });
    expect(puts.map(({ key }) => key)).toEqual([".s3cfs/head"]);
    expect(await (await reader(config)).readdir("/")).toEqual([]);
    await manager.mount(config);
    await expect(mount(config)).rejects.toMatchObject(failure("EBUSY"));
  });
});

test.each([
  [40, 1],
  [3, 4],
])("closing %i mounts together costs %i PUTs each, and frees every lease", async (count, each) => {
  const { config, puts } = recording();
  const manager = machine();
  const tenants = Array.from({ length: count }, (_, n) => ({ ...config, prefix: `t${n}` }));
  for (const tenant of tenants) await (await manager.mount(tenant)).writeFile("/f", tenant.prefix);
  puts.length = 0;
  await manager.close();
  expect(puts).toHaveLength(count * each);
  const next = machine();
  for (const tenant of tenants) expect(await (await next.mount(tenant)).readFile("/f", "utf8")).toBe(tenant.prefix);
});

test("a quota of files bounds folders and hard links too, generously", async () => {
  const fs = await mount({ ...recording().config, quota: { files: 10 } });
  await fs.mkdir("/d/0", { recursive: true });
  const double = async (round) => {
    await fs.cp("/d", "/copy", { recursive: true });
    await fs.rename("/copy", `/d/${round}`);
  };
  for (let round = 1; round <= 12; round++) await double(round);
  await expect(double(13)).rejects.toMatchObject(failure("EDQUOT", "folders"));
  expect(fs.stats().files).toBe(0);
  await fs.rm("/d", { recursive: true });
});

test("a large folder is listed whole and in order, as it is at one moment, while other work goes on", async () => {
  const fs = await mount(recording().config);
  const names = [...Array.from({ length: 9000 }, (_, n) => `${n}`), "\u{1F600}", "\uFF5E"];
  await fs.batch(async (fs) => {
    for (const name of names) await fs.writeFile(`/${name}`, "");
    const [listed] = await Promise.all([fs.readdir("/"), fs.rename("/0", "/last")]);
    expect(listed).toEqual([...names.slice(1), "last"].sort());
  });
});
