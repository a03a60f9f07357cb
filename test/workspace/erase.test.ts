import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { zstdDecompressSync } from "node:zlib";
import { expect, test } from "vitest";
import { AcceleratedJustBashShell } from "../../src/shell/just-bash.ts";
import { DirectoryStore } from "../../src/storage/store/directory-store.ts";
import { filesUnder } from "../support/files.ts";
import { tempDir } from "../support/temp.ts";
import { digest, folder, machine, mount, objects, reader } from "./helpers.ts";

const ZSTD = Buffer.from([0x28, 0xb5, 0x2f, 0xfd]);
const SECRETS = ["content-hunter2", "name-hunter2", "command-hunter2"];

/** Those of the secrets that some file under `folder` holds, as they are or in any compressed frame. */
function traces(folder: string) {
  const texts = filesUnder(folder).flatMap((path) => {
    const bytes = readFileSync(path);
    const parts = [bytes];
    for (let at = bytes.indexOf(ZSTD); at !== -1; at = bytes.indexOf(ZSTD, at + 1))
      parts.push(zstdDecompressSync(bytes.subarray(at)));
    return parts;
  });
  return SECRETS.filter((secret) => texts.some((bytes) => bytes.includes(secret)));
}

/** A secret that shares its pack, and its block, with data that stays. */
async function withSecret(beforeRemoval = async (_fs, _config) => {}) {
  const [config, source, cacheRoot] = [{ ...folder(), prefix: "own" }, folder(), tempDir()];
  const kept = randomBytes(200_000);
  writeFileSync(join(source.directory, "kept"), kept);
  writeFileSync(join(source.directory, `.${SECRETS[1]}`), SECRETS[0]);
  const first = machine({ cacheRoot });
  await (await first.mount(config)).importFrom(source);
  await first.close();
  const manager = machine({ cacheRoot });
  const fs = await manager.mount(config);
  await beforeRemoval(fs, config);
  const removed = await new AcceleratedJustBashShell({ filesystem: fs }).exec(
    `cat .name-*; rm .name-* # ${SECRETS[2]}`,
  );
  expect(removed.stdout).toBe(SECRETS[0]);
  return { config, cacheRoot, manager, fs, kept };
}

test("gc({ keepMs: 0 }) erases contents, names and commands, in the store and the cache", async () => {
  const { config, cacheRoot, manager, fs, kept } = await withSecret();
  await fs.gc();
  expect(traces(config.directory)).toEqual(SECRETS);
  await expect.poll(() => traces(cacheRoot)).toEqual(SECRETS);
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect([traces(config.directory), traces(cacheRoot)]).toEqual([[], []]);

  const { get } = fs.stats().requests;
  await fs.readFile("/workspace/kept");
  expect(fs.stats().requests.get).toBe(get);
  await manager.close();
  expect(digest(await (await reader(config)).readFile("/workspace/kept"))).toBe(digest(kept));
});

test("also beside commits and a running batch", async () => {
  const { config, fs } = await withSecret();
  await fs.batch(async (batch) => {
    let erased = false;
    const writing = (async () => {
      while (!erased) await fs.appendFile("/log", "x");
    })();
    await batch.writeFile("/open", "");
    await fs.gc({ keepMs: 0 });
    erased = true;
    await writing;
  });
  expect(traces(config.directory)).toEqual([]);
  expect(await fs.check()).toEqual({ problems: [] });
});

/** A large file that shares its pack with a removed secret, and a version of it that keeps most of its chunks. */
async function besideLargeFile(config) {
  const fs = await mount(config);
  const large = randomBytes(1 << 20);
  await fs.batch((fs) => Promise.all([fs.writeFile("/large", large), fs.writeFile("/env", SECRETS[0])]));
  await fs.gc({ keepMs: 0 });
  await fs.rm("/env");
  return { fs, edited: Buffer.concat([large, Buffer.from("more")]) };
}

test("also when a rewrite names the old pack while that is being replaced", async () => {
  const { directory } = folder();
  let onCheckpoint: (() => Promise<void>) | undefined;
  class Hooked extends DirectoryStore {
    override async put(key, body, options) {
      if (key.includes("checkpoints/")) await onCheckpoint?.();
      return super.put(key, body, options);
    }
  }
  const { fs, edited } = await besideLargeFile({ store: new Hooked(directory) });
  onCheckpoint = () => {
    onCheckpoint = undefined;
    return fs.writeFile("/large", edited);
  };
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(traces(directory)).toEqual([]);
  expect(digest(await (await reader({ directory })).readFile("/large"))).toBe(digest(edited));
});

test("it names a pack that a running batch keeps, and erases that afterwards", async () => {
  const config = folder();
  const { fs, edited } = await besideLargeFile(config);
  const [pack] = objects(config, "data");
  await fs.batch(async (batch) => {
    await batch.writeFile("/large", edited);
    expect((await fs.gc({ keepMs: 0 })).heldBy?.objects).toEqual([relative(config.directory, pack)]);
  });
  expect(digest(await (await reader(config)).readFile("/large"))).toBe(digest(edited));
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(traces(config.directory)).toEqual([]);
});

test("it names a pack that is too damaged to rewrite", async () => {
  const config = folder();
  await (await besideLargeFile(config)).fs.close();
  const [pack] = objects(config, "data");
  writeFileSync(pack, readFileSync(pack).fill(0, 0, 16));
  const fs = await mount(config);
  expect((await fs.gc({ keepMs: 0 })).heldBy?.objects).toEqual([relative(config.directory, pack)]);
  await fs.rm("/large");
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(traces(config.directory)).toEqual([]);
});

test("it names the snapshots and forks that hold older data, and erases that once they are gone", async () => {
  const from = { prefix: "own", snapshot: "v1" };
  const { config, manager, fs } = await withSecret((fs) => fs.snapshot("v1"));
  const forkConfig = { ...config, prefix: "fork", from };
  const fork = await mount(forkConfig);
  expect((await fs.gc({ keepMs: 0 })).heldBy).toEqual({ snapshots: ["v1"], forks: ["fork"] });
  expect((await fork.gc({ keepMs: 0 })).heldBy).toEqual({ snapshots: [], forks: [], parent: "own" });
  expect(await fork.readFile(`/workspace/.${SECRETS[1]}`, "utf8")).toBe(SECRETS[0]);
  await fork.close();
  await fs.deleteSnapshot("v1");
  await manager.destroy(forkConfig);
  expect(await fs.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
  expect(traces(config.directory)).toEqual([]);
});

test("it names the marker of a fork whose prefix cannot be read", async () => {
  const { config, fs } = await withSecret((fs) => fs.snapshot("v1"));
  await (await mount({ ...config, prefix: "fork", from: { prefix: "own", snapshot: "v1" } })).close();
  await fs.deleteSnapshot("v1");
  const marker = filesUnder(config.directory).find((path) => path.includes("/forks/"));
  writeFileSync(marker, "damaged");
  expect((await fs.gc({ keepMs: 0 })).heldBy?.objects).toEqual([relative(config.directory, marker)]);
});
