import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { contents, digest, failure, folder, mount, reader } from "./helpers.ts";

const text = (fs, path) => fs.readFile(path, "utf8");
const tagged = (fs, turn, work) => fs.batch(work, { tags: { turn, by: "agent" } });

describe("tags", () => {
  test("are listed, can be asked for, and are absent where there are none", async () => {
    const config = folder();
    const fs = await mount(config);
    await tagged(fs, "1", (fs) => fs.writeFile("/a", ""));
    await fs.batch((fs) => fs.writeFile("/b", ""), { label: "plain", tags: {} });
    await tagged(fs, "二", (fs) => fs.writeFile("/c", ""));
    const cold = await reader(config);
    expect((await cold.history()).map((commit) => "tags" in commit)).toEqual([true, false, true]);
    expect(await cold.history({ tags: { turn: "二", by: "agent" } })).toMatchObject([
      { tags: { turn: "二", by: "agent" } },
    ]);
    expect(await cold.history({ tags: { by: "agent" }, path: "/a" })).toMatchObject([{ tags: { turn: "1" } }]);
    expect(await cold.history({ tags: { turn: "1", by: "user" } })).toEqual([]);
  });

  test.each([
    [{ n: 1 }],
    [["a"]],
    [{ big: "x".repeat(4096) }],
    [Object.fromEntries(Array.from({ length: 33 }, (_, n) => [n, ""]))],
  ])("that are malformed are refused before the work runs (%#)", async (tags) => {
    const fs = await mount(folder());
    await expect(fs.batch((fs) => fs.mkdir("/a"), { tags })).rejects.toMatchObject(failure("EINVAL", "tags"));
    expect(fs.revision).toBe(0);
  });

  test("label every revision that overlapping batches write in", async () => {
    const fs = await mount(folder());
    await tagged(fs, "1", async (long) => {
      await long.writeFile("/early", "");
      await tagged(fs, "1", (short) => short.writeFile("/beside", ""));
      await long.writeFile("/late", "");
    });
    expect(new Set((await fs.history()).map(({ revision }) => revision)).size).toBe(2);
    await fs.revert({ tags: { turn: "1" } });
    expect(await fs.readdir("/")).toEqual([]);
  });

  test.each([
    ["another turn", (fs) => tagged(fs, "2", (fs) => fs.writeFile("/theirs", ""))],
    ["a plain write", (fs) => fs.writeFile("/theirs", "")],
  ])("a revision that is shared with %s is not reverted by tag", async (_, other) => {
    const fs = await mount(folder());
    await tagged(fs, "1", async (batch) => {
      await batch.writeFile("/mine", "");
      await other(fs);
    });
    await expect(fs.revert({ tags: { turn: "1" } })).rejects.toMatchObject(failure("EINVAL", "also holds work"));
    expect(await fs.readdir("/")).toEqual(["mine", "theirs"]);
  });
});

describe("revert", () => {
  test("takes back a turn's commits as one, and keeps what came between and later, in the same file too", async () => {
    const config = folder();
    const fs = await mount(config);
    const edit = (from, to) => async (fs) => fs.writeFile("/f", (await text(fs, "/f")).replace(from, to));
    await fs.writeFile("/f", "a\n-\nb\n-\nc\n-\nd\n");
    await tagged(fs, "1", edit("a", "A"));
    await tagged(fs, "2", edit("b", "B"));
    await tagged(fs, "1", edit("c", "C"));
    await tagged(fs, "1", (fs) => fs.mkdir("/new/deep", { recursive: true }));
    await tagged(fs, "3", edit("d", "D"));
    await fs.writeFile("/new/later", "");
    const before = fs.revision;
    const changes = [
      { path: "/f", type: "file", kind: "modified" },
      { path: "/new/deep", type: "directory", kind: "deleted" },
    ];
    const turn = { tags: { turn: "1" } };
    expect(await (await reader(config)).revert(turn, { dryRun: true })).toEqual({
      applied: false,
      changes,
      conflicts: [],
    });
    expect(await fs.revert(turn)).toEqual({ applied: true, changes, conflicts: [] });
    expect(await text(await reader(config), "/f")).toBe("a\n-\nB\n-\nc\n-\nD\n");
    expect(await fs.diff(before)).toEqual(changes);
    expect((await fs.history()).filter(({ revision }) => revision > before)).toHaveLength(1);
  });

  test("brings back a removed tree with its modes and links, and uploads none of its data", async () => {
    const config = folder();
    const fs = await mount(config);
    await fs.mkdir("/d/empty", { recursive: true, mode: 0o700 });
    await fs.writeFile("/d/big", randomBytes(20 << 20), { mode: 0o755 });
    await fs.link("/d/big", "/d/hard");
    await fs.link("/d/big", "/outside");
    await fs.writeFile("/d/only", randomBytes(9 << 20));
    await fs.symlink("big", "/d/soft");
    const files = async (fs) =>
      Object.entries(await contents(fs))
        .filter(([, facts]) => !facts.startsWith("directory"))
        .map(([path, facts]) => [path, facts.replace(/ \d{13} /, " ")]);
    const before = await files(fs);
    await fs.rm("/d", { recursive: true });
    const { put } = fs.stats().requests;
    await fs.revert(fs.revision);
    expect(fs.stats().requests.put - put).toBeLessThanOrEqual(2);
    await fs.gc({ keepMs: 0 });
    expect(await files(await reader(config))).toEqual(before);
    expect((await fs.stat("/d/empty")).mode).toBe(0o700);
    expect(await fs.check()).toEqual({ problems: [] });
  });

  test("a symlink that it brings back in place of a folder leaves its target's files alone", async () => {
    const fs = await mount(folder());
    await fs.mkdir("/shared");
    await fs.writeFile("/shared/f", "kept");
    await fs.symlink("shared", "/view");
    await fs.batch((fs) => fs.rm("/view").then(() => fs.cp("/shared", "/view", { recursive: true })));
    await fs.revert(fs.revision);
    expect([await fs.readlink("/view"), await text(fs, "/shared/f")]).toEqual(["shared", "kept"]);
  });

  test("a later change of the same line stops it", async () => {
    const fs = await mount(folder());
    await fs.writeFile("/f", "1");
    await fs.batch((fs) => Promise.all([fs.writeFile("/f", "2"), fs.writeFile("/g", "")]));
    const second = fs.revision;
    await fs.writeFile("/f", "3");
    const { revision } = fs;
    expect(await fs.revert(second)).toEqual({ applied: false, changes: [], conflicts: ["/f"] });
    expect([fs.revision, await fs.exists("/g")]).toEqual([revision, true]);
  });

  test("a write that is acknowledged while it runs is not overwritten", async () => {
    const fs = await mount(folder());
    await fs.writeFile("/f", "a\n-\nb\n");
    await fs.writeFile("/f", "A\n-\nb\n");
    const target = fs.revision;
    await fs.writeFile("/f", "A\n-\nB\n");
    let done = false;
    const reverting = fs
      .revert(target)
      .catch(({ code }) => code)
      .finally(() => (done = true));
    let lines = 0;
    while (!done && lines < 3) await fs.appendFile("/f", `${lines++}\n`);
    expect(await reverting).toMatchObject({ applied: true });
    expect(await text(fs, "/f")).toBe(`a\n-\nB\n${"0\n1\n2\n".slice(0, 2 * lines)}`);
  });

  test("what it cannot take back is refused by its cause", async () => {
    const fs = await mount(folder());
    await tagged(fs, "old", (fs) => fs.writeFile("/f", "1"));
    const old = fs.revision;
    await fs.gc({ keepMs: 0 });
    for (const [commits, cause] of [
      [old, "collected"],
      [old + 100, "no commit"],
      [{ tags: { turn: "old" } }, "no commit that history still keeps"],
      [{ tags: {} }, "at least one tag"],
      ["HEAD", "a revision's number"],
    ]) {
      await expect(fs.revert(commits)).rejects.toMatchObject(failure("EINVAL", cause));
    }
    await expect(fs.revert(old, { onConflict: "mine" })).rejects.toMatchObject(failure("EINVAL", "onConflict"));
    expect(digest(await fs.readFile("/f"))).toBe(digest(Buffer.from("1")));
  });
});
