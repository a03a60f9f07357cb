import { randomBytes } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import type { S3CachedFs } from "../../src/index.ts";
import { freshBucket, hasMinio } from "../support/minio.ts";
import { contents, failure, folder, machine, mount, objects, reader } from "../workspace/helpers.ts";
import { everything, expectUsable, forkOfFork, project } from "./copies.ts";
import { dyingAfter, fingerprint, watched } from "./helpers.ts";

test("a copy has the history and snapshots, no lease and no marker, and the source is untouched", async () => {
  const { config } = await project({ ...folder(), prefix: "from" });
  await mount({ ...config, prefix: "fork", from: { prefix: "from", snapshot: "v1" } });
  const [before, target, puts] = [fingerprint(config.directory), folder(), []];
  const store = watched(target.directory, (call, key) => call === "put" && puts.push(key));
  await machine().copy(config, { store, prefix: "/to/" });
  expect(puts.filter((key) => key.endsWith("/head"))).toEqual([puts.at(-1)]);
  expect(fingerprint(config.directory)).toEqual(before);
  const to = { ...target, prefix: "to" };
  expect(objects(to).filter((file) => /forks|copy$/.test(file))).toEqual([]);
  expect(await everything(to)).toEqual(await everything(config));
  await expectUsable(to);
  await machine().destroy(to);
});

test.skipIf(!hasMinio)("from a folder to a bucket, within that, and back", async () => {
  const { config, fs } = await project();
  await fs.writeFile("/large", randomBytes(9 << 20));
  const bucket = await freshBucket();
  const places = [config, { ...bucket, prefix: "a" }, { ...bucket, prefix: "b" }, folder()];
  for (const [index, to] of places.slice(1).entries()) await machine().copy(places[index], to);
  expect(await everything(places[3])).toEqual(await everything(config));
});

test("a workspace that was never written, and one that follows a destroyed one", async () => {
  const [config, first, second] = [folder(), folder(), folder()];
  await mount({ ...config, lease: "lazy" });
  await machine().copy(config, first);
  await expectUsable(first);
  await machine().destroy(config);
  await (await mount(config)).writeFile("/a", "again");
  await machine().copy(config, second);
  expect(await everything(second)).toEqual(await everything(config));
  await expectUsable(second);
});

test("a fork keeps its own history and snapshots, and nothing else of its ancestors", async () => {
  const { config, secret } = await forkOfFork();
  const to = folder();
  await machine().copy(config, to);
  const expected = await everything(config);
  expect([expected.history.length, expected.snapshots.length]).toEqual([2, 1]);
  expect(await everything(to)).toEqual(expected);
  expect(objects(to).filter((file) => readFileSync(file).includes(secret))).toEqual([]);
  await expectUsable(to);
});

test.each([
  ["a workspace", project],
  ["a fork", forkOfFork],
])("killed after any change, the copy of %s is no workspace, and finishes with later writes", async (_, make) => {
  const { config, fs } = await make();
  const manager = machine();
  for (let allowed = 1, finished = false; !finished; allowed++) {
    const to = folder();
    const error = await manager.copy(config, { store: dyingAfter(to.directory, allowed) }).catch((error) => error);
    finished = objects(to).some((file) => basename(file) === "head");
    if (!finished) {
      expect(error).toMatchObject(failure("EACCES"));
      await expect(reader(to)).rejects.toMatchObject({ code: expect.stringMatching(/ENODEV|EBADMSG/) });
      if (allowed > 1) await expect(mount(to)).rejects.toMatchObject(failure("EBADMSG", "is unfinished"));
      expect(await Array.fromAsync(manager.list(to))).toEqual([]);
      await fs.writeFile("/moving", `at ${allowed}`);
      await fs.gc({ keepMs: 0 });
    }
    if (error) await manager.copy(config, to);
    const copy = await reader(to);
    expect(await contents(copy)).toEqual(await contents(fs));
    expect(await copy.check()).toEqual({ problems: [] });
  }
});

test("a resumed copy sends again only what is missing or has been altered", async () => {
  const { config } = await project();
  const to = folder();
  const noHead = watched(
    to.directory,
    (call, key) => call === "put" && key.endsWith("head") && dyingAfter(to.directory, 0).put(key, null),
  );
  await expect(machine().copy(config, { store: noHead })).rejects.toThrow("killed");
  const [pack] = objects(to, "data");
  writeFileSync(pack, randomBytes(readFileSync(pack).length));
  const puts = [];
  await machine().copy(config, {
    store: watched(to.directory, (call, key) => call === "put" && puts.push(basename(key))),
  });
  expect(puts).toEqual(["head", basename(pack)]);
  expect(await everything(to)).toEqual(await everything(config));
});

test("a target that is not empty is refused by its cause, and nothing changes", async () => {
  const [{ config }, other] = [await project(), await project()];
  const [half, headless, done] = [folder(), folder(), folder()];
  await expect(machine().copy(other.config, { store: dyingAfter(half.directory, 4) })).rejects.toThrow("killed");
  for (const to of [headless, done]) await machine().copy(config, to);
  await (await mount(done)).writeFile("/written", "");
  rmSync(join(headless.directory, ".s3cfs/head"));
  for (const [to, code, cause] of [
    [other.config, "EEXIST", "is not empty: it already holds a workspace"],
    [done, "EEXIST", "written since it was made"],
    [half, "EEXIST", "an unfinished copy of another workspace"],
    [headless, "EEXIST", "without a head"],
    [{ directory: `${config.directory}/` }, "EINVAL", "the same place"],
    [{ ...folder(), mode: "readonly" }, "EROFS", "read-only"],
  ]) {
    const before = fingerprint(to.directory);
    await expect(machine().copy(config, to)).rejects.toMatchObject(failure(code, cause));
    expect(fingerprint(to.directory)).toEqual(before);
  }
  const to = folder();
  await expect(machine().copy(folder(), to)).rejects.toMatchObject(failure("ENODEV"));
  await expect(machine().copy({ ...config, at: "v1" }, to)).rejects.toMatchObject(failure("EINVAL", "'at'"));
  expect(fingerprint(to.directory)).toEqual({});
});

test("a workspace that is created at the target just before the copy locks it is left alone", async () => {
  const [{ config }, to] = [await project(), folder()];
  let rival: Promise<S3CachedFs>;
  const store = watched(to.directory, async (call) => {
    if (call !== "put" || rival) return;
    rival = mount(to);
    await (await rival).writeFile("/mine", "x");
  });
  await expect(machine().copy(config, { store })).rejects.toMatchObject(failure("EEXIST", "just been created"));
  expect((await everything(to)).trees[0]).toEqual(await contents(await rival));
});

test("of two runs to one place, the later one finishes and the earlier one harms nothing", async () => {
  const [{ config, fs }, to] = [await project(), folder()];
  let later: Promise<void>;
  const store = watched(to.directory, async (call, key) => {
    if (call !== "put" || !key.includes("data/")) return;
    later ??= (async () => {
      await fs.writeFile("/newer", "x");
      await machine().copy(config, to);
    })();
    await later;
  });
  await expect(machine().copy(config, { store })).rejects.toMatchObject(failure("ESTALE", "taken over"));
  expect(await everything(to)).toEqual(await everything(config));
});

test.each([
  ["a workspace", project],
  ["a fork", forkOfFork],
])("beside a writer that commits and collects under any of its reads, %s is copied whole", async (_, make) => {
  const { config, fs } = await make();
  for (let nth = 1, reached = true; reached; nth += 2) {
    await fs.writeFile("/inline", `before ${nth}`);
    const trees = [await contents(fs)];
    let reads = 0;
    const store = watched(config.directory, async (call) => {
      expect(call).toMatch(/get|list/);
      if (++reads !== nth) return;
      await fs.writeFile("/inline", `after ${nth}`);
      await fs.gc({ keepMs: 0 });
      trees.push(await contents(fs));
    });
    const to = folder();
    await machine().copy({ store, prefix: config.prefix }, to);
    reached = reads >= nth;
    const copy = await reader(to);
    expect(trees).toContainEqual(await contents(copy));
    expect(await copy.check()).toEqual({ problems: [] });
  }
});

test("damage in the source fails the copy, and leaves no workspace", async () => {
  const [{ config }, to] = [await project(), folder()];
  const [pack] = objects(config, "data");
  writeFileSync(pack, randomBytes(readFileSync(pack).length));
  await expect(machine().copy(config, to)).rejects.toMatchObject(failure("EBADMSG", basename(pack)));
  await expect(reader(to)).rejects.toMatchObject(failure("EBADMSG", "unfinished"));
});

test("a backup goes back to its destroyed place, where the old writer stays fenced", async () => {
  const [config, backup] = [folder(), folder()];
  // Its lease lapses at once, and its next commit is held up on the way.
  const held = { reached: Promise.withResolvers(), gate: Promise.withResolvers(), on: false };
  const store = watched(config.directory, async (call) => {
    if (!held.on || call !== "put") return;
    held.reached.resolve();
    await held.gate.promise;
  });
  const old = await mount({ store, leaseMs: 1, storeTimeoutMs: 600_000 });
  await old.writeFile("/a", "saved");
  await machine().copy(config, backup);
  for (const text of ["b", "c", "d"]) await old.writeFile("/a", text);
  held.on = true;
  const late = old.writeFile("/a", "late").catch((error) => error);
  await held.reached.promise;
  await machine().destroy({ ...config, leaseWaitMs: 60_000 });

  await expect(machine().copy(backup, { store: dyingAfter(config.directory, 5) })).rejects.toThrow("killed");
  await machine().copy(backup, config);
  expect(await everything(config)).toEqual(await everything(backup));
  await expectUsable(config);
  held.gate.resolve();
  expect(await late).toMatchObject({ code: "ESTALE" });
  expect(await (await reader(config)).readFile("/a", "utf8")).toBe("saved");
  await everything(config);
});
