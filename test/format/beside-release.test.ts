import { describe, expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { fingerprint, watched } from "../fleet/helpers.ts";
import { noise } from "../support/noise.ts";
import { contents, failure, folder, machine } from "../workspace/helpers.ts";
import { readWhole } from "./family.ts";
import { copyOf, headOf, lapseLeases } from "./helpers.ts";
import { releasedMachine } from "./released-machine.ts";

const uncached = () => machine({ cacheBytes: 0 });
const FROM = { prefix: "w", snapshot: "v1" };

let template: string | undefined;

/** A workspace `w` in format 1, with a snapshot, garbage and a tail. */
async function released() {
  if (!template) {
    const { directory } = folder();
    await using fs = await releasedMachine().mount({ directory, prefix: "w" });
    await fs.writeFile("/kept", "kept");
    await fs.snapshot("v1");
    await fs.writeFile("/garbage", "garbage");
    await fs.snapshot("dropped");
    await fs.deleteSnapshot("dropped");
    await fs.rm("/garbage");
    template = directory;
  }
  return copyOf(template);
}

/** What the release does. `saved` is called with each file whose write it has acknowledged. */
const ROLES = {
  async writer(old, config, saved) {
    const fs = await old.mount(config);
    await fs.writeFile("/a", "/a");
    saved("/a");
    await fs.snapshot("v2");
    await fs.writeFile("/b", "/b");
    saved("/b");
  },
  async "lazy writer"(old, config, saved) {
    const fs = await old.mount({ ...config, lease: "lazy" });
    await fs.writeFile("/a", "/a");
    saved("/a");
  },
  async reader(old, config) {
    const fs = await old.mount({ ...config, mode: "readonly" });
    expect(await fs.readFile("/kept", "utf8")).toBe("kept");
    await fs.history();
    expect(await (await old.mount({ ...config, at: "v1" })).readFile("/kept", "utf8")).toBe("kept");
  },
  collector: async (old, config) => (await old.mount(config)).gc({ keepMs: 0 }),
  destroyer: (old, config) => old.destroy(config),
  pruner: (old, config) =>
    old.prune(config, { idleMs: 30_000, dryRun: false, onResult: ({ error }) => error && Promise.reject(error) }),
  async forker(old, config, saved) {
    const fs = await old.mount({ ...config, prefix: "fork", from: FROM });
    await fs.writeFile("/a", "/a");
    saved("/a");
  },
};

/** What this build does meanwhile. Each gives the files that it has written. */
const UPGRADES = {
  async "upgrades, writes and collects"(directory) {
    await using fs = await uncached().mount({ directory, prefix: "w" });
    await fs.writeFile("/new", "/new");
    await fs.gc({ keepMs: 0 });
    return ["/new"];
  },
  async "is killed once it has raised the head"(directory) {
    const store = watched(directory, (call) => {
      if (call === "put" && headOf({ directory, prefix: "w" }).format === 2) throw new FsError("EACCES", "killed");
    });
    await expect(uncached().mount({ store, prefix: "w" })).rejects.toThrow("killed");
    return [];
  },
};

/**
 * A store whose requests wait for `meanwhile`, from the `nth` step on. That begins when the earlier ones have ended.
 * A step is a change, or a look at the head.
 */
function pausedAt<T>(nth: number, directory: string, meanwhile: () => Promise<T>) {
  const earlier = [];
  let steps = 0;
  let pause: Promise<T> | undefined;
  const calls = Object.entries(watched(directory, () => {})).map(([name, call]) => [
    name,
    (...args) => {
      if (name === "put" || name === "delete" || args[0] === "w/.s3cfs/head") steps++;
      if (steps < nth) return earlier[earlier.push(call(...args)) - 1];
      pause ??= Promise.allSettled(earlier).then(meanwhile);
      return pause.then(() => call(...args));
    },
  ]);
  return { store: Object.fromEntries(calls), paused: () => pause };
}

describe.each([
  ["upgrades, writes and collects", Object.keys(ROLES)],
  ["is killed once it has raised the head", ["writer", "collector", "destroyer"]],
])("while this build %s", (upgrade, roles) => {
  test.each(roles)("at any step of the release as a %s, that damages nothing", async (role) => {
    const codes = new Set();
    for (let nth = 1; ; nth++) {
      const { directory, at } = await released();
      const { store, paused } = pausedAt(nth, directory, () => {
        lapseLeases(directory);
        return UPGRADES[upgrade](directory);
      });
      const [old, saved] = [releasedMachine(), []];
      await ROLES[role](old, { store, prefix: "w" }, (path) => saved.push(path)).catch((error) => {
        expect(error.code, `at step ${nth}: ${error.stack}`).toMatch(/^(ENOTSUP|ESTALE)$/);
        codes.add(error.code);
      });
      await old.close().catch(() => {});
      const written = await paused();
      if (!written) break;

      lapseLeases(directory);
      const manager = uncached();
      const fs = await manager.mount(at("w"));
      const mayBeGone = role === "destroyer" || role === "pruner";
      if (!mayBeGone || (await fs.snapshots()).length > 0) expect(await fs.readFile("/kept", "utf8")).toBe("kept");
      for (const path of written) expect(await fs.readFile(path, "utf8"), `at step ${nth}`).toBe(path);
      const theirs = role === "forker" && saved.length > 0 ? await manager.mount(at("fork")) : fs;
      for (const path of saved) expect(await theirs.readFile(path, "utf8"), `at step ${nth}`).toBe(path);
      for (const one of new Set([fs, theirs])) expect(await one.check(), `at step ${nth}`).toEqual({ problems: [] });
      await manager.close();
    }
    expect(codes).toContain("ENOTSUP");
  });
});

test("the release's idle writer, lazy writer and reader are refused when they wake", async () => {
  const { directory, at } = await released();
  const lazy = await releasedMachine().mount({ ...at("w"), lease: "lazy" });
  const reader = await releasedMachine().mount({ ...at("w"), mode: "readonly" });
  const idle = await releasedMachine().mount(at("w"));
  lapseLeases(directory);
  await UPGRADES["upgrades, writes and collects"](directory);
  const whole = await readWhole(uncached(), at("w"));

  const refused = { code: expect.stringMatching(/^(ENOTSUP|ESTALE)$/) };
  for (const fs of [idle, lazy]) {
    await expect(fs.writeFile("/late", "x")).rejects.toMatchObject(refused);
    await expect(fs.gc({ keepMs: 0 })).rejects.toMatchObject(failure("ENOTSUP"));
  }
  // For a second, a reader may answer from what it last saw.
  const read = () => reader.readdir("/").catch(({ code }) => code);
  await expect.poll(read, { timeout: 60_000 }).toBe("ENOTSUP");
  expect(await readWhole(uncached(), at("w"))).toEqual(whole);
});

test.each(["parent", "fork"])(
  "in a family whose %s alone is in format 2, each collects and harms no other",
  async (raised) => {
    const { directory } = folder();
    const at = (prefix) => ({ directory, prefix });
    const build = (prefix) => (prefix === raised ? uncached() : releasedMachine());
    const [shared, own] = [noise(300_000, 1), noise(300_000, 2)];
    {
      await using parent = await releasedMachine().mount(at("parent"));
      await parent.writeFile("/shared", shared);
      await parent.snapshot("v1");
    }
    const fork = await build("fork").mount({ ...at("fork"), from: { prefix: "parent", snapshot: "v1" } });
    await fork.writeFile("/own", own);
    const tree = await contents(fork);

    const parent = await build("parent").mount(at("parent"));
    await parent.rm("/shared");
    await parent.deleteSnapshot("v1");
    expect((await parent.gc({ keepMs: 0 })).heldBy).toMatchObject({ forks: ["fork"] });
    const ofParent = fingerprint(`${directory}/parent`);
    await fork.gc({ keepMs: 0 });
    await fork.close();
    expect(fingerprint(`${directory}/parent`)).toEqual(ofParent);
    for (const manager of [build("fork"), uncached()]) {
      const fs = await manager.mount({ ...at("fork"), mode: "readonly" });
      expect(await contents(fs)).toEqual(tree);
      expect(await fs.check()).toEqual({ problems: [] });
    }
    // The release cannot read the fork's head, and must not take its marker for a stray one.
    if (raised === "fork") await expect(parent.check()).rejects.toMatchObject(failure("ENOTSUP"));
    else expect(await parent.check()).toEqual({ problems: [] });
    await parent.close();
    await expect(build("parent").destroy(at("parent"))).rejects.toMatchObject(failure("ENOTEMPTY"));

    // A merge reads the fork, and upgrades only the parent.
    if (raised === "parent") {
      await using receiver = await uncached().mount(at("parent"));
      await receiver.merge(await uncached().mount({ ...at("fork"), lease: "lazy" }));
      expect(Buffer.from(own).equals(await receiver.readFile("/own"))).toBe(true);
    }
    for (const prefix of ["parent", "fork"]) expect(headOf(at(prefix)).format).toBe(prefix === raised ? 2 : 1);

    await build("fork").destroy(at("fork"));
    const alone = await build("parent").mount(at("parent"));
    expect(await alone.gc({ keepMs: 0 })).not.toHaveProperty("heldBy");
    expect(await alone.check()).toEqual({ problems: [] });
  },
);
