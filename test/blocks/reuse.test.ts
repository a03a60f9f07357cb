import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { describe, expect, test } from "vitest";
import { PROVIDER, rig, shellOn } from "../checkout/rig.ts";
import { filesUnder } from "../support/files.ts";
import { freshBucket, hasMinio, s3Client } from "../support/minio.ts";
import { noise } from "../support/noise.ts";
import { releasedSource } from "../support/released.ts";
import { tempDir } from "../support/temp.ts";
import { folderOf } from "../support/tree.ts";
import { failure } from "../workspace/helpers.ts";

const KiB = 1024;
const MiB = KiB * KiB;
/** The records and the checkpoint of a small workspace. */
const METADATA = 20 * KiB;

function workspace() {
  const site = rig(PROVIDER);
  return {
    ...site,
    /** What a machine with an empty cache and no checkout sends for `work`, its closing checkpoint included. */
    async sent(work, config = {}) {
      const { sent } = await site.measure(async () => {
        const { manager, fs } = await site.open(config);
        await work(fs);
        await manager.close();
      });
      if (existsSync(site.checkoutRoot)) site.loseCheckouts();
      return sent;
    },
    damage() {
      const [pack] = filesUnder(join(site.top, "store/.s3cfs/data"));
      writeFileSync(pack, readFileSync(pack).fill(0, 400 * KiB, 401 * KiB));
    },
    async expectFile(path, bytes, config = {}) {
      const fs = await site.stored(config);
      expect(bytes.equals(await fs.readFile(path)), path).toBe(true);
      await fs.close();
    },
  };
}

const run = (type, script) => (fs) => shellOn(fs, type).sh(script);

async function* inPieces(bytes, size) {
  for (let at = 0; at < bytes.length; at += size) yield bytes.subarray(at, at + size);
}

test("one byte changed in a file of 40 MiB sends at most 1 MiB", async () => {
  const { sent, expectFile } = workspace();
  const bytes = noise("forty", 40 * MiB);
  expect(await sent((fs) => fs.writeFile("/file", bytes))).toBeGreaterThan(40 * MiB);
  bytes[17 * MiB] ^= 1;
  expect(await sent((fs) => fs.writeFile("/file", bytes))).toBeLessThanOrEqual(MiB);
  await expectFile("/file", bytes);
});

test("a copy of a file of 30 MiB with two insertions sends at most 2 MiB, by any way in", async () => {
  const { sent, expectFile } = workspace();
  const original = noise("thirty", 30 * MiB);
  await sent(async (fs) => {
    await fs.mkdir("/workspace");
    await fs.writeFile("/workspace/original", original);
  });
  const splice = (first, second) =>
    `{ head -c ${first} original; printf one; head -c ${second} original | tail -c ${second - first}; printf two; tail -c ${original.length - second} original; } > copy`;
  const copy = "/workspace/copy";
  const ways = {
    writeFile: (fs, bytes) => fs.writeFile(copy, bytes),
    writeStream: (fs, bytes) => fs.writeStream(copy, inPieces(bytes, 70_001)),
    batch: (fs, bytes) => fs.batch((fs) => fs.writeFile(copy, bytes)),
    appendFile: (fs, bytes) => fs.appendFile(copy, bytes),
    "a folder": (fs, bytes) => fs.importFrom({ directory: folderOf({ copy: bytes }) }),
    "just-bash": (fs, stdin) => shellOn(fs, "just-bash").shell.run("cat > copy", { stdin }),
    "real programs": (fs, _, at) => run(PROVIDER, splice(...at))(fs),
    ...(hasMinio && {
      async "a bucket"(fs, Body) {
        const source = await freshBucket();
        const client = s3Client(source);
        await client.send(new PutObjectCommand({ Bucket: source.bucket, Key: "copy", Body }));
        client.destroy();
        await fs.importFrom(source);
      },
    }),
  };
  for (const [index, [name, way]] of Object.entries(ways).entries()) {
    // At places of its own, so that no way finds the chunks of the one before it.
    const at = [(index + 1) * MiB, (index + 20) * MiB];
    const [head, middle, tail] = [0, ...at].map((start, part) => original.subarray(start, at[part]));
    const bytes = Buffer.concat([head, Buffer.from("one"), middle, Buffer.from("two"), tail]);
    const work = async (fs) => {
      await fs.rm(copy, { force: true });
      await way(fs, bytes, at);
    };
    expect(await sent(work), name).toBeLessThanOrEqual(2 * MiB);
    await expectFile(copy, bytes);
  }
});

test.for([
  "cat original > copy",
  "cat < original | cat | cat > copy",
  "tee copy < original > /dev/null",
  "base64 original | base64 -d > copy",
  "exec 3> copy; cat original >&3",
])("what the shell streams into a file is cut as a whole file is: %s", async (script) => {
  const { sent, expectFile } = workspace();
  const bytes = noise("streamed", 6 * MiB + 1);
  await sent((fs) => fs.importFrom({ directory: folderOf({ original: bytes }) }));
  expect(await sent(run("just-bash", script))).toBeLessThan(METADATA);
  await expectFile("/workspace/copy", bytes);
});

test.for(["just-bash", PROVIDER])("rm -rf node_modules and the same install send metadata alone: %s", async (type) => {
  const { sent, expectFile } = workspace();
  const files = Array.from({ length: 30 }, (_, n) => noise(n, n === 0 ? MiB : 30 * KiB));
  // Encoded, so that the workspace has none of the files' bytes before the install.
  const registry = Object.fromEntries(files.map((bytes, n) => [`registry/${n}`, bytes.toString("base64")]));
  const install = run(
    type,
    "mkdir node_modules; for n in $(ls registry); do base64 -d registry/$n > node_modules/$n; done",
  );
  await sent((fs) => fs.importFrom({ directory: folderOf(registry) }));
  expect(await sent(install)).toBeGreaterThan(Buffer.concat(files).length);
  await sent(run(type, "rm -rf node_modules"));
  expect(await sent(install)).toBeLessThan(METADATA);
  for (const n of [0, 29]) await expectFile(`/workspace/node_modules/${n}`, files[n]);
});

describe("what is reused", () => {
  const bytes = noise("held", 600 * KiB);
  const write = (fs) => fs.writeFile("/again", bytes);

  test("kept history, until it is collected", async () => {
    const { sent, expectFile } = workspace();
    await sent((fs) => fs.writeFile("/first", bytes));
    await sent((fs) => fs.rm("/first").then(() => fs.gc()));
    expect(await sent(write)).toBeLessThan(METADATA);
    await sent((fs) => fs.gc({ keepMs: 0 }));
    await expectFile("/again", bytes);
    await sent((fs) => fs.rm("/again").then(() => fs.gc({ keepMs: 0 })));
    expect(await sent(write)).toBeGreaterThan(bytes.length);
    await expectFile("/again", bytes);
  });

  test("a snapshot within the kept history, and the file outlives both", async () => {
    const { sent, expectFile } = workspace();
    await sent(async (fs) => {
      await fs.writeFile("/first", bytes);
      await fs.snapshot("v1");
      await fs.rm("/first");
      await fs.gc();
    });
    expect(await sent(write)).toBeLessThan(METADATA);
    await sent((fs) => fs.deleteSnapshot("v1").then(() => fs.gc({ keepMs: 0 })));
    await expectFile("/again", bytes);
  });

  test("a fork's origin, but not its parent's past or later state, nor another workspace", async () => {
    const { sent, expectFile } = workspace();
    const [parent, fork] = [{ prefix: "parent" }, { prefix: "fork", from: { prefix: "parent", snapshot: "v1" } }];
    const others = { past: noise("past", 300 * KiB), later: noise("later", 300 * KiB) };
    await sent(async (fs) => {
      await fs.writeFile("/first", others.past);
      await fs.writeFile("/first", bytes);
      await fs.snapshot("v1");
      await fs.writeFile("/first", others.later);
    }, parent);
    await sent((fs) => fs.rm("/first").then(() => fs.gc({ keepMs: 0 })), fork);

    expect(await sent(write, fork)).toBeLessThan(METADATA);
    for (const [name, other] of Object.entries(others))
      expect(await sent((fs) => fs.writeFile(`/${name}`, other), fork), name).toBeGreaterThan(other.length);
    expect(await sent(write, { prefix: "unrelated" })).toBeGreaterThan(bytes.length);

    await sent(async (fs) => {
      await fs.rm("/first");
      await fs.deleteSnapshot("v1");
      await fs.gc({ keepMs: 0 });
    }, parent);
    for (const [name, each] of Object.entries({ ...others, again: bytes }))
      await expectFile(`/${name}`, each, { prefix: "fork" });
  });

  test("not a chunk of format 1, which has no hash", async () => {
    const { sent, expectFile, store } = workspace();
    const released = await import(join(releasedSource(), "index.ts"));
    const manager = new released.S3CachedFsManager({ cacheRoot: tempDir() });
    await (await manager.mount({ store })).writeFile("/first", bytes);
    await manager.close();
    expect(await sent(write)).toBeGreaterThan(bytes.length);
    expect(await sent((fs) => fs.writeFile("/third", bytes))).toBeLessThan(METADATA);
    for (const path of ["/first", "/again", "/third"]) await expectFile(path, bytes);
  });

  const read = (fs) => expect(fs.readFile("/again")).rejects.toMatchObject(failure("EBADMSG"));
  const finders = {
    "a read": read,
    check: async (fs) => expect((await fs.check()).problems).not.toEqual([]),
    "a search": async (fs) => expect((await shellOn(fs, "just-bash").shell.exec("grep -c x /again")).exitCode).toBe(74),
    "a checkout": async (fs) => expect((await shellOn(fs, PROVIDER).shell.exec("true")).exitCode).toBe(74),
  };

  async function damaged() {
    const site = workspace();
    await site.sent((fs) => write(fs).then(() => fs.gc({ keepMs: 0 })));
    site.damage();
    return site;
  }

  test.for(Object.keys(finders))(
    "not a block that %s has found damaged, so the same bytes heal the file",
    async (by) => {
      const { sent, expectFile } = await damaged();
      await sent((fs) => finders[by](fs).then(() => write(fs)));
      await expectFile("/again", bytes);
    },
  );

  test("damage is known to a later mount on the machine that met it", async () => {
    const { sent, expectFile } = await damaged();
    const manager = { cacheRoot: tempDir() };
    await sent(finders.check, { manager, mode: "readonly" });
    await sent(write, { manager });
    await expectFile("/again", bytes);
  });

  test("damage that a writer has met is known to every machine", async () => {
    const { sent, expectFile } = await damaged();
    await sent((fs) => read(fs).then(() => fs.writeFile("/other", "x")));
    await sent((fs) => fs.importFrom({ directory: folderOf({ again: bytes }) }, { to: "/" }));
    await expectFile("/again", bytes);
  });

  test("a real program heals it too, from a checkout that has the file", async () => {
    const { open, expectFile, damage } = workspace();
    const { fs, sh } = await open();
    await write(fs).then(() => fs.gc({ keepMs: 0 }));
    await sh("true");
    damage();
    await finders.check(fs);
    await sh("cp /again copy && cat copy > /again && rm copy");
    await expectFile("/again", bytes);
  });
});
