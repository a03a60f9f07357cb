import { cpSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { MountConfig } from "../../src/index.ts";
import { failure, folder, machine, mount, objects, reader } from "../workspace/helpers.ts";
import { age, DAY, dyingAfter, fingerprint, watched } from "./helpers.ts";

/** Each is a prefix, or `fork<parent`. No snapshot stays, since it would keep its workspace. */
async function fleet(...names: string[]) {
  const place = folder();
  const manager = machine();
  const mounts = [];
  for (const [prefix, parent] of names.map((name) => name.split("<"))) {
    const from = parent === undefined ? undefined : { prefix: parent, snapshot: "v1" };
    const fs = await manager.mount({ ...place, prefix, from, leaseMs: 100 });
    await fs.writeFile("/name", prefix);
    await fs.snapshot("v1");
    mounts.push(fs);
  }
  for (const fs of mounts) await fs.deleteSnapshot("v1");
  await manager.close();
  return { place, aged: age(place.directory, 10 * DAY) };
}

const list = (place: MountConfig) => Array.fromAsync(machine().list(place));
const prefixes = async (place: MountConfig) => (await list(place)).map(({ prefix }) => prefix);

async function prune(place: MountConfig, dryRun = false) {
  const outcomes = {};
  const onResult = ({ prefix, outcome }) => void Object.assign(outcomes, { [prefix]: outcome });
  await machine().prune({ ...place, leaseMs: 100 }, { idleMs: 7 * DAY, dryRun, onResult });
  return outcomes;
}

test("list shows what is at and under a prefix, with one listing and one GET for each", async () => {
  const { place, aged } = await fleet("", "a", "a/b", "a/b/ü c<a", "a-b", "a/gone");
  await machine().destroy({ ...place, prefix: "a/gone" });
  writeFileSync(join(place.directory, "a/plain.txt"), "no workspace");
  const calls = [];
  const listed = await list({ store: watched(place.directory, (call) => calls.push(call)), prefix: "/a/" });
  const stored = (prefix) => objects({ ...place, prefix }).reduce((sum, file) => sum + statSync(file).size, 0);
  expect(listed).toStrictEqual([
    { prefix: "a", lastWrite: aged, storedBytes: stored("a") },
    { prefix: "a/b", lastWrite: aged, storedBytes: stored("a/b") },
    { prefix: "a/b/ü c", lastWrite: aged, storedBytes: stored("a/b/ü c"), forkOf: "a" },
  ]);
  expect(calls).toEqual(["list", "get", "get", "get", "get"]);
  expect(await prefixes(place)).toEqual(["", "a-b", "a", "a/b", "a/b/ü c"]);
  expect(await list({ ...place, prefix: "none" })).toEqual([]);
  await expect(list({ ...place, prefx: "a" })).rejects.toMatchObject(failure("EINVAL", "prefix"));
});

test("prune takes forks before parents, keeps what is used or forked, and goes on past damage", async () => {
  const { place } = await fleet("a", "b<a", "c<b", "base", "busy<base", "broken", "z");
  await (await mount({ ...place, prefix: "busy" })).writeFile("/new", "x");
  writeFileSync(join(place.directory, "broken/.s3cfs/head"), "rubbish");
  const before = fingerprint(place.directory);
  const expected = (gone) => ({ a: gone, b: gone, c: gone, z: gone, base: "has forks", broken: "failed" });
  expect(await prune(place, true)).toEqual(expected("idle"));
  expect(fingerprint(place.directory)).toEqual(before);
  expect(await prune(place)).toEqual(expected("destroyed"));
  expect(await prefixes(place)).toEqual(["base", "broken", "busy"]);
  expect(await (await reader({ ...place, prefix: "busy" })).check()).toEqual({ problems: [] });
  expect(await prune(place)).toEqual({ base: "has forks", broken: "failed" });
});

test("prune keeps what has snapshots or protect, or has been read, says which, and writes nothing there", async () => {
  const { place } = await fleet("idle", "template", "protected", "freed", "read", "read long ago", "read-only");
  const at = (prefix, more = {}) => ({ ...place, prefix, ...more });
  const read = async (config) => {
    await using fs = await mount(config);
    await fs.readFile("/name");
  };
  await read(at("read long ago", { lease: "lazy" }));
  {
    await using template = await mount(at("template"));
    await template.snapshot("base");
  }
  for (const prefix of ["protected", "freed"]) await read(at(prefix, { protect: true, lease: "lazy" }));
  await read(at("freed", { protect: false }));
  const aged = age(place.directory, 10 * DAY);
  await read(at("read", { lease: "lazy" }));
  await read(at("read-only", { mode: "readonly" }));
  expect((await list(place)).filter(({ lastRead }) => lastRead)).toMatchObject([{ prefix: "read", lastWrite: aged }]);

  const kept = { template: "has snapshots", protected: "protected", read: "in use" };
  const expected = (gone) => ({ ...kept, idle: gone, freed: gone, "read long ago": gone, "read-only": gone });
  const ofKept = () => Object.keys(kept).map((prefix) => fingerprint(join(place.directory, prefix)));
  const before = ofKept();
  expect(await prune(place, true)).toEqual(expected("idle"));
  expect(await prune(place)).toEqual(expected("destroyed"));
  expect(ofKept()).toEqual(before);
  expect(objects(at("read long ago")).filter((file) => file.endsWith("used"))).toEqual([]);
});

test("a mount that reads at any moment before the claim keeps its workspace", async () => {
  const { place: template } = await fleet("a");
  for (let nth = 1, claimed = false; !claimed; nth++) {
    const place = folder();
    cpSync(template.directory, place.directory, { recursive: true, preserveTimestamps: true });
    let [calls, agent] = [0, undefined];
    const store = watched(place.directory, (call) => {
      if (++calls === nth) {
        claimed = call === "put";
        agent = mount({ ...place, prefix: "a", lease: "lazy" }).then((fs) => fs.close());
      }
      return agent;
    });
    expect(await prune({ store })).toEqual({ a: "in use" });
    expect(await prefixes(place)).toEqual(["a"]);
  }
});

test.each([2, 4])("a prune that was killed after %i changes does not hide a later read", async (allowed) => {
  const { place } = await fleet("a");
  await prune({ store: dyingAfter(place.directory, allowed) });
  await (await mount({ ...place, prefix: "a", lease: "lazy" })).close();
  expect(await prune(place)).toEqual({ a: "in use" });
});

test("killed after any change, prune makes nothing look active, and finishes when run again", async () => {
  const { place: template, aged } = await fleet("parent", "fork<parent");
  for (let allowed = 1, finished = false; !finished; allowed++) {
    const place = folder();
    cpSync(template.directory, place.directory, { recursive: true, preserveTimestamps: true });
    const first = await prune({ store: dyingAfter(place.directory, allowed) });
    finished = first.parent === "destroyed";
    for (const { lastWrite } of await list(place)) expect(lastWrite).toEqual(aged);
    await prune(place);
    expect(await list(place)).toEqual([]);
    for (const prefix of ["parent", "fork"]) {
      expect(objects({ ...place, prefix }).filter((file) => /data|checkpoints|forks|0002$/.test(file))).toEqual([]);
    }
  }
});

test.each(["writes and leaves", "writes and stays"])(
  "an agent that %s at any moment before the claim loses nothing",
  async (habit) => {
    const { place: template } = await fleet("a");
    for (let nth = 1, claimed = false; !claimed; nth++) {
      const place = folder();
      cpSync(template.directory, place.directory, { recursive: true, preserveTimestamps: true });
      let [calls, agent] = [0, undefined];
      const store = watched(place.directory, async (call) => {
        if (++calls === nth) {
          claimed = call === "put";
          agent = mount({ ...place, prefix: "a" }).then(async (fs) => {
            await fs.writeFile("/new", "acknowledged");
            if (habit === "writes and leaves") await fs.close();
          });
        }
        await agent;
      });
      expect((await prune({ store })).a ?? "in use").toBe("in use");
      expect(await (await reader({ ...place, prefix: "a" })).readFile("/new", "utf8")).toBe("acknowledged");
      expect(await prune(place)).toEqual({});
    }
  },
);

test("a claim that lands later than the look before it does not destroy, and hides no write", async () => {
  const { place } = await fleet("a");
  await prune({ store: dyingAfter(place.directory, 4) });
  // The next prune waits for that one's lease, and catches up within the step in which it claims.
  const claim = objects({ ...place, prefix: "a" }, "log")
    .sort()
    .at(-1);
  const soon = new Date(Date.now() + DAY);
  utimesSync(claim, soon, soon);
  let [looked, agent] = [false, undefined];
  const store = watched(place.directory, async (call, key) => {
    if (looked && call === "list") {
      agent ??= mount({ ...place, prefix: "a", leaseWaitMs: 60_000 }).then(async (fs) => {
        await fs.writeFile("/new", "acknowledged");
        await fs.close();
      });
      await agent;
    }
    looked ||= key.endsWith("forks/");
  });
  expect(await prune({ store })).toEqual({ a: "in use" });
  expect(await prune(place)).toEqual({});
  expect(await (await reader({ ...place, prefix: "a" })).readFile("/new", "utf8")).toBe("acknowledged");
});
