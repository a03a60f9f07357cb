import { describe, expect, test } from "vitest";
import { failure, mount } from "../workspace/helpers.ts";
import { CLEAN, family, lines, names, sh, text, workspace, write } from "./helpers.ts";

describe("a build", () => {
  const MAKEFILE = "out: in\n\tcp in out\n";
  test.each([
    ["revert", (fs) => fs.revert({ tags: { turn: "edit" } })],
    ["a restore of the path", (fs, before) => fs.restore(before, { path: "/workspace/in" })],
    ["the same twice", (fs, before) => Promise.all([1, 2].map(() => fs.restore(before, { path: "/workspace/in" })))],
    ["a restore of all else", (fs, before) => fs.restore(before, { exclude: ["out"] })],
    ["a whole restore", (fs, before) => fs.restore(before)],
  ])("runs again after %s", async (_, undo) => {
    const { parent: fs } = await workspace({ Makefile: MAKEFILE, in: "good" });
    const before = fs.revision;
    await write(fs, { in: "bad" }, "edit");
    await sh(fs, "make");
    await undo(fs, before);
    expect(await sh(fs, "make; cat out")).toBe("cp in out\ngood");
  });

  test("runs again after merges of an edit that is older than its output", async () => {
    const { parent, fork } = await family({ Makefile: MAKEFILE, in: "old" });
    await write(fork, { in: "new" });
    await sh(parent, "make");
    await parent.merge(fork);
    await fork.chmod("/workspace/in", 0o600);
    await parent.merge(fork);
    expect(await sh(parent, "make; cat out")).toBe("cp in out\nnew");
  });

  test.each([
    ["revert", (fs) => fs.revert({ tags: { turn: "edit" } })],
    ["restore", (fs, before) => fs.restore(before, { exclude: ["out"] })],
  ])("runs again after a %s that ties a file to its other name", async (_, undo) => {
    const { parent: fs } = await workspace({ Makefile: MAKEFILE, in: "good" });
    await sh(fs, "ln in copy");
    const before = fs.revision;
    await sh(fs, "sed -i s/good/bad/ in", "edit");
    await sh(fs, "make");
    await undo(fs, before);
    expect(await sh(fs, "make; cat out")).toBe("cp in out\ngood");
  });

  test("a whole restore brings back the old time", async () => {
    const { parent: fs } = await workspace({ in: "good" });
    await fs.utimes("/workspace/in", new Date(5000), new Date(5000));
    const before = fs.revision;
    await write(fs, { in: "bad" });
    await fs.restore(before);
    expect((await fs.stat("/workspace/in")).mtime).toEqual(new Date(5000));
  });
});

describe("a SQLite database", () => {
  /** Leaves its log as a server that was killed does. */
  const sql = (statement) =>
    `python3 -c "import os, sqlite3; db = sqlite3.connect('data', isolation_level=None); print(db.execute('${statement}').fetchall(), flush=True); os._exit(0)"`;
  const SEED = `python3 -c "import sqlite3; db = sqlite3.connect('data'); db.executescript('pragma journal_mode=wal; create table t (n)'); db.close()"`;
  const checkpoint = sql("pragma wal_checkpoint(truncate)");

  test("whose log one side changed and whose file the other did is one conflict", async () => {
    const { parent, fork } = await family(SEED);
    await sh(parent, sql("insert into t values (1)"));
    await sh(fork, `${sql("insert into t values (2)")}; ${checkpoint}; rm data-*`);
    expect(await parent.merge(fork)).toMatchObject({ applied: false, conflicts: ["/workspace/data"] });
    await parent.merge(fork, { onConflict: "theirs" });
    expect(await sh(parent, sql("select n from t"))).toBe("[(2,)]");
  });

  test("that we have renamed and logged to does not take their edit", async () => {
    const { parent, fork } = await family(SEED);
    await sh(parent, `${sql("insert into t values (1)")}; for end in "" -wal -shm; do mv data$end moved$end; done`);
    await sh(fork, `${sql("insert into t values (2)")}; ${checkpoint}; rm data-*`);
    expect(await parent.merge(fork)).toMatchObject({ applied: false, conflicts: ["/workspace/data"] });
  });

  test("that we have only read takes their change", async () => {
    const { parent, fork } = await family(SEED);
    await sh(parent, sql("select n from t"));
    await sh(fork, sql("insert into t values (2)"));
    expect(await parent.merge(fork)).toMatchObject(CLEAN);
    expect(await sh(parent, sql("select n from t"))).toBe("[(2,)]");
  });

  test("is in a scope as a whole, or not at all, and a text with such a name is none", async () => {
    const { parent: fs } = await workspace(`${SEED}; echo 1 > notes; echo 1 > notes-journal`);
    const before = fs.revision;
    await sh(fs, `${sql("insert into t values (1)")}; echo 2 > notes; echo 2 > notes-journal`);
    await fs.restore(before, { path: "/workspace/notes" });
    expect(await text(fs, "notes-journal")).toBe("2\n");
    await fs.restore(before, { exclude: ["data"] });
    expect(await sh(fs, sql("select n from t"))).toBe("[(1,)]");
    await fs.restore(before, { path: "/workspace/data" });
    expect(await sh(fs, sql("select n from t"))).toBe("[]");
  });
});

describe("renames", () => {
  const BODY = lines(20);
  const move = (to, body = BODY) => ({ "src/a": null, [to]: body });
  const edited = (body = BODY) => body.replace("line 3\n", "edited\n");
  const tweaked = BODY.replace("line 17\n", "tweaked\n");
  const files = async (fs) => names((await fs.diff(0)).filter(({ type }) => type === "file"));

  test.each([
    ["two renames", move("ours"), move("theirs"), ["ours"], ["theirs"]],
    ["our rename and their removal", move("ours"), { "src/a": null }, ["ours"], []],
    ["our removal and their rename", { src: null }, move("theirs", tweaked), [], ["theirs"]],
  ])("%s are a conflict", async (_, ours, theirs, ...expected) => {
    for (const [index, onConflict] of ["ours", "theirs"].entries()) {
      const { parent, fork } = await family({ "src/a": BODY });
      await Promise.all([write(parent, ours), write(fork, theirs)]);
      expect(await parent.merge(fork)).toMatchObject({
        applied: false,
        conflicts: expect.arrayContaining(["/workspace/src/a"]),
      });
      await parent.merge(fork, { onConflict });
      expect(await files(parent)).toEqual(expected[index]);
    }
  });

  test.each([
    ["our rename", move("new/b"), { "src/a": edited() }, edited()],
    ["their rename", { "src/a": edited() }, move("new/b"), edited()],
    ["a rename with a change of its own", { "src/a": edited() }, move("new/b", tweaked), edited(tweaked)],
    ["the same rename on both sides", move("new/b", edited()), move("new/b", tweaked), edited(tweaked)],
  ])("an edit follows %s", async (_, ours, theirs, merged) => {
    const { parent, fork } = await family({ "src/a": BODY });
    await Promise.all([write(parent, ours), write(fork, theirs)]);
    expect(await parent.merge(fork)).toMatchObject(CLEAN);
    expect([await files(parent), await text(parent, "new/b")]).toEqual([["new/b"], merged]);
  });

  test("a second merge and an undo follow too, also a folder's rename", async () => {
    const { parent, fork } = await family({ "src/a": BODY, "src/twin": BODY });
    await parent.rename("/workspace/src", "/workspace/lib");
    await write(fork, { "src/twin": edited() }, "edit");
    await parent.merge(fork);
    await write(fork, { "src/twin": edited(tweaked) });
    expect(await parent.merge(fork)).toMatchObject(CLEAN);
    expect([await text(parent, "lib/a"), await text(parent, "lib/twin")]).toEqual([BODY, edited(tweaked)]);
    await fork.merge(parent);
    expect(await fork.revert({ tags: { turn: "edit" } })).toMatchObject(CLEAN);
    expect(await text(fork, "lib/twin")).toBe(tweaked);
  });

  test("an unlike file is no rename, and no edit follows out of the scope", async () => {
    for (const [ours, scope] of [
      [move("b", lines(20, "other")), {}],
      [move("b"), { path: "/workspace/src" }],
    ]) {
      const { parent, fork } = await family({ "src/a": BODY });
      await Promise.all([write(parent, ours), write(fork, { "src/a": edited() })]);
      expect((await parent.merge(fork, scope)).conflicts).toEqual(["/workspace/src/a"]);
    }
  });
});

describe("a turn that history has kept only in part", () => {
  test.each([
    ["at its oldest revision", {}],
    ["before other work", { between: "" }],
  ])("is refused, %s", async (_, between) => {
    const { parent, config } = await workspace();
    await write(parent, { first: "" }, "long");
    await write(parent, between, "other");
    await parent.gc({ keepMs: 0 });
    await write(parent, { second: "" }, "long");
    await write(parent, { third: "" }, "whole");
    await parent.close();
    const fs = await mount(config);
    const turn = { tags: { turn: "long" } };
    for (const call of ["revert", "diff", "patch"])
      await expect(fs[call](turn)).rejects.toMatchObject(failure("EINVAL", "only a part"));
    expect(names((await fs.revert({ tags: { turn: "whole" } })).changes)).toEqual(["third"]);
  });
});
