import { cpSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { Random } from "../simulation/random.ts";
import { countingStore } from "../support/metered.ts";
import { noise } from "../support/noise.ts";
import { contents, failure, folder, machine, mount, objects, reader } from "../workspace/helpers.ts";
import { everything, expectUsable, forkOfFork, project } from "./copies.ts";
import { dyingAfter, fingerprint, watched } from "./helpers.ts";

const MiB = 2 ** 20;
const SOURCES = [
  ["a workspace", project],
  ["a fork", forkOfFork],
];

/** The bytes that a copy from an empty cache moves each way. */
async function measuredCopy(from, to) {
  const moved = { down: 0, up: 0, changes: 0 };
  const counting = (directory) => countingStore(directory, moved);
  await machine().copy({ store: counting(from.directory), prefix: from.prefix }, { store: counting(to.directory) });
  return moved;
}

function holders(config, bytes) {
  return objects(config).filter((file) => readFileSync(file).includes(bytes));
}

function cloned({ directory }) {
  const clone = folder();
  cpSync(directory, clone.directory, { recursive: true });
  return clone;
}

test.each(["a workspace", "a fork"])("a second copy of %s moves only the difference", async (kind) => {
  const [place, to] = [folder(), folder()];
  let config = { ...place, prefix: "parent" };
  let fs = await mount(config);
  await fs.writeFile("/large", noise(1, 30 * MiB));
  if (kind === "a fork") {
    await fs.snapshot("v1");
    config = { ...place, prefix: "fork" };
    fs = await mount({ ...config, from: { prefix: "parent", snapshot: "v1" } });
  }
  expect((await measuredCopy(config, to)).up).toBeGreaterThan(30 * MiB);
  expect((await measuredCopy(config, to)).changes).toBe(0);

  await fs.appendFile("/large", noise(2, 100_000));
  await fs.snapshot("v2");
  await fs.rename("/large", "/moved");
  const { down, up } = await measuredCopy(config, to);
  expect(up).toBeGreaterThan(100_000);
  expect(Math.max(down, up)).toBeLessThan(MiB / 2);
  const copy = await reader(to);
  expect(await contents(copy)).toEqual(await contents(fs));
  expect([await copy.history(), await copy.snapshots()]).toEqual([await fs.history(), await fs.snapshots()]);
});

describe.each(SOURCES)("the copy of %s", (_, make) => {
  test.each([1, 2])("follows it through writes, snapshots, restores and collections (seed %i)", async (seed) => {
    const [{ config, fs }, to, random] = [await make(), folder(), new Random(seed)];
    const anyFile = () => `/f${random.between(1, 3)}`;
    const steps = [
      () => fs.writeFile(anyFile(), noise(random.between(1, 4), 2000)),
      () => fs.writeFile(anyFile(), noise(random.between(1, 2), 300_000)),
      () => fs.rm(random.pick([anyFile(), "/shared", "/hard"]), { force: true }),
      async () => fs.restore(random.pick(await fs.history()).revision),
      () => fs.snapshot(`s${random.between(1, 1e9)}`),
      async () => {
        for (const { name } of (await fs.snapshots()).slice(0, 1)) await fs.deleteSnapshot(name);
      },
      () => fs.gc({ keepMs: 0 }).then(() => fs.writeFile("/collected", `${fs.revision}`)),
      // It takes the lease, and writes nothing.
      async () => (await mount(to)).close(),
    ];
    await machine().copy(config, to);
    for (let round = 0; round < 5; round++) {
      for (let step = 0; step < 4; step++) await random.pick(steps)();
      await machine().copy(config, to);
      expect(await everything(to)).toEqual(await everything(config));
    }
    await expectUsable(to);
  });

  test("shows the old state or the new one wherever an update is killed, and a rerun finishes", async () => {
    const [{ config, fs }, first] = [await make(), folder()];
    await machine().copy(config, first);
    const before = await contents(fs);
    await fs.writeFile("/new", noise(1, 1000));
    await fs.gc({ keepMs: 0 });
    await fs.writeFile("/newer", "x");
    const expected = await everything(config);
    const seen = new Set();
    for (let allowed = 0, error = true; error; allowed++) {
      const to = cloned(first);
      error = await machine()
        .copy(config, { store: dyingAfter(to.directory, allowed), leaseMs: 1 })
        .catch((error) => error);
      const copy = await reader(to);
      const tree = await contents(copy);
      expect([before, expected.trees[0]]).toContainEqual(tree);
      expect(await copy.check()).toEqual({ problems: [] });
      seen.add("/new" in tree);
      await machine().copy(config, to);
      expect(await contents(await reader(to))).toEqual(expected.trees[0]);
      if (allowed % 4 === 0) expect(await everything(to)).toEqual(expected);
    }
    expect(seen.size).toBe(2);
  });

  test("loses what its source has erased", async () => {
    const [{ config, fs }, to] = [await make(), folder()];
    const secret = noise("secret", 64);
    await fs.writeFile("/secret", secret);
    await machine().copy(config, to);
    expect(holders(to, secret)).not.toEqual([]);
    await fs.rm("/secret");
    await fs.gc({ keepMs: 0 });
    await machine().copy(config, to);
    expect(holders(to, secret)).toEqual([]);
  });
});

test.each([
  ["a file", (fs) => fs.writeFile("/mine", "x")],
  ["a snapshot", (fs) => fs.snapshot("mine")],
  ["the removal of a snapshot", (fs) => fs.deleteSnapshot("v1")],
  ["a collection", (fs) => fs.gc({ keepMs: 0 })],
  ["a policy", (_, to) => mount({ ...to, protect: true, lease: "lazy" }).then((fs) => fs.close())],
])("a copy that has had %s of its own is refused, and stays as it is", async (_, change) => {
  const [{ config, fs }, to] = [await project(), folder()];
  await machine().copy(config, to);
  const copy = await mount({ ...to, lease: "lazy" });
  await change(copy, to);
  await copy.close();
  await fs.writeFile("/later", "x");
  const before = fingerprint(to.directory);
  await expect(machine().copy(config, to)).rejects.toMatchObject(failure("EEXIST", "written since"));
  expect(fingerprint(to.directory)).toEqual(before);
});

test("a write to the copy at any request of an update is kept, or refused", async () => {
  const [{ config, fs }, first] = [await project(), folder()];
  await machine().copy(config, first);
  await fs.writeFile("/later", "x");
  const outcomes = new Set();
  for (let nth = 1, calls = 0; calls >= nth - 1; nth++) {
    const to = cloned(first);
    let written = "not tried";
    calls = 0;
    const store = watched(to.directory, async (call) => {
      if (call === "get" || ++calls !== nth) return;
      const write = async () => {
        const rival = await mount({ ...to, leaseWaitMs: 0 });
        await rival.writeFile("/mine", "x");
        await rival.close();
      };
      written = await write().then(
        () => "kept",
        ({ code }) => code,
      );
    });
    const error = await machine()
      .copy(config, { store, leaseMs: 1 })
      .catch((error) => error);
    const copy = await reader(to);
    expect([await copy.exists("/mine"), await copy.exists("/later")]).toEqual([written === "kept", !error]);
    expect(await copy.check()).toEqual({ problems: [] });
    outcomes.add(`${written} ${error?.code}`);
  }
  expect([...outcomes]).toEqual(expect.arrayContaining(["kept EEXIST", "EBUSY undefined"]));
});

test("a mount of the copy that is open during an update moves on to the new state", async () => {
  const [{ config, fs }, to] = [await project(), folder()];
  await machine().copy(config, to);
  const [readonly, lazy] = [await reader(to), await mount({ ...to, lease: "lazy" })];
  for (const text of ["three", "four"]) {
    await fs.writeFile("/a", text);
    await machine().copy(config, to);
    await readonly.refresh();
    expect(await readonly.readFile("/a", "utf8")).toBe(text);
  }
  await lazy.appendFile("/a", "!");
  expect(await (await reader(to)).readFile("/a", "utf8")).toBe("four!");
  await everything(to);
});

test("the copy of a fork loses what that has erased of its parent's files, and keeps their neighbours", async () => {
  const [place, to, secret] = [folder(), folder(), noise("secret", 64)];
  const parent = await mount({ ...place, prefix: "parent" });
  for (const [path, data] of Object.entries({ "/secret": secret, "/a": "a", "/b": "b" }))
    await parent.writeFile(path, data);
  await parent.snapshot("v1");
  const config = { ...place, prefix: "fork" };
  const fork = await mount({ ...config, from: { prefix: "parent", snapshot: "v1" } });
  await machine().copy(config, to);
  for (const path of ["/secret", "/a"]) {
    await fork.rm(path);
    await fork.gc({ keepMs: 0 });
    await machine().copy(config, to);
    expect(holders(to, secret)).toEqual([]);
    expect(await everything(to)).toEqual(await everything(config));
  }
});

test.each([
  ["an update", ({ config, to }) => machine().copy(config, to)],
  ["its own collection", ({ to }) => mount(to).then((fs) => fs.rm("/secret").then(() => fs.gc({ keepMs: 0 })))],
  ["a destroy", ({ to }) => machine().destroy(to)],
])("a commit in a slot that fences an earlier writer of the copy is erased by %s", async (_, erase) => {
  const [config, to, secret] = [folder(), folder(), noise("secret", 64)];
  const fs = await mount(config);
  await machine().copy(config, to);
  const visitor = await mount({ ...to, leaseMs: 1 });
  for (let n = 0; n < 4; n++) await fs.writeFile("/secret", Buffer.concat([secret, Buffer.of(n)]));
  await machine().copy(config, { ...to, leaseWaitMs: 60_000 });
  await fs.rm("/secret");
  await fs.gc({ keepMs: 0 });
  await erase({ config, to });
  expect(holders(to, secret)).toEqual([]);
  // Its next slot is still taken, so its write is either refused or lands on the present state.
  const saved = await visitor.writeFile("/late", "").then(
    () => true,
    () => false,
  );
  expect(
    await reader(to).then(
      (copy) => copy.exists("/late"),
      () => false,
    ),
  ).toBe(saved);
});

test("a collected record that the source needs again takes the place of a fence", async () => {
  const [config, to, data] = [folder(), folder(), noise(1, 900_000)];
  const fs = await mount(config);
  await machine().copy(config, to);
  await mount({ ...to, leaseMs: 1 });
  for (const bytes of ["a", data]) await fs.writeFile("/f", bytes);
  await fs.rm("/f");
  const [paused, gate] = [Promise.withResolvers(), Promise.withResolvers()];
  const written = fs.writeStream(
    "/again",
    (async function* () {
      yield data;
      paused.resolve();
      await gate.promise;
    })(),
  );
  await paused.promise;
  await fs.gc({ keepMs: 0 });
  await machine().copy(config, { ...to, leaseWaitMs: 60_000 });
  gate.resolve();
  await written;
  await machine().copy(config, to);
  expect(await contents(await reader(to))).toEqual(await contents(fs));
});

test("the policy that a killed copy named holds for its rerun", async () => {
  const [{ config }, to] = [await project(), folder()];
  const store = watched(to.directory, (call, key) => {
    if (call === "put" && key.endsWith("head")) throw new FsError("EACCES", "killed");
  });
  await expect(machine().copy(config, { store, quota: { bytes: 10 } })).rejects.toThrow("killed");
  await machine().copy(config, to);
  await expect((await mount(to)).writeFile("/f", "more than ten")).rejects.toMatchObject(failure("EDQUOT"));
});

test("a fork of the copy keeps its snapshot when the source drops that", async () => {
  const [{ config, fs }, place] = [await project(), folder()];
  const [to, forkConfig] = ["backup", "fork"].map((prefix) => ({ ...place, prefix }));
  await machine().copy(config, to);
  const fork = await mount({ ...forkConfig, from: { prefix: "backup", snapshot: "v1" } });
  const tree = await contents(fork);
  await fs.deleteSnapshot("v1");
  await fs.gc({ keepMs: 0 });
  await machine().copy(config, to);
  expect(await contents(await reader(forkConfig))).toEqual(tree);
});

test("a source that has been put back to an earlier state does not replace its backup", async () => {
  const [{ config, fs }, to] = [await project(), folder()];
  await fs.close();
  const earlier = cloned(config);
  const write = async (place, text) => {
    const fs = await mount(place);
    await fs.writeFile("/a", text);
    await fs.close();
  };
  await write(config, "only in the backup");
  await machine().copy(config, to);
  for (const text of ["another", "history"]) {
    await expect(machine().copy(earlier, to)).rejects.toMatchObject(failure("EEXIST", "no longer has"));
    await write(earlier, text);
  }
});

test("a copy of a copy is brought up to date too", async () => {
  const [{ config, fs }, near, far] = [await forkOfFork(), folder(), folder()];
  for (const text of ["one", "two", "three"]) {
    await fs.writeFile("/a", text);
    if (text === "two") await fs.gc({ keepMs: 0 });
    await machine().copy(config, near);
    await machine().copy(near, far);
    expect(await everything(far)).toEqual(await everything(config));
  }
  await expectUsable(far);
});
