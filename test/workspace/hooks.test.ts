import { describe, expect, test } from "vitest";
import { FsError } from "../../src/index.ts";
import { workspaceOf } from "../../src/workspace/index.ts";
import { failure, reader } from "./helpers.ts";
import { hooked, openMount, put } from "./hooked.ts";

const addHook = (open, hook, key = "test") => open.closeHooks.get(key, () => ({ close: async () => {}, ...hook }));
const fail = (code) => () => Promise.reject(new FsError(code, "injected"));

/** A workspace and its fork, and each call that would change `/d/f` and `/d/link`. */
async function family() {
  const site = await hooked();
  const { fs } = site;
  await fs.snapshot("s");
  const fork = await site.manager.mount({ ...site.own, prefix: "b", from: { prefix: "a", snapshot: "s" } });
  const make = (top) => async (batch) => {
    await batch.mkdir(top);
    await batch.writeFile(`${top}/f`, "1");
    await batch.symlink("f", `${top}/link`);
  };
  await Promise.all([fs.batch(make("/d")), fork.batch(make("/fork"))]);
  const { revision } = fs;
  const calls = {
    restore: () => fs.restore("s", { path: "/d" }),
    revert: (options?) => fs.revert(revision, options),
    merge: (options?) => fs.merge(fork, options),
  };
  return Object.assign(site, { fork, calls });
}

describe("a rewrite", () => {
  test.each([
    ["restore", "/d"],
    ["revert", "/d"],
    ["merge", "/fork"],
  ])("%s saves, tells the hooks its files, and plans after their commits", async (name, top) => {
    const { fs, open, save, calls } = await family();
    const events = [];
    const asked = [];
    addHook(open, { beforeRewrite: async (paths) => void asked.push(await paths()) }, "other");
    addHook(open, {
      saveBackground: async () => void events.push(await save({ "/saved": "" }).then(() => "save")),
      async beforeRewrite(paths) {
        asked.push(await paths());
        await save({ "/last": "" });
        return async () => void events.push(await fs.exists(`${top}/f`));
      },
    });
    await calls[name]();
    expect([events, asked[0]]).toEqual([
      ["save", name === "merge"],
      [`${top}/f`, `${top}/link`],
    ]);
    expect(asked[1]).toBe(asked[0]);
    expect(await fs.exists("/last")).toBe(true);
  });

  test("a dry run and a conflict save and stop nobody, and bad arguments do neither", async () => {
    const { fs, fork, open, calls } = await family();
    const events = [];
    addHook(open, {
      saveBackground: async () => void events.push("save"),
      beforeRewrite: async () => void events.push("stop"),
    });
    const bad = [
      fs.restore(-1),
      fs.restore(0, { path: "x" }),
      fs.revert({ tags: {} }),
      fs.merge({}),
      fs.merge(fs),
      fs.snapshot("1"),
    ];
    await Promise.all(bad.map((call) => expect(call).rejects.toMatchObject(failure("EINVAL"))));
    expect(events).toEqual([]);
    const theirs = await openMount(fork);
    addHook(theirs, {
      saveBackground: () => theirs.inBatch({ background: true }, (context) => put(context, "/late", "")),
    });
    expect((await calls.merge({ dryRun: true })).changes.at(-1).path).toBe("/late");
    await fs.writeFile("/d/f", "2");
    expect(await calls.revert()).toEqual({ applied: false, changes: [], conflicts: ["/d/f"] });
    expect(events).toEqual(["save", "save"]);
  });

  test("what a hook returned is awaited after any failure, and its own is reported", async () => {
    const site = await family();
    addHook(site.open, { beforeRewrite: async () => fail("EIO") });
    await expect(site.fs.restore(999)).rejects.toMatchObject(failure("EINVAL"));
    await expect.poll(() => site.told).toEqual(["service EIO"]);
    let resumed = 0;
    addHook(site.open, { beforeRewrite: async () => async () => void resumed++ }, "second");
    expect((await site.calls.merge()).applied).toBe(true);
    addHook(site.open, { beforeRewrite: fail("EBUSY") }, "third");
    await expect(site.calls.revert()).rejects.toMatchObject(failure("EBUSY"));
    expect([resumed, await site.fs.exists("/d")]).toEqual([2, true]);
  });

  test("work over the quota fails only a snapshot, and any other failure fails all", async () => {
    const { fs, open, calls } = await family();
    const others = [() => workspaceOf(fs).saveBackground(), calls.merge, calls.revert, () => fs.restore(0)];
    addHook(open, { saveBackground: fail("EDQUOT") });
    await expect(fs.snapshot("t")).rejects.toMatchObject(failure("EDQUOT"));
    for (const call of others) await call();
    addHook(open, { saveBackground: fail("EIO") }, "second");
    for (const call of others) await expect(call()).rejects.toMatchObject(failure("EIO"));
  });

  test("a snapshot holds what was saved for it", async () => {
    const { fs, open, save, config } = await hooked();
    addHook(open, { saveBackground: () => save({ "/saved": "" }) });
    await fs.snapshot("s");
    expect(await (await reader({ ...config, at: "s" })).readdir("/")).toEqual(["saved"]);
  });
});

describe("an idle close", () => {
  const isOpen = ({ open }) => !open.context.log.isClosed;
  const turn = () => new Promise(setImmediate);

  test("that cannot be prepared is reported, and tried again after a pause", async () => {
    const site = await hooked({ idleMs: 1 });
    let tries = 0;
    addHook(site.open, {
      async prepareIdleClose() {
        site.open.keepOpen()();
        if (++tries === 1) await fail("EIO")();
      },
    });
    site.clock.advance(1);
    await expect.poll(() => site.told).toEqual(["close EIO"]);
    site.clock.advance(4999);
    await turn();
    expect([tries, isOpen(site)]).toEqual([1, true]);
    site.clock.advance(1);
    await expect.poll(site.lease).toBe(0);
    site.requests.length = 0;
    await workspaceOf(site.fs).saveBackground();
    expect([tries, site.requests]).toEqual([2, []]);
  });

  test("is cancelled by a call that arrives meanwhile", async () => {
    const site = await hooked({ idleMs: 1000 });
    const prepared = Promise.withResolvers<void>();
    addHook(site.open, { prepareIdleClose: () => prepared.promise });
    site.clock.advance(1000);
    await site.fs.exists("/");
    prepared.resolve();
    await turn();
    expect(isOpen(site)).toBe(true);
    site.clock.advance(1000);
    await expect.poll(() => isOpen(site)).toBe(false);
  });

  test.each([false, true])("waits for an unconfirmed write, or tells of its loss (taken over: %s)", async (isLost) => {
    const site = await hooked({ idleMs: 1000 });
    site.refusePuts();
    await expect(site.save({ "/f": "" })).rejects.toThrow("unconfirmed");
    site.clock.advance(1000);
    await expect.poll(() => site.told).toEqual(["close EACCES"]);
    if (isLost) await site.takeOver();
    site.before = undefined;
    site.clock.advance(5000);
    await expect.poll(() => isOpen(site)).toBe(false);
    expect(await (await reader(site.config)).exists("/f")).toBe(!isLost);
    expect(site.told.slice(1)).toEqual(isLost ? ["close ESTALE"] : []);
  });
});

test("what an adapter's mount drops for a destroy is reported, since that may be refused", async () => {
  const site = await family();
  await site.manager.mountFor({}, site.own);
  addHook(site.open, { close: fail("EIO") });
  await expect(site.manager.destroy(site.own)).rejects.toMatchObject(failure("ENOTEMPTY"));
  expect(site.told).toEqual(["close EIO"]);
});
