import { expect, test } from "vitest";
import { Random } from "../simulation/random.ts";
import { mount } from "../workspace/helpers.ts";
import { CLEAN, family, lines, names, text, write } from "./helpers.ts";

const BODY = lines(20);
const edit = async (fs, line, to) =>
  write(fs, { f: (await text(fs, "f")).replace(new RegExp(`.* ${line}\n`), `${to} ${line}\n`) });
const merge = async (fs, other, options?) => {
  const result = await fs.merge(other, options);
  expect(result).toMatchObject(CLEAN);
  return names(result.changes);
};

test("a template's updates reach its fork, which needs nothing of the template's history", async () => {
  const { parent, fork, config } = await family({ f: BODY, gone: "" });
  await edit(fork, 1, "mine");
  for (const version of ["v2", "v3"]) {
    await edit(parent, 10, version);
    await write(parent, { [version]: version });
    await Promise.all([parent.gc({ keepMs: 0 }), fork.gc({ keepMs: 0 })]);
    expect(await merge(fork, parent)).toEqual(["f", version]);
    await write(fork, { v2: version === "v2" ? null : "mine" });
  }
  await write(parent, { f: null, v3: null });
  await parent.gc({ keepMs: 0 });
  expect((await fork.gc({ keepMs: 0 })).heldBy).toMatchObject({ merges: ["parent"] });
  const cold = await mount({ ...config, prefix: "fork", mode: "readonly" });
  expect([await text(cold, "f"), await text(cold, "v3")]).toEqual([
    BODY.replace("line 1\n", "mine 1\n").replace("line 10", "v3 10"),
    "v3",
  ]);
  expect(await cold.check()).toEqual({ problems: [] });
});

test("one line goes back and forth, and then both sides rest", async () => {
  const { parent, fork } = await family({ f: BODY });
  for (const [index, [from, to]] of [
    [fork, parent],
    [parent, fork],
    [fork, parent],
    [fork, parent],
    [parent, fork],
  ].entries()) {
    await edit(from, 5, `round ${index}`);
    expect(await merge(to, from)).toEqual(["f"]);
  }
  const revisions = [parent.revision, fork.revision];
  expect([await merge(parent, fork), await merge(fork, parent)]).toEqual([[], []]);
  expect([parent.revision, fork.revision]).toEqual(revisions);
});

test("what the parent removes of the fork's work goes in the fork too, and does not come back", async () => {
  const { parent, fork } = await family();
  await write(fork, { once: "" });
  await merge(parent, fork);
  await write(parent, { once: null });
  expect([await merge(fork, parent), await merge(parent, fork)]).toEqual([["once"], []]);
  expect(await fork.exists("/workspace/once")).toBe(false);
});

test("a merge that is undone can be made again, though the fork has merged it back", async () => {
  const { parent, fork } = await family({ f: BODY });
  await edit(parent, 15, "ours");
  await edit(fork, 1, "theirs");
  const before = parent.revision;
  await merge(parent, fork);
  await merge(fork, parent);
  const both = await text(fork, "f");
  await parent.restore(before);
  expect([await merge(fork, parent), await merge(parent, fork)]).toEqual([[], ["f"]]);
  expect([await text(parent, "f"), await text(fork, "f")]).toEqual([both, both]);
});

test.each([
  ["another line", 18, []],
  ["the same line", 1, ["/workspace/f"]],
])("an earlier merge that is undone comes again, or conflicts, after a later one of %s", async (_, line, conflicts) => {
  const { parent, fork } = await family({ f: BODY });
  await edit(fork, 1, "first");
  await merge(parent, fork);
  const first = parent.revision;
  await edit(fork, line, "second");
  await merge(parent, fork);
  await parent.revert(first, { onConflict: "theirs" });
  expect((await parent.merge(fork, { onConflict: "theirs" })).conflicts).toEqual(conflicts);
  expect(await text(parent, "f")).toBe(await text(fork, "f"));
});

test("a state of the parent from before the fork brings nothing", async () => {
  const { manager, config, parent } = await family({ a: "" });
  await write(parent, { b: "" });
  await parent.snapshot("later");
  const fork = await manager.mount({ ...config, prefix: "late", from: { prefix: "parent", snapshot: "later" } });
  expect(await merge(fork, await manager.mount({ ...config, at: "base" }))).toEqual([]);
});

test("where two merges have crossed, what differs afterwards is a conflict", async () => {
  const { manager, config, parent, fork } = await family({ f: BODY });
  await edit(parent, 15, "ours");
  await edit(fork, 1, "theirs");
  const earlier = await manager.mount({ ...config, at: parent.revision });
  await merge(parent, fork);
  await merge(fork, earlier);
  await edit(parent, 1, "line");
  expect((await parent.merge(fork)).conflicts).toEqual(["/workspace/f"]);
});

test("a scoped merge leaves the rest for a later one", async () => {
  const { parent, fork } = await family({ "old/a": "a", "old/keep.log": "log" });
  await write(fork, { old: null, "new/deep/a": "1", "new/b": "2", "new/deep/c.log": "3" });
  expect(await merge(parent, fork, { path: "/workspace/new/deep/", exclude: ["*.log"] })).toEqual([
    "new",
    "new/deep",
    "new/deep/a",
  ]);
  await write(parent, { "new/deep/a": null });
  expect(await merge(parent, fork, { exclude: ["*.log", "/workspace/new"] })).toEqual(["old/a"]);
  await parent.gc({ keepMs: 0 });
  expect(await merge(parent, fork)).toEqual(["new/b", "new/deep/c.log", "old", "old/keep.log"]);
});

test("a scoped revert of a merge takes the base back within its scope", async () => {
  const { parent, fork } = await family({ f: "" });
  await write(fork, { a: "a", b: "b" });
  await merge(parent, fork);
  expect(names((await parent.revert(parent.revision, { exclude: ["b"] })).changes)).toEqual(["a"]);
  await write(parent, { b: null });
  expect(await merge(parent, fork)).toEqual(["a"]);
});

test.each(Array.from({ length: Number(process.env.BASE_SEEDS ?? 6) }, (_, seed) => seed + 1))(
  "a merge that looks only at the commits since the last one misses nothing, in history %i",
  async (seed) => {
    const random = new Random(seed);
    const { parent, fork } = await family({ a: BODY, b: BODY, c: BODY });
    for (let step = 0; step < 80; step++) {
      const [fs, other] = random.chance(0.5) ? [parent, fork] : [fork, parent];
      const name = random.pick(["a", "b", "c", "d"]);
      const options = { onConflict: random.pick(["ours", "theirs"]), exclude: random.chance(0.25) ? [name] : [] };
      const { revision } = random.pick((await fs.history({ limit: 6 })).concat({ revision: 0 }));
      const kind = random.weighted({ edit: 5, remove: 1, merge: 5, revert: 2, restore: 1 });
      const old = await text(fs, name).catch(() => BODY);
      if (kind === "edit")
        await write(fs, { [name]: old.replace(`line ${random.between(0, 19)}\n`, `step ${step}\n`) });
      if (kind === "remove") await fs.rm(`/workspace/${name}`, { force: true });
      if (kind === "merge") await fs.merge(other, options);
      if (kind === "revert" && revision > 0) await fs.revert(revision, options);
      if (kind === "restore") await fs.restore(revision, { exclude: options.exclude });
      // A merge with a scope compares all that has changed since the fork began.
      const dry = { dryRun: true, onConflict: "theirs" };
      for (const [to, from] of [
        [fs, other],
        [other, fs],
      ])
        expect(await to.merge(from, dry), `step ${step}`).toEqual(await to.merge(from, { ...dry, exclude: ["none"] }));
    }
  },
);
